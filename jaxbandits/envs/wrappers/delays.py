"""Any environment, with feedback that comes late or in batches."""

from collections.abc import Callable, Mapping

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from ...compiler import jaxprs
from ...core import checks, returns
from ...core.arms import ArmTraits, Noise, Outcome, Scene, World
from ...core.instance import Environment, Instance
from ...core.labels import PerArm
from ...core.problem import Problem, Timing
from ...core.stored_names import stored_as
from ...core.sweeps import over_sweeps
from ...core.tree import bucket
from ...numerics.arrays import at
from ..functions import StaticFunction, any_key
from .forwarding import ArmsWrapper, EnvironmentWrapper, require_environment

DrawDelay = Callable[[PRNGKeyArray, Array], ArrayLike]

MAX_DELAY = 2**24
_LEAST_IN_BULK, _MOST_ARMS_IN_BULK = 256, 128
_LEAST_BACKLOG = 64  # so that a sweep over short delays compiles once
_LOST = checks.NEVER


class DelayedArms(ArmsWrapper):
    """Adds a delay of its own to any that an outcome has. Each of the two may lose the outcome."""

    rounds: Int[Array, " arm"] | DrawDelay
    longest: Int[Array, ""]
    inner_longest: Int[Array, ""] | None
    reads_arm: bool = eqx.field(static=True)

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        for_show, for_pull = self.inner.draw_ahead(key, round, problem)
        return for_show, (for_pull, self._own_key(key, "delays"))

    def pull(self, world: World, noise: Noise, scene: Scene, arm: Array) -> tuple[World, Outcome]:
        world, outcome = self.inner.pull(world, noise[0], scene, arm)
        arm, rounds = jnp.ravel(arm)[0], self.rounds
        own = whole_rounds(rounds(noise[1], arm)) if callable(rounds) else at(rounds, arm)
        delay = _or_lost(own, self.longest)
        if self.inner_longest is not None:
            both = jnp.stack([delay, _or_lost(jnp.asarray(outcome.delay), self.inner_longest)])
            delay = jnp.where(both.max() == _LOST, _LOST, both[0] + both[1])
            delay = jnp.where(both.min() < 0, -1, delay)
        return world, outcome._replace(delay=delay)

    def _traits(self) -> ArmTraits:
        inner = super()._traits()
        return inner._replace(delay_reads_arm=inner.delay_reads_arm or self.reads_arm)

    def _example_arguments(self, problem: Problem) -> dict[str, tuple[PyTree, ...]]:
        return {"rounds": (any_key(), np.int32(0))} if callable(self.rounds) else {}


def _or_lost(delay: Array, longest: Array) -> Array:
    return jnp.where(delay > longest, _LOST, delay)


def whole_rounds(delay: ArrayLike) -> Array:
    """Round a delay down. NaN gives -1, which is an error, and too long a one stays too long."""
    delay = returns.shaped("a delay", delay, ())
    rounds = jnp.floor(jnp.clip(delay, -1, 2 * MAX_DELAY))
    return jnp.where(jnp.isnan(delay), -1, rounds).astype(jnp.int32)


def require_one_delay(traits: ArmTraits) -> None:
    """Refuse a delay that depends on the arm, for a round that plays several."""
    if traits.delay_reads_arm:
        raise ValueError(
            "a round of a slate, a cascade, players or duels is delayed as a whole, so its delay "
            "cannot depend on the arm"
        )


