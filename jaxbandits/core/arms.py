"""The protocol of an environment's arms: what a round shows, and what a pull pays."""

import abc
import dataclasses
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from ..numerics.argmax import maximum
from ..numerics.arrays import at, tree_where
from ..numerics.bits import shifted
from .choice import ActionSpec
from .problem import Problem, keyword
from .stationary_arms import StationaryArms

World: TypeAlias = PyTree  # the arms' state: whatever `start` returns
AnyArray: TypeAlias = Array | np.ndarray  # NumPy's as an instance is drawn, and JAX's in a run
Noise: TypeAlias = PyTree  # a key, or what `draw_ahead` drew with it


class Scene(NamedTuple):
    """One round, before the policy acts. Most arms set only some of the first four fields.

    Attributes:
        means: Each arm's mean reward in this round. Policies never see it.
        context: A vector that the policy is shown.
        features: A row for each arm that the policy is shown.
        available: A flag for each arm, false for those that may not be played in this round.
        hidden: Anything else that `pull` or a metric needs to know of the round.
        relative_means: The means less any constant, if float32 would round their gaps away.
        round: The round number that the policy is shown, if some rounds are skipped.
    """

    means: Float[Array, " arm"]
    context: Float[Array, " dim"] | None = None
    features: Float[Array, "arm feature"] | None = None
    available: Bool[Array, " arm"] | None = None
    hidden: PyTree = None
    relative_means: Float[Array, " arm"] | None = None
    round: Int[Array, ""] | None = None


class Outcome(eqx.Module):
    """What a pull gave. Most arms set only the reward.

    Attributes:
        reward: What the pull paid.
        delay: The policy knows of the pull of round t from round t + `delay` + 1 on.
        cost: What the pull cost. The policy gets it as `feedback.cost`, and the result has its sum.
        info: Any pytree of arrays. The policy gets it as `feedback.info`, with the reward.
        totals: Numbers by name. Each is summed over the rounds into a variable of the result.
        regret: Replaces the round's regret, which is otherwise the best available mean less the
            arm's. It may be negative.
        realized_regret: Replaces the round's realized regret, which is otherwise the regret plus
            the arm's mean less the reward.

    Examples:
        >>> jb.Outcome(1.0, info={"harm": True}, totals={"violation": 0.5}).totals
        {'violation': 0.5}
    """

    reward: ArrayLike
    delay: ArrayLike | None = 0
    cost: ArrayLike | None = None
    info: PyTree = keyword()
    totals: dict[str, ArrayLike] | None = keyword()
    regret: ArrayLike | None = keyword()
    realized_regret: ArrayLike | None = keyword()
    # Which pulls count and reach the policy: a flag for each place, or one for the whole round.
    _valid: Bool[Array, "*place"] | None = keyword()

    @property
    def happened(self) -> Bool[Array, ""] | None:
        """False if the round is skipped and leaves the policy as it was. None if none ever is."""
        return None if self._valid is None or self._valid.ndim else self._valid

    def _replace(self, **fields: PyTree) -> "Outcome":
        return dataclasses.replace(self, **fields)


class Invariants(NamedTuple):
    """What holds of every run on some arms. The engine checks each finished run against them.

    Attributes:
        pulls_in_a_round: The least and the most pulls that count in a round.
        regret_may_fall: Whether a round's regret can be negative.
    """

    pulls_in_a_round: tuple[int, int] = 1, 1
    regret_may_fall: bool = False


