"""Drawing one of several choices by their weights."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ..numerics.argmax import NAN_SCORE, NO_ARM
from ..numerics.arrays import at, materialize, padded
from ..numerics.bits import threefry


def sample(
    key: PRNGKeyArray, weights: Float[Array, " choice"]
) -> tuple[Int[Array, ""], Float[Array, ""]]:
    """Draw an index in proportion to its weight, and give its probability too.

    One uniform number walks down a tree of partial sums, so zeros that are padded on change
    nothing. The lighter branch comes first: rare choices then lie near 0, where floats are dense.
    """
    size = 1 << (len(weights) - 1).bit_length()
    levels = [materialize(padded(weights, size - len(weights)))]
    while size := size // 2:
        levels.append(materialize(levels[-1][:size] + levels[-1][size:]))
    total = weight = levels.pop()[0]
    rest = (threefry(key, 0, 0)[0].astype(jnp.float32) + 0.5) * 2.0**-32 * total
    index = jnp.int32(0)
    for level in reversed(levels):
        half = len(level) // 2
        left, right = at(level[:half], index), at(level[half:], index)
        lighter = jnp.where(right < left, right, left)
        goes_right = (rest < lighter) == (right < left)
        rest = jnp.where(rest < lighter, rest, rest - lighter)
        index, weight = (
            jnp.where(goes_right, index + half, index),
            jnp.where(goes_right, right, left),
        )
        index, rest = materialize((index, rest))
    return jnp.where(total > 0, index, jnp.where(total == 0, NO_ARM, NAN_SCORE)), weight / total
