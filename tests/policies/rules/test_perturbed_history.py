"""Perturbed histories, and the coins that perturb them."""

import jax
import numpy as np
import pytest
from scipy import stats
from support import MEANS, final, simulation, z_score

import jaxbandits as jb
from jaxbandits import policies as P
from jaxbandits.policies.rules.perturbed_history import heads

KEYS = jax.random.split(jax.random.key(0), 400_000)
tossed = jax.jit(jax.vmap(heads, (0, None)))


@pytest.mark.parametrize("tosses", [0, 1, 31, 32, 33, 64, 65, 66, 1001, 10**6])
def test_heads_are_binomial(tosses):
    values, counts = np.unique(tossed(KEYS, np.float32(tosses)), return_counts=True)
    errors = counts.cumsum() / len(KEYS) - stats.binom.cdf(values, tosses, 0.5)
    assert 0 <= values.min() <= values.max() <= tosses
    assert abs(errors).max() < stats.kstwo.isf(1e-3, len(KEYS))


def test_ten_ratings_get_eleven_tosses_on_their_own_scale():
    problem = jb.envs.latent([0.5, 0.5], [[1, 5]]).instance().problem
    node = jb.Node(np.float32(10), np.float32(22))
    turn = jb.Turn(10, 1, None, None, problem, parent=node)
    scores = jax.jit(jax.vmap(lambda key: P.perturbed_history().score(node, key, turn)))(KEYS)
    np.testing.assert_allclose(np.unique(scores), (3 + np.arange(12)) / 21, rtol=1e-6)


@pytest.mark.slow
def test_the_regret_is_that_of_a_numpy_loop():
    rng, means, runs = np.random.default_rng(0), np.array(MEANS), np.arange(2000)
    pulls, wins = np.zeros((2, len(runs), len(means)), int)
    for _ in range(400):
        tosses = -(-11 * pulls // 10)
        scores = (wins + rng.binomial(tosses, 0.5)) / np.maximum(pulls + tosses, 1)
        arms = (np.where(pulls, scores, 2) + 1e-9 * rng.random(pulls.shape)).argmax(axis=1)
        pulls[runs, arms] += 1
        wins[runs, arms] += rng.random(len(runs)) < means[arms]
    ours = jb.simulate(jb.envs.bernoulli(MEANS), P.perturbed_history(), horizon=400, seeds=2000)
    assert abs(z_score(final(ours), pulls @ (means.max() - means))) < 4


def test_bad_input_is_refused_by_name(refused):
    with refused("a must be at least 0"):
        P.perturbed_history(a=-1)
    with refused("needs the range of the rewards"):
        simulation(jb.envs.gaussian([0, 1]), P.perturbed_history())()
