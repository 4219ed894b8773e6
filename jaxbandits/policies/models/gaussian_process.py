"""GP-UCB and GP-TS: a Gaussian process over the arms' features.

The posterior covariance is kept as RᵀR. R starts as a pivoted Cholesky factor of the kernel matrix,
with only as many rows as that has numerical rank, and each reward changes it by a rank-one term. So
it stays positive semidefinite in float32, and a round costs the arms times the rank.
"""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ...core import checks
from ...core.capabilities import Capabilities
from ...core.observations import Feedback, Obs
from ...core.policy import Policy
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ...numerics.argmax import argmax
from ...numerics.arrays import at, materialize, put
from ...numerics.bits import key_of, shifted
from ...numerics.draws import normal
from ...numerics.sums import Sum, dot
from .scored import Scored

Kernel = Literal["rbf", "matern32", "matern52"]

MOST_ARMS = 4096  # R has room for a full rank, which then takes 64 MB
_LEAST_PIVOT = 2e-6  # of the prior variance. Below it, float32 has only rounding left
_BLOCK = 8  # rows of R that are read at once

# Correlations, as functions of a distance in lengthscales.
_KERNELS: dict[str, Callable[[Array], Array]] = {
    "rbf": lambda d: jnp.exp(-d * d / 2),
    "matern32": lambda d: (1 + 3**0.5 * d) * jnp.exp(-(3**0.5) * d),
    "matern52": lambda d: (1 + 5**0.5 * d + 5 / 3 * d * d) * jnp.exp(-(5**0.5) * d),
}


class Posterior(NamedTuple):
    """What a metric is shown."""

    mean: Float[Array, " arm"]
    variance: Float[Array, " arm"]


class _State(NamedTuple):
    """R and the remainder are in units of the prior's standard deviation and variance."""

    means: Sum
    root: Float[Array, "row arm"]
    rank: Int[Array, ""]
    remainder: Float[Array, " arm"]  # the prior variance that the factor leaves out

    def summed(self, term: Callable[[Array, Array], Array]) -> Float[Array, " arm"]:
        """Add up `term(start, rows)` over the blocks of R that are in use."""

        def add(block: Array, total: Array) -> Array:
            return total + term(block * _BLOCK, self.block(block * _BLOCK))

        return lax.fori_loop(0, self.n_blocks, add, jnp.zeros_like(self.remainder))

    def covariances(self, arm: Array) -> Float[Array, " arm"]:
        return self.summed(lambda _, rows: dot(rows.T, materialize(at(rows, arm))))

    def variances(self) -> Float[Array, " arm"]:
        return self.summed(lambda _, rows: dot(jnp.square(rows).T, jnp.ones(_BLOCK, jnp.float32)))

    def block(self, start: Array) -> Float[Array, "block arm"]:
        return lax.dynamic_slice_in_dim(self.root, start, _BLOCK, allow_negative_indices=False)

    def with_rows(self, start: Array, rows: Array) -> "_State":
        return self._replace(root=lax.dynamic_update_slice_in_dim(self.root, rows, start, 0))

    @property
    def n_blocks(self) -> Array:
        return (self.rank + _BLOCK - 1) // _BLOCK


class _GaussianProcess(Scored):
    lengthscale: float
    sd: float
    mean: float
    variance: float
    kernel: str = eqx.field(static=True)

    def check(self, problem: Problem) -> None:
        if problem.features is None:
            raise ValueError(
                "a Gaussian process needs features of the arms that are the same in every round. "
                "Use jb.envs.function, or add them with jb.envs.with_features"
            )
        if problem.n_arms > MOST_ARMS:
            raise ValueError(
                f"a Gaussian process takes at most {MOST_ARMS:,} arms, since its kernel matrix has "
                f"an entry for each pair, and there are {problem.n_arms:,}. For more, use hoo"
            )

    def init(self, problem: Problem) -> _State:
        self.check(problem)
        points, size = jnp.asarray(problem.features), problem.n_arms

        def add_row(state: _State) -> _State:
            arm = materialize(argmax(key_of(0, 0), state.remainder))
            steps = (points - lax.dynamic_index_in_dim(points, arm)) / self.lengthscale
            distances = jnp.minimum(jnp.sqrt(jnp.square(steps).sum(axis=1)), 1e9)
            rest = _KERNELS[self.kernel](distances) - state.covariances(arm)
            row = materialize(rest / jnp.sqrt(at(state.remainder, arm)))
            remainder = put(jnp.maximum(state.remainder - row * row, 0), arm, 0)
            grown = state.with_rows(state.rank, row[None])
            return grown._replace(rank=state.rank + 1, remainder=remainder)

        means, root = Sum.zero((size,)).plus(self.mean), jnp.zeros((size + -size % _BLOCK, size))
        is_real = lax.iota(jnp.int32, size) < problem.n_real
        empty = _State(means, root.astype(jnp.float32), jnp.int32(0), is_real.astype(jnp.float32))
        return lax.while_loop(lambda x: x.remainder.max() > _LEAST_PIVOT, add_row, empty)

    def update(self, state: _State, feedback: Feedback, problem: Problem) -> _State:
        """Take one step of Potter's square-root filter."""
        arm, noise = feedback.action, self.sd / jnp.sqrt(self.variance)
        covariances = state.covariances(arm)
        total = at(covariances + state.remainder, arm) + noise * noise
        error = feedback.reward - at(state.means.value, arm)
        gains = covariances / total
        shrink = total / (total + jnp.sqrt((noise * noise + at(state.remainder, arm)) * total))
        steps, changes = materialize((gains * error, gains * shrink))

        def shrunk(block: Array, state: _State) -> _State:
            rows = state.block(block * _BLOCK)
            column = materialize(at(rows, arm))
            return state.with_rows(block * _BLOCK, rows - column[:, None] * changes[None])

        state = lax.fori_loop(0, state.n_blocks, shrunk, state)
        return state._replace(means=state.means.plus(steps))

    def capabilities(self, inherited: Capabilities) -> Capabilities:
        return Capabilities(
            is_self_contained=True,
            keeps_available=True,
            metric_state=lambda x, _: Posterior(x.means.value, self.variance * x.variances()),
            scores=self._shown_scores,
        )


