"""A rule with a memory that forgets, and which policies can be given one."""

import dataclasses

from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray, PyTree

from ...core.nodes import Node, Turn
from ...core.policy import Policy, parts_of, started
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ..rule import Rule, plain_rule
from ..structures.trees import Descent
from .memory import Memory, most_outcomes

_MOST_COUNTED = 2**24  # by ones, in float32


@stored_as("Forgetful")
class Forgetful(Rule):
    rule: Rule
    memory: Memory

    @property
    def learner(self) -> Rule:
        return self.memory.learner(self.rule)

    def check(self, problem: Problem) -> None:
        self.rule.check(problem)
        self.memory.check(problem)

    def score(self, node: Node, key: PRNGKeyArray, turn: Turn) -> ArrayLike:
        return self.rule.score(node, key, turn)

    def start(self, problem: Problem) -> PyTree:
        return started(self.learner.start, problem)

    def learn(self, node: Node, reward: Array, context: Array | None) -> PyTree:
        return self.learner.learn(node, reward, context)

    def _memory(self) -> Memory:
        return self.memory


def with_memory(name: str, policy: Policy, memory: Memory) -> Policy:
    """Give this memory to a rule, or to the rule of a descent."""
    if isinstance(policy, Descent):
        return dataclasses.replace(policy, rule=_forgetful(name, policy.rule, memory))
    return _forgetful(name, policy, memory)


def _forgetful(name: str, policy: Policy, memory: Memory) -> Forgetful:
    advice = f"It also takes a descent. Put {name} inside any other policy, around its rule"
    rule, kind = plain_rule(policy, name, advice), type(policy).__name__
    if any(part._memory().forgets for part in parts_of(rule, Rule)):
        raise ValueError(
            f"{name} cannot take a rule that forgets already: "
            "use one of discounted, windowed and restarting"
        )
    if rule._writes("pass_down") or rule._writes("pass_up"):
        raise ValueError(f"{name} cannot take {kind}, which passes values along the tree")
    if rule._learns_jointly:
        raise ValueError(
            f"{name} cannot take {kind}, whose weights are not sums over a node's own pulls. "
            "For arms that change, use exp3_s"
        )
    return Forgetful(rule, memory)


def require_countable(name: str, problem: Problem) -> None:
    """Refuse a horizon too long for a memory that may never forget anything."""
    if problem.horizon * max(most_outcomes(problem), 1) > _MOST_COUNTED:
        raise ValueError(
            f"{name} counts in float32, and so takes at most {_MOST_COUNTED:,} outcomes: "
            "shorten the horizon"
        )
