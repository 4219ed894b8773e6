"""What a rule is given to score: one node, and what it has in common with its rivals."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from .problem import Problem, keyword


class Node(eqx.Module):
    """An arm or a cluster: its pulls, the sum of their rewards, and the rule's own state."""

    count: Float[Array, "*node"]
    total: Float[Array, "*node"]
    state: Any = None

    @property
    def mean(self) -> Float[Array, "*node"]:
        """The mean reward, 0 before the first pull."""
        return self.total / jnp.where(self.count > 0, self.count, 1)


class Rivals(eqx.Module):
    """All the nodes of a choice, along the last axis, for a score that depends on the others."""

    nodes: Node
    available: Bool[Array, " node"]
    learn_together: bool = eqx.field(static=True)


class Turn(eqx.Module):
    """What the nodes that compete in one choice have in common.

    Attributes:
        clock: The pulls of their parent; at the root, the rounds whose outcome is known.
        n_choices: How many they are.
        context: The round's context, if any.
        key: A key that is the same for all of them.
        problem: What `init` was given.
        parent: Their cluster. At the root, and in a flat rule, it holds all pulls.
    """

    clock: Float[Array, ""]
    n_choices: Float[Array, ""]
    context: Float[Array, " dim"] | None
    key: PRNGKeyArray
    problem: Problem
    parent: Node = eqx.field(kw_only=True)
    _rivals: Rivals | None = keyword()
