"""The filters for correlated arms."""

import numpy as np
import oracles
import pytest
from support import BERNOULLI, LATENT, TABLE, simulation

import jaxbandits as jb
from jaxbandits import policies as P

HORIZON = 150
USER_TABLE = [
    [[TABLE[j, TABLE[k] == r].max(initial=0) for r in np.arange(5) / 4] for k in range(7)]
    for j in range(7)
]
FILTERS = {
    "single": (P.c_ucb(), lambda seen: oracles.pseudo_reward_sets(TABLE, seen, False)),
    "multiple": (
        P.c_ucb(reference="multiple"),
        lambda seen: oracles.pseudo_reward_sets(TABLE, seen, True),
    ),
    "own table": (
        P.c_ucb(pseudo_rewards=USER_TABLE, values=np.arange(5) / 4),
        lambda seen: oracles.pseudo_reward_sets(TABLE, seen, False),
    ),
    "uniform": (
        P.u_cucb(epsilon=0.27),
        lambda seen: [oracles.undominated(TABLE, seen, 0.27, False)],
    ),
    "weighted": (
        P.u_cucb(epsilon=0.27, split="weighted"),
        lambda seen: [oracles.undominated(TABLE, seen, 0.27, True)],
    ),
}


def assert_ucb_among(run, n_arms, competitive_sets):
    narrowed = 0
    for seen, _, action in oracles.histories(run, n_arms):
        scores = np.array([oracles.ucb()(arm, seen) for arm in seen.each()])
        sets = competitive_sets(seen) if seen.n >= n_arms else [range(n_arms)]
        assert any(
            action in arms and scores[action] >= scores[list(arms)].max() - 1e-5 for arms in sets
        ), seen.n
        narrowed += scores[action] < scores.max() - 1e-5
    assert narrowed > 5


@pytest.mark.slow
@pytest.mark.parametrize("name", FILTERS)
def test_filters_leave_ucb_the_competitive_arms(name):
    policy, competitive_sets = FILTERS[name]
    for seed in range(2):
        assert_ucb_among(jb.trace(LATENT, policy, horizon=HORIZON, seed=seed), 7, competitive_sets)


@pytest.mark.slow
def test_u_cucb_on_a_source_with_many_points():
    rng = np.random.default_rng(0)
    table = np.clip(rng.integers(0, 3, (3, 90)) + [[0], [1], [3]], 0, 4) / 4
    env = jb.envs.latent(rng.dirichlet(np.full(90, 0.1)), table)
    run = jb.trace(env, P.u_cucb(epsilon=0.3123), horizon=HORIZON)
    assert_ucb_among(run, 3, lambda seen: [oracles.undominated(table, seen, 0.3123, False)])


REFUSED = {
    "needs a latent source": simulation(BERNOULLI, P.c_ucb()),
    "is for 2 arms, and there are 7": simulation(LATENT, P.c_ts(pseudo_rewards=np.ones((2, 2, 2)))),
    "rewards can be 0.25": simulation(LATENT, P.c_ts(pseudo_rewards=np.ones((7, 7, 2)))),
    "the oracle knows the best arm": lambda: P.pseudo_reward_filter(P.oracle()),
    "filter inside a filter": lambda: P.pseudo_reward_filter(P.u_cucb()),
    "unknown split 'equal'": lambda: P.u_cucb(split="equal"),
}


@pytest.mark.parametrize("words", REFUSED)
def test_bad_input_is_refused_by_name(words, refused):
    with refused(words):
        REFUSED[words]()
