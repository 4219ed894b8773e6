"""Rewards that are given for every round and arm, as an adversary would fix them."""

import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from ...core import checks
from ...core.arms import AnyArray, Arms, ArmTraits, Invariants, Noise, Outcome, Scene
from ...core.instance import Environment, Game
from ...core.labels import ArmNames, PerArm, defining_columns
from ...core.problem import Problem
from ...numerics.arrays import at
from .. import precision
from ..fixed import fixed


class SequenceArms(Arms):
    """A round's means are its rewards.

    Attributes:
        gains: How much each round adds to the highest sum of a column.
        highest: The highest reward of each round.
    """

    rewards: Float[AnyArray, "round arm"]
    gains: Float[AnyArray, " round"]
    highest: Float[AnyArray, " round"]

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        self._require_rows(problem)  # `rollout` calls no `check`
        return None, at((self.gains, self.highest), round)

    def show(self, world: None, noise: None, round: Array) -> Scene:
        return Scene(lax.dynamic_index_in_dim(self.rewards, round, keepdims=False))

    def pull(self, world: None, noise: Noise, scene: Scene, arm: Array) -> tuple[None, Outcome]:
        (gain, highest), reward = noise, at(scene.means, arm)
        regret, totals = gain - reward, {"best_pulls": reward == highest}
        return None, Outcome(reward, totals=totals, regret=regret, realized_regret=regret)

    def check(self, problem: Problem, *, learning: bool) -> None:
        self._require_rows(problem)
        precision.require(self.rewards.mean(axis=0), np.ptp(problem.reward_range), problem)

    def _traits(self) -> ArmTraits:
        return ArmTraits(invariants=Invariants(regret_may_fall=True))

    def _require_rows(self, problem: Problem) -> None:
        if len(self.gains) < problem.horizon:
            raise ValueError(
                f"the sequence has {len(self.gains):,} rounds, and is shorter than the horizon of "
                f"{problem.horizon:,}"
            )


def sequence(rewards: PerArm, clusters: PerArm = None, *, names: ArmNames = None) -> Environment:
    """Play a table of rewards in order: in round t, arm k pays `rewards[t][k]`.

    Regret at t is the highest sum of a column up to t, less the policy's sum. It may be negative.
    The problem says that rewards lie in [0, 1] if they do, and else gives the table's range. The
    columns of a DataFrame name the arms.

    Examples:
        >>> env = jb.envs.sequence([[1, 0], [0, 1], [0, 1], [1, 0]])
        >>> jb.trace(env, jb.policies.oracle(), horizon=4)["regret"].values.tolist()
        [0.0, -1.0, -1.0, -2.0]
    """
    rewards, names, clusters = defining_columns("rewards", rewards, names, clusters)
    table = checks.array("rewards", rewards, 2)
    low, high = table.min(), table.max()
    gains = np.diff(table.cumsum(axis=0).max(axis=1), prepend=0)
    arms = SequenceArms(table, gains, table.max(axis=1))
    settings = {"kind": "sequence", "rewards": table}
    reward_range = (0, 1) if low >= 0 and high <= 1 else (low, high)
    game = Game("sequence", "regret against the best fixed arm")
    return fixed(settings, arms, table.shape[1], reward_range, clusters, names, game=game)
