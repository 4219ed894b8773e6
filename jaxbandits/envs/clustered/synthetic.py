"""Generators of clustered arms. Each seed draws a fresh instance."""

import math
from collections.abc import Sequence

import numpy as np

from ...core import checks
from ...core.instance import Environment, EnvironmentTraits, Instance
from ...core.stored_names import stored_as
from ...core.tree import Extent, bucket, build
from .. import streams
from ..arms import BernoulliArms, GaussianArms, LinearArms
from ..fixed import UNBOUNDED, problem_of
from . import kmeans

_BYTES_TO_DRAW_A_WEIGHT = 80  # at the peak, for the two seeds that are drawn at least


class _Synthetic(Environment):
    n_arms: int

    def _with_tree_bounds(self, fanout: int, depth: int) -> EnvironmentTraits:
        most = sum(min(fanout**level, self.n_arms) for level in range(depth + 1))
        extent = Extent(depth, (bucket(fanout),) * depth, (bucket(self.n_arms),) * (depth + 1))
        return EnvironmentTraits(self.n_arms, tree_bounds=(most, extent))

    def _shuffled(self, seeds: np.ndarray, means: np.ndarray, paths: np.ndarray) -> Instance:
        """Make Bernoulli arms in a random order, so that an arm's index says nothing."""
        order = streams.permutation(seeds, "order", self.n_arms)
        tree = build(np.take_along_axis(paths, order[None], axis=2))
        arms = BernoulliArms.of(np.take_along_axis(means, order, axis=1))
        return Instance(problem_of(self.n_arms, (0, 1), tree=tree), arms)


@stored_as("StrongDominance")
class StrongDominance(_Synthetic):
    n_clusters: int
    best_size: int
    width: float
    gap: float

    def _traits(self) -> EnvironmentTraits:
        return self._with_tree_bounds(self.n_clusters, 1)

    def _draw(self, seeds: np.ndarray) -> Instance:
        n_arms, n_best, n_others = self.n_arms, self.best_size, self.n_clusters - 1
        n_placed = n_best + n_others
        labels = np.zeros((len(seeds), n_arms), np.int32)
        labels[:, n_best:n_placed] = 1 + np.arange(n_others)
        labels[:, n_placed:] = 1 + streams.integers(seeds, "labels", n_others, n_arms - n_placed)
        # How far each arm is below the top of its cluster's range, as a share of that range.
        depth = streams.uniform(seeds, "means", n_arms + 1)
        second = np.full((len(seeds), self.n_clusters), n_arms)  # the spare column, if none
        rows = np.arange(len(seeds))[:, None]
        np.minimum.at(second, (rows, labels[:, n_placed:]), np.arange(n_placed, n_arms))
        depth[rows, second] = depth[:, 1 : min(n_best, 2)] = 1
        depth[:, 0] = depth[:, n_best:n_placed] = 0
        depth, top_of_others = depth[:, :n_arms], 0.6 - self.width - self.gap
        means = np.where(labels == 0, 0.6 - self.width * depth, top_of_others - 0.1 * depth)
        return self._shuffled(seeds, np.maximum(means, 0), labels[None])


@stored_as("SortedTree")
class SortedTree(_Synthetic):
    levels: int

    def _traits(self) -> EnvironmentTraits:
        return EnvironmentTraits(self.n_arms)

    def _draw(self, seeds: np.ndarray) -> Instance:
        means = np.sort(0.1 + 0.7 * streams.uniform(seeds, "means", self.n_arms), axis=1)[:, ::-1]
        levels = min(self.levels, (self.n_arms - 1).bit_length())
        paths = np.empty((levels, 1, self.n_arms), np.int8)
        rank, size = np.arange(self.n_arms), np.full(self.n_arms, self.n_arms)
        for path in paths:
            half = (size + 1) // 2
            worse = rank >= half
            path[:] = np.where(size > 1, worse, -1)
            rank, size = rank - worse * half, np.where(worse, size - half, half)
        return self._shuffled(seeds, means, paths)


