"""When `decide`, reading a simulated experiment, first finds an effect that is real."""

from typing import ClassVar, cast

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int

from ...core.arms import Arms
from ...core.stored_names import stored_as
from ...loop.actor import Actor
from ...loop.record import Findings, Stretch
from ...loop.round import Event
from ...numerics.arrays import at, materialize, when
from ...numerics.lift import LiftTest, Mean, Shape, weighted_sums
from ...numerics.sums import Sum
from ...policies.deciding.probabilities import WithProbabilities
from .recommendation import Ending


@stored_as("Monitored")
class Monitored(WithProbabilities):
    """A policy together with the test that reads its experiment."""

    test: LiftTest
    control: int
    is_weighted: bool


def _monitored(actor: Actor) -> Monitored:
    return cast(Monitored, actor.policy)


class Detection(Findings):
    """Keeps the sums that `decide` would compute, and makes its test at each look.

    The policy must be `Monitored`. Rewards are summed less the control's true mean, which keeps
    their digits in float32.
    """

    ending: Ending
    sums: list[list[Sum]]  # for each arm, those of its `Mean`, and those of the control's beside it
    powers: list[Sum]  # of all rewards, from 0 to 3
    has_effect: Bool[Array, ""]
    found_at: Int[Array, ""]  # 0 until then

    meanings: ClassVar[dict[str, str]] = {
        "found_at": "round of the first look that found a real effect, or NaN if there is none"
    }

    @classmethod
    def blank(cls, n_arms: int) -> "Detection":
        sums = [[Sum.zero((n_arms,))] * 6] * 2
        return cls(Ending.pending(), sums, [Sum.zero()] * 4, jnp.bool_(False), jnp.int32(0))

    def after(self, event: Event, actor: Actor, arms: Arms, is_last: Array) -> "Detection":
        truth, rounds = event.scene.means, event.round + 1
        played = lax.iota(jnp.int32, len(truth)) == event.feedback.action
        reward = event.feedback.reward - at(truth, _monitored(actor).control)
        powers = [jnp.where(played, reward**power, 0) for power in range(4)]
        ending = self.ending.after(rounds, is_last, event.state, actor)
        return self._plus(powers, event.state.probabilities, truth, rounds, ending, actor)

    def after_stretch(self, stretch: Stretch, actor: Actor, is_last: Array) -> "Detection":
        end, key, stationary, probabilities, pulls, noise, state = stretch
        truth, count = stationary.means, pulls.astype(jnp.float32)
        total, squares = stationary.surprises(key, pulls, noise)
        # About its own mean, a Bernoulli reward's cube follows from its lower powers.
        is_bernoulli = stationary.sd is None
        cubes = is_bernoulli * ((1 - 2 * truth) * squares + truth * (1 - truth) * total)
        lift = truth - at(truth, _monitored(actor).control)
        powers = [
            count,
            total + lift * count,
            squares + lift * (2 * total + lift * count),
            cubes + lift * (3 * squares + lift * (3 * total + lift * count)),
        ]
        ending = self.ending.after(end, is_last, state, actor)
        return self._plus(powers, probabilities, truth, end, ending, actor)

    def _plus(
        self,
        powers: list[Array],
        probabilities: Array,
        truth: Array,
        rounds: Array,
        ending: Ending,
        actor: Actor,
    ) -> "Detection":
        """Add each arm's sums of the powers of some rewards, which end after `rounds` rounds."""
        policy = _monitored(actor)
        test, control, timing = policy.test, policy.control, actor.problem.timing
        own = [probabilities, *powers[:3]]
        sides = own, materialize(at(own, control))
        h = lax.rsqrt(sum(1 / probability for probability, *_ in sides))
        sums = []
        for before, (probability, *sides_powers) in zip(self.sums, sides, strict=True):
            weight = jnp.where(h > 0, h / probability, 0)
            terms = weighted_sums(jnp.where(policy.is_weighted, weight, 1), *sides_powers)
            sums.append([total.plus(term) for total, term in zip(before, terms, strict=True)])
        pooled = [total.plus(x.sum()) for total, x in zip(self.powers, powers, strict=True)]
        lift = jnp.where(actor.problem.available, truth - at(truth, control), 0)
        is_real = jnp.where(test.two_sided, lift != 0, lift > 0)

        def look(found_at: Array) -> Array:
            arm, base = (Mean.of([total.value for total in side]) for side in sums)
            low, high = test.interval(arm, base, Shape.of(*(total.value for total in pooled)), jnp)
            return jnp.where((is_real & ((low > 0) | (high < 0))).any(), rounds, found_at)

        ends_batch: Array | bool = True
        if timing is not None and timing.batch is not None:
            ends_batch = (rounds + timing.delay) % timing.batch == 0
        is_look = ending.is_past | (ends_batch & (test.z == 0))
        found_at = when(is_look & ~self.is_complete(), look, self.found_at)
        return Detection(ending, sums, pooled, is_real.any(), found_at)

    def is_complete(self) -> Array:
        return self.ending.is_past | (self.found_at > 0)

    def variables(self) -> dict[str, np.ndarray]:
        found_at = np.where(self.found_at > 0, self.found_at, np.inf)
        return {"found_at": np.where(self.has_effect, found_at, np.nan)}
