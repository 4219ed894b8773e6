"""Rules: a score for each node, where a node is an arm or a cluster."""

import abc
import dataclasses
from typing import ClassVar

import jax
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ..compiler import digests
from ..core.capabilities import PLAYING, BatchForm, Capabilities, Leaper, Scores, capabilities_of
from ..core.nodes import Node, Rivals, Turn
from ..core.observations import Feedback, Obs
from ..core.policy import Policy, parts_of, takes_key
from ..core.problem import Problem
from ..core.stored_names import STORED_NAMES
from ..numerics.bits import key_of
from ..numerics.statics import wrap_static
from .memories.memory import Memory
from .structures import ascent, descent, growth, probabilities
from .structures.layout import Flat
from .structures.leapers import leaper_for
from .structures.members import Members
from .structures.rule_state import RuleState
from .structures.structure import Structure
from .structures.traits import blank_score


class Structured(Policy):
    """A policy that plays a rule, flat or on a tree."""

    @abc.abstractmethod
    def _structure(self, problem: Problem) -> Structure: ...

    def init(self, problem: Problem) -> RuleState:
        for rule in parts_of(self, Rule)[:1]:
            rule._require_sound_parts()
        return self._structure(problem).start()

    def select(self, state: RuleState, key: PRNGKeyArray, obs: Obs) -> tuple[RuleState, Array]:
        key = self._key_to_score(key, obs)
        return descent.select(self._structure(obs.problem), wrap_static(state), key, obs)

    def update(self, state: RuleState, feedback: Feedback, problem: Problem) -> RuleState:
        return ascent.update(self._structure(problem), wrap_static(state), feedback)

    def capabilities(self, inherited: Capabilities) -> Capabilities:
        rule = parts_of(self, Rule)[0]

        def metric_state(state: RuleState, problem: Problem) -> Node | RuleState:
            is_own = isinstance(state, RuleState)  # a subclass may have replaced `init`
            return self._structure(problem).arms_in_order(wrap_static(state)) if is_own else state

        def scores(state: RuleState, key: PRNGKeyArray, obs: Obs) -> Scores:
            key = self._key_to_score(key, obs)
            return descent.scores(self._structure(obs.problem), wrap_static(state), key, obs)

        def leaper(state: RuleState, problem: Problem) -> Leaper | None:
            if not rule._keeps_only_counts(state) or state.summaries:
                return None
            return leaper_for(self._structure(problem), state)

        return Capabilities(
            is_self_contained=True,
            keeps_available=True,
            ignores_padding=self._ignores_padding,
            is_monotone=lambda: rule._states("is_monotone", "score") and bool(rule.is_monotone()),
            metric_state=metric_state,
            scores=scores,
            add_arms=None if rule._learns_jointly else growth.add_arms,
            leaper=leaper,
        )

    def _ignores_padding(self, problem: Problem) -> bool:
        """Trust the package's rules. Any other must trace alike with one more arm of padding."""
        rules = parts_of(self, Rule)
        if any(rule._own_priors() is not None for rule in rules):
            return False
        if all(type(rule) in STORED_NAMES for rule in rules):
            return True
        wider = dataclasses.replace(problem, available=np.append(problem.available, False))  # type: ignore[arg-type]
        first, second = (rules[0]._digest(x) for x in (problem, wider))
        return first is not None and first == second

    def _key_to_score(self, key: PRNGKeyArray, obs: Obs) -> PRNGKeyArray:
        return key


