"""Environments for policies that share one model over the arms."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from numpy.typing import ArrayLike

from ..core import checks
from ..core.arms import Arms, Noise, Outcome, Scene, World
from ..core.instance import Environment, Instance
from ..core.labels import PerArm, defining_arms, in_arm_order
from ..core.problem import Problem
from ..core.stored_names import stored_as
from ..core.sweeps import over_sweeps
from ..numerics.arrays import at, materialize
from ..numerics.bits import key_of, shifted
from ..numerics.draws import normal, uniform
from ..numerics.sums import dot
from . import precision
from .arms import BernoulliArms, GaussianArms
from .fixed import UNBOUNDED, Settings, fixed
from .functions import StaticFunction, any_key, host_key
from .wrappers.forwarding import STREAMS, ArmsWrapper, EnvironmentWrapper, require_environment

Draw = Callable[[PRNGKeyArray], ArrayLike]


class SharedArms(Arms):
    """The mean is xᵀθ, for features that each round draws. With no `sd`, it is the logistic of it.

    Features are not drawn ahead, since those of a segment might not fit in memory.
    """

    draw_features: Draw
    theta: Float[Array, " feature"]
    sd: Float[Array, ""] | None

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        return shifted(key, 1, 0), uniform(key) if self.sd is None else normal(key)

    def show(self, world: None, key: PRNGKeyArray, round: Array) -> Scene:
        features = _drawn(self.draw_features, key)
        products = dot(features, self.theta)
        means = jax.nn.sigmoid(products) if self.sd is None else products
        return Scene(materialize(means), features=features)

    def pull(self, world: None, draw: Array, scene: Scene, arm: Array) -> tuple[None, Outcome]:
        mean = at(scene.means, arm)
        reward = (draw < mean).astype(jnp.float32) if self.sd is None else mean + self.sd * draw
        return None, Outcome(reward)

    def _example_arguments(self, problem: Problem) -> dict[str, tuple[PyTree, ...]]:
        return {"draw_features": (any_key(),)}


class FeaturedArms(ArmsWrapper):
    """Shows features that each round draws or, with no function, the problem's."""

    draw_features: Draw | None

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        for_show, for_pull = self.inner.draw_ahead(key, round, problem)
        return (for_show, shifted(key, STREAMS["features"], 0)), for_pull

    def show(self, world: World, noise: Noise, round: Array) -> Scene:
        features = None if self.draw_features is None else _drawn(self.draw_features, noise[1])
        return self.inner.show(world, noise[0], round)._replace(features=features)

    def _example_arguments(self, problem: Problem) -> dict[str, tuple[PyTree, ...]]:
        return {} if self.draw_features is None else {"draw_features": (any_key(),)}


class WheelArms(Arms):
    radius: Float[Array, ""]

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        area, turn = materialize(uniform(shifted(key, 1, 0), (2,)))
        angle = 2 * np.pi * turn
        return jnp.sqrt(area) * jnp.stack([jnp.cos(angle), jnp.sin(angle)]), normal(key)

    def show(self, world: None, context: Array, round: Array) -> Scene:
        (x, y), arms = context, lax.iota(jnp.int32, 5)
        owner = 1 + 2 * (x < 0).astype(jnp.int32) + (y < 0).astype(jnp.int32)
        pays = (arms == owner) & (x * x + y * y > self.radius * self.radius)
        return Scene(
            materialize(jnp.where(pays, 50, np.array([1.2, 1, 1, 1, 1], np.float32))), context
        )

    def pull(self, world: None, draw: Array, scene: Scene, arm: Array) -> tuple[None, Outcome]:
        return None, Outcome(at(scene.means, arm) + 0.01 * draw)


def _drawn(draw: Draw, key: PRNGKeyArray) -> Array:
    return materialize(jnp.asarray(draw(key), jnp.float32))


@stored_as("WithFeatures")
class WithFeatures(EnvironmentWrapper):
    features: np.ndarray | Draw
    dim: int = eqx.field(static=True, repr=False)

    def _draw(self, seeds: np.ndarray) -> Instance:
        drawn = self.inner._draw(seeds)
        problem, arms = drawn.problem, drawn.arms
        if callable(self.features):
            arms, features = FeaturedArms(arms, StaticFunction(self.features)), None
        else:
            draws_its_own = problem.feature_dim and problem.features is None
            arms = FeaturedArms(arms, None) if draws_its_own else arms
            features = self.features[None]
        return drawn._with(arms, features=features, feature_dim=self.dim)


