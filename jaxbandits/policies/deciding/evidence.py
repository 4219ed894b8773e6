"""How strongly the rewards so far say that the arm with the best mean is the best."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PyTree

from ...core.nodes import Node
from ...core.observations import Feedback
from ...core.problem import Problem
from ...numerics.argmax import maximum
from ...numerics.arrays import materialize, revise
from ...numerics.elementary import log
from ...numerics.sums import Sum
from .. import rewards

TINY = 1e-30
_SERIES_BELOW = 0.2


class Samples(NamedTuple):
    """The count, the sum and the spread of each arm's rewards so far."""

    pulls: Int[Array, "*arm"]
    totals: Sum
    squares: Sum  # of their distances from their mean

    @classmethod
    def none(cls, n_arms: int) -> "Samples":
        return cls(jnp.zeros(n_arms, jnp.int32), Sum.zero((n_arms,)), Sum.zero((n_arms,)))

    @property
    def counts(self) -> Float[Array, "*arm"]:
        return self.pulls.astype(jnp.float32)

    @property
    def means(self) -> Float[Array, "*arm"]:
        return self.totals.value / jnp.maximum(self.counts, 1)

    def nodes(self, state: PyTree = None) -> Node:
        return Node(self.counts, self.totals.value, state)

    def plus(self, feedback: Feedback) -> "Samples":
        def add(own: Samples) -> Samples:
            square = (feedback.reward - own.means) ** 2 * (own.counts / (own.counts + 1))
            totals = own.totals.plus(feedback.reward)
            return Samples(own.pulls + 1, totals, own.squares.plus(square))

        return materialize(revise(self, feedback.action, add))

    def plus_many(self, pulls: Array, totals: Array) -> "Samples":
        """Add bounded rewards in bulk. Only normal ones need their squares."""
        return Samples(self.pulls + pulls, self.totals.plus(totals), self.squares)


class Ranking(NamedTuple):
    """The arm with the best mean leads, and the others are its rivals. In a tie the last leads."""

    is_leader: Bool[Array, " arm"]
    is_rival: Bool[Array, " arm"]
    means: Float[Array, " arm"]
    best: Float[Array, ""]

    @classmethod
    def of(cls, means: Array, available: Array) -> "Ranking":
        means, arms = materialize(means), lax.iota(jnp.int32, len(means))
        best = materialize(maximum(means, available))
        is_leader = arms == jnp.where((means == best) & available, arms, 0).max()
        return cls(is_leader, available & ~is_leader, means, best)

    @property
    def leader(self) -> Int[Array, ""]:
        return jnp.where(self.is_leader, lax.iota(jnp.int32, len(self.means)), 0).max()

    @property
    def gaps(self) -> Float[Array, " arm"]:
        return jnp.maximum(self.best - self.means, 0)

    def of_leader(self, values: Array) -> Float[Array, ""]:
        return jnp.where(self.is_leader, values, 0).sum()

    def least_of_rivals(self, values: Array) -> Float[Array, ""]:
        return -maximum(jnp.where(self.is_rival, -values, -jnp.inf))


def by_family(
    samples: Samples,
    problem: Problem,
    bernoulli: Callable[[Ranking, Samples], Array],
    gaussian: Callable[[Ranking, Samples], Array],
) -> tuple[Ranking, Array]:
    """Call `bernoulli` on bounded rewards, rescaled to [0, 1], and `gaussian` on any others."""
    is_bounded = jnp.isfinite(problem.reward_range).all()
    means = jnp.where(is_bounded, rewards.to_unit(samples.means, problem), samples.means)
    ranking = Ranking.of(means, problem.available)
    return ranking, lax.cond(is_bounded, bernoulli, gaussian, ranking, samples)


def bernoulli_divergences(better: Array, worse: Array, ratio: Array) -> tuple[Array, Array, Array]:
    """Return the KL divergences of two means from their pooled mean, and the variance at that.

    The worse arm has `ratio` times the pulls of the better one.
    """
    rise = (better - worse) / (1 + ratio)
    fall = rise * ratio
    mean, rest = jnp.maximum(worse + rise, TINY), jnp.maximum(1 - better + fall, TINY)

    def divergence(step: Array) -> Array:
        return mean * _excess(step / mean) + rest * _excess(-step / rest)

    return materialize(divergence(fall)), materialize(divergence(-rise)), mean * rest


def _excess(z: Array) -> Array:
    """Compute (1 + z) ln(1 + z) - z, by a series near 0, where the formula cancels."""
    series = jnp.zeros_like(z)
    for power in range(8, 1, -1):
        series = 1 / (power * (power - 1)) - z * series
    formula = (1 + z) * log(jnp.maximum(1 + z, TINY)) - z
    return jnp.where(jnp.abs(z) < _SERIES_BELOW, z * z * series, formula)


def bernoulli_evidence(better: Array, n_better: Array, worse: Array, n_worse: Array) -> Array:
    """Give the log of the likelihood ratio against the two means being equal."""
    worse, ratio = jnp.minimum(worse, better), n_worse / jnp.maximum(n_better, 1)
    kl_better, kl_worse, _ = bernoulli_divergences(better, worse, ratio)
    return jnp.where(n_better > 0, n_better * kl_better + n_worse * kl_worse, 0)


def evidence(samples: Samples, problem: Problem) -> tuple[Int[Array, ""], Float[Array, ""]]:
    """Find the arm with the best mean, and the least evidence that it beats another."""
    ranking, each = by_family(samples, problem, _bounded_evidence, _normal_evidence)
    return ranking.leader, ranking.least_of_rivals(each)


def _bounded_evidence(ranking: Ranking, samples: Samples) -> Array:
    n_leader = ranking.of_leader(samples.counts)
    return bernoulli_evidence(ranking.best, n_leader, ranking.means, samples.counts)


def _normal_evidence(ranking: Ranking, samples: Samples) -> Array:
    """Give z²/2, with Student's t in place of z because the variances are not known.

    It has the degrees of freedom of the smaller sample, and is shrunk to about the z of the same
    tail, so that a few rewards that happen to lie close together prove little.
    """
    counts = samples.counts
    errors = samples.squares.value / jnp.maximum(counts * (counts - 1), 1)
    variance = jnp.maximum(errors + ranking.of_leader(errors), TINY)  # no noise is full proof
    freedom = jnp.minimum(counts, ranking.of_leader(counts)) - 1
    each = (freedom - 0.5) / 2 * jnp.log1p(ranking.gaps**2 / (variance * freedom))
    return jnp.where(freedom > 0, each, 0)
