"""Map a function as `vmap` does, but with the mapped axis last, where it fills the vector lanes.

`jax.vmap` moves that axis to the front, so a short array of each call wastes most of a vector. This
interprets the traced function instead and keeps the axis last. `lane_rules` has the single
operations, and this module the calls, loops and branches. What no lane can change is computed once.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from ..numerics.arrays import at, materialize, put
from ..numerics.experimental import JaxprEqn, Literal
from ..numerics.tracing import jit, marked_name
from . import jaxprs, lane_rules, loop_guards
from .jaxprs import Jaxpr
from .lane_rules import Lanes, Operand, Varying, spread

_MOST_PASSES_UNROLLED = 12

Flags = list[bool]  # for each value, whether it varies between lanes


def over_lanes(
    function: Callable[..., PyTree], n_lanes: int, *args: PyTree, is_cpu: bool
) -> PyTree:
    """Call `function` in each lane. `Varying` leaves, and all results, have their lanes last.

    On a GPU each materialized value and each pass of a loop costs a kernel launch. So there
    `materialize` does nothing, and short loops are unrolled.
    """
    function = loop_guards.with_wide_indices(function)
    values, jaxpr, shapes = lane_rules.trace_one_lane(function, args)
    with jaxprs.in_own_precision(jaxpr):
        results = [
            spread(x, n_lanes) for x in _Interpreter(Lanes(n_lanes, is_cpu)).call(jaxpr, values)
        ]
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


@jit
def in_any_lane(flag: Array) -> Array:
    """Tell whether the flag is set in this lane or another. A loop on that keeps all in step."""
    return flag & True


@jit
def put_by_lane(vector: Array, index: Array, value: Array) -> Array:
    """Set `vector[index] = value`. A CPU's lanes do it in turn, as a kernel cannot scatter."""
    return put(vector, index, value)


@jit
def put_several(array: Array, indices: Array, values: Array) -> Array:
    """Set `array[..., indices] = values`, which a GPU's lanes do with one kernel."""

    def write(place: Array, array: Array) -> Array:
        return put(array, at(indices, place), at(values, place))

    return lax.fori_loop(0, len(indices), write, array)


