"""Arms whose means change."""

import numpy as np
import pytest
from support import final

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P


@pytest.mark.slow
def test_drift_is_a_reflected_walk_that_does_not_depend_on_the_policy():
    env, policies = E.drifting([0.0, 0.6], step=0.03), {"any": P.uniform(), "best": P.oracle()}
    result = jb.simulate(env, policies, horizon=300, seeds=2000)
    moves = np.random.default_rng(0).normal(0, 0.03, (299, 4000, 2))
    means, gaps = np.tile([0.0, 0.6], (4000, 1)), np.full(4000, 0.3)
    for move in moves:
        means = 1 - np.abs(1 - np.abs(means + move))
        gaps += np.ptp(means, axis=1) / 2
    ours, best = final(result).values
    assert abs(ours.mean() - gaps.mean()) < 4 * np.sqrt(ours.var() / 2000 + gaps.var() / 4000)
    assert not best.any()
