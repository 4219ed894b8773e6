"""Instances, as users pass them to JAX."""

import jax
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P


@pytest.mark.slow
def test_instances_stack_for_vmap():
    env, seeds = E.sine_kmeans(30, 4, 2), [0, 1, 2, 3]
    expected = jb.simulate(env, P.uct(), horizon=30, seeds=seeds, record=30)["regret"][0]
    play = jax.vmap(lambda instance, key: jb.rollout(P.uct(), instance, key, horizon=30)[1].regret)
    by_hand = jax.tree.map(lambda *x: np.stack(x), *map(env.instance, seeds))
    for stacked in (env.instance(seeds), by_hand):
        regret = jax.jit(play)(stacked, jax.vmap(jax.random.key)(np.array(seeds)))
        np.testing.assert_allclose(regret, expected, atol=1e-5)
