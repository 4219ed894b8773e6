"""How each kind of arm pays, inside the compiled loop."""

from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree, UInt

from ..core.arms import AnyArray, Arms, ArmTraits, Noise, Outcome, Scene
from ..core.checks import NEVER
from ..core.problem import Problem
from ..core.stationary_arms import StationaryArms
from ..numerics.argmax import maximum
from ..numerics.arrays import at, materialize
from ..numerics.bits import shifted, threefry
from ..numerics.draws import normal, uniform, uniform_of
from ..numerics.sums import MOST_UNROLLED, dot
from . import precision

_WHOLE = 2**31  # probabilities are compared with 31 random bits
_MOST_COMPARED = 32  # more points than this are searched by halves
_ARMS_A_STEP = 4  # in the search for the best mean, whose every step ends in a slow masked store


class Stationary(Arms):
    """Arms with fixed means. Gaps are worked out in float64, so a small one keeps its digits."""

    means: Float[Array, " arm"]
    gaps: Float[Array, " arm"]
    best: Float[Array, ""]

    @classmethod
    def of(cls, means: np.ndarray, *more: PyTree) -> Self:
        best = means.max(axis=-1)
        return cls(means, best[..., None] - means, best, *more)  # type: ignore[arg-type]

    def show(self, world: None, noise: Noise, round: Array) -> Scene:
        return Scene(self.means, hidden=noise, relative_means=-self.gaps)

    def _traits(self) -> ArmTraits:
        return ArmTraits(self.means)

    def check(self, problem: Problem, *, learning: bool) -> None:
        precision.require(self.means, np.ptp(problem.reward_range), problem)

    def _paid(self, reward: Array, arm: Array) -> tuple[None, Outcome]:
        return None, Outcome(reward, regret=at(self.gaps, arm), realized_regret=self.best - reward)


class BernoulliArms(Stationary):
    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        return None, uniform(key)

    def pull(self, world: None, draw: Array, scene: Scene, arm: Array) -> tuple[None, Outcome]:
        return self._paid((draw < at(self.means, arm)).astype(jnp.float32), arm)

    def _traits(self) -> ArmTraits:
        arms = StationaryArms(self.means, self.gaps, self.best, None, NEVER)
        return ArmTraits(self.means, stationary=lambda round: arms, ignores_padding=True)


class GaussianArms(Stationary):
    sd: Float[Array, " arm"]

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        return None, normal(key)

    def pull(self, world: None, draw: Array, scene: Scene, arm: Array) -> tuple[None, Outcome]:
        mean, gap, sd = at((self.means, self.gaps, self.sd), arm)
        return None, Outcome(mean + sd * draw, regret=gap, realized_regret=gap - sd * draw)

    def check(self, problem: Problem, *, learning: bool) -> None:
        if learning:  # regret itself never passes through a reward
            precision.require(self.means, np.max(self.sd), problem)

    def _traits(self) -> ArmTraits:
        arms = StationaryArms(self.means, self.gaps, self.best, self.sd, NEVER)
        return ArmTraits(self.means, stationary=lambda round: arms, ignores_padding=True)


class HistogramArms(Stationary):
    values: Float[Array, " value"]
    thresholds: UInt[Array, "value arm"]

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        return None, _bits(key)

    def pull(self, world: None, bits: Array, scene: Scene, arm: Array) -> tuple[None, Outcome]:
        value = (bits >= at(self.thresholds, arm)).sum(dtype=jnp.int32)
        return self._paid(at(self.values, value), arm)


class LatentArms(Stationary):
    """The hidden point is part of the scene, so all the arms of a slate meet the same one."""

    table: Float[Array, "arm point"]
    probs: Float[Array, " point"]
    thresholds: UInt[Array, " point"]

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        if len(self.thresholds) <= _MOST_COMPARED:
            return (_bits(key) >= self.thresholds).sum(dtype=jnp.int32), None
        return jnp.searchsorted(self.thresholds, _bits(key), "right").astype(jnp.int32), None

    def pull(self, world: None, draw: None, scene: Scene, arm: Array) -> tuple[None, Outcome]:
        return self._paid(at(self.table.reshape(-1), arm * self.table.shape[1] + scene.hidden), arm)


