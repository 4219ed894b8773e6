"""Scoring once for all the arms that have the same small count and total.

Among many arms most have been played a few times at most, and with rewards of 0 or 1 they fall
into a few pools. A pool's score is that of its best member, and if it wins, a uniform member is
played. That is exact for a score that is not random, and for one that is a single Beta draw.

Each group of siblings is kept in an order of its own: first the unpooled arms, which are scored
one by one, and then each pool, with the unplayed arms last. A pull moves an arm forwards.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from ...compiler import loop_guards
from ...core import forms
from ...core.problem import Problem
from ...numerics.argmax import Best, best_of, rank
from ...numerics.arrays import (
    at,
    materialize,
    padded,
    put,
    put_window,
    repeated,
    tree_where,
    when,
    window,
)
from ...numerics.beta_maximum import Betas, is_covered
from ...numerics.bits import salt, shifted, threefry
from ...numerics.draws import exponential_of
from ...numerics.sums import Sum
from ...numerics.tracing import jit
from . import scoring
from .scoring import Candidates
from .table import Table
from .traits import MOST_UNPOOLED_DRAWS, MOST_UNPOOLED_INDICES, Shapes, Traits

# Part 0 of a group holds the unpooled arms, and part 31 - (n (n + 1) / 2 + s) the pool (n, s).
_PARTS = 32
_STATISTICS = [(n, s) for n in range(8) for s in range(n + 1)][:_PARTS][::-1]
_COUNTS, _TOTALS = np.array(_STATISTICS, np.float32).T
_UNPOOLED_AT_ONCE = 512  # as a limit for `window_size`


def most_unpooled(traits: Traits) -> float:
    """Return the largest group that is scored arm by arm, which is one of `forms.LIMITS_ALIKE`."""
    if traits.reads_rivals or traits.reads_arm or (traits.is_random and not traits.draws):
        return np.inf
    return MOST_UNPOOLED_DRAWS if traits.draws else MOST_UNPOOLED_INDICES


class Pools(NamedTuple):
    order: Int[Array, " index"]  # the position of the arm at each index of this order
    indices: Int[Array, " position"]
    bounds: Int[Array, " group_and_part"]  # where each part starts, and the last ends
    unpooled: Table  # by index
    usable: Bool[Array, " part"]
    betas: Betas | None

    @classmethod
    def of(
        cls, row: Table, sizes: Array, traits: Traits, shapes: Shapes | None, problem: Problem
    ) -> "Pools":
        """Make the pools of groups of these sizes, before any pull."""
        usable, betas = jnp.ones(_PARTS, bool), None
        if shapes is not None:
            a, b = loop_guards.vmap(shapes)(_COUNTS, _TOTALS, {})
            usable, betas = is_covered(a, b), Betas.of(a, b)
        n_unpooled = jnp.where((sizes > most_unpooled(traits)) & usable[-1], 0, sizes)
        part = lax.broadcasted_iota(jnp.int32, (len(sizes), _PARTS + 1), 1)
        bounds = jnp.where(
            part == _PARTS, sizes[:, None], jnp.where(part > 0, n_unpooled[:, None], 0)
        )
        identity = lax.iota(jnp.int32, problem.n_arms)
        unpooled = repeated(row, problem.n_arms + forms.window_size(_UNPOOLED_AT_ONCE, problem))
        return cls(identity, identity, bounds.reshape(-1), unpooled, usable, betas)

    def best(self, arms: Candidates, traits: Traits) -> Int[Array, ""]:
        """Return the winner's place among its siblings, or a negative action."""
        bounds, first = self._bounds_of(arms), arms.siblings.first
        size = forms.window_size(_UNPOOLED_AT_ONCE, arms.turn.problem)
        best = self._unpooled_among(arms, bounds).best(size)

        def challenge(leader: tuple[Best, Array]) -> tuple[Best, Array]:
            return _against_pools(*leader, bounds, *self._pool_scores(arms, traits, bounds))

        leader = best, best.index(salt(arms.key))
        best, index = when(bounds[1] < arms.siblings.size, challenge, leader)
        return best.or_fault(at(self.order, first + jnp.maximum(index, 0)) - first)

    def scores(self, arms: Candidates, traits: Traits) -> Float[Array, " limit"]:
        """Return each sibling's score, which for a member of a pool is the pool's."""
        bounds, (first, count, limit) = self._bounds_of(arms), arms.siblings[2:5]
        size = forms.window_size(_UNPOOLED_AT_ONCE, arms.turn.problem)
        unpooled = self._unpooled_among(arms, bounds).all_scores(size)
        indices = window(padded(self.indices, limit), first, limit) - first
        parts = (indices[:, None] >= bounds[None, 1:-1]).sum(axis=1)
        pooled = self._pool_scores(arms, traits, bounds)[0]
        scores = jnp.where(parts > 0, pooled[parts], unpooled[indices])
        return jnp.where(lax.iota(jnp.int32, limit) < count, scores, jnp.nan)

    def _bounds_of(self, arms: Candidates) -> Int[Array, " part"]:
        return materialize(window(self.bounds, arms.siblings.parent * (_PARTS + 1), _PARTS + 1))

    def _unpooled_among(self, arms: Candidates, bounds: Array) -> Candidates:
        return arms._replace(table=self.unpooled, siblings=arms.siblings._replace(size=bounds[1]))

    def _pool_scores(
        self, arms: Candidates, traits: Traits, bounds: Array
    ) -> tuple[Array, Array, Array]:
        """Return each pool's best score, its priority in a tie, and bits to pick a member by."""
        key = shifted(arms.key, 0, -1 - _PARTS)
        bits = materialize(threefry(key, 0, lax.iota(jnp.int32, _PARTS))[0])
        exponential = exponential_of(bits)
        count = jnp.maximum(jnp.diff(bounds), 1).astype(jnp.float32)
        if self.betas is not None:
            scores = self.betas.highest_logit(exponential, count)
            return jax.nn.sigmoid(scores) if traits.draws == "beta" else scores, bits, bits[0]
        rows = Table(jnp.asarray(_COUNTS), Sum.zero((_PARTS,)).plus(_TOTALS), None)
        keys = jnp.broadcast_to(key, _PARTS)
        scores = scoring.scores(arms.rule, rows, keys, arms.turn, {}, _are_pools(bounds))
        # The highest of the members' uniform priorities, so that ties are even among arms.
        below_top = jnp.minimum(-jnp.expm1(-exponential / count), 0.9999999) * 2.0**32
        return scores, materialize(~below_top.astype(jnp.uint32)), bits[0]

    @jit
    def after_pull(
        self, group: Array, first: Array, position: Array, before: Table, after: Table
    ) -> "Pools":
        """Move the arm at `position`, of the group that starts at `first`, to its new part."""
        base = group * (_PARTS + 1)
        index, n_unpooled = materialize((at(self.indices, position), at(self.bounds, base + 1)))
        old = jnp.where(index - first < n_unpooled, 0, self._part_of(before))
        new = jnp.minimum(old, self._part_of(after))

        def move_up(loop: tuple[Array, ...]) -> tuple[Array, ...]:
            """Swap with the first of its part, which then starts one index later."""
            part, index, order, indices, bounds = loop
            start = materialize(at(bounds, base + part))
            other = materialize(at(order, first + start))
            order = put(put(order, index, other), first + start, position)
            indices = put(put(indices, other, index), position, first + start)
            return part - 1, first + start, order, indices, put(bounds, base + part, start + 1)

        start: tuple[Array, ...] = old, index, self.order, self.indices, self.bounds
        _, index, order, indices, bounds = lax.while_loop(
            lambda loop: loop[0] > new, move_up, start
        )
        # A pool's rows are never read from `unpooled`, so the row may be written wherever it is.
        unpooled = put_window(self.unpooled, index, repeated(after, 1))
        return self._replace(order=order, indices=indices, bounds=bounds, unpooled=unpooled)

    def _part_of(self, row: Table) -> Int[Array, ""]:
        count, total = jnp.minimum(row.pulls, 8), row.total.value
        wins = jnp.clip(total, 0, 8).astype(jnp.int32)
        part = jnp.maximum(_PARTS - 1 - (count * (count + 1) // 2 + wins), 0)
        is_whole = (total == wins.astype(jnp.float32)) & (wins <= count)
        return jnp.where(is_whole & at(self.usable, part), part, 0)


@jit
def _against_pools(
    best: Best, index: Array, bounds: Array, scores: Array, priority: Array, bits: Array
) -> tuple[Best, Array]:
    """Return the best unpooled arm and its index, or a member of the best pool if that wins."""
    ranks, sizes = materialize(rank(scores, _are_pools(bounds))), jnp.diff(bounds)
    pool = best_of(ranks, priority)
    is_best = (ranks == pool.rank) & (priority == pool.priority)
    part = jnp.where(is_best, lax.iota(jnp.int32, _PARTS), 0).max()
    member = bits % jnp.maximum(at(sizes, part), 1).astype(jnp.uint32)
    challenger = pool, at(bounds, part) + member.astype(jnp.int32)
    ties = (pool.rank == best.rank) & (pool.priority >= best.priority)
    return tree_where((pool.rank > best.rank) | ties, challenger, (best, index))


def _are_pools(bounds: Array) -> Bool[Array, " part"]:
    return (jnp.diff(bounds) > 0) & (lax.iota(jnp.int32, _PARTS) > 0)