class _Interpreter:
    """Evaluates a jaxpr on values of which some are `Varying`."""

    def __init__(self, lanes: Lanes) -> None:
        self._lanes = lanes

    def call(self, closed: Jaxpr, args: Sequence[Operand]) -> list[Operand]:
        return jaxprs.evaluate(closed, args, apply=self._apply)

    def _call_where(self, is_read: Array, closed: Jaxpr, args: Sequence[Operand]) -> list[Operand]:
        """Call it in every lane, with its loops stopped in the lanes that discard its results."""
        if "while" not in jaxprs.primitives(closed):
            return self.call(closed, args)

        def guarded(is_read: Array, *args: Array) -> list[Operand]:
            return loop_guards.guarded(lambda: jaxprs.evaluate(closed, args), is_read)()

        shapes = [jaxprs.shape_of(x.aval) for x in jaxprs.opened(closed)[0].invars]
        return self.call(jax.make_jaxpr(guarded)(True, *shapes), [Varying(is_read), *args])

    def _apply(self, equation: JaxprEqn, args: list[Operand]) -> list[Operand]:
        name, varies = equation.primitive.name, any(_flags(args))
        if varies and _is_call_of(equation, in_any_lane):
            return [args[0].array.any()]
        if varies and self._lanes.is_cpu and _is_call_of(equation, put_by_lane):
            return [Varying(_put_in_turn(*(spread(x, self._lanes.width) for x in args)))]
        if varies and not self._lanes.is_cpu and _is_call_of(equation, put_several):
            return [Varying(_scattered(*(spread(x, self._lanes.width) for x in args)))]
        if _is_call_of(equation, materialize):
            return _wrapped(self._lanes.materialize(_arrays(args)), _flags(args))
        if (inner := _inlined(equation, self._lanes.is_cpu)) is not None and (
            varies or name != "jit"
        ):
            return self.call(inner, args[name == "cond" :])
        if name == "xla_metadata_value":  # it marks a call, which has been inlined
            return args
        if varies and name in ("while", "scan", "cond"):
            return getattr(self, f"_{name}")(equation, args)
        return lane_rules.apply(equation, args, self._lanes)

    def _plain(self, values: Sequence[Operand], flags: Flags) -> list[Array]:
        """Turn the values into plain arrays, with lanes where `flags` says."""
        return [
            spread(x, self._lanes.width) if f else x for x, f in zip(values, flags, strict=True)
        ]

    def _while(self, equation: JaxprEqn, args: list[Operand]) -> list[Operand]:
        test_constants, constants, start = jaxprs.while_parts(equation, args)
        flags, body = _varying_results(equation, _flags(args)), equation.params["body_jaxpr"]

        def tested(carry: list[Array]) -> tuple[Array, list[Array]]:
            values = [*test_constants, *_wrapped(carry, flags)]
            (going,) = self.call(equation.params["cond_jaxpr"], values)
            is_shared = not (isinstance(going, Varying) or jaxprs.is_mapped(equation))
            return jnp.asarray(going) if is_shared else spread(going, self._lanes.width), carry

        def step(loop: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
            going, old = loop
            values = [*constants, *_carried(old, flags)]
            if not going.ndim:
                return tested(self._plain(self.call(body, values), flags))
            is_read = going.any(axis=range(going.ndim - 1))
            new = self._plain(self._call_where(is_read, body, values), flags)
            # Those that have finished wait for the others.
            return tested([_where(going, a, b) for a, b in zip(new, old, strict=True)])

        loop = lax.while_loop(lambda loop: loop[0].any(), step, tested(self._plain(start, flags)))
        return _wrapped(loop[1], flags)

    def _scan(self, equation: JaxprEqn, args: list[Operand]) -> list[Operand]:
        constants, start, scanned = jaxprs.scan_parts(equation, args)
        n_carried, flags = len(start), _varying_results(equation, _flags(args))

        def step(carry: list[Array], row: list[Array]) -> tuple[list[Array], list[Array]]:
            values = *constants, *_carried(carry, flags), *_wrapped(row, _flags(scanned))
            results = self._plain(self.call(equation.params["jaxpr"], values), flags)
            return results[:n_carried], results[n_carried:]

        options = jaxprs.scan_options(equation)
        if not self._lanes.is_cpu and options["length"] <= _MOST_PASSES_UNROLLED and not scanned:
            options["unroll"] = True
        carry, rows = lax.scan(
            step, self._plain(start, flags[:n_carried]), _arrays(scanned), **options
        )
        return _wrapped([*carry, *rows], flags)

    def _cond(self, equation: JaxprEqn, args: list[Operand]) -> list[Operand]:
        (index, *operands), flags = args, _varying_results(equation, _flags(args))
        branches = equation.params["branches"]
        if not isinstance(index, Varying):
            calls = [lambda x=x: self._plain(self.call(x, operands), flags) for x in branches]
            return _wrapped(lax.switch(index, calls), flags)
        results = self._plain(self._call_where(index.array == 0, branches[0], operands), flags)
        for number, branch in enumerate(branches[1:], 1):
            taken = index.array == number
            own = self._plain(self._call_where(taken, branch, operands), flags)
            results = [_where(taken, a, b) for a, b in zip(own, results, strict=True)]
        return _wrapped(results, flags)


def _put_in_turn(vectors: Array, indices: Array, values: Array) -> Array:
    indices, values = materialize((indices, values))

    def write(lane: Array, vectors: Array) -> Array:
        index, value = at((indices, values), lane)
        start = index, lane.astype(index.dtype)
        return lax.dynamic_update_slice(
            vectors, value[None, None], start, allow_negative_indices=False
        )

    return lax.fori_loop(0, len(indices), write, vectors)


def _scattered(arrays: Array, indices: Array, values: Array) -> Array:
    lanes = lax.broadcasted_iota(indices.dtype, indices.shape, 1)
    return arrays.at[..., indices, lanes].set(values, mode="promise_in_bounds")


def _is_call_of(equation: JaxprEqn, function: Callable[..., PyTree]) -> bool:
    return equation.primitive.name == "jit" and equation.params["name"] == marked_name(function)


def _inlined(equation: JaxprEqn, is_cpu: bool) -> Jaxpr | None:
    """Return what a call calls, or the branch of a choice between the CPU and all else."""
    if equation.params.get("branches_platforms") == (("cpu",), None):
        return equation.params["branches"][not is_cpu]
    return jaxprs.called(equation)


def _varying_results(equation: JaxprEqn, flags: Flags) -> Flags:
    """Tell which results vary between lanes. In a loop, that spreads from pass to pass."""
    name, params = equation.primitive.name, equation.params
    if not any(flags) or _is_call_of(equation, in_any_lane):
        return [False] * len(equation.outvars)
    if name in ("optimization_barrier", "xla_metadata_value"):
        return flags
    if (inner := jaxprs.called(equation)) is not None:
        return _varying_outputs(inner, flags)
    if name == "cond" and not flags[0]:
        each = [_varying_outputs(branch, flags[1:]) for branch in params["branches"]]
        return list(map(any, zip(*each, strict=True)))
    if name == "scan":
        constants, start, _ = jaxprs.scan_parts(equation, flags)
        return _fixed_point(params["jaxpr"], flags, slice(len(constants), len(constants + start)))
    if name == "while" and not jaxprs.is_mapped(equation):
        test_constants, constants, start = jaxprs.while_parts(equation, flags)
        carry = _fixed_point(params["body_jaxpr"], constants + start, slice(len(constants), None))
        if not _varying_outputs(params["cond_jaxpr"], test_constants + carry)[0]:
            return carry
    return [True] * len(equation.outvars)


def _varying_outputs(closed: Jaxpr, flags: Flags) -> Flags:
    """Tell which results of a program vary between lanes, given which arguments do."""
    jaxpr = jaxprs.opened(closed)[0]
    varying = {x for x, flag in zip(jaxpr.invars, flags, strict=True) if flag}

    def read(variables: Sequence[jaxprs.Atom]) -> Flags:
        return [not isinstance(x, Literal) and x in varying for x in variables]

    for equation in jaxpr.eqns:
        results = _varying_results(equation, read(equation.invars))
        varying.update(x for x, flag in zip(equation.outvars, results, strict=True) if flag)
    return read(jaxpr.outvars)


def _fixed_point(body: Jaxpr, flags: Flags, carried: slice) -> Flags:
    """Tell which results of a loop's body vary, once the carry's flags have stopped changing."""
    flags = list(flags)
    while True:
        results = _varying_outputs(body, flags)
        carry = [old or new for old, new in zip(flags[carried], results, strict=False)]
        if carry == flags[carried]:
            return carry + results[len(carry) :]
        flags[carried] = carry


def _where(mask: Array, if_true: Array, if_false: Array) -> Array:
    """Choose by a mask over the lanes, and perhaps over the first axes too."""
    mask = spread(Varying(mask), mask.shape[-1], if_true.shape[:-1])
    return lax.select(mask, if_true, if_false)


def _flags(values: Sequence[Operand]) -> Flags:
    return [isinstance(x, Varying) for x in values]


def _arrays(values: Sequence[Operand]) -> list[Array]:
    return [x.array if isinstance(x, Varying) else x for x in values]


def _carried(arrays: Sequence[Array], flags: Flags) -> list[Operand]:
    return [Varying(x, carried=True) if f else x for x, f in zip(arrays, flags, strict=False)]


def _wrapped(arrays: Sequence[Array], flags: Flags) -> list[Operand]:
    return [Varying(x) if flag else x for x, flag in zip(arrays, flags, strict=False)]
