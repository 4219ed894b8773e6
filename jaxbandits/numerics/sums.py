"""These sums do not drift, and they round the same way on every device and with any padding."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array

from .arrays import padded

MOST_UNROLLED = 10  # written out, a short sum vectorises over whatever it is mapped on


class Sum(NamedTuple):
    """This is Kahan's compensated sum. A plain one of 0.1 is 1% off after a million terms."""

    value: Array
    excess: Array

    @classmethod
    def zero(cls, shape: tuple[int, ...] = ()) -> "Sum":
        return cls(jnp.zeros(shape, jnp.float32), jnp.zeros(shape, jnp.float32))

    def plus(self, term: ArrayLike) -> "Sum":
        corrected = term - self.excess
        value = self.value + corrected
        return Sum(value, (value - self.value) - corrected)

    def plus_whole(self, term: Array) -> "Sum":
        """Add an int32 to a sum of whole numbers exactly, however large both are."""
        total = self.value.astype(jnp.int32) - self.excess.astype(jnp.int32) + term
        value = total.astype(jnp.float32)
        return Sum(value, (value.astype(jnp.int32) - total).astype(jnp.float32))


def dot(left: Array, right: Any) -> Array:
    """Compute `left @ right` for a vector as sums: a GPU's matrix units round to fewer bits."""
    if len(right) > MOST_UNROLLED:
        return (left * jnp.broadcast_to(right, left.shape)).sum(axis=-1)
    terms = [left[..., i] * x for i, x in enumerate(right)]
    return sum(terms[1:], start=terms[0])


def folded_sum(array: Array) -> Array:
    """Sum along the last axis, with the same rounding whatever zeros are padded on."""
    return folded(jnp.add, array, 0)


def folded(combine: Callable[[Array, Array], Array], array: Array, neutral: Any) -> Array:
    size = 1 << (array.shape[-1] - 1).bit_length()
    array = padded(array, size - array.shape[-1], neutral)
    while size := size // 2:
        array = combine(array[..., :size], array[..., size:])
    return array[..., 0]
