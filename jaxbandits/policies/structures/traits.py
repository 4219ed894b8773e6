"""What a rule's score reads, found by tracing it once. Work that it cannot notice is left out."""

import dataclasses
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from ...compiler import jaxprs
from ...core.nodes import Rivals, RuleLike, Turn
from ...core.problem import Problem
from ...numerics.arrays import repeated
from ...numerics.bits import key_of
from ...numerics.draws import draw_beta_logit
from ...numerics.experimental import JaxprEqn
from ...numerics.tracing import marked_name
from .scoring import TurnFields
from .table import Table, is_eager

MOST_UNPOOLED_DRAWS, MOST_UNPOOLED_INDICES = 512, 2048  # siblings, by the kind of score

# A Beta's (a, b), from a node's count, its total, and the fields of `Turn` that are its own.
Shapes = Callable[[Array, Array, TurnFields], list[Array]]


class Traits(eqx.Module):
    """What a score depends on.

    Attributes:
        reads_arm: Whether it tells arms apart by more than their counts, totals and states.
        is_random: Whether the score reads the node's own key.
        draws: "logit" or "beta" if the score is one Beta draw whose shapes follow from the node's
            count and total, and perhaps from which arm it is.
    """

    reads_parent: bool = eqx.field(static=True)
    reads_rivals: bool = eqx.field(static=True)
    reads_arm: bool = eqx.field(static=True)
    reads_shared_key: bool = eqx.field(static=True)
    is_random: bool = eqx.field(static=True)
    draws: str | None = eqx.field(static=True)


def blank_score(
    rule: RuleLike, row: Table, problem: Problem
) -> tuple[Callable[..., Array], PyTree]:
    """Return the score as a function of arrays, and arguments for it."""

    def score(
        node: Table, key: Array, own: PyTree, parent: Table, rivals: PyTree, rest: PyTree
    ) -> PyTree:
        others = Rivals(rivals[0].nodes(), rivals[1], rule._learns_jointly)
        level, clock, n_choices, context, shared_key = rest
        turn = Turn(clock, n_choices, context, shared_key, problem, parent=parent.nodes(), **own)
        turn = dataclasses.replace(turn, level=level, _rivals=others)
        for _ in range(2 * rule._writes("pass_down")):  # as the root, and then as a cluster
            turn = dataclasses.replace(
                turn, from_parent=rule.pass_down(turn.parent, shared_key, turn)
            )
        return jnp.asarray(rule.score(node.nodes(), key, turn))

    row, key, zero = row._replace(pulls=jnp.float32(0)), key_of(0, 0), jnp.float32(0)
    context = jnp.zeros(problem.context_dim, jnp.float32) if problem.context_dim else None
    own = {"arm": jnp.int32(0), "_prior": jax.tree.map(lambda _: zero, rule._priors_by_arm())}
    rest = jnp.int32(1), zero, zero, context, key
    return score, (row, key, own, row, repeated((row, True), 1), rest)


def traits_of(rule: RuleLike, row: Table, problem: Problem) -> tuple[Traits, Shapes | None]:
    """In eager mode a score may use NumPy or print, so it is traced only if pools may need that."""
    unknown = Traits(True, True, True, True, True, None), None
    if not is_eager(row):
        return _traced(rule, row, problem)
    if problem.n_arms <= MOST_UNPOOLED_DRAWS:
        return unknown
    try:
        return _traced(rule, row, problem)
    except jax.errors.JAXTypeError:
        return unknown


def _traced(rule: RuleLike, row: Table, problem: Problem) -> tuple[Traits, Shapes | None]:
    score, args = blank_score(rule, row, problem)
    closed = jax.make_jaxpr(score)(*args)
    jaxpr = jaxprs.opened(closed)[0]

    def reads(results: PyTree) -> PyTree:
        return jax.tree.unflatten(jax.tree.structure(args), jaxprs.sources(jaxpr, results))

    _, is_random, own, parent, rivals, (*_, shared_key) = reads(jaxpr.outvars)
    kind, draw = _last_draw(jaxpr)
    shapes: Shapes | None = None
    if draw is not None:
        node, key_in_shapes, _, *others = reads(draw.invars[1:])
        _, own_key, *other_keys = reads(draw.invars[:1])
        if own_key and not _any([node.state, key_in_shapes, others, other_keys]):

            def shapes(count: Array, total: Array, own: TurnFields) -> list[Array]:
                node = Table(count, row.total._replace(value=total), row.state)
                leaves = jax.tree.leaves((node, args[1], args[2] | own, *args[3:]))
                return jaxprs.evaluate(closed, leaves, results=draw.invars[1:])

    draws = None if shapes is None else kind
    return Traits(_any(parent), _any(rivals), _any(own), shared_key, is_random, draws), shapes


def _last_draw(jaxpr: jaxprs.Jaxpr) -> tuple[str, JaxprEqn | None]:
    """Find the Beta draw whose logit, or whose value, the function returns as it is."""
    makers = {id(x): equation for equation in jaxpr.eqns for x in equation.outvars}
    kind, last = "logit", makers.get(id(jaxpr.outvars[0]))
    if last is not None and _unwrapped(last) == ["logistic"]:
        kind, last = "beta", makers.get(id(last.invars[0]))
    if last is None or last.params.get("name") != marked_name(draw_beta_logit):
        return kind, None
    return kind, None if last.outvars[0].aval.shape else last


def _unwrapped(equation: JaxprEqn) -> list[str]:
    """Name the primitives that an equation applies, through any calls."""
    if (inner := jaxprs.called(equation)) is None:
        return [equation.primitive.name]
    return [name for x in jaxprs.opened(inner)[0].eqns for name in _unwrapped(x)]


def _any(flags: PyTree) -> bool:
    return any(jax.tree.leaves(flags))
