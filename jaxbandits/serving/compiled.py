"""Compile an agent's traced policy as it is needed, and call it on NumPy records."""

import dataclasses
import functools
from typing import Self

import jax
import numpy as np
from jaxtyping import PyTree

from ..compiler.reuse import compiled_once
from ..core import checks
from ..core.capabilities import capabilities_of
from ..core.policy import any_part
from ..core.problem import Problem, Timing
from ..core.wrapper import PolicyLike, as_policy
from ..engine.settings import Settings
from ..numerics.arrays import on_device
from .rows import as_words
from .spec import AgentSpec
from .traced import Function, Leaves, Mask, TracedPolicy, arrays_of

_WORDS_AT_ONCE = 2**18  # of the rows of one call


class CompiledPolicy(TracedPolicy):
    """A traced policy that can be called. Copies of an agent share it, since it holds no state.

    Attributes:
        why_in_turn: Why the policy needs each reward before the next decision, or "".
        rows_at_once: The most records that one call takes.
    """

    def __init__(self, given: PolicyLike, spec: AgentSpec, problem: Problem, why: str) -> None:
        super().__init__(given, spec, problem)
        self.why_in_turn, self._programs = why, dict[object, Function]()
        self.rows_at_once = max(_WORDS_AT_ONCE // (self.types.question.itemsize // 4), 1)

    @classmethod
    def of(cls, given: PolicyLike, spec: AgentSpec) -> Self:
        """Trace a policy for rewards that come in any order or, if it needs that, each in turn."""
        policy, name = as_policy(given), type(given).__name__
        if capabilities_of(policy).needs_means:
            raise ValueError(f"policy {name} needs the true means, which an agent does not know")
        if any_part(policy, "calls_python"):
            raise ValueError(
                "an agent cannot take jb.policies.python, whose state it could neither save nor "
                "restore. Call that object's select and update yourself"
            )
        has_schedule = any_part(policy, "follows_schedule")
        if any_part(policy, "learns_in_step"):  # its rewards queue up, so it gets one at a time
            needs_order = has_schedule or any_part(policy, "importance_weighted")
            why = f"policy {name} has a step of its own, which hides its rounds" * needs_order
            return cls(given, spec, spec.problem, why)
        try:
            in_any_order = cls(given, spec, _with_any_delay(spec), "")
            if not has_schedule or spec.gives_names or spec.problem.timing:
                return in_any_order
            why = (
                f"policy {name} commits in another way if feedback can be late. For that, make the "
                "agent from names"
            )
        except ValueError as error:
            why = str(error)
        return cls(given, spec, spec.problem, why)

    def start(self) -> Leaves:
        return arrays_of(self._call(self.first_state))

    def select(self, state: Leaves, questions: np.ndarray, mask: Mask) -> tuple[Leaves, np.ndarray]:
        """Return the state and the decisions after these questions, which all have the first round.

        An action that is no arm stands for a fault.
        """
        changed, words = self.run(TracedPolicy.select_rows, state, questions, mask)
        taken = bytearray(np.asarray(words)[: len(questions)])
        return changed or state, np.frombuffer(taken, self.types.decision)

    def update(self, state: Leaves, decisions: np.ndarray) -> tuple[Leaves, int]:
        """Return the state after learning from these decisions, and the code of a fault, or 0."""
        state, fault = self.run(TracedPolicy.update_rows, state, decisions, None)
        return state, 0 if fault is None else int(fault)

    def run(self, program: Function, state: Leaves, records: np.ndarray, mask: Mask) -> PyTree:
        """Call `program(self, fixed, state, rows, count, mask)`, for two shapes of rows only."""
        count = None if len(records) == 1 else np.int32(len(records))
        rows = as_words(records, 1 if count is None else self.rows_at_once)
        if (key := (program, count is None, mask is None)) not in self._programs:
            with self.settings.applied(jit=not self.is_eager), jax.disable_jit(self.is_eager):
                examples = self.fixed_shapes, state, rows, count, mask
                function = functools.partial(program, self)
                self._programs[key] = compiled_once(function, *examples, as_kernel=True)[0]
        return self._call(self._programs[key], state, rows, count, mask)

    @functools.cached_property
    def _fixed_on_device(self) -> Leaves:
        """Moving arrays to the device compiles, so it waits until all has been checked."""
        return on_device(self.fixed)

    def _call(self, function: Function, *args: PyTree) -> PyTree:
        if Settings.current() == self.settings:  # applying them takes longer than a round
            return function(self._fixed_on_device, *args)
        with self.settings.applied(jit=False):
            return function(self._fixed_on_device, *args)


def _with_any_delay(spec: AgentSpec) -> Problem:
    """Tell the policy that the reward of every open decision may come at any time."""
    zero, longest = np.array(0), np.array(checks.MAX_ROUNDS)
    own = spec.problem.timing or Timing(zero, None, 0)  # type: ignore[arg-type]
    timing = Timing(own.delay, own.batch, own.backlog + spec.max_open, longest=longest)  # type: ignore[arg-type]
    return dataclasses.replace(spec.problem, timing=timing)
