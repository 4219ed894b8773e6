"""The generators of clustered arms."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.cluster.vq import kmeans2
from support import MEANS, groups

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P
from jaxbandits.core.instance import row
from jaxbandits.envs.clustered import kmeans


@pytest.mark.parametrize("seed", range(5))
def test_strong_dominance(seed):
    arms, clusters, dominant = jb.analysis.diagnose(
        E.strong_dominance(30, 12, 5, 0.2, 0.15), seed=seed
    )
    best = clusters["best"].idxmax()
    np.testing.assert_allclose(clusters.loc[best, ["size", "best", "worst"]], [5, 0.6, 0.4])
    others = clusters.drop(best)
    assert dominant and len(arms) == 30 and len(others) == 11
    np.testing.assert_allclose(others[["best", "gap"]], [[0.25, 0.15]] * 11)
    np.testing.assert_allclose(others["worst"], np.where(others["size"] > 1, 0.15, 0.25))


def test_sorted_tree_halves_with_the_odd_arm_in_the_better_half():
    instance = E.sorted_tree(11, 2).instance(3)
    ranks = np.argsort(np.argsort(-instance.means))
    found = sorted(sorted(ranks[arms]) for arms in groups(instance.problem.tree, 2))
    assert found == [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9, 10]]
    assert (
        stats.kstest(E.sorted_tree(5000, 0).instance().means, "uniform", (0.1, 0.7)).pvalue > 1e-4
    )


def test_kmeans_takes_scipys_steps():
    rng = np.random.default_rng(0)
    points, starts = np.sort(rng.integers(kmeans.GRID, size=(2, 300))), np.array([0, 120, 300])
    sizes = np.diff(starts, append=600)
    picks = np.array(
        [
            start + rng.choice(size, 6, replace=False)
            for start, size in zip(starts, sizes, strict=True)
        ]
    )
    expected = []
    for start, size, first in zip(starts, sizes, picks, strict=True):
        labels = kmeans2(
            points.flat[start : start + size] * 1.0,
            points.flat[first] * 1.0,
            iter=30,
            minit="matrix",
        )[1]
        expected += list(start + 1 + np.flatnonzero(np.diff(labels)))
    assert list(kmeans.cuts(points, starts, sizes, picks)) == expected


def test_sine_kmeans_splits_small_groups_into_single_arms():
    instance = E.sine_kmeans(200, 6, 3).instance()
    tree = instance.problem.tree
    splits = (tree.level < 3) & (tree.size > 1)
    assert tree.extent.depth == 3 and (tree.n_children <= 6).all()
    assert (small := splits & (tree.size <= 6)).any() and (
        tree.n_children[small] == tree.size[small]
    ).all()
    x = np.random.default_rng(0).random(20_000)
    assert stats.ks_2samp(instance.means, (np.sin(13 * x) * np.sin(27 * x) + 1) / 2).pvalue > 1e-4


def test_linear_clusters():
    instance = E.linear_clusters(3000, 100, 0.25, dim=4).instance()
    by_cluster = pd.DataFrame(instance.arms.theta.T).groupby(instance.clusters)
    assert by_cluster.std().mean().mean() == pytest.approx(0.25, rel=0.05)
    assert by_cluster.mean().std().mean() == pytest.approx(1, rel=0.15)
    assert E.linear_clusters(20, 20, 0.1).instance().clusters.max() < 19  # empty ones are dropped
    run = jb.trace(E.linear_clusters(5, 2, 0.5), P.uniform(), horizon=3000)
    means = (
        E.linear_clusters(5, 2, 0.5).instance().arms.theta[:, run["action"]] * run["context"].values
    ).sum(axis=0)
    assert stats.kstest(run["reward"] / (2 * means), "uniform").pvalue > 1e-4
    assert stats.kstest(run["context"].values.ravel(), "norm").pvalue > 1e-4


GENERATORS = [
    E.strong_dominance(12, 3, 4),
    E.sorted_tree(12, 2),
    E.sine_kmeans(12, 3, 2),
    E.scrambled(E.sorted_tree(12, 1), 0.5),
]


@pytest.mark.parametrize("env", GENERATORS)
def test_position_says_nothing(env):
    drawn = env._draw(np.arange(6000))
    assert stats.chisquare(np.bincount(drawn.arms.means.argmax(axis=1))).pvalue > 1e-4


@pytest.mark.parametrize("env", [*GENERATORS, E.linear_clusters(12, 5, 0.1)])
def test_an_instance_depends_on_its_seed_alone(env):
    alone, among = env.instance(2**40), row(env._draw(np.array([5, 2**40, 0])), 1)
    for ours, theirs in zip(jax.tree.leaves(alone), jax.tree.leaves(among), strict=True):
        real = (..., slice(min(ours.shape[-1], theirs.shape[-1]))) if ours.ndim else ()
        np.testing.assert_array_equal(ours[real], theirs[real])


def test_clusters_from_features():
    features = [[0, 0], [0, 0.1], [0, 5], [0, 5.1], [90, 0], [90, 0], [90, 0]]
    paths = E.clusters_from_features(features, 2, levels=2)
    tree = E.bernoulli(MEANS, paths).instance().problem.tree
    assert groups(tree, 1) == [[0, 1, 2, 3], [4, 5, 6]] and groups(tree, 2) == [
        [0, 1],
        [2, 3],
        [4, 5, 6],
    ]


REFUSED = {
    "more clusters than arms": lambda: E.sine_kmeans(5, 6),
    "cannot make 9 other clusters": lambda: E.strong_dominance(15),
    "means fall below 0": lambda: E.strong_dominance(width=0.3, gap=0.3),
    "n_arms must be at most 10,000,000": lambda: E.sorted_tree(10**9, 1),
}


@pytest.mark.parametrize("words", REFUSED)
def test_bad_input_is_refused_by_name(words, refused):
    with refused(words):
        REFUSED[words]()
