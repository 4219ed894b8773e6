"""What a policy may know before the first round."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from .tree import Tree


def keyword(default: Any = None, *, static: bool = False) -> Any:
    """Declare a field that is given by keyword alone."""
    return eqx.field(default=default, static=static, kw_only=True)


class Timing(eqx.Module):
    """When feedback arrives, if it does not arrive at once.

    Attributes:
        delay: The rounds that every outcome is held back.
        batch: The rounds in a feedback batch, or None if outcomes come one by one.
        backlog: At least the number of outcomes that can be waiting.
        longest: The most rounds that an outcome's own delay adds, or None if outcomes have none
            and so arrive in order. An outcome with a longer delay is lost.
    """

    delay: Int[Array, ""]
    batch: Int[Array, ""] | None
    backlog: int = eqx.field(static=True)
    longest: Int[Array, ""] | None = keyword()
    # At least the deliveries that can be waiting, if batches are long enough to draw in bulk.
    _deliveries: int = keyword(0, static=True)

    def known(self, round: Int[Array, ""]) -> Int[Array, ""]:
        """Count the outcomes that the policy has had by this round, if they arrive in order."""
        start = round if self.batch is None else round - round % self.batch
        return jnp.maximum(start - self.delay, 0)


class Problem(eqx.Module):
    """All that a policy may know before the first round.

    Attributes:
        available: A flag for each arm, false for those that may not be played.
        n_real: How many arms exist. The others are padding, at the end.
        reward_range: The lowest and highest reward. Either may be infinite.
        tree: The clusters, if the arms have any.
        table: `table[arm, x]` is what an arm pays at the point x of a latent source, if any.
        context_dim: The length of a context, 0 where there is none.
        horizon: The number of rounds.
        features: The arms' features, if they are the same in every round.
        feature_dim: The length of an arm's features, 0 where there are none.
        places: How many arms a slate shows, or 0 if there is no slate.
        timing: When feedback arrives, or None if it does at once.
        normal: Whether each reward is known to be its mean plus normal noise.
        sleeps: Whether the environment makes some arms unavailable in some rounds.
        has_costs: Whether each feedback has a `cost`.
        players: How many players share the arms, or 0 outside `jb.envs.players`.
        duels: Whether an action is two arms, of which one wins.
        arms_per_round: How many arms `select` returns at once. It is 1 in a slate, whose places
            are filled one by one.
        graph: `graph[i, j]` is true if playing arm i also shows a reward of arm j, or None without
            side observations. Its diagonal is true.
    """

    available: Bool[Array, " arm"]
    n_real: Int[Array, ""]
    reward_range: Float[Array, " 2"]
    tree: Tree | None = None
    table: Float[Array, "arm point"] | None = None
    context_dim: int = eqx.field(static=True, default=0)
    horizon: int = eqx.field(static=True, default=1)
    features: Float[Array, "arm feature"] | None = keyword()
    feature_dim: int = keyword(0, static=True)
    places: int = keyword(0, static=True)
    timing: Timing | None = keyword()
    normal: bool = keyword(False, static=True)
    sleeps: bool = keyword(False, static=True)
    has_costs: bool = keyword(False, static=True)
    players: int = keyword(0, static=True)
    duels: bool = keyword(False, static=True)
    arms_per_round: int = keyword(1, static=True)
    graph: Bool[Array, "arm arm"] | None = keyword()
    _info: PyTree = keyword()  # zeros, shaped like the `info` of one pull
    # The engine and the loop set these, and they travel with the problem through any wrapper.
    # Each default is the one that assumes nothing.
    _form: str = keyword("vmap", static=True)  # how runs are laid side by side
    _offers_all: bool = keyword(False, static=True)  # `available` leaves out only padding
    _is_sample: bool = keyword(False, static=True)  # a rule counts only the available arms
    _is_self_contained: bool = keyword(False, static=True)  # as in the policy's `Capabilities`
    _trees: tuple[Tree, ...] = keyword(())  # of the clusters that the policy brings
    _key: PRNGKeyArray | None = keyword()  # for `init`

    @property
    def n_arms(self) -> int:
        """The length that an array over arms must have."""
        return self.available.shape[-1]

    @property
    def has_info(self) -> bool:
        """Whether each feedback has an `info`."""
        return self._info is not None or self.players > 0

    @property
    def _in_lockstep(self) -> bool:
        return self._form in ("lanes", "vmap")

    @property
    def _fills_vectors(self) -> bool:
        """Whether a CPU's vector registers run along a run's own arrays, which padding helps."""
        return self._form in ("single", "vmap")

    @property
    def _has_own_delays(self) -> bool:
        return self.timing is not None and self.timing.longest is not None

    def _only(self, mask: ArrayLike) -> "Problem":
        mask = jnp.asarray(mask)
        if mask.shape != (self.n_arms,) or mask.dtype != bool:
            raise ValueError(
                f"which arms are available must be said by one bool for each of the "
                f"{self.n_arms:,} arms, not by {mask.dtype} of the shape {mask.shape}"
            )
        return dataclasses.replace(self, available=self.available & mask, _offers_all=False)
