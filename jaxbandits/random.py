"""Your own policies can use the fast draws and the argmax of the built-in ones.

They take JAX keys. Two calls with one key share their bits, so split it first, as in `jax.random`.
"""

from .numerics.argmax import argmax
from .numerics.draws import beta, beta_logit, normal, uniform

__all__ = ["argmax", "beta", "beta_logit", "normal", "uniform"]
