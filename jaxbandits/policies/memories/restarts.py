"""A memory that keeps everything until a detector finds that an arm has changed."""

import math
from typing import ClassVar, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ...core import checks
from ...core.observations import Feedback, Obs
from ...core.policy import Policy, parts_of, takes_key
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ...core.sweeps import over_sweeps
from ...numerics.argmax import argmax
from ...numerics.arrays import at, put, tree_where, when
from ...numerics.bits import salt, shifted
from ...numerics.draws import uniform
from .. import rewards
from ..rule import Rule
from ..rules.ucb import kl_ucb
from ..structures import ascent
from ..structures.rule_state import RuleState
from ..structures.structure import Structure
from ..structures.table import Table
from .detectors import CUSUM, GLR, Detector, DetectorState
from .memory import Memory, Rounds, remembered_rounds
from .wrapping import require_countable, with_memory


class _RestartState(NamedTuple):
    detector: DetectorState
    fresh: Table  # one row, as before any pull
    # The root's clock at the restart of each of its children, by row. A lower node needs none:
    # its parent restarts with it, and so does its clock.
    since: Float[Array, " row"] | None
    rounds: Rounds | None


@stored_as("Restarts")
class Restarts(Memory):
    detector: Detector
    explore: float | None
    local: bool = eqx.field(static=True)

    forgets: ClassVar[bool] = True

    def check(self, problem: Problem) -> None:
        rewards.require_bounded(problem, "use discounted or windowed in place of restarting")
        require_countable("restarting", problem)

    def start(self, state: RuleState, structure: Structure) -> _RestartState:
        for part in parts_of(structure.rule, Rule):
            if takes_key(part.start):
                raise ValueError(
                    f"{type(part).__name__}.start takes a key, and restarting has none to give it"
                )
        n_rows = max(len(table.pulls) for table in (state.arms, state.clusters) if table)
        since = jnp.zeros(n_rows, jnp.float32) if self.local else None
        detector, rounds = self.detector.start(structure.problem), Rounds.start(structure.problem)
        return _RestartState(detector, at(state.arms, 0), since, rounds)

    def update(self, state: RuleState, feedback: Feedback, structure: Structure) -> RuleState:
        detector, fresh, since, rounds = state.memory
        arm, problem = feedback.action, structure.problem
        rounds = rounds and rounds.after(feedback)
        reward = rewards.to_unit(feedback.reward, problem)
        detector, has_changed = self.detector.observe(detector, arm, reward, problem)

        def restart(parts: tuple[RuleState, PyTree, PyTree]) -> tuple[RuleState, PyTree, PyTree]:
            state, sums, since = parts
            if not self.local:
                return ascent.change_all(structure, state, lambda _: fresh), _zeros_like(sums), None
            return (
                ascent.ascend(structure, state, arm, lambda _: fresh)._replace(root=state.root),
                put(sums, arm, _zeros_like(at(sums, arm))),
                put(since, structure.layout.top_row(arm), remembered_rounds(state, rounds)),
            )

        state = ascent.add(structure, state._replace(memory=None), feedback)
        state, sums, since = when(has_changed, restart, (state, detector.sums, since))
        if not self.local:
            rounds = tree_where(has_changed, Rounds.start(problem), rounds)
        memory = _RestartState(detector._replace(sums=sums), fresh, since, rounds)
        return state._replace(memory=memory)

    def clock(self, state: RuleState, obs: Obs) -> Array:
        return remembered_rounds(state, state.memory.rounds)

    def restarts(self, state: RuleState) -> Float[Array, " row"] | None:
        return state.memory.since

    def action(self, arm: Array, key: PRNGKeyArray, structure: Structure) -> Array:
        problem, key, explore = structure.problem, shifted(key, 0, -2), self.explore
        if explore is None:
            explore = math.sqrt(math.log(problem.horizon) / problem.horizon)
        any_arm = (salt(key) % jnp.asarray(problem.n_real, jnp.uint32)).astype(jnp.int32)
        if not problem._offers_all:  # it draws again, which keeps the choice uniform
            zeros = jnp.zeros(problem.n_arms, jnp.float32)
            again = argmax(shifted(key, 1, 0), zeros, problem.available)
            any_arm = jnp.where(at(jnp.asarray(problem.available), any_arm), any_arm, again)
        return jnp.where((arm >= 0) & (uniform(key) < explore), any_arm, arm)


