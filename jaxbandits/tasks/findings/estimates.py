"""What a run estimates of each arm's mean."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from ...core.arms import Arms
from ...loop.actor import Actor
from ...loop.record import Findings, Stretch
from ...loop.round import Event
from ...numerics.arrays import materialize, tree_where
from ...numerics.sums import Sum
from .recommendation import Ending, Recommendation


class Estimates(Findings):
    """Each arm's sample mean and its adaptively weighted one (Hadad et al., 2021).

    The policy must be `WithProbabilities`.

    With e the probability of the arm and m its mean so far, the second is the mean of the scores
    G = m + played (r - m) / e under the weights h = √e. Rewards are summed less their true mean,
    which moves both estimates by just that, and keeps their digits. In a stretch, m is constant.
    """

    ending: Ending
    truth: Float[Array, " arm"]
    sums: dict[str, Sum]

    meanings: ClassVar[dict[str, str]] = {
        "true_mean": "true mean, or NaN for no arm",
        "count": "pulls until the run ended",
        "plain_miss": "sample mean less true mean",
        "plain_error": "standard error of the sample mean",
        "weighted_miss": "adaptively weighted mean less true mean",
        "weighted_error": "standard error of the adaptively weighted mean",
        "chance_variance": "Monte Carlo variance of the probabilities, summed over rounds",
    }
    by_arm: ClassVar[tuple[str, ...]] = tuple(meanings)
    meanings |= {"stopped": Recommendation.meanings["stopped"]}

    @classmethod
    def blank(cls, n_arms: int) -> "Estimates":
        names = "n", "r", "rr", "h", "hG", "hh", "hhG", "hhGG", "variance"
        sums = {name: Sum.zero((n_arms,)) for name in names}
        return cls(Ending.pending(), jnp.zeros(n_arms, jnp.float32), sums)

    def after(self, event: Event, actor: Actor, arms: Arms, is_last: Array) -> "Estimates":
        truth, state = event.scene.means, event.state
        played = lax.iota(jnp.int32, actor.problem.n_arms) == event.feedback.action
        miss = jnp.where(played, event.feedback.reward - truth, 0)
        terms = {"n": played.astype(jnp.float32), "r": miss, "rr": miss**2}
        terms["variance"] = state.variances
        terms |= self._scores(terms, 1, state.probabilities, truth, actor)
        ending = self.ending.after(event.round + 1, is_last, state, actor)
        return self._plus(terms, ending, truth, actor)

    def after_stretch(self, stretch: Stretch, actor: Actor, is_last: Array) -> "Estimates":
        end, key, stationary, probabilities, pulls, noise, state = stretch
        count = pulls.astype(jnp.float32)
        misses, squares = stationary.surprises(key, pulls, noise)
        terms = {"n": count, "r": misses, "rr": squares, "variance": jnp.zeros_like(count)}
        terms |= self._scores(terms, count.sum(), probabilities, stationary.means, actor)
        ending = self.ending.after(end, is_last, state, actor)
        return self._plus(terms, ending, stationary.means, actor)

    def _scores(
        self,
        terms: dict[str, Array],
        rounds: Array | int,
        probabilities: Array,
        truth: Array,
        actor: Actor,
    ) -> dict[str, Array]:
        """Sum the weights and scores of some rounds that share their probabilities and their m."""
        guess, can_guess = self._guess(truth, actor.problem.reward_range)
        count, inverse = terms["n"], jnp.where(terms["n"] > 0, 1 / probabilities, 0)
        # In a round of its own, an arm's score is this plus its reward over its probability.
        base, weighed = guess * (1 - inverse), terms["r"] * inverse
        scores = materialize((rounds - count) * guess + count * base + weighed)
        squares = (rounds - count) * guess**2 + base * (count * base + 2 * weighed)
        hh = jnp.where(can_guess, probabilities, 0)
        return {
            "h": jnp.sqrt(hh) * rounds,
            "hG": jnp.sqrt(hh) * scores,
            "hh": hh * rounds,
            "hhG": hh * scores,
            "hhGG": hh * (squares + terms["rr"] * inverse**2),
        }

    def _plus(
        self, terms: dict[str, Array], ending: Ending, truth: Array, actor: Actor
    ) -> "Estimates":
        sums = {name: self.sums[name].plus(term) for name, term in terms.items()}
        truth = jnp.where(actor.problem.available, truth, jnp.nan)
        return Estimates(ending, truth, tree_where(self.ending.is_past, self.sums, sums))

    def _guess(self, truth: Array, reward_range: Array) -> tuple[Array, Array]:
        """Return m less the truth. Before an arm's first pull, m is the mean of all rewards.

        In the first round it is the middle of their range. With no range, that round is left out:
        any fixed guess could be far enough off to swamp all later scores.
        """
        counts, misses = self.sums["n"].value, self.sums["r"].value
        rounds, middle = counts.sum(), (reward_range[0] + reward_range[1]) / 2
        pooled = (misses + counts * truth).sum() / jnp.maximum(rounds, 1)
        pooled = jnp.where((rounds == 0) & jnp.isfinite(middle), middle, pooled)
        guess = jnp.where(counts > 0, misses / jnp.maximum(counts, 1), pooled - truth)
        return materialize(guess), (rounds > 0) | jnp.isfinite(middle)

    def is_complete(self) -> Array:
        return self.ending.is_past

    def variables(self) -> dict[str, np.ndarray]:
        sums = {name: np.asarray(x.value, float) - x.excess for name, x in self.sums.items()}
        count = np.where(sums["n"] > 0, sums["n"], np.nan)
        weight = np.where((sums["n"] > 1) & (sums["h"] > 0), sums["h"], np.nan)
        plain, weighted = sums["r"] / count, sums["hG"] / weight
        variance = np.maximum(sums["rr"] / count - plain**2, 0)
        spread = sums["hhGG"] - 2 * weighted * sums["hhG"] + weighted**2 * sums["hh"]
        return {
            "true_mean": np.asarray(self.truth),
            "count": sums["n"],
            "plain_miss": plain,
            "plain_error": np.sqrt(variance / np.where(count > 1, count - 1, np.nan)),
            "weighted_miss": weighted,
            "weighted_error": np.sqrt(np.maximum(spread, 0)) / weight,
            "chance_variance": sums["variance"],
            "stopped": np.asarray(self.ending.stopped),
        }
