"""Pulls by cluster, and the rate of the best arm."""

import made_up
import numpy as np
import xarray as xr
from support import BERNOULLI

from jaxbandits import analysis
from jaxbandits import envs as E


def test_pulls_by_cluster_follow_each_seeds_labels(result):
    run = {"policy": "TSC", "share": 1, "scale": 1, "seed": 4}
    labels = E.scrambled(BERNOULLI, 1).instance(4).clusters
    by_cluster = analysis.cluster_pulls(result)
    assert list(by_cluster.cluster.values) == ["a", "b", "arm 4"]
    np.testing.assert_array_equal(
        by_cluster.sel(run), np.bincount(labels, result["pulls"].sel(run))
    )


def test_best_arm_rate_averages_to_the_share_of_pulls(result):
    np.testing.assert_allclose(
        analysis.best_arm_rate(result).mean("t"), result["pulls"].sel(arm=2) / 300
    )


def with_pulls(policy, seeds, best_pulls, pulls, cluster):
    one = xr.Dataset(
        {
            "best_pulls": ("t", list(best_pulls.values())),
            "pulls": ("arm", pulls),
            "cluster": ("arm", cluster),
        },
        {"t": list(best_pulls), "arm": range(len(pulls))},
    )
    return one.expand_dims(policy=[policy], seed=seeds)


def test_pulls_are_those_of_the_runs_that_exist():
    both = made_up.joined(
        with_pulls("A", [0], {10: 5, 30: 20}, [4, 6, 20], [0, 0, 1]),
        with_pulls("B", [0, 1], {20: 2, 30: 12}, [18, 12], [1, 0]),
    )
    np.testing.assert_array_equal(
        analysis.cluster_pulls(both), [[[10, 20], [np.nan] * 2], [[12, 18], [12, 18]]]
    )
    np.testing.assert_allclose(
        analysis.best_arm_rate(both).sel(seed=0), [[0.5, np.nan, 0.75], [np.nan, 0.1, 1]]
    )
    assert list(analysis.summary(both, y="best_arm_rate")["seeds"]) == [1, 2]
