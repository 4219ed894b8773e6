"""Arms with features."""

import jax
import numpy as np
import pytest
from support import BERNOULLI, THETA, final

import jaxbandits as jb
from jaxbandits import envs
from jaxbandits import policies as P

FEATURES, WEIGHTS = THETA, np.array([0.5, -0.3, 0.8])
FIT = {"theta": lambda fit: fit.theta, "precision": lambda fit: fit.precision}


@pytest.mark.slow
def test_features_drawn_each_round_reach_the_policy_and_its_feedback():
    def make(rng):
        scale = rng.uniform(1, 2)
        return envs.shared_linear(
            lambda key: scale * jax.random.normal(key, (4, 3)), WEIGHTS, sd=0.1
        )

    result = jb.simulate(
        envs.generated(make), P.shared_lin_ucb(), horizon=500, seeds=3, metrics=FIT
    )
    np.testing.assert_allclose(final(result, "theta")[0], [WEIGHTS] * 3, atol=0.02)
    assert (final(result) > 0).all() and (final(result) < 15).all()


@pytest.mark.slow
def test_with_features_changes_no_reward_and_replaces_other_features():
    drawn = envs.with_features(BERNOULLI, lambda key: jb.random.normal(key, (7, 2)))
    replaced = envs.with_features(drawn, np.eye(7))
    both = jb.sweep(
        lambda env: env, env={"new": envs.with_features(BERNOULLI, np.eye(7)), "over": replaced}
    )
    runs = jb.trace(both, P.shared_lin_ucb(), horizon=100)
    np.testing.assert_array_equal(*runs["action"])
    np.testing.assert_array_equal(*runs["reward"])
    np.testing.assert_array_equal(replaced.instance().means, BERNOULLI.instance().means)
    np.testing.assert_array_equal(replaced.instance().clusters, BERNOULLI.instance().clusters)


@pytest.mark.slow
def test_the_wheel_pays_by_quadrant_outside_its_radius():
    run = jb.trace(envs.wheel(0.7), P.uniform(), horizon=5000)
    (x, y), actions = run["context"].transpose("feature", "t").values, run["action"].values
    squares, means = x * x + y * y, np.tile([1.2, 1, 1, 1, 1], (5000, 1))
    for arm, owns in enumerate(
        [(x > 0) & (y > 0), (x > 0) & (y < 0), (x < 0) & (y > 0), (x < 0) & (y < 0)], 1
    ):
        means[owns & (squares > 0.49), arm] = 50
        assert abs(owns.mean() - 0.25) < 0.025
    np.testing.assert_allclose(np.quantile(squares, [0.1, 0.5, 1]), [0.1, 0.5, 1], atol=0.03)
    own = means[np.arange(5000), actions]
    assert abs(np.std(run["reward"].values - own) - 0.01) < 0.0005
    np.testing.assert_allclose(run["regret"], np.cumsum(means.max(axis=1) - own), rtol=1e-5)


def test_bad_features_are_refused(refused):
    holed = np.where(np.arange(21).reshape(7, 3) == 4, np.nan, FEATURES)
    for make, words in [
        (lambda: envs.shared_linear(holed, WEIGHTS), r"features\[1, 1\] is nan"),
        (
            lambda: envs.with_features(BERNOULLI, lambda key: holed),
            r"features\(key\)\[1, 1\] is nan",
        ),
        (lambda: envs.shared_logistic(FEATURES.T, WEIGHTS), r"3 entries of theta.*\(3, 7\)"),
        (lambda: envs.shared_linear(lambda key: WEIGHTS, WEIGHTS), "2-D array"),
        (lambda: envs.shared_linear(lambda: FEATURES, WEIGHTS), "function of one key"),
        (lambda: envs.with_features(BERNOULLI, FEATURES[:6]), "each of the 7 arms"),
        (lambda: envs.wheel(1.5), "radius must be in"),
        (lambda: P.oful(delta=0), "delta must be above 0"),
        (lambda: jb.simulate(BERNOULLI, {"mine": P.oful()}, horizon=5), "'mine'.*needs features"),
        (
            lambda: jb.simulate(envs.shared_linear(FEATURES, WEIGHTS), P.logistic_ts(), horizon=5),
            r"needs rewards in \[0, 1\]",
        ),
    ]:
        with refused(words):
            make()