@stored_as("GPUCB")
class GPUCB(_GaussianProcess):
    delta: float

    def _scores(self, state: _State, key: PRNGKeyArray, obs: Obs) -> Float[Array, " arm"]:
        n_arms, t = obs.problem.n_real.astype(jnp.float32), obs.clock.astype(jnp.float32) + 1
        beta = 2 * (jnp.log(n_arms * math.pi**2 / (6 * self.delta)) + 2 * jnp.log(t))
        # Rounded to 16 bits, so that arms of which nothing is known tie.
        bits = (state.variances() + state.remainder).view(jnp.int32)
        variances = ((bits + 2**6) & -(2**7)).view(jnp.float32)
        return state.means.value + jnp.sqrt(beta * self.variance * variances)


@stored_as("GPThompson")
class GPThompson(_GaussianProcess):
    def _scores(self, state: _State, key: PRNGKeyArray, obs: Obs) -> Float[Array, " arm"]:
        def term(start: Array, rows: Array) -> Array:
            return dot(rows.T, materialize(normal(shifted(key, 0, start), (_BLOCK,))))

        return state.means.value + jnp.sqrt(self.variance) * state.summed(term)


def gp_ucb(
    *,
    lengthscale: float,
    sd: float,
    mean: float = 0,
    variance: float = 1,
    kernel: Kernel = "rbf",
    delta: float = 0.1,
) -> Policy:
    """Play the arm with the highest upper bound under a Gaussian process on the arms' features.

        posterior mean + sqrt(β) posterior standard deviations,    β = 2 ln(K t² π² / (6 δ))

    It takes up to 4,096 arms. A round costs their number times the rank of the kernel matrix,
    however many rounds came before. Directions that hold under two millionths of the prior variance
    are left out. A metric is shown the posterior's `mean` and `variance`.

    Args:
        lengthscale: The distance between features over which means are correlated.
        sd: The standard deviation of a reward's noise.
        mean: The prior mean of every arm.
        variance: The prior variance of every arm.
        kernel: "rbf" is variance · exp(-d² / (2 lengthscale²)), at the distance d. "matern32" and
            "matern52" are Matérn's, for rougher functions.
        delta: The probability with which the bounds may fail.

    Examples:
        >>> env = jb.envs.function(lambda x: 1 - abs(x[0] - 0.3), [(0, 1)], depth=3, sd=0.01)
        >>> run = jb.trace(env, jb.policies.gp_ucb(lengthscale=0.2, sd=0.01), horizon=300)
        >>> int(np.bincount(run["action"]).argmax())  # the cell from 0.25 to 0.375
        2

    Srinivas, Krause, Kakade and Seeger (2010).
    """
    delta = checks.positive("delta", delta, 1)
    return GPUCB(*_checked(lengthscale, sd, mean, variance, kernel), delta)


def gp_ts(
    *, lengthscale: float, sd: float, mean: float = 0, variance: float = 1, kernel: Kernel = "rbf"
) -> Policy:
    """Draw all the arms' means at once from the Gaussian process of `gp_ucb`, and play the best.

    Examples:
        >>> env = jb.envs.function(lambda x: 1 - abs(x[0] - 0.3), [(0, 1)], depth=3, sd=0.01)
        >>> run = jb.trace(env, jb.policies.gp_ts(lengthscale=0.2, sd=0.01), horizon=300)
        >>> int(np.bincount(run["action"]).argmax())
        2
    """
    return GPThompson(*_checked(lengthscale, sd, mean, variance, kernel))


def _checked(
    lengthscale: float, sd: float, mean: float, variance: float, kernel: str
) -> tuple[float, float, float, float, str]:
    return (
        checks.positive("lengthscale", lengthscale),
        checks.positive("sd", sd),
        checks.number("mean", mean),
        checks.positive("variance", variance),
        checks.choice("kernel", kernel, _KERNELS),
    )
