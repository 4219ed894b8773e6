"""Negative actions that stand for a fault. Compiled code cannot raise, so the engine does."""

import zlib

from ..numerics.argmax import NAN_SCORE, NO_ARM

MEANINGS = {NAN_SCORE: "gave a NaN score", NO_ARM: "was left with no arm to play"}


def signal(meaning: str) -> int:
    """Make the action that stops the run with "policy ..., in round ... `meaning`"."""
    code = NO_ARM + 1 + zlib.crc32(meaning.encode()) % 2**30
    MEANINGS[code] = meaning
    return code
