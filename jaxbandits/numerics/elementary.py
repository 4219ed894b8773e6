"""Compute logarithms and exponentials in plain arithmetic, to a few roundings of float32.

XLA's own are calls with long chains of steps, which keep a loop from its widest vectors.
"""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array

from .coefficients import LOG

_EXP = [1 / math.factorial(power) for power in range(2, 8)]
_LN2_HEAD = 355 / 512  # so short that its products with whole numbers are exact
_MOST_IN_EXP = 87.0


def log(x: Array) -> Array:
    """Return log(x), for a positive x that is not subnormal."""
    return _log_of_parts(*_parts_of_log(x))


def log1p(x: Array) -> Array:
    """Return log(1 + x), for a finite x above -1."""
    exponent, m = _parts_of_log(1 + x)
    return _log_of_parts(exponent, jnp.where(exponent == 0, x, m))


def exp(x: Array) -> Array:
    """Return exp(x), which levels off beyond x = ±87."""
    power, rest = _parts_of_exp(x)
    return power + power * rest


def expm1(x: Array) -> Array:
    power, rest = _parts_of_exp(x)
    return (power - 1) + power * rest


def polynomial(coefficients: Sequence[ArrayLike], x: Array) -> Array:
    """Evaluate a polynomial by Estrin's scheme, whose short chains overlap in the processor."""
    if len(coefficients) == 1:
        return jnp.asarray(coefficients[0])
    pairs = [
        low + x * high for low, high in zip(coefficients[::2], coefficients[1::2], strict=False)
    ]
    return polynomial([*pairs, *coefficients[2 * len(pairs) :]], x * x)


def _parts_of_log(x: Array) -> tuple[Array, Array]:
    """Write x as 2^exponent (1 + m), for the nearest power of 2."""
    pattern = lax.bitcast_convert_type(x, jnp.int32)
    exponent = (pattern - 0x3F3504F3) >> 23  # counted from sqrt(1/2)
    return exponent, lax.bitcast_convert_type(pattern - (exponent << 23), jnp.float32) - 1


def _log_of_parts(exponent: Array, m: Array) -> Array:
    return exponent.astype(jnp.float32) * math.log(2) + (m + m * m * polynomial(LOG, m))


def _parts_of_exp(x: Array) -> tuple[Array, Array]:
    """Write exp(x) as power × (1 + rest), for the nearest power of 2."""
    x = jnp.clip(x, -_MOST_IN_EXP, _MOST_IN_EXP)
    exponent = jnp.floor(x / math.log(2) + 0.5)
    r = (x - exponent * _LN2_HEAD) - exponent * (math.log(2) - _LN2_HEAD)
    power = lax.bitcast_convert_type((exponent.astype(jnp.int32) + 127) << 23, jnp.float32)
    return power, r + r * r * polynomial(_EXP, r)
