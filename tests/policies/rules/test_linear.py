"""Rules with a regression for each arm."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import simulation

import jaxbandits as jb
from jaxbandits import envs
from jaxbandits import policies as P


@pytest.mark.slow
def test_a_covariance_stays_positive_definite():
    rng, rule = np.random.default_rng(0), P.lin_ucb()
    contexts = rng.normal(size=20) * rng.normal(size=(5000, 1)) + 1e-3 * rng.normal(size=(5000, 20))
    env = jb.envs.linear(rng.normal(size=(1, 20)), contexts=contexts)
    state, steps = jb.rollout(rule, env.instance(), jax.random.key(0), horizon=100_000)
    node = jax.tree.map(lambda x: x[..., 0], state.arms.nodes())
    x, probes = np.float64(steps.context), np.vstack([contexts[:5], rng.normal(size=(5, 20))])
    solved = np.linalg.solve(np.eye(20) + x.T @ x, probes.T).T
    mean, variance = jax.vmap(lambda probe: rule.predict(node, probe))(jnp.asarray(probes))
    np.testing.assert_allclose(variance, (solved * probes).sum(axis=1), rtol=0.01)
    np.testing.assert_allclose(mean, solved @ x.T @ np.float64(steps.reward), atol=0.01)


@pytest.mark.parametrize("make", [P.lin_ts, P.lin_tsc, P.lin_ucb, P.lin_ucbc])
def test_a_ridge_of_zero_is_refused(make, refused):
    with refused("ridge must be above 0"):
        make(ridge=0)


@pytest.mark.slow
def test_a_linear_rule_plays_as_a_plain_loop_on_a_context_of_1100_numbers():
    env = envs.linear(np.random.default_rng(0).normal(size=(2, 1100)))
    run = jb.trace(env, P.lin_ucb(), horizon=12)
    contexts = run["context"].transpose("t", ...).values
    arms, rewards = run["action"].values, run["reward"].values
    for t, context in enumerate(contexts):
        scores = []
        for own in (np.flatnonzero(arms[:t] == arm) for arm in (0, 1)):
            x = contexts[own]  # B⁻¹ through the few rows, and not the many columns
            solved = context - x.T @ np.linalg.solve(np.eye(len(x)) + x @ x.T, x @ context)
            scores.append(solved @ x.T @ rewards[own] + 2 * np.sqrt(solved @ context))
        assert scores[arms[t]] > max(scores) - 1e-3


def test_memory_alone_limits_a_context(refused):
    with refused("one run of 'wide' needs about"):
        jb.simulate(envs.linear(np.eye(2, 200_000)), {"wide": P.lin_ts()}, horizon=3)
    with refused("dim=1,000,000,000 need about"):
        envs.linear_clusters(1000, 2, 0.1, dim=10**9)


REFUSED = {
    "it needs contexts": simulation(policy=P.lin_ts()),
}


@pytest.mark.parametrize("words", REFUSED)
def test_bad_input_is_refused_by_name(words, refused):
    with refused(words):
        REFUSED[words]()
