"""Descending a tree of clusters."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import acceptable, histories, ucb
from support import final, simulation

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P


class Counted(jb.Rule):
    def score(self, node, key, turn):
        return node.count


@pytest.mark.slow
def test_a_summary_keeps_a_count_that_is_not_whole():
    """Truncated, both clusters would stay level at 0, and be played at random."""
    policy = P.descend(Counted(), summary=lambda cluster, _: jb.Node(cluster.count / 64, 0.0))
    run = jb.trace(E.bernoulli([0.5, 0.5], [0, 1]), policy, horizon=40)
    assert len(np.unique(run["action"])) == 1


@pytest.mark.slow
@settings(max_examples=6)
@given(
    st.lists(
        st.lists(st.lists(st.integers(0, 3), max_size=3), min_size=2, max_size=40).filter(any),
        min_size=2,
        max_size=3,
    ),
    st.integers(0, 2**62),
)
def test_a_sweep_of_random_ragged_trees_plays_each_by_its_own_rule(trees, seed):
    def make(place):
        return E.bernoulli(np.random.default_rng(place).random(len(trees[place])), trees[place])

    runs = jb.trace(jb.sweep(make, place=range(len(trees))), P.uct(), horizon=50, seed=seed)
    for place, paths in enumerate(trees):
        for seen, context, action in histories(runs.sel(place=place), len(paths)):
            assert action in acceptable(ucb(), seen, paths, context, 1e-5)


@pytest.mark.slow
def test_levels_cut_a_tree_as_a_shallower_one():
    deep = jb.simulate(
        E.sorted_tree(30, 4), {"0": P.hts(levels=0), "1": P.tsc()}, horizon=2000, seeds=300
    )
    shallow = jb.simulate(
        jb.sweep(E.sorted_tree, n_arms=30, levels=[0, 1]), P.hts(), horizon=2000, seeds=300
    )
    np.testing.assert_array_equal(final(deep)[0], final(shallow)[0, 0])
    gaps = final(deep)[1].values - final(shallow)[0, 1].values
    assert abs(gaps.mean()) < 4 * gaps.std() / np.sqrt(300)


REFUSED = {
    "'mine' cannot run: it needs clusters": simulation(policy=P.tsc()),
    "'mine' at levels=0 cannot run: it needs clusters": simulation(
        jb.sweep(E.sorted_tree, n_arms=8, levels=[1, 0]), P.ucbc()
    ),
    "Oracle is not one": lambda: P.descend(P.oracle()),
    "Exp3 learns over siblings": lambda: P.descend(P.exp3(), summary=lambda cluster, _: cluster),
}


@pytest.mark.parametrize("words", REFUSED)
def test_bad_input_is_refused_by_name(words, refused):
    with refused(words):
        REFUSED[words]()
