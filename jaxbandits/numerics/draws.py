"""Draw uniform, normal and Beta values with no loop: each is a polynomial of its random bits."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray

from .arrays import materialize
from .bits import threefry
from .coefficients import GAMMA, GAMMA_TAIL, LOG2, NORMAL
from .elementary import log, polynomial
from .tracing import jit

REFINED_BELOW = 2.0**-12  # above it, the grid of a uniform draw moves a probability by under 0.03%


def uniform(key: PRNGKeyArray, shape: Sequence[int] = ()) -> Array:
    """Draw uniformly from the open interval (0, 1).

    The draws lie on a grid of 2^23 points, and on a finer one near 0, so that `uniform(key) < p`
    has the right probability for a tiny p too.

    Args:
        key: A JAX key.
        shape: The shape of the result. By default it is one number.

    Examples:
        >>> draws = jb.random.uniform(jax.random.key(0), (10_000,))
        >>> round(float(draws.mean()), 1)
        0.5
    """
    return refined_uniform_of(*_bits(key, shape))


def normal(key: PRNGKeyArray, shape: Sequence[int] = ()) -> Array:
    """Draw from the standard normal distribution.

    The CDF of the draws is within 1e-4 of the true one, and they end at ±6.3.

    Args:
        key: A JAX key.
        shape: The shape of the result. By default it is one number.

    Examples:
        >>> draws = jb.random.normal(jax.random.key(0), (10_000,))
        >>> round(float(draws.std()), 1)
        1.0
    """
    return normal_of(materialize(_bits(key, shape)[0]))


def beta(key: PRNGKeyArray, a: ArrayLike, b: ArrayLike, *, below_one: bool = True) -> Array:
    """Draw from Beta(a, b), once for each pair of shapes.

    The CDF is right to 1e-4, and tail probabilities to 5% down to 1e-6. Where only the order of the
    draws matters, `beta_logit` is faster and keeps draws near 1 apart.

    Args:
        key: A JAX key.
        a: The first shape, or an array of them. One that is not positive gives NaN.
        b: The second shape, which is broadcast against `a`.
        below_one: False leaves out the work that shapes below 1 need. They then give NaN.

    Examples:
        >>> draws = jb.random.beta(jax.random.key(0), jnp.full(10_000, 3), 7)
        >>> round(float(draws.mean()), 1)
        0.3
    """
    return jax.nn.sigmoid(beta_logit(key, a, b, below_one=below_one))


def beta_logit(key: PRNGKeyArray, a: ArrayLike, b: ArrayLike, *, below_one: bool = True) -> Array:
    """Draw a score that orders arms as a Beta draw does, for less work.

    It is log(X / (1 - X)), where X ~ Beta(a, b).

    Args:
        key: A JAX key.
        a: The first shape, or an array of them. One that is not positive gives NaN.
        b: The second shape, which is broadcast against `a`.
        below_one: False leaves out the work that shapes below 1 need. They then give NaN.

    Examples:
        >>> wins, losses = jnp.array([10, 900, 500]), jnp.array([990, 100, 500])
        >>> int(jb.random.beta_logit(jax.random.key(0), 1 + wins, 1 + losses).argmax())
        1
    """
    a, b = jnp.broadcast_arrays(jnp.asarray(a, jnp.float32), jnp.asarray(b, jnp.float32))
    return draw_beta_logit(key, a, b, below_one=below_one)


@functools.partial(jit, static_argnames="below_one")
def draw_beta_logit(key: PRNGKeyArray, a: Array, b: Array, *, below_one: bool) -> Array:
    """Draw as `beta_logit` does, in a call by whose name a traced score shows its Beta draw."""
    z_a, z_b = (normal_of(bits, GAMMA_TAIL) for bits in _bits(key, a.shape))
    if not below_one:
        return jnp.where((a >= 1) & (b >= 1), logit_of(z_a, z_b, a, b), jnp.nan)
    # G(a) = G(a + 1) U^(1/a).
    u_a, u_b = map(uniform_of, _bits(key, a.shape, stream=1))
    lift_a, lift_b = (a < 1).astype(jnp.float32), (b < 1).astype(jnp.float32)
    drop = log(u_a) * lift_a / a - log(u_b) * lift_b / b
    logit = logit_of(z_a, z_b, a + lift_a, b + lift_b) + drop
    return jnp.where((a > 0) & (b > 0), logit, jnp.nan)


def chi_squared(key: PRNGKeyArray, freedom: Array) -> Array:
    """Draw a sum of squared normal values for each whole number of them, or 0 for none."""
    z, shape = normal_of(_bits(key, freedom.shape)[0], GAMMA_TAIL), jnp.maximum(freedom / 2, 1)
    many = freedom * jnp.exp(log_gamma_over_shape(z, shape))
    return jnp.where(freedom > 1, many, jnp.where(freedom == 1, z**2, 0))


@jit
def exponential_of(bits: Array) -> Array:
    """Turn random words into standard exponential draws, which keep their precision near 0."""
    uniform = ((bits >> np.uint32(1)).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-31
    return -jnp.log1p(-jnp.minimum(uniform, 1 - 2.0**-24))


def exact_beta_logit(key: PRNGKeyArray, a: ArrayLike, b: ArrayLike) -> Array:
    """Draw the logit of a Beta(a, b) value with JAX's rejection sampler."""
    key_a, key_b = jax.random.split(key)
    log_a = jax.random.loggamma(key_a, a, dtype=jnp.float32)
    return log_a - jax.random.loggamma(key_b, b, dtype=jnp.float32)


