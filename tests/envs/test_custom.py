"""Environments from users' own functions."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P


def test_a_custom_environment_with_contexts():
    env = E.custom(
        lambda x: jnp.stack([x[0], 1 - x[0]]),
        lambda key, arm, mean: mean,
        context=lambda key: jb.random.uniform(key, (1,)),
        reward_range=(0, 1),
    )
    run = jb.trace(env, P.oracle(), horizon=100)
    np.testing.assert_array_equal(run["action"], run["context"][0] < 0.5)


def test_a_stateful_world_is_judged_by_the_state_that_a_round_starts_in():
    env = E.stateful(
        lambda key: jnp.array([1.0, 0.8, 0.5]),
        lambda means: means,
        lambda means, key, arm: (means * jnp.where(jnp.arange(3) == arm, 0.9, 1), means[arm]),
        reward_range=(0, 1),
    )
    runs = jb.trace(env, {"UCB": P.ucb1(), "oracle": P.oracle()}, horizon=40)
    means, regret, run = np.array([1.0, 0.8, 0.5]), 0.0, runs.sel(policy="UCB")
    for t, arm in enumerate(run["action"].values):
        regret += means.max() - means[arm]
        np.testing.assert_allclose(
            [run["reward"][t], run["regret"][t]], [means[arm], regret], atol=1e-5
        )
        means[arm] *= 0.9
    assert regret > 0.5 and not runs["regret"].sel(policy="oracle").any()


def test_a_stateful_world_that_changes_its_shape_is_refused():
    with pytest.raises(ValueError, match="environment's step changes the shape"):
        E.stateful(
            lambda key: jnp.ones(2), jnp.abs, lambda s, key, arm: (s[:1], 0), reward_range=(0, 1)
        )
