"""The highest score, with even ties."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb


@pytest.mark.parametrize("tied", [1.5, 0.0, np.inf, -np.inf])
def test_argmax_is_uniform_among_ties(tied):
    scores = jnp.array([tied, -np.inf, -tied if tied == 0 else tied, 9e9, tied])
    keys = jax.vmap(jax.random.key)(jnp.arange(30_000))
    available = jnp.array([True, tied != -np.inf, True, False, True])
    counts = np.bincount(
        jax.vmap(lambda key: jb.random.argmax(key, scores, available))(keys), minlength=5
    )
    assert counts[1] == counts[3] == 0
    assert stats.chisquare(counts[[0, 2, 4]]).pvalue > 1e-4


def test_argmax_is_numpys_without_ties():
    scores = np.random.default_rng(0).standard_cauchy((200, 77)).astype(np.float32) - 30
    found = jax.vmap(jb.random.argmax, (None, 0))(jax.random.key(0), scores)
    np.testing.assert_array_equal(found, scores.argmax(axis=1))


def test_argmax_signals_nan_and_no_arm():
    key, scores = jax.random.key(0), jnp.array([1.0, jnp.nan])
    assert jb.random.argmax(key, scores) < 0
    assert jb.random.argmax(key, scores, jnp.array([False, False])) < 0
    assert jb.random.argmax(key, scores, jnp.array([True, False])) == 0
