"""Trees of clusters as flat arrays, and how a batch of them is built from labels."""

import dataclasses
import itertools
from typing import NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Array, Int, PyTree

_BY_CLUSTER = ("parent", "level", "first_child", "n_children", "first_position", "size", "is_lone")


class Extent(NamedTuple):
    """An extent holds bounds for every tree of a batch. A program is compiled for each."""

    depth: int
    fanouts: tuple[int, ...]  # [l]: the most child clusters of a cluster on level l
    spans: tuple[int, ...]  # [l]: the most arms to choose from, if descent stops at level l

    def covering(self, other: "Extent") -> "Extent":
        """The bounds that hold for the trees of both."""
        fanouts = itertools.zip_longest(self.fanouts, other.fanouts, fillvalue=0)
        shallow = min(self, other)
        spans = itertools.zip_longest(self.spans, other.spans, fillvalue=shallow.spans[-1])
        return Extent(
            max(self.depth, other.depth), tuple(map(max, fanouts)), tuple(map(max, spans))
        )


class Tree(eqx.Module):
    """A tree keeps its clusters in breadth-first order from the root, 0, and its arms depth first.

    So a cluster's children are consecutive, and so are its arms. Its children are all clusters or
    all arms: an arm beside a cluster is a cluster of one. Memory is linear in arms plus clusters.

    Attributes:
        parent, level: For each cluster. The root is its own parent, on level 0.
        first_child, n_children: Each cluster's child clusters; none if its children are arms.
        first_position, size: Each cluster's arms, as a range of positions.
        is_lone: For each cluster, 1 if it only stands for an arm that lies beside clusters.
        arm_at: The arm at each position.
        position, home: Each arm's position and smallest cluster.
        extent: Static sizes, for the engine.
    """

    parent: Int[Array, " cluster"]
    level: Int[Array, " cluster"]
    first_child: Int[Array, " cluster"]
    n_children: Int[Array, " cluster"]
    first_position: Int[Array, " cluster"]
    size: Int[Array, " cluster"]
    is_lone: Int[Array, " cluster"]
    arm_at: Int[Array, " position"]
    position: Int[Array, " arm"]
    home: Int[Array, " arm"]
    extent: Extent = eqx.field(static=True, default=Extent(0, (), ()))

    @property
    def n_clusters(self) -> int:
        """This is the length of an array over clusters, with the root and padding."""
        return self.parent.shape[-1]

    def _measured(self) -> "Tree":
        """Give a tree, or a batch of them, its extent. Widths are rounded up to buckets."""
        level, size, n_children = map(np.asarray, (self.level, self.size, self.n_children))
        depth = int(level.max())
        fanouts = [n_children[level == cut].max() for cut in range(depth)]
        spans = [
            size[(level == cut) | ((level < cut) & (n_children == 0))].max()
            for cut in range(depth + 1)
        ]
        extent = Extent(depth, tuple(map(bucket, fanouts)), tuple(map(bucket, spans)))
        return dataclasses.replace(self, extent=extent)

    def _widened(self, n_clusters: int, extent: Extent) -> "Tree":
        """Pad the tree to this many clusters, and make its extent cover this one too."""
        extra = [(0, 0)] * (self.parent.ndim - 1) + [(0, n_clusters - self.n_clusters)]
        arrays: PyTree = {name: np.pad(getattr(self, name), extra) for name in _BY_CLUSTER}
        return dataclasses.replace(self, extent=self.extent.covering(extent), **arrays)

    def top_clusters(self) -> np.ndarray:
        """Give each arm the index of its cluster among the root's children."""
        cluster, parent, level = map(np.asarray, (self.home, self.parent, self.level))
        for _ in range(level.max() - 1):
            deep = np.take_along_axis(level, cluster, -1) > 1
            cluster = np.where(deep, np.take_along_axis(parent, cluster, -1), cluster)
        return np.maximum(cluster - 1, 0)


def bucket(size: int) -> int:
    """Round up to a power of two, so that sizes that vary by seed share a few programs."""
    return 1 << (int(size) - 1).bit_length()


class _Level(NamedTuple):
    """A level holds the clusters at one depth of all trees, by tree, parent and smallest arm."""

    tree: np.ndarray
    number: np.ndarray  # within its tree
    parent: np.ndarray
    first_position: np.ndarray
    size: np.ndarray
    is_lone: np.ndarray


