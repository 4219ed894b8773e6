"""Contextual policies in which every node fits its own ridge regression."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from ...core import checks
from ...core.nodes import Node, Turn
from ...core.policy import Policy
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ...numerics.arrays import materialize, tree_where
from ...numerics.draws import normal
from ...numerics.sums import MOST_UNROLLED, Sum, dot
from ..rule import Rule
from ..structures.trees import descend

_LEAST_PIVOT = 1e-6  # of its diagonal entry; rounding makes up a tenth of one so small


class _Regression(NamedTuple):
    """B^-1 is kept as RᵀR, and so stays positive definite."""

    weights: Float[Array, " dim"]
    # R, cut into its rows where they are few: XLA then reads each in place, for many nodes at once.
    rows: list[Float[Array, "*rows dim"]]


def _cut_into_rows(root: Array) -> list[Array]:
    return list(root) if len(root) <= MOST_UNROLLED else [root]


class LinearRule(Rule):
    """Nodes keep B = ridge I + Σ x xᵀ and μ = B⁻¹ Σ r x. Write `score` with `predict`."""

    ridge: float

    def predict(self, node: Node, context: Array | None) -> tuple[Array, Array]:
        """Return xᵀμ and xᵀB⁻¹x for the node, where x is the context."""
        assert context is not None
        first, *others = (jnp.square(dot(row, context)).sum() for row in node.state.rows)
        return dot(node.state.weights, context), sum(others, start=first)

    def check(self, problem: Problem) -> None:
        if not problem.context_dim:
            raise ValueError("it needs contexts, and this environment has none")

    def start(self, problem: Problem) -> _Regression:
        root = jnp.eye(problem.context_dim, dtype=jnp.float32) / jnp.sqrt(self.ridge)
        return _Regression(jnp.zeros(problem.context_dim, jnp.float32), _cut_into_rows(root))

    def learn(self, node: Node, reward: Array, context: Array | None) -> _Regression:
        """Take one step of recursive least squares, in Potter's square-root form."""
        assert context is not None
        weights, root = node.state.weights, jnp.vstack(node.state.rows)
        whitened = (root * context[None]).sum(axis=1)
        variance = 1 + (whitened * whitened).sum()
        gain = (root * whitened[:, None]).sum(axis=0) / variance
        shrink = variance / (variance + jnp.sqrt(variance))
        weights = weights + gain * (reward - (weights * context).sum())
        return _Regression(weights, _cut_into_rows(root - shrink * whitened[:, None] * gain[None]))

    def _for_forgetting(self) -> Rule:
        """Recursive least squares cannot take data out again, so fit the regression anew."""
        return _Refitting(self.ridge) if self._states("_for_forgetting", "start", "learn") else self


class _Refitted(NamedTuple):
    """What `LinearRule.predict` reads, and the sums that it follows from."""

    weights: Float[Array, " dim"]
    rows: list[Float[Array, "*rows dim"]]
    moments: Sum  # Σ x xᵀ, with Σ r x as one more column


@stored_as("Refitting")
class _Refitting(Rule):
    """A linear rule's regression, kept so that data can leave it while the ridge stays.

    It stands in for the rule's `start` and `learn`. Each change costs dim³ steps.
    """

    ridge: float

    def score(self, node: Node, key: PRNGKeyArray, turn: Turn) -> Array:
        raise NotImplementedError("the linear rule itself gives the score")

    def start(self, problem: Problem) -> _Refitted:
        dim = problem.context_dim
        root = jnp.eye(dim, dtype=jnp.float32) / jnp.sqrt(self.ridge)
        return _Refitted(
            jnp.zeros(dim, jnp.float32), _cut_into_rows(root), Sum.zero((dim, dim + 1))
        )

    def learn(self, node: Node, reward: Array, context: Array | None) -> _Refitted:
        return self._fitted(node.state.moments.plus(_moments(reward, context)))

    def fade(self, node: Node, gamma: Array) -> _Refitted:
        return self._fitted(jax.tree.map(lambda x: gamma * x, node.state.moments))

    def unlearn(self, node: Node, reward: Array, context: Array | None) -> _Refitted:
        rest = node.state.moments.plus(-_moments(reward, context))
        return self._fitted(tree_where(node.count > 1, rest, Sum.zero(rest.value.shape)))

    def _fitted(self, moments: Sum) -> _Refitted:
        """With B = LLᵀ, elimination turns [B, f, I] into [Lᵀ, L⁻¹f, L⁻¹].

        It is spelt out, since a call of LAPACK would leave the CPU kernel.
        """
        dim = len(moments.value)
        places, identity = lax.iota(jnp.int32, dim), jnp.eye(dim, dtype=jnp.float32)
        ridged = moments.value + self.ridge * jnp.eye(dim, dim + 1, dtype=jnp.float32)

        def eliminate(place: Array, rows: Array) -> Array:
            row = materialize(lax.dynamic_index_in_dim(rows, place, keepdims=False))
            pivot, diagonal = row[place], lax.dynamic_slice(ridged, (place, place), (1, 1))[0, 0]
            row = materialize(
                row / jnp.sqrt(jnp.where(pivot > _LEAST_PIVOT * diagonal, pivot, jnp.nan))
            )
            below = jnp.where(places > place, row[:dim], 0)
            return jnp.where(
                (places == place)[:, None], row[None], rows - below[:, None] * row[None]
            )

        rows = lax.fori_loop(0, dim, eliminate, jnp.concatenate([ridged, identity], axis=1))
        root = rows[:, dim + 1 :]
        return _Refitted((root * rows[:, dim, None]).sum(axis=0), _cut_into_rows(root), moments)


