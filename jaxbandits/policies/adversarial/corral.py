"""A bandit whose arms are policies."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from ...core import checks, returns
from ...core.capabilities import Capabilities, capabilities_of
from ...core.choice import ActionSpec, ForUpdate
from ...core.observations import Feedback, Obs
from ...core.policy import Policy, PolicyState, any_part, prepared, started
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ...core.sweeps import Label, Sweep, over_sweeps
from ...core.wrapper import as_policy
from ...numerics.arrays import at, materialize, put, tree_where, when
from ...numerics.bits import derived, key_of
from ...numerics.statics import unwrap_static, wrap_static
from ...numerics.sums import Sum, folded_sum
from .. import rewards
from ..sampling import sample

_OWN, _MEMBERS = 11, 12  # streams
_LAST_ERROR = 1e-4  # in the sum of p. One more step of Newton's method squares it


class _Master(NamedTuple):
    """What the master algorithm keeps for each member: the paper's 1 / p, η and ρ."""

    inverses: Sum
    rates: Float[Array, " member"]
    thresholds: Float[Array, " member"]

    def probabilities(self, horizon: int) -> Float[Array, " member"]:
        return (1 - 1 / horizon) / self.inverses.value + 1 / horizon / len(self.rates)

    def after(self, losses: Float[Array, " member"], horizon: int) -> "_Master":
        raised = self.inverses.plus(self.rates * losses)
        inverses = raised.plus(-self.rates * _normaliser(materialize(raised.value), self.rates))
        moved = self._replace(inverses=materialize(inverses))
        is_rarer = (rarity := 1 / moved.probabilities(horizon)) > self.thresholds
        faster = self.rates * math.exp(1 / math.log(max(horizon, 2)))
        return tree_where(is_rarer, moved._replace(rates=faster, thresholds=2 * rarity), moved)


def _normaliser(inverses: Array, rates: Array) -> Array:
    """Find the λ at which the probabilities 1 / (inverses - rates λ) add up to 1.

    The reciprocal of their sum is concave, so Newton's method cannot overshoot from above.
    """

    def improve(loop: tuple[Array, Array]) -> tuple[Array, Array]:
        p = materialize(1 / (inverses - rates * loop[0]))
        total, slope = folded_sum(p), folded_sum(rates * p * p)
        better = materialize(loop[0] - (total - 1) * total / slope)
        return better, (total - 1 > _LAST_ERROR) & (better < loop[0])

    start = ((inverses - 1) / rates).min(), jnp.bool_(True)
    return lax.while_loop(lambda loop: loop[1], improve, start)[0]


class _Turn(NamedTuple):
    """A round as the member that played it knows it."""

    member: Int[Array, ""]
    member_probability: Float[Array, ""]
    round: Int[Array, ""]
    action: Int[Array, ""]
    probability: Float[Array, ""]  # NaN if the member gave none


class _State(NamedTuple):
    master: _Master
    turns: Int[Array, " member"]
    outcomes: Int[Array, " member"]
    latest: ForUpdate
    members: tuple[PolicyState, ...]


