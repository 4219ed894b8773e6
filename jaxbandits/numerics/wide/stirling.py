"""Stirling's series, made good for small arguments by Γ(x + 1) = x Γ(x)."""

import functools
import operator

from jaxtyping import Array

from ..elementary import polynomial

SHIFT = 8  # from here on, `rest` is right to 2e-13
_SERIES = 1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188


def rest(x: Array) -> Array:
    """Return log Γ(x) - (x - 1/2) log x + x - log(2π) / 2, for x of at least `SHIFT`."""
    inverse = 1 / x
    return inverse * polynomial(_SERIES, inverse * inverse)


def rising(x: Array) -> Array:
    """Return Γ(x + `SHIFT`) / Γ(x)."""
    return functools.reduce(operator.mul, (x + step for step in range(1, SHIFT)), x)