@stored_as("Delayed")
class Delayed(EnvironmentWrapper):
    """Adds a delay, or batches, to the timing of `inner`.

    Attributes:
        rounds: The delay of every outcome, or of each arm's, or a function that draws it.
        longest: The longest delay that is not lost, or None if `rounds` is one number.
        reads_arm: Whether the delay depends on the arm.
    """

    rounds: int | np.ndarray | DrawDelay
    longest: int | None = None
    batch: int | None = None
    reads_arm: bool = eqx.field(static=True, repr=False, default=False)

    def _draw(self, seeds: np.ndarray) -> Instance:
        drawn = self.inner._draw(seeds)
        earlier = drawn.problem.timing or timing_of()
        arms, delay, batch, longest = drawn.arms, earlier.delay, earlier.batch, earlier.longest
        if self.batch is not None:
            if batch is not None:
                raise ValueError("batched cannot take an environment that is batched already")
            batch = np.array([self.batch])  # type: ignore[assignment]
        if isinstance(self.rounds, int):
            delay, added = delay + self.rounds, self.rounds + (self.batch or 1) - 1
        else:
            rounds = StaticFunction(self.rounds) if callable(self.rounds) else self.rounds[None]
            arms = DelayedArms(arms, rounds, np.array([self.longest]), longest, self.reads_arm)  # type: ignore[arg-type]
            longest, added = arms.longest + (0 if longest is None else longest), self.longest or 0
            if arms._traits().action_spec.shape:
                require_one_delay(arms._traits())
        deliveries, is_small = 0, self._size() <= _MOST_ARMS_IN_BULK
        if is_small and longest is None and batch is not None and batch.min() >= _LEAST_IN_BULK:
            deliveries = bucket(int((delay // batch).max()) + 2)
        backlog = _backlog(added + (self._waiting(earlier) if drawn.problem.timing else 0))
        timing = Timing(delay, batch, backlog, longest=longest, _deliveries=deliveries)
        return drawn._with(arms, timing=timing)

    def _waiting(self, timing: Timing) -> int:
        """Count the most outcomes of earlier rounds that `inner` can hold back."""
        if not self.inner._is_regular():
            return timing.backlog - 1
        rounds = int(timing.delay[0]) + (0 if timing.longest is None else int(timing.longest[0]))
        return rounds + (0 if timing.batch is None else int(timing.batch[0]) - 1)

    def _stored_form(self) -> dict[str, object]:
        """Describe it as stored folders do, which have a class for each kind of delay."""
        if self.longest is None:
            return {"class": "Late", "inner": self.inner, "delay": self.rounds, "batch": self.batch}
        own = {"inner": self.inner, "rounds": self.rounds, "longest": self.longest}
        return {"class": "Delayed", **own}


def timing_of(longest: int | None = None) -> Timing:
    """Make the timing, in one row, of outcomes that have no delay but their own."""
    bound = None if longest is None else np.array([longest])
    return Timing(np.zeros(1, int), None, _backlog(longest or 0), longest=bound)  # type: ignore[arg-type]


def _backlog(n_waiting: int) -> int:
    """Size the queue for a round's outcome and so many earlier ones, as one of a few sizes."""
    return bucket(max(n_waiting + 1, _LEAST_BACKLOG))


@over_sweeps
def delayed(
    env: Environment, rounds: PerArm | DrawDelay, *, longest: int | None = None
) -> Environment:
    """Deliver each outcome of `env` to the policy some rounds late.

    The outcome of round t, with the delay d, is known from round t + d + 1 on. So outcomes may
    overtake each other. Those that arrive together come oldest first, each with its own round's
    context and probability. Delays add up. A round of several arms is delayed as a whole.

    Args:
        rounds: One whole number, one for each arm, or a JAX function `(key, arm) -> rounds`, whose
            result is rounded down. A delay is at most 2^24.
        longest: An outcome with a longer delay is lost. Memory grows with it. A function needs it.

    Examples:
        >>> arms = jb.envs.bernoulli([0.3, 0.5, 0.6], names=["a", "b", "c"])
        >>> int(jb.envs.delayed(jb.envs.delayed(arms, 50), 20).instance().problem.timing.delay)
        70
        >>> by_arm = jb.envs.delayed(arms, {"a": 0, "b": 10, "c": 100})
        >>> drawn = jb.envs.delayed(arms, lambda key, arm: 90 * jb.random.uniform(key), longest=60)
        >>> [int(env.instance().problem.timing.longest) for env in (by_arm, drawn)]
        [100, 60]
    """
    require_environment(env)
    if longest is not None:
        longest = checks.integer("longest", longest, 0, MAX_DELAY)
    if callable(rounds):
        if longest is None:
            raise ValueError("a delay that is drawn needs longest=, past which outcomes are lost")
        return Delayed(env, rounds, longest, reads_arm=_reads_arm(rounds))
    if np.ndim(rounds) == 0 and not isinstance(rounds, Mapping):
        rounds = checks.integer("the delay, rounds,", rounds, 0, MAX_DELAY)
        if longest is None or rounds <= longest:
            return Delayed(env, rounds)
        rounds = np.full(env._size(), rounds)
    by_arm = env._numbers_by_arm("rounds", rounds)
    is_delay = (by_arm >= 0) & (by_arm <= MAX_DELAY) & (by_arm % 1 == 0)
    checks.everywhere("rounds", by_arm, is_delay, f"hold whole delays from 0 to {MAX_DELAY:,}")
    longest = int(by_arm.max() if longest is None else min(by_arm.max(), longest))
    return Delayed(env, by_arm.astype(np.int64), longest, reads_arm=bool(np.ptp(by_arm)))


def _reads_arm(rounds: DrawDelay) -> bool:
    """Trace a delay, which checks its shape, and say whether it depends on the arm."""
    jaxpr = jax.make_jaxpr(lambda key, arm: whole_rounds(rounds(key, arm)))(any_key(), np.int32(0))
    return jaxprs.sources(jaxpr, jaxprs.opened(jaxpr)[0].outvars)[1]


@over_sweeps
def batched(env: Environment, size: int) -> Environment:
    """Deliver the outcomes of `env` to the policy only after every `size` rounds, at most 2^24.

    In round t it knows the outcomes of the rounds before t - (t mod `size`), less any delay.

    Examples:
        >>> daily = jb.envs.batched(jb.envs.bernoulli([0.05, 0.06]), 10_000)
        >>> int(daily.instance().problem.timing.known(25_000))
        20000
    """
    require_environment(env)
    return Delayed(env, 0, batch=checks.integer("the batch's size", size, 1, MAX_DELAY))
