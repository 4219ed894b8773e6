"""Rules such as Exp3, in which all siblings learn from a pull of one.

They weight a reward by the probabilities of its own round. Where those cannot be worked out again
at the update, because feedback is late or arms may have been hidden, `select` keeps them.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from ...core.choice import ForUpdate
from ...core.nodes import RuleLike
from ...core.observations import Feedback
from ...core.problem import Problem
from ...core.tree import bucket
from ...numerics.arrays import (
    at,
    materialize,
    padded,
    put,
    put_window,
    repeated,
    tree_where,
    when,
    window,
)
from ...numerics.statics import wrap_static
from .table import Siblings, Table


class Distribution(NamedTuple):
    """The probabilities by which one of some siblings was chosen in a round."""

    round: Int[Array, "*level"]
    probabilities: Float[Array, " node *level"]
    available: Bool[Array, " node *level"]


class Observed(NamedTuple):
    """What siblings learn from one round.

    Attributes:
        probabilities: The probability with which each was played.
        reward: What the one that was played paid.
        seen: Those whose reward is known: the one played, and any side observations.
        seen_probabilities: The probability that each had of being seen.
        rewards: The rewards that were seen. It is one number if only one can be.
    """

    available: Bool[Array, " node"]
    probabilities: Float[Array, " node"]
    reward: Float[Array, ""]
    seen: Bool[Array, " node"]
    seen_probabilities: Float[Array, " node"]
    rewards: Float[Array, "*node"]


def width_of(limit: int, problem: Problem) -> int:
    """Say how many rows hold all the siblings. Only vectors gain by padding."""
    return bucket(limit) if problem._fills_vectors else limit


def blank(width: int, n_levels: int, problem: Problem) -> ForUpdate | None:
    if problem.places:
        raise ValueError(
            "it weights a reward by the probability of its one arm a round, and this environment "
            "shows several"
        )
    if problem._is_self_contained and problem._offers_all and problem.timing is None:
        return None
    zeros = jnp.zeros(bucket(width), jnp.float32)
    return ForUpdate(repeated(Distribution(jnp.int32(-1), zeros, zeros.astype(bool)), n_levels))


def distribution(
    rule: RuleLike, table: Table, siblings: Siblings, round: Array, problem: Problem
) -> Distribution:
    size = width_of(siblings.limit, problem)
    nodes, available = window(table, siblings.first, size).nodes(), siblings.flags(0, size)
    probabilities = rule._probability(nodes, nodes, available, problem)
    return Distribution(round, jnp.where(available, probabilities, 0), available)


def kept_on_level(kept: ForUpdate, level: Array, chosen_by: Distribution) -> ForUpdate:
    round, probabilities, available = chosen_by
    extra = len(kept.value.probabilities) - len(probabilities)
    wide = Distribution(round, padded(probabilities, extra), padded(available, extra))
    return ForUpdate(put(kept.value, level, wide))


def updated(
    rule: RuleLike,
    kept: ForUpdate | None,
    feedback: Feedback,
    probability: Array | None,
    problem: Problem,
    table: Table,
    row: Array,
    siblings: Siblings,
    *,
    is_flat: bool,
) -> Table:
    """Return the table after these siblings have learnt from a pull of the one in this row.

    Args:
        probability: The arm's real probability, if a wrapper changed it.
        is_flat: Whether the siblings are all the arms. Only then is it known how likely each side
            observation was, so only then do the weights learn from those.
    """
    size = width_of(siblings.limit, problem)

    def as_now(_: object) -> Distribution:
        return distribution(rule, table, siblings, jnp.int32(0), problem)

    if kept is None:
        _, probabilities, available = as_now(None)
    else:  # a wrapper may pass on a round that was never chosen, or drop what `select` returned
        round, probabilities, available = at(kept.value, siblings.level)
        then = Distribution(round, probabilities[:size], available[:size])
        _, probabilities, available = when(round != feedback.round, as_now, then)
    rows, places = materialize(window(table, siblings.first, size)), lax.iota(jnp.int32, size)
    played, reward = places == row - siblings.first, feedback.reward
    observed = Observed(available, probabilities, reward, played, probabilities, reward)
    if probability is not None:
        real = jnp.where(played, probability, probabilities)
        observed = observed._replace(seen_probabilities=real)
    elif problem.graph is not None and is_flat:
        extra, shown_by = size - problem.n_arms, probabilities[: problem.n_arms, None]
        observed = observed._replace(
            seen=padded(feedback.info["seen"], extra),
            seen_probabilities=padded(jnp.where(problem.graph, shown_by, 0).sum(axis=0), extra),
            rewards=padded(feedback.info["rewards"], extra),
        )
    state = rule._learn_jointly(rows.nodes(), observed, problem)
    state = tree_where(places < siblings.size, wrap_static(state), rows.state)
    return table._replace(state=put_window(table.state, siblings.first, state))
