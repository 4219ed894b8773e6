"""Rules that explore by a schedule."""

import numpy as np
import optax
import pytest
from support import BERNOULLI

import jaxbandits as jb
from jaxbandits import policies as P


def test_explore_then_commit_takes_turns_and_then_stays():
    run = jb.trace(BERNOULLI, P.explore_then_commit(pulls=4), horizon=100)
    actions, rewards = run["action"].values, run["reward"].values
    np.testing.assert_array_equal(
        np.sort(actions[:28].reshape(4, 7)), np.tile(np.arange(7), (4, 1))
    )
    totals = np.bincount(actions[:28], rewards[:28])
    assert len(set(actions[28:])) == 1 and totals[actions[-1]] == totals.max()


@pytest.mark.slow
def test_epsilon_greedy_explores_by_its_schedule():
    schedule = optax.linear_schedule(1.0, 0.0, 1000)
    chosen = {
        "constant": P.epsilon_greedy(epsilon=0.2),
        "falling": P.epsilon_greedy(epsilon=schedule),
    }
    regret = jb.simulate(jb.envs.bernoulli([0, 1]), chosen, horizon=2000, seeds=300, record=2)[
        "regret"
    ]
    np.testing.assert_allclose(regret.mean("seed"), [[101, 201], [250, 250]], atol=3.5)
