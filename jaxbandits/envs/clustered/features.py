"""Cluster labels from the features of arms."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from ...core import checks


def clusters_from_features(
    features: ArrayLike, n_clusters: int, *, levels: int = 1, seed: int = 0
) -> np.ndarray:
    """Make labels of the shape (arms, levels), by k-means and again inside each cluster.

    Features are used as given, so scale them first. A group with at most `n_clusters` distinct
    rows splits into those.

    Examples:
        >>> labels = jb.envs.clusters_from_features([0.1, 0.2, 5.0, 5.1], 2)[:, 0]
        >>> bool(labels[0] == labels[1] != labels[2])
        True
    """
    from scipy.cluster.vq import kmeans2  # slow to import, and needed only here

    points = checks.array("features", features, 1 if np.ndim(features) == 1 else 2)
    points = points.reshape(len(points), -1)
    if (n_clusters := checks.integer("n_clusters", n_clusters)) > len(points):
        raise ValueError(f"there are more clusters than arms: {n_clusters} for {len(points)}")
    rng = np.random.default_rng(checks.integer("seed", seed, low=0))
    paths = np.zeros((len(points), checks.integer("levels", levels, high=checks.MAX_DEPTH)), int)

    def split(arms: np.ndarray, level: int) -> None:
        distinct, labels = np.unique(points[arms], axis=0, return_inverse=True)
        if len(distinct) > n_clusters:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "One of the clusters is empty")  # it is dropped
                labels = kmeans2(points[arms], n_clusters, iter=30, minit="++", seed=rng)[1]
        paths[arms, level] = labels
        if level + 1 < paths.shape[1] and len(distinct) > 1:
            for label in np.unique(labels):
                split(arms[labels == label], level + 1)

    split(np.arange(len(points)), 0)
    return paths
