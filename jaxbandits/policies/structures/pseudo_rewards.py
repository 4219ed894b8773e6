"""Tables of pseudo-rewards: bounds on what each arm would pay, given what another did."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array

from ...core import checks
from ...core.problem import Problem
from ...core.stored_names import stored_as

_MOST_ENTRIES = 2**22  # a larger table is not worth its memory


@stored_as("PseudoRewards")
class PseudoRewards(NamedTuple):
    values: ArrayLike  # [k, v]: the rewards that arm k can pay
    bounds: ArrayLike  # [k, v, l]: the pseudo-reward of arm l, given that one

    def given(self, arm: Array, reward: Array) -> tuple[Array, Array]:
        """Return the pseudo-reward of every arm, and whether the table lists this reward."""
        matches = lax.dynamic_index_in_dim(self.values, arm, keepdims=False) == reward
        column = jnp.where(matches, lax.iota(jnp.int32, len(matches)), -1).max()
        rows = jnp.reshape(self.bounds, (-1, np.shape(self.bounds)[-1]))
        return lax.dynamic_index_in_dim(
            rows, arm * len(matches) + column, keepdims=False
        ), column >= 0

    def check(self, problem: Problem) -> None:
        values = np.asarray(self.values, np.float32)
        if len(values) != problem.n_arms:
            raise ValueError(
                f"pseudo_rewards is for {len(values)} arms, and there are {problem.n_arms}"
            )
        possible = problem.reward_range if problem.table is None else problem.table
        if len(missing := np.setdiff1d(np.asarray(possible, np.float32), values)):
            raise ValueError(
                f"rewards can be {missing[0]:g}, which is not among values={values[0].tolist()}"
            )


def by_search(table: Array, arm: Array, reward: Array) -> tuple[Array, Array]:
    """Find every arm's pseudo-reward in a latent source's table, and if the reward is in it."""
    matches = lax.dynamic_index_in_dim(table, arm, keepdims=False) == reward
    return jnp.where(matches[None], table, -jnp.inf).max(axis=1), matches.any()


def of_latent_source(table: np.ndarray) -> PseudoRewards | None:
    """Tabulate max{g_l(x) : g_k(x) = r} for all l, k and r, unless that is too large to keep."""
    table = table.astype(np.float32)
    ordered = np.sort(table, axis=1)
    n_arms, n_values = len(table), 1 + (np.diff(ordered) != 0).sum(axis=1).max()
    if n_arms * n_values * n_arms > _MOST_ENTRIES:
        return None
    values, bounds = np.full((n_arms, n_values), np.inf), np.zeros((n_arms, n_values, n_arms))
    for arm, row in enumerate(table):
        distinct, starts = np.unique(ordered[arm], return_index=True)
        values[arm, : len(distinct)] = distinct
        bounds[arm, : len(distinct)] = np.maximum.reduceat(table.T[np.argsort(row)], starts)
    return PseudoRewards(values, bounds)


def of_user(pseudo_rewards: ArrayLike | None, values: ArrayLike | None) -> PseudoRewards | None:
    if pseudo_rewards is None:
        if values is not None:
            raise ValueError("values names the columns of pseudo_rewards, which was not given")
        return None
    table = checks.array("pseudo_rewards", pseudo_rewards, 3)
    n_arms, n_values = len(table), table.shape[2]
    listed = checks.array("values", range(n_values) if values is None else values, 1)
    if table.shape != (n_arms, n_arms, len(np.unique(listed))) or len(listed) != n_values:
        raise ValueError(
            f"pseudo_rewards must have the shape (arms, arms, distinct values), got {table.shape} "
            f"for values={listed.tolist()}"
        )
    table[np.arange(n_arms), np.arange(n_arms)] = listed  # an arm's own reward is known exactly
    return PseudoRewards(np.tile(listed, (n_arms, 1)), table.transpose(1, 2, 0))
