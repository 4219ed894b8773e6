"""Hybrid LinUCB against one ridge regression on all its weights."""

import numpy as np
import pytest
from support import BERNOULLI, LINEAR, THETA, simulation

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P

FEATURES = THETA[:, :2] ** 2


@pytest.mark.parametrize("slates", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_every_choice_has_the_best_bound_of_the_joint_regression(slates):
    env, delay = E.with_features(LINEAR, FEATURES), 3 * slates
    env = E.delayed(E.slate(env, 2), delay) if slates else env
    run = jb.trace(env, P.hybrid_lin_ucb(alpha=1.5, ridge=0.5), horizon=400)
    arms, rewards = (run[name].values.T.reshape(400, -1) for name in ("action", "reward"))
    inputs = [
        np.hstack([np.kron(np.eye(7), x), np.kron(FEATURES, x)]) for x in run["context"].values.T
    ]
    gram, sums = 0.5 * np.eye(27), np.zeros(27)
    for t, rows in enumerate(inputs):
        solved = np.linalg.solve(gram, rows.T).T
        bounds = solved @ sums + 1.5 * np.sqrt((solved * rows).sum(axis=1))
        np.testing.assert_allclose(bounds[arms[t]], np.sort(bounds)[::-1][: 1 + slates], atol=1e-4)
        if (due := t - delay) >= 0:
            played = inputs[due][arms[due]]
            gram, sums = gram + played.T @ played, sums + rewards[due] @ played


WIDE = E.with_features(E.linear(np.ones((2, 300))), np.ones((2, 300)))
REFUSED = {
    "needs contexts": simulation(E.with_features(BERNOULLI, FEATURES), P.hybrid_lin_ucb()),
    "needs features": simulation(LINEAR, P.hybrid_lin_ucb()),
    "memory budget": simulation(WIDE, P.hybrid_lin_ucb(), memory="1GB"),
    "ridge must be above 0": lambda: P.hybrid_lin_ucb(ridge=0),
}


@pytest.mark.parametrize("words", REFUSED)
def test_bad_input_is_refused_by_name(words, refused):
    with refused(words):
        REFUSED[words]()
