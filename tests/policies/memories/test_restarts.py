"""Restarts follow their detector."""

import numpy as np
import pytest
from jumping import JUMP, TOP, assert_best, played
from scipy.special import rel_entr

from jaxbandits import policies as P


def glr(rewards):
    m, cuts = len(rewards), np.arange(10, len(rewards), 10)
    if m % 10 or not len(cuts):
        return False
    sums, mean = np.cumsum(rewards)[cuts - 1], np.mean(rewards)
    sides = (cuts, sums / cuts), (m - cuts, (sum(rewards) - sums) / (m - cuts))
    evidence = sum(n * (rel_entr(p, mean) + rel_entr(1 - p, 1 - mean)) for n, p in sides)
    return evidence.max() > np.log(m**1.5 / 0.5)


def cusum(rewards):
    sums = np.zeros(2)
    for reward in rewards[8:]:
        sums = np.maximum(sums + np.array([1, -1]) * (reward - np.mean(rewards[:8])) - 0.1, 0)
    return sums.max() > 3.01


@pytest.mark.slow
@pytest.mark.parametrize(
    ("test", "local", "tree"), [(glr, True, False), (glr, False, True), (cusum, True, True)]
)
def test_restarts_follow_their_detector(test, local, tree):
    options = {"delta": 0.5} if test is glr else {"warmup": 8, "threshold": 3.01}
    rule = P.uct(levels=1) if tree else P.ucb1()
    policy = P.restarting(rule, detector=test.__name__, local=local, explore=0, **options)
    arms, rewards, _ = played(policy, JUMP, 600)
    by_arm, by_cluster = [[] for _ in range(7)], [[] for _ in TOP]
    since, restarts = np.zeros(7), 0

    def index(own, clock):
        return np.mean(own) + np.sqrt(2 * np.log(max(clock, 1)) / len(own)) if own else np.inf

    for t, (arm, reward) in enumerate(zip(arms, rewards, strict=True)):
        home = [arm in node for node in TOP].index(True)
        if tree:
            assert_best([index(own, t - since[c]) for c, own in enumerate(by_cluster)], home)
            assert_best(
                [index(by_arm[k], len(by_cluster[home])) for k in TOP[home]],
                list(TOP[home]).index(arm),
            )
        else:
            assert_best([index(own, t - since[k]) for k, own in enumerate(by_arm)], arm)
        by_arm[arm].append(reward)
        by_cluster[home].append(reward)
        if test(by_arm[arm]):
            restarts += 1
            for own in (by_arm[arm], by_cluster[home]) if local else by_arm + by_cluster:
                own.clear()
            since[(home if tree else arm) if local else slice(None)] = t + 1
    assert restarts
