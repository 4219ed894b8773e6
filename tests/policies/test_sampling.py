"""Drawing a choice by its weight."""

import jax
import numpy as np
from scipy import stats

from jaxbandits.numerics.argmax import NAN_SCORE, NO_ARM
from jaxbandits.policies.sampling import sample

KEYS = jax.random.split(jax.random.key(0), 200_000)
draws = jax.jit(jax.vmap(sample, (0, None)))


def test_choices_come_in_proportion_to_their_weights_whatever_is_padded_on():
    weights = np.float32([3, 0, 0.002, 3, 10, 0.5, 0])
    choices, chances = draws(KEYS, weights)
    shares = np.float64(weights) / np.float64(weights).sum()
    np.testing.assert_allclose(chances, shares[choices], rtol=1e-6)
    counts = np.bincount(choices, minlength=7)
    assert not counts[weights == 0].any()
    assert stats.chisquare(counts[weights > 0], len(KEYS) * shares[weights > 0]).pvalue > 1e-3
    np.testing.assert_array_equal(draws(KEYS, np.pad(weights, (0, 30)))[0], choices)


def test_a_nan_or_no_weight_at_all_is_signalled():
    assert (draws(KEYS, np.float32([1, 2, 3, np.nan, 1, 1, 1]))[0] == NAN_SCORE).all()
    assert (draws(KEYS, np.zeros(7, np.float32))[0] == NO_ARM).all()
