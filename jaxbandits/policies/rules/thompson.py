"""Thompson sampling, and the other policies on a Beta posterior."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from ...core import checks
from ...core.nodes import Node, Turn
from ...core.observations import Obs
from ...core.policy import Policy
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ...numerics import highest
from ...numerics.arrays import stored
from ...numerics.beta_tail import upper_quantile
from ...numerics.draws import beta_logit, exact_beta_logit, normal
from .. import rewards
from ..rule import Rule
from ..structures.descent import descend
from ..structures.ledger import Ledger
from ..structures.members import Members
from ..structures.shares import among_best

Prior = tuple[float, float]


def posterior(node: Node, prior: Prior) -> tuple[Array, Array]:
    """A reward r counts as r of a success and 1 - r of a failure."""
    failures = jnp.abs(node.count - node.total)  # rounding may give -0.001
    return prior[0] + node.total, prior[1] + failures


@stored_as("Thompson")
class Thompson(Rule):
    prior: Prior
    exact: bool = eqx.field(static=True)
    below_one: bool = eqx.field(static=True)

    def check(self, problem: Problem) -> None:
        rewards.require_unit(problem)

    def score(self, node: Node, key: PRNGKeyArray, turn: Turn) -> Array:
        if self.exact:
            return exact_beta_logit(key, *posterior(node, self.prior))
        return beta_logit(key, *posterior(node, self.prior), below_one=self.below_one)


@stored_as("BestPosterior")
class BestPosterior(eqx.Module):
    prior: Prior

    def __call__(self, cluster: Node, members: Members) -> Node:
        a, b = self.prior
        return members.best(lambda arm: (a + arm.total) / (a + b + arm.count))


@stored_as("BayesUCB")
class BayesUCB(Rule):
    prior: Prior

    def check(self, problem: Problem) -> None:
        rewards.require_unit(problem)

    def score(self, node: Node, key: PRNGKeyArray, turn: Turn) -> Array:
        return upper_quantile(1 / jnp.maximum(turn.clock + 1, 2), *posterior(node, self.prior))


@stored_as("GaussianThompson")
class GaussianThompson(Rule):
    variance: float | None

    def check(self, problem: Problem) -> None:
        if self.variance is None:
            rewards.require_bounded(problem, "give variance=")

    def score(self, node: Node, key: PRNGKeyArray, turn: Turn) -> Array:
        draw = node.mean + normal(key) * self._sd(node, turn.problem)
        return rewards.unplayed_first(node.count, draw)

    def _integrated_chances(self, ledger: Ledger, obs: Obs) -> Array:
        arms = self._structure(obs.problem).arms_in_order(ledger)
        mean, sd = stored((arms.mean, self._sd(arms, obs.problem)))
        is_sure = (obs.available & ((arms.count == 0) | (sd == 0))).any()
        drawn = highest.of_normals(mean, jnp.where(is_sure, 1, sd), obs.available)
        sure = among_best(rewards.unplayed_first(arms.count, mean), obs.available)
        return jnp.where(is_sure, sure, drawn)

    def _sd(self, node: Node, problem: Problem) -> Array:
        variance = rewards.width(problem) ** 2 / 4 if self.variance is None else self.variance
        return jnp.sqrt(variance / (node.count + 1))


def ts(*, prior: Prior = (1, 1), exact: bool = False) -> Rule:
    """Thompson sampling: draw Beta(a + s, b + n - s) for each arm, where `prior` is (a, b).

    `exact=True` draws by rejection, which is far slower than the default polynomial.

    Thompson (1933).
    """
    prior = _checked(prior)
    return Thompson(prior, bool(exact), below_one=min(prior) < 1)


def tsc(*, prior: Prior = (1, 1), exact: bool = False) -> Policy:
    """Thompson sampling over the top-level clusters, then over the arms of the winner.

    Carlsson, Dubhashi and Johansson (2021).
    """
    return descend(ts(prior=prior, exact=exact), levels=1)


def hts(*, prior: Prior = (1, 1), exact: bool = False, levels: int | None = None) -> Policy:
    """Hierarchical Thompson sampling: one choice on each level of the tree, or its top `levels`.

    Carlsson, Dubhashi and Johansson (2021).
    """
    return descend(ts(prior=prior, exact=exact), levels=levels)


def tsmax(*, prior: Prior = (1, 1), exact: bool = False) -> Policy:
    """As `tsc`, but a cluster draws from the posterior of its arm with the best posterior mean.

    Zhao et al. (2019), as described by De Luisa (2022).
    """
    return descend(ts(prior=prior, exact=exact), levels=1, summary=BestPosterior(_checked(prior)))


def bayes_ucb(*, prior: Prior = (1, 1)) -> Rule:
    """The 1 - 1/t quantile of each Beta posterior in round t, and its median in the first.

    Kaufmann, Cappé and Garivier (2012), with c = 0.
    """
    return BayesUCB(_checked(prior))


def gaussian_ts(*, variance: float | None = None) -> Rule:
    """Draw N(mean, variance / (n + 1)) for each arm, after playing each once.

    `variance` defaults to the largest that the reward range allows: 4 for ratings of 1 to 5, and
    1/4 for rewards in [0, 1]. There the paper has 1, which explores more: give `variance=1` for it.

    Agrawal and Goyal (2013).
    """
    return GaussianThompson(rewards.optional("variance", variance))


def _checked(prior: Any) -> Prior:
    if jnp.shape(checks.array("prior", prior, 1)) != (2,):
        raise ValueError(f"prior must be a pair (a, b), got {prior!r}")
    return checks.positive("prior[0]", prior[0]), checks.positive("prior[1]", prior[1])
