"""Drawing the instances of a batch, and padding them to one shape."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from ..core.forms import LIMITS_ALIKE
from ..core.instance import Environment, Instance
from ..core.tree import Extent, Tree, bucket
from ..numerics.arrays import narrow_dtype
from . import threads
from .devices import cores

_ARMS_AT_ONCE = 2**17  # what one thread draws in a go: it bounds scratch memory, and fits a cache


# The clusters and the extent of the largest trees of a shape so far, for each tree of an instance.
# Later batches pad up to it, and reuse the program.
Padding = tuple[tuple[int, Extent], ...]


def draw(
    envs: Sequence[Environment], seeds: np.ndarray, padding: Padding
) -> tuple[Instance, Padding]:
    """Draw instances by environment and seed. An array that all seeds share has one row."""
    # With two seeds or more in each piece, an array of one row is known to be shared.
    seeds = np.resize(seeds, max(len(seeds), 2))
    n_pieces = -(-len(seeds) * max(env._size() for env in envs) // _ARMS_AT_ONCE)
    pieces = np.array_split(seeds, max(1, min(n_pieces, len(seeds) // 2)))
    tasks = [(env, piece) for env in envs for piece in pieces]
    drawn = threads.each(lambda task: task[0]._draw(task[1]), tasks, cores())
    starts = np.cumsum([0, *map(len, pieces)])

    def stack(*arrays: np.ndarray) -> np.ndarray:
        rows = len(seeds) if any(len(x) > 1 for x in arrays) else 1
        size = np.max([x.shape for x in arrays], axis=0)[1:]
        whole = np.zeros((len(envs), rows, *size), narrow_dtype(arrays[0].dtype))
        for place, x in enumerate(arrays):
            cell, piece = divmod(place, len(pieces))
            whole[cell, starts[piece] : starts[piece + 1]][:, *(slice(n) for n in x.shape[1:])] = x
        return whole

    earlier, now = iter(padding), []

    def widened(tree: Tree) -> Tree:
        n_clusters, extent = next(earlier, (1, Extent(0, (), (1,))))
        tree = tree._measured()._widened(max(n_clusters, bucket(tree.n_clusters)), extent)
        now.append((tree.n_clusters, tree.extent))
        return tree

    return jax.tree.map(stack, *drawn)._with_trees(widened), tuple(now)


def loosened(instance: Instance) -> Instance:
    """Give trees the widest extent that costs a lone run nothing, which new seeds seldom pass."""
    limits = *LIMITS_ALIKE, bucket(instance.problem.n_arms)

    def loosen(tree: Tree) -> Tree:
        spans = tuple(min(x for x in limits if x >= span) for span in tree.extent.spans)
        return dataclasses.replace(tree, extent=tree.extent._replace(spans=spans))

    return instance._with_trees(loosen)
