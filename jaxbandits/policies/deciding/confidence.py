"""Naming the best arm with a fixed confidence: a stopping rule, and two ways to get there soon."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ...core import checks, returns
from ...core.capabilities import (
    UNDECIDED,
    BatchForm,
    Capabilities,
    PolicyState,
    Scores,
    capabilities_of,
)
from ...core.observations import Feedback, Obs
from ...core.policy import Policy, Selection, started
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ...core.sweeps import over_sweeps
from ...core.wrapper import PolicyLike
from ...numerics import highest
from ...numerics.argmax import argmax, maximum
from ...numerics.arrays import at, materialize, when
from ...numerics.bits import shifted
from ...numerics.draws import beta_logit, uniform
from ...numerics.elementary import log
from ...numerics.sums import folded_sum
from .. import rewards
from ..structures import growth
from ..structures.probabilities import among_best
from .allocation import optimal_weights
from .evidence import Samples, bernoulli_evidence, evidence
from .requirements import require_all_arms, wrappable

_MOST_REDRAWS = 16


class _StoppingState(NamedTuple):
    samples: Samples
    named: Int[Array, ""]
    inner: PolicyState


class _NormalStoppingState(_StoppingState):
    """Marks a test that needs the squares of the rewards, which the batch form is not given."""


@stored_as("Stopping")
class Stopping(Policy):
    """Plays `inner` until the evidence for the leader passes a threshold, and then the leader."""

    inner: Policy
    delta: float
    normal: bool = eqx.field(static=True)  # the user has said that unbounded rewards are normal

    def check(self, problem: Problem) -> None:
        self.inner.check(problem)
        if not (self.normal or problem.normal or rewards.is_bounded(problem)):
            raise ValueError(
                "these rewards are unbounded and not known to be normal. If they are skewed, its "
                "stopping rule names a wrong arm far more often than delta. Give the environment "
                "a reward_range, or pass normal=True if they are normal"
            )

    def init(self, problem: Problem) -> _StoppingState:
        require_all_arms(problem)
        inner = started(self.inner.init, problem)
        kind = _NormalStoppingState if self.normal or problem.normal else _StoppingState
        return kind(Samples.none(problem.n_arms), jnp.int32(UNDECIDED), inner)

    def select(self, state: _StoppingState, key: PRNGKeyArray, obs: Obs) -> Selection:
        inner, action, probability = returns.selected(self.inner.select(state.inner, key, obs))
        is_open = state.named == UNDECIDED
        chosen = state._replace(inner=inner), jnp.where(is_open, action, state.named)
        return chosen if probability is None else (*chosen, jnp.where(is_open, probability, 1))

    def update(self, state: _StoppingState, feedback: Feedback, problem: Problem) -> _StoppingState:
        inner = self.inner.update(state.inner, feedback, problem)
        return self._tested(state, state.samples.plus(feedback), inner, problem)

    def capabilities(self, inherited: Capabilities) -> Capabilities:
        # The last probabilities stay as they are, since nothing is recorded once a run has stopped.
        kept = "is_self_contained", "keeps_available", "metric_state", "last_probabilities"
        inner = capabilities_of(self.inner).nested(*kept, "probabilities", "scores", "batch_form")
        known, inner_scores = inner.probabilities, inner.scores

        def scores(state: _StoppingState, key: PRNGKeyArray, obs: Obs) -> Scores:
            assert inner_scores is not None
            found = inner_scores(state, key, obs)
            return found._replace(arms=_unless_named(state, found.arms))

        def batch_form(state: _StoppingState) -> BatchForm | None:
            if isinstance(state, _NormalStoppingState) or (form := inner.batch_form(state)) is None:
                return None

            def update(
                state: _StoppingState, pulls: Array, totals: Array, problem: Problem
            ) -> _StoppingState:
                learnt = form.update(state, pulls, totals, problem).inner
                return self._tested(state, state.samples.plus_many(pulls, totals), learnt, problem)

            return BatchForm(lambda x, obs: _unless_named(x, form.probabilities(x, obs)), update)

        return inner._replace(
            probabilities=known and (lambda state, obs: _unless_named(state, known(state, obs))),
            scores=inner_scores and scores,
            recommendation=lambda state: state.named,
            batch_form=batch_form,
        )

    def _stored_form(self) -> dict[str, object]:
        kind = "StoppingOnNormalRewards" if self.normal else "Stopping"
        return {"class": kind, "inner": self.inner, "delta": self.delta}

    def _tested(
        self, state: _StoppingState, samples: Samples, inner: PolicyState, problem: Problem
    ) -> _StoppingState:
        is_due, timing = state.named == UNDECIDED, problem.timing
        if timing is not None and timing.batch is not None and timing.longest is None:
            is_due &= (samples.pulls.sum(dtype=jnp.int32) + timing.delay) % timing.batch == 0
        leader, least = evidence(samples, problem)
        threshold = log(log(jnp.maximum(samples.counts.sum(), 1)) + 1) - jnp.log(self.delta)
        named = jnp.where(is_due & (least > threshold), leader, state.named)
        return type(state)(samples, named, inner)


def _unless_named(state: _StoppingState, probabilities: Array) -> Array:
    is_named = lax.iota(jnp.int32, len(probabilities)) == state.named
    return jnp.where(state.named == UNDECIDED, probabilities, is_named.astype(jnp.float32))


class _TrackingState(NamedTuple):
    samples: Samples
    shares: Float[Array, " arm"]  # the optimal weights; saved agents have this name


@stored_as("Tracking")
class Tracking(Policy):
    """The sampling rule of Track-and-Stop."""

    def init(self, problem: Problem) -> _TrackingState:
        return _TrackingState(Samples.none(problem.n_arms), jnp.zeros(problem.n_arms, jnp.float32))

    def select(
        self, state: _TrackingState, key: PRNGKeyArray, obs: Obs
    ) -> tuple[_TrackingState, Array]:
        return state, argmax(key, self._shortfalls(state, obs), obs.available)

    def _shortfalls(self, state: _TrackingState, obs: Obs) -> Array:
        counts = state.samples.counts
        rounds, n_arms = counts.sum(), obs.problem.n_real.astype(jnp.float32)
        is_underplayed = obs.available & (counts <= jnp.maximum(jnp.sqrt(rounds) - n_arms / 2, 0))
        return jnp.where(is_underplayed.any(), 0, rounds * state.shares) - counts

    def update(self, state: _TrackingState, feedback: Feedback, problem: Problem) -> _TrackingState:
        samples = state.samples.plus(feedback)
        return _TrackingState(samples, optimal_weights(samples, problem))

    def capabilities(self, inherited: Capabilities) -> Capabilities:
        # It only plays under `Stopping`, which keeps normal rewards out of the batch form.
        return Capabilities(
            metric_state=lambda state, problem: state.samples.nodes(state.shares),
            batch_form=lambda state: BatchForm(self._batch_probabilities, self._update_batch),
        )

    def _batch_probabilities(self, state: _TrackingState, obs: Obs) -> Array:
        return among_best(self._shortfalls(state, obs), obs.available)

    def _update_batch(
        self, state: _TrackingState, pulls: Array, totals: Array, problem: Problem
    ) -> _TrackingState:
        samples = state.samples.plus_many(pulls, totals)
        return _TrackingState(samples, optimal_weights(samples, problem))


@stored_as("TopTwoThompson")
class TopTwoThompson(Policy):
    beta: float

    def check(self, problem: Problem) -> None:
        rewards.require_bounded(problem, "use track_and_stop")

    def init(self, problem: Problem) -> Samples:
        return Samples.none(problem.n_arms)

    def select(self, state: Samples, key: PRNGKeyArray, obs: Obs) -> tuple[Samples, Array]:
        a, b = _posteriors(state, obs.problem)

        def winner(draw: Array | int) -> Array:
            own = shifted(key, 0, draw)
            return materialize(argmax(own, beta_logit(own, a, b, below_one=False), obs.available))

        def closest_rival(leader: Array) -> Array:
            return argmax(shifted(key, 0, -2), *_closeness(a, b, leader, obs))

        leader = winner(0)
        has_rival = obs.available.sum(dtype=jnp.int32) > 1
        challenges = materialize((uniform(shifted(key, 0, -1)) >= self.beta) & has_rival)
        _, arm = lax.while_loop(
            lambda loop: challenges & (loop[1] == leader) & (loop[0] <= _MOST_REDRAWS),
            lambda loop: (loop[0] + 1, winner(loop[0])),
            (jnp.int32(1), leader),
        )
        return state, when(challenges & (arm == leader), closest_rival, arm)

    def update(self, state: Samples, feedback: Feedback, problem: Problem) -> Samples:
        return state.plus(feedback)

    def capabilities(self, inherited: Capabilities) -> Capabilities:
        return Capabilities(
            metric_state=lambda state, problem: state.nodes(),
            add_arms=growth.extended,
            batch_form=lambda state: BatchForm(self._batch_probabilities, self._update_batch),
        )

    def _batch_probabilities(self, state: Samples, obs: Obs) -> Array:
        """Only the likeliest winner can win all the redraws more than once in 100,000 times."""
        a, b = _posteriors(state, obs.problem)
        wins = materialize(highest.of_betas(a, b, obs.available))
        redraws, unbeaten = jnp.zeros_like(wins), wins
        for _ in range(_MOST_REDRAWS):
            redraws, unbeaten = redraws + unbeaten, unbeaten * wins
        arms = lax.iota(jnp.int32, len(wins))
        likeliest = materialize(jnp.where(wins == maximum(wins), arms, 0).max())
        closest = among_best(*_closeness(a, b, likeliest, obs))
        challenges = wins * (folded_sum(redraws) - redraws) + folded_sum(unbeaten) * closest
        has_rival = obs.available.sum(dtype=jnp.int32) > 1
        return jnp.where(has_rival, self.beta * wins + (1 - self.beta) * challenges, wins)

    def _update_batch(
        self, state: Samples, pulls: Array, totals: Array, problem: Problem
    ) -> Samples:
        return state.plus_many(pulls, totals)


def _posteriors(samples: Samples, problem: Problem) -> tuple[Array, Array]:
    wins = samples.counts * rewards.to_unit(samples.means, problem)
    return materialize((1 + wins, 1 + samples.counts - wins))


def _closeness(a: Array, b: Array, leader: Array, obs: Obs) -> tuple[Array, Array]:
    """Score the arms by how little the leader has proved against them, and flag its rivals."""
    counts, means = materialize((a + b, a / (a + b)))
    best, n_best = materialize(at((means, counts), leader))
    rivals = obs.available & (lax.iota(jnp.int32, len(a)) != leader)
    return -bernoulli_evidence(best, n_best, means, counts), rivals


@over_sweeps
def stopping(policy: PolicyLike, *, delta: float, normal: bool = False) -> Policy:
    """Play `policy` until the arm with the best mean is proved the best, and then name that arm.

    With a that arm, and m the pooled mean of a and b, it stops in round t if for every other b

        n_a kl(mean_a, m) + n_b kl(mean_b, m) > ln((ln t + 1) / delta).

    Bounded rewards are rescaled to [0, 1] for the Bernoulli kl, which is cautious for rewards
    between the ends. For normal ones the left side is (ν - ½)/2 · ln(1 + W²/ν), where W is Welch's
    statistic and ν the smaller count less 1. That tends to the Gaussian kl's W²/2.

    The threshold is the paper's practical one. It has no proof, and its measured error stays below
    `delta`. Between equal best arms a run may never stop. A feedback batch is judged as a whole.
    It must be the outermost wrapper. In `simulate` it plays its named arm from then on.

    Args:
        delta: The probability of naming a wrong arm that you accept.
        normal: Say that the unbounded rewards of an environment of your own are normal. Without
            it they are refused, since skewed ones break the rule.

    Examples:
        >>> policy = jb.policies.stopping(jb.policies.uniform(), delta=0.05)
        >>> result = jb.identify(jb.envs.bernoulli([0.1, 0.9]), policy, horizon=1000, seeds=4)
        >>> result["recommended"].values
        array([[1, 1, 1, 1]], dtype=int32)

    Garivier and Kaufmann (2016).
    """
    if isinstance(delta := checks.number("delta", delta), float) and not 1e-30 <= delta < 1:
        raise ValueError(f"delta must be at least 1e-30 and below 1, such as 0.05; got {delta}")
    if capabilities_of(inner := wrappable(policy, "stopping")).recommendation:
        raise ValueError("stopping cannot take a policy that stops already, by a rule of its own")
    return Stopping(inner, delta, bool(normal))


def track_and_stop(*, delta: float, normal: bool = False) -> Policy:
    """Play the arm furthest below its optimal weight at the means so far, under `stopping`.

    The least pulled arm goes first while it has no pulls, or at most √t - K/2. The weights are
    found afresh in each round, to about 1e-4. The arguments are those of `stopping`.

    Examples:
        >>> policy = jb.policies.track_and_stop(delta=0.05)
        >>> result = jb.identify(jb.envs.bernoulli([0, 1]), policy, horizon=1000, seeds=4)
        >>> result["stopped_at"].values
        array([[6., 6., 6., 6.]])

    Garivier and Kaufmann (2016), with D-tracking.
    """
    return stopping(Tracking(), delta=delta, normal=normal)


def top_two_ts(*, beta: float = 0.5) -> Policy:
    """With probability `beta` play the winner of a Thompson draw, and else redraw until it loses.

    That takes ever longer, so after 16 redraws the challenger is the arm against which the winner
    has the least evidence, as `stopping` measures it. It has no stopping rule of its own.

    Examples:
        >>> run = jb.trace(jb.envs.bernoulli([0.1, 0.9]), jb.policies.top_two_ts(), horizon=2000)
        >>> round(run["action"].mean().item(), 1)  # the best arm gets beta of the pulls
        0.5

    Russo (2016).
    """
    return TopTwoThompson(checks.number("beta", beta, 0, 1))
