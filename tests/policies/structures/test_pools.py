"""Scoring once for each pool of equal arms changes no distribution."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import final, z_score

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P
from jaxbandits.loop.actor import Actor


class OwnThompson(jb.Rule):
    def score(self, node, key, turn):
        return jb.random.beta(key, 1 + node.total, 1 + node.count - node.total)


class Negated(OwnThompson):
    def score(self, node, key, turn):
        return -super().score(node, key, turn)


class ByClock(jb.Rule):
    def score(self, node, key, turn):
        return jb.random.beta_logit(key, 1 + node.total, 1 + turn.clock)


def test_only_scores_that_allow_it_are_pooled():
    problem = Actor.on(P.ts(), E.bernoulli(np.zeros(3000)).instance()).problem
    for rule in (P.ts(), OwnThompson(), P.ucb1(), P.epsilon_greedy()):
        assert jax.eval_shape(rule.init, problem).pools is not None
    for rule in (P.ts(exact=True), Negated(), ByClock(), P.gaussian_ts(), P.imed()):
        assert jax.eval_shape(rule.init, problem).pools is None


def choices(rule, pulls, n_arms, n_draws):
    """How often each arm is chosen, after these (arm, reward) pulls."""
    env = E.bernoulli(np.zeros(n_arms))
    agent = jb.Agent(rule, env, horizon=10**6)
    for arm, reward in pulls:
        agent.update(reward, action=arm)
    problem = jax.tree.map(
        jnp.asarray, Actor.on(rule, env.instance()._with(_form="single")).problem
    )
    obs = jb.Obs(jnp.int32(len(pulls)), None, None, problem)
    choose = lambda key: rule.select(agent.state, key, obs)[1]  # noqa: E731
    keys = jax.random.split(jax.random.key(1), n_draws)
    return np.bincount(jax.lax.map(choose, keys, batch_size=500), minlength=n_arms)


@pytest.mark.slow
@pytest.mark.parametrize("rule", [P.ts(), OwnThompson()], ids=["built in", "own"])
def test_each_arm_is_chosen_with_its_exact_probability(rule):
    """Arms in pools large and small, one that has outgrown them, and one with a fraction."""
    histories = [[1]] * 40 + [[0]] * 60 + [[1, 0]] * 30 + [[1] * 5] * 3 + [[1] * 30, [1, 0.5, 1]]
    order = np.random.default_rng(0).permutation(600)
    pulls = [(order[i], h[t]) for t in range(30) for i, h in enumerate(histories) if t < len(h)]
    histories += [[]] * (600 - len(histories))
    a, b = np.array([[1 + sum(h), 1 + len(h) - sum(h)] for h in histories]).T
    x = 1 - np.geomspace(1e-9, 0.1, 4000)[::-1, None]
    log_cdf = stats.beta.logcdf(x, a, b)
    density = stats.beta.pdf(x, a, b) * np.exp(log_cdf.sum(axis=1, keepdims=True) - log_cdf)
    chances = np.trapezoid(density, x, axis=0)
    seen = choices(rule, pulls, 600, 100_000)[order]
    likely = chances * 100_000 > 5
    expected = chances[likely] / chances[likely].sum() * seen[likely].sum()
    assert stats.chisquare(seen[likely], expected).pvalue > 1e-4
    rare = 100_000 * chances[~likely].sum()
    assert abs(seen[~likely].sum() - rare) < 4 * np.sqrt(rare)


@pytest.mark.slow
def test_ties_are_even_among_arms_whatever_their_pools():
    """All of these have a mean of 1: 30 in one pool, 3 in another, and 2 outside any."""
    pulls = [(arm, 1) for arm in [*range(35), *range(30, 35), *[33, 34] * 10]]

    class Greedy(jb.Rule):
        def score(self, node, key, turn):
            return node.mean

    seen = choices(Greedy(), pulls, 2100, 35_000)
    assert not seen[35:].any() and stats.chisquare(seen[:35]).pvalue > 1e-4


def test_ucb_sweeps_many_arms_and_then_keeps_to_its_index():
    run = jb.trace(E.bernoulli(np.linspace(0, 1, 2100)), P.ucb1(scale=0.1), horizon=12_000)
    count, total = np.zeros((2, 2100))
    for t, (arm, reward) in enumerate(zip(run["action"].values, run["reward"].values, strict=True)):
        with np.errstate(all="ignore"):
            index = np.where(count, (total + 0.1 * np.sqrt(2 * np.log(t) * count)) / count, np.inf)
        assert index[arm] >= index.max() - 1e-6
        count[arm], total[arm] = count[arm] + 1, total[arm] + reward
    assert count.max() > 8


def numpy_thompson(means, clusters, horizon, n_runs):
    rng, runs = np.random.default_rng(0), np.arange(n_runs)
    arms, tops = np.ones((2, n_runs, len(means))), np.ones((2, n_runs, clusters.max() + 1))
    regret = np.zeros(n_runs)
    for _ in range(horizon):
        top = rng.beta(*tops).argmax(axis=1)
        arm = np.where(clusters == top[:, None], rng.beta(*arms), -1).argmax(axis=1)
        lost = (rng.random(n_runs) >= means[arm]).astype(int)
        arms[lost, runs, arm] += 1
        tops[lost, runs, top] += 1
        regret += means.max() - means[arm]
    return regret


@pytest.mark.slow
def test_a_tree_with_a_large_and_a_small_cluster_has_the_regret_of_a_numpy_loop():
    clusters = np.random.default_rng(0).permutation(540) < 20
    means = np.where(clusters, 0.1, np.linspace(0, 1, 540))
    result = jb.simulate(E.bernoulli(means, clusters), P.tsc(), horizon=1200, seeds=400)
    assert abs(z_score(final(result), numpy_thompson(means, clusters.astype(int), 1200, 40))) < 4


@pytest.mark.slow
def test_whole_runs_are_distributed_as_those_of_the_exact_sampler():
    chosen = {"pooled": P.ts(), "exact": P.ts(exact=True)}
    env = E.bernoulli(np.linspace(0, 1, 520) ** 3)
    pooled, exact = final(jb.simulate(env, chosen, horizon=1000, seeds=60)).values
    assert abs(z_score(pooled, exact)) < 4 and stats.ks_2samp(pooled, exact).pvalue > 1e-4


@pytest.mark.slow
def test_a_pooled_run_is_the_same_alone_padded_and_in_rollout():
    env = jb.sweep(lambda size: E.bernoulli(np.linspace(0, 1, size)), size=[300, 600, 2000])
    among = jb.trace(env, P.ts(), horizon=900, seed=3)["action"]
    for place in (0, 1):
        steps = jb.rollout(P.ts(), env.cells[place].instance(), 3, horizon=900)[1]
        np.testing.assert_array_equal(among[place], steps.action)
