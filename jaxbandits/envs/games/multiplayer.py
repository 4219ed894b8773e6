"""Several players on the same arms, who earn nothing where they collide."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int

from ...core import checks
from ...core.arms import ArmTraits, Invariants, Noise, Outcome, Scene, World
from ...core.instance import Environment, EnvironmentTraits, Instance
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ...core.sweeps import over_sweeps
from ...numerics.arrays import materialize
from ..action_specs import PlayersSpec
from ..wrappers.forwarding import require_room_in_info, require_usual_game
from ..wrappers.slates import ROUNDING, SlateArms, WithPlaces, highest


class PlayerArms(SlateArms):
    """Each player has a place's noise, and those on one arm meet the draw of the first of them."""

    may_lose: bool = eqx.field(static=True)  # then a collision can be better than an arm

    def pull(
        self, world: World, noise: Noise, scene: Scene, arm: Int[Array, " player"]
    ) -> tuple[World, Outcome]:
        pulls, means = self._pull_each(world, noise[1], scene, arm, scene.means, unroll=False)
        draws, means = materialize((pulls.reward, means))
        players, is_with = lax.iota(jnp.int32, self.size)[:, None], arm[:, None] == arm[None]
        collided = (is_with & (players != players.T)).any(axis=0)
        first = materialize(jnp.where(is_with, players, self.size).min(axis=0))
        sensed = jnp.where(players == first[None], draws[:, None], 0).sum(axis=0)
        rewards, means = (jnp.where(collided, 0, x) for x in (sensed, means))
        best = self._best(scene)
        gap, rounding = best - means.sum(), ROUNDING * self.size * jnp.abs(means).sum()
        after, own = self.inner.pull(world, noise[0], scene, arm[0])
        regret = jnp.where(jnp.abs(gap) <= rounding, 0, gap)
        outcome = Outcome(rewards, own.delay, regret=regret, realized_regret=best - rewards.sum())
        if self._traits().has_extras:
            outcome = self._with_extras(outcome, jax.tree.map(lambda x: x[first], pulls))
        return after, outcome._replace(
            info=(outcome.info or {}) | {"collided": collided, "sensed": sensed},
            totals=(outcome.totals or {}) | {"collisions": collided.sum(dtype=jnp.int32)},
        )

    def _best(self, scene: Scene) -> Array:
        """Add up the best means. If fewer arms are awake than players, one must take the rest."""
        if (best := self._fixed_best(scene)) is not None:
            return best
        means = highest(scene.means, scene, self.size)
        if scene.available is not None:
            n_awake = scene.available.sum(dtype=jnp.int32)
            is_crowded = (lax.iota(jnp.int32, self.size) == n_awake - 1) & (n_awake < self.size)
            means = jnp.where(is_crowded, 0, means)
        return means.sum()

    def check(self, problem: Problem, *, learning: bool) -> None:
        super().check(problem, learning=learning)
        checks.integer("players times rounds", self.size * problem.horizon, high=checks.MAX_ROUNDS)

    def _traits(self) -> ArmTraits:
        inner = self.inner._traits()
        invariants = Invariants((self.size, self.size), self.may_lose or inner.has_own_regret)
        return super()._traits()._replace(action_spec=PlayersSpec(self.size), invariants=invariants)


@stored_as("Players")
class Players(WithPlaces):
    def _draw(self, seeds: np.ndarray) -> Instance:
        drawn, top = self._inner_draw(seeds)
        require_room_in_info(drawn.problem._info, "players", "collided", "sensed")
        low, high = drawn.problem.reward_range.T
        best = None if top is None else top.sum(axis=1)
        arms = PlayerArms(drawn.arms, self.size, best, may_lose=bool(low.min() < 0))
        # A collision pays 0, which is neither normal noise nor a value of a latent source.
        return drawn._with(
            arms,
            players=self.size,
            reward_range=np.stack([np.minimum(low, 0), np.maximum(high, 0)], axis=1),
            normal=False,
            table=None,
        )

    def _traits(self) -> EnvironmentTraits:
        return self.inner._traits().in_game("players", "pseudo-regret of all players", "collisions")


@over_sweeps
def players(env: Environment, count: int) -> Environment:
    """Let `count` players share the arms of `env`. Those who pick the same arm earn nothing.

    Each player has its own copy of the policy, and they do not talk. Regret is the sum of the best
    `count` means, less those of the arms that one player had alone. The result also has
    `collisions`, to which each player who collides adds 1. A metric gets the players' states along
    a first axis. A player's `feedback.info` has `collided`, and the arm's draw as `sensed`.

    Where fewer arms are awake than there are players, some must collide, so regret is against all
    but the worst of those arms.

    Examples:
        >>> jb.envs.players(jb.envs.bernoulli([0.3, 0.5, 0.6]), 2).instance().problem.players
        2

    Besson and Kaufmann (2018).
    """
    require_usual_game(env, "players")
    if (count := checks.integer("count", count)) > env._size():
        raise ValueError(f"there are more players than arms: {count:,} for {env._size():,} arms")
    return Players(env, count)
