"""What a policy must offer for the loop to skip the rounds whose choice is known."""

import abc
from typing import Any, NamedTuple

from jaxtyping import Array, Int, PRNGKeyArray

LONGEST_STREAK = 50_000_000  # so that two of them past the longest horizon still fit 32 bits


class Streak(NamedTuple):
    """A streak is some rounds in which a policy will play one arm, whatever it pays.

    Attributes:
        length: How many rounds they are, perhaps none.
        reach: How far to look ahead next time.
        note: What the choice of the round after them must heed.
    """

    arm: Int[Array, ""]
    length: Int[Array, ""]
    reach: Int[Array, ""]
    note: Any = None


class Leaper(abc.ABC):
    """A leaper plays a policy a streak at a time, on rewards of 0 or 1 that come at once.

    A streak and the round after it must have the distribution that `select` and `update` give.

    Attributes:
        cost: About how many plain rounds take as long as one leap.
    """

    cost: int

    @abc.abstractmethod
    def streak(self, state: Any, key: PRNGKeyArray, clock: Array, reach: Array) -> Streak:
        """Find the streak that starts after `clock` rounds, by looking about `reach` ahead."""

    @abc.abstractmethod
    def learn(self, state: Any, arm: Array, pulls: Array, wins: Array) -> Any:
        """Return the state after these pulls of one arm."""

    @abc.abstractmethod
    def select_after(self, streak: Streak, state: Any, key: PRNGKeyArray, clock: Array) -> Array:
        """Return the action of the round after the streak, whose pulls `state` has learnt."""
