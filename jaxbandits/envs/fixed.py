"""Environments from the user's own numbers, which are the same for every seed.

Those that take `clusters` want a label for each arm, or a path of labels from coarse to fine.
Paths may differ in length, and None ends one.
"""

import math
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core import checks
from ..core import labels as labelling
from ..core.arms import Arms
from ..core.instance import Environment, Instance, Names
from ..core.problem import Problem
from ..core.stored_names import stored_as
from ..core.tree import build
from . import arms as kinds

UNBOUNDED = (-math.inf, math.inf)


@stored_as("Fixed")
class Fixed(Environment):
    settings: dict[str, Any]  # as given, to say what was simulated
    drawn: Instance = eqx.field(repr=False)
    names: Names = eqx.field(static=True, repr=False)

    def _draw(self, seeds: np.ndarray) -> Instance:
        return self.drawn

    def _size(self) -> int:
        return self.drawn.problem.n_arms

    def _has_equal_best(self) -> bool:
        means = self.drawn.arms.fixed_means()
        return means is not None and (means == means.max()).sum() > 1

    def _names(self) -> Names:
        return self.names


def problem_of(n_arms: int, reward_range: Sequence[float], **more: Any) -> Problem:
    """Make a problem in one row, which a batch of seeds shares."""
    arrays: Any = np.ones((1, n_arms), bool), np.array([n_arms]), np.array([reward_range], float)
    return Problem(*arrays, **more)


def fixed(
    settings: dict[str, Any],
    arms: Arms,
    n_arms: int,
    reward_range: Sequence[float],
    clusters: Any,
    names: Any,
    **more: Any,
) -> Environment:
    checks.integer("the number of arms", n_arms, high=checks.MAX_ARMS)
    names, tree, paths, cluster_names = labelling.arm_names(names, n_arms), None, None, None
    if clusters is not None:
        paths, top_labels = labelling.paths_of(clusters, n_arms)
        tree = build(paths[:, None])
        firsts = np.unique(tree.top_clusters(), return_index=True)[1]
        cluster_names = tuple(
            str(top_labels[arm]) if paths[0, arm] >= 0 else names[arm] if names else f"arm {arm}"
            for arm in firsts
        )
    arms = jax.tree.map(lambda x: np.asarray(x)[None], arms)
    instance = Instance(problem_of(n_arms, reward_range, tree=tree, **more), arms)
    return Fixed(settings | {"clusters": paths}, instance, Names(names, cluster_names))


def bernoulli(means: ArrayLike, clusters: Any = None, *, names: Any = None) -> Environment:
    """Make arms that pay 1 with the given probabilities, and otherwise 0.

    Examples:
        >>> jb.envs.bernoulli([0.3, 0.5, 0.6], clusters=["a", "b", "b"]).instance().clusters
        array([0, 1, 1], dtype=int32)
    """
    means = checks.array("means", means, 1)
    checks.everywhere("means", means, (means >= 0) & (means <= 1), "lie in [0, 1]")
    settings = {"kind": "bernoulli", "means": means}
    return fixed(settings, kinds.BernoulliArms.of(means), len(means), (0, 1), clusters, names)


def gaussian(
    means: ArrayLike, clusters: Any = None, *, sd: ArrayLike = 1.0, names: Any = None
) -> Environment:
    """Make arms with normal rewards. `sd` is one number, or one for each arm.

    Examples:
        >>> jb.envs.gaussian([10, 12], sd=[1, 5]).instance().means
        array([10., 12.])
    """
    means, sd = checks.array("means", means, 1), checks.array("sd", np.atleast_1d(sd), 1)
    if len(sd) not in (1, len(means)):
        raise ValueError(f"sd has {len(sd):,} entries for {len(means):,} arms")
    checks.everywhere("sd", sd, sd >= 0, "be at least 0")
    arms = kinds.GaussianArms.of(means, np.broadcast_to(sd, means.shape))
    settings = {"kind": "gaussian", "means": means, "sd": sd}
    return fixed(settings, arms, len(means), UNBOUNDED, clusters, names, normal=True)


def histograms(
    counts: ArrayLike, clusters: Any = None, *, values: ArrayLike | None = None, names: Any = None
) -> Environment:
    """Make arms that pay `values[v]` in proportion to `counts[arm, v]`.

    Values default to 1, 2, ...

    Examples:
        >>> jb.envs.histograms([[1, 0, 3], [0, 4, 0]]).instance().means
        array([2.5, 2. ])
    """
    counts = checks.array("counts", counts, 2)
    values = checks.array("values", range(1, counts.shape[1] + 1) if values is None else values, 1)
    if len(values) != counts.shape[1]:
        raise ValueError(
            f"values has {len(values)} entries for {counts.shape[1]} columns of counts"
        )
    checks.everywhere("counts", counts, counts >= 0, "be at least 0")
    if (totals := counts.sum(axis=1)).min() == 0:
        raise ValueError(f"counts has no ratings for arm {totals.argmin()}")
    order = np.argsort(values)  # so that one noise ranks every arm's reward the same way
    means = (counts * values).sum(axis=1) / totals
    arms = kinds.HistogramArms.of(means, values[order], kinds.thresholds(counts.T[order]))
    settings = {"kind": "histograms", "counts": counts, "values": values}
    return fixed(settings, arms, len(counts), (values.min(), values.max()), clusters, names)


