"""Discounts and windows, against plain loops."""

import jax.numpy as jnp
import numpy as np
import pytest
from jumping import JUMP, ROWS, TOP, assert_best, played
from support import LINEAR, final

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P

PROBLEM_1 = [(0.3, 0.5, 0.9), (0.3, 0.2, 0.9), (0.3, 0.2, 0.1), (0.7, 0.2, 0.1), (0.7, 0.5, 0.1)]
GAMMA, SIZE = 0.95, 25
MEMORIES = {
    "discounted": (lambda rule: P.discounted(rule, gamma=GAMMA), lambda age: GAMMA**age),
    "windowed": (lambda rule: P.windowed(rule, size=SIZE), lambda age: 1.0 * (age < SIZE)),
}


def variance_index(name, weights, rewards, clock):
    if (n := weights.sum()) == 0:
        return np.inf
    mean, level = weights @ rewards / n, np.log(max(clock, 1)) / n
    variance = weights @ (rewards - mean) ** 2 / n
    if name == "ucb_v":
        return mean + np.sqrt(2 * variance * level) + 3 * level
    return mean + np.sqrt(level * min(0.25, variance + np.sqrt(2 * level)))


@pytest.mark.parametrize(("memory", "name"), [("discounted", "ucb_v"), ("windowed", "ucb_tuned")])
def test_a_memory_on_a_tree_under_delay_and_batches_follows_its_formula(memory, name):
    wrap, weight = MEMORIES[memory]
    env = E.delayed(E.batched(E.delayed(JUMP, 1), 3), 2)
    arms, rewards, run = played(wrap(P.descend(getattr(P, name)(), levels=1)), env, 300)
    for t, arm in enumerate(arms):
        known = max(t - t % 3 - 3, 0)
        weights, nodes = weight(np.arange(known)[::-1]), TOP
        for _ in range(2):
            own = [weights * np.isin(arms[:known], node) for node in nodes]
            chosen = [arm in node for node in nodes].index(True)
            assert_best(
                [variance_index(name, w, rewards[:known], weights.sum()) for w in own], chosen
            )
            weights, nodes = own[chosen], nodes[chosen][:, None]
    means = ROWS[(np.arange(300) >= 150) * 1]
    gaps = means.max(axis=1) - means[np.arange(300), arms]
    np.testing.assert_allclose(run["regret"], gaps.cumsum(), atol=1e-4)
    assert run.attrs["changes"] == "[150]"


@pytest.mark.slow
@pytest.mark.parametrize("memory", MEMORIES)
def test_a_linear_rule_forgets_its_data_keeps_its_ridge_and_gets_old_contexts(memory):
    wrap, weight = MEMORIES[memory]
    arms, rewards, run = played(wrap(P.lin_ucb(ridge=0.5)), E.delayed(LINEAR, 4), 150)
    contexts = run["context"].transpose("t", ...).values.astype(float)
    for t, arm in enumerate(arms):
        known, scores = max(t - 4, 0), []
        for k in range(7):
            weighted = contexts[:known].T * weight(np.arange(known)[::-1]) * (arms[:known] == k)
            solved = np.linalg.solve(0.5 * np.eye(3) + weighted @ contexts[:known], contexts[t])
            scores.append(solved @ weighted @ rewards[:known] + 2 * np.sqrt(solved @ contexts[t]))
        assert_best(scores, arm)


@pytest.mark.slow
def test_neutral_settings_give_the_plain_runs():
    def regret(env, policy):
        return jb.simulate(env, policy, horizon=200, seeds=8)["regret"].values

    plain = regret(JUMP, P.ts())
    np.testing.assert_array_equal(regret(JUMP, P.discounted(P.ts(), gamma=1)), plain)
    at_once = E.delayed(E.batched(JUMP, 1), 0)
    np.testing.assert_array_equal(regret(at_once, P.windowed(P.ts(), size=200)), plain)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "mean", "sd"),
    [(P.kl_ucb(), 270, 76), (P.ts(), 493, 175), (P.windowed(P.kl_ucb(), size=206), 177, 34)],
    ids=["kl_ucb", "ts", "window"],
)
def test_the_published_regrets_are_matched(policy, mean, sd):
    env = E.piecewise(PROBLEM_1, [1000, 2000, 3000, 4000])
    ours = final(jb.simulate(env, policy, horizon=5000, seeds=200)).values
    assert abs(ours.mean() - mean) < 4 * np.sqrt(ours.var() / 200 + sd**2 / 1000)


class LastReward(jb.Rule):
    def start(self, problem):
        return jnp.float32(1)

    def learn(self, node, reward, context):
        return reward

    def score(self, node, key, turn):
        return node.state


def run(policy, env=JUMP, **options):
    return jb.simulate(env, policy, horizon=10, **options)


REFUSED = {
    "rising order": lambda: E.piecewise([[0.1]] * 3, [5, 5]),
    "equal length": lambda: E.piecewise([[0.1], [0.1, 0.2]], [5]),
    "a row for each": lambda: E.piecewise([[0.1]], [5]),
    "step must": lambda: E.drifting([0.5], step=-1),
    "delay.*at least 0": lambda: E.delayed(JUMP, -1),
    "batched already": lambda: run(P.ts(), E.batched(E.batched(JUMP, 2), 3)),
    r"gamma must be in \(0, 1\]": lambda: P.discounted(P.ts(), gamma=0),
    "window's size must be at most": lambda: P.windowed(P.ts(), size=10**9),
    "memory budget": lambda: run(P.windowed(P.ts(), size=10**7), memory="10MB"),
    "use exp3_s": lambda: P.discounted(P.exp3(), gamma=0.9),
    "forgets already": lambda: P.windowed(P.glr_kl_ucb(), size=5),
    "Put discounted inside": lambda: P.discounted(P.c_ucb(), gamma=0.9),
    "LastReward.*fade": lambda: run(P.discounted(LastReward(), gamma=0.9)),
    "LastReward.*unlearn": lambda: run(P.windowed(LastReward(), size=9)),
    "explore_then_commit": lambda: run(P.windowed(P.explore_then_commit(), size=9)),
    "warmup is not an option": lambda: P.restarting(P.ts(), warmup=5),
    "unbounded": lambda: run(P.restarting(P.lin_ts()), LINEAR),
}


@pytest.mark.parametrize("words", REFUSED)
def test_bad_input_is_refused_by_name(words, refused):
    with refused(words):
        REFUSED[words]()