def shared_linear(features: PerArm | Draw, theta: ArrayLike, *, sd: float = 1.0) -> Environment:
    """An arm with the features x pays xᵀ`theta`, plus normal noise of size `sd`.

    Policies see `features`: a row for each arm, or a JAX function from a key to such rows, which
    is called in each round.

    Examples:
        >>> jb.envs.shared_linear([[1, 0], [1, 1]], theta=[0.5, 2]).instance().means
        array([0.5, 2.5])
    """
    return _shared("shared_linear", features, theta, checks.number("sd", sd, low=0))


def shared_logistic(features: PerArm | Draw, theta: ArrayLike) -> Environment:
    """An arm with the features x pays 1 with probability 1 / (1 + exp(-xᵀ`theta`)), or else 0.

    `features` is as in `shared_linear`.

    Examples:
        >>> jb.envs.shared_logistic([[0.0], [1.0]], theta=[2]).instance().means.round(2)
        array([0.5 , 0.88])
    """
    return _shared("shared_logistic", features, theta, None)


def _shared(kind: str, features: PerArm | Draw, theta: ArrayLike, sd: float | None) -> Environment:
    features, names = defining_arms("features", features, None)
    rows, theta = _rows(features), checks.array("theta", theta, 1)
    if rows.shape[1] != len(theta):
        raise ValueError(
            f"features needs a row for each arm and a column for each of the {len(theta):,} "
            f"entries of theta, but has the shape {rows.shape}"
        )
    products = rows @ theta
    checks.everywhere(
        "(features @ theta)", products, np.abs(products) <= checks.MAX_MAGNITUDE, "be within ±1e18"
    )
    arms: Arms
    if callable(features):
        arms = SharedArms(StaticFunction(features), theta, sd)  # type: ignore[arg-type]
    elif sd is None:
        from scipy.special import expit  # slow to import

        arms = BernoulliArms.of(expit(products))
    else:
        arms = GaussianArms.of(products, np.full(len(rows), sd))
    given, known = (features, None) if callable(features) else (rows, rows[None])
    settings = {"kind": kind, "features": given, "theta": theta}
    settings |= {} if sd is None else {"sd": sd}
    reward_range = (0, 1) if sd is None else UNBOUNDED
    shown: Settings = {"features": known, "feature_dim": len(theta), "normal": sd is not None}
    env = fixed(settings, arms, len(rows), reward_range, names=names, **shown)
    if callable(features) and sd is not None:
        precision.require(products, sd, env.instance().problem)
    return env


@over_sweeps
def with_features(env: Environment, features: PerArm | Draw) -> Environment:
    """Give the arms of `env` features that policies may see. They pay as before.

    `features` is as in `shared_linear`.

    Examples:
        >>> env = jb.envs.with_features(jb.envs.bernoulli([0.3, 0.6]), [[1, 0], [1, 1]])
        >>> env.instance().problem.feature_dim
        2
    """
    require_environment(env)
    features = in_arm_order("features", features, env._size(), env._names().arms)
    if len(rows := _rows(features)) != env._size():
        raise ValueError(
            f"features needs a row for each of the {env._size():,} arms, "
            f"but has the shape {rows.shape}"
        )
    return WithFeatures(env, features if callable(features) else rows, rows.shape[1])


def _rows(features: PerArm | Draw) -> np.ndarray:
    """Return the features, or one draw of them."""
    if not callable(features):
        return checks.array("features", features, 2)
    try:
        jax.eval_shape(lambda: features(key_of(0, 0)))
    except TypeError as error:
        raise TypeError(
            f"features must be an array, or a JAX function of one key, and it failed: {error}"
        ) from error
    return checks.array("features(key)", features(host_key()), 2)


def wheel(radius: float) -> Environment:
    """Make five arms, with contexts (x, y) uniform in the unit disc. No linear model fits them.

    Arm 0 has the mean 1.2, and the others 1. Outside `radius`, the arm that owns the context's
    quadrant has 50: arms 1 to 4 own (+, +), (+, -), (-, +) and (-, -). The noise has the sd 0.01.

    Examples:
        >>> jb.envs.wheel(radius=0.7).instance().problem.n_arms
        5

    Riquelme, Tucker and Snoek (2018).
    """
    settings: Settings = {"kind": "wheel", "radius": checks.number("radius", radius, 0, 1)}
    arms = WheelArms(settings["radius"])
    return fixed(settings, arms, 5, UNBOUNDED, context_dim=2, normal=True)
