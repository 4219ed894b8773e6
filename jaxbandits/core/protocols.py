"""What a policy is, and the records that it is given."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..numerics.statics import frozen, thawed
from . import checks
from .problem import Problem
from .stored_names import stored_as


class Feedback(eqx.Module):
    """The outcome of a round. Where there is none to tell, `valid` is false.

    Attributes:
        context: That round's context, if the problem has one.
        round: When the arm was played, counted from 0.
        probability: Of the action, if the policy gave one.
        features: Of the arm played, if arms have any.
    """

    valid: Bool[Array, ""]
    action: Int[Array, ""]
    reward: Float[Array, ""]
    context: Float[Array, " dim"] | None
    round: Int[Array, ""] = eqx.field(default=None, kw_only=True)
    probability: Float[Array, ""] | None = eqx.field(default=None, kw_only=True)
    features: Float[Array, " feature"] | None = eqx.field(default=None, kw_only=True)


class Obs(eqx.Module):
    """What a policy sees in a round.

    Attributes:
        round: The number of rounds played so far.
        context: This round's context, if the problem has one.
        feedback: The outcome that arrived since the round before.
        problem: What `init` was given.
        means: The true means, perhaps less a constant. Only the oracle gets them.
        features: This round's features of the arms, if they have any.
    """

    round: Int[Array, ""]
    context: Float[Array, " dim"] | None
    feedback: Feedback
    problem: Problem
    means: Float[Array, " arm"] | None = None
    features: Float[Array, "arm feature"] | None = eqx.field(default=None, kw_only=True)

    @property
    def available(self) -> Bool[Array, " arm"]:
        """A flag for each arm: whether it may be played in this round."""
        return self.problem.available


class Policy(eqx.Module):
    """A pure function `step(state, key, obs) -> (state, action)`, with an `init`.

    A subclass writes `step`, or `select` and `update`, from which `step` follows. Its numeric
    fields are traced, so that a sweep over them compiles once.
    """

    # True if the policy plays the same whatever arms are padded on. Others get no padding.
    _ignores_padding: ClassVar[bool] = False

    def check(self, problem: Problem) -> None:
        """Raise a ValueError if the policy cannot play this problem. Its arrays are NumPy's."""

    def init(self, problem: Problem) -> Any:
        """The state before the first round. With a parameter named `key`, it is given one."""

    def select(self, state: Any, key: PRNGKeyArray, obs: Obs) -> tuple[Any, Array]:
        """The state and the arm to play. A third result is the probability of that arm."""
        raise NotImplementedError(f"{type(self).__name__} needs a select or a step method")

    def update(self, state: Any, feedback: Feedback, problem: Problem) -> Any:
        """The state after the round that `feedback` describes."""
        return state

    def step(self, state: Any, key: PRNGKeyArray, obs: Obs) -> tuple[Any, Array]:
        """Learn from the round before, if there was one, and choose an arm."""
        learnt = jax.lax.cond(
            obs.feedback.valid,
            lambda: frozen(self.update(state, obs.feedback, obs.problem)),
            lambda: frozen(state),
        )
        return self.select(thawed(learnt), key, obs)

    def _watched(self, state: Any, problem: Problem) -> Any:
        """What a metric is shown."""
        return state

    def _probabilities(self, state: Any, obs: Obs) -> Float[Array, " arm"] | None:
        """Of each arm in `select`, where they are known exactly and cost little."""
        return None

    def _key_for_place(self, key: PRNGKeyArray, place: Int[Array, ""]) -> PRNGKeyArray:
        """A slate is filled by one `select` for each place, with this key."""
        raise ValueError("it plays one arm a round, and this environment shows several")


def started(init: Callable[..., Any], problem: Problem, key: PRNGKeyArray | None = None) -> Any:
    """`init(problem)`, with the run's key or this one if it has a parameter named `key`."""
    if not takes_key(init):
        return init(problem)
    if (key := problem._key if key is None else key) is None:
        raise ValueError("it needs a key to start, which only simulate, rollout and Agent give")
    first, *_ = inspect.signature(init).parameters
    return init(key, problem) if first == "key" else init(problem, key=key)


def takes_key(init: Callable[..., Any]) -> bool:
    parameters = inspect.signature(init).parameters
    return "key" in parameters and len(parameters) > 1


@stored_as("_Pair")
class _Functions(NamedTuple):
    init: Callable[..., Any]
    step: Callable[..., Any]


@stored_as("_Stepper")
class _Stepper(Policy):
    """Anything with `init` and `step`, which learns from `obs.feedback` by itself."""

    inner: Any

    def check(self, problem: Problem) -> None:
        if isinstance(self.inner, Policy):
            self.inner.check(problem)

    def init(self, problem: Problem) -> Any:
        if problem.timing is not None and problem.timing.batch is not None:
            raise ValueError(
                "step hears of one outcome a round, and a feedback batch brings many at once. "
                "Write select and update in its place"
            )
        return started(self.inner.init, problem)

    def select(self, state: Any, key: PRNGKeyArray, obs: Obs) -> tuple[Any, Array]:
        return self.inner.step(state, key, obs)


def as_policy(given: Any) -> Policy:
    """`given` with a `select` and an `update`. They spare a round the branch in `step`."""
    checks.require_32_bits(type(given).__name__, given)
    if isinstance(given, Policy) and type(given).step is Policy.step:
        return given
    if not isinstance(given, type) and hasattr(given, "init") and hasattr(given, "step"):
        return _Stepper(given)
    if isinstance(given, tuple | list) and len(given) == 2 and all(map(callable, given)):
        return _Stepper(_Functions(*given))
    hint = f" Did you mean {given.__name__}()?" if hasattr(given, "__name__") else ""
    raise TypeError(
        f"a policy is a Policy, such as jb.policies.ts(), or a pair (init, step); "
        f"got {given!r}.{hint}"
    )
