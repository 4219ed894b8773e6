"""Checks what a user's `Arms` return, and finds out from their first round what they use."""

import dataclasses
import functools
from collections.abc import Callable, Mapping

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ..compiler import jaxprs
from ..compiler.reuse import compiled_once
from ..core import checks, returns
from ..core.arms import Arms, ArmTraits, Invariants, Noise, Outcome, Scene, World
from ..core.choice import ActionSpec
from ..core.problem import Problem
from ..numerics.argmax import maximum
from ..numerics.arrays import is_numeric, narrow_dtype, on_device
from ..numerics.bits import key_of, shifted
from ..numerics.statics import Static, unwrap_static, wrap_static
from ..numerics.tracing import epoch
from . import precision
from .action_specs import JointSpec
from .fixed import UNBOUNDED, problem_of
from .functions import any_key, host_key
from .games.budget import END_TOTALS, until_over
from .wrappers.delays import whole_rounds

_PULLS_SAMPLED = 16  # to judge the size of the noise
_NAMES_IN_RESULTS = (
    *("regret", "realized_regret", "total_reward", "best_pulls", "pulls", "totals", "cluster"),
    *("action", "reward", "context", "policy", "seed", "t", "arm", "place", "feature"),
    *END_TOTALS,
)


class OwnArms(Arms):
    """Checks what a user's arms return, and fills in the rest of each outcome.

    Attributes:
        inner: The user's arms, with each leaf that is no array inside a `Static`.
        means: The means, if they are the same in every round.
        size: The number of arms that `pull` is given.
        scalars: Which of the reward and the cost are one number for a round of several arms.
    """

    inner: Arms
    means: Float[Array, " arm"] | None = None
    size: int = eqx.field(static=True, default=1)
    scalars: tuple[str, ...] = eqx.field(static=True, default=())
    has_world: bool = eqx.field(static=True, default=False)
    has_extras: bool = eqx.field(static=True, default=False)
    has_own_regret: bool = eqx.field(static=True, default=False)
    may_end: bool = eqx.field(static=True, default=False)
    is_traceable: bool = eqx.field(static=True, default=True)

    def start(self, key: PRNGKeyArray) -> World:
        return wrap_static(unwrap_static(self.inner).start(key))

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        return unwrap_static(self.inner).draw_ahead(key, round, problem)

    def show(self, world: World, key: Noise, round: Array) -> Scene:
        scene = unwrap_static(self.inner).show(unwrap_static(world), key, round)
        if not isinstance(scene, Scene):
            raise ValueError(f"show must return a jb.Scene, not {type(scene).__name__}")
        means, context = _array("means", scene.means, 1), _array("context", scene.context, 1)
        if means is None:
            raise ValueError("a scene needs its means, by which regret is measured")
        features, available = _array("features", scene.features, 2), scene.available
        if features is not None:
            returns.shaped("a scene's features", features, (len(means), features.shape[1]))
        if available is not None:
            available = returns.shaped("a scene's available", available, means.shape) != 0
        return scene._replace(means=means, context=context, features=features, available=available)

    def pull(self, world: World, key: Noise, scene: Scene, arm: Array) -> tuple[World, Outcome]:
        after, outcome = self._checked_pull(world, key, scene, arm)
        if outcome.cost is not None:
            outcome = outcome._replace(
                totals={"cost": jnp.sum(outcome.cost), **(outcome.totals or {})}
            )
        if self.size > 1:
            outcome = self._of_several(outcome, scene, arm)
        elif outcome.regret is not None and outcome.realized_regret is None:
            outcome = outcome._replace(
                realized_regret=outcome.regret + scene.means[arm] - outcome.reward
            )
        return until_over(self, world, after, outcome) if self.may_end else (after, outcome)

    def is_over(self, world: World) -> Array | None:
        is_over = unwrap_static(self.inner).is_over(unwrap_static(world))
        return None if is_over is None else returns.shaped("is_over", is_over, ()) != 0

    def check(self, problem: Problem, *, learning: bool) -> None:
        unwrap_static(self.inner).check(problem, learning=learning)
        if not self.is_traceable:
            return
        leaves, structure = jax.tree.flatten((self, dataclasses.replace(problem, tree=None)))
        shapes = tuple(jax.ShapeDtypeStruct(x.shape, narrow_dtype(x.dtype)) for x in leaves)
        sample = _sampler(structure, shapes, epoch.value)
        means, rewards = sample(*(np.asarray(x, narrow_dtype(x.dtype)) for x in leaves))
        if np.isfinite(np.asarray(means)).all():  # else the run says in which round they are not
            given = means if self.means is None else self.means
            rounded = given.dtype != np.float64
            precision.require(given, float(np.std(np.float64(rewards))), problem, rounded=rounded)

    def _traits(self) -> ArmTraits:
        pulls = 0 if self.may_end else self.size, self.size
        return ArmTraits(
            means=self.means,
            action_spec=JointSpec(self.size, self.scalars) if self.size > 1 else ActionSpec(),
            invariants=Invariants(pulls, regret_may_fall=self.has_own_regret),
            reacts_to_play=self.has_world,
            has_extras=self.has_extras,
            has_own_regret=self.has_own_regret,
        )

    def _checked_pull(
        self, world: World, key: Noise, scene: Scene, arm: Array
    ) -> tuple[World, Outcome]:
        """Return what the user's `pull` does, as arrays of 32 bits."""
        returned = unwrap_static(self.inner).pull(unwrap_static(world), key, scene, arm)
        if type(returned) is not tuple or len(returned) != 2 or type(returned[1]) is not Outcome:
            raise ValueError("pull must return a pair, (world, jb.Outcome(reward))")
        after, given = returned
        if given.regret is None and given.realized_regret is not None:
            raise ValueError("an outcome that gives realized_regret must also give regret")

        def checked(name: str, shape: tuple[int, ...] = ()) -> PyTree:
            if (value := getattr(given, name)) is None and name != "reward":
                return None
            is_scalar = jnp.asarray(value).ndim == 0
            return returns.shaped(f"a {name}", value, () if is_scalar else shape)

        is_late = not isinstance(given.delay, int) or given.delay != 0
        return returns.like(world, after, "the environment's step"), Outcome(
            checked("reward", arm.shape),
            whole_rounds(given.delay) if is_late else None,
            checked("cost", arm.shape),
            info=jax.tree.map_with_path(_info_array, given.info),
            totals=_checked_totals(given),
            regret=checked("regret"),
            realized_regret=checked("realized_regret"),
        )

    def _of_several(self, outcome: Outcome, scene: Scene, arm: Array) -> Outcome:
        """Give a round of several arms its regrets, and a reward and a cost in every place."""
        means, earned = scene.means[arm], jnp.sum(outcome.reward)
        regret, realized = outcome.regret, outcome.realized_regret
        if regret is None:
            best = maximum(scene.means, True if scene.available is None else scene.available)
            regret = (best - means).sum()
        if realized is None:  # what one reward stands for is known only to the user's regret
            is_known = not self.has_own_regret or "reward" not in self.scalars
            realized = regret + (means.sum() - earned) if is_known else regret
        copies = {x: jnp.broadcast_to(getattr(outcome, x), arm.shape) for x in self.scalars}
        totals = {**(outcome.totals or {}), "total_reward": earned}
        return outcome._replace(regret=regret, realized_regret=realized, totals=totals, **copies)

    def _first_round(
        self, key: PRNGKeyArray, round: Array, problem: Problem
    ) -> tuple[World, Scene, Outcome, Array | None]:
        """Return the first world, its scene, the outcome of its best arm, and `is_over`."""
        world, (for_show, for_pull) = self.start(key), self.draw_ahead(key, round, problem)
        scene = self.show(world, for_show, round)
        arm = jnp.full((self.size,) if self.size > 1 else (), jnp.argmax(scene.means), jnp.int32)
        outcome = self._checked_pull(world, for_pull, scene, arm)[1]
        return world, scene._replace(hidden=None), outcome, self.is_over(world)

    def _sample(self, problem: Problem) -> tuple[Array, Array]:
        """Return the means of one scene, and the noise of the best arm in several."""

        def one(index: Array) -> tuple[Array, ArrayLike]:
            _, scene, outcome, _ = self._first_round(
                shifted(key_of(0, 0), 0, index), index, problem
            )
            return scene.means, outcome.reward - scene.means.max()

        means, noise = jax.lax.map(one, jax.lax.iota(jnp.int32, _PULLS_SAMPLED))
        return means[0], noise