@stored_as("Corral")
class Corral(Policy):
    members: tuple[Policy, ...]
    rate: float | None

    def check(self, problem: Problem) -> None:
        rewards.require_bounded(problem)
        for member in self.members:
            member.check(problem)

    def init(self, problem: Problem) -> _State:
        if problem.places:
            raise ValueError("corral plays one arm a round, and this environment shows several")
        count, zero = len(self.members), jnp.int32(0)
        ones, zeros = jnp.ones(count, jnp.float32), jnp.zeros(count, jnp.int32)
        rate = math.sqrt(count / problem.horizon) if self.rate is None else self.rate
        master = _Master(Sum(count * ones, 0 * ones), rate * ones, 2 * count * ones)
        states = []
        for place, member in enumerate(self.members):
            key = None if problem._key is None else key_of(*derived(problem._key, _MEMBERS, place))
            states.append(started(member.init, dataclasses.replace(problem, _key=key)))
        nobody = ForUpdate(_Turn(zero - 1, ones[0], zero, zero, jnp.float32(jnp.nan)))
        return _State(master, zeros, zeros, nobody, tuple(states))

    def select(self, state: _State, key: PRNGKeyArray, obs: Obs) -> tuple[_State, Array]:
        probabilities = state.master.probabilities(obs.problem.horizon)
        chosen, p = materialize(sample(key_of(*derived(key, _OWN, 0)), probabilities))
        turns, outcomes = materialize(at((state.turns, state.outcomes), chosen))
        own_obs = dataclasses.replace(obs, round=turns, pending=turns - outcomes)
        own_key = key_of(*derived(key, _MEMBERS, 0))

        def play(member: Policy, before: tuple[PolicyState, PyTree]) -> tuple[PolicyState, PyTree]:
            returned = member.select(unwrap_static(before[0]), own_key, own_obs)
            after, action, probability = returns.selected(returned)
            choice = action, before[1][1] if probability is None else probability
            return returns.like(before[0], after, "a round"), choice

        states, choice = list(wrap_static(state.members)), (chosen, jnp.float32(jnp.nan))
        for place, member in enumerate(self.members):
            change = functools.partial(play, member)
            states[place], choice = when(chosen == place, change, (states[place], choice))
        return state._replace(
            turns=put(state.turns, chosen, turns + 1),
            latest=ForUpdate(_Turn(chosen, p, turns, *choice)),
            members=unwrap_static(tuple(states)),
        ), choice[0]

    def update(self, state: _State, feedback: Feedback, problem: Problem) -> _State:
        turn: _Turn = state.latest.value
        played = lax.iota(jnp.int32, len(self.members)) == turn.member
        # An arm that a wrapper put in the member's place says nothing of the member.
        is_judged = played & (feedback.action == turn.action)
        loss = (1 - rewards.to_unit(feedback.reward, problem)) / turn.member_probability
        own = dataclasses.replace(feedback, round=turn.round, probability=turn.probability)
        states = []
        for place, member in enumerate(self.members):
            learn = functools.partial(ActionSpec().learn, member, feedback=own, problem=problem)
            states.append(when(played[place], learn, wrap_static(state.members[place])))
        return state._replace(
            master=state.master.after(jnp.where(is_judged, loss, 0), problem.horizon),
            outcomes=state.outcomes + played.astype(jnp.int32),
            members=unwrap_static(tuple(states)),
        )

    def capabilities(self, inherited: Capabilities) -> Capabilities:
        def prepare(problem: Problem) -> Policy:
            return Corral(tuple(prepared(x, problem) for x in self.members), self.rate)

        members = list(map(capabilities_of, self.members))
        return Capabilities(
            needs_means=any(x.needs_means for x in members),
            importance_weighted=True,
            needs_own_choice=True,
            keeps_available=all(x.keeps_available for x in members),
            ignores_padding=lambda problem: all(x.ignores_padding(problem) for x in members),
            prepare=prepare,
            metric_state=lambda state, problem: state.master.probabilities(problem.horizon),
        )


@over_sweeps
def corral(policies: Sequence[Policy | Sweep], *, rate: float | None = None) -> Policy:
    """Let one of several policies play each round, and learn which of them does best.

    Of M policies, the i-th plays with the probability (1 - 1/T) p_i + 1/(T M). Its loss ℓ_i is
    1 - r over that probability, and the others' is 0, with rewards rescaled to [0, 1]. Then each
    1 / p_i grows by η_i (ℓ_i - λ), where λ keeps the sum of p at 1. Whenever the probability of a
    policy has halved again, its η_i grows by the factor e^(1 / ln T). A metric is shown the
    probabilities.

    Only the policy that played learns, from the plain reward. The others learn nothing, and their
    clocks stand still, so each sees a run made of its own rounds. The paper instead gives each an
    importance-weighted loss, which most policies cannot take, so its bound does not carry over.

    Args:
        policies: A list of policies. Any of them may be a sweep.
        rate: The first η, by default √(M / T).

    Examples:
        >>> policy = jb.policies.corral([jb.policies.ts(), jb.policies.ucb1()])
        >>> len(policy.members)
        2

    Agarwal, Luo, Neyshabur and Schapire (2017).
    """
    if not isinstance(policies, list | tuple) or not policies:
        raise TypeError(f"corral needs a list of one or more policies, got {policies!r}")
    if any(isinstance(policy, Sweep) for policy in policies):
        return corral(_joint(policies), rate=rate)  # type: ignore[arg-type]
    members = tuple(map(as_policy, policies))
    if any(any_part(member, "learns_in_step") for member in members):
        raise ValueError(
            "corral cannot take a policy with only a step, which must be called in every round. "
            "Write select and update in its place"
        )
    return Corral(members, None if rate is None else checks.positive("rate", rate))


def _joint(policies: Sequence[Policy | Sweep]) -> Sweep:
    """Make one sweep of lists from a list that holds sweeps. Axes of one name are aligned."""
    sweeps = [x if isinstance(x, Sweep) else Sweep({}, [x]) for x in policies]
    axes: dict[str, list[Label]] = {}
    for name, labels in (axis for sweep in sweeps for axis in sweep.axes.items()):
        if axes.setdefault(name, labels) != labels:
            raise ValueError(f"the policies of a corral have the axis {name} with different values")
    checks.integer("the number of cells", math.prod(map(len, axes.values())), 1, checks.MAX_CELLS)
    grids = [dict(zip(itertools.product(*x.axes.values()), x.cells, strict=True)) for x in sweeps]

    def members_at(labels: tuple[Label, ...]) -> list[Policy]:
        cell, pairs = dict(zip(axes, labels, strict=True)), zip(sweeps, grids, strict=True)
        return [grid[tuple(cell[name] for name in sweep.axes)] for sweep, grid in pairs]

    return Sweep(axes, list(map(members_at, itertools.product(*axes.values()))))