class ArmTraits(NamedTuple):
    """What the package knows of some arms beyond their methods. Each default claims nothing.

    Attributes:
        means: The means, if they are the same in every round.
        action_spec: How a policy is asked for an action.
        stationary: `(round)` describes the arms from that round on, if the total of many pulls
            can be drawn at once.
        ignores_padding: Zeros at the end of every array leave the real arms as they are.
        horizon: The horizon that the policy is shown, if some rounds are skipped.
        reacts_to_play: The next world may depend on the arm that is pulled.
        delay_reads_arm: An outcome's delay depends on the arm that is pulled.
        has_extras: Outcomes have a user's `info`, `totals` or `regret`.
        has_own_regret: Outcomes have a user's `regret`, which wrappers keep.
    """

    means: Float[Array, " arm"] | None = None
    action_spec: ActionSpec = ActionSpec()
    invariants: Invariants = Invariants()
    stationary: Callable[[Array], StationaryArms] | None = None
    ignores_padding: bool = False
    horizon: int | None = None
    reacts_to_play: bool = False
    delay_reads_arm: bool = False
    has_extras: bool = False
    has_own_regret: bool = False


class Arms(eqx.Module):
    """The part of an environment that policies never see. `jb.envs.of` makes the environment.

    A subclass writes `show` and `pull`, and `start` if the arms have a state, which is called the
    world. Numeric fields are traced, so that a sweep over them compiles once. Declare a number that
    sets a shape with `equinox.field(static=True)`. Each call gets a key of its own, which is the
    same for all policies on one seed.

    Examples:
        >>> class Coins(jb.Arms):
        ...     means: jax.Array
        ...     def show(self, world, key, round):
        ...         return jb.Scene(self.means)
        ...     def pull(self, world, key, scene, arm):
        ...         return world, jb.Outcome(jb.random.uniform(key) < scene.means[arm])
        >>> jb.envs.of(Coins(np.array([0.25, 0.5])), reward_range=(0, 1)).instance().means
        array([0.25, 0.5 ])
    """

    def start(self, key: PRNGKeyArray) -> World:
        """Return the world before the first round: any pytree of arrays, or None."""

    @abc.abstractmethod
    def show(self, world: World, key: Noise, round: Int[Array, ""]) -> Scene:
        """Return the scene of this round, which is counted from 0."""

    @abc.abstractmethod
    def pull(self, world: World, key: Noise, scene: Scene, arm: Array) -> tuple[World, Outcome]:
        """Return the world after the round, and the outcome of pulling this arm."""

    def is_over(self, world: World) -> Bool[Array, ""] | None:
        """Optionally say whether the run has ended. Its curves then stay flat.

        The result gains `rounds`, the rounds played, and `finished`, which is 1 from the end on.
        """
        return None

    def check(self, problem: Problem, *, learning: bool) -> None:
        """Optionally raise a ValueError before the run. The problem's arrays are NumPy's.

        `learning` is false if no policy reads the rewards.
        """

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        """Optionally return what `show` and `pull` get in place of their keys.

        It runs for many rounds at once, so draws that are made here are vectorised.
        """
        return shifted(key, 1, 0), key

    def _traits(self) -> ArmTraits:
        return ArmTraits()

    def _example_arguments(self, problem: Problem) -> dict[str, tuple[PyTree, ...]]:
        """Return, for each field that holds a user's function, arguments like those it will get."""
        return {}


def ranking(scene: Scene) -> Float[Array, " arm"]:
    """Return the scene's means in the form that best keeps their order."""
    return scene.means if scene.relative_means is None else scene.relative_means


def with_regret(outcome: Outcome, scene: Scene, arm: Array) -> Outcome:
    """Fill in an outcome's regrets if it has none. A skipped round adds 0 to every total."""
    if outcome.regret is None:
        available = True if scene.available is None else scene.available
        best, own = maximum(ranking(scene), available), at(ranking(scene), arm)
        outcome = outcome._replace(
            # A fused multiply-add would leave a best arm the rounding error of its mean.
            regret=jnp.where(own == best, 0, best - own),
            realized_regret=maximum(scene.means, available) - outcome.reward,
        )
    if outcome.happened is None:
        return outcome
    summed = {name: getattr(outcome, name) for name in ("regret", "realized_regret", "totals")}
    zeros = jax.tree.map(jnp.zeros_like, summed)
    return outcome._replace(**tree_where(outcome.happened, summed, zeros))
