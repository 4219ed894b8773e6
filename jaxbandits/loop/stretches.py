"""Stretches play many rounds of a long feedback batch in one step.

The policy learns nothing within a batch, so the pulls of a stretch of it are multinomial, and each
arm's total is one draw. Only where a round inside a stretch is recorded are its pulls put in a
random order, one by one. So what is recorded changes nothing in a run.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ..core.capabilities import BatchForm, PolicyState, Scores, capabilities_of
from ..core.observations import Obs
from ..core.signals import signal
from ..core.stationary_arms import StationaryArms
from ..numerics.argmax import NAN_SCORE
from ..numerics.arrays import at, materialize, put, revise, tree_where, when
from ..numerics.binomial import binomial
from ..numerics.bits import derived, shifted
from ..numerics.draws import uniform_of
from ..numerics.sums import folded_sum
from . import randomness
from .faults import Fault
from .record import Stretch, Tally
from .round import Carry, Row, Totals
from .run import Played, Position, Run, Span

_LENGTH = 6  # times the root of the batch: longer ones are fewer to draw, and slower to order
_LONGEST = 2**16  # for which a binomial draw is exact
_MOST_REDRAWS = 100_000  # of the scores behind one action
_PULLS_LOST = signal("had pulls that do not add up to the rounds of a long batch")


class _Backlog(NamedTuple):
    """Replaces the feedback queue: outcomes wait as sums, in a ring over the deliveries.

    Attributes:
        probabilities: The policy's, for the current batch.
    """

    probabilities: Float[Array, " arm"]
    pulls: Int[Array, "arm delivery"]
    totals: Float[Array, "arm delivery"]


class _Pulls(NamedTuple):
    counts: Int[Array, " arm"]
    noise: Float[Array, " arm"]


class _Prefix(NamedTuple):
    """A stretch whose pulls have been put in order up to `round`.

    Attributes:
        rest: The pulls that come later.
        ends: The running sum of their counts.
        arm: The arm of the last pull.
        noise: Its noise.
    """

    round: Int[Array, ""]
    rest: _Pulls
    ends: Int[Array, " arm"]
    arm: Int[Array, ""]
    noise: Float[Array, ""]


class Stretches(Span):
    """Plays some rounds of a feedback batch by drawing each arm's pulls and total."""

    @staticmethod
    def apply_to(run: Run, state: PolicyState) -> bool:
        """Say whether the batches are long, and both the policy and the arms have a bulk form."""
        timing = run.actor.problem.timing
        if timing is None or not timing._deliveries or run.arms._traits().stationary is None:
            return False
        return capabilities_of(run.actor.policy).batch_form(state) is not None

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        timing, stationary = run.actor.problem.timing, run.arms._traits().stationary
        assert timing is not None and timing.batch is not None and stationary is not None
        self._timing, self._batch, self._stationary = timing, timing.batch, stationary

    def begin(self, carry: Carry) -> Carry:
        totals = jnp.zeros((self.run.actor.problem.n_arms, self._timing._deliveries), jnp.float32)
        return carry._replace(waiting=_Backlog(totals[:, 0], totals.astype(jnp.int32), totals))

    def resume(self, round: Array) -> Array:
        start = round - round % self._batch
        return lax.while_loop(lambda start: start < round, self._end, start)

    def play(self, position: Position) -> Played:
        run, (carry, recorder, start, _) = self.run, position
        arms, end = self._stationary(start), self._end(start)
        key, probabilities = randomness.span_key(run.seed, start), self._probabilities(carry, start)
        whole, ends = _drawn(key, probabilities, end - start, arms, run.actor.problem.n_real)
        state, backlog = self._delivered(carry, whole, arms, start, end)

        def so_far(prefix: _Prefix, is_over: Array) -> _Pulls:
            ordered = _Pulls(whole.counts - prefix.rest.counts, whole.noise - prefix.rest.noise)
            return tree_where(is_over, whole, ordered)

        def read(prefix: _Prefix, round: Array) -> tuple[_Prefix, Row, dict[str, Array]]:
            needs_order = (round < end) | ("action" in run.recording.series)
            prefix = lax.while_loop(
                lambda x: needs_order & (x.round < round),
                lambda x: _extended(x, key, arms, end),
                prefix,
            )
            totals = _counted(carry.totals, so_far(prefix, round == end), arms)
            rewards = arms.totals(jnp.int32(1), jnp.full_like(arms.means, prefix.noise))
            scores = self._scores(carry.state, round - 1, prefix.arm)
            then = tree_where(round == end, state, carry.state)
            measured = run.measure(then, carry.world, round - 1, scores)
            return prefix, Row(prefix.arm, at(rewards, prefix.arm), totals), measured

        def tally(before: Tally, prefix: _Prefix) -> Tally:
            pulls = so_far(prefix, end <= run.horizon)
            return before.plus(pulls.counts, arms.totals(*pulls))

        after = carry._replace(
            state=tree_where(end <= run.horizon, state, carry.state),
            waiting=backlog._replace(probabilities=probabilities),
            totals=_counted(carry.totals, whole, arms),
        )
        fault = Fault.signalled(jnp.isnan(probabilities).any(), start, NAN_SCORE).or_else(
            Fault.signalled(whole.counts.sum(dtype=jnp.int32) != end - start, start, _PULLS_LOST)
        )
        if (findings := recorder.findings) is not None:
            stretch = Stretch(end, shifted(key, 3, 0), arms, probabilities, *whole, state)
            findings = findings.after_stretch(stretch, run.actor, end == run.horizon)
        recorder = recorder._replace(fault=recorder.fault.or_else(fault), findings=findings)
        prefix = _Prefix(start, whole, ends, jnp.int32(0), jnp.float32(0))
        return Played(after, recorder, end, read, prefix, tally)

    def _form(self, state: PolicyState) -> BatchForm:
        return capabilities_of(self.run.actor.policy).batch_form(state)  # type: ignore[return-value]

    def _obs(self, round: Array) -> Obs:
        pending = round - self._timing.known(round)
        return Obs(round, None, None, self.run.actor.problem, pending=pending)  # type: ignore[arg-type]

    def _end(self, start: Array) -> Array:
        """End a stretch so that it lies in one batch, one delivery, and one period of the means."""
        batch, delay = self._batch, self._timing.delay
        length = (_LENGTH * jnp.sqrt(batch.astype(jnp.float32))).astype(jnp.int32)
        if self.run.recording.question is not None:
            # No pull is put in order. They start short, as findings need means that are recent.
            length = jnp.clip(jnp.minimum(start, self.run.horizon - start), 1, _LONGEST)
        length = jnp.minimum(length, batch - jnp.maximum(start % batch, (start + delay) % batch))
        return jnp.minimum(start + length, self._stationary(start).until)

    def _probabilities(self, carry: Carry, round: Array) -> Array:
        """Ask the policy at the start of a batch, and else reuse its answer."""

        def ask(_: Array) -> Array:
            return materialize(self._form(carry.state).probabilities(carry.state, self._obs(round)))

        return when(round % self._batch == 0, ask, carry.waiting.probabilities)

    def _scores(self, state: PolicyState, round: Array, arm: Array) -> Scores | None:
        """If scores are recorded, draw them by rejection, given that the policy chose this arm."""
        if not self.run.recording.scores:
            return None

        def draw(attempt: Array) -> tuple[Array, Scores]:
            key = shifted(randomness.policy_key(self.run.seed, round), attempt << 8, 0)
            return attempt + 1, self.run.actor.scores(state, key, self._obs(round))

        def is_rejected(loop: tuple[Array, Scores]) -> Array:
            attempt, scores = loop
            is_best = at(scores.arms, arm) == jnp.nanmax(scores.arms)
            return ~is_best & (attempt < _MOST_REDRAWS) & ~jnp.isnan(scores.arms).all()

        first = draw(jnp.int32(0))
        if capabilities_of(self.run.actor.policy).scores is None:  # they are its probabilities
            return first[1]
        return lax.while_loop(is_rejected, lambda loop: draw(loop[0]), first)[1]

    def _delivered(
        self, carry: Carry, pulls: _Pulls, arms: StationaryArms, start: Array, end: Array
    ) -> tuple[PolicyState, _Backlog]:
        """Enqueue a stretch's outcomes, and at a batch's end update the policy with what is due."""
        batch, size, totals = self._batch, self._timing._deliveries, arms.totals(*pulls)
        own, due = (start + self._timing.delay) // batch % size, start // batch % size
        probabilities, *sums = carry.waiting
        sums = revise(sums, own, lambda old: [old[0] + pulls.counts, old[1] + totals])

        def learn(loop: tuple[PolicyState, list[Array]]) -> tuple[PolicyState, list[Array]]:
            state, sums = loop
            counts, totals = materialize(at(sums, due))
            state = self._form(state).update(state, counts, totals, self.run.actor.problem)
            return state, put(sums, due, [0, 0])

        state, sums = when(end % batch == 0, learn, (carry.state, sums))
        return state, _Backlog(probabilities, *sums)


