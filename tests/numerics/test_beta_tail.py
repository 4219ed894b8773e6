"""Tails and quantiles of the Beta distribution."""

import itertools

import jax
import numpy as np
from scipy import special, stats

from jaxbandits.numerics import beta_tail


def test_beta_tails_and_quantiles_are_scipys():
    cases = itertools.product([0.5, 1, 4, 300, 1e6], [0.5, 1, 9, 1e4], [0.5, 0.05, 1e-3, 1e-7])
    a, b, tail = np.array(list(cases), np.float32).T
    logits = np.float64(jax.jit(beta_tail.upper_quantile)(tail, a, b))
    np.testing.assert_allclose(stats.beta.cdf(special.expit(-logits), b, a), tail, rtol=0.01)
    x = np.linspace(0.02, 0.98, len(a), dtype=np.float32)
    np.testing.assert_allclose(
        np.exp(jax.jit(beta_tail.log_cdf)(x, a, b)), stats.beta.cdf(x, a, b), atol=1e-3
    )
