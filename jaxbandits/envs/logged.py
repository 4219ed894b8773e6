"""A log as arms: each round shows a row, which counts only if the policy plays the logged arm."""

from typing import TYPE_CHECKING, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ..core.arms import AnyArray, Arms, ArmTraits, Outcome, Scene
from ..core.problem import Problem
from ..core.stored_names import stored_as
from ..numerics.arrays import at
from ..numerics.bits import derived
from ..numerics.draws import uniform

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_NO_MATCH = -1
_N_STRIDES, _LONGEST_STRIDE = 256, 2048


class _Row(NamedTuple):
    action: Int[Array, ""]  # or `_NO_MATCH`, if the row is passed over whatever is played
    reward: Float[Array, ""]


class _Walk(NamedTuple):
    """An order that visits each row once, by a constant stride modulo the log's length."""

    row: Int[Array, ""]
    stride: Int[Array, ""]


class _World(NamedTuple):
    n_kept: Int[Array, ""]
    walk: _Walk | None


def strides_around(n_rows: int) -> np.ndarray:
    """List some strides that are coprime to `n_rows`, and so reach every row."""
    lengths = np.arange(1, min(n_rows, _LONGEST_STRIDE) + 1)
    return np.resize(lengths[np.gcd(lengths, n_rows) == 1], _N_STRIDES)


@stored_as("SparseContexts")
class SparseContexts(eqx.Module):
    """Contexts that are mostly 0, as each row's other values and the dimensions that hold them."""

    dimensions: Int[AnyArray, "entry row"]
    values: Float[AnyArray, "entry row"]
    width: int = eqx.field(static=True)

    @classmethod
    def of(cls, matrix: "csr_array") -> "SparseContexts":
        lengths = np.diff(matrix.indptr)
        is_filled = np.arange(max(lengths.max(), 1)) < lengths[:, None]
        dimensions, values = np.zeros(is_filled.shape, np.int32), np.zeros(is_filled.shape)
        dimensions[is_filled], values[is_filled] = matrix.indices, matrix.data
        return cls(dimensions.T, values.T, matrix.shape[1])

    def vector(self) -> Float[Array, " dim"]:
        """Return the context of a single row."""
        is_there = self.dimensions[:, None] == jnp.arange(self.width)
        return jnp.where(is_there, self.values[:, None], 0).sum(axis=0)


class LoggedArms(Arms):
    """Arms that show a log's rows, in order or by a start and a stride that each seed draws.

    The rows are shuffled once, so that any stride meets them in a random order, with no copy.

    Attributes:
        keep: The probability that a row is kept if it matches, or None if it always is.
        strides: Those that a walk may have, or None to go in order.
        centre: The mean of all rewards.
        expected: How many rows any policy keeps, on average.
    """

    actions: Int[Array, " row"]
    rewards: Float[Array, " row"]
    contexts: Float[Array, "dim row"] | SparseContexts | None
    keep: Float[Array, " row"] | None
    strides: Int[Array, " stride"] | None
    centre: Float[Array, ""]
    expected: int = eqx.field(static=True)

    def start(self, key: PRNGKeyArray) -> _World:
        if self.strides is None:
            return _World(jnp.int32(0), None)
        row, stride = (
            (bits % np.uint32(len(among))).astype(jnp.int32)
            for bits, among in zip(derived(key, 0, 0), (self.actions, self.strides), strict=True)
        )
        return _World(jnp.int32(0), _Walk(row, at(self.strides, stride)))

    def draw_ahead(
        self, key: PRNGKeyArray, round: Array, problem: Problem
    ) -> tuple[Array | None, None]:
        return None if self.keep is None else uniform(key), None

    def show(self, world: _World, coin: Array | None, round: Array) -> Scene:
        columns = self.actions, self.rewards, self.contexts, self.keep
        action, reward, context, keep = at(columns, round if world.walk is None else world.walk.row)
        if isinstance(context, SparseContexts):
            context = context.vector()
        may_count = round < len(self.actions)
        if keep is not None:
            may_count &= coin < keep
        row = _Row(jnp.where(may_count, action, _NO_MATCH), reward)
        return Scene(None, context, hidden=row, round=world.n_kept)  # type: ignore[arg-type]

    def pull(self, world: _World, key: None, scene: Scene, arm: Array) -> tuple[_World, Outcome]:
        is_kept, zero, walk = arm == scene.hidden.action, jnp.float32(0), world.walk
        outcome = Outcome(scene.hidden.reward, regret=zero, realized_regret=zero, _valid=is_kept)
        if walk is not None:
            back = walk.row - walk.stride
            walk = walk._replace(row=jnp.where(back < 0, back + len(self.actions), back))
        return _World(world.n_kept + is_kept.astype(jnp.int32), walk), outcome

    def _traits(self) -> ArmTraits:
        return ArmTraits(horizon=self.expected)
