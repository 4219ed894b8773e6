"""Regret, counts, totals and metrics, as a run records them."""

import functools

import jax.numpy as jnp
import numpy as np
import pytest
from support import BERNOULLI, MEANS, PATHS, final

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P


def sums(run, values, n_arms=7):
    """By arm and round, so far."""
    return np.cumsum((run["action"].values == np.arange(n_arms)[:, None]) * values, axis=1)


@pytest.mark.slow
def test_metrics_and_totals_are_those_of_the_trace():
    env = E.bernoulli(MEANS, PATHS, names=list("abcdefg"))
    chosen = {"flat": P.ts(), "tree": P.hts(), "none": P.uniform()}
    own = {"total": lambda node: node.total, "most": lambda node: node.count.max()}
    metrics = {"flat": own, "tree": own}
    result = jb.simulate(
        env, chosen, horizon=70, seeds=8, record=[1, 16, 17, 33], pulls=True, metrics=metrics
    )
    assert result["total"].dims == ("policy", "seed", "arm", "t") and result.arm[0] == "a"
    assert result["total"].sel(policy="none").isnull().all()
    runs = jb.trace(env, chosen, horizon=70, seed=5)
    for name in metrics:
        run, kept = runs.sel(policy=name), result.sel(policy=name, seed=5)
        np.testing.assert_array_equal(kept["total"], sums(run, run["reward"].values)[:, kept.t - 1])
        np.testing.assert_array_equal(kept["most"], sums(run, 1).max(axis=0)[kept.t - 1])
        np.testing.assert_array_equal(kept["totals"], kept["total"].sel(t=70))


@pytest.mark.slow
def test_a_metric_never_sees_padding_and_survives_a_folder(tmp_path, batches):
    env = jb.sweep(lambda size: E.bernoulli([0.5] * size), size=[2, 3])
    metrics = {"least": lambda node: node.count.min(), "count": lambda node: node.count}
    run = functools.partial(jb.simulate, horizon=6, seeds=1, record=1, metrics=metrics)
    result = run(env, P.explore_then_commit(), folder=tmp_path)
    np.testing.assert_array_equal(result["least"].squeeze(), [3, 2])
    np.testing.assert_array_equal(result["count"].squeeze(), [[3, 3, np.nan], [2, 2, 2]])
    batches.clear()
    assert result.equals(run(env, P.explore_then_commit(), folder=tmp_path)) and not batches


@pytest.mark.parametrize(
    "metrics, words",
    [
        ({"regret": jnp.sum}, "cannot be called 'regret'"),
        ({"a/b": jnp.sum}, "no slash"),
        ({"m": 3}, "must be a function"),
        ({"ST": {"m": jnp.sum}}, "unknown policy in metrics 'ST'"),
        ({"m": lambda node: node}, "'TS'.*'m' must give a number or an array"),
        ({"m": lambda node: node.men}, "'TS'.*'m' fails on its state"),
    ],
)
def test_a_bad_metric_is_refused(metrics, words, refused):
    with refused(words):
        jb.simulate(BERNOULLI, {"TS": P.ts()}, horizon=5, metrics=metrics)


def first_arm(state, key, obs):
    return state, 0


FIRST_ARM = (lambda problem: None, first_arm)


@pytest.mark.slow
def test_regret_never_falls():
    chosen = {"worse": FIRST_ARM, "oracle": P.oracle(), "TS": P.ts()}
    regret = jb.simulate(jb.envs.bernoulli([0.2, 0.8]), chosen, horizon=100)["regret"]
    np.testing.assert_allclose(regret.sel(policy="worse", t=100), 60, rtol=1e-6)
    assert (regret.sel(policy="oracle") == 0).all() and (regret.diff("t") >= 0).all()


def test_a_long_sum_does_not_drift():
    result = jb.simulate(jb.envs.bernoulli([0.4, 0.5]), FIRST_ARM, horizon=10**6, seeds=1)
    assert final(result).item() == pytest.approx(100_000, rel=1e-7)


class Counting(jb.Rule):
    """NaN, and so an error, if its statistics fall behind the clock."""

    def score(self, node, key, turn):
        right = (node.count == turn.clock) & (
            jnp.abs(node.total - 0.3 * turn.clock) <= 1e-6 * turn.clock
        )
        return jnp.where(right, 0, jnp.nan)


@pytest.mark.slow
def test_counts_rise_past_two_to_the_24():
    horizon = 2**24 + 100_001
    result = jb.simulate(
        jb.envs.latent([1], [[0.3]]), Counting(), horizon=horizon, seeds=1, pulls=True
    )
    assert result["pulls"].item() == final(result, "best_pulls").item() == horizon


@pytest.mark.slow
def test_recorded_rounds_are_those_of_the_full_trace():
    full = jb.trace(BERNOULLI, P.hts(), horizon=333, seed=5)
    result = jb.simulate(
        BERNOULLI, P.hts(), horizon=333, seeds=[5], record=[64, 1, 65, 128, 64], pulls=True
    ).squeeze()
    assert list(result.t) == [1, 64, 65, 128, 333]
    np.testing.assert_array_equal(result["regret"], full["regret"].sel(t=result.t))
    np.testing.assert_array_equal(result["pulls"], np.bincount(full["action"], minlength=7))
    np.testing.assert_array_equal(
        result["best_pulls"], (full["action"] == 2).cumsum().sel(t=result.t)
    )
