"""The NumPy records that an agent keeps, and how a compiled program takes many of them.

Each array that is handed to JAX costs as much as a small round, so a record travels whole, as a row
of 32-bit words.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, PyTree

from .spec import AgentSpec

FEEDBACK = "round", "action", "probability", "context", "features", "valid", "reward", "cost"


class RowTypes(NamedTuple):
    """The records' dtypes. Those of a decision and of the log are part of a database's format.

    Attributes:
        decision: The fields of `Feedback`, and by their paths the parts of the state that `select`
            wrote for `update`. Its `number` counts the agent's own decisions, `logged` is the
            probability for the log, and `rewards` are in full precision.
        question: A decision that is yet to be made, and then the rest of what the policy is shown.
    """

    decision: np.dtype
    question: np.dtype
    log: np.dtype

    @classmethod
    def of(cls, spec: AgentSpec, for_update: dict[str, jax.ShapeDtypeStruct]) -> "RowTypes":
        shape, context = spec.action_spec.shape, ("context", "f4", (spec.problem.context_dim,))
        decision: list[tuple] = [("round", "i4"), ("number", "i4"), ("logged", "f4"), context]
        decision += [(name, "i4", shape) for name in ("action", "valid")]
        decision += [(name, "f4", shape) for name in ("probability", "reward", "cost")]
        decision += [("features", "f4", (*shape, spec.round_feature_dim)), ("rewards", "f8", shape)]
        decision += [(path, _in_words(x.dtype), x.shape) for path, x in for_update.items()]
        n_words = np.dtype(decision).itemsize // 4
        shown = [
            ("pending", "i4"),
            ("all_features", "f4", (spec.problem.n_arms, spec.round_feature_dim)),
            ("latest", "i4", (n_words,)),  # the last decision with a reward
            ("n_blocks", "i4"),  # of trials
        ]
        log = [("action", "i4"), ("reward", "f8"), ("probability", "f8"), context]
        return cls(np.dtype(decision), np.dtype(decision + shown), np.dtype(log))


class Row(NamedTuple):
    """One record inside a compiled program."""

    words: Array
    dtype: Any  # a structured one, whose `fields` NumPy's types allow to be None

    def field(self, name: str) -> PyTree:
        """Read a field, which is None if it has no length."""
        dtype, start = self.dtype.fields[name]
        if not dtype.itemsize:
            return None
        words = self.words[start // 4 : (start + dtype.itemsize) // 4]
        return words.view(dtype.base).reshape(dtype.shape)

    def replace(self, values: dict[str, ArrayLike]) -> "Row":
        words = self.words
        for name, value in values.items():
            dtype, start = self.dtype.fields[name]
            value = jnp.broadcast_to(jnp.asarray(value).astype(dtype.base), dtype.shape)
            words = lax.dynamic_update_slice(words, value.ravel().view(jnp.int32), [start // 4])
        return self._replace(words=words)


def as_words(records: np.ndarray, n_rows: int) -> np.ndarray:
    """View records as rows of words, padded to `n_rows`."""
    words = records.view(np.int32).reshape(len(records), -1)
    return words if len(words) == n_rows else np.pad(words, ((0, n_rows - len(words)), (0, 0)))


def as_bytes(records: np.ndarray) -> list[bytes]:
    return records.view(f"V{records.itemsize}").tolist()


def scan(step: Callable[..., PyTree], carry: PyTree, rows: Array, count: Array | None) -> PyTree:
    """Scan `step(carry, index, row)` over the first `count` rows, or over the only one if None."""

    def advance(index: Array, loop: tuple[PyTree, PyTree]) -> tuple[PyTree, PyTree]:
        carry, result = step(loop[0], index, lax.dynamic_index_in_dim(rows, index, keepdims=False))
        return carry, jax.tree.map(lambda x, y: x.at[index].set(y), loop[1], result)

    zero = jnp.int32(0)
    if count is None:
        carry, result = step(carry, zero, rows[0])
        return carry, jax.tree.map(lambda x: x[None], result)
    shapes = jax.eval_shape(step, carry, zero, rows[0])[1]
    results = jax.tree.map(lambda x: jnp.zeros((len(rows), *x.shape), x.dtype), shapes)
    return lax.fori_loop(zero, count, advance, (carry, results))


def _in_words(dtype: np.dtype) -> np.dtype | str:
    """Widen a dtype of fewer than 32 bits to one that holds all its values."""
    return dtype if dtype.itemsize >= 4 else "f4" if jnp.issubdtype(dtype, jnp.floating) else "i4"
