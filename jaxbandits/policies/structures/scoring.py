"""Scoring a range of siblings by a rule, a window at a time."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from ...core import forms
from ...core.nodes import Rivals, Turn
from ...numerics import mending
from ...numerics.argmax import Best, rank
from ...numerics.arrays import window
from ...numerics.bits import salt, shifted
from .scorer import Scorer
from .table import Siblings, Table


def best_sibling(
    rule: Scorer, table: Table, siblings: Siblings, size: int, key: PRNGKeyArray, turn: Turn
) -> Best:
    """Find the best sibling. A node's draw depends on the key and its place, not on `size`."""

    def ranks_from(start: Array) -> Array:
        return rank(*in_window(rule, table, siblings, start, size, key, turn))

    return forms.best(ranks_from, siblings.size, size, siblings.limit, salt(key), turn.problem)


def in_window(
    rule: Scorer,
    table: Table,
    siblings: Siblings,
    start: Array | int,
    size: int,
    key: PRNGKeyArray,
    turn: Turn,
) -> tuple[Float[Array, " size"], Bool[Array, " size"]]:
    """Score the `size` siblings from `start` on, and flag those that may be played."""
    rows, flags = window(table, siblings.first + start, size), siblings.flags(start, size)
    keys = jax.vmap(lambda place: shifted(key, 0, place))(start + lax.iota(jnp.int32, size))
    rivals = Rivals(rows.nodes(), flags, rule._learns_together)
    return scores(rule, rows, keys, dataclasses.replace(turn, _rivals=rivals)), flags


def scores(rule: Scorer, rows: Table, keys: PRNGKeyArray, turn: Turn) -> Float[Array, " node"]:
    values = mending.vmap(lambda row, key: rule.score(row.nodes(), key, turn), (-1, 0))(rows, keys)
    if jnp.ndim(values) != 1:
        raise ValueError(
            f"{type(rule).__name__}.score must return one number for one node, "
            f"not an array of shape {jnp.shape(values)[1:]}"
        )
    return jnp.asarray(values, jnp.float32)
