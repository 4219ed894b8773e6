"""Schemes by which players who do not talk keep out of each other's way."""

import abc
import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from ...core.capabilities import Capabilities, capabilities_of
from ...core.observations import Feedback, Obs
from ...core.policy import Policy
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ...core.sweeps import over_sweeps
from ...core.wrapper import Wrapper
from ...numerics.argmax import NAN_SCORE, argmax
from ...numerics.arrays import at, materialize
from ...numerics.bits import shifted
from ...numerics.draws import uniform
from ...numerics.statics import wrap_static
from ..rule import Rule, plain_rule
from ..structures.descent import flat_scores
from ..structures.rule_state import RuleState

_STREAM = 2**6  # beyond the keys of a rule, and before those of the next player


@stored_as("Selfish")
class Selfish(Wrapper):
    def check(self, problem: Problem) -> None:
        _require_players("selfish", problem)
        self.inner.check(problem)


class Player(NamedTuple):
    inner: RuleState
    plan: PyTree  # what the scheme keeps
    collided: Bool[Array, ""]  # in the round before


class _Ranking(NamedTuple):
    """A player's scores, and its best arms in order and as flags."""

    scores: Float[Array, " arm"]
    best: Int[Array, " player"]
    is_among_best: Bool[Array, " arm"]


class _Scheme(Wrapper):
    """The rule learns from each draw, collision or not, and the scheme picks by its scores."""

    inner: Rule

    @abc.abstractmethod
    def _first_plan(self, problem: Problem) -> PyTree: ...

    @abc.abstractmethod
    def _pick(self, state: Player, ranking: _Ranking, key: PRNGKeyArray) -> tuple[PyTree, Array]:
        """Return the next plan, and the arm to play."""

    def check(self, problem: Problem) -> None:
        self._require_prompt_collisions(problem)
        self.inner.check(problem)

    def init(self, problem: Problem) -> Player:
        self._require_prompt_collisions(problem)
        return Player(self.inner.init(problem), self._first_plan(problem), jnp.bool_(True))

    def select(self, state: Player, key: PRNGKeyArray, obs: Obs) -> tuple[Player, Array]:
        structure, rule_state = self.inner._structure(obs.problem), wrap_static(state.inner)
        ranking = _ranked(flat_scores(structure, rule_state, key, obs), key, obs)
        plan, arm = self._pick(state, ranking, shifted(key, _STREAM, 0))
        arm = jnp.where(ranking.best[0] == NAN_SCORE, NAN_SCORE, arm)
        return state._replace(plan=plan), structure.memory.action(arm, key, structure)

    def update(self, state: Player, feedback: Feedback, problem: Problem) -> Player:
        drawn = dataclasses.replace(feedback, reward=feedback.info["sensed"])
        inner = self.inner.update(state.inner, drawn, problem)
        return Player(inner, state.plan, feedback.info["collided"])

    def capabilities(self, inherited: Capabilities) -> Capabilities:
        return capabilities_of(self.inner).nested("metric_state")._replace(keeps_available=True)

    def _require_prompt_collisions(self, problem: Problem) -> None:
        _require_players("each of rho_rand and mc_top_m", problem)
        if problem.timing is not None:
            raise ValueError(
                "rho_rand and mc_top_m answer the collision of the round before, so their feedback "
                "cannot be delayed or batched. selfish can play that"
            )


