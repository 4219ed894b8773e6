"""Which nodes compete, and which of them learn. Here all arms compete; `tree` has clusters."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ...core import forms, returns
from ...core.choice import Note
from ...core.nodes import Node, Turn
from ...core.observations import Feedback, Obs
from ...core.policy import started
from ...core.problem import Problem
from ...core.tree import bucket
from ...numerics import mending
from ...numerics.arrays import at, padded, put, repeated, revise, tree_where, unfused, window
from ...numerics.bits import derived, key_of, salt, shifted
from ...numerics.statics import frozen
from ...numerics.sums import Sum
from . import scoring, together
from .ledger import ArmCount, Change, Ledger, Place, Visit
from .levels import Level
from .members import SUM_WINDOW, Members
from .pools import Pools, most_unpooled
from .scorer import Scorer
from .table import Siblings, Table
from .traits import Traits, blank_score, traits_of


class Memory(eqx.Module):
    """This memory keeps every outcome. Those that forget, in `memories`, change these steps."""

    # Then counts are floats, the root is kept, and its count is the clock.
    forgets: ClassVar[bool] = False

    def check(self, problem: Problem) -> None:
        """Raise a ValueError if it cannot serve on this problem."""

    def learner(self, rule: Any) -> Any:
        """Return what starts and changes a node's state."""
        return rule

    def start(self, ledger: Ledger, structure: "Structure") -> Any:
        """Return what it keeps beside the nodes, as `ledger.memory`."""

    def absorb(self, ledger: Ledger, feedback: Feedback, structure: "Structure") -> Ledger:
        return structure.add(ledger, feedback)

    def scored(self, ledger: Ledger, rule: Any, table: Table, cluster: Array) -> tuple[Any, Table]:
        """Return the rule and the table by which one of this cluster's children is chosen."""
        return rule, table

    def amend(self, ledger: Ledger, arm: Array, key: PRNGKeyArray, structure: "Structure") -> Array:
        """Return the action of a round in which the rule chose `arm`."""
        return arm