@stored_as("SineKMeans")
class SineKMeans(_Synthetic):
    n_clusters: int
    levels: int

    def _traits(self) -> EnvironmentTraits:
        return self._with_tree_bounds(self.n_clusters, self.levels)

    def _draw(self, seeds: np.ndarray) -> Instance:
        points = np.sort(streams.integers(seeds, "x", kmeans.GRID, self.n_arms), axis=1)
        paths = np.empty((self.levels, *points.shape), np.int32)
        # On a line clusters are intervals, so a flag on the first point of each describes them.
        opens = np.arange(points.size) % self.n_arms == 0
        for level in range(self.levels):
            starts = np.flatnonzero(opens)
            sizes = np.diff(starts, append=points.size)
            large = sizes > self.n_clusters
            opens |= np.repeat(~large, sizes)  # a group of at most K arms splits into single arms
            lots = streams.integers(seeds, f"centres {level}", 2**32, self.n_arms).ravel()
            shuffled = np.argsort(np.repeat(starts << 32, sizes) + lots)  # within each group
            picks = shuffled[starts[large, None] + np.arange(self.n_clusters)]
            opens[kmeans.cuts(points, starts[large], sizes[large], picks)] = True
            count = np.cumsum(opens)
            label = count - np.repeat(count[starts], sizes)
            paths[level] = np.where(np.repeat(sizes > 1, sizes), label, -1).reshape(points.shape)
        x = points / kmeans.GRID
        return self._shuffled(seeds, (np.sin(13 * x) * np.sin(27 * x) + 1) / 2, paths)


@stored_as("LinearClusters")
class LinearClusters(_Synthetic):
    n_clusters: int
    spread: float
    dim: int

    def _traits(self) -> EnvironmentTraits:
        return self._with_tree_bounds(self.n_clusters, 1)

    def _draw(self, seeds: np.ndarray) -> Instance:
        labels = streams.integers(seeds, "labels", self.n_clusters, self.n_arms)
        centroids = streams.normal(seeds, "centroids", self.dim, self.n_clusters)
        offsets = streams.normal(seeds, "offsets", self.dim, self.n_arms)
        theta = np.take_along_axis(centroids, labels[:, None], axis=2) + self.spread * offsets
        problem = problem_of(
            self.n_arms, UNBOUNDED, tree=build(labels[None]), context_dim=self.dim, normal=True
        )
        return Instance(problem, LinearArms(theta))


@stored_as("Hierarchical")
class Hierarchical(Environment):
    branching: tuple[int, ...]
    spreads: np.ndarray
    mean: float
    sd: float

    def _traits(self) -> EnvironmentTraits:
        return EnvironmentTraits(math.prod(self.branching))

    def _draw(self, seeds: np.ndarray) -> Instance:
        values = np.full((len(seeds), 1), self.mean)
        for level, fanout in enumerate((1, *self.branching)):
            values = np.repeat(values, fanout, axis=1)
            values += self.spreads[level] * streams.normal(seeds, f"level {level}", values.shape[1])
        paths = np.indices(self.branching).reshape(len(self.branching), 1, -1)[:-1]
        problem = problem_of(self._size(), UNBOUNDED, tree=build(paths), normal=True)
        return Instance(problem, GaussianArms.of(values, np.full((1, self._size()), self.sd)))


def strong_dominance(
    n_arms: int = 100,
    n_clusters: int = 10,
    best_size: int = 10,
    width: float = 0.1,
    gap: float = 0.1,
) -> Environment:
    """Draw Bernoulli arms whose best cluster lies wholly above the others, by `gap`.

    The best cluster has `best_size` arms with means in U(0.6 - width, 0.6). The other arms join
    the other clusters uniformly, with means in U(0.5 - width - gap, 0.6 - width - gap). In every
    cluster one arm is at the top of its range and, if there are two, one is at the bottom.

    Examples:
        >>> float(jb.envs.strong_dominance(gap=0.2).instance().means.max())
        0.6
    """
    n_arms, n_clusters = _sizes(n_arms, n_clusters)
    best_size = checks.integer("best_size", best_size, high=n_arms)
    if (others := n_arms - best_size) < n_clusters - 1 or (others and n_clusters == 1):
        raise ValueError(
            f"best_size={best_size} leaves {others} of the {n_arms} arms, "
            f"which cannot make {n_clusters - 1} other clusters"
        )
    width, gap = checks.number("width", width, 0, 0.5), checks.number("gap", gap, 0, 0.5)
    if width + gap > 0.5 + 1e-12:
        raise ValueError(
            f"width + gap must be at most 0.5, or means fall below 0; got {width + gap:g}"
        )
    return StrongDominance(n_arms, n_clusters, best_size, width, gap)


