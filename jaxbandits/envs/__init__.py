"""Environments: the papers' generators, and arms from your own numbers."""

from typing import TYPE_CHECKING

from ..core.lazy import import_on_first_use

if TYPE_CHECKING:
    from .changing import drifting, piecewise
    from .clustered.features import clusters_from_features
    from .clustered.synthetic import (
        hierarchical,
        linear_clusters,
        sine_kmeans,
        sorted_tree,
        strong_dominance,
    )
    from .continuous import function
    from .custom import custom, of, stateful
    from .fixed import (
        bernoulli,
        classification,
        gaussian,
        histograms,
        latent,
        linear,
        reward_matrix,
    )
    from .games.budget import budgeted
    from .games.dueling import duels
    from .games.given import sequence
    from .games.multiplayer import players
    from .games.sleep import sleeping
    from .shared import shared_linear, shared_logistic, wheel, with_features
    from .wrappers.delays import batched, delayed
    from .wrappers.derived import generated, scrambled
    from .wrappers.side_observations import side_observations
    from .wrappers.slates import cascade, slate

__all__ = [
    "batched",
    "bernoulli",
    "budgeted",
    "cascade",
    "classification",
    "clusters_from_features",
    "custom",
    "delayed",
    "drifting",
    "duels",
    "function",
    "gaussian",
    "generated",
    "hierarchical",
    "histograms",
    "latent",
    "linear",
    "linear_clusters",
    "of",
    "piecewise",
    "players",
    "reward_matrix",
    "scrambled",
    "sequence",
    "shared_linear",
    "shared_logistic",
    "side_observations",
    "sine_kmeans",
    "slate",
    "sleeping",
    "sorted_tree",
    "stateful",
    "strong_dominance",
    "wheel",
    "with_features",
]

import_on_first_use(__name__)
