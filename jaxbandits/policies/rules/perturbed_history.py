"""Exploring by mixing tosses of a fair coin into each node's rewards."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from ...core import checks
from ...core.nodes import Node, Turn
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ...numerics.bits import threefry
from ...numerics.draws import normal_of
from .. import rewards
from ..rule import Rule

_JUST_BELOW_ONE = 1 - 2**-22  # so that 1.1 × 10 is 11 tosses, however float32 rounds it


@stored_as("PerturbedHistory")
class PerturbedHistory(Rule):
    a: float

    def check(self, problem: Problem) -> None:
        rewards.require_bounded(problem)

    def score(self, node: Node, key: PRNGKeyArray, turn: Turn) -> Array:
        low = turn.problem.reward_range[0]
        total = (node.total - low * node.count) / rewards.width(turn.problem)
        tosses = jnp.ceil(self.a * node.count * _JUST_BELOW_ONE)
        perturbed = (total + heads(key, tosses)) / (node.count + tosses)
        return rewards.unplayed_first(node.count, perturbed)


def heads(key: PRNGKeyArray, tosses: Float[Array, ""]) -> Float[Array, ""]:
    """Draw Binomial(`tosses`, 1/2) with no loop.

    Up to 64 tosses are random bits. More are a rounded normal draw, with Sheppard's correction of
    its variance and the Cornish-Fisher term for its kurtosis.
    """

    def ones(word: Array, bits: Array) -> Array:
        unused = (32 - jnp.clip(bits, 0, 32)).astype(jnp.uint32)
        return lax.population_count(lax.shift_right_logical(word, unused)).astype(jnp.float32)

    first, second = threefry(key, 0, 0)
    z, many = normal_of(first), jnp.maximum(tosses, 64)
    spread = jnp.sqrt(many / 4 - 1 / 12) * (z - z * (z * z - 3) / (12 * many))
    counted = ones(first, tosses) + ones(second, tosses - 32)
    return jnp.where(tosses <= 64, counted, jnp.floor(many / 2 + spread + 0.5))


def perturbed_history(*, a: float = 1.1) -> Rule:
    """Play the best mean, after adding `a` tosses of a fair coin for each of an arm's rewards.

    The score is (s + Binomial(⌈a n⌉, 1/2)) / (n + ⌈a n⌉), and unplayed arms come first. Rewards are
    rescaled to [0, 1]. Above 64 tosses the binomial's CDF is right to 1e-4.

    Args:
        a: More explores more. At 0 the policy is greedy.

    Examples:
        >>> jb.policies.perturbed_history(a=2.1)
        PerturbedHistory(a=2.1)

    Kveton, Szepesvári, Ghavamzadeh and Boutilier (2019).
    """
    return PerturbedHistory(checks.number("a", a, low=0))