def latent(
    probs: ArrayLike, rewards: ArrayLike, clusters: Any = None, *, names: Any = None
) -> Environment:
    """Each round draws a hidden x from `probs`, and arm k pays `rewards[k][x]`.

    Policies know `rewards`, and never `probs`.

    Examples:
        >>> jb.envs.latent([0.75, 0.25], [[4, 0], [2, 3]]).instance().means
        array([3.  , 2.25])
    """
    probs, rewards = checks.array("probs", probs, 1), checks.array("rewards", rewards, 2)
    checks.everywhere("probs", probs, probs >= 0, "be at least 0")
    if abs(probs.sum() - 1) > 1e-6:
        raise ValueError(f"probs must sum to 1, but sums to {probs.sum():.8g}")
    if rewards.shape[1] != len(probs):
        raise ValueError(
            f"rewards needs a row for each arm and a column for each of the {len(probs)} probs, "
            f"but has the shape {rewards.shape}"
        )
    means = (rewards * probs).sum(axis=1) / probs.sum()
    arms = kinds.LatentArms.of(means, rewards, probs, kinds.thresholds(probs))
    settings = {"kind": "latent", "probs": probs, "rewards": rewards}
    reward_range = rewards.min(), rewards.max()
    return fixed(settings, arms, len(rewards), reward_range, clusters, names, table=rewards[None])


def reward_matrix(rewards: ArrayLike, clusters: Any = None, *, names: Any = None) -> Environment:
    """Each round draws a user at random, and arm k pays `rewards[user][k]`.

    It is a latent source whose points are the distinct rows: policies know which rows exist, but
    not how often. The columns of a DataFrame name the arms.

    Examples:
        >>> jb.envs.reward_matrix(pd.DataFrame({"a": [5, 3], "b": [1, 4]})).instance().means
        array([4. , 2.5])
    """
    if names is None and isinstance(rewards, pd.DataFrame):
        names = rewards.columns
    rows, counts = np.unique(checks.array("rewards", rewards, 2), axis=0, return_counts=True)
    return latent(counts / counts.sum(), rows.T, clusters, names=names)


def linear(
    theta: ArrayLike,
    clusters: Any = None,
    *,
    sd: float = 1.0,
    contexts: ArrayLike | None = None,
    names: Any = None,
) -> Environment:
    """Arm k pays xᵀ`theta[k]`, plus normal noise of size `sd`.

    The context x is standard normal, or a row of `contexts` drawn at random.

    Examples:
        >>> jb.envs.linear([[1, 0], [0, 1], [-1, -1]], sd=0.1).instance().problem.context_dim
        2
    """
    theta, sd = checks.array("theta", theta, 2), checks.number("sd", sd, low=0)
    n_arms, dim = theta.shape
    pool = None if contexts is None else checks.array("contexts", contexts, 2)
    if pool is not None and pool.shape[1] != dim:
        raise ValueError(f"contexts has {pool.shape[1]} columns, and theta has {dim}")
    arrays: Any = theta.T, sd, None if pool is None else pool.T
    arms = kinds.LinearArms(*arrays)
    settings = {"kind": "linear", "theta": theta, "sd": sd, "contexts": pool}
    return fixed(settings, arms, n_arms, UNBOUNDED, clusters, names, context_dim=dim, normal=True)


def classification(features: ArrayLike, labels: ArrayLike, clusters: Any = None) -> Environment:
    """Make a bandit of labelled data: a right guess of a random example's label pays 1.

    The arms are the distinct labels in sorted order. No intercept is added to the features.

    Examples:
        >>> jb.envs.classification([[0.1], [0.9]], ["cat", "dog"]).instance().problem.n_arms
        2
    """
    features = checks.array("features", features, 2)
    if np.shape(labels) != features.shape[:1]:
        raise ValueError(f"labels has the shape {np.shape(labels)} for {len(features):,} examples")
    codes, names = pd.factorize(pd.Series(list(labels)), sort=True)  # type: ignore[arg-type]
    if codes.min() < 0:
        raise ValueError(f"labels[{codes.argmin()}] is missing")
    fields: Any = features.T, codes, len(names)
    arms = kinds.LabelledArms(*fields)
    settings = {"kind": "classification", "features": features, "labels": codes}
    return fixed(settings, arms, len(names), (0, 1), clusters, names, context_dim=features.shape[1])
