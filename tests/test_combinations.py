"""Parts from different families together: each pair is right, or is refused by name."""

import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from support import BERNOULLI, LATENT, MEANS, PATHS, THETA, final

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P

ROWS = np.array([MEANS, np.where(np.array(MEANS) > 0.5, 0.02, 0.9)])
JUMP = E.piecewise(ROWS, [100], PATHS)


class Optimist(jb.Rule):
    def score(self, node, key, turn):
        return node.mean + jnp.sqrt(jnp.log(turn.clock + 2) / (node.count + 0.5))


def assert_optimistic(shown, count, total, clock):
    means = total / np.where(count > 0, count, 1)
    scores = means + np.sqrt(np.log(clock + 2) / (count + 0.5))
    np.testing.assert_allclose(scores[shown], np.sort(scores)[::-1][: len(shown)], atol=1e-4)


def played(policy, env, horizon, seed=0):
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        run = eqx.filter_jit(lambda: jb.rollout(policy, env.instance(), seed, horizon=horizon))()
    return jax.tree.map(lambda x: np.asarray(x) if x.dtype.kind in "bif" else x, run)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "weight"),
    [
        (P.windowed(Optimist(), size=20), lambda age: 1.0 * (age < 20)),
        pytest.param(
            P.discounted(Optimist(), gamma=0.95), lambda age: 0.95**age, marks=pytest.mark.slow
        ),
    ],
    ids=["windowed", "discounted"],
)
def test_a_memory_counts_the_rounds_of_a_delayed_cascade(policy, weight):
    steps = played(policy, E.delayed(E.cascade(JUMP, 3), 2), 600)[1]  # the ring wraps around
    seen = steps.reward.cumsum(axis=1) == steps.reward
    for t, shown in enumerate(steps.action):
        known = max(t - 2, 0)
        weights, arms = weight(np.arange(known)[::-1]), steps.action[:known].ravel()
        count, total = (
            np.bincount(arms, (weights[:, None] * x[:known]).ravel(), 7)
            for x in (seen, steps.reward)
        )
        assert_optimistic(shown, count, total, weights.sum())
    misses = 1 - ROWS[1 * (np.arange(600) >= 100)]
    gaps = np.take_along_axis(misses, steps.action, 1).prod(1) - np.sort(misses)[:, :3].prod(1)
    np.testing.assert_allclose(steps.regret, gaps.cumsum(), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("local", [True, False])
def test_a_restart_counts_the_rounds_of_a_slate(local):
    options = {"warmup": 4, "epsilon": 0.11, "threshold": 3, "explore": 0}
    policy = P.restarting(Optimist(), detector="cusum", local=local, **options)
    steps = played(policy, E.slate(JUMP, 2), 300)[1]
    kept, sums, since, n_restarts = [[] for _ in range(7)], np.zeros((7, 2)), np.zeros(7), 0
    for t, (shown, paid) in enumerate(zip(steps.action, steps.reward, strict=True)):
        assert_optimistic(shown, *np.array([(len(x), sum(x)) for x in kept]).T, t - since)
        for place, (arm, reward) in enumerate(zip(shown, paid, strict=True)):
            kept[arm].append(reward)
            if len(kept[arm]) > 4:
                rise = reward - np.mean(kept[arm][:4])
                sums[arm] = np.maximum(sums[arm] + [rise - 0.11, -rise - 0.11], 0)
            if sums[arm].max() > 3:
                n_restarts += 1
                for lost in [arm] if local else range(7):
                    kept[lost], sums[lost] = [], 0
                    since[lost] = t + (local or place == 1)  # a later place is still remembered
    assert n_restarts >= 3


@pytest.mark.slow
def test_side_by_side_a_long_window_on_a_tree_plays_a_batched_cascade_as_the_plain_rule_does():
    env, plain = E.batched(E.cascade(JUMP, 2), 3), P.descend(Optimist())
    windows = jb.sweep(lambda size: P.windowed(plain, size=size), size=[15, 200])
    metrics = {"count": lambda arms: arms.count.sum()}
    result = jb.simulate(env, windows, horizon=200, seeds=8, pulls=True, metrics=metrics)
    short, long = final(result, "count")[0]
    assert (short >= 15).all() and (short <= 30).all() and (long > 200).all()
    steps, same = played(plain, env, 200, seed=5)[1], result.sel(size=200, seed=5).squeeze()
    seen = steps.reward.cumsum(axis=1) == steps.reward
    np.testing.assert_array_equal(same["pulls"], np.bincount(steps.action[seen], minlength=7))
    np.testing.assert_allclose(final(same), steps.regret[-1], rtol=1e-5)


@pytest.mark.slow
def test_a_slate_of_drifting_arms_meets_the_path_that_single_arms_do():
    env = E.drifting([0.2, 0.5, 0.8], step=0.05)
    means, every = [], played(P.oracle(), E.slate(env, 3), 300)[1]
    for size in 1, 2:  # the sum of the best means is what was paid, and the realized regret
        steps = played(P.oracle(), E.slate(env, size) if size > 1 else env, 300)[1]
        np.testing.assert_array_equal(steps.action.reshape(300, -1), every.action[:, :size])
        means.append(
            np.diff(steps.realized_regret, prepend=0) + steps.reward.reshape(300, -1).sum(1)
        )
        assert not steps.regret.any()
    best, second = means[0], means[1] - means[0]
    assert (best > second - 1e-4).all() and len(set(every.action[:, 0])) == 3
    np.testing.assert_allclose([best[0], second[0]], [0.8, 0.5], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("delay", [3, None])
def test_clipped_exp3_weighs_a_reward_by_the_clipped_chance_of_its_own_round(delay):
    env = E.bernoulli([0.9, 0.2, 0.4])
    policy = P.clipped(P.exp3(gamma=0.1), floor=0.2)
    state, steps = played(policy, env if delay is None else E.delayed(env, delay), 300)
    logits, chances = np.zeros(3), []
    for t in range(300):
        excess = np.maximum(0.9 * np.exp(logits) / np.exp(logits).sum() + 0.1 / 3 - 0.2, 0)
        chances.append(0.2 + 0.4 * excess / excess.sum())
        if (due := t - (delay or 0)) >= 0:
            arm = steps.action[due]
            logits[arm] += 0.1 * steps.reward[due] / chances[due][arm] / 3
    found = state.inner.arms.state[:3]
    np.testing.assert_allclose(found - found[0], logits - logits[0], atol=1e-3)
    assert min(chances[-1]) == 0.2


@pytest.mark.slow
def test_stopping_weighs_all_that_has_arrived_while_its_rule_forgets():
    env = E.delayed(E.with_features(E.bernoulli([0.2, 0.7]), np.eye(2)), 5)
    rule = P.discounted(Optimist(), gamma=0.8)
    steps = played(rule, env, 400, seed=3)[1]
    result = jb.identify(env, P.stopping(rule, delta=0.01), horizon=400, seeds=8).sel(seed=3)
    played_arm = steps.action[:, None] == np.arange(2)
    pulls, wins = played_arm.cumsum(axis=0), (played_arm * steps.reward[:, None]).cumsum(axis=0)

    def likelihood(wins, pulls):
        return sum(
            x * np.log(np.maximum(x, 1) / np.maximum(pulls, 1)) for x in (wins, pulls - wins)
        )

    evidence = likelihood(wins, pulls).sum(axis=1) - likelihood(wins.sum(1), pulls.sum(1))
    needed = 1 + np.argmax(evidence > np.log((np.log(np.arange(1, 401)) + 1) / 0.01))
    assert result["stopped_at"] == needed + 5 and result["correct"]


@pytest.mark.slow
def test_a_window_in_replay_holds_the_last_rows_that_were_kept():
    rng = np.random.default_rng(0)
    actions = rng.integers(3, size=2000)
    rewards = rng.random(2000) ** (1 + (actions + np.arange(2000) // 500) % 3)

    class Ordered(Optimist):  # with no ties, a plain loop makes the same choices
        def start(self, problem, key):
            return jb.random.uniform(key)

        def score(self, node, key, turn):
            return super().score(node, key, turn) + 0.01 * node.state

    policy = P.windowed(Ordered(), size=30)
    log = jb.files.read_log(pd.DataFrame({"action": actions, "reward": rewards}))
    result = jb.replay(log, policy, seeds=8, shuffle=False).sel(seed=0)
    agent, kept = jb.Agent(policy, E.bernoulli([0.5] * 3), horizon=1), []
    for row, arm in enumerate(actions):
        count, total = (np.bincount(actions[kept[-30:]], x, 3) for x in (None, rewards[kept[-30:]]))
        scores = total / np.maximum(count, 1) + np.sqrt(np.log(count.sum() + 2) / (count + 0.5))
        if arm == np.argmax(scores + 0.01 * np.asarray(agent.state.arms.state)[:3]):
            kept.append(row)
    assert result["matched"] == len(kept)
    np.testing.assert_allclose(result["value"], rewards[kept].mean(), rtol=1e-5)


@pytest.mark.slow
def test_an_agent_plays_a_delayed_cascade_with_features_as_the_simulator_does():
    env, policy = E.delayed(E.cascade(E.with_features(JUMP, THETA), 3), 2), P.logistic_ts()
    steps, agent = played(policy, env, 150, seed=4)[1], jb.Agent(policy, env, horizon=150, seed=4)
    for shown, paid in zip(steps.action, steps.reward, strict=True):
        assert agent.select() == list(shown)
        agent.update(paid)  # with zeros for the places after a click
    agent.select()
    for reward, words in [([1, 1], "its one click"), ([0.5], "one click"), ([], "1 to 3 places")]:
        with pytest.raises(ValueError, match=words):
            agent.update(reward)


def test_a_cascade_pays_clicks_whatever_range_its_arms_have():
    env = E.cascade(E.histograms([[1, 1], [1, 3]], values=[0.2, 0.6]), 2)
    assert list(env.instance().problem.reward_range) == [0, 1]


@pytest.mark.slow
def test_each_kind_of_policy_traces_inside_each_wrapper_on_late_and_featured_arms():
    arms = E.with_features(E.scrambled(LATENT, 0.5), lambda key: jb.random.normal(key, (7, 3)))
    env = E.batched(E.generated(lambda rng: E.delayed(arms, 2)), 3).instance()
    network = P.neural_linear(lambda key: eqx.nn.MLP(3, 1, 4, 1, key=key))
    inner = P.discounted(P.tsmax(), gamma=0.9), P.glr_kl_ucb(), P.exp3_s(), P.top_two_ts()
    wrappers = (
        lambda policy: P.stopping(P.clipped(policy, floor=0.1), delta=0.1),
        P.pseudo_reward_filter,
    )
    for wrap, policy in itertools.product(wrappers, (*inner, P.oful(), network)):
        with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
            _, steps = eqx.filter_eval_shape(jb.rollout, wrap(policy), env, 0, horizon=9)
        assert steps.action.shape == (9,)


def test_pairs_that_cannot_work_are_refused(refused):
    slate, late = E.slate(BERNOULLI, 2), E.delayed(BERNOULLI, 1)
    mixed = jb.sweep(lambda env: env, env={"one": BERNOULLI, "two": slate})
    places = jb.sweep(lambda place: E.slate(BERNOULLI, place), place=[1, 2])
    drawn = E.generated(lambda rng: E.delayed(E.drifting(rng.random(3), step=0.1), 1))
    for call, words in [
        (lambda: jb.simulate(slate, P.clipped(P.ts(), floor=0.1), horizon=9), "one arm a round"),
        (lambda: jb.simulate(slate, P.track_and_stop(delta=0.1), horizon=9), "one arm a round"),
        (lambda: jb.Agent(P.track_and_stop(delta=0.1), slate, horizon=9), "one arm a round"),
        (lambda: jb.identify(slate, P.ts(), horizon=9), "a slate or cascade shows several"),
        (lambda: jb.identify(late, P.successive_rejects(), horizon=9), "cannot be delayed"),
        (lambda: jb.identify(drawn, P.ts(), horizon=9), "fixed means"),
        (lambda: jb.analysis.operating_characteristics(JUMP, P.ts(), horizon=9), "fixed means"),
        (lambda: jb.trace(mixed, P.ts(), horizon=9), "both single arms and slates"),
        (lambda: jb.trace(places, P.ts(), horizon=9), "axis cannot be called 'place'"),
        (lambda: jb.simulate(slate, P.windowed(P.ts(), size=10**7), horizon=10**7), "float32"),
        (lambda: P.clipped(P.gradient_bandit(), floor=0.1), "their own probabilities"),
        (lambda: P.clipped(P.descend(P.exp3()), floor=0.1), "their own probabilities"),
        (lambda: P.clipped(P.explore_then_commit(), floor=0.1), "its count of pulls"),
        (lambda: P.stopping(P.sequential_halving(), delta=0.1), "stops already"),
        (lambda: P.discounted(P.oful(), gamma=0.9), "OFUL is not one"),
    ]:
        with refused(words):
            call()
