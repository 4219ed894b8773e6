"""Give traced programs and arrays short names, which change whenever what they compute does."""

import functools
import hashlib
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from ..numerics.arrays import is_key
from ..numerics.experimental import ClosedJaxpr, Jaxpr, Literal
from . import jaxprs

_dtype_name = functools.cache(str)  # NumPy is slow to name one


class _Opaque(Exception):
    """The program calls back into Python, which may do anything."""


def of_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def of_arrays(arrays: Iterable[Any]) -> str:
    return of_bytes(" ".join(map(_array, arrays)).encode())


def of_program(closed: jaxprs.Jaxpr, *, numbers: bool = True) -> str | None:
    """Digest a traced program, or return None if it calls back into Python.

    With `numbers=False`, the constants that `jaxprs.numbers_in` lists are left out.
    """
    if closed.effects:
        return None
    try:
        return _program(closed, numbers)
    except _Opaque:
        return None


def _array(value: Any) -> str:
    if isinstance(value, jax.Array) and is_key(value):
        value = jax.random.key_data(value)
    array = np.asarray(value)
    return f"{_dtype_name(array.dtype)}{array.shape}{of_bytes(array.tobytes())}"


@jaxprs.cached
def _program(closed: jaxprs.Jaxpr, numbers: bool) -> str:
    jaxpr, places = jaxprs.opened(closed)[0], dict[jaxprs.Atom, int]()

    def names(variables: Iterable[jaxprs.Atom]) -> list[object]:
        return [
            (
                None if isinstance(x, Literal) else places.setdefault(x, len(places)),
                _dtype_name(x.aval.dtype),
                x.aval.shape,
            )
            for x in variables
        ]

    lines: list[object] = [names(jaxpr.constvars), names(jaxpr.invars)]
    for equation in jaxpr.eqns:
        if (inner := jaxprs.called(equation)) is not None:
            params = _parameter(inner)  # its name and its derivative change no result
        elif "callback" in equation.params:
            raise _Opaque
        else:
            params = [(name, _parameter(x)) for name, x in sorted(equation.params.items())]
        lines.append(
            (equation.primitive.name, params, names(equation.invars), names(equation.outvars))
        )
    lines.append(names(jaxpr.outvars))
    if numbers:
        lines.append(of_arrays(jaxprs.numbers_in(closed)))
    return of_bytes(repr(lines).encode())


def _parameter(value: Any) -> object:
    if isinstance(value, Jaxpr | ClosedJaxpr):
        return _program(value, True)
    if isinstance(value, tuple | list):
        return [_parameter(item) for item in value]
    if isinstance(value, np.ndarray | jax.Array):
        return _array(value)
    if hasattr(value, "random_bits"):  # a kind of key, whose repr lists its functions
        return value.name
    if callable(value) and hasattr(value, "__qualname__"):  # such as a reduction's operator
        return value.__qualname__
    return repr(value)