@jit
def logit_of(z_a: Array, z_b: Array, a: Array, b: Array) -> Array:
    """Return log G_a - log G_b, for the gamma variates at the quantiles of two normal ones."""
    return log(a / b) + (log_gamma_over_shape(z_a, a) - log_gamma_over_shape(z_b, b))


@functools.partial(jit, static_argnames="least_tail")
def normal_of(bits: Array, least_tail: float = 2.0**-32) -> Array:
    """Turn random words into normal draws: the top bit is the sign, and the rest the tail."""
    tail = lax.bitcast_convert_type(bits, jnp.int32) & (2**31 - 1)
    tail = jnp.maximum(tail, round(least_tail * 2**32)).astype(jnp.float32)
    pattern = lax.bitcast_convert_type(tail, jnp.int32)
    mantissa = lax.bitcast_convert_type(pattern & 0x007FFFFF | 0x3F800000, jnp.float32) - 1
    halvings = (127 + 32 - (pattern >> 23)).astype(jnp.float32)
    root = jnp.sqrt(halvings - mantissa * polynomial(LOG2, mantissa)) - 1
    size = lax.bitcast_convert_type(root * polynomial(NORMAL, root), jnp.uint32)
    return lax.bitcast_convert_type(size ^ (bits & np.uint32(2**31)), jnp.float32)


@jit
def log_gamma_over_shape(z: Array, shape: Array) -> Array:
    e = z * jnp.sqrt(1 / shape)
    return polynomial([polynomial(row, e) for row in GAMMA], 1 / shape)


@jit
def refined_uniform_of(high: Array, low: Array) -> Array:
    """Give `uniform_of(high)`, but let the second word place a small draw within its cell."""
    cell = (high >> np.uint32(9)).astype(jnp.int32).astype(jnp.float32)
    return (cell + jnp.where(cell < REFINED_BELOW * 2**23, uniform_of(low), 0.5)) * 2.0**-23


def uniform_of(bits: Array) -> Array:
    """Turn random words into uniform draws, at the centres of 2^23 cells."""
    return ((bits >> np.uint32(9)).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23


def _bits(key: PRNGKeyArray, shape: Sequence[int], stream: int = 0) -> tuple[Array, Array]:
    """Make two words for each element from its flat index, so that padding changes none."""
    return threefry(key, stream, lax.iota(jnp.uint32, math.prod(shape)).reshape(shape))
