"""The few idioms whose best shape depends on how the engine plays runs. Their results do not."""

from collections.abc import Callable
from typing import TypeVar

from jax import lax
from jaxtyping import Array

from ..numerics.argmax import Best, best_by_windows
from .problem import Problem
from .tree import bucket

Carry = TypeVar("Carry")

# Played alone, a run's code is the same for all limits up to one of these.
LIMITS_ALIKE = (4, 8, 16, 128, 512, 2048)


def window_size(limit: int, problem: Problem) -> int:
    """Say how many siblings to score at once: a few vector registers' worth, or all in lockstep."""
    if problem._form == "lanes":
        return limit
    if problem._form == "cuda":  # a GPU's thread has no vectors
        return 1
    if problem._in_lockstep:
        # A CPU may round the leftover lanes of a vector differently, which would break ties.
        return 4 if limit <= 4 else limit + -limit % 8
    return min(max(bucket(limit), 4), 16 if limit <= 128 else 32 if limit <= 512 else 64)


def best(
    ranks_from: Callable[[Array], Array],
    count: Array,
    size: int,
    limit: int,
    tie_salt: Array,
    problem: Problem,
) -> Best:
    return best_by_windows(ranks_from, count, size, limit, tie_salt, lockstep=problem._in_lockstep)


def repeat(
    unfinished: Callable[[Carry], Array],
    body: Callable[[Carry], Carry],
    start: Carry,
    most: int,
    problem: Problem,
) -> Carry:
    """Apply `body` until finished, or `most` times where a fixed length is cheaper.

    So `body` must do no harm once finished.
    """
    if most <= 1:
        return body(start) if most else start
    if problem._in_lockstep:
        return lax.fori_loop(0, most, lambda _, carry: body(carry), start)
    return lax.while_loop(unfinished, body, start)
