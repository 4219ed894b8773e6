"""Arms whose pulls cost, until a budget is spent."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ...core import checks
from ...core.arms import AnyArray, Arms, ArmTraits, Noise, Outcome, Scene, World
from ...core.instance import Environment, EnvironmentTraits, Instance
from ...core.labels import PerArm
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ...core.sweeps import over_sweeps
from ...numerics.arrays import at, tree_where
from ...numerics.draws import uniform
from ..wrappers.forwarding import ArmsWrapper, EnvironmentWrapper, require_usual_game

END_TOTALS = "rounds", "finished"  # of runs that may end before the horizon

_LEAST_COST = 1e-9


class BudgetedArms(ArmsWrapper):
    """The world is that of the inner arms, and what has been spent. `ratio` is the best arm's."""

    costs: Float[AnyArray, " arm"]
    gaps: Float[AnyArray, " arm"]
    ratio: Float[AnyArray, ""]
    budget: Int[AnyArray, ""]

    def start(self, key: PRNGKeyArray) -> World:
        return self.inner.start(key), jnp.int32(0)

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        for_show, for_pull = self.inner.draw_ahead(key, round, problem)
        return for_show, (for_pull, uniform(self._own_key(key, "costs")))

    def show(self, world: World, noise: Noise, round: Array) -> Scene:
        """Rank the arms by their regret, so that the oracle plays the best ratio."""
        return self.inner.show(world[0], noise, round)._replace(
            relative_means=jnp.negative(self.gaps)
        )

    def pull(self, world: World, noise: Noise, scene: Scene, arm: Array) -> tuple[World, Outcome]:
        after, outcome = self.inner.pull(world[0], noise[0], scene, arm)
        cost = (noise[1] < at(self.costs, arm)).astype(jnp.float32)
        outcome = outcome._replace(cost=cost, totals=(outcome.totals or {}) | {"cost": cost})
        if not self._traits().has_own_regret:
            realized = self.ratio * cost - outcome.reward
            outcome = outcome._replace(regret=at(self.gaps, arm), realized_regret=realized)
        return until_over(self, world, (after, world[1] + cost.astype(jnp.int32)), outcome)

    def is_over(self, world: World) -> Array:
        return world[1] >= self.budget

    def _traits(self) -> ArmTraits:
        inner = super()._traits()
        return inner._replace(invariants=inner.invariants._replace(pulls_in_a_round=(0, 1)))


def until_over(arms: Arms, world: World, after: World, outcome: Outcome) -> tuple[World, Outcome]:
    """Skip the round if the run was over before it, and else count it in `END_TOTALS`."""
    was_over, is_over = arms.is_over(world), arms.is_over(after)
    assert was_over is not None and is_over is not None
    happened = ~was_over
    ends = {"rounds": jnp.int32(1), "finished": is_over.astype(jnp.int32)}
    outcome = outcome._replace(totals=(outcome.totals or {}) | ends, _valid=happened)
    return tree_where(happened, after, world), outcome


@stored_as("Budgeted")
class Budgeted(EnvironmentWrapper):
    costs: np.ndarray
    budget: float

    def _draw(self, seeds: np.ndarray) -> Instance:
        drawn = self.inner._draw(seeds)
        problem, means = drawn.problem, drawn.arms._traits().means
        for is_refused, what in [
            (problem.places, "a slate or a cascade"),
            (problem.sleeps, "sleeping arms"),
            (problem.has_costs, "arms with costs of their own"),
            (means is None, "means that depend on the context or the round"),
        ]:
            if is_refused:
                raise ValueError(f"budgeted needs one best ratio of mean to cost, and not {what}")
        costs = np.broadcast_to(self.costs, (1, self._size()))
        ratios = means / costs
        best = ratios.max(axis=1, keepdims=True)
        gaps = np.where(np.isclose(ratios, best, rtol=1e-12, atol=0), 0, (best - ratios) * costs)
        arms = BudgetedArms(drawn.arms, costs, gaps, best[:, 0], np.array([math.ceil(self.budget)]))
        return drawn._with(arms, has_costs=True)

    def _traits(self) -> EnvironmentTraits:
        regret = "pseudo-regret against the best ratio"
        return self.inner._traits().in_game("budgeted", regret, "cost", *END_TOTALS)


@over_sweeps
def budgeted(env: Environment, costs: PerArm, budget: float) -> Environment:
    """Let each pull of `env` cost 1 or 0, and end the run once the costs reach the budget.

        regret of a pull = ρ mean cost - mean,  where ρ is the best ratio of mean to mean cost

    From then on the curves stay flat, and a trace has the action -1. The horizon ends a run too, so
    give one that is long enough: a few times `budget` over the least cost. The result has the
    `cost` so far, the `rounds` played, and `finished`, which is 1 once the budget is spent. A
    policy reads `feedback.cost`.

    Args:
        costs: The probability that a pull costs 1, one for all arms or one for each.

    Examples:
        >>> env = jb.envs.budgeted(jb.envs.bernoulli([0.2, 0.8]), costs=1, budget=3)
        >>> jb.trace(env, jb.policies.oracle(), horizon=5)["action"].values.tolist()
        [1, 1, 1, -1, -1]

    Xia, Li, Qin, Yu and Liu (2015).
    """
    require_usual_game(env, "budgeted")
    costs = env._numbers_by_arm("costs", costs)
    is_cost = (costs >= _LEAST_COST) & (costs <= 1)
    checks.everywhere("costs", costs, is_cost, f"be above zero, in [{_LEAST_COST:g}, 1]")
    return Budgeted(env, costs, checks.positive("budget", budget, checks.MAX_ROUNDS))
