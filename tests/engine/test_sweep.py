"""Sweeps, the names of their axes, and axes that step together."""

import itertools
import re

import numpy as np
import pytest
from support import BERNOULLI, TWO_ARMS, assert_same_runs, simulation

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P
from jaxbandits.engine.sweep import zipped


def test_axes_of_one_name_align():
    env = jb.sweep(lambda size: E.bernoulli(np.linspace(0, 1, size)), size=[2, 5])
    policy = jb.sweep(lambda size: P.explore_then_commit(pulls=size), size=[5, 2])
    result = jb.simulate(env, policy, horizon=25, seeds=3, pulls=True)
    assert result["regret"].dims == ("policy", "size", "seed", "t")
    np.testing.assert_array_equal(result["pulls"].isel(arm=0, seed=0, policy=0), [2, 5])


def test_values_that_are_not_numbers_become_labels():
    assert jb.sweep(P.ts, prior=[(1, 1), (2, 3)]).axes == {"prior": ["(1, 1)", "(2, 3)"]}
    assert jb.sweep(E.bernoulli, means=np.full((2, 30), 0.5)).axes == {"means": ["#0", "#1"]}
    assert jb.sweep(P.ucb1, scale={"auto": None, "wide": 3}).axes == {"scale": ["auto", "wide"]}


@pytest.mark.parametrize(
    "name",
    ["a/b", "", ".", "a\0b", "\ud800", "__values__", "_nc4_non_coord_a", "quantile", "t"],
    ids=ascii,
)
def test_a_name_that_a_result_cannot_have_is_refused(name):
    with pytest.raises(ValueError, match=re.escape(f"cannot be called {name!r}")):
        jb.sweep(dict, **{name: [1, 2]})


@pytest.mark.parametrize("name", ["reward", "value", "mean", "a b", "a.b", "ε"])
def test_other_names_are_free(name):
    assert jb.sweep(dict, **{name: [1, 2]}).axes == {name: [1, 2]}


def test_zipped_arguments_step_together():
    grid = jb.sweep(dict, n=zipped(n=[10, 40], k=iter("ab")), gap=[1, 2], fixed=0)
    assert grid.axes == {"n": [10, 40], "gap": [1, 2]}
    assert grid.cells == [
        {"n": n, "k": k, "gap": gap, "fixed": 0}
        for n, k in [(10, "a"), (40, "b")]
        for gap in (1, 2)
    ]


def test_an_axis_with_a_name_of_its_own_lists_all_values():
    grid = jb.sweep(dict, size=zipped(n=[10, 10], k=[2, 5]))
    assert grid == ({"size": ["n=10, k=2", "n=10, k=5"]}, [{"n": 10, "k": 2}, {"n": 10, "k": 5}])


def test_mistakes_in_zipping_are_named():
    for words, call in {
        "n has 2, k has 1": lambda: zipped(n=[1, 2], k=[1]),
        "a list of values for k": lambda: zipped(n=[1, 2], k="ab"),
        "got none": zipped,
        "no values": lambda: jb.sweep(dict, n=zipped(n=[], k=[])),
        "k is zipped, and is given a second": lambda: jb.sweep(dict, n=zipped(n=[1], k=[1]), k=3),
        "1 twice. Give it a name": lambda: jb.sweep(dict, n=zipped(n=[1, 1], k=[1, 2])),
    }.items():
        with pytest.raises(ValueError, match=words):
            call()


def test_wrappers_take_sweeps():
    inside = P.descend(jb.sweep(P.ucb1, scale=[0.1, 1]), levels=1)
    outside = jb.sweep(lambda scale: P.uct(scale=scale, levels=1), scale=[0.1, 1])
    assert_same_runs(*(jb.simulate(BERNOULLI, x, horizon=30, seeds=2) for x in (inside, outside)))


REFUSED = {
    "at gap=0.9: gap must be in": lambda: jb.sweep(E.strong_dominance, gap=[0.1, 0.9]),
    "the value 1 twice": lambda: jb.sweep(P.ucb1, scale=[1, 1]),
    "cannot be called 'seed'": lambda: jb.sweep(lambda seed: TWO_ARMS, seed=[1]),
    "axis x with different values": simulation(
        jb.sweep(lambda x: TWO_ARMS, x=[1]), jb.sweep(lambda x: P.ts(), x=[2])
    ),
    "1,000,000,000,000 cells": lambda: jb.sweep(
        E.strong_dominance, n_arms=range(10**6), gap=range(10**6)
    ),
    "cannot be called 'reward' here": lambda: jb.trace(
        jb.sweep(lambda reward: TWO_ARMS, reward=[1]), P.ts(), horizon=5
    ),
}


@pytest.mark.parametrize("words", REFUSED)
def test_bad_input_is_refused_by_name(words, refused):
    with refused(words):
        REFUSED[words]()


@pytest.mark.parametrize("axis", [lambda x: x, lambda x: jb.zipped(scale=x)])
def test_an_endless_axis_is_refused(axis, refused):
    with refused("more than 100,000 values"):
        jb.sweep(P.ucb1, scale=axis(itertools.count()))


class Counting(jb.Rule):
    until: int

    def score(self, node, key, turn):
        return node.count < self.until


@pytest.mark.parametrize(
    "large", [3 * 10**9, -(10**30), np.int64(2**31), np.array([1, 2**32], np.uint64)]
)
def test_a_whole_number_that_would_wrap_is_refused_by_its_field(large, refused):
    env, grid = jb.envs.bernoulli([0.2, 0.8]), jb.sweep(Counting, until={"a": 10**9, "b": large})
    calls = [
        lambda: jb.simulate(env, grid, horizon=9),
        lambda: jb.Agent(Counting(large), env, horizon=9),
        lambda: jb.rollout(Counting(large), env.instance(), 0, horizon=9),
    ]
    for call in calls:
        with refused("Counting.until holds -?[0-9,]+, which does not fit"):
            call()
