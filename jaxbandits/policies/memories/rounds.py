"""Time in rounds, for a memory that hears of a slate one place after another."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ...core.nodes import Node, Turn
from ...core.observations import Feedback
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ..rule import Rule


class Rounds(NamedTuple):
    latest: Int[Array, ""]  # the round that the last pull came from
    heard: Int[Array, ""]  # how many rounds there have been
    clock: Float[Array, ""]  # and how many are remembered

    @classmethod
    def none(cls) -> "Rounds":
        return cls(jnp.int32(-1), jnp.int32(0), jnp.float32(0))

    @classmethod
    def needed_by(cls, problem: Problem) -> "Rounds | None":
        """Start counting rounds on a slate. With one arm a round, the root's count is the clock."""
        return cls.none() if problem.places else None

    def is_new(self, feedback: Feedback) -> Bool[Array, ""]:
        return feedback.round != self.latest

    def after(self, feedback: Feedback, gamma: ArrayLike = 1.0) -> "Rounds":
        clock = jnp.where(self.is_new(feedback), gamma * self.clock + 1, self.clock)
        return Rounds(feedback.round, self.heard + self.is_new(feedback).astype(jnp.int32), clock)


def timed(rule: Rule, rounds: Rounds | None, cluster: Array) -> Rule:
    """Give the rule a clock at the root that counts these rounds."""
    return rule if rounds is None else _Timed(rule, rounds.clock, cluster == 0)


@stored_as("Timed")
class _Timed(Rule):
    rule: Rule
    clock: Float[Array, ""]
    is_at_root: Bool[Array, ""]

    def score(self, node: Node, key: PRNGKeyArray, turn: Turn) -> ArrayLike:
        clock = jnp.where(self.is_at_root, self.clock, turn.clock)
        return self.rule.score(node, key, dataclasses.replace(turn, clock=clock))
