"""Thompson sampling for arms with costs."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ...core.capabilities import Capabilities, Scores
from ...core.observations import Feedback, Obs
from ...core.policy import Policy
from ...core.problem import Problem
from ...core.signals import signal
from ...core.stored_names import stored_as
from ...numerics.argmax import NAN_SCORE, argmax
from ...numerics.arrays import revise
from ...numerics.bits import shifted
from ...numerics.draws import beta_logit
from ...numerics.elementary import exp
from ...numerics.sums import Sum
from .. import rewards

_COST_OUT_OF_RANGE = signal(
    "had met costs outside [0, 1], which budgeted_ts cannot model with a Beta posterior. Divide "
    "the costs and the budget by the highest cost"
)


class _Totals(NamedTuple):
    pulls: Int[Array, " arm"]
    rewards: Sum
    costs: Sum


@stored_as("BudgetedThompson")
class BudgetedThompson(Policy):
    def check(self, problem: Problem) -> None:
        _require_costs(problem)
        rewards.require_unit(problem)

    def init(self, problem: Problem) -> _Totals:
        _require_costs(problem)
        zero = Sum.zero((problem.n_arms,))
        return _Totals(jnp.zeros(problem.n_arms, jnp.int32), zero, zero)

    def select(self, state: _Totals, key: PRNGKeyArray, obs: Obs) -> tuple[_Totals, Array]:
        arm = argmax(key, self._ratios(state, key), obs.available)
        return state, jnp.where(arm == NAN_SCORE, _COST_OUT_OF_RANGE, arm)

    def _ratios(self, state: _Totals, key: PRNGKeyArray) -> Float[Array, " arm"]:
        """Draw each arm's mean over its mean cost. It is NaN if the costs are out of range."""
        pulls = state.pulls.astype(jnp.float32)

        def inverse_draw(key: PRNGKeyArray, total: Array) -> Array:
            return 1 + exp(-beta_logit(key, 1 + total, 1 + jnp.abs(pulls - total), below_one=False))

        costs = state.costs.value
        ratios = inverse_draw(shifted(key, 1, 0), costs) / inverse_draw(key, state.rewards.value)
        return jnp.where((costs >= 0) & (costs <= 1.00001 * pulls), ratios, jnp.nan)

    def update(self, state: _Totals, feedback: Feedback, problem: Problem) -> _Totals:
        def pulled(own: _Totals) -> _Totals:
            assert feedback.cost is not None
            sums = own.rewards.plus(feedback.reward), own.costs.plus(feedback.cost)
            return _Totals(own.pulls + 1, *sums)

        return revise(state, feedback.action, pulled)

    def capabilities(self, inherited: Capabilities) -> Capabilities:
        return Capabilities(
            is_self_contained=True,
            scores=lambda state, key, obs: Scores.of_arms(self._ratios(state, key), obs),
        )


def _require_costs(problem: Problem) -> None:
    if not problem.has_costs:
        raise ValueError("budgeted_ts needs arms with costs, such as those of jb.envs.budgeted")


def budgeted_ts() -> Policy:
    """Draw each arm's mean and its mean cost from two Beta posteriors, and play the best ratio.

    Both priors are uniform. Rewards and costs must lie in [0, 1].

    Examples:
        >>> env = jb.envs.budgeted(jb.envs.bernoulli([0.5, 0.6]), [0.1, 0.9], budget=1000)
        >>> policy = jb.policies.budgeted_ts()
        >>> int(np.bincount(jb.trace(env, policy, horizon=300)["action"]).argmax())  # the cheap one
        0

    Xia, Li, Qin, Yu and Liu (2015).
    """
    return BudgetedThompson()
