"""The plain way to play: round by round, in segments between which a run can pause."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from ..compiler import loop_guards
from ..core.capabilities import PolicyState
from ..numerics.arrays import at, when
from . import faults, round
from .faults import Fault
from .randomness import Draws
from .record import Recorder, measure, put_metrics
from .round import Carry, Event, Row
from .run import Played, Position, Span

_FLOATS_CHECKED_A_ROUND = 4  # on average, however large the state

_Loop = tuple[Carry, Recorder, Array]  # the last is the number of rounds whose metrics are written


class Segments(Span):
    """Plays `Recording.segment` rounds one by one."""

    def begin(self, carry: Carry) -> Carry:
        if not self.run.has_users_code:
            return carry
        return carry._replace(placeholders=faults.worst_values(carry.state))

    def play(self, position: Position) -> Played:
        run, start, length = self.run, position.round, self.run.recording.segment

        def play_round(loop: _Loop, draws: Draws) -> tuple[_Loop, Row]:
            carry, row, event = round.play(run.actor, run.arms, loop[0], draws)
            if run.has_users_code and event.feedback.probability is not None:
                row = faults.with_probability_checked(row, event.feedback.probability)
            return (carry, *self._observe(event, *loop[1:])), row

        def step(loop: _Loop, given: Draws | Array) -> tuple[_Loop, Row]:
            draws = given if isinstance(given, Draws) else run.draw(given)
            if not run.has_users_code or length == 1:
                return play_round(loop, draws)
            # A user's loops stop past the horizon, where they were never meant to end.
            return loop_guards.guarded(play_round, draws.round < run.horizon)(loop, draws)

        # Drawn ahead, keys and noise fill vector registers and are off the critical path. A GPU's
        # thread would only write them to memory and read them back.
        rounds = start + lax.iota(jnp.int32, length)
        ahead = rounds if run.actor.problem._form == "cuda" else loop_guards.vmap(run.draw)(rounds)
        (carry, recorder, _), rows = lax.scan(
            step, (position.carry, position.recorder, position.n_recorded), ahead, unroll=run.unroll
        )

        def read(cursor: None, round: Array) -> tuple[None, Row, None]:
            by_round = jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), rows)
            return None, at(by_round, round - start - 1), None

        fault = faults.first_fault(rows, rounds, run.actor.problem, run.horizon)
        if carry.placeholders:
            fault = self._with_state_checked(fault, position.carry.state, carry, start + length)
        recorder = recorder._replace(fault=recorder.fault.or_else(fault))
        return Played(carry, recorder, start + length, read)

    def _observe(
        self, event: Event, recorder: Recorder, n_measured: Array
    ) -> tuple[Recorder, Array]:
        """Record what cannot be read from a round's row afterwards."""
        run, (_, metrics, tally, _, findings, _) = self.run, recorder

        def write_metrics(metrics: dict[str, Array]) -> dict[str, Array]:
            scores = None
            if run.recording.scores:
                scores = run.actor.scores(event.state_before, event.key, event.obs)
            measured = measure(run.metrics, run.actor, event.state, event.scene, scores)
            return put_metrics(metrics, run.offset + n_measured, measured)

        if metrics:
            is_due = at(run.record, n_measured) == event.round + 1
            metrics = when(is_due, write_metrics, metrics)
            n_measured += jnp.int32(is_due)
        if tally is not None:
            tally = tally.after(event.feedback, event.round < run.horizon)
        if findings is not None:
            findings = findings.after(event, run.actor, run.arms, event.round + 1 == run.horizon)
        return recorder._replace(metrics=metrics, tally=tally, findings=findings), n_measured

    def _with_state_checked(
        self, fault: Fault, before: PolicyState, carry: Carry, end: Array
    ) -> Fault:
        """Look for a NaN or an overflow in the state, and return the fault to report.

        After one round, the fault names the field. After a longer segment it is only a suspicion,
        which comes first, since the state may have caused the segment's own fault.
        """
        length = self.run.recording.segment
        if length == 1:
            return fault.or_else(faults.state_fault(before, carry.state, carry.placeholders, end))

        def check(fault: Fault) -> Fault:
            return faults.suspicion(carry.state, carry.placeholders, end).or_else(fault)

        n_floats = sum(x.size for x in faults.float_fields(carry.state).values())
        if (period := n_floats // (_FLOATS_CHECKED_A_ROUND * length)) <= 1:
            return check(fault)
        is_due = (end // length % period == 0) | (end >= self.run.horizon) | (fault.round > 0)
        return when(is_due, check, fault)
