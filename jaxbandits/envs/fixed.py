"""Environments from the user's own numbers, which are the same for every seed.

Those that take `clusters` want a label for each arm, or a path of labels from coarse to fine.
Paths may differ in length, and None ends one. The keys of a dict, or the labels of a Series or a
DataFrame, name the arms, and whatever else is given for each arm is matched to them by name.
"""

import math
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np
import pandas as pd
from jaxtyping import PyTree
from numpy.typing import ArrayLike

from ..core import checks
from ..core.arms import Arms
from ..core.instance import Environment, EnvironmentTraits, Game, Instance, Names
from ..core.labels import (
    ArmNames,
    PerArm,
    arm_names,
    defining_arms,
    defining_columns,
    in_arm_order,
    paths_of,
)
from ..core.problem import Problem
from ..core.stored_names import stored_as
from ..core.tree import build
from . import arms as kinds

UNBOUNDED = (-math.inf, math.inf)
_USUAL_GAME = Game()

Settings = dict[str, Any]  # the arguments, as stored results and folders describe them


@stored_as("Fixed")
class Fixed(Environment):
    """An environment with the same instance for every seed."""

    settings: Settings
    drawn: Instance = eqx.field(repr=False)
    traits: EnvironmentTraits = eqx.field(static=True, repr=False)

    def _draw(self, seeds: np.ndarray) -> Instance:
        return self.drawn

    def _traits(self) -> EnvironmentTraits:
        return self.traits

    def _stored_form(self) -> dict[str, object]:
        """Describe it as stored folders do, in which some kinds have a class of their own."""
        classes = {"piecewise": "Piecewise", "duels": "Duels", "sequence": "Sequence"}
        return {"class": classes.get(self.settings["kind"], "Fixed"), "settings": self.settings}


def problem_of(n_arms: int, reward_range: Sequence[float], **more: PyTree) -> Problem:
    """Make a problem in one row, which a batch of seeds shares."""
    available = np.ones((1, n_arms), bool)
    return Problem(available, np.array([n_arms]), np.array([reward_range], float), **more)  # type: ignore[arg-type]


def fixed(
    settings: Settings,
    arms: Arms,
    n_arms: int,
    reward_range: Sequence[float],
    clusters: PerArm = None,
    names: ArmNames = None,
    *,
    game: Game = _USUAL_GAME,
    changes: tuple[int, ...] = (),
    **more: PyTree,
) -> Environment:
    """Make the environment of these arms. `more` has further fields of the problem, in one row."""
    checks.integer("the number of arms", n_arms, high=checks.MAX_ARMS)
    names, tree, paths, cluster_names = arm_names(names, n_arms), None, None, None
    if clusters is not None:
        paths, top_labels = paths_of(in_arm_order("clusters", clusters, n_arms, names), n_arms)
        tree = build(paths[:, None])
        firsts = np.unique(tree.top_clusters(), return_index=True)[1]
        cluster_names = tuple(
            str(top_labels[arm]) if paths[0, arm] >= 0 else names[arm] if names else f"arm {arm}"
            for arm in firsts
        )
    arms = jax.tree.map(lambda x: np.asarray(x)[None], arms)
    instance = Instance(problem_of(n_arms, reward_range, tree=tree, **more), arms)
    means = arms._traits().means
    is_tied = means is not None and int((means == means.max()).sum()) > 1
    traits = EnvironmentTraits(
        n_arms, Names(names, cluster_names), game, changes=changes, has_equal_best=is_tied
    )
    return Fixed(settings | {"clusters": paths}, instance, traits)


def bernoulli(means: PerArm, clusters: PerArm = None, *, names: ArmNames = None) -> Environment:
    """Make arms that pay 1 with the given probabilities, and otherwise 0.

    Examples:
        >>> jb.envs.bernoulli([0.3, 0.5, 0.6], clusters=["a", "b", "b"]).instance().clusters
        array([0, 1, 1], dtype=int32)
    """
    means, names, clusters = defining_arms("means", means, names, clusters)
    means = checks.probabilities("means", means, 1)
    settings = {"kind": "bernoulli", "means": means}
    return fixed(settings, kinds.BernoulliArms.of(means), len(means), (0, 1), clusters, names)