@functools.lru_cache(16)
def _sampler(
    structure: jax.tree_util.PyTreeDef, shapes: tuple[jax.ShapeDtypeStruct, ...], epoch: int
) -> Callable[..., tuple[Array, Array]]:
    """Compile `_sample`, so that the seeds of one call share even its trace."""
    return compiled_once(lambda *x: OwnArms._sample(*jax.tree.unflatten(structure, x)), *shapes)[0]


def _array(name: str, value: ArrayLike | None, ndim: int) -> Array | None:
    array = None if value is None else jnp.asarray(value, jnp.float32)
    if array is not None and array.ndim != ndim:
        wanted = "a vector" if ndim == 1 else "a matrix with a row for each arm"
        raise ValueError(f"a scene's {name} must be {wanted}, not of the shape {array.shape}")
    return array


def _info_array(path: jax.tree_util.KeyPath, leaf: PyTree) -> Array:
    is_key = eqx.is_array(leaf) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    if is_key or not (is_numeric(leaf) or isinstance(leaf, bool)):
        raise ValueError(
            f"an outcome's info{jax.tree_util.keystr(path)} must be a number or an array of "
            f"numbers, not {'a key' if is_key else type(leaf).__name__}"
        )
    return jnp.asarray(leaf, narrow_dtype(jnp.result_type(leaf)))


