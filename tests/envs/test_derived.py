"""Environments that are generated for each seed, or scrambled."""

import functools
import json

import jax.numpy as jnp
import numpy as np
import pytest
from support import MEANS, PATHS, TWO_ARMS, simulation

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P


@pytest.mark.slow
def test_generated_environments_are_fresh_for_each_seed_and_drawn_once_for_all_policies():
    made = []

    def make(rng):
        made.append(rng)
        return E.bernoulli(rng.random(6), rng.integers(4, size=6))

    env, chosen = E.generated(make), {"oracle": P.oracle(), "TSC": P.tsc(), "TS": P.ts()}
    result = jb.simulate(env, chosen, horizon=10, seeds=40, pulls=True)
    assert len(made) == 2 + 2 + 40  # for its size, for the checks, and for the runs
    best = [np.random.default_rng(seed).random(6).argmax() for seed in range(40)]
    np.testing.assert_array_equal(result["pulls"].sel(policy="oracle").argmax("arm"), best)


def test_each_generated_instance_is_checked(refused):
    env = E.generated(lambda rng: E.latent([1], [[0], [2 if rng.random() > 0.9 else 1]]))
    with refused(r"with seed \d+.*rewards in \[0, 1\]"):
        jb.simulate(env, P.ts(), horizon=5)


def test_scrambling_moves_its_share_of_the_labels():
    env = E.bernoulli(np.linspace(0, 1, 1000), np.arange(1000) // 10)
    before = env.instance().clusters
    for share in (0, 0.3, 1):
        after = E.scrambled(env, share).instance(4).clusters
        assert share - 0.03 <= (after != before).mean() <= share
        np.testing.assert_array_equal(np.sort(after), before)


@pytest.mark.slow
def test_a_scrambled_tree_plays_like_one_built_from_its_labels():
    env = E.scrambled(E.bernoulli(MEANS, PATHS), 1)
    run = jb.trace(env, P.ucbc(), horizon=3, seed=1)
    assert sorted(env.instance(1).clusters[run["action"]]) == [0, 1, 2]


def scaled(scale, key, arm, mean):
    return scale * mean


@pytest.mark.slow
@pytest.mark.parametrize(
    "reward",
    [
        lambda scale: lambda key, arm, mean: scale * mean,
        lambda scale: functools.partial(scaled, scale),
    ],
    ids=["closure", "partial"],
)
def test_generated_takes_functions_made_for_each_seed(reward):
    def make(rng):
        return E.custom([1.0, 1.0], reward(rng.random()), reward_range=(0, 1))

    result = jb.simulate(E.generated(make), P.uniform(), horizon=1, seeds=3, pulls=True)
    expected = [np.random.default_rng(seed).random() for seed in range(3)]
    np.testing.assert_allclose(result["totals"].sum("arm")[0], expected, rtol=1e-6)


def test_generated_refuses_functions_that_differ_in_more_than_numbers(refused):
    def make(rng):
        shape = jnp.sin if rng.random() < 0.6 else jnp.cos
        return E.custom([1.0, 1.0], lambda key, arm, mean: shape(mean), reward_range=(0, 1))

    with refused("differs from the others in its kind, size or functions"):
        jb.simulate(E.generated(make), P.uniform(), horizon=1, seeds=3)


@pytest.mark.slow
def test_changes_survive_generated_unless_they_differ_by_seed():
    def world(changes):
        return E.generated(lambda rng: E.slate(E.piecewise(rng.random((2, 3)), changes(rng)), 2))

    for changes, marked in (lambda rng: [7], [7]), (lambda rng: [rng.integers(1, 3)], None):
        run = jb.trace(E.delayed(world(changes), 1), P.oracle(), horizon=12)
        assert json.loads(run.attrs.get("changes", "null")) == marked and not run["regret"].any()


REFUSED = {
    "no labels to scramble": simulation(E.scrambled(TWO_ARMS, 0.5)),
}


@pytest.mark.parametrize("words", REFUSED)
def test_bad_input_is_refused_by_name(words, refused):
    with refused(words):
        REFUSED[words]()
