"""Draw the highest of many values from one Beta distribution, at the cost of one draw.

It is the quantile at U^(1/m). For a whole `a`, d = -log(1 - X) is a sum of `a` exponentials with
the rates b, b + 1, ..., and P(X > x) = (1 - x)^b times a polynomial. A gamma distribution with the
mean and variance of d gives a first guess, and Newton's method the rest.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .arrays import materialize
from .coefficients import GAMMA_TAIL
from .draws import log_gamma_over_shape, normal_of
from .elementary import log
from .tracing import jit

_LARGEST_A = 8
_LARGEST_B = 1000
_LEAST_HAZARD = 2e-6  # the lower tail ends here, since float32 cannot tell 1 - P from 1 beyond it
_NEWTON_STEPS = 2


class Betas(NamedTuple):
    """Beta distributions, with the terms that do not depend on the draw computed once."""

    b: Float[Array, " n"]
    last_rate: Float[Array, " n"]
    degree: Float[Array, " n"]
    mean: Float[Array, " n"]  # of d
    shape: Float[Array, " n"]  # of the gamma distribution that is like d

    @staticmethod
    @jit
    def of(a: Array, b: Array) -> "Betas":
        a, b = (jnp.where(is_covered(a, b), x, 1) for x in (a, b))
        terms = [jnp.where(j < a, 1 / (b + j), 0) for j in range(_LARGEST_A)]
        mean, variance = sum(terms[1:], terms[0]), sum(x * x for x in terms)
        return Betas(b, b + a - 1, a - 1, mean, mean * mean / variance)

    @jit
    def highest_logit(self, exponential: Array, count: Array) -> Array:
        """Turn one standard exponential draw into the logit of the highest of `count` draws."""
        tail = materialize(-jnp.expm1(-exponential / count))
        hazard = materialize(jnp.maximum(-log(tail), _LEAST_HAZARD))
        nearer = jnp.minimum(tail, jnp.maximum(1 - tail, _LEAST_HAZARD))
        bits = (jnp.minimum(nearer, 0.4999999) * 2.0**32).astype(jnp.int32).astype(jnp.uint32)
        z = normal_of(bits | jnp.where(tail > 0.5, np.uint32(2**31), np.uint32(0)), GAMMA_TAIL)
        d = materialize(self.mean * jnp.exp(log_gamma_over_shape(z, self.shape)))
        for _ in range(_NEWTON_STEPS):
            d = materialize(self._refined(d, hazard))
        return d + log(-jnp.expm1(-d))

    def _refined(self, d: Array, wanted: Array) -> Array:
        x = -jnp.expm1(-d)
        last, rest = jnp.ones_like(d), jnp.zeros_like(d)
        for j in range(1, _LARGEST_A):
            term = last * x * ((self.b + (j - 1)) * (1 / j))
            last = jnp.where(j <= self.degree, term, last)
            rest += jnp.where(j <= self.degree, term, 0)
        hazard = jnp.maximum(self.b * d - jnp.log1p(rest), 0.1 * _LEAST_HAZARD)
        slope = self.last_rate * last / (1 + rest)
        # The hazard grows like a power of d below 1, and in a line above.
        excess = jnp.where(wanted < 1, hazard * log(hazard / wanted), hazard - wanted)
        return jnp.maximum(d - excess / slope, 0.5 * d)


@jit
def is_covered(a: Array, b: Array) -> Bool[Array, " n"]:
    return (a >= 1) & (a <= _LARGEST_A) & (a == jnp.round(a)) & (b >= 1) & (b <= _LARGEST_B)
