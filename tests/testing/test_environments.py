"""`check_env` passes sound environments, and explains each mistake."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import BERNOULLI, LATENT, LINEAR

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits.testing import check_env


class Own(jb.Arms):
    pays: object
    means: object = lambda key: jnp.array([0.2, 0.5, 0.001])

    def show(self, world, key, round):
        return jb.Scene(self.means(key))

    def pull(self, world, key, scene, arm):
        return world, jb.Outcome(self.pays(key, scene.means[arm], arm))


def coin(key, mean, arm):
    return jb.random.uniform(key) < mean


def log_normal(key, mean, arm):
    return mean * jnp.exp(2 * jb.random.normal(key) - 2)


def test_rare_and_skewed_rewards_pass():
    check_env(E.of(Own(coin), reward_range=(0, 1)))
    check_env(E.of(Own(log_normal), reward_range=(0, np.inf)))


@pytest.mark.slow
def test_the_built_in_environments_pass():
    drifting, piecewise = E.drifting([0.3, 0.6], step=0.01), E.piecewise([[0, 1], [1, 0.5]], [300])
    shared = E.shared_logistic(lambda key: jax.random.normal(key, (4, 2)), [1, -1])
    for env in LINEAR, LATENT, E.wheel(0.5), drifting, piecewise, shared, E.cascade(BERNOULLI, 2):
        check_env(env)


MISTAKES = {
    "arm 1 pays 2, outside reward_range=.0, 1.": Own(lambda key, mean, arm: 2.0 * (arm == 1)),
    r"arm 1 pays 0\.5[12].* say 0\.5\.": Own(
        lambda key, x, arm: coin(key, x + 0.02 * (arm == 1), 0)
    ),
    "pulls with a low mean pay": Own(
        lambda key, mean, arm: coin(key, 1 - mean, arm), lambda key: jb.random.uniform(key, (3,))
    ),
    "traces differently": Own(lambda key, mean, arm: np.random.default_rng().random() * mean),
    "gives arm 0 the mean nan": Own(coin, lambda key: jnp.array([np.nan, 0.5])),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_explained(words):
    with pytest.raises(ValueError, match=words):
        check_env(E.of(MISTAKES[words], reward_range=(0, 1)))
