"""Make random bits by Threefry-2x32, in plain operations that XLA fuses into their readers."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray

from .arrays import materialize, packed, unpacked
from .tracing import jit

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)


@jit
def threefry(key: PRNGKeyArray, first: ArrayLike, second: ArrayLike) -> tuple[Array, Array]:
    """Return two random words for each counter `(first, second)`, as `jax.random` does."""
    k0, k1 = _words(key)
    schedule = (k0, k1, k0 ^ k1 ^ _PARITY)
    x, y = jnp.broadcast_arrays(_unsigned(first) + k0, _unsigned(second) + k1)
    for block in range(1, 6):
        for turn in _ROTATIONS[(block - 1) % 2]:  # in lax, which traces faster than operators
            x = lax.add(x, y)
            high, low = (
                lax.shift_left(y, np.uint32(turn)),
                lax.shift_right_logical(y, np.uint32(32 - turn)),
            )
            y = lax.bitwise_xor(x, lax.bitwise_or(high, low))
        x = lax.add(x, schedule[block % 3])
        y = lax.add(y, lax.add(schedule[(block + 1) % 3], np.uint32(block)))
    return x, y


def key_of(first: ArrayLike, second: ArrayLike) -> PRNGKeyArray:
    words = jnp.stack([_unsigned(first), _unsigned(second)], axis=-1)
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def words_of_seeds(seeds: np.ndarray) -> np.ndarray:
    """Split each seed into the two words of its key."""
    return np.stack(np.divmod(seeds, 2**32), axis=1).astype(np.uint32)


def derived(key: PRNGKeyArray, stream: int, index: ArrayLike) -> tuple[Array, Array]:
    """Derive the two words of the key for one index of a stream, computing each once."""
    return unpacked(materialize(packed(*threefry(key, stream, index))), jnp.uint32, jnp.uint32)


def shifted(key: PRNGKeyArray, first: ArrayLike, second: ArrayLike) -> PRNGKeyArray:
    """Make another key by two additions. Threefry is a cipher: near keys give unrelated bits."""
    k0, k1 = _words(key)
    return key_of(k0 + _unsigned(first), k1 + _unsigned(second))


@jit
def salt(key: PRNGKeyArray, index: ArrayLike = 0) -> Array:
    """Hash a key to one cheap word for breaking ties, well mixed even for `key(3)`."""
    k0, k1 = _words(key)
    return scramble(scramble(k0 + _unsigned(index) + _PARITY) + k1)


# The finaliser of MurmurHash3: a bijection of 32-bit words.
_MULTIPLIERS = (0x85EBCA6B, 0xC2B2AE35)


@jit
def scramble(word: Array) -> Array:
    word = _fold(word, 16) * np.uint32(_MULTIPLIERS[0])
    word = _fold(word, 13) * np.uint32(_MULTIPLIERS[1])
    return _fold(word, 16)


@jit
def unscramble(word: Array) -> Array:
    word = _fold(word, 16) * np.uint32(pow(_MULTIPLIERS[1], -1, 2**32))
    word = _fold(_fold(word, 13), 26) * np.uint32(pow(_MULTIPLIERS[0], -1, 2**32))
    return _fold(word, 16)


def _fold(word: Array, shift: int) -> Array:
    return word ^ (word >> np.uint32(shift))


def _words(key: PRNGKeyArray) -> tuple[Array, Array]:
    words = jax.random.key_data(key)
    return words[0], words[1]


def _unsigned(value: ArrayLike) -> Array:
    return jnp.asarray(value).astype(jnp.uint32)
