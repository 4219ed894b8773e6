"""An agent's policy as pure functions of its state and of records, traced for one problem."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import NoReturn

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from ..compiler import digests
from ..compiler.reuse import compiled_once
from ..core import checks, returns
from ..core.arms import Scene
from ..core.capabilities import PolicyState, capabilities_of
from ..core.choice import ForUpdate, parts_for_update
from ..core.clustering import for_arms, without_clusterings
from ..core.errors import explained
from ..core.observations import Feedback, Obs
from ..core.policy import any_part, prepared
from ..core.problem import Problem
from ..core.signals import signal
from ..core.wrapper import PolicyLike, as_policy
from ..engine.program import shapes_of, split
from ..engine.settings import Settings
from ..loop import randomness
from ..loop.actor import Actor, FeedbackQueue
from ..loop.faults import spoilt_fields
from ..loop.queues import PendingFeedback
from ..numerics.arrays import is_key, n_bytes, when
from ..numerics.bits import key_of, words_of_seeds
from ..numerics.statics import unwrap_static
from ..numerics.tracing import afresh
from ..storage.describe import describe, has_code
from .rows import FEEDBACK, Row, RowTypes, scan
from .spec import AgentSpec

Leaves = list[PyTree]  # a pytree's arrays, NumPy's or JAX's, with any key as its two words
Mask = np.ndarray | Array | None  # a flag for each arm, or None if all are available
Function = Callable[..., PyTree]
Shapes = dict[str, jax.ShapeDtypeStruct]

_COPIES = 4  # of a state: before and after a call, and XLA's temporaries
_LEAST_BY_FORMULA = 1e-6  # an integral leaves out tails that are smaller
_NAN_PROBABILITY = signal("gave its action a probability of NaN")


class _NoHorizon:
    """Stands for a horizon that was not given, and refuses to be computed with."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise ValueError("it is tuned by the number of rounds, so give the agent a horizon=")

    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __float__ = __index__ = __array__ = _refuse

    def __repr__(self) -> str:
        return "<the agent was given no horizon=>"


