"""Optax's optimisers as parts of a policy."""

import equinox as eqx
import numpy as np
import optax
import pytest
from support import BERNOULLI

import jaxbandits as jb
from jaxbandits import policies as P


@pytest.mark.slow
def test_a_sweep_over_an_optax_rate_is_one_group(programs):
    def make(rate):
        return P.gradient_bandit(optimizer=optax.adam(rate))

    runs = jb.trace(BERNOULLI, jb.sweep(make, rate=[0.01, 0.3]), horizon=100)["action"]
    assert len(programs) == 1 and (runs[0] != runs[1]).any()
    closed = eqx.tree_at(lambda rule: rule.optimizer, make(0), optax.adam(0.3))
    np.testing.assert_array_equal(runs[1], jb.trace(BERNOULLI, closed, horizon=100)["action"])
