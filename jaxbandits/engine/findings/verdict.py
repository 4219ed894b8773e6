"""Which arm a run names as the best, and when."""

from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ...core.arms import Arms, ranking
from ...core.policy import UNDECIDED
from ...loop.actor import Actor
from ...loop.record import Findings
from ...loop.round import Event
from ...numerics.argmax import argmax, maximum
from ...numerics.arrays import at, revise, tree_where, unfused, when
from ...numerics.bits import shifted
from ...numerics.statics import thawed
from ...numerics.sums import Sum


class Ending(eqx.Module):
    """A run ends when its policy names an arm, or else at the horizon."""

    rounds: Int[Array, ""]  # 0 until then
    stopped: Bool[Array, ""]  # false if the horizon cut a stopping rule short

    @classmethod
    def pending(cls) -> "Ending":
        return cls(jnp.int32(0), jnp.bool_(False))

    @property
    def is_past(self) -> Array:
        return self.rounds > 0

    def after(self, event: Event, actor: Actor) -> "Ending":
        rounds, named = event.round + 1, named_in(event, actor)
        is_last = rounds == actor.problem.horizon
        stopped = is_last if named is None else named != UNDECIDED
        return tree_where(~self.is_past & (stopped | is_last), Ending(rounds, stopped), self)


def named_in(event: Event, actor: Actor) -> Array | None:
    return actor.policy.named_arm(thawed(event.state)) if actor.policy.names_an_arm() else None


class Verdict(Findings):
    """A verdict is the arm that the policy names or, if it names none, the best by mean."""

    ending: Ending
    arm: Int[Array, ""]
    gap: Float[Array, ""]
    pulls: Int[Array, " arm"]
    totals: Sum

    meanings: ClassVar[dict[str, str]] = {
        "recommended": "arm named",
        "correct": "whether a best arm was named",
        "simple_regret": "simple regret",
        "stopped": "whether the run stopped",
        "stopped_at": "round of stopping",
    }

    @classmethod
    def blank(cls, n_arms: int) -> "Verdict":
        pulls, totals = jnp.zeros(n_arms, jnp.int32), Sum.zero((n_arms,))
        return cls(Ending.pending(), jnp.int32(0), jnp.float32(0), pulls, totals)

    def after(self, event: Event, actor: Actor, arms: Arms) -> "Verdict":
        pulls, totals = revise(
            (self.pulls, self.totals),
            event.feedback.action,
            lambda own: (own[0] + 1, own[1].plus(event.feedback.reward)),
        )
        named, ending = named_in(event, actor), unfused(self.ending.after(event, actor))

        def conclude(_: Any) -> tuple[Array, Array]:
            means = totals.value / jnp.maximum(pulls, 1).astype(jnp.float32)
            arm = argmax(shifted(event.key, -1, 0), means, pulls > 0)
            arm = unfused(arm if named is None else jnp.where(named == UNDECIDED, arm, named))
            means = ranking(event.scene)
            return arm, maximum(means, actor.problem.available) - at(means, arm)

        arm, gap = when(ending.rounds == event.round + 1, conclude, (self.arm, self.gap))
        return Verdict(ending, arm, gap, pulls, totals)

    def is_complete(self) -> Array:
        return self.ending.is_past

    def variables(self) -> dict[str, Any]:
        return {
            "recommended": self.arm,
            "correct": self.gap == 0,
            "simple_regret": self.gap,
            "stopped": self.ending.stopped,
            # A mean would pass over NaN without a word.
            "stopped_at": np.where(self.ending.stopped, self.ending.rounds, np.inf),
        }
