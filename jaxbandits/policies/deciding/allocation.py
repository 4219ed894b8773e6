"""The fractions of pulls that prove the best arm fastest (Garivier and Kaufmann, 2016, theorem 5).

Let rival b have x_b times the leader's pulls, and let d_b and e_b be the divergences of the
leader's mean and of its own from their pooled mean. At the optimum the evidence d_b + x_b e_b is
the same for all rivals, and Σ d_b / e_b = 1. Newton's method solves both at once.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from ...core.problem import Problem
from ...numerics.arrays import materialize
from .evidence import TINY, Ranking, Samples, bernoulli_divergences, by_family

_STEPS = 3  # then the weights are right to about 1e-4
_MOST_CHANGE = 4.0  # of a ratio in one step, as a factor
_WIDEST = 1e6  # ratio of two gaps, or of two variances, so that float32 holds its powers

# From the ratios x: d, e, and the derivative of d / e.
_AtRatios = Callable[[Array], tuple[Array, Array, Array]]


def optimal_weights(samples: Samples, problem: Problem) -> Float[Array, " arm"]:
    """Find the optimal weights at the means so far.

    Arms that tie for the best mean have all the weight.
    """
    ranking, ratios = by_family(samples, problem, _bernoulli_ratios, _normal_ratios)
    is_tied = ranking.is_rival & (ranking.gaps == 0)
    ratios = jnp.where(is_tied.any(), is_tied.astype(jnp.float32), ratios)
    ratios = materialize(jnp.where(ranking.is_leader, 1, jnp.where(ranking.is_rival, ratios, 0)))
    return ratios / ratios.sum()


def _bernoulli_ratios(ranking: Ranking, samples: Samples) -> Array:
    def divergences(ratios: Array) -> tuple[Array, Array, Array]:
        better, worse, variance = bernoulli_divergences(ranking.best, ranking.means, ratios)
        speed = ranking.gaps**2 / (variance * (1 + ratios) ** 3)
        return better, worse, speed * (ratios + better / worse) / worse

    return _solved(divergences, _first_guess(ranking), ranking.is_rival)


def _normal_ratios(ranking: Ranking, samples: Samples) -> Array:
    # Each variance counts the pooled one as one more reward, since it starts with none.
    squares, counts = samples.squares.value, samples.counts
    pooled = squares.sum() / jnp.maximum(jnp.maximum(counts - 1, 0).sum(), 1)
    variances = jnp.maximum((squares + pooled) / jnp.maximum(counts, 1), TINY)
    noise = materialize(jnp.clip(variances / ranking.of_leader(variances), 1 / _WIDEST, _WIDEST))
    gaps = _relative_gaps(ranking)

    def divergences(ratios: Array) -> tuple[Array, Array, Array]:
        scale = (gaps / (noise + ratios)) ** 2
        return scale * ratios**2, scale * noise, 2 * ratios / noise

    return _solved(divergences, _first_guess(ranking, noise), ranking.is_rival)


def _relative_gaps(ranking: Ranking) -> Array:
    least = jnp.maximum(ranking.least_of_rivals(ranking.gaps), TINY)
    return materialize(jnp.clip(ranking.gaps / least, 1, _WIDEST))


def _first_guess(ranking: Ranking, noise: Array | float = 1.0) -> Array:
    """Guess the ratios. For normal rewards that is exact with one rival, or with equal ones."""
    closeness = jnp.where(ranking.is_rival, _relative_gaps(ranking) ** -2, 0)
    pull = closeness / (1 + jnp.sqrt((closeness**2 * noise).sum()))
    return materialize(noise * pull / (1 - pull))


def _solved(divergences: _AtRatios, guess: Array, is_rival: Array) -> Array:
    def total(values: Array) -> Array:
        return materialize(jnp.where(is_rival, values, 0)).sum()

    def step(_: Array, ratios: Array) -> Array:
        better, worse, slope = divergences(ratios)
        evidence, response = materialize((better + ratios * worse, slope / worse))
        balance = total(better / worse)
        wanted = 2 * (jnp.sqrt(balance) - balance)  # its root is nearly linear in the ratios
        level = (wanted + total(response * evidence)) / total(response)
        moved = ratios + (level - evidence) / worse
        moved = jnp.clip(moved, ratios / _MOST_CHANGE, ratios * _MOST_CHANGE)
        return jnp.where(jnp.isnan(moved), ratios, moved)

    return lax.fori_loop(0, _STEPS, step, guess)
