"""All that changes as an agent serves, and the steps of a decision that change it."""

import dataclasses
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import explained
from ..core.labels import PerArm
from ..core.log import Log
from ..loop.faults import Fault, SimulationError
from ..numerics.statics import unwrap_static
from . import inputs, probabilities
from .compiled import CompiledPolicy
from .inputs import Id
from .rows import as_bytes
from .spec import Action, AgentSpec, Arms
from .traced import Leaves, Mask

COUNTS = (
    *("round", "n_chosen", "n_learnt", "n_open", "unread_start", "unread_end"),
    *("log_start", "log_end", "n_dropped"),
)
_LOGGED = "action", "reward", "probability"
_ALWAYS_COUNTED = 2**24  # outcomes, which any policy can count
_BYTES_IN_A_BLOCK = 4000  # of the log. It is part of a database's format


class Table(Protocol):
    """Bytes by key, in memory or in a database."""

    def __iter__(self) -> Iterator[Id]: ...

    def __getitem__(self, key: Id, /) -> bytes: ...

    def get(self, key: Id, /) -> bytes | None: ...

    def put(self, keys: Sequence[Id], values: Sequence[bytes]) -> None: ...

    def delete(self, keys: Sequence[Id]) -> None: ...


class Tables(NamedTuple):
    """The records that grow with use. A call reads and writes only the few that it concerns.

    Attributes:
        open: The decisions that have no reward yet, by id.
        held: Those whose reward a delay or a feedback batch holds back, by their number.
        unread: Those that are still to be shown as `obs.feedback`, in the order of their rewards.
        log: The log's rows, in blocks.
    """

    open: Table
    held: Table
    unread: Table
    log: Table