class LinearArms(Arms):
    """The mean is xᵀθ. Contexts are standard normal, or the columns of `pool`.

    The reward is normal around the mean or, with no `sd`, uniform between 0 and twice the mean.
    """

    theta: Float[Array, "dim arm"]
    sd: Float[Array, ""] | None = None
    pool: Float[Array, "dim context"] | None = None

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        context_key = shifted(key, 1, 0)
        if self.pool is None:
            context = materialize(normal(context_key, (len(self.theta),)))
        else:
            context = at(self.pool, _index(context_key, self.pool.shape[1]))
        draw = uniform_of(threefry(key, 0, 0)[0]) if self.sd is None else normal(key)
        return (context, self._best(context, problem)), draw

    def show(self, world: None, noise: tuple[Array, Array], round: Array) -> Scene:
        context, best = noise
        return Scene(dot(self.theta.T, context), context, hidden=best)

    def pull(self, world: None, draw: Array, scene: Scene, arm: Array) -> tuple[None, Outcome]:
        terms, best = at(self.theta, arm) * scene.context, scene.hidden
        mean, rounding = terms.sum(), 4e-7 * jnp.abs(terms).sum()
        reward = 2 * mean * draw if self.sd is None else mean + self.sd * draw
        gap = jnp.where(best - mean > rounding, best - mean, 0)
        return None, Outcome(reward, regret=gap, realized_regret=best - reward)

    def check(self, problem: Problem, *, learning: bool) -> None:
        contexts = np.eye(len(self.theta), 1) if self.pool is None else self.pool[:, :8]
        for means in np.asarray(contexts.T @ self.theta):
            precision.require(means, np.inf if self.sd is None else float(self.sd), problem)

    def _traits(self) -> ArmTraits:
        return ArmTraits(ignores_padding=self.pool is None)

    def _best(self, context: Array, problem: Problem) -> Array:
        if problem._in_lockstep:
            return maximum(dot(self.theta.T, context), problem.available)
        # A segment is drawn ahead under `vmap`, so this loop over arms vectorises over rounds.
        features = list(context) if len(context) <= MOST_UNROLLED else context

        def improve(step: Array, best: Array) -> Array:
            for offset in range(_ARMS_A_STEP):
                arm = jnp.minimum(step * _ARMS_A_STEP + offset, problem.n_real - 1)
                mean = dot(materialize(at(self.theta, arm)), features)
                best = jnp.where(mean > best, mean, best)
            return best

        n_steps = (problem.n_real + _ARMS_A_STEP - 1) // _ARMS_A_STEP
        return lax.fori_loop(0, n_steps, improve, jnp.float32(-jnp.inf))


class LabelledArms(Arms):
    """Each round shows one example, and the arm that is its label pays 1."""

    features_by_example: Float[AnyArray, "dim example"]
    labels: Int[AnyArray, " example"]
    n_labels: int = eqx.field(static=True)

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        return at((self.features_by_example, self.labels), _index(key, len(self.labels))), None

    def show(self, world: None, noise: tuple[Array, Array], round: Array) -> Scene:
        context, label = noise
        means = (lax.iota(jnp.int32, self.n_labels) == label).astype(jnp.float32)
        return Scene(means, context, hidden=label)

    def pull(self, world: None, draw: None, scene: Scene, arm: Array) -> tuple[None, Outcome]:
        reward = (arm == scene.hidden).astype(jnp.float32)
        return None, Outcome(reward, regret=1 - reward, realized_regret=1 - reward)


def thresholds(probabilities: np.ndarray) -> np.ndarray:
    """Cut 31 bits along axis 0: outcome i is drawn if they reach exactly i of the cuts."""
    cumulative = np.cumsum(probabilities, axis=0)
    return np.rint(cumulative / cumulative[-1] * _WHOLE).astype(np.uint32)


def _bits(key: PRNGKeyArray) -> Array:
    return threefry(key, 0, 0)[0] >> np.uint32(1)


def _index(key: PRNGKeyArray, size: int) -> Array:
    return (threefry(key, 0, 0)[0] % np.uint32(size)).astype(jnp.int32)
