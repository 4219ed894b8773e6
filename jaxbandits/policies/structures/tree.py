"""A rule on a tree: it picks one child at each level, and the reward updates the whole path."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int, PRNGKeyArray

from ...core import forms, returns
from ...core.nodes import Node
from ...core.observations import Obs
from ...core.problem import Problem
from ...numerics.arrays import at, put, when
from ...numerics.bits import salt, shifted
from ...numerics.statics import frozen
from ...numerics.sums import Sum
from .flat import Memory, Structure, changed
from .ledger import Change, Ledger, Place, Visit
from .members import SUM_WINDOW, Members
from .scorer import Scorer
from .table import Siblings, Table
from .traits import Traits

Summary = Callable[[Node, Members], Node]


class TreeStructure(Structure):
    """Descent turns from clusters to arms on the level `depth`. Arms are kept by position."""

    def __init__(
        self, rule: Scorer, memory: Memory, problem: Problem, depth: int, summary: Summary | None
    ) -> None:
        super().__init__(rule, memory, problem)
        assert problem.tree is not None
        tree = self.tree = problem.tree
        self.depth, self.n_levels, self.summary = depth, depth + 1, summary
        self.fanout, self.most_arms = max(tree.extent.fanouts[:depth]), tree.extent.spans[depth]
        self.widest = max(self.fanout, self.most_arms)
        self._open_clusters, self._open_positions = self._open_nodes()

    def _open_nodes(self) -> tuple[Array | None, Array | None]:
        """Flag the clusters that hold an available arm, and the positions of those arms."""
        tree, available = self.tree, jnp.asarray(self.problem.available)
        if self.problem._offers_all:
            return None, None

        def flagged(_: Any) -> tuple[Array, Array]:
            positions = available[tree.arm_at]
            before = jnp.pad(jnp.cumsum(positions, dtype=jnp.int32), (1, 0))
            return before[tree.first_position + tree.size] > before[tree.first_position], positions

        # Many a wrapper hides nothing, and then a round need not pay for each arm.
        everything = jnp.ones(tree.n_clusters, bool), jnp.ones_like(available)
        return when(available.sum(dtype=jnp.int32) < self.problem.n_real, flagged, everything)

    def _choose(self, ledger: Ledger, key: PRNGKeyArray, obs: Obs) -> tuple[Ledger, Array]:
        scored = ledger.summaries or ledger.clusters
        assert scored is not None

        def can_deepen(loop: tuple[Any, ...]) -> Array:
            cluster, level, *_ = loop
            return (level < self.depth) & (self._children(cluster).size > 0)

        def deepen(loop: tuple[Any, ...]) -> tuple[Any, ...]:
            cluster, level, fault, odds = loop
            children = self._children(cluster)
            place = self._pick(ledger, scored, cluster, children, shifted(key, level, 0), obs)
            moves = children.size > 0
            return (
                jnp.where(moves, children.first + jnp.maximum(place, 0), cluster),
                jnp.where(moves, level + 1, level),
                jnp.where(moves, jnp.minimum(fault, place), fault),
                self._noted(odds, scored, children, level, obs),
            )

        start: tuple[Any, ...] = *[jnp.int32(0)] * 3, ledger.odds
        cluster, level, fault, odds = forms.repeat(
            can_deepen, deepen, start, self.depth, self.problem
        )
        ledger, arms = ledger._replace(odds=odds), self._arms(cluster)
        ledger, place = self._pick_arm(ledger, cluster, arms, level, shifted(key, level, 0), obs)
        fault = jnp.minimum(fault, place)
        if self.summary is not None:
            ledger = ledger._replace(tie_salt=salt(key, -1))
        return ledger, jnp.where(fault < 0, fault, at(self.tree.arm_at, arms.first + place))

    def along_path(
        self, ledger: Ledger, arm: Array, change: Change, visit: Visit | None = None
    ) -> Ledger:
        tree = self.tree
        position, home = at((tree.position, tree.home), arm)
        lowest = self._ancestor(home, self.depth)
        place = Place(position, self._arms(lowest), at(tree.level, lowest))
        ledger = self._change_arm(ledger, lowest, place, change, visit)

        # In lockstep a short path runs on into row 0, which is never read.
        def climb(loop: tuple[Array, Any, Any]) -> tuple[Array, Any, Any]:
            cluster, clusters, summaries = loop
            parent = at(tree.parent, cluster)
            siblings = self._children(parent)
            siblings = siblings._replace(size=jnp.where(cluster > 0, siblings.size, 0))
            place = Place(cluster, siblings, at(tree.level, parent))
            clusters = changed(clusters, place, change, visit)
            now = ledger._replace(clusters=clusters, summaries=summaries)
            return parent, clusters, self._summarised(now, cluster)

        start = lowest, ledger.clusters, ledger.summaries
        _, clusters, summaries = forms.repeat(
            lambda loop: loop[0] > 0, climb, start, self.depth, self.problem
        )
        return ledger._replace(clusters=clusters, summaries=summaries)

    def everywhere(self, ledger: Ledger, change: Change) -> Ledger:
        assert ledger.clusters is not None
        ledger = super().everywhere(ledger, change)._replace(clusters=change(ledger.clusters))
        if self.summary is None:
            return ledger

        def renew(cluster: Array, summaries: Any) -> Any:
            return self._summarised(ledger._replace(summaries=summaries), cluster)

        in_use = (self.tree.size > 0) & (self.tree.level <= self.depth)
        summaries = lax.fori_loop(1, in_use.sum(dtype=jnp.int32), renew, ledger.summaries)
        return ledger._replace(summaries=summaries)

    def top_row(self, arm: Array) -> Array:
        position, home = at((self.tree.position, self.tree.home), arm)
        return jnp.where(home == 0, position, self._ancestor(home, 1))

    def arms_in_order(self, ledger: Ledger) -> Node:
        rows = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0)[self.tree.position], ledger.arms)
        return rows.nodes()

    def _tables(self, traits: Traits) -> Ledger:
        def table(stream: int, n_nodes: int, limit: int) -> Table:
            """Make a table with room for a window that starts at the last node."""
            size = n_nodes + max(self.window(limit, traits), SUM_WINDOW * bool(self.summary))
            return self._table(stream, size)

        clusters = table(2, self.tree.n_clusters, self.fanout)
        if self.summary is None:
            return Ledger(table(1, self.problem.n_arms, self.most_arms), traits, clusters=clusters)
        # A summary reads all the arms of a cluster on any level, and its count need not be whole.
        return Ledger(
            table(1, self.problem.n_arms, self.tree.extent.spans[1]),
            traits,
            clusters=clusters,
            summaries=clusters._replace(pulls=clusters.pulls.astype(jnp.float32)),
            tie_salt=jnp.uint32(0),
        )

    def _summarised(self, ledger: Ledger, cluster: Array) -> Table | None:
        """Make this cluster's summary again. A cluster with no pulls stands for itself."""
        if self.summary is None or ledger.tie_salt is None:
            return None
        widest = self.tree.extent.spans[1]
        group = self._arms(cluster)._replace(limit=widest, available=None)
        row = at(ledger.clusters, cluster)
        node = self.summary(row.nodes(), Members(ledger.arms, group, ledger.tie_salt, self.problem))
        if not isinstance(node, Node):
            raise ValueError(f"a summary must return a jb.Node, not {type(node).__name__}")
        count = returns.shaped("a summary's count", node.count, ())
        total = returns.shaped("a summary's total", node.total, ())
        new = Table(count, Sum(total, jnp.float32(0)), frozen(node.state))
        if self.memory.forgets:
            new = jax.tree.map(lambda a, b: jnp.where(row.pulls > 0, a, b), new, row)
        return put(ledger.summaries, cluster, new)

    def _group_sizes(self) -> Int[Array, " cluster"]:
        return self.tree.size

    def _children(self, cluster: Array) -> Siblings:
        first, count = at((self.tree.first_child, self.tree.n_children), cluster)
        return Siblings(first, count, self.fanout, self._open_clusters)

    def _arms(self, cluster: Array) -> Siblings:
        first, count = at((self.tree.first_position, self.tree.size), cluster)
        return Siblings(first, count, self.most_arms, self._open_positions)

    def _ancestor(self, cluster: Array, level: int) -> Array:
        """Find the cluster's ancestor on this level, or itself if it is no deeper."""

        def too_deep(cluster: Array) -> Array:
            return at(self.tree.level, cluster) > level

        def rise(cluster: Array) -> Array:
            return jnp.where(too_deep(cluster), at(self.tree.parent, cluster), cluster)

        most = self.tree.extent.depth - level
        return forms.repeat(too_deep, rise, cluster, most, self.problem)
