"""A log as arms: each round shows a row, which counts only if the policy plays the logged arm."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ..core.arms import Arms, Outcome, Scene
from ..core.problem import Problem
from ..numerics.arrays import at
from ..numerics.bits import derived
from ..numerics.draws import uniform

_NO_MATCH = -1
_N_STRIDES, _LONGEST_STRIDE = 256, 2048


class _Row(NamedTuple):
    action: Int[Array, ""]  # or `_NO_MATCH`, if the row is passed over whatever is played
    reward: Float[Array, ""]


class _Walk(NamedTuple):
    """A walk visits each row once, by steps of one length around the log."""

    row: Int[Array, ""]
    stride: Int[Array, ""]


class _World(NamedTuple):
    n_kept: Int[Array, ""]
    walk: _Walk | None


def strides_around(n_rows: int) -> np.ndarray:
    """List some lengths of step that reach every row before they return."""
    lengths = np.arange(1, min(n_rows, _LONGEST_STRIDE) + 1)
    return np.resize(lengths[np.gcd(lengths, n_rows) == 1], _N_STRIDES)


class LoggedArms(Arms):
    """These arms show a log's rows, in order or by a walk that each seed draws for itself.

    If the rows are shuffled, any walk meets them in a random order, and needs no copy of them.

    Attributes:
        keep: The chance that a row is kept if it matches, or None if it always is.
        strides: Those that a walk may have, or None to go in order.
        centre: The mean of all rewards.
        expected: How many rows any policy keeps, on average.
    """

    actions: Int[Array, " row"]
    rewards: Float[Array, " row"]
    contexts: Float[Array, "dim row"] | None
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

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> Any:
        return None if self.keep is None else uniform(key), None

    def show(self, world: _World, coin: Array | None, round: Array) -> Scene:
        columns = self.actions, self.rewards, self.contexts, self.keep
        action, reward, context, keep = at(columns, round if world.walk is None else world.walk.row)
        may_count = round < len(self.actions)
        if keep is not None:
            may_count &= coin < keep
        row = _Row(jnp.where(may_count, action, _NO_MATCH), reward)
        return Scene(None, context, hidden=row, round=world.n_kept)  # type: ignore[arg-type]

    def pull(self, world: _World, key: None, scene: Scene, arm: Array) -> tuple[_World, Outcome]:
        is_kept, zero, walk = arm == scene.hidden.action, jnp.float32(0), world.walk
        outcome = Outcome(scene.hidden.reward, regret=zero, realized_regret=zero, happened=is_kept)
        if walk is not None:
            back = walk.row - walk.stride
            walk = walk._replace(row=jnp.where(back < 0, back + len(self.actions), back))
        return _World(world.n_kept + is_kept.astype(jnp.int32), walk), outcome

    def rounds_that_happen(self, horizon: int) -> int:
        return self.expected
