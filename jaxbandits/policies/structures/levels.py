"""One choice on the way down a structure, with all its siblings at hand."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from ...core.nodes import Turn
from ...core.problem import Problem
from ...numerics.arrays import at
from ...numerics.bits import key_of
from .table import Table


class Level(NamedTuple):
    """A level holds the children of one cluster, padded to the widest, or none past a leaf.

    Attributes:
        own: The fields of `Turn` in which they differ.
        path: The places that were chosen on the levels above.
    """

    number: Int[Array, ""]
    rows: Table
    exists: Bool[Array, " node"]
    own: dict[str, Any]
    clock: Int[Array, ""]
    path: Int[Array, " level"]
    problem: Problem

    def turn(self, clock: Array) -> Turn:
        """Make the turn at this clock, for a score that reads neither its parent nor a key."""
        return Turn(
            clock.astype(jnp.float32),
            self.exists.sum(dtype=jnp.int32).astype(jnp.float32),
            None,
            key_of(0, 0),
            self.problem,
            parent=at(self.rows, 0).nodes(),
            level=self.number + 1,
        )

    def follows(self, path: Int[Array, " level"]) -> Bool[Array, ""]:
        """Say whether the way here took these places."""
        return ((self.path == path) | (lax.iota(jnp.int32, len(path)) >= self.number)).all()