@dataclasses.dataclass
class AgentState:
    """The policy's state, and every decision that still matters.

    Its methods run inside a transaction, so one that raises leaves no trace.

    Attributes:
        round: The decisions so far, with the rows of logs. It is the position in the random stream.
        n_chosen: The decisions that the agent made itself.
        n_learnt: The outcomes that the policy has been given.
        log_start, log_end: The numbers of the log's first row, and of the row after its last.
        n_dropped: The rows that `max_log` has cost since the log was last cleared.
    """

    spec: AgentSpec
    policy: CompiledPolicy
    _policy_state: Leaves
    tables: Tables
    round: int = 0
    n_chosen: int = 0
    n_learnt: int = 0
    n_open: int = 0
    unread_start: int = 0
    unread_end: int = 0
    log_start: int = 0
    log_end: int = 0
    n_dropped: int = 0
    _unlearnt: np.ndarray | None = None  # a decision whose update waits for the next `select`

    @property
    def policy_state(self) -> Leaves:
        if self._unlearnt is not None:
            self.policy_state = self.policy.update(self._policy_state, self._unlearnt)[0]
        return self._policy_state

    @policy_state.setter
    def policy_state(self, state: Leaves) -> None:
        self._policy_state, self._unlearnt = state, None

    def questions(
        self, n_rows: int, contexts: ArrayLike | None = None, features: ArrayLike | None = None
    ) -> np.ndarray:
        questions = np.zeros(n_rows, self.policy.types.question)
        if contexts is not None:
            questions["context"] = contexts
        if features is not None:
            questions["all_features"] = features
        return questions

    def question(self, context: inputs.Context, features: PerArm) -> np.ndarray:
        """Check what the caller shows for one decision."""
        spec = self.spec
        return self.questions(1, inputs.context(spec, context), inputs.features(spec, features))

    def select(self, ids: list[Id], questions: np.ndarray, mask: Mask) -> list[Action]:
        """Open a decision for each id, as if one after another, and return their actions."""
        self._require_room_for(ids)
        actions: list[Action] = []
        while (done := len(actions)) < len(ids):
            part = slice(done, done + self._rows_alike())
            actions += self._select_rows(ids[part], questions[part], mask)
        return actions

    def update(
        self, ids: list[Id], rewards: ArrayLike | list[ArrayLike], costs: ArrayLike | None
    ) -> None:
        inputs.fill_outcomes(self.spec, decisions := self._close(ids), rewards, costs)
        if self.spec.holds_back:
            is_held = decisions["number"] >= self.spec.n_due(self.n_chosen)
            held, decisions = decisions[is_held], decisions[~is_held]
            if not self.policy.cannot_fail:
                self._state_after(held)  # to refuse it now, while the caller can still be told
            self.tables.held.put(held["number"].tolist(), as_bytes(held))
        self._learn(decisions)

    def update_with(
        self,
        action: Arms,
        id: Id,
        reward: ArrayLike,
        costs: ArrayLike | None,
        context: inputs.Context,
        features: PerArm,
    ) -> None:
        """Learn from an action that was not chosen, in the place of an open decision or anew."""
        if (spec := self.spec).holds_back:
            raise ValueError("action= needs an environment whose feedback comes at once")
        self.policy.require_off_policy("action=")
        is_new = id is None and not self.tables.open.get(id)
        decision = self._new_rounds(1) if is_new else self._close([id])
        decision["action"] = arms = inputs.action(spec, action)
        decision["probability"] = decision["logged"] = np.nan
        if is_new or context is not None or features is not None:
            shown = self.question(context, features)
            decision["context"] = shown["context"]
            decision["features"] = shown["all_features"][0, arms]
        elif spec.round_feature_dim:
            raise ValueError("action= needs features=, since only the chosen arm's are kept")
        inputs.fill_outcomes(spec, decision, [reward], costs)
        self._learn(decision)

    def forget(self, id: Id) -> None:
        self._close([id])
        if why := self.policy.why_in_turn:
            raise ValueError(f"this agent needs the reward of each decision: {why}")

    def learn_log(self, log: Log) -> None:
        """Make each row a round, in which only the first place of any slate is seen."""
        self.policy.require_off_policy("learn")
        spec, done, actions = self.spec, 0, inputs.actions_in(self.spec, log)
        if log.n_earlier > self.n_learnt:
            warnings.warn(
                f"this log lacks the first {log.n_earlier:,} rows that its agent learnt, which "
                "were cleared or dropped. To give that agent more arms, use its add_arms",
                stacklevel=3,
            )
        for contexts in inputs.contexts_in(spec, log, self.policy.rows_at_once):
            part, decisions = slice(done, done + len(contexts)), self._new_rounds(len(contexts))
            known = None if spec.places else log.probability
            row = actions[part], log.reward[part], np.nan if known is None else known[part]
            decisions["context"], done = contexts, part.stop
            for name, column in zip(("valid", *_LOGGED), (1, *row), strict=True):
                decisions[name].reshape(len(decisions), -1)[:, 0] = column
            self.policy_state = self._state_after(decisions)
            self.n_learnt += len(decisions)
            self.append_to_log(*row, contexts)

    def probabilities(self, questions: np.ndarray, mask: Mask) -> np.ndarray:
        """Return each arm's probability in a decision made now, for each question."""
        self._date(questions)
        self._require_arms(self.policy.select(self.policy_state, questions[:1], mask)[1], mask)
        questions["number"] = ~np.arange(len(questions))  # whose trials are not those of the log
        found = probabilities.of_arms(self.policy, self.policy_state, questions, mask)
        found = found[:, : self.spec.n_arms]
        return found if self.spec.places else found / found.sum(axis=1, keepdims=True)

    def change_arms(self, spec: AgentSpec) -> None:
        """Go on with a spec that has more arms or other retired ones, if the policy can."""
        old, problems = self.policy, (self.spec.problem, spec.problem)
        if spec.n_arms > self.spec.n_arms:
            if old.for_update or not old.can.add_arms:
                raise ValueError(f"policy {old.name} cannot add arms to what it has learnt")
            with old.settings.applied(jit=False):
                self.policy = new = CompiledPolicy.of(old.given, spec)
                state, fresh = unwrap_static(
                    (old.tree_of(self.policy_state), new.tree_of(new.start()))
                )
                with explained(old.name):
                    grown = old.can.add_arms(state, fresh, *problems)
                    self.policy_state = new.checked(grown, "add_arms")
        self.policy.select_for(spec.active)  # which refuses a policy that needs all its arms
        self.spec = spec

    def compile(self) -> None:
        """Make a decision and learn from it, to have both compiled, and keep nothing of that."""
        policy, state = self.policy, self.policy_state
        policy.update(state, policy.select(state, self.questions(1), self.spec.active)[1])

    def decisions(self, table: Table) -> tuple[list[Id], np.ndarray]:
        """Return all the keys and the decisions of a table, in the order of their rounds."""
        keys = list(table)
        decisions = self._records(map(table.get, keys))
        order = np.argsort(decisions["round"], kind="stable")
        return [keys[index] for index in order.tolist()], decisions[order]

    def log_rows(self) -> np.ndarray:
        first, n_skipped = divmod(self.log_start, size := self._rows_in_a_block())
        blocks = map(self.tables.log.get, range(first, -(-self.log_end // size)))
        return np.frombuffer(b"".join(filter(None, blocks)), self.policy.types.log)[n_skipped:]

    def append_to_log(
        self, action: np.ndarray, reward: ArrayLike, probability: ArrayLike, context: ArrayLike
    ) -> None:
        if not (most := self.spec.max_log):
            return
        rows = np.empty(len(action), self.policy.types.log)
        rows["action"], rows["reward"] = action, reward
        rows["probability"], rows["context"] = probability, context
        first, n_there = divmod(self.log_end, size := self._rows_in_a_block())
        data = (self.tables.log.get(first) or bytes(n_there * rows.itemsize)) + rows.tobytes()
        step = size * rows.itemsize
        blocks = [data[start : start + step] for start in range(0, len(data), step)]
        self.tables.log.put(range(first, first + len(blocks)), blocks)
        self.log_end += len(rows)
        if (excess := self.log_end - self.log_start - most) > 0:
            if not self.n_dropped:
                warnings.warn(
                    f"the agent's log has reached max_log={most:,} rows, and loses its oldest from "
                    "now on. Take them in time with log(clear=True)",
                    stacklevel=2,
                )
            self.n_dropped += excess
            self.start_log_at(self.log_start + excess)

    def start_log_at(self, row: int) -> None:
        size = self._rows_in_a_block()
        self.tables.log.delete(range(self.log_start // size, row // size))
        self.log_start = row

    def copied_to(self, tables: Tables) -> Self:
        for source, target in zip(self.tables, tables, strict=True):
            target.put(keys := list(source), [source[key] for key in keys])
        return dataclasses.replace(self, tables=tables)

    def _rows_alike(self) -> int:
        """Count the decisions that one call can make: those before the policy gets any feedback."""
        policy = self.policy
        needs_each_state = policy.changes_in_select and policy.logs_by_trials
        if needs_each_state or self.unread_start < self.unread_end:
            return 1
        if not self.spec.holds_back:
            return policy.rows_at_once
        batch = self.spec.delay_and_batch[1]
        return min(batch - self.n_chosen % batch, policy.rows_at_once)

    def _select_rows(self, ids: list[Id], questions: np.ndarray, mask: Mask) -> list[Action]:
        policy, before, n_rows = self.policy, self._policy_state, len(ids)
        if self._unlearnt is not None:
            questions["latest"][0] = self._unlearnt.view("i4")
        after, decisions = policy.select(before, self._date(questions), mask)
        if policy.changes_in_select or self._unlearnt is not None:
            self.policy_state = after
        actions = self._require_arms(decisions, mask)
        if policy.logs_by_trials:
            asked = policy, before, questions, mask
            decisions["logged"] = probabilities.of_actions(*asked, decisions["action"])
        self.tables.open.put(ids, as_bytes(decisions))
        self.round, self.n_chosen = self.round + n_rows, self.n_chosen + n_rows
        self.n_open += n_rows
        if self.unread_start < self.unread_end:
            self._skip_unread(1)
        if self.spec.holds_back:
            due = range(self.spec.n_due(self.n_chosen - n_rows), self.spec.n_due(self.n_chosen))
            released = self._records(map(self.tables.held.get, due))
            self.tables.held.delete(released["number"].tolist())
            self._learn(released)
        return actions

    def _date(self, questions: np.ndarray) -> np.ndarray:
        """Fill in the round, and what is known of the feedback so far."""
        n_unread = self.unread_end - self.unread_start
        questions["round"], questions["number"] = self.round, self.n_chosen
        questions["pending"] = self.round - self.n_learnt + max(n_unread - 1, 0)
        if n_unread:
            questions["latest"] = np.frombuffer(self.tables.unread[self.unread_start], "i4")
        return questions

    def _require_arms(self, decisions: np.ndarray, mask: Mask) -> list[Action]:
        """Return the actions, unless one stands for a fault."""
        actions, n_arms = decisions["action"], self.spec.n_arms
        if actions.ndim > 1 and mask is not None:  # a slate's places beyond these are empty
            actions = actions[:, : np.count_nonzero(mask)]
        if min(arms := actions.ravel().tolist()) >= 0 and max(arms) < n_arms:
            return actions.tolist()
        first = tuple(np.argwhere((actions < 0) | (actions >= n_arms))[0])
        where = f"policy {self.policy.name}, in round {self.round + first[0] + 1}"
        raise SimulationError(f"{where}, {Fault(0, actions[first], 0).explain(self.spec.problem)}")

    def _new_rounds(self, count: int) -> np.ndarray:
        """Return blank decisions for the next rounds, which the agent did not choose."""
        self._require_rounds(count)
        decisions = np.zeros(count, self.policy.types.decision)
        decisions["round"], self.round = self.round + np.arange(count), self.round + count
        return decisions

    def _close(self, ids: list[Id]) -> np.ndarray:
        """Take these decisions out of those that are open."""
        found = list(map(self.tables.open.get, ids))
        if None not in found:
            self.tables.open.delete(ids)
            self.n_open -= len(ids)
            return self._records(found)
        if (id := ids[found.index(None)]) is not None:
            raise ValueError(
                f"no decision {id!r} is open: select never got that id, or it has been updated or "
                "forgotten already"
            )
        if self.n_open:
            raise ValueError("every open decision has an id: say which one is meant, with id=")
        raise ValueError("update needs a round to learn from: call select first, or give action=")

    def _learn(self, decisions: np.ndarray) -> None:
        if not len(decisions):
            return
        if self.policy.learns_in_select and len(decisions) == 1:
            self._policy_state, self._unlearnt = self.policy_state, decisions
        else:
            self.policy_state = self._state_after(decisions)
        self.n_learnt += len(decisions)
        if not self.policy.can.is_self_contained:
            unread = decisions
            if not self.policy.learns_in_step:  # it has learnt them all, and is shown the last
                unread = decisions[-1:]
                self._skip_unread(self.unread_end - self.unread_start)
            start, self.unread_end = self.unread_end, self.unread_end + len(unread)
            self.tables.unread.put(range(start, self.unread_end), as_bytes(unread))
        actions, rewards, contexts = decisions["action"], decisions["rewards"], decisions["context"]
        if self.spec.places:
            seen = np.nonzero(decisions["valid"])
            self.append_to_log(actions[seen], rewards[seen], np.nan, contexts[seen[0]])
        else:
            self.append_to_log(actions, rewards, decisions["logged"], contexts)

    def _skip_unread(self, count: int) -> None:
        self.tables.unread.delete(range(self.unread_start, self.unread_start + count))
        self.unread_start += count

    def _state_after(self, decisions: np.ndarray) -> Leaves:
        """Return the state after these rewards, unless the policy could not play on from there."""
        state, policy = self.policy_state, self.policy
        size = 1 if policy.learns_in_step else policy.rows_at_once  # a step is tried on each
        for start in range(0, len(decisions), size):
            before, part = state, decisions[start : start + size]
            state, code = policy.update(before, part)
            if not (code or policy.cannot_fail or policy.is_eager):
                code = self._next_fault(state, part[-1:], is_shown=True)
                if code and self._next_fault(before, part[-1:], is_shown=False):
                    continue  # the rewards are not to blame
            if code:
                lacks = policy.gives_probability and np.isnan(part["probability"]).any()
                hint = ". An action that it did not choose has no probability" if lacks else ""
                raise SimulationError(
                    f"policy {policy.name} cannot learn from that, so nothing has changed. When "
                    f"it tried, it {Fault(0, code, 0).explain(self.spec.problem)}{hint}"
                )
        return state

    def _next_fault(self, state: Leaves, decision: np.ndarray, *, is_shown: bool) -> int:
        """Try the next round in the context of a decision, and return the code of a fault, or 0."""
        question = self._date(self.questions(1, decision["context"]))
        if is_shown:
            question["latest"] = decision.view("i4")
        action = self.policy.select(state, question, self.spec.active)[1]["action"].item(0)
        return 0 if 0 <= action < self.spec.n_arms else action

    def _records(self, values: Iterable[bytes | None]) -> np.ndarray:
        return np.frombuffer(bytearray().join(filter(None, values)), self.policy.types.decision)

    def _rows_in_a_block(self) -> int:
        return max(_BYTES_IN_A_BLOCK // self.policy.types.log.itemsize, 1)

    def _require_room_for(self, ids: list[Id]) -> None:
        for id in filter(self.tables.open.get, ids):
            raise ValueError(
                "select was called twice: give the round's reward to update first, or give each "
                "decision an id="
                if id is None
                else f"the decision {id!r} is open already: update or forget it, or use another id"
            )
        if self.n_open + len(ids) > 1 and (why := self.policy.why_in_turn):
            raise ValueError(f"this agent can have only one decision open: {why}")
        if self.n_open + len(ids) > (most := self.spec.max_open):
            raise ValueError(
                f"at most max_open={most:,} decisions are open at once, and {self.n_open:,} are "
                "now. Update or forget some: open_ids lists them, oldest first"
            )
        self._require_rounds(len(ids))

    def _require_rounds(self, more: int) -> None:
        total = self.round + more
        is_long = total * (self.spec.places or 1) > _ALWAYS_COUNTED
        if is_long and total > (most := self.policy.most_rounds):
            raise ValueError(f"policy {self.policy.name} counts at most {most:,} rounds")
