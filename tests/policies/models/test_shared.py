"""The policies that fit one θ to the arms' features."""

import jax
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit
from support import THETA, final

import jaxbandits as jb
from jaxbandits import envs
from jaxbandits import policies as P
from jaxbandits.numerics.regression import Regression

FEATURES, WEIGHTS = THETA, np.array([0.5, -0.3, 0.8])


def played(env, policy, horizon):
    """The last μ and B, and each round's features and reward."""

    def play():
        state, steps = jb.rollout(policy, env.instance(), 0, horizon=horizon)
        return state.solve(), state.precision(), steps.action, steps.reward

    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        theta, precision, actions, rewards = map(np.asarray, jax.jit(play)())
    return theta, precision, env.instance().problem.features[actions], rewards.astype(float)


def oful_width(b):
    return 0.5 * np.sqrt(np.log(np.linalg.det(b) / 2**3) + 2 * np.log(10)) + np.sqrt(2) * 1.5


@pytest.mark.parametrize(
    ("policy", "width"),
    [
        (P.shared_lin_ucb(alpha=1.5, ridge=2), lambda b: 1.5),
        (P.oful(delta=0.1, sd=0.5, norm=1.5, ridge=2), oful_width),
        (P.shared_lin_ts(v=0, ridge=2), lambda b: 0),
    ],
    ids=["ucb", "oful", "ts"],
)
def test_a_linear_policy_plays_as_a_plain_loop(policy, width):
    theta, precision, inputs, rewards = played(envs.shared_linear(FEATURES, WEIGHTS), policy, 300)
    b, f = 2 * np.eye(3), np.zeros(3)
    for x, reward in zip(inputs, rewards, strict=True):
        inverse = np.linalg.inv(b)
        rows = np.vstack([x, FEATURES])
        scores = rows @ inverse @ f + width(b) * np.sqrt((rows @ inverse * rows).sum(axis=1))
        assert scores[0] > scores.max() - 1e-5
        b, f = b + np.outer(x, x), f + reward * x
    np.testing.assert_allclose(precision, b, rtol=1e-5)
    np.testing.assert_allclose(theta, np.linalg.solve(b, f), atol=1e-5)


def test_logistic_ts_makes_the_laplace_update_of_a_plain_loop():
    env = envs.shared_logistic(5 * FEATURES, WEIGHTS / 5)
    theta, precision, inputs, rewards = played(env, P.logistic_ts(ridge=0.1), 300)
    b, mean = 0.1 * np.eye(3), np.zeros(3)
    for x, reward in zip(inputs, rewards, strict=True):
        way = np.linalg.solve(b, x)
        step = brentq(
            lambda s, m, v, r: r - expit(m + s * v) - s, -1, 1, (x @ mean, x @ way, reward)
        )
        mean = mean + step * way
        b = b + expit(x @ mean) * expit(-x @ mean) * np.outer(x, x)
    np.testing.assert_allclose(theta, mean, atol=1e-4)
    np.testing.assert_allclose(precision, b, rtol=1e-3)


def test_a_draw_has_the_covariance_of_the_posterior():
    def directions():
        fit = Regression.fitted(np.float32(FEATURES), np.float32(FEATURES @ WEIGHTS), 0.5)
        return jax.vmap(fit.solve)(np.eye(3, dtype=np.float32)) - fit.solve()

    root = np.array(jax.jit(directions)())
    expected = np.linalg.inv(0.5 * np.eye(3) + FEATURES.T @ FEATURES)
    np.testing.assert_allclose(root.T @ root, expected, atol=1e-6)


@pytest.mark.slow
def test_shared_lin_ts_has_the_known_regret():
    def make(rng):
        features = rng.uniform(-1, 1, (30, 5)) / np.sqrt(5)
        return envs.shared_linear(features, rng.normal(0, np.sqrt(10), 5))

    policy = P.shared_lin_ts(v=1, ridge=0.1)
    regret = final(jb.simulate(envs.generated(make), policy, horizon=250, seeds=1000))
    assert abs(regret.mean() - 38.1) < 3 * 16.8 * np.sqrt(1 / 1000 + 1 / 2000)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["shared_lin_ts", "oful"])
def test_a_million_rounds_of_nearly_collinear_features_keep_their_digits(name):
    rng = np.random.default_rng(0)
    features = np.float32(rng.normal(size=5) + 1e-3 * rng.normal(size=(12, 5))).astype(float)
    env = envs.shared_linear(features, rng.normal(size=5))
    theta, precision, inputs, rewards = played(env, getattr(P, name)(), 10**6)
    b = np.eye(5) + inputs.T @ inputs
    error = theta - np.linalg.solve(b, inputs.T @ rewards)
    assert error @ b @ error < 0.01**2  # in the posterior's standard deviations
    np.testing.assert_allclose(precision, b, rtol=1e-5)


@pytest.mark.slow
def test_logistic_ts_stays_calibrated_over_a_million_nearly_collinear_rounds():
    rng = np.random.default_rng(0)
    features, weights = rng.normal(size=5) + 1e-3 * rng.normal(size=(12, 5)), rng.normal(size=5)
    theta, precision, inputs, _ = played(
        envs.shared_logistic(features, weights), P.logistic_ts(), 10**6
    )
    chances = expit(inputs @ weights)
    information = np.eye(5) + (inputs.T * chances * (1 - chances)) @ inputs
    assert (theta - weights) @ information @ (theta - weights) < 20.5  # chi-squared, at 99.9%
    np.testing.assert_allclose(precision, information, rtol=0.05)