def build(paths: np.ndarray) -> Tree:
    """Build trees from `paths[level, tree, arm]`, with labels from 0, and -1 after a path ends.

    Siblings are ordered by their smallest arm, so the names of the labels make no difference.
    """
    _, n_trees, n_arms = paths.shape
    zero = np.zeros(n_trees, np.int64)
    levels = [_Level(np.arange(n_trees), zero, zero, zero, zero + n_arms, zero)]
    n_clusters = zero + 1
    # Over the arms of all trees. `arms` are those whose cluster may still split.
    arms = np.arange(n_trees * n_arms)
    cluster = arms // n_arms
    home, home_start = np.zeros_like(arms), np.zeros_like(arms)
    for labels in paths.reshape(len(paths), n_trees * n_arms):
        label = labels[arms].astype(np.int64)
        if (ended := label < 0).any():
            splits = np.bincount(cluster[~ended], minlength=len(levels[-1].size)) > 0
            label = np.where(ended, label.max() + 1 + arms % n_arms, label)
            is_kept = splits[cluster]
            arms, cluster, label, ended = (x[is_kept] for x in (arms, cluster, label, ended))
        if not len(arms):
            break
        level, cluster = _split(levels[-1], cluster, label, n_clusters)
        level.is_lone[cluster[ended]] = 1
        levels.append(level)
        n_clusters = n_clusters + np.bincount(level.tree, minlength=n_trees)
        home[arms], home_start[arms] = level.number[cluster], level.first_position[cluster]
    return _assemble(levels, home.reshape(n_trees, -1), home_start.reshape(n_trees, -1))


def _split(
    above: _Level, cluster: np.ndarray, label: np.ndarray, n_clusters: np.ndarray
) -> tuple[_Level, np.ndarray]:
    """Return the level below, and each arm's cluster on it."""
    code = cluster * (label.max() + 1) + label
    if code.max() > 4 * len(code):  # too sparse to count in a table
        code = np.unique(code, return_inverse=True)[1]
    first = np.full(code.max() + 1, len(code))
    np.minimum.at(first, code, np.arange(len(code)))
    first = first[first < len(code)]
    first = first[np.argsort(cluster[first] * len(code) + first)]
    child_of = np.empty(code.max() + 1, np.int64)
    child_of[code[first]] = np.arange(len(first))
    child, parent = child_of[code], cluster[first]
    size, tree = np.bincount(child), above.tree[parent]
    index = n_clusters[tree] + _sum_before(np.ones_like(tree), tree)
    start = above.first_position[parent] + _sum_before(size, parent)
    return _Level(tree, index, above.number[parent], start, size, np.zeros_like(size)), child


def _sum_before(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Sum the earlier values in each one's group. Groups are consecutive."""
    before = np.cumsum(values) - values
    opens = np.diff(groups, prepend=-1) != 0
    return before - np.maximum.accumulate(before * opens)


def _assemble(levels: list[_Level], home: np.ndarray, home_start: np.ndarray) -> Tree:
    shape = len(home), max(level.number.max() for level in levels) + 1
    parent, depth, first_child, n_children, start, size, is_lone = np.zeros((7, *shape), np.int32)
    for number, level in enumerate(levels):
        where = level.tree, level.number
        parent[where], depth[where] = level.parent, number
        start[where], size[where], is_lone[where] = level.first_position, level.size, level.is_lone
        if number:
            eldest = np.flatnonzero(np.diff(level.tree * shape[1] + level.parent, prepend=-1))
            where = level.tree[eldest], level.parent[eldest]
            first_child[where] = level.number[eldest]
            n_children[where] = np.diff(eldest, append=len(level.tree))
    # NumPy sorts 16-bit keys by radix.
    keys = home_start.astype(np.min_scalar_type(home.shape[1]))
    arm_at = np.argsort(keys, axis=1, kind="stable").astype(np.int32)
    position = np.empty_like(arm_at)
    np.put_along_axis(position, arm_at, np.arange(home.shape[1], dtype=np.int32), axis=1)
    by_cluster = parent, depth, first_child, n_children, start, size, is_lone
    arrays: PyTree = *by_cluster, arm_at, position, home.astype(np.int32)
    return Tree(*arrays)
