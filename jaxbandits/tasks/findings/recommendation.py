"""Which arm a run names as the best, and when."""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ...core.arms import Arms, ranking
from ...core.capabilities import UNDECIDED, PolicyState, capabilities_of
from ...loop.actor import Actor
from ...loop.record import Findings, Stretch, Tally
from ...loop.round import Event
from ...numerics.argmax import argmax, maximum
from ...numerics.arrays import at, materialize, revise, tree_where, when
from ...numerics.bits import shifted
from ...numerics.statics import unwrap_static
from ...numerics.sums import Sum


class Ending(eqx.Module):
    """When a run ended: as its policy named an arm, or else at the horizon."""

    rounds: Int[Array, ""]  # 0 until then
    stopped: Bool[Array, ""]  # false if the horizon cut a stopping rule short

    @classmethod
    def pending(cls) -> "Ending":
        return cls(jnp.int32(0), jnp.bool_(False))

    @property
    def is_past(self) -> Array:
        return self.rounds > 0

    def after(self, rounds: Array, is_last: Array, state: PolicyState, actor: Actor) -> "Ending":
        named = _named(state, actor)
        stopped = is_last if named is None else named != UNDECIDED
        return tree_where(~self.is_past & (stopped | is_last), Ending(rounds, stopped), self)


def _named(state: PolicyState, actor: Actor) -> Array | None:
    recommendation = capabilities_of(actor.policy).recommendation
    return recommendation and recommendation(unwrap_static(state))


class Recommendation(Findings):
    """The arm that the policy names or, if it names none, the one with the best mean so far."""

    ending: Ending
    arm: Int[Array, ""]
    gap: Float[Array, ""]
    tally: Tally

    meanings: ClassVar[dict[str, str]] = {
        "recommended": "arm named",
        "correct": "whether a best arm was named",
        "simple_regret": "simple regret",
        "stopped": "whether the run stopped",
        "stopped_at": "round of stopping",
    }

    @classmethod
    def blank(cls, n_arms: int) -> "Recommendation":
        tally = Tally(jnp.zeros(n_arms, jnp.int32), Sum.zero((n_arms,)))
        return cls(Ending.pending(), jnp.int32(0), jnp.float32(0), tally)

    def after(self, event: Event, actor: Actor, arms: Arms, is_last: Array) -> "Recommendation":
        tally = revise(
            self.tally,
            event.feedback.action,
            lambda own: own.plus(jnp.int32(1), event.feedback.reward),
        )
        key, means = shifted(event.key, -1, 0), ranking(event.scene)
        return self._with(tally, event.round + 1, is_last, key, means, event.state, actor)

    def after_stretch(self, stretch: Stretch, actor: Actor, is_last: Array) -> "Recommendation":
        end, key, stationary, _, pulls, noise, state = stretch
        tally = self.tally.plus(pulls, stationary.totals(pulls, noise))
        return self._with(tally, end, is_last, key, -stationary.gaps, state, actor)

    def _with(
        self,
        tally: Tally,
        rounds: Array,
        is_last: Array,
        key: Array,
        truth: Array,
        state: PolicyState,
        actor: Actor,
    ) -> "Recommendation":
        named = _named(state, actor)
        ending = materialize(self.ending.after(rounds, is_last, state, actor))

        def conclude(_: tuple[Array, Array]) -> tuple[Array, Array]:
            means = tally.totals.value / jnp.maximum(tally.pulls, 1).astype(jnp.float32)
            arm = argmax(key, means, tally.pulls > 0)
            arm = materialize(arm if named is None else jnp.where(named == UNDECIDED, arm, named))
            return arm, maximum(truth, actor.problem.available) - at(truth, arm)

        arm, gap = when(ending.rounds == rounds, conclude, (self.arm, self.gap))
        return Recommendation(ending, arm, gap, tally)

    def is_complete(self) -> Array:
        return self.ending.is_past

    def variables(self) -> dict[str, np.ndarray]:
        return {
            "recommended": np.asarray(self.arm),
            "correct": np.asarray(self.gap == 0),
            "simple_regret": np.asarray(self.gap),
            "stopped": np.asarray(self.ending.stopped),
            # A mean would pass over NaN without a word.
            "stopped_at": np.where(self.ending.stopped, self.ending.rounds, np.inf),
        }
