"""Environments: the papers' generators, and arms from your own numbers."""

from .changing import drifting, piecewise
from .clustered.features import clusters_from_features
from .clustered.hierarchical import hierarchical
from .clustered.synthetic import linear_clusters, sine_kmeans, sorted_tree, strong_dominance
from .custom import custom, stateful
from .fixed import (
    bernoulli,
    classification,
    gaussian,
    histograms,
    latent,
    linear,
    reward_matrix,
)
from .own import of
from .shared import shared_linear, shared_logistic, wheel, with_features
from .wrappers.derived import generated, scrambled
from .wrappers.late import batched, delayed
from .wrappers.slates import cascade, slate

__all__ = [
    "batched",
    "bernoulli",
    "cascade",
    "classification",
    "clusters_from_features",
    "custom",
    "delayed",
    "drifting",
    "gaussian",
    "generated",
    "hierarchical",
    "histograms",
    "latent",
    "linear",
    "linear_clusters",
    "of",
    "piecewise",
    "reward_matrix",
    "scrambled",
    "shared_linear",
    "shared_logistic",
    "sine_kmeans",
    "slate",
    "sorted_tree",
    "stateful",
    "strong_dominance",
    "wheel",
    "with_features",
]