def _drawn(
    key: PRNGKeyArray, probabilities: Array, length: Array, arms: StationaryArms, n_arms: Array
) -> tuple[_Pulls, Array]:
    """Give each arm in turn its part of the rounds that are left, and say where its rounds end."""

    def add_later(total: Array, probability: Array) -> tuple[Array, Array]:
        return total + probability, total + probability

    later = lax.scan(add_later, jnp.float32(0), probabilities, reverse=True)[1]
    # The last arm takes the rest by name, since x / x need not be 1 on a GPU.
    rest = (probabilities > 0).astype(jnp.float32)
    parts = materialize(jnp.where(later > probabilities, probabilities / later, rest))

    def draw(arm: Array, loop: tuple[Array, tuple[_Pulls, Array]]) -> tuple[Array, tuple]:
        taken, by_arm = loop
        count = materialize(binomial(shifted(key, 1, arm), length - taken, at(parts, arm)))
        pulls = _Pulls(count, materialize(arms.noise(shifted(key, 2, arm), arm, count)))
        return taken + count, put(by_arm, arm, (pulls, taken + count))

    none = _Pulls(jnp.zeros_like(probabilities, jnp.int32), jnp.zeros_like(probabilities))
    start = jnp.int32(0), (none, jnp.full_like(none.counts, length))
    return lax.fori_loop(0, n_arms, draw, start)[1]


