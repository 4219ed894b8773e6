"""Find the best of many scores, with uniform ties, in forms that the CPU vectorises."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray, PyTree

from .arrays import materialize, packed, unpacked
from .bits import salt, scramble, unscramble
from .sums import folded
from .tracing import jit

# What stands in place of an index when there is no answer. The engine turns them into errors.
NAN_SCORE = -(2**31)
NO_ARM = NAN_SCORE + 1

_LOWEST, _HIGHEST = np.int32(-(2**31)), np.int32(2**31 - 1)
_MOST_IN_TWO_PASSES, _MOST_BY_HALVES = 8, 32
# JAX 0.10 turns a short, light loop into scalar code, so there a window's work is one heavy loop.
_UNROLLS_TO_SCALARS = jax.__version_info__ < (0, 11)


class Best(NamedTuple):
    """The winner has the highest rank, and the highest priority among those of that rank."""

    rank: Array
    priority: Array

    @jit
    def index(self, tie_salt: Array) -> Array:  # type: ignore[override]
        return self.or_fault((unscramble(self.priority) - tie_salt).astype(jnp.int32))

    def or_fault(self, index: Array) -> Array:
        missing = jnp.where(self.rank == _LOWEST, NO_ARM, index)
        return jnp.where(self.rank == _HIGHEST, NAN_SCORE, missing)


def argmax(key: PRNGKeyArray, scores: ArrayLike, available: ArrayLike = True) -> Array:
    """Return the index of the highest available score, at random among ties.

    Scores are compared as float32, and infinite ones tie like any others. A NaN among the available
    scores, or no available one, gives a negative index that `simulate` reports.

    Args:
        key: A JAX key, which breaks the ties.
        scores: One number for each arm.
        available: A flag for each arm, such as `obs.available`.

    Examples:
        >>> scores, available = jnp.array([0.9, 0.2, 0.7]), jnp.array([False, True, True])
        >>> int(jb.random.argmax(jax.random.key(0), scores, available))
        2
    """
    if jnp.ndim(scores) != 1:
        raise ValueError(f"argmax takes one score for each arm, not the shape {jnp.shape(scores)}")
    ranks = materialize(rank(scores, available))
    tie_salt = salt(key)
    return best_of(ranks, _priority(lax.iota(jnp.int32, len(ranks)), tie_salt)).index(tie_salt)


def best_by_windows(
    ranks_from: Callable[[Array], Array],
    count: Array,
    size: int,
    limit: int,
    tie_salt: Array,
    *,
    lockstep: bool,
) -> Best:
    """Find the best of `count <= limit` candidates. `ranks_from(i)` ranks `size` from i on.

    The cost follows `count`, and the winner depends on neither `size` nor `limit`.
    """
    lanes, in_one_loop = lax.iota(jnp.int32, size), _UNROLLS_TO_SCALARS and not lockstep
    winner = best_of if lockstep or size > _MOST_BY_HALVES else _by_halves

    def candidates(start: Array) -> Best:
        ranks = jnp.where(start + lanes < count, ranks_from(start), _LOWEST)
        return Best(
            ranks if in_one_loop else materialize(ranks), _priority(start + lanes, tie_salt)
        )

    def held(leaders: Best) -> PyTree:
        return packed(*leaders) if in_one_loop else leaders

    def read(leaders: PyTree) -> Best:
        return Best(*unpacked(leaders, jnp.int32, jnp.uint32)) if in_one_loop else leaders

    def improve(loop: tuple[Array, PyTree]) -> tuple[Array, PyTree]:
        return loop[0] + size, held(_better(candidates(loop[0]), read(loop[1])))

    if limit <= size and winner is _by_halves:
        return winner(*candidates(jnp.int32(0)))
    if limit <= size:
        leaders = held(candidates(jnp.int32(0)))
        return winner(*read(materialize(leaders) if in_one_loop else leaders))
    nothing = jnp.int32(0), held(Best(jnp.full(size, _LOWEST), jnp.zeros(size, jnp.uint32)))
    return winner(*read(lax.while_loop(lambda loop: loop[0] < count, improve, nothing)[1]))


@jit
def rank(scores: ArrayLike, available: ArrayLike = True) -> Array:
    """Map scores to integers in the same order, whose maximum vectorises as theirs does not.

    NaN ranks above everything, so that it is noticed, and what is not available below.
    """
    scores = jnp.asarray(scores, jnp.float32)
    pattern = lax.bitcast_convert_type(scores, jnp.int32)
    size = pattern & _HIGHEST
    ranks = jnp.where(size > 0x7F800000, _HIGHEST, jnp.where(pattern < 0, -size, size))
    return jnp.where(available, ranks, _LOWEST)


def maximum(scores: Array, available: ArrayLike = True) -> Array:
    """Return the highest available score along the last axis."""
    top = materialize(rank(scores, available)).max(axis=-1)
    return lax.bitcast_convert_type(jnp.where(top < 0, -top | _LOWEST, top), jnp.float32)


def _priority(index: Array, tie_salt: Array) -> Array:
    """Order the indices at random. That can be inverted, so the top priority names its index."""
    return scramble(index.astype(jnp.uint32) + tie_salt)


@jit
def best_of(ranks: Array, priority: Array) -> Best:
    # A GPU pays for each pass, and a CPU for a pass that it cannot vectorise.
    if len(ranks) <= _MOST_IN_TWO_PASSES:
        return _in_two_passes(ranks, priority)
    return lax.platform_dependent(ranks, priority, cpu=_in_two_passes, default=_in_one_pass)


def _in_two_passes(ranks: Array, priority: Array) -> Best:
    top = ranks.max()
    return Best(top, jnp.where(ranks == top, priority, np.uint32(0)).max())


@jit
def _by_halves(ranks: Array, priority: Array) -> Best:
    """Reduce by a tree of comparisons. That is scalar code, which takes both words as an int64."""
    with jax.enable_x64(True):
        keys = materialize((ranks.astype(jnp.int64) << 32) | priority.astype(jnp.int64))
        top = materialize(folded(jnp.maximum, keys, 0))
        return Best((top >> 32).astype(jnp.int32), top.astype(jnp.uint32))


def _in_one_pass(ranks: Array, priority: Array) -> Best:
    least: tuple[PyTree, PyTree] = _LOWEST, np.uint32(0)
    return lax.reduce(Best(ranks, priority), Best(*least), _better, (0,))


@jit
def _better(a: Best, b: Best) -> Best:
    first = (a.rank > b.rank) | ((a.rank == b.rank) & (a.priority > b.priority))
    return Best(jnp.maximum(a.rank, b.rank), jnp.where(first, a.priority, b.priority))
