"""What a replayed policy earned on the rows of a log."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ...core.arms import Arms
from ...envs.logged import LoggedArms
from ...loop.actor import Actor
from ...loop.record import Findings
from ...loop.round import Event
from ...numerics.arrays import tree_where
from ...numerics.sums import Sum


class Matches(Findings):
    """Counts and sums the rewards of the rows that were kept."""

    count: Int[Array, ""]
    total: Sum
    centre: Float[Array, ""]
    squares: Sum  # of the rewards' distances from `centre`, which keeps their digits

    meanings: ClassVar[dict[str, str]] = {
        "value": "mean reward of the rows kept",
        "matched": "rows kept",
        "standard_error": "standard error of one run's value",
    }

    @classmethod
    def blank(cls, n_arms: int) -> "Matches":
        return cls(jnp.int32(0), Sum.zero(), jnp.float32(0), Sum.zero())

    def after(self, event: Event, actor: Actor, arms: Arms, is_last: Array) -> "Matches":
        assert isinstance(arms, LoggedArms)
        centre, reward = arms.centre, event.feedback.reward
        squares = self.squares.plus((reward - centre) ** 2)
        kept = Matches(self.count + 1, self.total.plus(reward), centre, squares)
        return tree_where(event.feedback.valid, kept, self)

    def variables(self) -> dict[str, np.ndarray]:
        count = np.where(self.count > 0, self.count, np.nan)
        value, squares = np.asarray(self.total.value) / count, np.asarray(self.squares.value)
        variance = np.maximum(squares / count - (value - np.asarray(self.centre)) ** 2, 0)
        error = np.sqrt(variance / np.where(count > 1, count - 1, np.nan))
        return {"value": value, "matched": np.asarray(self.count), "standard_error": error}
