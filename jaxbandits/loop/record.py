"""What is recorded of a run."""

import inspect
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from ..core.arms import Arms, Scene
from ..core.capabilities import PolicyState, Scores
from ..core.choice import NO_ACTION
from ..core.observations import Feedback
from ..core.stationary_arms import StationaryArms
from ..numerics.arrays import put, revise, tree_where
from ..numerics.sums import Sum
from .actor import Actor
from .faults import Fault
from .round import REGRETS, Event, Row

Metric = Callable[[PolicyState], ArrayLike] | Callable[[PolicyState, Scene], ArrayLike]
Metrics = dict[str, Metric]

SCORE_NAMES = Scores("scores", "path_scores", "path")  # type: ignore[arg-type]
_STANDARD_SERIES = "action", "reward", "context", "best_pulls", "total_reward", *REGRETS


class Stretch(NamedTuple):
    """Rounds of a long feedback batch that were drawn at once, with the same probabilities.

    Attributes:
        end: The number of rounds played after them.
        key: A key that the run has not used.
        noise: The random part of each arm's total, as `stationary` reads it.
        state: The policy's state after them.
    """

    end: Int[Array, ""]
    key: PRNGKeyArray
    stationary: StationaryArms
    probabilities: Float[Array, " arm"]
    pulls: Int[Array, " arm"]
    noise: Float[Array, " arm"]
    state: PolicyState


class Findings(eqx.Module):
    """Accumulates the answer to a question other than regret, such as which arm is the best.

    `is_last` says that the rounds taken in end at the horizon. Code that read the problem's horizon
    would be compiled again for each.

    Attributes:
        meanings: The variables that it gives the result, with their descriptions.
        by_arm: Those of them that have an entry for each arm.
    """

    meanings: ClassVar[dict[str, str]]
    by_arm: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def blank(cls, n_arms: int) -> "Findings":
        raise NotImplementedError

    def after(self, event: Event, actor: Actor, arms: Arms, is_last: Array) -> "Findings":
        """Take in a round, which may lie past the horizon or past the findings' completion."""
        raise NotImplementedError

    def after_stretch(self, stretch: Stretch, actor: Actor, is_last: Array) -> "Findings":
        """Take in rounds that were drawn at once. They may lie past the findings' completion."""
        raise NotImplementedError

    def is_complete(self) -> Array:
        """Say whether later rounds can add nothing."""
        return jnp.bool_(False)

    def variables(self) -> dict[str, np.ndarray]:
        """Return the result's variables. Arrays are on the host, with a first axis over runs."""
        raise NotImplementedError