def gaussian(
    means: PerArm, clusters: PerArm = None, *, sd: PerArm = 1.0, names: ArmNames = None
) -> Environment:
    """Make arms with normal rewards. `sd` is one number, or one for each arm.

    Examples:
        >>> jb.envs.gaussian([10, 12], sd=[1, 5]).instance().means
        array([10., 12.])
    """
    means, names, clusters, sd = defining_arms("means", means, names, clusters, sd)
    means = checks.array("means", means, 1)
    sd = checks.array("sd", np.atleast_1d(in_arm_order("sd", sd, len(means), names)), 1)
    if len(sd) not in (1, len(means)):
        raise ValueError(f"sd has {len(sd):,} entries for {len(means):,} arms")
    checks.everywhere("sd", sd, sd >= 0, "be at least 0")
    arms = kinds.GaussianArms.of(means, np.broadcast_to(sd, means.shape))
    settings = {"kind": "gaussian", "means": means, "sd": sd}
    return fixed(settings, arms, len(means), UNBOUNDED, clusters, names, normal=True)


def histograms(
    counts: PerArm,
    clusters: PerArm = None,
    *,
    values: ArrayLike | None = None,
    names: ArmNames = None,
) -> Environment:
    """Make arms that pay `values[v]` in proportion to `counts[arm, v]`.

    Values default to 1, 2, ...

    Examples:
        >>> jb.envs.histograms([[1, 0, 3], [0, 4, 0]]).instance().means
        array([2.5, 2. ])
    """
    counts, names, clusters = defining_arms("counts", counts, names, clusters)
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
    probs: ArrayLike, rewards: PerArm, clusters: PerArm = None, *, names: ArmNames = None
) -> Environment:
    """Each round draws a hidden x from `probs`, and arm k pays `rewards[k][x]`.

    Policies know `rewards`, and never `probs`.

    Examples:
        >>> jb.envs.latent([0.75, 0.25], [[4, 0], [2, 3]]).instance().means
        array([3.  , 2.25])
    """
    rewards, names, clusters = defining_arms("rewards", rewards, names, clusters)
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


def reward_matrix(
    rewards: PerArm, clusters: PerArm = None, *, names: ArmNames = None
) -> Environment:
    """Each round draws a user at random, and arm k pays `rewards[user][k]`.

    It is a latent source whose points are the distinct rows: policies know which rows exist, but
    not how often. The columns of a DataFrame name the arms.

    Examples:
        >>> jb.envs.reward_matrix(pd.DataFrame({"a": [5, 3], "b": [1, 4]})).instance().means
        array([4. , 2.5])
    """
    rewards, names, clusters = defining_columns("rewards", rewards, names, clusters)
    rows, counts = np.unique(checks.array("rewards", rewards, 2), axis=0, return_counts=True)
    return latent(counts / counts.sum(), rows.T, clusters, names=names)


def linear(
    theta: PerArm,
    clusters: PerArm = None,
    *,
    sd: float = 1.0,
    contexts: ArrayLike | None = None,
    names: ArmNames = None,
) -> Environment:
    """Arm k pays xᵀ`theta[k]`, plus normal noise of size `sd`.

    The context x is standard normal, or a row of `contexts` drawn at random.

    Examples:
        >>> jb.envs.linear([[1, 0], [0, 1], [-1, -1]], sd=0.1).instance().problem.context_dim
        2
    """
    theta, names, clusters = defining_arms("theta", theta, names, clusters)
    theta, sd = checks.array("theta", theta, 2), checks.number("sd", sd, low=0)
    n_arms, dim = theta.shape
    pool = None if contexts is None else checks.array("contexts", contexts, 2)
    if pool is not None and pool.shape[1] != dim:
        raise ValueError(f"contexts has {pool.shape[1]} columns, and theta has {dim}")
    arms = kinds.LinearArms(theta.T, sd, None if pool is None else pool.T)  # type: ignore[arg-type]
    settings = {"kind": "linear", "theta": theta, "sd": sd, "contexts": pool}
    return fixed(settings, arms, n_arms, UNBOUNDED, clusters, names, context_dim=dim, normal=True)


def classification(features: ArrayLike, labels: ArrayLike, clusters: PerArm = None) -> Environment:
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
    arms = kinds.LabelledArms(features.T, codes, len(names))
    settings = {"kind": "classification", "features": features, "labels": codes}
    return fixed(settings, arms, len(names), (0, 1), clusters, names, context_dim=features.shape[1])
