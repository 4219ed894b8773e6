"""Rewrite a traced function where `vmap` or XLA would not do what it says.

Under `vmap` every branch of a `cond` runs, and a loop's body runs on for calls that have left the
loop. A loop inside either then meets values that its guard was there to keep out, and may never
end. XLA loses a write whose index has fewer bits than the length of its axis. And `vmap` cannot
cast narrow numbers to wider ones bit for bit when the mapped axis is the last.
"""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, PyTree

from ..numerics.arrays import select_rows
from ..numerics.experimental import JaxprEqn, jaxpr_as_fun
from ..numerics.tracing import epoch
from . import jaxprs
from .jaxprs import Jaxpr

Function = Callable[..., PyTree]
# Whether anything reads a loop's results. True outside all guards, and None where none is needed.
Guard = ArrayLike | None


def vmap(function: Function, *axes: PyTree, **options: PyTree) -> Function:
    """Map as `jax.vmap` does, over code that may hold a user's loops and indices."""
    return jax.vmap(guarded(function), *axes, **options)


def guarded(function: Function, is_wanted: ArrayLike = True) -> Function:
    """Return `function` with wide indices, and with loops that stop where nobody reads them.

    A loop makes no pass in a branch that is not taken, inside a loop that has ended, or at all
    unless `is_wanted`.
    """
    return _rewritten(function, is_wanted)


def with_wide_indices(function: Function) -> Function:
    """Return `function` with indices of 32 bits or more, and casts that can be mapped."""
    return _rewritten(function, None)


def with_one_test(loop: JaxprEqn, *args: Array) -> list[Array]:
    """Run a loop that `vmap` has given a test for each row, until no row goes on."""
    return _while(loop, list(args), None)


def _rewritten(function: Function, is_wanted: Guard) -> Function:
    def call(*args: PyTree) -> PyTree:
        if jax.config.jax_disable_jit:
            return function(*args)  # whoever debugs must see values, which a trace would hide
        closed, shapes = jax.make_jaxpr(lambda: function(*args), return_shape=True)()
        with epoch(0):  # no code of the user's runs from here on, so JAX may use its caches
            if _any_needs_rewriting(closed, _kind(is_wanted)):
                with jaxprs.in_own_precision(closed):
                    results = _evaluate(closed, [], is_wanted)
            else:
                results = jaxpr_as_fun(closed)()
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return call


def _kind(is_wanted: Guard) -> bool | None:
    """Return False for every guard that may be false, since its value decides no rewriting."""
    return None if is_wanted is None else is_wanted is True


@jaxprs.cached
def _any_needs_rewriting(jaxpr: Jaxpr, is_wanted: bool | None) -> bool:
    return any(_needs_rewriting(x, is_wanted) for x in jaxprs.opened(jaxpr)[0].eqns)


def _needs_rewriting(equation: JaxprEqn, is_wanted: bool | None) -> bool:
    name = equation.primitive.name
    if _narrow_indices(equation) or _joins_bits(equation):
        return True
    if name == "while" and is_wanted is False:
        return True
    if name in ("while", "cond") and is_wanted:
        is_wanted = False  # what is inside has a guard
    return any(_any_needs_rewriting(inner, is_wanted) for inner in jaxprs.inside(equation))


def _narrow_indices(equation: JaxprEqn) -> list[int]:
    """List the places of the operands that are indices of under 32 bits."""
    name, operands = equation.primitive.name, equation.invars
    first = {"dynamic_slice": 1, "dynamic_update_slice": 2}.get(name, len(operands))
    places = [1] if name.startswith(("gather", "scatter")) else range(first, len(operands))
    return [place for place in places if operands[place].aval.dtype.itemsize < 4]  # type: ignore[attr-defined]


def _joins_bits(equation: JaxprEqn) -> bool:
    """Tell whether it reads the numbers along the last axis as one number of a wider type."""
    is_cast = equation.primitive.name == "bitcast_convert_type"
    return is_cast and equation.invars[0].aval.ndim > equation.outvars[0].aval.ndim  # type: ignore[attr-defined]


def _joined(parts: Array, dtype: DTypeLike) -> Array:
    width, n_parts = 8 * jnp.dtype(dtype).itemsize, parts.shape[-1]
    words = lax.bitcast_convert_type(parts, f"uint{width // n_parts}").astype(f"uint{width}")
    shifted = (words[..., n] << n * width // n_parts for n in range(n_parts))
    return lax.bitcast_convert_type(functools.reduce(lax.bitwise_or, shifted), dtype)


def _evaluate(closed: Jaxpr, args: Sequence[Array], is_wanted: Guard) -> list[Array]:
    def apply(equation: JaxprEqn, args: list[Array]) -> list[Array]:
        if not _needs_rewriting(equation, _kind(is_wanted)):
            return jaxprs.bind(equation, args)
        if (inner := jaxprs.called(equation)) is not None:
            return _evaluate(inner, args, is_wanted)
        if (rewrite := _CONTROL_FLOW.get(equation.primitive.name)) is not None:
            return rewrite(equation, args, is_wanted)
        if _joins_bits(equation):
            return [_joined(jnp.asarray(args[0]), equation.params["new_dtype"])]
        for place in _narrow_indices(equation):
            args[place] = jnp.asarray(args[place]).astype(jnp.int32)
        return jaxprs.bind(equation, args)

    return jaxprs.evaluate(closed, args, apply=apply)


def _while(equation: JaxprEqn, args: list[Array], is_wanted: Guard) -> list[Array]:
    test_constants, constants, start = jaxprs.while_parts(equation, args)

    def tested(carry: list[Array], is_wanted: Guard) -> tuple[Array, list[Array]]:
        (going,) = _evaluate(equation.params["cond_jaxpr"], [*test_constants, *carry], is_wanted)
        return jnp.asarray(going if is_wanted is None else going & is_wanted), carry

    def step(loop: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        going, old = loop
        is_read = None if is_wanted is None else going.any()
        new = _evaluate(equation.params["body_jaxpr"], [*constants, *old], is_read)
        if going.ndim:  # it was mapped, and the calls that have finished wait for the others
            new = [select_rows(going, a, b) for a, b in zip(new, old, strict=True)]
        return tested(new, is_read)

    return lax.while_loop(lambda loop: loop[0].any(), step, tested(start, is_wanted))[1]


def _cond(equation: JaxprEqn, args: list[Array], is_wanted: Guard) -> list[Array]:
    index, *operands = args

    def branch(number: int, body: Jaxpr) -> Function:
        is_read = None if is_wanted is None else jnp.equal(index, number) & is_wanted
        return lambda: _evaluate(body, operands, is_read)

    return lax.switch(index, [branch(*x) for x in enumerate(equation.params["branches"])])


def _scan(equation: JaxprEqn, args: list[Array], is_wanted: Guard) -> list[Array]:
    constants, start, scanned = jaxprs.scan_parts(equation, args)

    def step(carry: list[Array], row: list[Array]) -> tuple[list[Array], list[Array]]:
        results = _evaluate(equation.params["jaxpr"], [*constants, *carry, *row], is_wanted)
        return results[: len(start)], results[len(start) :]

    carry, rows = lax.scan(step, start, scanned, **jaxprs.scan_options(equation))
    return [*carry, *rows]


_CONTROL_FLOW = {"while": _while, "cond": _cond, "scan": _scan}