def _extended(prefix: _Prefix, key: PRNGKeyArray, arms: StationaryArms, end: Array) -> _Prefix:
    """Draw the next pull from those that are left, without replacement."""
    n_left = end - prefix.round
    for_arm, for_noise = materialize(derived(key, 0, prefix.round))
    place = (uniform_of(for_arm) * n_left.astype(jnp.float32)).astype(jnp.int32)
    is_passed = prefix.ends <= materialize(jnp.minimum(place, n_left - 1))
    arm = materialize(is_passed.sum(dtype=jnp.int32))
    own = materialize(at(prefix.rest, arm))
    noise = materialize(arms.noise_of_one(for_noise, arm, *own))
    rest = put(prefix.rest, arm, _Pulls(own.counts - 1, own.noise - noise))
    return _Prefix(prefix.round + 1, rest, prefix.ends - (~is_passed).astype(jnp.int32), arm, noise)


def _counted(totals: Totals, pulls: _Pulls, arms: StationaryArms) -> Totals:
    return totals.plus(
        jnp.where(arms.gaps == 0, pulls.counts, 0).sum(dtype=jnp.int32),
        regret=folded_sum(materialize(pulls.counts.astype(jnp.float32) * arms.gaps)),
        realized_regret=folded_sum(arms.realized_regrets(*pulls)),
        total_reward=folded_sum(arms.totals(*pulls)),
    )
