"""Normal arms on a full tree, in which each node's value is its parent's plus normal noise."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core import checks
from ...core.instance import Environment, Instance
from ...core.stored_names import stored_as
from ...core.tree import build
from .. import streams
from ..arms import GaussianArms
from ..fixed import UNBOUNDED, problem_of


@stored_as("Hierarchical")
class Hierarchical(Environment):
    branching: tuple[int, ...]
    spreads: Any
    mean: float
    sd: float

    def _size(self) -> int:
        return math.prod(self.branching)

    def _draw(self, seeds: np.ndarray) -> Instance:
        values = np.full((len(seeds), 1), self.mean)
        for level, fanout in enumerate((1, *self.branching)):
            values = np.repeat(values, fanout, axis=1)
            values += self.spreads[level] * streams.normal(seeds, f"level {level}", values.shape[1])
        paths = np.indices(self.branching).reshape(len(self.branching), 1, -1)[:-1]
        problem = problem_of(self._size(), UNBOUNDED, tree=build(paths), normal=True)
        return Instance(problem, GaussianArms.of(values, np.full((1, self._size()), self.sd)))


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
