"""Base classes for wrappers, which forward all that they do not change."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray, PyTree

from ...compiler import loop_guards
from ...core.arms import Arms, ArmTraits, Noise, Outcome, Scene, World
from ...core.instance import Environment, EnvironmentTraits
from ...core.policy import parts_of
from ...core.problem import Problem
from ...numerics.bits import shifted

# Each kind of wrapper draws from its own stream of a round's key.
STREAMS = {
    "places": 2**20,
    "features": 2**21,
    "delays": 2**22,
    "sleeping": 2**23,
    "costs": 2**24,
    "side observations": 2**25,
    "cascade": 2**26,
}


class ArmsWrapper(Arms):
    """Plays as `inner` does, apart from what a subclass replaces."""

    inner: Arms

    def start(self, key: PRNGKeyArray) -> World:
        return self.inner.start(key)

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        return self.inner.draw_ahead(key, round, problem)

    def show(self, world: World, noise: Noise, round: Array) -> Scene:
        return self.inner.show(world, noise, round)

    def pull(self, world: World, noise: Noise, scene: Scene, arm: Array) -> tuple[World, Outcome]:
        return self.inner.pull(world, noise, scene, arm)

    def is_over(self, world: World) -> Array | None:
        return self.inner.is_over(world)

    def check(self, problem: Problem, *, learning: bool) -> None:
        self.inner.check(problem, learning=learning)

    def _traits(self) -> ArmTraits:
        """Keep all but the fast forms, which would bypass the wrapper."""
        return self.inner._traits()._replace(stationary=None, ignores_padding=False)

    def _own_key(self, key: PRNGKeyArray, stream: str) -> PRNGKeyArray:
        """Make a key for this wrapper's draws, apart from that of a like wrapper inside it."""
        return shifted(key, STREAMS[stream], len(parts_of(self.inner, type(self))))

    def _noise_of_pulls(
        self, key: PRNGKeyArray, stream: str, count: int, round: Array, problem: Problem
    ) -> Noise:
        """Draw independent noise for `count` pulls of the inner arms, along a first axis."""

        def draw(index: Array) -> Noise:
            return self.inner.draw_ahead(shifted(key, STREAMS[stream], index), round, problem)[1]

        return loop_guards.vmap(draw)(lax.iota(jnp.int32, count))


class EnvironmentWrapper(Environment):
    """Says of itself what `inner` does. A subclass writes `_draw`."""

    inner: Environment

    def _traits(self) -> EnvironmentTraits:
        return self.inner._traits()


def require_environment(env: object) -> None:
    if not isinstance(env, Environment):
        raise TypeError(f"env must be an environment of jb.envs, or a sweep of them; got {env!r}")


def require_usual_game(env: Environment, wrapper: str, *others: str) -> None:
    """Refuse an environment whose regret is its own, unless its game is one of `others`."""
    require_environment(env)
    if (game := env._game().name) not in (None, *others):
        raise ValueError(f"{wrapper} cannot take {game}: no regret is defined for the two together")


def require_room_in_info(info: PyTree, wrapper: str, *names: str) -> None:
    """Refuse arms whose own `info` cannot take the entries that a wrapper adds."""
    if info is not None and (type(info) is not dict or info.keys() & names):
        raise ValueError(
            f"{wrapper} adds {' and '.join(map(repr, names))} to an outcome's info, so the info of "
            "these arms must be a dict without those keys"
        )
