"""What a policy may know before the first round."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from .tree import Tree


class Timing(eqx.Module):
    """When feedback arrives, if not at once.

    Attributes:
        delay: The rounds that an outcome is held back.
        batch: The rounds in a feedback batch, or None if outcomes come one by one.
        backlog: At least the number of outcomes that can be waiting.
    """

    delay: Int[Array, ""]
    batch: Int[Array, ""] | None
    backlog: int = eqx.field(static=True)
    # At least the deliveries that can be waiting, if batches are long enough to draw in bulk.
    _deliveries: int = eqx.field(static=True, default=0, kw_only=True)

    def known(self, round: Int[Array, ""]) -> Int[Array, ""]:
        """How many outcomes the policy has had when it chooses in this round."""
        start = round if self.batch is None else round - round % self.batch
        return jnp.maximum(start - self.delay, 0)


def _later(default: Any = None, *, static: bool = False) -> Any:
    return eqx.field(default=default, static=static, kw_only=True)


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
        narrowed: Whether a filter has left out arms. Rules heed `available` either way.
        lockstep: Whether runs advance side by side. A policy need not look at it.
        features: The arms' features, if they are the same in every round.
        feature_dim: The length of an arm's features, 0 where there are none.
        places: How many arms a round shows, or 0 if an action is a single arm.
        timing: When feedback arrives, or None if it does at once.
        normal: Whether each reward is known to be its mean plus normal noise.
    """

    available: Bool[Array, " arm"]
    n_real: Int[Array, ""]
    reward_range: Float[Array, " 2"]
    tree: Tree | None = None
    table: Float[Array, "arm point"] | None = None
    context_dim: int = eqx.field(static=True, default=0)
    horizon: int = eqx.field(static=True, default=1)
    narrowed: bool = eqx.field(static=True, default=False)
    lockstep: bool = eqx.field(static=True, default=True)
    features: Float[Array, "arm feature"] | None = _later()
    feature_dim: int = _later(0, static=True)
    places: int = _later(0, static=True)
    timing: Timing | None = _later()
    normal: bool = _later(False, static=True)
    # The loop sets these. Since they travel with the problem, they pass through any wrapper.
    _in_lanes: bool = _later(False, static=True)
    _unhidden: Bool[Array, " arm"] | None = _later()
    _key: PRNGKeyArray | None = _later()  # for `init`

    @property
    def n_arms(self) -> int:
        """The length that an array over arms must have."""
        return self.available.shape[-1]


def hides_arms(problem: Problem) -> bool:
    """Whether `available` may leave out more than padding: it is not the loop's own array."""
    return problem.narrowed or problem.available is not problem._unhidden


def narrowed(problem: Problem, allowed: Bool[Array, " arm"]) -> Problem:
    """The same problem with only the `allowed` arms."""
    return dataclasses.replace(problem, available=problem.available & allowed, narrowed=True)