class TracedPolicy:
    """A policy's code, traced once for one record, and what those traces show about it.

    Each function takes `fixed` first: the policy's numbers, the problem and the seed.

    Attributes:
        shapes: The policy's state, with the shape and dtype of each array in its place.
        arrays: The same by the path of each array, such as ".arms.pulls".
        for_update: Those of them that `select` writes for the `update` of the same decision.
        cannot_fail: Whether the state is only a built-in rule's counts, which need no check.
        learns_in_select: Whether `select_rows` first learns from its first question's `latest`. A
            call costs more than such an update, which then needs no call of its own.
        keeps_probabilities: Whether `select` leaves in the state those that it chose by.
    """

    def __init__(self, given: PolicyLike, spec: AgentSpec, problem: Problem) -> None:
        self.given, self.name, self._spec = given, type(given).__name__, spec
        policy = for_arms(as_policy(given), spec.n_arms, spec.names)
        self.can, self.description = capabilities_of(policy), describe(policy)
        self.has_code = has_code(self.description)
        self.learns_in_step = any_part(policy, "learns_in_step")
        self.keeps_probabilities = bool(self.can.last_probabilities) and not (
            self.can.recommendation or problem.places
        )
        self.is_eager = jax.config.jax_disable_jit
        self.settings, self.problem = Settings.current(), problem
        self._policy = without_clusterings(policy)[0]
        problem = dataclasses.replace(problem, horizon=spec.horizon or _NoHorizon())  # type: ignore[arg-type]
        with self._tracing():
            self._check(horizon=spec.horizon or 1)
            numbers, self._form = split(prepared(self._policy, problem))
            self.fixed, self._layout = jax.tree.flatten((numbers, problem))
            self.fixed.append(words_of_seeds(np.array([spec.seed]))[0])
            self.fixed_shapes = shapes_of(self.fixed)
            self.first_state, self.shapes = compiled_once(self._first_state, self.fixed_shapes)
            self.arrays, self.for_update = _arrays_by_path(self.shapes)
            self.types = RowTypes.of(spec, self.for_update)
            size = n_bytes(self.arrays) + self.types.question.itemsize
            checks.require_memory("its state and the copies that a call makes", _COPIES * size)
            self._select, (changed, _, given, _) = self._traced(self._select_row, None)
            self.gives_probability = given is not None
            self.changes_in_select = bool(jax.tree.leaves(changed))
            self._update = compiled_once(self._update_row, *self._examples(self.types.decision))[0]
            self.cannot_fail = not self.has_code and bool(self.can.batch_form(self.shapes))
        self.learns_in_select = self.cannot_fail and self.can.is_flat_rule and not self.is_eager
        if self.has_code:  # it may be edited later, so no trace can wait until it is needed
            _ = self.formula
            with contextlib.suppress(ValueError):  # which is raised again if it is needed
                _ = self.select_among

    def tree_of(self, state: Leaves) -> PolicyState:
        """Put a state's arrays back in their pytree, in which what is static is still wrapped."""
        return _tree_like(self.shapes, state)

    def checked(self, state: PolicyState, source: str) -> Leaves:
        """Return the arrays of a state from outside, if it has the shapes of this policy's."""
        return arrays_of(returns.like(self.shapes, state, source))

    def require_off_policy(self, what: str) -> None:
        """Refuse a policy that cannot learn from an action that it did not choose."""
        if self.for_update or any_part(self._policy, "importance_weighted"):
            raise ValueError(
                f"policy {self.name} weighs a reward by its own probability of the arm, so it "
                "cannot learn from an action that it did not choose"
            )
        if any_part(self._policy, "follows_schedule"):
            raise ValueError(
                f"policy {self.name} plays by a fixed schedule, which an action from outside "
                "would break"
            )
        if self.learns_in_step:
            raise ValueError(f"{what} needs a policy with select and update, in place of step")

    def select_for(self, mask: Mask) -> Function:
        """Return the trace of `_select_row` for all arms, or for those of any mask."""
        return self._select if mask is None else self.select_among

    @functools.cached_property
    def select_among(self) -> Function:
        """Hiding arms rules out some fast forms and some policies, so it has its own trace."""
        with self._tracing():
            self._check(horizon=self._spec.horizon or 1, sleeps=True)
            jax.eval_shape(functools.partial(self._first_state, sleeps=True), self.fixed_shapes)
            return self._traced(self._select_row, self.problem.available)[0]

    @functools.cached_property
    def formula(self) -> Function | None:
        """The trace that gives each arm's probability, if the policy has a formula for it."""
        if self.problem.places or (self.keeps_probabilities and not self.can.probabilities):
            return None
        with self._tracing():
            trace, result = self._traced(self._probabilities_row, self.problem.available)

        def formula(fixed: Leaves, state: Leaves, words: Array, mask: Mask) -> Array:
            return trace(fixed, state, words, self.problem.available if mask is None else mask)

        return None if result is None else formula

    @functools.cached_property
    def logs_by_trials(self) -> bool:
        is_wanted = self._spec.max_log and not self.problem.places
        return bool(is_wanted) and not self.gives_probability and self.formula is None

    @functools.cached_property
    def most_rounds(self) -> int:
        """How long the policy can play. One that counts in float32 refuses a long run."""
        places = max(self.problem.places, 1)
        try:
            self._check(horizon=checks.MAX_ROUNDS // places)
        except ValueError:
            return max(2**24 // places, self._spec.horizon or 0)
        return checks.MAX_ROUNDS // places

    @functools.cached_property
    def digest(self) -> str | None:
        """Names what the user's code in the policy computes, if it has any that can be read."""

        def both(fixed: Leaves, state: Leaves, row: Array) -> Leaves:
            after, decision, *_ = self._select(fixed, state, row, None)
            return [after, decision, self._update(fixed, state, decision)]

        if self.is_eager or not self.has_code:
            return None
        with self.settings.applied():
            return digests.of_program(jax.make_jaxpr(both)(*self._examples(self.types.question)))

    def select_rows(
        self, fixed: Leaves, state: Leaves, rows: Array, count: Array | None, mask: Mask
    ) -> tuple[Leaves | None, Array]:
        """Decide each question in turn. Return the state, if it can change, and the decisions."""
        problem, shared = self.problem, None
        if self.learns_in_select:
            latest = Row(Row(rows[0], self.types.question).field("latest"), self.types.decision)
            is_due = latest.field("valid").any()
            state = when(is_due, lambda old: self._update(fixed, old, latest.words), state)
        formula = self.formula if self._spec.max_log and not self.gives_probability else None
        # Without `probabilities` it is a batch form's, which holds while nothing is learnt.
        if formula and not (self.can.probabilities or problem.context_dim or problem.feature_dim):
            shared = formula(fixed, state, rows[0], mask)

        def decide(state: Leaves, index: Array, words: Array) -> tuple[Leaves, Array]:
            row = Row(words, self.types.question)
            row = row.replace({x: row.field(x) + index for x in ("round", "number", "pending")})
            changed, words, given, _ = self.select_for(mask)(fixed, state, row.words, mask)
            after = [old if new is None else new for old, new in zip(state, changed, strict=True)]
            decision = Row(words, self.types.decision)
            action, logged = decision.field("action"), jnp.float32(jnp.nan)
            if formula:
                found = formula(fixed, state, row.words, mask) if shared is None else shared
                logged = jnp.where(found[action] >= _LEAST_BY_FORMULA, found[action], logged)
            elif given is not None and not problem.places:
                logged = jnp.where((given > 0) & (given <= 1 + 1e-5), given, logged)
                action = jnp.where(jnp.isnan(given) & (action >= 0), _NAN_PROBABILITY, action)
            if self.changes_in_select and (fault := self._fault(state, after)) is not None:
                action = jnp.where(fault != 0, fault, action)
            decision = decision.replace({"action": action, "logged": jnp.minimum(logged, 1)})
            return after, decision.words

        after, decisions = scan(decide, state, rows, count)
        return after if self.changes_in_select or self.learns_in_select else None, decisions

    def update_rows(
        self, fixed: Leaves, state: Leaves, rows: Array, count: Array | None, _: None
    ) -> tuple[Leaves, Array | None]:
        """Learn from each decision in turn. Return the state, and the code of any fault."""
        after = scan(lambda x, _, row: (self._update(fixed, x, row), None), state, rows, count)[0]
        return after, self._fault(state, after)

    def _check(self, **changes: PyTree) -> None:
        self._policy.check(dataclasses.replace(self.problem, **changes))

    @contextlib.contextmanager
    def _tracing(self) -> Iterator[None]:
        with self.settings.applied(jit=False), explained(self.name), afresh():
            yield

    def _examples(self, dtype: np.dtype) -> tuple[Leaves, Leaves, jax.ShapeDtypeStruct]:
        row = jax.ShapeDtypeStruct((dtype.itemsize // 4,), np.int32)
        return self.fixed_shapes, list(self.arrays.values()), row

    def _traced(self, function: Function, mask: Mask) -> tuple[Function, PyTree]:
        """Trace a function of one question, and return it with the shapes of its results."""
        return compiled_once(function, *self._examples(self.types.question), mask)

    def _fault(self, before: Leaves, after: Leaves) -> Array | None:
        """Give the code for a field that is no longer finite, or 0."""
        if self.cannot_fail:
            return None
        code = jnp.int32(0)
        for name, is_spoilt in spoilt_fields(self.tree_of(before), self.tree_of(after)).items():
            code = jnp.where(is_spoilt, signal(f"made {name} NaN or infinite"), code)
        return code

    def _select_row(self, fixed: Leaves, state: Leaves, words: Array, mask: Mask) -> PyTree:
        """Return the arrays that change, the decision, and any probability of it or of each arm."""
        row, before = Row(words, self.types.question), self.tree_of(state)
        actor, obs = self._observe(fixed, row, mask)
        after, choice = actor.choose(
            before, randomness.policy_key(key_of(*fixed[-1]), obs.round), obs
        )
        pairs = zip(jax.tree.leaves(before), jax.tree.leaves(after), strict=True)
        changed = [None if new is old else arrays_of(new)[0] for old, new in pairs]
        fields = dict(zip(self.for_update, arrays_of(choice.for_update), strict=True))
        fields["action"], given = choice.action, choice.probability
        fields["probability"] = jnp.nan if given is None else given
        if (features := row.field("all_features")) is not None:
            fields["features"] = features[choice.action]
        decision = row.replace(fields).words[: self.types.decision.itemsize // 4]
        last = self.keeps_probabilities and capabilities_of(actor.policy).last_probabilities
        return changed, decision, given, last(unwrap_static(after)) if last else None

    def _probabilities_row(self, fixed: Leaves, state: Leaves, words: Array, mask: Mask) -> PyTree:
        actor, obs = self._observe(fixed, Row(words, self.types.question), mask)
        can, tree = capabilities_of(actor.policy), self.tree_of(state)
        if can.probabilities is not None:
            return can.probabilities(unwrap_static(tree), obs)
        form = can.batch_form(tree)
        return form and form.probabilities(tree, obs)

    def _update_row(self, fixed: Leaves, state: Leaves, words: Array) -> Leaves:
        actor, row = self._actor(fixed), Row(words, self.types.decision)
        feedback = self._feedback(row, actor.problem)
        if not self.gives_probability:
            feedback = dataclasses.replace(feedback, probability=None)
        kept = [row.field(path).astype(x.dtype) for path, x in self.for_update.items()]
        pending = PendingFeedback(feedback, _tree_like(parts_for_update(self.shapes), kept))
        return arrays_of(actor.learn(self.tree_of(state), pending))

    def _first_state(self, fixed: Leaves, sleeps: bool = False) -> PolicyState:
        return self._actor(fixed, sleeps).first_state(key_of(*fixed[-1]))

    def _actor(self, fixed: Leaves, sleeps: bool = False) -> Actor:
        numbers, problem = jax.tree.unflatten(self._layout, fixed[:-1])
        problem = dataclasses.replace(problem, sleeps=problem.sleeps or sleeps)
        return Actor.of(eqx.combine(numbers, self._form), problem, self._spec.action_spec)

    def _observe(self, fixed: Leaves, row: Row, mask: Mask) -> tuple[Actor, Obs]:
        actor, latest = self._actor(fixed, sleeps=mask is not None), None
        if not self.can.is_self_contained:
            latest = self._feedback(Row(row.field("latest"), self.types.decision), actor.problem)
        scene = Scene(None, row.field("context"), row.field("all_features"), mask)  # type: ignore[arg-type]
        obs = actor.observe(FeedbackQueue(latest, None), row.field("round"), scene)
        return actor, dataclasses.replace(obs, pending=row.field("pending"))

    def _feedback(self, row: Row, problem: Problem) -> Feedback:
        fields: PyTree = {name: row.field(name) for name in FEEDBACK}
        if problem.features is not None:
            fields["features"] = problem.features[fields["action"]]
        cost = fields["cost"] if problem.has_costs else None
        return Feedback(**fields | {"valid": fields["valid"] != 0, "cost": cost})


def _arrays_by_path(shapes: PolicyState) -> tuple[Shapes, Shapes]:
    """Name the shapes of a state's arrays, and of those inside a `ForUpdate`."""
    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(shapes)]
    arrays = dict(zip(paths, jax.eval_shape(arrays_of, shapes), strict=True))
    parts = jax.tree.leaves(shapes, lambda part: isinstance(part, ForUpdate))
    flags = [isinstance(part, ForUpdate) for part in parts for _ in jax.tree.leaves(part)]
    return arrays, {path: arrays[path] for path, flag in zip(paths, flags, strict=True) if flag}


def arrays_of(tree: PyTree) -> Leaves:
    return [jax.random.key_data(x) if is_key(x) else x for x in jax.tree.leaves(tree)]


def _tree_like(shapes: PyTree, arrays: Leaves) -> PyTree:
    leaves, structure = jax.tree.flatten(shapes)
    leaves = [
        jax.random.wrap_key_data(x, dtype=like.dtype) if is_key(like) else jnp.asarray(x)
        for x, like in zip(arrays, leaves, strict=True)
    ]
    return jax.tree.unflatten(structure, leaves)
