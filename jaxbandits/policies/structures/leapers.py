"""Finding the streaks of a monotone rule, flat or on a tree.

The leader is the most pulled node among its siblings. A streak is the rounds in which the leader
wins on every level of its path even if it fails in all of them.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, PRNGKeyArray, PyTree

from ...core.capabilities import LONGEST_STREAK, Leaper, Streak
from ...core.nodes import Turn
from ...numerics.argmax import argmax, maximum
from ...numerics.arrays import at, materialize, padded, put, repeated, tree_where
from ...numerics.bits import derived, key_of, shifted
from ...numerics.draws import uniform
from ...numerics.wide import beta, counts
from . import scoring
from .ascent import ascend
from .rule_state import RuleState
from .scoring import TurnFields
from .structure import Structure
from .table import Table
from .traits import Shapes, traits_of

# The lengths that are tried, as multiples of the last streak's. They fill a vector.
_TRIES = np.array([4, 2, 1.4, 1.15, 1, 0.85, 0.6, 0.25], np.float32)


def leaper_for(structure: Structure, state: RuleState) -> Leaper | None:
    """Return the leaper of a rule that is said to be monotone, if its trace allows one too."""
    traits = state.traits
    if traits.reads_parent or traits.reads_rivals or traits.reads_shared_key:
        return None
    if not traits.is_random:
        return IndexLeaper(structure)
    shapes = traits_of(structure.rule, at(state.arms, 0), structure.problem)[1]
    return shapes and BetaLeaper(structure, shapes)


class _Level(NamedTuple):
    """The children of one cluster, padded to the widest. Past the arms there are none.

    Attributes:
        path: The places that were chosen on the levels above.
    """

    number: Int[Array, ""]
    rows: Table
    exists: Bool[Array, " node"]
    fields: TurnFields
    clock: Int[Array, ""]
    path: Int[Array, " level"]


class _OnPaths(Leaper):
    def __init__(self, structure: Structure) -> None:
        self._structure = structure

    def learn(self, state: RuleState, arm: Array, pulls: Array, wins: Array) -> RuleState:
        def pulled(row: Table) -> Table:
            return Table(row.pulls + pulls, row.total.plus_whole(wins), row.state)

        return ascend(self._structure, state, arm, pulled)

    def _down(
        self, state: RuleState, clock: Array, visit: Callable[[_Level], tuple[Array, PyTree]]
    ) -> tuple[Array, PyTree]:
        """Go down to an arm by the places that `visit` picks, and stack what else it gives.

        Clusters and arms share one call of `visit`, which takes long to compile.
        """
        structure, layout = self._structure, self._structure.layout
        size = len(state.arms.pulls)
        if layout.depth:
            size = max(layout.fanout, layout.most_arms)
            size += -size % 8 if structure.problem._fills_vectors else 0
            wide = jax.tree.map(
                lambda x: padded(x, size), (state.arms, state.clusters, state.priors)
            )
            state = state._replace(arms=wide[0], clusters=wide[1], priors=wide[2])

        def step_down(loop: PyTree, number: Array) -> tuple[PyTree, PyTree]:
            row, is_arm, fault, path = loop
            children, read = structure.children(state, cluster := jnp.where(is_arm, 0, row))
            rows, fields = read(jnp.int32(0), size)
            exists = (lax.iota(jnp.int32, size) < children.size) & ~is_arm
            pulls = jnp.where(cluster == 0, clock, at(state.clusters or state.arms, cluster).pulls)
            rows, exists, fields, pulls = materialize((rows, exists, fields, pulls))
            place, seen = visit(_Level(number, rows, exists, fields, pulls, path))
            row = children.first + jnp.maximum(place, 0)
            deeper = row, children.are_arms, jnp.minimum(fault, place), put(path, number, place)
            return tree_where(is_arm, loop, deeper), seen

        numbers, zero = lax.iota(jnp.int32, layout.depth + 1), jnp.int32(0)
        (row, _, fault, _), seen = lax.scan(step_down, (zero, zero > 0, zero, numbers), numbers)
        return layout.action(row + fault, fault), seen

    def _down_leaders(
        self, state: RuleState, clock: Array, look: Callable[[_Level, Array], PyTree]
    ) -> tuple[Array, PyTree]:
        """Return the leading arm, and what `look(level, leader)` gives on each level."""

        def visit(level: _Level) -> tuple[Array, PyTree]:
            places = lax.iota(jnp.int32, len(level.exists))
            pulls = materialize(jnp.where(level.exists, level.rows.pulls, -1))
            leader = materialize(jnp.where(pulls == pulls.max(), places, len(places))).min()
            return leader, look(level, leader)

        return self._down(state, clock, visit)


class IndexLeaper(_OnPaths):
    """Leaps for a score that is not random.

    The leader's lowest score in the next m rounds is that after m failures, at today's clock. A
    rival's highest is its score at the clock after those rounds. If the leading arm cannot fail
    and successes never lower the score, the lowest is today's.
    """

    cost = 32

    def streak(
        self, state: RuleState, key: PRNGKeyArray, clock: Array, reach: Array, never_fails: Array
    ) -> Streak:
        tries = jnp.clip(reach.astype(jnp.float32) * _TRIES, 1, LONGEST_STREAK).astype(jnp.int32)
        rises = self._structure.rule._states("_rises_with_success", "score")
        failures = padded(tries - 1, int(rises))

        def are_safe(level: _Level, leader: Array) -> Array:
            later = level.clock + tries[0]
            rivals = level.exists & (lax.iota(jnp.int32, len(level.exists)) != leader)
            highest = maximum(self._scores(level, level.rows, level.fields, later, rivals), rivals)
            row, own = repeated(materialize(at((level.rows, level.fields), leader)), len(failures))
            worst, is_read = (
                row._replace(pulls=row.pulls + failures),
                repeated(rivals.any(), len(failures)),
            )
            lowest = self._scores(level, worst, own, level.clock, is_read)
            return (lowest > highest) | ~rivals.any()

        arm, by_level = self._down_leaders(state, clock, are_safe)
        is_safe = by_level.all(axis=0)
        if rises:
            is_safe = is_safe[:-1] | (is_safe[-1] & at(never_fails, arm))
        length = materialize(jnp.where(is_safe, tries, 0)).max()
        return Streak(arm, length, jnp.where(length > 0, length, jnp.maximum(reach // 8, 1)))

    def select_after(
        self, streak: Streak, state: RuleState, key: PRNGKeyArray, clock: Array
    ) -> Array:
        def best(level: _Level) -> tuple[Array, None]:
            scores = self._scores(level, level.rows, level.fields, level.clock, level.exists)
            return argmax(shifted(key, level.number, 0), scores, level.exists), None

        return self._down(state, clock, best)[0]

    def _scores(
        self, level: _Level, rows: Table, own: TurnFields, clock: Array, is_read: Array
    ) -> Array:
        """The score is known to read neither its parent nor a key."""
        rule, problem, key = self._structure.rule, self._structure.problem, key_of(0, 0)
        sizes = jnp.float32(clock), jnp.float32(level.exists.sum(dtype=jnp.int32))
        turn = Turn(*sizes, None, key, problem, parent=at(rows, 0).nodes(), level=level.number + 1)
        keys = jnp.broadcast_to(key, len(rows.pulls))
        return materialize(scoring.scores(rule, rows, keys, turn, own, is_read))


class BetaLeaper(_OnPaths):
    """Leaps for a score that is one Beta draw, which is a quantile at a uniform number.

    A threshold is set low in the leader's posterior after m failures. A rival is flagged in a round
    if its number puts it over the threshold, and the leader if its number would put that worst
    posterior under it. A round with no flag plays the leader. A node is flagged at the same rate in
    each round, so its wait for a flag is geometric, and the streak ends with the first.
    """

    cost = 128

    def __init__(self, structure: Structure, shapes: Shapes) -> None:
        super().__init__(structure)
        self._shapes = shapes

    def streak(
        self, state: RuleState, key: PRNGKeyArray, clock: Array, reach: Array, never_fails: Array
    ) -> Streak:
        depth = jnp.sqrt(2 * jnp.log(reach.astype(jnp.float32) + 1))  # in standard deviations

        def flags(level: _Level, leader: Array) -> tuple[Array, ...]:
            is_leader = lax.iota(jnp.int32, len(level.exists)) == leader
            worst = level.rows._replace(pulls=level.rows.pulls + jnp.where(is_leader, reach, 0))
            a, b = self._shapes_of(worst, level)
            own_a, own_b = at((a, b), leader)
            # A small shape has a long tail, for which the last term allows. Any value is exact.
            fall = depth * jnp.sqrt(1 / own_a + 1 / own_b) + depth**2 / (2 * own_a)
            below, above = beta.tails(materialize(jnp.log(own_a / own_b) - fall), a, b)
            rates = jnp.where(is_leader, below.astype(jnp.float32), above.astype(jnp.float32))
            is_contest = level.exists & (level.exists.sum(dtype=jnp.int32) > 1)
            rates = materialize(jnp.where(is_contest, jnp.nan_to_num(rates, nan=1), 0))
            keys = scoring.keys_from(shifted(key, level.number, 0), 0, len(rates))
            waits = jax.vmap(counts.geometric, (0, 0, None))(keys, -jnp.log1p(-rates), reach)
            return leader, rates, waits

        arm, (leaders, rates, waits) = self._down_leaders(state, clock, flags)
        length = materialize(waits).min()
        # The streaks are longest where about one flag falls within reach.
        n_flags = rates.max() * reach.astype(jnp.float32)
        growth = jnp.where(n_flags < 0.5, 1.5, jnp.where(n_flags > 2, 0.6, 1))
        farther = jnp.clip(growth * (reach.astype(jnp.float32) + 1), 1, LONGEST_STREAK)
        # If no flag fell, the next round is past the look-ahead, and its draws are free.
        evidence = (
            leaders,
            jnp.where(length < reach, rates, 0),
            (waits == length) & (length < reach),
        )
        return Streak(arm, length, farther.astype(jnp.int32), evidence)

    def select_after(
        self, streak: Streak, state: RuleState, key: PRNGKeyArray, clock: Array
    ) -> Array:
        by_level = jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), streak.evidence)

        def best(level: _Level) -> tuple[Array, None]:
            leader, rates, is_flagged = at(by_level, level.number)
            is_above = lax.iota(jnp.int32, len(level.path)) < level.number
            is_on_path = ((level.path == by_level[0]) | ~is_above).all()
            own = key_of(*derived(key, 0, level.number))
            free, (a, b) = uniform(own, rates.shape), self._shapes_of(level.rows, level)
            given = jnp.where(is_flagged, rates * free, rates + (1 - rates) * free)
            tail = jnp.clip(jnp.where(is_on_path, given, free), 1e-37, 1 - 2.0**-24)
            # The leader's flag lies in its lower tail, which is the upper tail of 1 - X.
            is_leader = lax.iota(jnp.int32, len(a)) == leader
            a, b = jnp.where(is_leader, b, a), jnp.where(is_leader, a, b)
            draws = beta.upper_quantile(*materialize((tail, a, b))).astype(jnp.float32)
            return argmax(own, jnp.where(is_leader, -draws, draws), level.exists), None

        return self._down(state, clock, best)[0]

    def _shapes_of(self, rows: Table, level: _Level) -> tuple[Array, Array]:
        nodes = rows.nodes()
        a, b = jax.vmap(self._shapes)(nodes.count, nodes.total, level.fields)
        return materialize((jnp.where(level.exists, a, 1), jnp.where(level.exists, b, 1)))
