"""Read traced programs, in ways that hold for every supported version of JAX."""

import functools
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import jax

from ..numerics.experimental import JaxprEqn, Literal, jaxprs_in_params

Jaxpr = Any  # open or closed: JAX 0.12 made them one class
Atom = Any  # a variable of a jaxpr, or a literal
Aval = Any  # the shape and dtype of an atom, which JAX's annotations leave out
Value = Any  # an array, or what an interpreter has in its place
T = TypeVar("T")

_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "checkpoint": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}


def cached(function: Callable[..., T]) -> Callable[..., T]:
    """Keep a function's results for as long as its jaxpr lives, since many calls share one."""
    known: WeakKeyDictionary[Jaxpr, dict[Hashable, T]] = WeakKeyDictionary()

    @functools.wraps(function)
    def call(jaxpr: Jaxpr, *args: Hashable) -> T:
        if args not in (own := known.setdefault(jaxpr, {})):
            own[args] = function(jaxpr, *args)
        return own[args]

    return call


def opened(jaxpr: Jaxpr) -> tuple[Jaxpr, Sequence[Value]]:
    """Return the jaxpr proper, and the values of its constants."""
    return getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ())


def called(equation: JaxprEqn) -> Jaxpr | None:
    """Return the function that the equation calls with its own arguments, if it is a call."""
    if equation.primitive.name == "call_hi_primitive":  # JAX 0.12 keeps a few functions unexpanded
        function = equation.params["_prim"]
        shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in function.in_avals_flat]
        return jax.make_jaxpr(function.expand)(*jax.tree.unflatten(function.in_tree, shapes))
    return equation.params.get(_CALLS.get(equation.primitive.name, ""))


def inside(equation: JaxprEqn) -> list[Jaxpr]:
    """List the programs that an equation calls, repeats or chooses among."""
    body = called(equation)
    return list(jaxprs_in_params(equation.params)) if body is None else [body]


def shape_of(aval: jax.core.ShapedArray) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)


def bind(equation: JaxprEqn, args: list[Value]) -> list[Value]:
    results = equation.primitive.bind(*args, **equation.primitive.get_bind_params(equation.params))
    return list(results) if equation.primitive.multiple_results else [results]


def evaluate(
    closed: Jaxpr,
    args: Sequence[Value],
    *,
    apply: Callable[[JaxprEqn, list[Value]], list[Value]] = bind,
    results: Sequence[Atom] | None = None,
    numbers: Sequence[Value] | None = None,
) -> list[Value]:
    """Run a jaxpr, for its results or other variables, and perhaps with other `numbers_in` it."""
    jaxpr, constants = opened(closed)
    values = iter(numbers_in(closed) if numbers is None else numbers)
    constants = [next(values) for _ in constants]
    known = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*constants, *args), strict=True))

    def read(variables: Sequence[Atom]) -> list[Value]:
        return [next(values) if isinstance(x, Literal) else known[x] for x in variables]

    for equation in jaxpr.eqns:
        known.update(zip(equation.outvars, apply(equation, read(equation.invars)), strict=True))
    if results is None:
        return read(jaxpr.outvars)
    return [x.val if isinstance(x, Literal) else known[x] for x in results]


def numbers_in(closed: Jaxpr) -> list[Value]:
    """List a program's constants and its top-level literals, in the order of their use."""
    jaxpr, constants = opened(closed)
    operands = [*(x for equation in jaxpr.eqns for x in equation.invars), *jaxpr.outvars]
    return [*constants, *(x.val for x in operands if isinstance(x, Literal))]


@cached
def primitives(jaxpr: Jaxpr) -> frozenset[str]:
    """Name the primitives at every depth, with each call replaced by what it calls."""
    equations = opened(jaxpr)[0].eqns
    own = frozenset(x.primitive.name for x in equations if called(x) is None)
    return own.union(*(primitives(inner) for x in equations for inner in inside(x)))


def in_own_precision(jaxpr: Jaxpr) -> AbstractContextManager[None]:
    """Enable 64 bits if the program has them, as one traced inside `jax.enable_x64` may."""
    return jax.enable_x64(True) if _is_wide(jaxpr) else nullcontext()


@cached
def _is_wide(jaxpr: Jaxpr) -> bool:
    equations = opened(jaxpr)[0].eqns
    dtypes = {getattr(x.aval, "dtype", None) for each in equations for x in each.outvars}
    is_wide = any(str(dtype) in ("float64", "int64", "uint64", "complex128") for dtype in dtypes)
    return is_wide or any(_is_wide(inner) for each in equations for inner in inside(each))


def sources(jaxpr: Jaxpr, results: Sequence[Atom]) -> list[bool]:
    """Tell, for each argument of the jaxpr, whether these variables may depend on it."""
    jaxpr = opened(jaxpr)[0]
    needed = {x for x in results if not isinstance(x, Literal)}
    for equation in reversed(jaxpr.eqns):
        if equation.effects or not needed.isdisjoint(equation.outvars):
            used = equation.invars
            if (inner := called(equation)) is not None:
                pairs = zip(equation.outvars, opened(inner)[0].outvars, strict=True)
                flags = sources(inner, [own for outer, own in pairs if outer in needed])
                used = [x for x, flag in zip(used, flags, strict=True) if flag]
            needed.update(x for x in used if not isinstance(x, Literal))
    return [x in needed for x in jaxpr.invars]


def while_parts(equation: JaxprEqn, args: list[T]) -> tuple[list[T], list[T], list[T]]:
    """Split a loop's operands into the constants of its test, those of its body, and its carry."""
    first, second = equation.params["cond_nconsts"], equation.params["body_nconsts"]
    return args[:first], args[first : first + second], args[first + second :]


def is_mapped(loop: JaxprEqn) -> bool:
    """Tell whether `vmap` has given a loop one test for each row of its carry."""
    return opened(loop.params["cond_jaxpr"])[0].outvars[0].aval.ndim > 0


def scan_options(equation: JaxprEqn) -> dict[str, Any]:
    return {name: equation.params[name] for name in ("length", "reverse", "unroll")}


def scan_parts(equation: JaxprEqn, args: list[T]) -> tuple[list[T], list[T], list[T]]:
    """Split a scan's operands into constants, carry, and those that lose an axis inside it."""
    body = opened(equation.params["jaxpr"])[0]

    def unscanned(outer: Sequence[Atom], inner: Sequence[Atom]) -> int:
        return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outer, inner, strict=True))

    n_carried = unscanned(equation.outvars, body.outvars)
    end = unscanned(equation.invars, body.invars)
    return args[: end - n_carried], args[end - n_carried : end], args[end:]
