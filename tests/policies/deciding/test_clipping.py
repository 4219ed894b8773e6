"""The probabilities of choices, and a floor under them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import policies as P
from jaxbandits.policies.deciding.probabilities import DRAWS, select_with_probabilities

SKEW = np.array([0.2, 0.5, 0.3], np.float32)


class Skewed(jb.Policy):
    def select(self, state, key, obs):
        return state, (jb.random.uniform(key) > SKEW.cumsum()[:-1]).sum()


def observed(env):
    problem = jax.tree.map(jnp.asarray, env.instance().problem)
    return jb.Obs(jnp.int32(0), None, None, problem), jax.random.split(jax.random.key(0), 20_000)


def test_weighting_by_sampled_probabilities_has_no_bias():
    obs, keys = observed(jb.envs.bernoulli([0.5] * 3))
    choose = jax.jit(jax.vmap(lambda key: select_with_probabilities(Skewed(), None, key, obs, 9)))
    _, actions, _, probabilities, _ = jax.tree.map(np.asarray, choose(keys))
    np.testing.assert_allclose(probabilities.mean(axis=0), SKEW, atol=0.002)
    np.testing.assert_allclose(probabilities.var(axis=0), SKEW * (1 - SKEW) / DRAWS, rtol=0.05)
    weights = np.where(actions[:, None] == np.arange(3), 1 / np.maximum(probabilities, 1e-9), 0)
    assert (abs(weights.mean(axis=0) - 1) < 4 * weights.std(axis=0) / np.sqrt(len(keys))).all()


@pytest.mark.slow
def test_a_plain_wrapper_changes_nothing_that_clipping_does():
    def actions(inner):
        policy, env = P.clipped(inner, floor=0.2), jb.envs.bernoulli([0.2, 0.8])
        return jb.trace(env, policy, horizon=200)["action"].values

    np.testing.assert_array_equal(actions(jb.Wrapper(P.exp3())), actions(P.exp3()))


def test_clipping_raises_the_least_probability_and_reports_what_it_samples_from():
    class Known(Skewed):
        def capabilities(self, inherited):
            return inherited._replace(probabilities=lambda state, obs: jnp.asarray(SKEW))

    obs, keys = observed(jb.envs.bernoulli([0.5] * 3))
    policy = P.clipped(Known(), floor=0.25)
    choose = jax.jit(jax.vmap(lambda key: policy.select(policy.init(obs.problem), key, obs)[1:]))
    (actions, reported), expected = choose(keys), 0.25 + 0.25 * np.array([0, 5, 1]) / 6
    np.testing.assert_allclose(reported, expected[actions], rtol=1e-5)
    np.testing.assert_allclose(np.bincount(actions) / len(keys), expected, atol=0.015)


def test_the_rounds_past_the_horizon_do_not_make_a_wrapper_s_runs_play_twice(programs):
    class Relay(jb.Wrapper):
        def update(self, state, feedback, problem):
            return self.inner.update(state, feedback, problem)

    env = jb.envs.batched(jb.envs.bernoulli([0.2, 0.5]), 300)
    jb.simulate(env, Relay(P.clipped(P.ts(), floor=0.1)), horizon=100, seeds=2)
    assert len(programs) == 1