class Rule(Structured):
    """A rule scores each arm and plays the best. It also works on trees and in filters.

    Write `score` for a single node, in scalars. Counts and reward sums are kept for you; for
    anything more, add `start` and `learn`. Numeric fields are traced, and strings, flags and
    functions are static.

    It may hold another rule and call that one's methods, unless that one forgets, or is `exp3`,
    `exp3_s` or `gradient_bandit`. Put `discounted` around yours, or write a `jb.Policy`.

    Examples:
        >>> class Optimist(jb.Rule):
        ...     bonus: float = 1.0
        ...     def score(self, node, key, turn):
        ...         return node.mean + self.bonus / jnp.sqrt(node.count)
        >>> run = jb.trace(jb.envs.bernoulli([0.3, 0.5, 0.6]), Optimist(), horizon=3)
        >>> sorted(run["action"].values.tolist())
        [0, 1, 2]
    """

    _learns_jointly: ClassVar[bool] = False  # see `SoftmaxRule`
    _reads_all_siblings: ClassVar[bool] = False  # so its cost follows the limit on their number

    @abc.abstractmethod
    def score(self, node: Node, key: PRNGKeyArray, turn: Turn) -> ArrayLike:
        """Return the node's score. `key` is the node's own, and new in each round."""

    def start(self, problem: Problem) -> PyTree:
        """Return a node's first `state`. A parameter named `key` is given the node's own."""

    def learn(self, node: Node, reward: Array, context: Array | None) -> PyTree:
        """Return a node's `state` after a pull, which `node` does not yet count."""
        return node.state

    def fade(self, node: Node, gamma: Array) -> PyTree:
        """Return a node's `state` with all its pulls discounted by `gamma`, for `discounted`."""
        return node.state

    def unlearn(self, node: Node, reward: Array, context: Array | None) -> PyTree:
        """Return a node's `state` without a pull that `node` still counts, for `windowed`."""
        return node.state

    def pass_down(self, node: Node, key: PRNGKeyArray, turn: Turn) -> PyTree:
        """Return the arrays that this cluster's children get as `turn.from_parent` in this round.

        It is called for the root first, with `turn.level` 0 and `turn.from_parent` None. `key` is
        the one with which the cluster was scored.
        """

    def pass_up(self, node: Node, children: Members) -> PyTree:
        """Return the `state` of a cluster or of the root, once its children have learnt a pull."""

    def is_monotone(self) -> bool:
        """Say whether the score is monotone in the node's total, its count and the clock.

        The score must not fall as `node.total` or `turn.clock` rises, and must not rise
        with `node.count` at the same total. For a Beta draw, that is said of its distribution. Then
        very long runs take leaps. `check_policy` tests the claim.
        """
        return False

    def capabilities(self, inherited: Capabilities) -> Capabilities:
        return inherited._replace(is_flat_rule=True, batch_form=self._batch_form)

    def _batch_form(self, state: RuleState) -> BatchForm | None:
        if not self._keeps_only_counts(state):
            return None
        formula = capabilities_of(self).probabilities
        if formula is None and self._states("_integrated_probabilities", "score"):
            formula = self._integrated_probabilities  # type: ignore[attr-defined]
        if formula is None and probabilities.follow_from(state.traits):
            formula = self._traced_probabilities
        return formula and BatchForm(formula, lambda old, pulls, totals, _: old.plus(pulls, totals))

    def _traced_probabilities(self, state: RuleState, obs: Obs) -> Float[Array, " arm"]:
        return probabilities.from_trace(self._structure(obs.problem), state, obs)

    def _structure(self, problem: Problem) -> Structure:
        return Structure(self, Flat(problem))

    def _key_to_score(self, key: PRNGKeyArray, obs: Obs) -> PRNGKeyArray:
        """Give every place of a slate the same scores, so that it holds the best of them."""
        return obs.round_key(key)

    def _memory(self) -> Memory:
        return Memory()

    def _keeps_only_counts(self, state: RuleState) -> bool:
        """Say whether its state follows from each node's count and total, in any order of pulls."""
        has_more = self._memory().forgets or self._learns_jointly or self._writes("pass_down")
        return not has_more and not jax.tree.leaves(state.arms.state)

    def _states(self, method: str, *about: str) -> bool:
        """Say whether it has this attribute, and no subclass has replaced what it is about."""
        defining = (x for x in map(vars, type(self).__mro__) if x.keys() & {method, *about})
        return method in next(defining)

    def _for_forgetting(self) -> "Rule":
        """Return the rule whose `start`, `learn`, `fade` and `unlearn` a memory calls."""
        return self

    def _writes(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Rule, method)

    def _own_priors(self) -> PyTree:
        """Return priors that differ by arm, which reach `score` as `turn._prior`, or None."""

    def _priors_by_arm(self) -> PyTree:
        found = [x for part in parts_of(self, Rule) if (x := part._own_priors()) is not None]
        if len(found) > 1:
            raise ValueError("only one of the rules inside a rule can have a prior for each arm")
        return found[0] if found else None

    def _starts_from_key(self) -> bool:
        return any(takes_key(part.start) for part in parts_of(self, Rule))

    def _digest(self, problem: Problem) -> str | None:
        """Name what it computes for one node of this problem."""

        def start_and_score() -> PyTree:
            keyed = dataclasses.replace(problem, _key=key_of(0, 0))
            row = self._structure(keyed).first_row()
            score, arguments = blank_score(self, row, keyed)
            return row, score(*arguments)

        return digests.of_program(jax.make_jaxpr(start_and_score)())

    def _require_sound_parts(self) -> None:
        forgetful = [part._memory().forgets for part in parts_of(self, Rule)]
        if any(forgetful) and not forgetful[0]:
            raise ValueError(
                f"{type(self).__name__} wraps a rule that forgets, and would lose its memory. "
                "Put discounted, windowed or restarting around the wrapper"
            )
        for name in "pass_down", "pass_up":
            if not self._writes(name) and any(x._writes(name) for x in parts_of(self, Rule)):
                raise ValueError(
                    f"{type(self).__name__} wraps a rule with {name}, and has none that calls it"
                )


def plain_rule(given: object, caller: str, advice: str) -> Rule:
    """Refuse what is no rule, with this advice, and a rule that plays by methods of its own."""
    kind = type(given).__name__
    if not isinstance(given, Rule):
        if hasattr(given, "__name__"):
            kind, advice = given.__name__, f"Did you mean {given.__name__}()?"
        raise TypeError(
            f"{caller} needs a rule, which scores one node at a time, and {kind} is not one. "
            + advice
        )
    for name in PLAYING:
        if given._writes(name):
            raise ValueError(
                f"{kind} has its own {name}, which {caller} would not call: only its score, start "
                "and learn are used"
            )
    return given


def rivals_in(turn: Turn, name: str) -> Rivals:
    if turn._rivals is None:
        raise ValueError(f"{name} scores a node beside its siblings: pass on the turn as it came")
    return turn._rivals
