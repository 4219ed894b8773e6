"""A log as arms: round t shows row t, which counts only if the policy plays the logged arm."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ..core.arms import Arms, Outcome, Scene
from ..core.problem import Problem
from ..numerics.arrays import at
from ..numerics.draws import uniform

_NO_MATCH = -1


class _Row(NamedTuple):
    action: Int[Array, ""]  # or `_NO_MATCH`, if the row is passed over whatever is played
    reward: Float[Array, ""]


class LoggedArms(Arms):
    """The world is the number of rows kept so far.

    Attributes:
        keep: The chance that a row is kept if it matches, or None if it always is.
        centre: The mean of all rewards.
        expected: How many rows any policy keeps, on average.
    """

    actions: Int[Array, " row"]
    rewards: Float[Array, " row"]
    contexts: Float[Array, "dim row"] | None
    keep: Float[Array, " row"] | None
    centre: Float[Array, ""]
    expected: int = eqx.field(static=True)

    def start(self, key: PRNGKeyArray) -> Array:
        return jnp.int32(0)

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> Any:
        columns = self.actions, self.rewards, self.contexts, self.keep
        action, reward, context, keep = at(columns, round)
        may_count = round < len(self.actions)
        if keep is not None:
            may_count &= uniform(key) < keep
        return context, _Row(jnp.where(may_count, action, _NO_MATCH), reward)

    def show(self, world: Array, context: Array | None, round: Array) -> Scene:
        return Scene(None, context, round=world)  # type: ignore[arg-type]

    def pull(self, world: Array, row: _Row, scene: Scene, arm: Array) -> tuple[Array, Outcome]:
        is_kept, zero = arm == row.action, jnp.float32(0)
        outcome = Outcome(row.reward, regret=zero, realized_regret=zero, happened=is_kept)
        return world + is_kept.astype(jnp.int32), outcome

    def rounds_that_happen(self, horizon: int) -> int:
        return self.expected