def _checked_totals(outcome: Outcome) -> dict[str, ArrayLike]:
    if not isinstance(totals := {} if outcome.totals is None else outcome.totals, Mapping):
        raise ValueError(f"an outcome's totals must be a dict, not {type(totals).__name__}")
    checked: dict[str, ArrayLike] = {}
    for name, value in totals.items():
        checks.variable_name("a total", name)
        if name in _NAMES_IN_RESULTS or (name == "cost" and outcome.cost is not None):
            raise ValueError(f"a total cannot be called {name!r}, since results use that name")
        checked[name] = returns.shaped(f"the total {name!r}", value, ())
    return checked


def own_arms(arms: Arms, size: int) -> tuple[OwnArms, Scene, Outcome]:
    """Wrap a user's arms. Also return the shapes of their first round's scene and outcome."""
    inner = jax.tree.map(lambda x: np.asarray(x) if is_numeric(x) else Static(x), arms)
    (world, scene, outcome, is_over), own = _inspected(OwnArms(inner, size=size), arms)
    paid = {"reward": outcome.reward, "cost": outcome.cost}
    own = dataclasses.replace(
        own,
        scalars=tuple(name for name, x in paid.items() if x is not None and x.shape == ()),
        has_world=bool(jax.tree.leaves(world)),
        has_extras=outcome.regret is not None or outcome.info is not None or bool(outcome.totals),
        has_own_regret=outcome.regret is not None,
        may_end=is_over is not None,
    )
    return own, scene, outcome


def _inspected(own: OwnArms, arms: Arms) -> tuple[PyTree, OwnArms]:
    """Return the shapes of the first round, and the arms with their means if those never change.

    Arms that need values, as NumPy and Python's `if` do, play that round eagerly. They are for
    `trace(eager=True)`, and a compiled run explains why it cannot take them.
    """
    problem, round = jax.tree.map(lambda x: x[0], problem_of(1, UNBOUNDED)), np.int32(0)
    trace = jax.make_jaxpr(
        lambda key, round, own: own._first_round(key, round, problem), return_shape=True
    )
    try:
        jaxpr, first = trace(any_key(), round, own)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
        with jax.disable_jit():
            first = on_device(own)._first_round(host_key(), jnp.int32(0), problem)
        return first, dataclasses.replace(own, is_traceable=False)
    means = jaxprs.opened(jaxpr)[0].outvars[:1]
    if jax.tree.leaves(first[0]) or any(jaxprs.sources(jaxpr, means)[:2]):
        return first, own
    # Shown without a trace, means in float64 keep their digits.
    noise = arms.draw_ahead(host_key(), round, problem)[0]  # type: ignore[arg-type]
    scene = arms.show(unwrap_static(first[0]), noise, round)  # type: ignore[arg-type]
    return first, dataclasses.replace(own, means=np.asarray(scene.means) + 0.0)
