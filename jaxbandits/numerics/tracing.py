"""Trace users' functions afresh, while the package's own stay cached.

JAX remembers a function's trace by the function, and not by the globals that it read. That holds
for a helper under `jit`, and for the body of a `scan` or a `cond`.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax

from .experimental import make_user_context

epoch = make_user_context(0)  # part of the key of every cache in JAX
_epochs = itertools.count(1)


@contextlib.contextmanager
def afresh() -> Iterator[None]:
    """No trace made before this block is used inside it."""
    with epoch(next(_epochs)):
        yield


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Apply `jax.jit` to a function that reads nothing of the user's, so it is traced once."""

    @functools.wraps(function)
    def marked(*args: Any, **keywords: Any) -> Any:
        return function(*args, **keywords)

    marked.__name__ = marked_name(function)
    jitted = jax.jit(marked, **options)

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        with epoch(0):
            return jitted(*args, **keywords)

    return call


def marked_name(function: Callable[..., Any]) -> str:
    """Name a function's calls in a traced program, apart from a user's function of that name."""
    return f"jaxbandits_{function.__name__}"
