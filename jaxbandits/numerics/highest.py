"""Find the probability that each of several independent draws is the highest, to within 1e-4.

It is the integral of one's density times the others' CDFs. Simpson's rule sweeps down from above
them all, in steps that suit the narrowest density in reach, and builds the CDFs as it goes.
"""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from .argmax import maximum
from .arrays import materialize
from .elementary import exp, expm1, log1p, polynomial
from .sums import folded, folded_sum

_DEPTH = 14  # a density is followed until its log has fallen so far
_STEP = 0.5  # in standard deviations
_LAST_BEND = 22  # beyond this logit, the log density of any Beta of 32-bit counts is straight

Draws = Float[Array, " draw"]


def of_betas(a: Draws, b: Draws, among: Bool[Array, " draw"]) -> Draws:
    """Return the probability that each Beta(a, b) draw is the highest, by a sweep over logits."""
    sd, mode = materialize((jnp.sqrt(1 / a + 1 / b), jnp.log(a / b)))
    rests = materialize(_rest_of_stirling(jnp.stack([a, b, a + b])))
    peak = materialize(exp(rests[2] - rests[0] - rests[1]) / (math.sqrt(2 * math.pi) * sd))
    share, reach = materialize(jnp.minimum(a, b) / (a + b)), math.sqrt(2 * _DEPTH) * sd

    def density(offset: Draws) -> Draws:
        offset = jnp.where(a <= b, offset, -offset)
        near = jnp.minimum(offset, 60)  # past that, exp overflows and the log is straight
        return peak * exp((a + b) * (share * offset - log1p(share * expm1(near)) - (offset - near)))

    return _swept(
        mode,
        (reach + _DEPTH / a, reach + _DEPTH / b),
        density,
        lambda offset: jnp.minimum(sd, jnp.maximum(1, (jnp.abs(mode + offset) - _LAST_BEND) / 2)),
        among,
    )


def of_normals(mean: Draws, sd: Draws, among: Bool[Array, " draw"]) -> Draws:
    reach = math.sqrt(2 * _DEPTH) * sd
    return _swept(
        mean,
        (reach, reach),
        lambda offset: exp(-0.5 * (offset / sd) ** 2) / (math.sqrt(2 * math.pi) * sd),
        lambda _: sd,
        among,
    )


def _rest_of_stirling(x: Array) -> Array:
    """Return log Γ(x) less Stirling's formula, by way of x + 2, where its series is good."""
    series = polynomial((1 / 12, -1 / 360, 1 / 1260), 1 / (x + 2) ** 2) / (x + 2)
    return series + (x + 1.5) * log1p(2 / x) - log1p(1 / x) - 2


def _swept(
    modes: Draws,
    reaches: tuple[Draws, Draws],  # below and above the modes
    density: Callable[[Draws], Draws],  # at these offsets from them
    scale: Callable[[Draws], Draws],  # over which it changes there
    among: Bool[Array, " draw"],
) -> Draws:
    modes = materialize(modes - maximum(modes, among))  # so that the steps keep their digits
    tops, bottom = materialize(modes + reaches[1]), maximum(modes - reaches[0], among)

    def heights(x: Array) -> Draws:
        return materialize(jnp.where(among, density(x - modes), 0))

    def wins(height: Draws, above: Draws) -> Draws:
        below = materialize(jnp.maximum(1 - above, 1e-12))
        return materialize(height / below * folded(jnp.multiply, below, 1))

    def step(loop: tuple[Any, ...]) -> tuple[Any, ...]:
        x, first, above, won, totals = loop
        width = -maximum(-jnp.maximum(x - tops, _STEP * scale(x - modes)), among)
        width = jnp.maximum(width, 1e-6 * jnp.abs(x))  # or x might not move
        middle, last = heights(x - width / 2), heights(x - width)
        midway = wins(middle, above + width / 24 * (5 * first + 8 * middle - last))
        above = materialize(above + width / 6 * (first + 4 * middle + last))
        now = wins(last, above)
        return x - width, last, above, now, totals + width / 6 * (won + 4 * midway + now)

    start = maximum(tops, among), *[jnp.zeros_like(modes)] * 4
    x, *_, totals = lax.while_loop(lambda loop: loop[0] > bottom, step, start)
    # Past the horizon loops make no pass, and 0 / 0 there would look like a fault.
    return jnp.where(x > bottom, 0, totals / folded_sum(totals))
