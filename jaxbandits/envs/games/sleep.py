"""Arms that come and go."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ...core import checks
from ...core.arms import AnyArray, Noise, Outcome, Scene, World
from ...core.instance import Environment, EnvironmentTraits, Instance
from ...core.labels import PerArm
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ...core.sweeps import over_sweeps
from ...numerics.arrays import materialize
from ...numerics.draws import uniform
from ..custom import JOINT_GAME
from ..wrappers.forwarding import ArmsWrapper, EnvironmentWrapper, require_usual_game


class SleepingArms(ArmsWrapper):
    awake: Float[AnyArray, " arm"]

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        """Leave the coins as a key: drawn ahead, they would take many times the arms' memory."""
        for_show, for_pull = self.inner.draw_ahead(key, round, problem)
        return (for_show, self._own_key(key, "sleeping")), for_pull

    def show(self, world: World, noise: Noise, round: Array) -> Scene:
        scene = self.inner.show(world, noise[0], round)
        offered = True if scene.available is None else scene.available
        awake = materialize(offered & (uniform(noise[1], self.awake.shape) < self.awake))
        return scene._replace(available=materialize(jnp.where(awake.any(), awake, offered)))

    def pull(self, world: World, noise: Noise, scene: Scene, arm: Array) -> tuple[World, Outcome]:
        world, outcome = self.inner.pull(world, noise, scene, arm)
        traits = self._traits()
        if traits.action_spec.shape or traits.has_own_regret:  # both go by the scene
            return world, outcome
        return world, outcome._replace(regret=None, realized_regret=None)


@stored_as("Sleeping")
class Sleeping(EnvironmentWrapper):
    awake: np.ndarray

    def _draw(self, seeds: np.ndarray) -> Instance:
        drawn = self.inner._draw(seeds)
        awake = np.broadcast_to(self.awake, (1, self._size()))
        return drawn._with(SleepingArms(drawn.arms, awake), sleeps=True)

    def _traits(self) -> EnvironmentTraits:
        inner, regret = self.inner._traits(), "pseudo-regret among the arms awake"
        return inner if inner.game.name else inner.in_game(None, regret)


@over_sweeps
def sleeping(env: Environment, awake: PerArm) -> Environment:
    """Let each arm of `env` be awake by its own coin in each round. If none is, all are.

    Only an arm that is awake may be played, and regret is against the best of those. A cluster is
    awake if one of its arms is. A policy of your own reads `obs.available`.

    Args:
        awake: The probability of being awake, one for all arms or one for each.

    Examples:
        >>> env = jb.envs.sleeping(jb.envs.bernoulli([0.3, 0.5, 0.6]), [1, 1, 0])
        >>> jb.trace(env, jb.policies.oracle(), horizon=4)["action"].values.tolist()
        [1, 1, 1, 1]
    """
    require_usual_game(env, "sleeping", "players", JOINT_GAME)
    return Sleeping(env, checks.probabilities("awake", env._numbers_by_arm("awake", awake), 1))