class Structure:
    """A structure plays a rule on a problem. Its methods take and return a frozen ledger."""

    n_levels = 1  # of choices in a round

    def __init__(self, rule: Scorer, memory: Memory, problem: Problem) -> None:
        self.rule, self.memory, self.problem = rule, memory, problem
        self._passes = rule._writes("pass_down") or rule._writes("pass_up")
        self.widest = self.most_arms = problem.n_arms  # among any siblings, and among arms

    def start(self) -> Ledger:
        row = self._table(0, 1)
        traits, shapes = traits_of(self.rule, at(row, 0), self.problem)
        ledger = self._tables(traits)._replace(n_arms=ArmCount(self.problem.n_arms))
        ledger = ledger._replace(memory=frozen(self.memory.start(ledger, self)))
        if self._passes:
            ledger = ledger._replace(tie_salt=jnp.uint32(0))
        if traits.reads_parent or self.memory.forgets or self._passes:
            ledger = ledger._replace(root=at(row, 0))
        if self.rule._learns_together:
            odds = together.blank_note(self.widest, self.n_levels, self.problem)
            ledger = ledger._replace(odds=odds)
        if self.most_arms > most_unpooled(traits) and self._may_pool(row):
            pools = Pools.of(at(row, 0), self._group_sizes(), traits, shapes, self.problem)
            ledger = ledger._replace(pools=pools)
        return ledger

    def select(self, ledger: Ledger, key: PRNGKeyArray, obs: Obs) -> tuple[Ledger, Array]:
        ledger, arm = self._choose(ledger, key, obs)
        if ledger.tie_salt is not None:
            ledger = ledger._replace(tie_salt=salt(key, -1))
        return ledger, self.memory.amend(ledger, arm, key, self)

    def update(self, ledger: Ledger, feedback: Feedback) -> Ledger:
        return self.memory.absorb(ledger, feedback, self)

    def add(self, ledger: Ledger, feedback: Feedback) -> Ledger:
        """Count an outcome in every node that it passed through."""

        def pulled(row: Table) -> Table:
            state = self.rule.learn(row.nodes(), feedback.reward, feedback.context)
            state = returns.like(row.state, state, f"{type(self.rule).__name__}.learn")
            return Table(row.pulls + 1, row.total.plus(feedback.reward), state)

        def teach_siblings(table: Table, place: Place) -> Table:
            return together.taught(self.rule, ledger.odds, table, place, feedback, self.problem)

        visit = teach_siblings if self.rule._learns_together else None
        ledger = self.along_path(ledger, feedback.action, pulled, visit)
        return self._passed_up(ledger, feedback.action) if self.rule._writes("pass_up") else ledger

    def along_path(
        self, ledger: Ledger, arm: Array, change: Change, visit: Visit | None = None
    ) -> Ledger:
        """Change the row of the arm and of each node above it, each after its `visit`."""
        zero = jnp.int32(0)
        return self._change_arm(
            ledger, zero, Place(arm, self.all_arms(ledger), zero), change, visit
        )

    def everywhere(self, ledger: Ledger, change: Change) -> Ledger:
        """Change every node. Only a memory that forgets may, since it has no pools."""
        assert ledger.root is not None
        return ledger._replace(arms=change(ledger.arms), root=change(ledger.root))

    def walk(
        self, ledger: Ledger, clock: Array, visit: Callable[[Level], tuple[Array, Any]]
    ) -> tuple[Array, Any]:
        """Go down to an arm by the places that `visit` picks, and stack what else it gives."""
        arms, size, zero = self.all_arms(ledger), len(ledger.arms.pulls), jnp.int32(0)
        exists, own = arms.flags(0, size), arms.own(zero, size)
        arm, seen = visit(Level(zero, ledger.arms, exists, own, clock, zero[None], self.problem))
        return arm, jax.tree.map(lambda x: x[None], seen)

    def top_row(self, arm: Array) -> Array:
        """Find the row of the root's child that is this arm or holds it."""
        return arm

    def arms_in_order(self, ledger: Ledger) -> Node:
        """Return the arms in the user's order, along the first axis."""
        rows = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0)[: self.problem.n_arms], ledger.arms)
        return rows.nodes()

    def odds(self, ledger: Ledger, round: Array) -> together.Odds:
        """Return the odds of the arms of a flat rule whose siblings learn together."""
        return together.odds_of(self.rule, ledger.arms, self.all_arms(ledger), round, self.problem)

    def score_of_one(self) -> Any:
        """Start a node and score it, to show in a trace all that the rule takes from a problem."""
        row = at(self._table(0, 1), 0)
        score, arguments = blank_score(self.rule, row, self.problem)
        return row, score(*arguments)

    def scores(self, ledger: Ledger, key: PRNGKeyArray, obs: Obs) -> Float[Array, " arm"]:
        """Score all the arms of a flat rule, as it does to choose one."""
        zero, arms = jnp.int32(0), self.all_arms(ledger)
        turn = self._turn(ledger, zero, arms, key, obs, self._from_root(ledger, key, obs))
        rule, table = self.memory.scored(ledger, self.rule, ledger.arms, zero)
        scores, _ = scoring.in_window(rule, table, arms, 0, len(table.pulls), key, turn)
        return unfused(scores)[: self.problem.n_arms]

    def fixed_scores(self, ledger: Ledger, obs: Obs) -> Float[Array, " arm"]:
        """Score all the arms of a flat rule that reads no key."""
        arms, key = self.all_arms(ledger), key_of(0, 0)
        turn = self._turn(ledger, jnp.int32(0), arms, key, obs, None)
        size = len(ledger.arms.pulls)
        scores, _ = scoring.in_window(self.rule, ledger.arms, arms, 0, size, key, turn)
        return scores[: self.problem.n_arms]

    def window(self, limit: int, traits: Traits) -> int:
        is_whole = traits.reads_rivals or self.rule._learns_together
        return bucket(limit) if is_whole else forms.window_size(limit, self.problem)

    def _choose(self, ledger: Ledger, key: PRNGKeyArray, obs: Obs) -> tuple[Ledger, Array]:
        zero = jnp.int32(0)
        arms, passed = self.all_arms(ledger), self._from_root(ledger, key, obs)
        turn = self._turn(ledger, zero, arms, key, obs, passed)
        return self._pick_arm(ledger, zero, arms, key, turn, obs.round)

    def _tables(self, traits: Traits) -> Ledger:
        n_arms = self.problem.n_arms
        multiple = max(self.window(n_arms, traits), SUM_WINDOW * self._passes)
        extra = -n_arms % multiple
        given = jax.tree.map(
            lambda x: padded(jnp.asarray(x, jnp.float32), extra, 1), self.rule._by_arm()
        )
        return Ledger(self._table(1, n_arms + extra), traits, given=given and (given, None))

    def _table(self, stream: int, size: int) -> Table:
        def row(key: PRNGKeyArray | None) -> Table:
            count = jnp.float32(0) if self.memory.forgets else jnp.int32(0)
            problem = dataclasses.replace(self.problem, _key=key)
            return Table(count, Sum.zero(), frozen(started(self.rule.start, problem)))

        if (key := self.problem._key) is None or not self.rule._starts_from_key():
            return repeated(row(key), size)
        return mending.vmap(lambda node: row(key_of(*derived(key, stream, node))), out_axes=-1)(
            lax.iota(jnp.int32, size)
        )

    def _may_pool(self, row: Table) -> bool:
        """Pools mirror the table, so nothing else may change that, and they hide no arm."""
        is_plain = not (self.memory.forgets or self._passes or jax.tree.leaves(row.state))
        return is_plain and self.problem._is_sealed and self.problem._offers_all

    def _group_sizes(self) -> Int[Array, " group"]:
        return jnp.reshape(self.problem.n_real, 1)

    def all_arms(self, ledger: Ledger) -> Siblings:
        problem, own = self.problem, functools.partial(self._of_arms, ledger)
        available = None if problem._offers_all else problem.available
        return Siblings(jnp.int32(0), problem.n_real, problem.n_arms, available, own)

    def _of_arms(self, ledger: Ledger, row: Array, size: int) -> dict[str, Any]:
        """Return the fields of `Turn` in which `size` arms from this row on differ."""
        if not ledger.traits.reads_arm and not self._passes:
            return {}
        given = ledger.given and window(ledger.given[0], row, size)
        return {"arm": self._arms_at(row, size), "_given": given}

    def _arms_at(self, row: Array, size: int) -> Array:
        return jnp.minimum(row + lax.iota(jnp.int32, size), self.problem.n_real - 1)

    def _turn(
        self,
        ledger: Ledger,
        cluster: Array,
        siblings: Siblings,
        key: PRNGKeyArray,
        obs: Obs,
        from_parent: Any,
        level: Any = 0,
    ) -> Turn:
        """Make the turn of these children of a cluster, which is on this level."""
        # Without a root, the score was seen not to read its parent, and any row will do.
        parent = at(ledger.arms, 0) if ledger.root is None else ledger.root
        clock = parent.pulls if self.memory.forgets else obs.clock
        if ledger.clusters is not None:
            own = at(ledger.clusters, cluster)
            parent, clock = tree_where(cluster == 0, (parent, clock), (own, own.pulls))
        return Turn(
            clock.astype(jnp.float32),
            siblings.size.astype(jnp.float32),
            obs.context,
            shifted(key, 0, -1),
            self.problem,
            parent=parent.nodes(),
            arm=jnp.int32(-1),
            level=jnp.int32(level + 1),
            from_parent=from_parent,
            # A score that was seen not to read its arm's values may have any.
            _given=ledger.given and at(ledger.given[0], 0),
        )

    def _from_root(self, ledger: Ledger, key: PRNGKeyArray, obs: Obs) -> Any:
        if not self.rule._writes("pass_down"):
            return None
        alone = Siblings(jnp.int32(0), jnp.int32(1), 1, None)
        turn = self._turn(ledger, jnp.int32(0), alone, key, obs, None, level=-1)
        return frozen(self.rule.pass_down(turn.parent, shifted(key, 0, -3), turn))

    def _passed_up(self, ledger: Ledger, arm: Array) -> Ledger:
        """Have each node above the arm work its state out again, from the lowest to the root."""
        assert ledger.root is not None
        children = self.all_arms(ledger)
        state = self._state_from(ledger, ledger.root, ledger.arms, children, jnp.int32(0))
        return ledger._replace(root=ledger.root._replace(state=state))

    def _state_from(
        self, ledger: Ledger, row: Table, table: Table, children: Siblings, level: Array
    ) -> Any:
        assert ledger.tie_salt is not None
        everyone = children._replace(available=None)
        members = Members(table, everyone, level + 1, ledger.tie_salt, self.problem)
        state = self.rule.pass_up(row.nodes(), members)
        return returns.like(row.state, state, f"{type(self.rule).__name__}.pass_up")

    def _pick(
        self,
        ledger: Ledger,
        table: Table,
        cluster: Array,
        siblings: Siblings,
        key: PRNGKeyArray,
        turn: Turn,
    ) -> Array:
        """Return the best sibling's place among them, or a signal."""
        size = self.window(siblings.limit, ledger.traits)
        rule, table = self.memory.scored(ledger, self.rule, table, cluster)
        return scoring.best_sibling(rule, table, siblings, size, key, turn).index(salt(key))

    def _pick_arm(
        self,
        ledger: Ledger,
        cluster: Array,
        arms: Siblings,
        key: PRNGKeyArray,
        turn: Turn,
        round: Array,
    ) -> tuple[Ledger, Array]:
        if ledger.pools is not None and arms.available is None:
            return ledger, ledger.pools.pick(self.rule, ledger.traits, cluster, arms, key, turn)
        odds = self._noted(ledger.odds, ledger.arms, arms, turn.level - 1, round)
        place = self._pick(ledger, ledger.arms, cluster, arms, key, turn)
        return ledger._replace(odds=odds), place

    def _change_arm(
        self, ledger: Ledger, cluster: Array, place: Place, change: Change, visit: Visit | None
    ) -> Ledger:
        """Apply the change to the arm at this place, and to the root."""
        ledger = ledger._replace(root=ledger.root and change(ledger.root))
        if ledger.pools is None:
            return ledger._replace(arms=changed(ledger.arms, place, change, visit))
        before = unfused(at(ledger.arms, place.row))
        after = unfused(change(before))
        pools = ledger.pools.after_pull(cluster, place.siblings.first, place.row, before, after)
        return ledger._replace(arms=put(ledger.arms, place.row, after), pools=pools)

    def _noted(
        self, note: Note | None, table: Table, siblings: Siblings, level: Array, round: Array
    ) -> Note | None:
        if note is None:
            return None
        odds = together.odds_of(self.rule, table, siblings, round, self.problem)
        return together.noted(note, level, odds)


def changed(table: Table, place: Place, change: Change, visit: Visit | None) -> Table:
    return revise(table if visit is None else visit(table, place), place.row, change)
