"""Clusters that a policy brings along, and the instances that carry their trees to it."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np

from ..numerics.statics import Static
from .instance import Instance, row
from .labels import ArmNames, ByName, PerArm, in_arm_order, paths_of, unlabelled, with_labels
from .policy import Policy
from .problem import Problem
from .stored_names import stored_as
from .tree import Tree, build

_STREAM = 1  # apart from the generator that `generated` is given for the same seed


@stored_as("Clustering")
@dataclasses.dataclass(frozen=True, eq=False)
class Clustering:
    """A clustering is given as paths, or by a function that is called on the host for each seed.

    Before a run, each one in a policy is replaced by its place in `Problem._trees`. So policies
    that differ only in their clusters share a compiled program.
    """

    paths: np.ndarray | ByName | None
    make: Callable[[np.random.Generator, Problem], PerArm] | None

    @classmethod
    def of(cls, given: PerArm) -> "Clustering":
        if callable(given):
            return cls(None, given)
        paths = paths_of(unlabelled(given))[0]
        labelled = with_labels("clusters", given, paths.T)
        return cls(labelled if isinstance(labelled, ByName) else paths, None)

    def trees(self, drawn: Instance, seeds: np.ndarray, names: ArmNames = None) -> Tree:
        """Build a tree for each seed, or one that all share."""
        n_arms = drawn.problem.n_arms
        if self.make is not None:
            made = (
                self.make(np.random.default_rng([seed, _STREAM]), row(drawn, i).problem)
                for i, seed in enumerate(seeds)
            )
            each = [paths_of(in_arm_order("clusters", x, n_arms, names))[0] for x in made]
        elif isinstance(self.paths, ByName):
            codes = self.paths.in_arm_order(n_arms, names)
            each = [paths_of(np.where(codes < 0, np.nan, codes))[0]]
        else:
            each = [np.asarray(self.paths)]
        paths = np.full((max(map(len, each)), len(each), n_arms), -1)
        for place, own in enumerate(each):
            if own.shape[1] != n_arms:
                raise ValueError(
                    f"the clusters of descend have {own.shape[1]:,} entries for {n_arms:,} arms"
                )
            paths[: len(own), place] = own
        return build(paths)


def for_arms(policy: Policy, n_arms: int, names: ArmNames) -> Policy:
    """Return the policy with each value that it was given by name in the order of these arms."""
    if not any(isinstance(x, ByName) for x in jax.tree.leaves(policy)):
        return policy
    return jax.tree.map(
        lambda x: x.in_arm_order(n_arms, names) if isinstance(x, ByName) else x, policy
    )


def without_clusterings(policy: Policy) -> tuple[Policy, tuple[Clustering, ...]]:
    leaves, structure = jax.tree.flatten(policy)
    found = tuple(x for x in leaves if isinstance(x, Clustering))
    leaves = [Static(found.index(x)) if isinstance(x, Clustering) else x for x in leaves]
    return jax.tree.unflatten(structure, leaves) if found else policy, found


def own_tree(clusters: Clustering | Static, problem: Problem) -> Tree:
    if isinstance(clusters, Clustering):
        raise ValueError(
            "its own clusters are built before the run, so it must be a field of the policy that "
            "is played, and not hidden in a function"
        )
    return problem._trees[clusters.value]
