"""Priors as pairs, each part of which is one number for all arms or one for each."""

from typing import Any

import jax
import numpy as np

from ..core import checks
from ..core.nodes import Turn
from ..core.problem import Problem

Prior = tuple[Any, Any]


def checked(prior: Any, names: str, *, signed_first: bool = False) -> Prior:
    if isinstance(prior, str) or not hasattr(prior, "__len__") or len(prior) != 2:
        raise ValueError(
            f"prior must be a pair {names}, of numbers or of lists with one for each arm; "
            f"got {prior!r:.80}"
        )
    first, second = prior
    if any(isinstance(part, jax.core.Tracer) for part in prior):
        raise checks.traced("prior")
    return _part("prior[0]", first, signed_first), _part("prior[1]", second, False)


def _part(name: str, given: Any, is_signed: bool) -> Any:
    if np.ndim(given) == 0:
        return checks.number(name, given) if is_signed else checks.positive(name, given)
    values = checks.array(name, given, 1)
    checks.everywhere(name, values, is_signed | (values >= 1 / checks.MAX_MAGNITUDE), "be above 0")
    return values


def require_fit(prior: Prior, problem: Problem) -> None:
    for place, part in enumerate(prior):
        if np.ndim(part) and len(part) != problem.n_arms:
            raise ValueError(
                f"prior[{place}] has {len(part):,} entries for {problem.n_arms:,} arms"
            )


def by_arm(prior: Prior) -> Any:
    """Return the parts that differ by arm, with None for the other, or None if neither does."""
    parts = tuple(part if np.ndim(part) else None for part in prior)
    return parts if jax.tree.leaves(parts) else None


def of_node(prior: Prior, turn: Turn) -> Prior:
    """Return the prior of the node whose turn it is. A cluster's is the mean of its arms'."""
    if by_arm(prior) is None:
        return prior
    if turn._given is None:
        raise ValueError("a prior for each arm needs the turn as it came, and its rule in a field")
    first, second = (x if own is None else own for x, own in zip(prior, turn._given, strict=True))
    return first, second
