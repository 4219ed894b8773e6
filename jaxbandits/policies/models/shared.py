"""Policies that fit one θ to the features of all arms."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from ...core import checks
from ...core.capabilities import Capabilities
from ...core.observations import Feedback, Obs
from ...core.policy import Policy
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ...numerics.arrays import materialize
from ...numerics.draws import normal
from ...numerics.regression import Regression
from ...numerics.sums import dot
from .scored import Scored

_MOST_NEWTON_STEPS = 100  # far from the mode a step is about 1 long, and float32 ends near e^88
_LEAST_CURVATURE = 1e-18


class Fit(NamedTuple):
    """A metric is shown μ and B."""

    theta: Float[Array, " feature"]
    precision: Float[Array, "feature feature"]


class _Shared(Scored):
    ridge: float

    def check(self, problem: Problem) -> None:
        if not problem.feature_dim:
            raise ValueError(
                "it needs features of the arms, and these have none. Add them with "
                "jb.envs.with_features, or to a log with read_log's features=. For contexts, "
                "use lin_ts or lin_ucb"
            )

    def init(self, problem: Problem) -> Regression:
        return Regression.empty(problem.feature_dim, self.ridge)

    def update(self, state: Regression, feedback: Feedback, problem: Problem) -> Regression:
        assert feedback.features is not None
        return state.plus(feedback.features, feedback.reward)

    def capabilities(self, inherited: Capabilities) -> Capabilities:
        return Capabilities(
            scores=self._shown_scores,
            add_arms=lambda state, *_: state,
            ignores_padding=lambda problem: True,
            metric_state=lambda state, problem: Fit(state.solve(), state.precision()),
        )


@stored_as("SharedLinTS")
class SharedLinTS(_Shared):
    v: float

    def _scores(self, fit: Regression, key: PRNGKeyArray, obs: Obs) -> Array:
        assert obs.features is not None
        noise = self.v * materialize(normal(key, obs.features.shape[1:]))
        return dot(obs.features, fit.solve(noise))


@stored_as("SharedLinUCB")
class SharedLinUCB(_Shared):
    alpha: float

    def _scores(self, fit: Regression, key: PRNGKeyArray, obs: Obs) -> Array:
        assert obs.features is not None
        means, variances = fit.predict(obs.features)
        return means + self.alpha * jnp.sqrt(variances)


@stored_as("OFUL")
class OFUL(_Shared):
    delta: float
    sd: float
    norm: float

    def _scores(self, fit: Regression, key: PRNGKeyArray, obs: Obs) -> Array:
        assert obs.features is not None
        growth = jnp.log(jnp.maximum(fit.scales.value / self.ridge, 1)).sum()  # of det B
        alpha = self.sd * jnp.sqrt(growth - 2 * jnp.log(self.delta))
        alpha = materialize(alpha + jnp.sqrt(self.ridge) * self.norm)
        means, variances = fit.predict(obs.features)
        return means + alpha * jnp.sqrt(variances)


@stored_as("LogisticTS")
class LogisticTS(SharedLinTS):
    def check(self, problem: Problem) -> None:
        super().check(problem)
        low, high = problem.reward_range
        if low < 0 or high > 1:
            raise ValueError(
                f"a logistic model needs rewards in [0, 1], and these lie in [{low:g}, {high:g}]. "
                "Use shared_lin_ts"
            )

    def update(self, state: Regression, feedback: Feedback, problem: Problem) -> Regression:
        """At the new mode, the Laplace update is a row of weighted least squares."""
        assert feedback.features is not None
        logit = _mode(*state.predict(feedback.features), feedback.reward)
        error, curvature = _derivatives(logit, feedback.reward)
        curvature = jnp.maximum(curvature, _LEAST_CURVATURE)
        return state.plus(feedback.features, logit + error / curvature, curvature)


def _derivatives(logit: Array, reward: Array) -> tuple[Array, Array]:
    """Return reward - p and p (1 - p), with their digits kept where p is near 1."""
    success, failure = jax.nn.sigmoid(logit), jax.nn.sigmoid(-logit)
    return reward * failure - (1 - reward) * success, success * failure


def _mode(mean: Array, variance: Array, reward: Array) -> Array:
    """Find the likeliest logit, given one reward and the prior N(mean, variance).

    Newton's method starts between the mode and 0, the point of inflection, so it cannot overshoot.
    """

    def improve(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        logit, _, count = loop
        error, curvature = _derivatives(logit, reward)
        step = materialize((mean - logit + variance * error) / (1 + variance * curvature))
        return logit + step, step, count + 1

    def moves(loop: tuple[Array, Array, Array]) -> Array:
        return (jnp.abs(loop[1]) > 1e-4) & (loop[2] < _MOST_NEWTON_STEPS)

    start = jnp.clip(0.0, mean + variance * (reward - 1), mean + variance * reward)
    return lax.while_loop(moves, improve, (start, jnp.float32(1), jnp.int32(0)))[0]


def shared_lin_ts(*, v: float = 1, ridge: float = 1) -> Policy:
    """Draw one θ ~ N(μ, v² B⁻¹) for the round, and play the arm with the highest xᵀθ.

    Over the features x of the arms played, B = ridge I + Σ x xᵀ and μ = B⁻¹ Σ r x. A metric is
    shown μ as `state.theta`, and B as `state.precision`. After 10⁶ rounds on features that differ
    by 0.001, μ is within 0.01 posterior standard deviations of a float64 fit.

    Examples:
        >>> env = jb.envs.shared_linear([[1, 0], [0, 1], [1, 1]], theta=[1, 1], sd=0.5)
        >>> policy = jb.policies.shared_lin_ts(v=0.5, ridge=0.1)
        >>> int(np.bincount(jb.trace(env, policy, horizon=300)["action"]).argmax())
        2

    Agrawal and Goyal (2013).
    """
    return SharedLinTS(checks.positive("ridge", ridge), checks.number("v", v, low=0))


def shared_lin_ucb(*, alpha: float = 2, ridge: float = 1) -> Policy:
    """Score each arm by xᵀμ + alpha sqrt(xᵀB⁻¹x), with the B and μ of `shared_lin_ts`.

    Examples:
        >>> env = jb.envs.shared_linear([[1, 0], [0, 1], [1, 1]], theta=[1, 1], sd=0.5)
        >>> policy = jb.policies.shared_lin_ucb(alpha=1)
        >>> int(np.bincount(jb.trace(env, policy, horizon=300)["action"]).argmax())
        2
    """
    return SharedLinUCB(checks.positive("ridge", ridge), checks.number("alpha", alpha, low=0))


def oful(*, delta: float = 0.05, sd: float = 1, norm: float = 1, ridge: float = 1) -> Policy:
    """Play as `shared_lin_ucb` does, with the alpha that a proof needs.

    That is alpha = sd sqrt(ln(det B / ridge^d) + 2 ln(1/δ)) + sqrt(ridge) norm.

    With probability 1 - `delta` every bound holds in every round, if the noise is sub-Gaussian
    with the scale `sd` and the length of θ is at most `norm`.

    Examples:
        >>> env = jb.envs.shared_linear([[1, 0], [0, 1], [1, 1]], theta=[1, 1], sd=0.5)
        >>> policy = jb.policies.oful(delta=0.01, sd=0.5, norm=2)
        >>> int(np.bincount(jb.trace(env, policy, horizon=300)["action"]).argmax())
        2

    Abbasi-Yadkori, Pál and Szepesvári (2011).
    """
    return OFUL(
        checks.positive("ridge", ridge),
        checks.positive("delta", delta, 1),
        checks.number("sd", sd, low=0),
        checks.number("norm", norm, low=0),
    )


def logistic_ts(*, v: float = 1, ridge: float = 1) -> Policy:
    """Play as `shared_lin_ts` does, for rewards whose mean is 1 / (1 + exp(-xᵀθ)).

    N(μ, B⁻¹) starts as N(0, I / ridge). Each reward moves μ to the mode of that normal times the
    reward's likelihood, and adds p (1 - p) x xᵀ to B, with p the probability at the mode. Old
    rewards are not revisited, so scale the features to keep xᵀθ moderate.

    Examples:
        >>> env = jb.envs.shared_logistic([[1, 0], [0, 1], [-1, -1]], theta=[-1, -1])
        >>> policy = jb.policies.logistic_ts(ridge=0.5)
        >>> int(np.bincount(jb.trace(env, policy, horizon=300)["action"]).argmax())
        2

    The online Laplace approximation of Chapelle and Li (2011), with a full B for their diagonal.
    """
    return LogisticTS(checks.positive("ridge", ridge), checks.number("v", v, low=0))
