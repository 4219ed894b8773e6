"""A policy with its state, which makes decisions as they are asked for."""

import functools
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core.capabilities import PolicyState
from ..core.instance import Environment
from ..core.labels import PerArm
from ..core.log import Log
from ..core.policy import parts_of
from ..core.wrapper import PolicyLike, as_policy
from ..numerics.statics import unwrap_static
from ..policies.structures.rule_state import ArmCount
from ..storage.files import PathLike
from . import inputs, saved
from .compiled import CompiledPolicy
from .database import Database
from .inputs import Context, Contexts, Id
from .memory import Memory
from .spec import AgentSpec, Arm, Arms, checked_names, listed
from .state import AgentState

_NEGLIGIBLE = 1e-6  # a probability that is below the error of its integral


class Agent:
    """A policy with all that it has learnt, for a loop of your own or for real visitors.

    Given each reward before the next decision, it chooses as `simulate` does for its seed. It plays
    the code as it is when the agent is made. Threads may share it, and so may processes with
    `Agent.open`. A call that raises changes nothing.

    Args:
        env: The arms' names, or an environment that says what the arms, clusters and rewards are
            like, for slates, features, costs or late feedback. Its means are not used, its fixed
            delay and feedback batches are kept, and its arms are known by their indices.
        horizon: The rounds to tune for. A policy that needs it, such as MOSS, asks for it. The
            agent may go on beyond it, for 2 billion rounds, or 2²⁴ with `restarting`.
        clusters: With names, a label or a path for each arm, as in `jb.envs`.
        reward_range: With names, the lowest and highest reward. Either may be infinite.
        context_dim: With names, the length of a context, up to 100,000.
        context_names: The names of a context's entries. A context may then be a dict or a Series
            in any order, whose other entries are passed over.
        max_open: The most decisions that may be open. `select` refuses one more. Each takes about
            200 bytes, and one of `exp3` or the like also keeps the probabilities of all arms.
        max_log: The most rows that `log` keeps, at 20 bytes each. Then the oldest go, with a
            warning. With 0, no probabilities are worked out for it. A context adds 4 bytes for
            each dimension to a row, and to an open decision.

    Examples:
        >>> agent = jb.Agent(jb.policies.ts(), ["red", "green", "blue"])
        >>> agent.select(id="ann"), agent.select(id="bob")
        ('green', 'blue')
        >>> agent.update(1, id="ann")
        >>> agent.open_ids
        ['bob']
    """

    def __init__(
        self,
        policy: PolicyLike,
        env: Environment | Iterable[Arm],
        *,
        horizon: int | None = None,
        seed: int = 0,
        clusters: PerArm = None,
        reward_range: tuple[float, float] = (0, 1),
        context_dim: int = 0,
        context_names: Iterable[str] | None = None,
        max_open: int = 1_000_000,
        max_log: int = 10_000_000,
    ) -> None:
        spec = AgentSpec.of(
            as_policy(policy),
            env,
            horizon=horizon,
            seed=seed,
            max_open=max_open,
            max_log=max_log,
            clusters=clusters,
            reward_range=reward_range,
            context_dim=context_dim,
            context_names=context_names,
        )
        compiled = CompiledPolicy.of(policy, spec)
        self._use(Memory(functools.partial(AgentState, spec, compiled, compiled.start())), {})

    @classmethod
    def open(
        cls,
        path: PathLike,
        policy: PolicyLike,
        env: "Environment | Iterable[Arm] | Agent | None" = None,
        *,
        edited: bool = False,
        **options: Any,
    ) -> Self:
        """Open an agent that lives in a SQLite file, and make the file if there is none.

        Several processes and threads may use it at once, and they see one agent. A call that has
        returned is on disk. One that is killed has happened either in full or not at all, and one
        that meets a full disk raises an OSError and changes nothing. Open it in each process, after
        any fork, and keep the file on a local disk.

        Args:
            policy: Any other than the file's is refused, as by `load`.
            env: As for `Agent`, or an agent to go on from. Only a new file needs it. For an old one
                it must name the same arms, but may lack those that were added or retired since.
            edited: Accept a change to your own code, if the state still fits.
            options: As for `Agent`. An old file refuses any that differs from its own.

        Examples:
            >>> first = jb.Agent.open("colours.db", jb.policies.ts(), ["red", "green", "blue"])
            >>> second = jb.Agent.open("colours.db", jb.policies.ts())
            >>> first.select(id="ann")
            'green'
            >>> second.update(1, id="ann")
            >>> first.log().to_frame().round(2)
              action  reward  probability
            0  green     1.0         0.33
        """
        path = Path(path).expanduser().resolve()
        if isinstance(env, Agent) and options:
            raise TypeError(f"an agent to go on from has its own options: leave out {min(options)}")
        if env is not None and not isinstance(env, Environment | Agent):
            env = checked_names(env)

        @functools.cache
        def first() -> AgentState:
            if env is None:
                raise FileNotFoundError(f"there is no agent in {path}. To make one, give its arms")
            if isinstance(env, Agent):
                agent = cls._restored(env._contents(), policy, edited, "the agent", {})
            else:
                agent = cls(policy, env, **options)
            with agent._store.transaction() as state:
                return state

        database = Database(path, policy, edited, first)
        with database.transaction(writes=False) as state:
            spec = state.spec
        if not isinstance(env, Agent) and (env is not None or options):
            spec.require_same(as_policy(policy), env, options, path)
        return cls._around(database, {})

    def close(self) -> None:
        """Let go of the file of an agent from `open`, as the end of a `with` block does too.

        Nothing is lost without it. Once the last process has closed it, the file is complete
        without the `-wal` file beside it, and may be copied.
        """
        if isinstance(self._store, Database):
            self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def select(
        self,
        context: Context = None,
        *,
        id: Id = None,
        available: PerArm | Arms = None,
        features: PerArm = None,
    ) -> Any:
        """Make a decision, and return its arm, or a list of arms for a slate.

        An arm is a name if the agent was made from names, and otherwise an index.

        Args:
            id: Your own name for the decision: text, a whole number, a UUID or a tuple of those.
                It is free again once the decision is closed. One open decision may be without.
                `successive_rejects` and `sequential_halving` can have only one open.
            available: The arms that may be played, or a flag for each arm, in order or by name. A
                slate is shorter if they are too few to fill it. A policy that names the best arm
                needs them all.
            features: Of each arm in this round, if the environment draws them anew in each.
        """
        with self._store.transaction() as state:
            spec, question = state.spec, state.question(context, features)
            ids, mask = [inputs.checked_id(id)], inputs.available(spec, available)
            return _labels(spec, state.select(ids, question, mask))[0]

    def select_many(
        self,
        ids: Iterable[Id],
        contexts: Contexts = None,
        *,
        available: PerArm | Arms = None,
        features: ArrayLike | None = None,
    ) -> list[Any]:
        """Make the decisions that `select` would make for each id in turn, far more quickly.

        Args:
            contexts: A row for each id: an array, a DataFrame, or a list of what `select` takes.
            available: As for `select`, for all of the decisions.
            features: By decision, arm and dimension, if the environment draws them anew.

        Examples:
            >>> agent = jb.Agent(jb.policies.ts(), ["red", "green", "blue"])
            >>> agent.select_many(["ann", "bob", "cy"])
            ['green', 'blue', 'blue']
            >>> agent.update_many(["cy", "ann"], [1, 0])
            >>> agent.open_ids
            ['bob']
        """
        if not (checked := inputs.checked_ids(ids)):
            return []
        contexts, size = inputs.in_order_of_ids("contexts", contexts, ids, checked), len(checked)
        with self._store.transaction() as state:
            spec = state.spec
            shown = inputs.contexts(spec, contexts, size), inputs.features(spec, features, size)
            available = inputs.available(spec, available)
            return _labels(spec, state.select(checked, state.questions(size, *shown), available))

    def update(
        self,
        reward: ArrayLike,
        *,
        id: Id = None,
        cost: float | None = None,
        action: Arms | None = None,
        context: Context = None,
        features: PerArm = None,
    ) -> None:
        """Close a decision, and learn its reward with the context and probability that it had.

        A reward is refused if the policy could not play on after it, as when its state would turn
        NaN. A bare `step` is given one reward in each `select`, in the order of their arrival.

        Args:
            reward: For a slate, those of the places that were seen, from the first on. A cascade
                is seen down to its click, and zeros after that are passed over.
            id: As `select` was given it.
            cost: What the pull cost, if the environment has costs.
            action: Learn from this action instead, which needs no `select`. It has no probability,
                and the policies that cannot `learn` refuse it.
            context: Of that action's round.
            features: Of all arms in that action's round, if they differ by round.
        """
        if action is None and (context is not None or features is not None):
            raise ValueError("context and features go with action=; otherwise select is given them")
        id, costs = inputs.checked_id(id), None if cost is None else [cost]
        with self._store.transaction() as state:
            if action is None:
                state.update([id], [reward], costs)
            else:
                state.update_with(action, id, reward, costs, context, features)

    def update_many(
        self,
        ids: Iterable[Id],
        rewards: ArrayLike | Mapping[Id, ArrayLike],
        *,
        costs: ArrayLike | Mapping[Id, float] | None = None,
    ) -> None:
        """Do as `update` does for each id in turn. If one is refused, so are all.

        Args:
            rewards: One for each id, in their order, or by id in a dict or a Series.
            costs: Likewise, if the environment has costs.
        """
        checked = inputs.checked_ids(ids)
        rewards = inputs.one_for_each("rewards", rewards, ids, checked)
        costs = None if costs is None else inputs.one_for_each("costs", costs, ids, checked)
        if checked:
            with self._store.transaction() as state:
                state.update(checked, rewards, costs)

    def forget(self, id: Id) -> None:
        """Close a decision whose reward will never be known, and learn nothing from it.

        A visitor who did not buy is no such case: that is a reward of 0.
        """
        with self._store.transaction() as state:
            state.forget(inputs.checked_id(id))

    def add_arms(self, names: Arms, *, clusters: PerArm = None) -> None:
        """Add arms that have not been played yet, and keep all that was learnt, and the log.

        The name of a retired arm brings that arm back. Rules can add arms, flat or on a tree, with
        any memory, and so can `clipped` and `jb.Wrapper` around them. Other policies refuse, among
        them `exp3`, `gradient_bandit`, and a rule with a prior for each arm.

        Args:
            clusters: A label or a path for each new arm, if the agent's arms have clusters. A label
                that is new makes a new cluster.

        Examples:
            >>> agent = jb.Agent(jb.policies.ts(), ["red", "green"])
            >>> agent.update(1, action="red")
            >>> agent.add_arms(["blue"])
            >>> agent.probabilities().round(2).to_dict()
            {'red': 0.5, 'green': 0.25, 'blue': 0.25}
        """
        with self._store.transaction() as state:
            state.change_arms(state.spec.with_arms(names, clusters))

    def retire(self, names: Arms) -> None:
        """Stop playing some arms. Their rows stay in the log, and their late rewards are taken.

        A policy that cannot take `available=` refuses.

        Examples:
            >>> agent = jb.Agent(jb.policies.ts(), ["red", "green", "blue"])
            >>> agent.retire(["green"])
            >>> agent.probabilities().round(2).to_dict()
            {'red': 0.5, 'green': 0.0, 'blue': 0.5}
        """
        with self._store.transaction() as state:
            state.change_arms(state.spec.without_arms(names))

    def probabilities(
        self, context: Context = None, *, available: PerArm | Arms = None, features: PerArm = None
    ) -> pd.Series:
        """Return each arm's probability of being played in a decision made now. Nothing changes.

        They are exact where the policy has a formula, and within 1e-4 for `ts` and `gaussian_ts`.
        Otherwise they come from 16,384 trial decisions, or 256 for `clipped`, with a standard error
        of at most 0.004. For a slate they are the probabilities of being shown in any place.
        """
        with self._store.transaction(writes=False) as state:
            spec, question = state.spec, state.question(context, features)
            found = state.probabilities(question, inputs.available(spec, available))
        return pd.Series(found[0], pd.Index(list(spec.labels), name="arm"), name="probability")

    def learn(self, log: Log) -> None:
        """Learn from every row of a log, in order and with no correction for how it was chosen.

        The rows join the agent's own log. These cannot learn from actions that they did not choose:
        `exp3`, `exp3_s`, `gradient_bandit`, `tsallis_inf`, `corral`, `explore_then_commit`,
        `successive_rejects`, `sequential_halving`, and a bare `step`.

        Args:
            log: From `jb.files.read_log` or another agent. Its arms and its context are matched by
                name, or by position where there are no names. An agent without contexts passes
                over the log's.
        """
        if not isinstance(log, Log):
            raise TypeError(f"expected a log from jb.files.read_log, got {type(log).__name__}")
        with self._store.transaction() as state:
            state.learn_log(log)

    def log(self, *, clear: bool = False) -> Log:
        """Return all that the agent has learnt from, in that order, for `off_policy` and `decide`.

        A probability is exact for `clipped`, and wherever those of `probabilities` are. Any other
        comes from trial decisions, which go on until the arm turns up again, so that its inverse
        has no bias. That takes about as many trials as there are arms in play.

        A row has NaN as its probability if it came without one, from `learn` or `action=`, if the
        probability is below about 1e-6, or if it needs trials among more than 4,096 arms. A slate
        gives a row for each place that was seen, and no probabilities.

        Args:
            clear: Start a new log, which frees the memory of this one.

        Examples:
            >>> agent = jb.Agent(jb.policies.ts(), ["red", "green", "blue"])
            >>> agent.update(1, action="red")
            >>> colour = agent.select()
            >>> agent.update(0)
            >>> agent.log().to_frame().round(2)
              action  reward  probability
            0    red     1.0          NaN
            1   blue     0.0         0.25
        """
        with self._store.transaction(writes=clear) as state:
            spec, rows, n_earlier = state.spec, state.log_rows(), state.log_start
            if not spec.max_log:
                raise ValueError("this agent keeps no log, since it was made with max_log=0")
            if state.n_dropped:
                warnings.warn(
                    f"the log lacks {state.n_dropped:,} rows that were older than the last "
                    f"max_log={spec.max_log:,}",
                    stacklevel=2,
                )
            if clear:
                state.start_log_at(state.log_end)
                state.n_dropped = 0
        features = spec.problem.features
        return Log(
            tuple(map(str, spec.arms)),
            rows["action"].copy(),
            rows["reward"].copy(),
            rows["probability"].copy(),
            rows["context"].astype(float) if spec.problem.context_dim else None,
            features=None if features is None else np.array(features[: spec.n_arms], float),
            context_names=spec.context_names,
            n_earlier=n_earlier,
        )

    @property
    def open_ids(self) -> list[Id]:
        """The ids of the open decisions, oldest first."""
        with self._store.transaction(writes=False) as state:
            return state.decisions(state.tables.open)[0]

    @property
    def state(self) -> PolicyState:
        """The policy's state. It may be replaced by one for the same arms.

        It holds neither the round nor the position in the random stream. To move or to copy an
        agent, use `save`, `pickle` or `copy.deepcopy`.
        """
        with self._store.transaction(writes=False) as state, state.policy.settings.applied():
            return unwrap_static(state.policy.tree_of(state.policy_state))

    @state.setter
    def state(self, given: PolicyState) -> None:
        with self._store.transaction() as state:
            for count in parts_of(given, ArmCount)[:1]:
                if count.value != (n_arms := state.spec.problem.n_arms):
                    raise ValueError(f"this state is for {count.value:,} arms, not {n_arms:,}")
            state.policy_state = state.policy.checked(given, "setting agent.state")
            if not state.round:
                warnings.warn(
                    "a state is not an agent: this one still starts at round 0 of its random "
                    "stream, so all that are made this way choose alike. Use save and load",
                    stacklevel=2,
                )

    def save(self, path: PathLike) -> None:
        """Write a copy to a file: the arms, the state, the open decisions, the log and the round.

        The folder is made if need be, and a write that fails leaves an old file whole. A save is
        refused if another agent has saved to the file since this one last read or wrote it.
        """
        path = Path(path).expanduser()
        with self._saving:  # so that an older copy never replaces a newer
            last = self._revisions.get(target := path.resolve())
            self._revisions[target] = saved.write(target, self._contents(), last)

    @classmethod
    def load(
        cls,
        path: PathLike,
        policy: PolicyLike,
        *,
        arms: Iterable[Arm] | None = None,
        edited: bool = False,
    ) -> Self:
        """Read an agent, which goes on exactly as the saved one would have. No code is run from it.

        Args:
            policy: The one that it was made with. Any other is refused. Your own code is compared
                by what it computes, or after an upgrade by its classes and their fields.
            arms: The names that you expect. A file with others is refused.
            edited: Accept a change to your own code, if the state still fits.

        Examples:
            >>> jb.Agent(jb.policies.ts(), ["red", "green", "blue"]).save("colours.agent")
            >>> agent = jb.Agent.load("colours.agent", jb.policies.ts())
            >>> agent.probabilities().round(2).to_dict()
            {'red': 0.33, 'green': 0.33, 'blue': 0.33}
        """
        contents, revision = saved.read(path := Path(path).expanduser())
        own = None if arms is None else saved.spec_in(contents).arms
        if own and (given := checked_names(arms)) != own:
            raise ValueError(f"{path} has the arms {listed(own)}, not {listed(given)}")
        return cls._restored(contents, policy, edited, path, {path.resolve(): revision})

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[object, ...]]:
        """Pickle a copy or, for an agent in a database, the way to open the same one again."""
        if isinstance(store := self._store, Database):
            return self.open, (store.path, store.given)
        with store.transaction(writes=False) as state:
            contents, policy = saved.contents_of(state), state.policy.given
        return self._restored, (contents, policy, True, "the agent", self._revisions)

    def __deepcopy__(self, memo: object) -> Self:
        with self._store.transaction(writes=False) as state:
            return self._around(Memory(state.copied_to), self._revisions)

    def _probabilities_on(self, log: Log) -> pd.Series | pd.DataFrame:
        """Return the present policy as a target for `off_policy`, by row if it reads contexts."""
        with self._store.transaction(writes=False) as state:
            spec = state.spec
            if spec.places or spec.round_feature_dim:
                raise ValueError("a log cannot value an agent with slates or features that change")
            has_context = spec.problem.context_dim > 0
            rows = log if has_context else log.take(slice(1))
            parts = [
                state.probabilities(state.questions(len(contexts), contexts), spec.active)
                for contexts in inputs.contexts_in(spec, rows, state.policy.rows_at_once)
            ]
        table = pd.DataFrame(np.concatenate(parts), columns=inputs.names_in(spec, log))
        table = table.where(table >= _NEGLIGIBLE, 0)
        table = table.div(table.sum(axis=1), axis=0)
        return table if has_context else table.iloc[0]

    @classmethod
    def _restored(
        cls,
        contents: saved.Contents,
        policy: PolicyLike,
        edited: bool,
        source: object,
        revisions: dict[Path, str],
    ) -> Self:
        with saved.same_policy(source):
            store = Memory(functools.partial(saved.state_in, contents, policy, edited))
        return cls._around(store, revisions)

    @classmethod
    def _around(cls, store: Memory | Database, revisions: dict[Path, str]) -> Self:
        (agent := object.__new__(cls))._use(store, revisions)
        return agent

    def _use(self, store: Memory | Database, revisions: dict[Path, str]) -> None:
        """Take a store, and the revision of each saved file as this agent last saw it."""
        self._store, self._revisions, self._saving = store, dict(revisions), threading.Lock()

    def _contents(self) -> saved.Contents:
        with self._store.transaction(writes=False) as state:
            return saved.contents_of(state)


def _labels(spec: AgentSpec, actions: list[Any]) -> list[Any]:
    if not spec.places:
        return [spec.labels[arm] for arm in actions]
    return [[spec.labels[arm] for arm in slate] for slate in actions]