def sorted_tree(n_arms: int, levels: int) -> Environment:
    """Draw Bernoulli arms with means in U(0.1, 0.8), sorted and then halved `levels` times.

    The better half takes the odd arm, and a single arm is not split. With 0 levels it is flat.

    Examples:
        >>> np.bincount(jb.envs.sorted_tree(8, levels=2).instance().clusters)
        array([4, 4])
    """
    return SortedTree(_sizes(n_arms, 1)[0], checks.integer("levels", levels, 0, checks.MAX_DEPTH))


def sine_kmeans(n_arms: int, n_clusters: int, levels: int = 1) -> Environment:
    """Draw Bernoulli arms with means (sin 13x sin 27x + 1) / 2 for x in U(0, 1).

    k-means clusters x, and again inside each cluster, `levels` deep. A group of at most
    `n_clusters` arms splits into single arms.

    Examples:
        >>> jb.envs.sine_kmeans(100, 10).instance().means.shape
        (100,)
    """
    return SineKMeans(
        *_sizes(n_arms, n_clusters), checks.integer("levels", levels, 0, checks.MAX_DEPTH)
    )


def linear_clusters(n_arms: int, n_clusters: int, spread: float, dim: int = 5) -> Environment:
    """Draw linear arms with θ = centroid + spread N(0, I). Centroids and contexts are N(0, I).

    Arms join clusters uniformly, and empty clusters are dropped. The reward is uniform between 0
    and 2xᵀθ, which may be negative.

    Examples:
        >>> jb.envs.linear_clusters(40, 4, spread=0.5).instance().problem.context_dim
        5
    """
    (n_arms, n_clusters), dim = _sizes(n_arms, n_clusters), checks.integer("dim", dim)
    checks.require_memory(
        f"{n_arms:,} arms with dim={dim:,}", _BYTES_TO_DRAW_A_WEIGHT * n_arms * dim
    )
    return LinearClusters(n_arms, n_clusters, checks.number("spread", spread, low=0), dim)


def hierarchical(
    branching: Sequence[int], *, spreads: Sequence[float], mean: float = 0, sd: float = 1
) -> Environment:
    """Draw, for each seed, normal arms whose means are alike within their clusters.

    The root's value is N(`mean`, spreads[0]²), and each other node's is its parent's plus
    N(0, spreads[level]²). An arm pays its value plus N(0, `sd`²). It is the model that
    `jb.policies.hierarchical_ts` assumes.

    Args:
        branching: The number of children of a node on each level, from the root down. The last is
            the number of arms in a smallest cluster.
        spreads: One for the root, and one for each entry of `branching`.

    Examples:
        >>> jb.envs.hierarchical((2, 3), spreads=(1, 1, 0.3)).instance().clusters
        array([0, 0, 0, 1, 1, 1], dtype=int32)
    """
    fanouts = tuple(checks.integer("branching", x) for x in checks.array("branching", branching, 1))
    checks.integer("the depth of branching", len(fanouts), high=checks.MAX_DEPTH)
    checks.integer("the number of arms", math.prod(fanouts), high=checks.MAX_ARMS)
    if len(sizes := checks.spreads(spreads)) != len(fanouts) + 1:
        raise ValueError(
            f"spreads needs {len(fanouts) + 1} entries, one for the root and one for each of "
            f"branching, and has {len(sizes)}"
        )
    return Hierarchical(fanouts, sizes, checks.number("mean", mean), checks.number("sd", sd, low=0))


def _sizes(n_arms: int, n_clusters: int) -> tuple[int, int]:
    n_arms = checks.integer("n_arms", n_arms, high=checks.MAX_ARMS)
    if (n_clusters := checks.integer("n_clusters", n_clusters)) > n_arms:
        raise ValueError(
            f"there are more clusters than arms: n_clusters={n_clusters}, n_arms={n_arms}"
        )
    return n_arms, n_clusters