def _ranked(scores: Array, key: PRNGKeyArray, obs: Obs) -> _Ranking:
    """Take as many best arms as there are players. Where too few are awake, the last repeats."""

    def take(loop: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        left, last = loop
        arm = materialize(jnp.where(left.any(), argmax(key, scores, left), last))
        return (left & (lax.iota(jnp.int32, len(left)) != arm), arm), arm

    (left, _), best = lax.scan(take, (obs.available, jnp.int32(-1)), length=obs.problem.players)
    return _Ranking(scores, best, obs.available & ~left)


@stored_as("RhoRand")
class RhoRand(_Scheme):
    """Its plan is its rank."""

    def _first_plan(self, problem: Problem) -> Array:
        return jnp.int32(0)

    def _pick(self, state: Player, ranking: _Ranking, key: PRNGKeyArray) -> tuple[Array, Array]:
        drawn = (uniform(key) * len(ranking.best)).astype(jnp.int32)
        rank = jnp.where(state.collided, drawn, state.plan)
        return rank, at(ranking.best, rank)


class _Chair(NamedTuple):
    arm: Int[Array, ""]  # -1 before the first round
    is_seated: Bool[Array, ""]
    was_no_higher: Bool[Array, " arm"]  # than its arm, by the scores of the round before


@stored_as("MCTopM")
class MCTopM(_Scheme):
    def _first_plan(self, problem: Problem) -> _Chair:
        return _Chair(jnp.int32(-1), jnp.bool_(False), jnp.ones(problem.n_arms, bool))

    def _pick(self, state: Player, ranking: _Ranking, key: PRNGKeyArray) -> tuple[_Chair, Array]:
        chair, (scores, best, is_among_best) = state.plan, ranking
        has_left, risen = (best != chair.arm).all(), is_among_best & chair.was_no_higher
        choices = jnp.where(has_left & risen.any(), risen, is_among_best)
        moves = has_left | (state.collided & ~chair.is_seated)
        arm = materialize(jnp.where(moves, argmax(key, jnp.zeros_like(scores), choices), chair.arm))
        return _Chair(arm, ~moves, scores <= materialize(at(scores, arm))), arm


def _require_players(name: str, problem: Problem) -> None:
    if not problem.players:
        raise ValueError(f"{name} is a scheme for several players, and needs jb.envs.players")


def _checked(given: object, scheme: str) -> Rule:
    rule = plain_rule(given, scheme, "selfish takes any policy")
    if rule._learns_jointly:
        raise ValueError(
            f"{scheme} cannot take {type(rule).__name__}, which weights a reward by its own "
            "probability of playing the arm. selfish can"
        )
    return rule


@over_sweeps
def selfish(rule: Policy) -> Policy:
    """Let each player follow `rule`, or any policy, and learn from what it earned.

    A collision is to it a reward of 0, so it need not know of the others.

    Examples:
        >>> env = jb.envs.players(jb.envs.bernoulli([0.0, 0.9, 1.0]), 2)
        >>> policy = jb.policies.selfish(jb.policies.kl_ucb())
        >>> sorted(jb.trace(env, policy, horizon=300)["action"].median("t").values.tolist())
        [1.0, 2.0]

    Besson and Kaufmann (2018).
    """
    return Selfish(rule)


@over_sweeps
def rho_rand(rule: Rule) -> Policy:
    """Let each of M players play the arm of its rank, drawn anew from 1 to M after a collision.

    `rule` ranks the arms, and learns from each arm's draw, collision or not.

    Examples:
        >>> env = jb.envs.players(jb.envs.bernoulli([0.0, 0.9, 1.0]), 2)
        >>> policy = jb.policies.rho_rand(jb.policies.kl_ucb())
        >>> sorted(jb.trace(env, policy, horizon=300)["action"].median("t").values.tolist())
        [1.0, 2.0]

    As described by Besson and Kaufmann (2018).
    """
    return RhoRand(_checked(rule, "rho_rand"))


@over_sweeps
def mc_top_m(rule: Rule) -> Policy:
    """Let each of M players keep its arm for as long as that is among its best M.

    Once it is not, the player takes one of them that last round scored no higher than its arm, and
    is no longer seated. After a collision while not seated, it takes any of its best M. Otherwise
    it stays, and is seated. `rule` scores the arms, and learns from each draw, collision or not.

    Examples:
        >>> env = jb.envs.players(jb.envs.bernoulli([0.0, 0.9, 1.0]), 2)
        >>> policy = jb.policies.mc_top_m(jb.policies.kl_ucb())
        >>> sorted(jb.trace(env, policy, horizon=300)["action"].median("t").values.tolist())
        [1.0, 2.0]

    Besson and Kaufmann (2018).
    """
    return MCTopM(_checked(rule, "mc_top_m"))
