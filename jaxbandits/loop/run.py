"""What a run is, and what a span of it must give the driver."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxtyping import Array, Int, PRNGKeyArray

from ..core.arms import Arms
from .actor import Actor
from .faults import Fault
from .record import Metrics, Recording, Stretch, Tally, measure
from .round import Carry, Event, Step


class Run(NamedTuple):
    """A run is one policy on one instance, with one seed."""

    actor: Actor
    arms: Arms
    seed: PRNGKeyArray
    metrics: Metrics
    recording: Recording
    record: Int[Array, " slot"]  # the rounds to keep, counted from 1, and then one that never comes
    has_users_code: bool = False
    unroll: int = 1  # how many rounds are written out in the body of a loop


class Watcher(NamedTuple):
    """A watcher is shown each round that is played by itself: `after(seen, event)` gives `seen`."""

    after: Callable[[Any, Event], Any]
    seen: Any


class Played(NamedTuple):
    """A span that has been played can be read at any of its rounds, in rising order.

    Attributes:
        carry: The run after the span.
        end: The number of rounds played by then. It may pass the horizon.
        seen: What the watcher has seen by then.
        fault: The span's first fault.
        read: `read(cursor, round)` gives the next cursor and that round's step. For a round that
            the watcher was not shown, it also gives the policy's state, and else None.
        cursor: Where reading starts.
        tally: `tally(before, cursor)` adds the pulls that the watcher was not shown. If the span
            holds the horizon, the cursor is there.
        stretch: The rounds that the watcher was not shown, for the findings.
    """

    carry: Carry
    end: Int[Array, ""]
    seen: Any
    fault: Fault
    read: Callable[[Any, Array], tuple[Any, Step, Any]]
    cursor: Any = None
    tally: Callable[[Tally, Any], Tally] = lambda before, cursor: before
    stretch: Stretch | None = None


class Span(abc.ABC):
    """A kind of span is a way to play some rounds of a run in one step of the driver.

    Attributes:
        is_occasional: Whether it only takes turns with the next kind that applies, when `is_due`.
            Runs side by side are then at different rounds.
    """

    is_occasional = False

    def __init__(self, run: Run) -> None:
        self.run = run

    @abc.abstractmethod
    def applies(self, state: Any) -> bool:
        """Say whether the policy, the arms and what is recorded all allow such spans."""

    def begin(self, carry: Carry) -> Carry:
        """Return the first carry, in the form that this kind of span keeps."""
        return carry

    def is_due(self, carry: Carry, round: Array) -> Array:
        """Say whether an occasional span is the one to play next."""
        raise NotImplementedError

    def resume(self, carry: Carry, round: Array) -> Array:
        """Return the rounds played by a run that was paused as soon as it had reached this one."""
        return round

    @abc.abstractmethod
    def play(self, carry: Carry, start: Array, watcher: Watcher) -> Played:
        """Play the span that follows the first `start` rounds."""

    def sample(self, carry: Carry, start: Array, watcher: Watcher) -> Any:
        """Play as little as holds all the code of a span, and of what is measured in it."""
        played = self.play(carry, start, watcher)
        return played.carry, played.seen, measure(self.run.metrics, self.run.actor, carry.state)
