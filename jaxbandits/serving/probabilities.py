"""The probabilities of an agent's choices: by a formula, or by making a decision many times."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PyTree

from ..numerics.bits import derived, key_of, threefry
from .compiled import CompiledPolicy
from .rows import Row, scan
from .traced import Leaves, Mask, TracedPolicy

_BLOCK = 64  # trial decisions
_STREAM = 3  # of their keys
_BLOCKS_TO_COUNT, _BLOCKS_TO_AVERAGE = 256, 4
_VALUES_AT_ONCE = 2**22  # scores of the trials that are made side by side, or results of one call

# A decision among K arms takes about K trials to turn up again. Of those among 4,096 arms or fewer,
# at most 0.15% take more than 2²⁰, whatever their probabilities.
_MOST_ARMS, _MOST_BLOCKS = 4096, 2**20 // _BLOCK


def of_actions(
    policy: CompiledPolicy, state: Leaves, questions: np.ndarray, mask: Mask, actions: np.ndarray
) -> np.ndarray | float:
    """Estimate by trials the probability that each action had, or give NaN where they cannot."""
    if policy.problem.n_arms > _MOST_ARMS:
        return np.nan
    for name in "round", "number", "pending":
        questions[name] += np.arange(len(actions))
    questions["action"], questions["n_blocks"] = actions, _MOST_BLOCKS
    counted = policy.run(_until_played, state, questions, mask)
    hits, n_blocks = np.asarray(counted, float)[: len(actions)].T
    # Weights need 1/p without bias, and the number of trials up to the first hit has that mean.
    # This is its mean over all orders of the last block.
    return np.where(hits > 0, 1 / (_BLOCK * (n_blocks - 1) + (_BLOCK + 1) / (hits + 1)), np.nan)


def of_arms(policy: CompiledPolicy, state: Leaves, questions: np.ndarray, mask: Mask) -> np.ndarray:
    """Return each arm's probability for each question. The questions share out the trials."""
    n_blocks = _BLOCKS_TO_AVERAGE if policy.keeps_probabilities else _BLOCKS_TO_COUNT
    questions["n_blocks"] = max(n_blocks // len(questions), 1)
    is_narrow = policy.rows_at_once * policy.problem.n_arms <= _VALUES_AT_ONCE
    parts = [questions] if is_narrow else questions[:, None]
    found = [np.asarray(policy.run(_each_arm, state, x, mask))[: len(x)] for x in parts]
    return np.maximum(np.concatenate(found), 0).astype(float)


def _until_played(
    policy: TracedPolicy, fixed: Leaves, state: Leaves, rows: Array, count: Array | None, mask: Mask
) -> Array:
    """Make blocks of trials until one plays the row's action, and count its hits and the blocks."""

    def count_for(_: None, index: Array, words: Array) -> tuple[None, Array]:
        row = Row(words, policy.types.question)
        block = _trials(policy, fixed, state, row, mask)

        def goes_on(counts: Array) -> Array:
            return (counts[0] == 0) & (counts[1] < row.field("n_blocks"))

        def add_block(counts: Array) -> Array:
            hits = (block(counts[1])[0] == row.field("action")).sum(dtype=jnp.int32)
            return jnp.stack([hits, counts[1] + 1])

        return None, lax.while_loop(goes_on, add_block, jnp.zeros(2, jnp.int32))

    return scan(count_for, None, rows, count)[1]


def _each_arm(
    policy: TracedPolicy, fixed: Leaves, state: Leaves, rows: Array, count: Array | None, mask: Mask
) -> Array:
    def find(_: None, index: Array, words: Array) -> tuple[None, Array]:
        if policy.formula is not None:
            return None, policy.formula(fixed, state, words, mask)
        row = Row(words, policy.types.question)
        block, n_blocks = _trials(policy, fixed, state, row, mask), row.field("n_blocks")

        def add_block(number: Array, sums: Array) -> Array:
            actions, known = block(number)
            if known is not None:
                return sums + known.sum(axis=0)
            return sums.at[actions].add(1.0, mode="drop", wrap_negative_indices=False)

        zeros = jnp.zeros(policy.problem.n_arms, jnp.float32)
        sums = lax.fori_loop(jnp.int32(0), n_blocks, add_block, zeros)
        return None, sums / (_BLOCK * n_blocks.astype(jnp.float32))

    return scan(find, None, rows, count)[1]


def _trials(
    policy: TracedPolicy, fixed: Leaves, state: Leaves, row: Row, mask: Mask
) -> Callable[[Array], PyTree]:
    """Make a function that decides the row for a block of other seeds.

    It returns their actions, and the probabilities that they chose by if the policy keeps those.
    """
    key = key_of(*derived(key_of(*fixed[-1]), _STREAM, row.field("number")))
    width = min(_BLOCK, 1 << (max(_VALUES_AT_ONCE // policy.problem.n_arms, 1).bit_length() - 1))

    def trial(number: Array) -> tuple[Array, Array | None]:
        seeded = [*fixed[:-1], jnp.stack(threefry(key, 0, number))]
        _, decision, _, known = policy.select_for(mask)(seeded, state, row.words, mask)
        return Row(decision, policy.types.decision).field("action"), known

    return lambda x: lax.map(trial, x * _BLOCK + lax.iota(jnp.int32, _BLOCK), batch_size=width)
