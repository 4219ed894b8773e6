"""Hierarchical optimistic optimisation, for a tree whose clusters are ever smaller regions."""

import math

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from ...core import checks
from ...core.nodes import Node, Turn
from ...core.policy import Policy
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ...numerics.elementary import exp, log
from .. import rewards
from ..rule import Rule
from ..structures.members import Members
from ..structures.trees import descend


@stored_as("HOO")
class HOO(Rule):
    """A node's state is the highest B among its children, and infinite for an arm."""

    nu: float
    rho: float
    scale: float

    def start(self, problem: Problem) -> Array:
        return jnp.float32(jnp.inf)

    def pass_up(self, node: Node, children: Members) -> Array:
        return children.max(lambda child: self._b_value(child, children.level, children.problem))

    def score(self, node: Node, key: PRNGKeyArray, turn: Turn) -> Array:
        return self._b_value(node, turn.level, turn.problem)

    def _b_value(self, node: Node, level: Array, problem: Problem) -> Array:
        variation = self.nu * exp(level.astype(jnp.float32) * log(jnp.float32(self.rho)))
        bonus = self.scale * jnp.sqrt(2 * math.log(problem.horizon) / node.count)
        u_value = rewards.unplayed_first(node.count, node.mean + bonus + variation)
        return jnp.minimum(u_value, node.state)


def hoo(*, nu: float = 1, rho: float = 0.5, scale: float = 1) -> Policy:
    """Play truncated HOO: go down the tree of clusters by the highest B on each level.

        U = mean + scale sqrt(2 ln T / n) + ν ρ^h,    B = min(U, the highest B of the children)

    T is the horizon, and h is a node's level, which is 1 for the root's children. U is infinite
    for a node that has not been played. A round costs time in proportion to the tree's depth.

    Args:
        nu: With `rho`, it bounds how much the means within a cluster of level h differ: by ν ρ^h.
        rho: In (0, 1].
        scale: The width of the rewards' range, or twice the standard deviation of their noise.

    Examples:
        >>> env = jb.envs.function(lambda x: 1 - abs(x[0] - 0.3), [(0, 1)], depth=3, sd=0.01)
        >>> run = jb.trace(env, jb.policies.hoo(scale=0.02), horizon=300)
        >>> int(np.bincount(run["action"]).argmax())  # the cell from 0.25 to 0.375
        2

    Bubeck, Munos, Stoltz and Szepesvári (2011).
    """
    rho = checks.positive("rho", rho, 1)
    return descend(HOO(checks.number("nu", nu, low=0), rho, checks.number("scale", scale, low=0)))
