"""Duels: an action is two arms, and the outcome is which of them won."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from ...core import checks
from ...core.arms import AnyArray, Arms, ArmTraits, Invariants, Noise, Outcome, Scene
from ...core.instance import Environment, Game
from ...core.labels import ArmNames, PerArm, defining_matrix
from ...core.problem import Problem
from ...numerics.arrays import at
from ...numerics.draws import uniform
from ..action_specs import JointSpec
from ..fixed import fixed

_TOLERANCE = 1e-6
_REGRETS = {"condorcet": "regret against the Condorcet winner", "copeland": "Copeland regret"}


class DuelArms(Arms):
    """A duel's regret is the mean of its two arms' gaps."""

    preferences: Float[AnyArray, "arm arm"]
    gaps: Float[AnyArray, " arm"]

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        return None, uniform(key)

    def show(self, world: None, noise: None, round: Array) -> Scene:
        return Scene(jnp.negative(self.gaps))

    def pull(self, world: None, draw: Array, scene: Scene, arm: Array) -> tuple[None, Outcome]:
        first, second = arm
        probability = lax.dynamic_slice(
            self.preferences, (first, second), (1, 1), allow_negative_indices=False
        )
        won, regret = draw < probability[0, 0], (at(self.gaps, first) + at(self.gaps, second)) / 2
        rewards = jnp.stack([won, ~won]).astype(jnp.float32)
        return None, Outcome(rewards, regret=regret, realized_regret=regret)

    def _traits(self) -> ArmTraits:
        return ArmTraits(action_spec=JointSpec(2), invariants=Invariants(pulls_in_a_round=(2, 2)))


def duels(preferences: PerArm, *, winner: str = "condorcet", names: ArmNames = None) -> Environment:
    """Let two arms meet in each round, of which i beats j with probability `preferences[i][j]`.

        condorcet: regret of a and b = (p[w][a] + p[w][b] - 1) / 2,  where w beats all other arms
        copeland:  regret of a and b = max(c) - (c[a] + c[b]) / 2

    An arm's Copeland score c is the share of the other arms that it beats. The side that wins is
    paid 1, and the other 0. An arm may meet itself.

    Args:
        preferences: A square matrix. The labels of a DataFrame, or the keys of a dict of rows, name
            the arms.
        winner: What regret is against. Every matrix has a Copeland winner.

    Examples:
        >>> cycle = [[0.5, 0.6, 0.4], [0.4, 0.5, 0.6], [0.6, 0.4, 0.5]]
        >>> env = jb.envs.duels(cycle, winner="copeland")
        >>> jb.trace(env, jb.policies.uniform(), horizon=4)["regret"].values.tolist()
        [0.0, 0.0, 0.0, 0.0]

    Yue and Joachims (2011); Zoghi, Karnin, Whiteson and de Rijke (2015).
    """
    winner = checks.choice("winner", winner, _REGRETS)
    matrix, names = _checked_preferences(preferences, names)
    settings, beats = {"kind": "duels", "preferences": matrix}, matrix > matrix.T
    scores = beats.sum(axis=1) / (len(matrix) - 1)
    if winner == "copeland":
        settings, gaps = settings | {"winner": winner}, scores.max() - scores
    elif scores.max() == 1:
        gaps = (matrix - matrix.T)[scores.argmax()] / 2
    else:
        raise ValueError(
            "preferences has no winner: regret needs an arm that beats all others, or "
            'winner="copeland"'
        )
    return fixed(
        settings,
        DuelArms(matrix, gaps),
        len(matrix),
        (0, 1),
        names=names,
        game=Game("duels", _REGRETS[winner]),
        duels=True,
        arms_per_round=2,
    )


def _checked_preferences(preferences: PerArm, names: ArmNames) -> tuple[np.ndarray, ArmNames]:
    preferences, names = defining_matrix("preferences", preferences, names)
    matrix = checks.probabilities("preferences", preferences, 2)
    if matrix.shape != (len(matrix),) * 2 or len(matrix) < 2:
        raise ValueError(
            f"preferences must be square, with two arms or more, and has the shape {matrix.shape}"
        )
    for i, j in np.argwhere(np.abs(matrix + matrix.T - 1) > _TOLERANCE)[:1]:
        raise ValueError(
            f"preferences must add to 1 across the diagonal, but [{i}][{j}] and [{j}][{i}] add to "
            f"{matrix[i, j] + matrix[j, i]:.8g}"
        )
    return matrix, names
