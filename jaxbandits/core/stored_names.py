"""The names that built-in classes and functions have on disk, whatever they are called in code."""

from collections.abc import Callable
from typing import TypeVar

Named = TypeVar("Named")

STORED_NAMES: dict[object, str] = {}


def stored_as(name: str) -> Callable[[Named], Named]:
    """A released name is kept for good, as folders hold it.

    So are those of the fields: to rename one, give it `metadata={"stored_as": "its old name"}`.
    A new field needs a default and `metadata={"optional": True}`, so that old folders still match.
    """

    def register(thing: Named) -> Named:
        STORED_NAMES[thing] = name
        return thing

    return register
