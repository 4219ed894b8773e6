"""A descent that chooses no cluster: values pass down through all of them, and all arms compete.

A round then costs time in proportion to the number of nodes.
"""

from typing import cast

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from ...core import returns
from ...numerics.arrays import materialize, padded, put_window, repeated, tree_where, window
from ...numerics.bits import shifted
from . import scoring
from .layout import Clustered
from .rule_state import RuleState
from .scoring import Candidates, TurnFields
from .structure import Structure

_CLUSTERS, _ARMS = 1, 2  # streams of keys


def all_arms(structure: Structure, state: RuleState, under_root: Candidates) -> Candidates:
    """Give each of the root's arms the turn that it has under its own cluster."""
    rule, tree, turn = structure.rule, cast(Clustered, structure.layout).tree, under_root.turn
    size = structure.window(tree.n_clusters, state.traits)

    def fields_below(parents: Array, passed: PyTree) -> TurnFields:
        columns = state.clusters, passed, tree.level, tree.n_children, tree.size
        rows, value, level, n_children, n_arms = jax.tree.map(
            lambda x: x.at[..., parents].get(wrap_negative_indices=False), columns
        )
        rows = tree_where(parents == 0, repeated(state.root, len(parents)), rows)
        return {
            "from_parent": value,
            "level": level + 1,
            "parent": rows.nodes(),
            "clock": jnp.where(parents == 0, turn.clock, rows.pulls.astype(jnp.float32)),
            "n_choices": jnp.where(n_children > 0, n_children, n_arms).astype(jnp.float32),
        }

    def pass_window(loop: tuple[Array, PyTree]) -> tuple[Array, PyTree]:
        """Work out what the next clusters of one level pass down."""
        start, passed = loop
        columns = [padded(x, size) for x in (tree.parent, tree.level, tree.is_lone, tree.size)]
        parents, levels, is_lone, sizes = materialize(window(columns, start, size))
        own = structure.fields(state, False, start, size) | fields_below(parents, passed)
        keys = scoring.keys_from(shifted(under_root.key, _CLUSTERS, 0), start, size)
        rows, is_due = window(state.clusters, start, size), levels == levels[0]
        values = scoring.by_node(rule.pass_down, rows, keys, turn, own, is_due & (sizes > 0))
        values = returns.like(own["from_parent"], values, f"{type(rule).__name__}.pass_down")
        # Those past the level's end are written too, and then again with their own level.
        values = materialize(tree_where(is_lone > 0, own["from_parent"], values))
        return start + is_due.sum(dtype=jnp.int32), put_window(passed, start, values)

    count = (tree.size > 0).sum(dtype=jnp.int32)
    start = jnp.int32(1), repeated(turn.from_parent, tree.n_clusters + size)
    passed = lax.while_loop(lambda loop: loop[0] < count, pass_window, start)[1]

    def fields(row: Array, size: int) -> TurnFields:
        homes = window(padded(tree.home[tree.arm_at], size), row, size)
        return under_root.fields(row, size) | fields_below(homes, passed)

    arms = under_root.siblings._replace(limit=structure.problem.n_arms)
    return under_root._replace(siblings=arms, key=shifted(under_root.key, _ARMS, 0), fields=fields)
