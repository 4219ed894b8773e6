"""Upper confidence bounds."""

import jax.numpy as jnp
import numpy as np
import pytest
from support import final, simulation

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P
from jaxbandits.policies.rules.ucb import kl_upper_bound


def test_resting_arms_get_fresh_indices():
    problem = jb.envs.bernoulli([0.5, 0.5]).instance().problem
    turn = jb.Turn(jnp.float32(11), 2, None, None, problem, parent=None)
    scores = P.ucb1().score(jb.Node(jnp.array([10.0, 1.0]), jnp.array([9.0, 0.0])), None, turn)
    np.testing.assert_allclose(scores, [1.5925, 2.1899], atol=1e-4)


def test_kl_is_finite_at_zero_and_one():
    bounds = kl_upper_bound(jnp.array([0, 0.1, 0.5, 1]), jnp.float32(0.2))
    np.testing.assert_allclose(bounds, [0.18127, 0.37839, 0.78709, 1], atol=1e-5)


@pytest.mark.slow
def test_outside_numbers_for_ucb1_and_the_lower_bound():
    """From the stored outputs of SMPyBandits' notebooks, whose 330.7 is a mean of 100 runs."""
    env = jb.envs.bernoulli(np.arange(1, 10) / 10)
    regret = final(jb.simulate(env, P.ucb1(), horizon=10_000, seeds=1000))
    assert abs(regret.mean() - 330.7) < 4 * regret.std() * np.sqrt(1 / 100 + 1 / 1000)
    assert jb.analysis.lai_robbins(env) == pytest.approx(7.5165, abs=1e-4)


REFUSED = {
    "unbounded: give scale=": simulation(E.gaussian([0, 1]), P.ucb1()),
}


@pytest.mark.parametrize("words", REFUSED)
def test_bad_input_is_refused_by_name(words, refused):
    with refused(words):
        REFUSED[words]()