def _zeros_like(arrays: PyTree) -> PyTree:
    return jax.tree.map(jnp.zeros_like, arrays)


@over_sweeps
def restarting(
    rule: Policy,
    *,
    detector: Literal["glr", "cusum"] = "glr",
    local: bool = True,
    explore: float | None = None,
    delta: float | None = None,
    warmup: int | None = None,
    epsilon: float | None = None,
    threshold: float | None = None,
) -> Policy:
    """Start `rule` afresh when an arm's rewards, rescaled to [0, 1], are found to change.

    Given a rule it returns a rule, and given a descent, such as `tsc()`, a descent. T is the
    horizon, which is at most 2^24. The rule's `start` cannot take a key.

    Args:
        detector: With "glr", an arm with m rewards since its restart has changed if some cut c has
            c kl(mean before, mean) + (m - c) kl(mean after, mean) > ln(m^1.5 / `delta`). It tests
            after every 10th pull, at every 10th cut among the arm's last 10,240 pulls.
            With "cusum", the first `warmup` rewards give a mean u. Two sums, floored at 0, then
            add ±(r - u) - `epsilon`, and the arm has changed once either passes `threshold`.
        local: Forget only that arm and the clusters above it, and restart their clocks. Otherwise
            forget everything.
        explore: The probability that a round plays a uniform arm, by default sqrt(ln T / T).
        delta: By default 1 / sqrt(T).
        warmup: By default 100.
        epsilon: By default 0.1.
        threshold: By default ln T.

    Examples:
        >>> env = jb.envs.piecewise([[0.9, 0.1], [0.1, 0.9]], changes=[500])
        >>> policy = jb.policies.restarting(jb.policies.ts(), detector="cusum", local=False)
        >>> int(np.bincount(jb.trace(env, policy, horizon=1000)["action"][-100:]).argmax())
        1

    GLR: Besson (2019), chapter 6. CUSUM: Liu, Lee and Shroff (2018).
    """
    if not isinstance(local, bool | np.bool_):
        raise TypeError(f"local must be True or False, got {local!r}")
    explore = None if explore is None else checks.number("explore", explore, 0, 1)
    test: Detector
    if checks.choice("detector", detector, ("glr", "cusum")) == "glr":
        _require_unused(detector, warmup=warmup, epsilon=epsilon, threshold=threshold)
        test = GLR(None if delta is None else checks.positive("delta", delta, 1))
    else:
        _require_unused(detector, delta=delta)
        test = CUSUM(
            checks.integer("warmup", 100 if warmup is None else warmup),
            checks.number("epsilon", 0.1 if epsilon is None else epsilon, 0, 1),
            None if threshold is None else checks.positive("threshold", threshold),
        )
    return with_memory("restarting", rule, Restarts(test, explore, bool(local)))


def glr_kl_ucb(
    *, delta: float | None = None, explore: float | None = None, local: bool = True
) -> Policy:
    """Make GLR-klUCB, which is `kl_ucb` inside `restarting`, with the GLR detector.

    Examples:
        >>> env = jb.envs.piecewise([[0.9, 0.1], [0.1, 0.9]], changes=[500])
        >>> policy = jb.policies.glr_kl_ucb(delta=0.01)
        >>> int(np.bincount(jb.trace(env, policy, horizon=1000)["action"][-100:]).argmax())
        1

    After Besson (2019), chapter 6, which has 3 m^1.5 in the threshold, c = 3 in the index, and
    explores in fixed rounds.
    """
    return restarting(kl_ucb(), delta=delta, explore=explore, local=local)


def _require_unused(detector: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"{name} is not an option of the detector {detector!r}")
