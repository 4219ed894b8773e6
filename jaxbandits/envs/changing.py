"""Bernoulli arms whose means change over time, whatever is played."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpy.typing import ArrayLike

from ..core import checks
from ..core.arms import AnyArray, Arms, ArmTraits, Noise, Outcome, Scene
from ..core.instance import Environment
from ..core.labels import ArmNames, PerArm, defining_arms, defining_columns
from ..core.problem import Problem
from ..core.stationary_arms import StationaryArms
from ..numerics.arrays import at, materialize
from ..numerics.bits import shifted
from ..numerics.draws import normal, uniform
from .fixed import fixed

_MOST_COMPARED = 32  # with more segments, a search beats comparing the round with each
_LEAST_STEP = 1e-6  # float32 holds a mean near 1 in steps of 6e-8


class PiecewiseArms(Arms):
    levels: Float[AnyArray, "segment arm"]
    gaps: Float[AnyArray, "segment arm"]
    best: Float[AnyArray, " segment"]
    starts: Int[AnyArray, " segment"]

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        is_padding = (self.starts == 0) & (lax.iota(jnp.int32, len(self.starts)) > 0)
        starts = jnp.where(is_padding, np.iinfo(np.int32).max, self.starts)
        method = "compare_all" if len(starts) <= _MOST_COMPARED else "scan"
        begun = jnp.searchsorted(starts, round, "right", method=method)
        return begun.astype(jnp.int32) - 1, uniform(key)

    def show(self, world: None, segment: Array, round: Array) -> Scene:
        means, gaps = (
            lax.dynamic_index_in_dim(x, segment, keepdims=False) for x in (self.levels, self.gaps)
        )
        return Scene(means, hidden=segment, relative_means=-gaps)

    def pull(self, world: None, draw: Array, scene: Scene, arm: Array) -> tuple[None, Outcome]:
        mean, gap = (
            lax.dynamic_slice(x, (scene.hidden, arm), (1, 1), allow_negative_indices=False)[0, 0]
            for x in (self.levels, self.gaps)
        )
        reward, best = (draw < mean).astype(jnp.float32), at(self.best, scene.hidden)
        return None, Outcome(reward, regret=gap, realized_regret=best - reward)

    def _traits(self) -> ArmTraits:
        return ArmTraits(stationary=self._segment_at, ignores_padding=True)

    def _segment_at(self, round: Array) -> StationaryArms:
        until = jnp.where(self.starts > round, self.starts, checks.NEVER).min()
        segment = ((self.starts > 0) & (self.starts <= round)).sum(dtype=jnp.int32)
        means, gaps, best = at((self.levels.T, self.gaps.T, self.best), segment)
        return StationaryArms(means, gaps, best, None, until)


class DriftingArms(Arms):
    """The world is the means. Padding has a step of 0, and so stays at 0."""

    first_means: Float[AnyArray, " arm"]
    steps: Float[AnyArray, " arm"]

    def start(self, key: PRNGKeyArray) -> Array:
        return jnp.asarray(self.first_means, jnp.float32)

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        """Leave the moves as a key: drawn ahead, they would take many times the arms' memory."""
        return None, (uniform(key), shifted(key, 1, 0))

    def show(self, world: Array, noise: None, round: Array) -> Scene:
        return Scene(world)

    def pull(self, world: Array, noise: Noise, scene: Scene, arm: Array) -> tuple[Array, Outcome]:
        draw, key = noise
        reward = (draw < materialize(at(world, arm))).astype(jnp.float32)
        moved = jnp.abs(world + self.steps * materialize(normal(key, world.shape)))
        moved -= 2 * jnp.floor(moved / 2)
        return jnp.minimum(moved, 2 - moved), Outcome(reward)

    def _traits(self) -> ArmTraits:
        return ArmTraits(ignores_padding=True)


def piecewise(
    means: PerArm, changes: ArrayLike, clusters: PerArm = None, *, names: ArmNames = None
) -> Environment:
    """Make Bernoulli arms whose means jump. Regret is against the best arm of each round.

    Args:
        means: A row for each segment, with a mean for each arm. The columns of a DataFrame name
            the arms.
        changes: The first round, counted from 0, of each segment after the first.

    Examples:
        >>> env = jb.envs.piecewise([[0.9, 0.1], [0.1, 0.9]], changes=[2])
        >>> jb.trace(env, jb.policies.oracle(), horizon=4)["action"].values.tolist()
        [0, 0, 1, 1]
    """
    means, names, clusters = defining_columns("means", means, names, clusters)
    _require_equal_rows(means)
    levels, rounds = checks.probabilities("means", means, 2), _rising_rounds(changes)
    if len(levels) != len(rounds) + 1:
        raise ValueError(
            f"means needs a row for each of the {len(rounds) + 1:,} segments that changes makes, "
            f"and has {len(levels):,}"
        )
    best = levels.max(axis=1)
    arms = PiecewiseArms(levels, best[:, None] - levels, best, np.insert(rounds, 0, 0))
    settings = {"kind": "piecewise", "means": levels, "changes": rounds}
    changes = tuple(rounds.tolist())
    return fixed(settings, arms, levels.shape[1], (0, 1), clusters, names, changes=changes)


def drifting(
    means: PerArm, clusters: PerArm = None, *, step: float, names: ArmNames = None
) -> Environment:
    """Make Bernoulli arms that start at `means`, and each move by N(0, `step`²) after every round.

    Means are reflected into [0, 1]. For one seed, all policies meet the same path. Regret is
    against the best arm of each round.

    Examples:
        >>> env = jb.envs.drifting([0.4, 0.6], step=0.001)
        >>> jb.trace(env, jb.policies.oracle(), horizon=4)["action"].values.tolist()
        [1, 1, 1, 1]
    """
    means, names, clusters = defining_arms("means", means, names, clusters)
    first, step = checks.probabilities("means", means, 1), checks.number("step", step, 0, 1)
    if 0 < step < _LEAST_STEP:
        raise ValueError(
            f"step must be 0 or at least {_LEAST_STEP:g}, since float32 would lose {step:g}"
        )
    arms = DriftingArms(first, np.full(len(first), step))
    settings = {"kind": "drifting", "means": first, "step": step}
    return fixed(settings, arms, len(first), (0, 1), clusters, names)


def _require_equal_rows(means: PerArm) -> None:
    if isinstance(means, list | tuple) and all(hasattr(row, "__len__") for row in means):
        for place, row in enumerate(means):
            if len(row) != len(means[0]):
                raise ValueError(
                    f"the rows of means must be of equal length, but means[0] has "
                    f"{len(means[0]):,} arms and means[{place}] has {len(row):,}"
                )


def _rising_rounds(changes: ArrayLike) -> np.ndarray:
    if np.size(changes) == 0:
        return np.zeros(0, np.int64)
    rounds = checks.array("changes", changes, 1)
    is_round = (rounds >= 1) & (rounds <= checks.MAX_ROUNDS) & (rounds % 1 == 0)
    demand = f"hold whole numbers from 1 to {checks.MAX_ROUNDS:,}"
    checks.everywhere("changes", rounds, is_round, demand)
    checks.everywhere("changes", rounds, np.diff(rounds, prepend=0) > 0, "be in rising order")
    return rounds.astype(np.int64)
