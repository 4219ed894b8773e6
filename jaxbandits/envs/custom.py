"""Environments from a user's code: a subclass of `Arms`, or a few JAX functions."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from ..core import checks, returns
from ..core.arms import Arms, Noise, Outcome, Scene, World
from ..core.errors import with_short_tracebacks
from ..core.instance import OWN_REGRET, Environment, Game
from ..core.labels import ArmNames, PerArm, defining_arms
from ..core.problem import Problem
from ..numerics.arrays import at
from ..numerics.statics import wrap_static
from .arms import Stationary
from .fixed import UNBOUNDED, Settings, fixed
from .functions import StaticFunction, any_key
from .games.budget import END_TOTALS
from .own import own_arms
from .wrappers.delays import MAX_DELAY, timing_of

Function = Callable[..., PyTree]

JOINT_GAME = "arms_per_round"

_MAX_ARMS_PER_ROUND = 10_000
_ARM, _MEAN = np.int32(0), np.float32(0)


class CustomArms(Stationary):
    reward: Function

    def pull(
        self, world: None, key: PRNGKeyArray, scene: Scene, arm: Array
    ) -> tuple[World, Outcome]:
        reward = self.reward(key, arm, at(self.means, arm))
        return self._paid(returns.shaped("a reward", reward, ()), arm)

    def _example_arguments(self, problem: Problem) -> dict[str, tuple[PyTree, ...]]:
        return {"reward": (any_key(), _ARM, _MEAN)}


class ContextualArms(Arms):
    draw_context: Function
    means_of: Function
    reward: Function

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        for_context, for_reward = super().draw_ahead(key, round, problem)
        return jnp.asarray(self.draw_context(for_context), jnp.float32), for_reward

    def show(self, world: None, context: Array, round: Array) -> Scene:
        return Scene(self.means_of(context), context)

    def pull(
        self, world: None, key: PRNGKeyArray, scene: Scene, arm: Array
    ) -> tuple[World, Outcome]:
        return None, Outcome(self.reward(key, arm, at(scene.means, arm)))

    def _example_arguments(self, problem: Problem) -> dict[str, tuple[PyTree, ...]]:
        return {
            "draw_context": (any_key(),),
            "means_of": (np.zeros(problem.context_dim, np.float32),),
            "reward": (any_key(), _ARM, _MEAN),
        }


class StatefulArms(Arms):
    init: Function
    means_of: Function
    step: Function

    def start(self, key: PRNGKeyArray) -> World:
        return self.init(key)

    def show(self, world: World, key: PRNGKeyArray, round: Array) -> Scene:
        return Scene(self.means_of(world))

    def pull(
        self, world: World, key: PRNGKeyArray, scene: Scene, arm: Array
    ) -> tuple[World, Outcome]:
        returned = self.step(world, key, arm)
        if not isinstance(returned, tuple) or len(returned) != 2:
            raise ValueError("the environment's step must return a pair, (state, reward)")
        return returned[0], Outcome(returned[1])

    def _example_arguments(self, problem: Problem) -> dict[str, tuple[PyTree, ...]]:
        world = jax.eval_shape(lambda key: wrap_static(self.start(key)), any_key())
        return {"init": (any_key(),), "means_of": (world,), "step": (world, any_key(), _ARM)}


@with_short_tracebacks
def of(
    arms: Arms,
    clusters: PerArm = None,
    *,
    reward_range: tuple[float, float],
    names: ArmNames = None,
    longest_delay: int = 0,
    arms_per_round: int = 1,
) -> Environment:
    """Make an environment of your own `jb.Arms`. `jb.testing.check_env` checks it.

    Regret is against the best mean among the arms that are available in each round, of which there
    must be at least one. Where play changes the world, it therefore measures greed, and not the
    best plan. `Outcome(regret=)` replaces it.

    Args:
        clusters: A label for each arm, or a path of labels from coarse to fine.
        reward_range: The lowest and the highest reward. Either may be infinite.
        names: A name for each arm.
        longest_delay: The longest `delay` of an outcome that still arrives. One with a longer
            delay is lost. Memory grows with it.
        arms_per_round: With more than 1, a policy's `select` returns a vector of that many arms,
            which may repeat, and `pull` gets the vector. The reward and the cost are each a vector
            as long, or one number for the round, and reach the policy in that shape. Regret is the
            sum of the arms' gaps. A trace shows a round's one reward in every place.

    Examples:
        >>> class Tiring(jb.Arms):
        ...     def start(self, key):
        ...         return jnp.array([0.9, 0.7, 0.5])
        ...     def show(self, world, key, round):
        ...         return jb.Scene(world)
        ...     def pull(self, world, key, scene, arm):
        ...         reward = jb.random.uniform(key) < scene.means[arm]
        ...         return jnp.where(jnp.arange(3) == arm, 0.99 * world, world), jb.Outcome(reward)
        >>> jb.envs.of(Tiring(), reward_range=(0, 1)).instance().problem.n_arms
        3
    """
    if not isinstance(arms, Arms):
        hint = f" Did you mean {arms.__name__}(...)?" if isinstance(arms, type) else ""
        raise TypeError(f"arms must be an object of a subclass of jb.Arms, got {arms!r}.{hint}")
    checks.require_32_bits(type(arms).__name__, arms)
    longest = checks.integer("longest_delay", longest_delay, 0, MAX_DELAY)
    size = checks.integer("arms_per_round", arms_per_round, high=_MAX_ARMS_PER_ROUND)
    settings = {"kind": "own", "arms": arms, "reward_range": reward_range, "longest": longest}
    settings |= {"arms_per_round": size} if size > 1 else {}
    return _environment_of(settings, arms, clusters, reward_range, names, longest, size)


def custom(
    means: PerArm | Function,
    reward: Function,
    clusters: PerArm = None,
    *,
    reward_range: tuple[float, float] = UNBOUNDED,
    context: Function | None = None,
    names: ArmNames = None,
) -> Environment:
    """Make arms that pay `reward(key, arm, mean)`, a JAX function whose expectation is `mean`.

    With `context`, a JAX function from a key to a vector, `means` is a function of that vector.

    Examples:
        >>> def exponential(key, arm, mean):
        ...     return mean * jax.random.exponential(key)
        >>> env = jb.envs.custom([1.0, 1.5], exponential, reward_range=(0, np.inf))
        >>> env.instance().means
        array([1. , 1.5])
    """
    _require_range(reward_range)
    _require_function("reward", reward, "key, arm, mean")
    means, names, clusters = defining_arms("means", means, names, clusters)
    settings: Settings = {
        "kind": "custom",
        "reward": reward,
        "reward_range": reward_range,
        "context": context,
        "means": means if callable(means) else checks.array("means", means, 1),
    }
    if callable(means) != (context is not None):
        raise TypeError("give context= if, and only if, means is a function of the context")
    if callable(means) and context is not None:
        contextual = ContextualArms(*map(StaticFunction, (context, means, reward)))
        return _environment_of(settings, contextual, clusters, reward_range, names)
    values = settings["means"]
    inside = (values >= reward_range[0]) & (values <= reward_range[1])
    checks.everywhere("means", values, inside, "lie in reward_range")
    arms = CustomArms.of(values, StaticFunction(reward))
    return fixed(settings, arms, len(values), reward_range, clusters, names)


def stateful(
    init: Function,
    means: Function,
    step: Function,
    clusters: PerArm = None,
    *,
    reward_range: tuple[float, float],
    names: ArmNames = None,
) -> Environment:
    """Make arms that change as they are played, from three JAX functions.

    Regret is against the best mean of the state that the round starts in.

    Args:
        init: `init(key)` gives the first state, any pytree of arrays.
        means: `means(state)` gives each arm's mean.
        step: `step(state, key, arm)` gives the next state and the reward.

    Examples:
        >>> def wear(means, key, arm):
        ...     return means.at[arm].multiply(0.5), jb.random.uniform(key) < means[arm]
        >>> first = lambda key: jnp.array([0.9, 0.5])
        >>> env = jb.envs.stateful(first, lambda means: means, wear, reward_range=(0, 1))
        >>> jb.trace(env, jb.policies.oracle(), horizon=4)["action"].values.tolist()
        [0, 1, 0, 1]
    """
    _require_function("init", init, "key")
    _require_function("means", means, "state")
    _require_function("step", step, "state, key, arm")
    settings: Settings = {"kind": "stateful", "init": init, "means": means, "step": step}
    settings["reward_range"] = reward_range
    arms = StatefulArms(*map(StaticFunction, (init, means, step)))
    return _environment_of(settings, arms, clusters, reward_range, names)


def _environment_of(
    settings: Settings,
    arms: Arms,
    clusters: PerArm,
    reward_range: tuple[float, float],
    names: ArmNames,
    longest: int = 0,
    size: int = 1,
) -> Environment:
    """Make the environment of a user's arms, whose problem their first round shows."""
    _require_range(reward_range)
    own, scene, outcome = own_arms(arms, size)
    if outcome.delay is not None and not longest:
        raise ValueError("its outcomes have a delay: give longest_delay=, past which they are lost")
    if outcome.delay is None and longest:
        raise ValueError("longest_delay is given, but pull gives its Outcome no delay")
    has_costs = outcome.cost is not None
    totals = (*(outcome.totals or ()), *["cost"] * has_costs, *END_TOTALS * own.may_end)
    regret = OWN_REGRET if own.has_own_regret else Game().regret
    return fixed(
        settings,
        own,
        len(scene.means),
        reward_range,
        clusters,
        names,
        game=Game(JOINT_GAME if size > 1 else None, regret, totals),
        context_dim=0 if scene.context is None else len(scene.context),
        feature_dim=0 if scene.features is None else scene.features.shape[1],
        timing=timing_of(longest) if longest else None,
        sleeps=scene.available is not None,
        has_costs=has_costs,
        arms_per_round=size,
        _info=jax.tree.map(lambda x: np.zeros((1, *x.shape), x.dtype), outcome.info),
    )


def _require_range(reward_range: tuple[float, float]) -> None:
    if np.shape(reward_range) != (2,) or not reward_range[0] <= reward_range[1]:
        raise ValueError(f"reward_range must be a pair (low, high), got {reward_range!r}")


def _require_function(name: str, function: object, parameters: str) -> None:
    if not callable(function):
        raise TypeError(f"{name} must be a function ({parameters}), got {function!r}")