class Recording(NamedTuple):
    """The static settings of a run: what it records, and in which steps it is played.

    Attributes:
        horizon: The number of rounds, for the host. A compiled run reads `Run.horizon`.
        n_records: The length of the arrays that hold the recorded rounds.
        series: What to record in those rounds: fields of a `Row`, and names of totals.
        pulls: Whether to count each arm's pulls and rewards.
        question: The kind of findings to accumulate, if any.
        may_leap: Whether to compile leaps, if the policy and the arms allow them.
        scores: Whether to record the policy's scores, beside the metrics.
        segment_length: Replaces the usual length of a segment. At 1, no round past the horizon is
            played, and the policy's state is checked in every round.
    """

    horizon: int
    n_records: int
    series: tuple[str, ...]
    pulls: bool
    question: type[Findings] | None = None
    may_leap: bool = False
    scores: bool = False
    segment_length: int | None = None

    @property
    def extra_totals(self) -> tuple[str, ...]:
        """The names of the entries of `Outcome.totals` that are recorded."""
        return tuple(name for name in self.series if name not in _STANDARD_SERIES)

    @property
    def segment(self) -> int:
        """The rounds in a segment, which fill whole vectors. The last may pass the horizon."""
        return self.segment_length or (64 if self.horizon > 32 else 16)

    @property
    def n_segments(self) -> int:
        return -(-self.horizon // self.segment)

    def segments_in(self, rounds: int) -> int:
        """Count the segments that are over after so many rounds."""
        return self.n_segments if rounds >= self.horizon else rounds // self.segment


class Tally(NamedTuple):
    """The number of observed pulls of each arm, and the sum of their rewards."""

    pulls: Int[Array, " arm"]
    totals: Sum

    def plus(self, pulls: Array, totals: Array) -> "Tally":
        return Tally(self.pulls + pulls, self.totals.plus(totals))

    def after(self, feedback: Feedback, is_counted: Array) -> "Tally":
        def add(tally: Tally, pull: tuple[Array, Array, Array]) -> tuple[Tally, None]:
            arm, reward, seen = pull
            own = seen.astype(jnp.int32), jnp.where(seen, reward, 0)
            return revise(tally, arm, lambda old: old.plus(*own)), None

        pulls = feedback.action, feedback.reward, feedback.valid & is_counted
        return (lax.scan(add, self, pulls) if feedback.action.ndim else add(self, pulls))[0]


class Recorder(NamedTuple):
    """All that is kept of a run.

    Attributes:
        series: What `Recording.series` names, with the recorded rounds on the last axis.
        metrics: The metrics and the scores, in the same layout.
        fault: The first fault.
        reached: The number of rounds played, in a run that leaps. Others follow from the segment.
    """

    series: dict[str, Array | Sum]
    metrics: dict[str, Array]
    tally: Tally | None
    fault: Fault
    findings: Findings | None
    reached: Int[Array, ""] | None = None

    @classmethod
    def blank(
        cls, recording: Recording, n_arms: int, row: Row, measured: dict[str, Array]
    ) -> "Recorder":
        """Make an empty recorder, for rows and metrics with the shapes of these."""
        series, metrics = jax.tree.map(
            lambda x: jnp.zeros((*x.shape, recording.n_records), x.dtype),
            (series_of(row, recording.series), measured),
        )
        tally = Tally(jnp.zeros(n_arms, jnp.int32), Sum.zero((n_arms,)))
        findings = recording.question.blank(n_arms) if recording.question else None
        return cls(series, metrics, tally if recording.pulls else None, Fault.none(), findings)

    def variables(self) -> dict[str, np.ndarray]:
        """Return the result's variables. Arrays are on the host, with a first axis over runs."""
        named: PyTree = self.series | {
            name: np.asarray(x, float) for name, x in self.metrics.items()
        }
        if self.tally is not None:
            named |= self.tally._asdict()
        named = {name: x.exact() if isinstance(x, Sum) else x for name, x in named.items()}
        return named | ({} if self.findings is None else self.findings.variables())


def series_of(row: Row, names: tuple[str, ...]) -> dict[str, Array | Sum]:
    """Pick these values from a row. Totals other than regrets keep their rounding error."""
    action, reward = row.action, row.reward
    if row.happened is not None:
        action, reward = tree_where(row.happened, (action, reward), (NO_ACTION, 0))
    values: PyTree = row.totals.sums | {name: row.totals.sums[name].value for name in REGRETS}
    values |= {"action": action, "reward": reward, "context": row.context}
    return {name: row.totals.best_pulls if name == "best_pulls" else values[name] for name in names}


def measure(
    metrics: Metrics, actor: Actor, state: PolicyState, scene: Scene, scores: Scores | None = None
) -> dict[str, Array]:
    """Evaluate the metrics on the state after a round and on its scene, and name any scores."""
    shown = actor.action_spec.metric_state(actor.policy, state, actor.problem) if metrics else None

    def evaluate(name: str, metric: Callable[..., ArrayLike]) -> ArrayLike:
        try:
            value = metric(shown, scene) if _takes_scene(metric) else metric(shown)
        except (AttributeError, KeyError, IndexError, TypeError) as error:
            if isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError):
                raise
            raise ValueError(f"the metric {name!r} fails on its state: {error!r}") from error
        if not eqx.is_array_like(value):
            raise ValueError(
                f"the metric {name!r} must give a number or an array, not {type(value).__name__}"
            )
        return value

    def in_32_bits(value: ArrayLike) -> Array:
        is_float = jnp.issubdtype(jnp.result_type(value), jnp.floating)
        return jnp.asarray(value, jnp.float32 if is_float else jnp.int32)

    values = {name: evaluate(name, metric) for name, metric in metrics.items()}
    values |= dict(zip(SCORE_NAMES, scores or (), strict=False))  # type: ignore[arg-type]
    return {name: in_32_bits(x) for name, x in values.items() if x is not None}


def put_metrics(
    metrics: dict[str, Array], index: Array, measured: dict[str, Array]
) -> dict[str, Array]:
    """Write one round's metrics. Scores that it lacks are NaN, and their path is -1."""
    missing = {
        name: jnp.full(x.shape[:-1], jnp.nan if x.dtype == jnp.float32 else -1, x.dtype)
        for name, x in metrics.items()
        if name not in measured
    }
    return put(metrics, index, measured | missing)


def _takes_scene(metric: Metric) -> bool:
    """Say whether the metric has a second parameter that is required, or is named `scene`."""
    try:
        second = list(inspect.signature(metric).parameters.values())[1]
    except (ValueError, IndexError):  # a built-in function may have no signature
        return False
    is_positional = second.kind in (second.POSITIONAL_ONLY, second.POSITIONAL_OR_KEYWORD)
    return is_positional and (second.default is second.empty or second.name == "scene")
