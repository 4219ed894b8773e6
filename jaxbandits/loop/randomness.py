"""All that is random in a run, which depends on the seed, a stream and the round alone."""

from typing import Any, NamedTuple

from jaxtyping import Array, Int, PRNGKeyArray, UInt

from ..core.arms import Arms
from ..core.problem import Problem
from ..numerics.bits import derived, key_of, salt

_POLICY, _NOISE, _SPAN = 0, 1, 2


class Draws(NamedTuple):
    round: Int[Array, ""]
    words: tuple[UInt[Array, ""], ...]  # of the policy's key, apart so that they vectorise
    for_show: Any
    for_pull: Any

    @property
    def key(self) -> PRNGKeyArray:
        return key_of(*self.words)


def draw(arms: Arms, problem: Problem, seed: PRNGKeyArray, round: Int[Array, ""]) -> Draws:
    ahead = arms.draw_ahead(key_of(*derived(seed, _NOISE, round)), round, problem)
    return Draws(round, derived(seed, _POLICY, round), *ahead)


def policy_key(seed: PRNGKeyArray, round: Int[Array, ""]) -> PRNGKeyArray:
    return key_of(*derived(seed, _POLICY, round))


def span_key(seed: PRNGKeyArray, first_round: Int[Array, ""]) -> PRNGKeyArray:
    return key_of(*derived(seed, _SPAN, first_round))


def init_key(seed: PRNGKeyArray) -> PRNGKeyArray:
    return _start_key(seed, 1)


def world_key(seed: PRNGKeyArray) -> PRNGKeyArray:
    return _start_key(seed, 2)


def _start_key(seed: PRNGKeyArray, stream: int) -> PRNGKeyArray:
    """Make a key by a cheap hash, since most runs never read it but would compile a cipher."""
    return key_of(salt(seed, stream << 24), salt(seed, stream << 28))