def _moments(reward: Array, context: Array | None) -> Array:
    assert context is not None
    # Materialized, so that what is taken away is rounded exactly as what was added.
    return materialize(context[:, None] * jnp.append(context, reward)[None])


@stored_as("LinTS")
class LinTS(LinearRule):
    v: float

    def score(self, node: Node, key: PRNGKeyArray, turn: Turn) -> Array:
        mean, variance = self.predict(node, turn.context)
        return mean + self.v * jnp.sqrt(variance) * normal(key)


@stored_as("LinUCB")
class LinUCB(LinearRule):
    alpha: float

    def score(self, node: Node, key: PRNGKeyArray, turn: Turn) -> Array:
        mean, variance = self.predict(node, turn.context)
        return mean + self.alpha * jnp.sqrt(variance)


def lin_ts(*, v: float = 1, ridge: float = 1) -> Rule:
    """Draw N(xᵀμ, v² xᵀB⁻¹x) for each arm, from its own ridge regression.

    Examples:
        >>> env = jb.envs.linear([[0], [1], [3]], contexts=[[1], [2]])
        >>> policy = jb.policies.lin_ts(v=0.5)
        >>> int(np.bincount(jb.trace(env, policy, horizon=300)["action"]).argmax())
        2

    Agrawal and Goyal (2013).
    """
    return LinTS(checks.positive("ridge", ridge), checks.number("v", v, low=0))


def lin_tsc(*, v: float = 1, ridge: float = 1) -> Policy:
    """Play `lin_ts` over the top-level clusters, and then over the arms of the winner.

    Examples:
        >>> env = jb.envs.linear([[0], [1], [3]], ["a", "b", "b"], contexts=[[1], [2]])
        >>> policy = jb.policies.lin_tsc(v=0.5)
        >>> int(np.bincount(jb.trace(env, policy, horizon=300)["action"]).argmax())
        2

    Carlsson, Dubhashi and Johansson (2021).
    """
    return descend(lin_ts(v=v, ridge=ridge), levels=1)


def lin_ucb(*, alpha: float = 2, ridge: float = 1) -> Rule:
    """Score each arm by xᵀμ + alpha sqrt(xᵀB⁻¹x), from its own ridge regression.

    Examples:
        >>> env = jb.envs.linear([[0], [1], [3]], contexts=[[1], [2]])
        >>> policy = jb.policies.lin_ucb(alpha=1)
        >>> int(np.bincount(jb.trace(env, policy, horizon=300)["action"]).argmax())
        2

    Li, Chu, Langford and Schapire (2010).
    """
    return LinUCB(checks.positive("ridge", ridge), checks.number("alpha", alpha, low=0))


def lin_ucbc(*, alpha: float = 2, ridge: float = 1) -> Policy:
    """Play `lin_ucb` over the top-level clusters, and then over the arms of the winner.

    Examples:
        >>> env = jb.envs.linear([[0], [1], [3]], ["a", "b", "b"], contexts=[[1], [2]])
        >>> policy = jb.policies.lin_ucbc(alpha=1)
        >>> int(np.bincount(jb.trace(env, policy, horizon=300)["action"]).argmax())
        2

    Bouneffouf et al. (2019), as described by De Luisa (2022).
    """
    return descend(lin_ucb(alpha=alpha, ridge=ridge), levels=1)
