"""A grid of environments or policies, and wrappers that take one."""

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

Label = int | float | str | bool
Wrapper = TypeVar("Wrapper", bound=Callable[..., Any])


class Sweep(NamedTuple):
    """The labels of each axis, and the environment or policy of each cell, in row-major order."""

    axes: dict[str, list[Label]]
    cells: list[Any]


def cells_of(axes: Mapping[str, Iterable[Label]]) -> list[dict[str, Label]]:
    """List the labels of each cell of a grid, in the order in which a sweep has its cells."""
    return [dict(zip(axes, labels, strict=True)) for labels in itertools.product(*axes.values())]


def over_sweeps(wrap: Wrapper) -> Wrapper:
    """Given a sweep as its first argument, `wrap` gives a sweep of what it makes of each cell."""
    first = next(iter(inspect.signature(wrap).parameters))

    @functools.wraps(wrap)
    def wrapper(*args: Any, **keywords: Any) -> Any:
        if not args and first in keywords:
            args = (keywords.pop(first),)
        if not args or not isinstance(args[0], Sweep):
            return wrap(*args, **keywords)
        return Sweep(args[0].axes, [wrap(cell, *args[1:], **keywords) for cell in args[0].cells])

    return wrapper  # type: ignore[return-value]
