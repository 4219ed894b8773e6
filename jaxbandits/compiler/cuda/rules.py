"""How each primitive is written in C.

A rule takes the writer, the operation, its operands and its parameters, and returns its results.
The operands that an operation `overwrites` come in buffers that nothing else reads.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jax.lax import GatherScatterMode

from .. import jaxprs
from .scalars import DType, Untranslatable, c_type, converted, expression, literal
from .schedule import Operation, Shape, Variable
from .writer import Index, Value, Writer, flat, in_buffer, view

Axes = Sequence[int]
Rule = Callable[..., Value | list[Value]]
SomeRule = TypeVar("SomeRule", bound=Rule)

RULES: dict[str, Rule] = {}
_INT32, _FLOAT32 = np.dtype(np.int32), np.dtype(np.float32)


def _rule(*names: str) -> Callable[[SomeRule], SomeRule]:
    def register(rule: SomeRule) -> SomeRule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def _other_axes(x: Value | Variable, *axes: int) -> list[int]:
    return [axis for axis in range(len(x.shape)) if axis not in axes]


def _placed(*parts: tuple[Axes, Index]) -> list[str]:
    """Put an index together from parts, each of some axes and its entries for them."""
    entries = {axis: i for axes, index in parts for axis, i in zip(axes, index, strict=True)}
    return [entries[axis] for axis in sorted(entries)]


def _with(index: Index, axis: int, entry: str) -> list[str]:
    return [*index[:axis], entry, *index[axis + 1 :]]


def _moved(index: Index, starts: Sequence[Any]) -> list[str]:
    pairs = zip(index, map(str, starts), strict=True)
    return [i if start == "0" else start if i == "0" else f"({start} + {i})" for i, start in pairs]


def _broadcast_at(x: Value, index: Index) -> str:
    return x.at(["0" if size == 1 else i for i, size in zip(index, x.shape, strict=False)])


@_rule("fusion")
def _fusion(writer: Writer, op: Operation, *args: Value, operations: Any) -> list[Value]:
    shape = op.outputs[0].shape
    results = [writer.allocate(x) for x in op.outputs if math.prod(shape) != 1]
    if results and any(x.outputs[0].dtype.name == "float64" for x in operations):
        writer.lines.append("#pragma unroll 1")  # several passes at once would spill registers
    with writer.loops(shape) as index:
        pairs = zip(op.inputs, args, strict=True)
        known = {x: writer.number(x, _broadcast_at(value, index)).first for x, value in pairs}
        for name, params, inputs, (output,), *_ in operations:
            operands = [known[x] for x in inputs]
            text = expression(name, operands, inputs[0].dtype, output.dtype, params)
            known[output] = writer.let(output.dtype, text)
        for result, x in zip(results, op.outputs, strict=False):
            writer.lines.append(f"{result.at(index)} = {known[x]};")
    return results or [writer.number(x, known[x]) for x in op.outputs]


# Rearrangements, which write no statement.


@_rule("iota")
def _iota(writer: Writer, op: Operation, *, dimension: int, dtype: DType, **_: Any) -> Value:
    return view(op.outputs[0], lambda index: converted(index[dimension], _INT32, dtype))


@_rule("broadcast_in_dim")
def _broadcast(
    writer: Writer, op: Operation, x: Value, *, broadcast_dimensions: Axes, **_: Any
) -> Value:
    axes = broadcast_dimensions
    return view(op.outputs[0], lambda index: _broadcast_at(x, [index[axis] for axis in axes]), x)


@_rule("transpose")
def _transpose(writer: Writer, op: Operation, x: Value, *, permutation: Axes) -> Value:
    return view(op.outputs[0], lambda index: x.at(_placed((permutation, index))), x)


@_rule("reshape", "squeeze")
def _reshape(writer: Writer, op: Operation, x: Value, **params: Any) -> Value:
    (result,), order = op.outputs, params["dimensions"] if op.name == "reshape" else None
    if x.buffer and not order:
        return in_buffer(result, x.buffer)
    order = order or range(len(x.shape))
    shape = [x.shape[axis] for axis in order]

    def at(index: Index) -> str:
        place = flat(index, result.shape)
        own = [f"({place} / {math.prod(shape[n + 1 :])} % {size})" for n, size in enumerate(shape)]
        if [n for n in shape if n != 1] == [n for n in result.shape if n != 1]:
            entries = (i for i, size in zip(index, result.shape, strict=True) if size != 1)
            own = ["0" if size == 1 else next(entries) for size in shape]
        return x.at(_placed((order, own)))

    return view(result, at, x)


@_rule("rev")
def _reverse(writer: Writer, op: Operation, x: Value, *, dimensions: Axes) -> Value:
    def at(index: Index) -> str:
        return x.at(
            [f"({x.shape[n] - 1} - {i})" if n in dimensions else i for n, i in enumerate(index)]
        )

    return view(x, at, x)


@_rule("tile")
def _tile(writer: Writer, op: Operation, x: Value, **_: Any) -> Value:
    def at(index: Index) -> str:
        return x.at([f"({i} % {size})" for i, size in zip(index, x.shape, strict=True)])

    return view(op.outputs[0], at, x)


@_rule("slice")
def _slice(
    writer: Writer, op: Operation, x: Value, *, start_indices: Axes, strides: Axes | None, **_: Any
) -> Value:
    def at(index: Index) -> str:
        pairs = zip(index, strides or [1] * len(index), strict=True)
        return x.at(_moved([i if n == 1 else f"({i} * {n})" for i, n in pairs], start_indices))

    return view(op.outputs[0], at, x)


@_rule("split")
def _split(writer: Writer, op: Operation, x: Value, *, sizes: Axes, axis: int) -> list[Value]:
    def part(like: Variable, start: int) -> Value:
        return view(like, lambda index: x.at(_with(index, axis, f"({start} + {index[axis]})")), x)

    return list(map(part, op.outputs, itertools.accumulate(sizes, initial=0)))


@_rule("unstack")
def _unstack(writer: Writer, op: Operation, x: Value, *, axis: int) -> list[Value]:
    return [_row(x, axis, str(n)) for n in range(len(op.outputs))]


def _row(x: Value, axis: int, entry: str) -> Value:
    like = Variable(x.shape[:axis] + x.shape[axis + 1 :], x.dtype)
    return view(like, lambda index: x.at([*index[:axis], entry, *index[axis:]]), x)


@_rule("concatenate", "stack")
def _join(writer: Writer, op: Operation, *parts: Value, **params: int) -> Value:
    is_stack = op.name == "stack"
    axis = params["axis" if is_stack else "dimension"]

    def at(index: Index) -> str:
        start, i, cases = 0, index[axis], list[str]()
        for part in parts:
            own = [*index[:axis], *[f"({i} - {start})"] * (not is_stack), *index[axis + 1 :]]
            start += 1 if is_stack else part.shape[axis]
            cases.append(
                part.at(own) if len(cases) + 1 == len(parts) else f"{i} < {start} ? {part.at(own)}"
            )
        return f"({' : '.join(cases)})"

    return view(op.outputs[0], at, *parts)


@_rule("pad")
def _pad(writer: Writer, op: Operation, x: Value, filler: Value, *, padding_config: Any) -> Value:
    def at(index: Index) -> str:
        own, tests = [], ["true"]
        for i, size, (low, high, gap) in zip(index, x.shape, padding_config, strict=True):
            if low or high or gap:
                i = f"({i} - {low})"
                tests.append(f"{i} >= 0 && {i} < {size * (gap + 1)} && {i} % {gap + 1} == 0")
            own.append(f"({i} / {gap + 1})" if gap else i)
        return f"({' && '.join(tests)} ? {x.at(own)} : {filler.first})"

    return view(op.outputs[0], at, x, filler)


@_rule("bitcast_convert_type", "random_wrap", "random_unwrap")
def _bitcast(writer: Writer, op: Operation, x: Value, **_: Any) -> Value:
    """Read the bits as a type of another width. A last axis holds the parts, lowest first."""
    (result,) = op.outputs
    old, new = 8 * x.dtype.itemsize, 8 * result.dtype.itemsize

    def at(index: Index) -> str:
        if old > new:
            bits = f"bitcast<u{old}>({x.at(index[:-1])}) >> {new} * {index[-1]}"
        else:
            parts = (
                f"(u{new})bitcast<u{old}>({x.at([*index, str(n)])})" for n in range(new // old)
            )
            bits = " | ".join(f"{part} << {old * n}" for n, part in enumerate(parts))
        return f"bitcast<{c_type(result.dtype)}>((u{new})({bits}))"

    return view(result, at, x)


# Reading and writing at an index that is data.


def _starts(writer: Writer, x: Value, starts: Sequence[Value], sizes: Shape) -> list[str]:
    room = [size - own for size, own in zip(x.shape, sizes, strict=True)]
    pairs = zip(starts, room, strict=True)
    return [writer.let(_INT32, f"clamped({i.first}, {n})") if n else "0" for i, n in pairs]


@_rule("dynamic_slice")
def _read(writer: Writer, op: Operation, x: Value, *starts: Value, slice_sizes: Shape) -> Value:
    first = _starts(writer, x, starts, slice_sizes)
    return view(op.outputs[0], lambda index: x.at(_moved(index, first)), x)


@_rule("dynamic_update_slice")
def _write(writer: Writer, op: Operation, x: Value, new: Value, *starts: Value) -> Value:
    first = _starts(writer, x, starts, new.shape)
    writer.assign(view(new, lambda index: x.at(_moved(index, first))), new)
    return x


def _locate(
    x: Value, indices: Value, numbers: Any, sizes: Shape, index: Index
) -> tuple[list[str], str]:
    """Find the element of `x` for one of a gather's result, or of a scatter's updates.

    Return its index, with the window clamped into `x`, and a test of whether the window was inside.
    """
    window_axes, dropped_axes, indexed_axes, batch_axes, batch_axes_of_indices = numbers
    which = [i for axis, i in enumerate(index) if axis not in window_axes]
    own = _placed(
        (_other_axes(x, *dropped_axes, *batch_axes), [index[axis] for axis in window_axes]),
        (dropped_axes, ["0"] * len(dropped_axes)),
        (batch_axes, [which[axis] for axis in batch_axes_of_indices]),
    )
    starts, tests = ["0"] * len(own), ["true"]
    for n, axis in enumerate(indexed_axes):
        bounded = f"({indices.at([*which, str(n)])}, {x.shape[axis] - sizes[axis]})"
        starts[axis] = f"clamped{bounded}"
        tests.append(f"is_within{bounded}")
    return _moved(own, starts), " && ".join(tests)


@_rule("gather")
def _gather(
    writer: Writer, op: Operation, x: Value, indices: Value, *, mode: Any, **params: Any
) -> Value:
    if mode == GatherScatterMode.ONE_HOT:
        raise Untranslatable("gather with mode='one_hot'")

    def at(index: Index) -> str:
        own, is_inside = _locate(
            x, indices, params["dimension_numbers"], params["slice_sizes"], index
        )
        if mode != GatherScatterMode.FILL_OR_DROP:
            return x.at(own)
        is_key = x.dtype.name.startswith("key")
        filler = "~0ull" if is_key else literal(params["fill_value"], x.dtype)
        return f"({is_inside} ? {x.at(own)} : {filler})"

    return view(op.outputs[0], at, x, indices)


@_rule("scatter", "scatter-add", "scatter-sub", "scatter-mul", "scatter-min", "scatter-max")
def _scatter(
    writer: Writer, op: Operation, x: Value, indices: Value, updates: Value, **params: Any
) -> Value:
    numbers, combine = params["dimension_numbers"], params["update_jaxpr"]
    window = iter(updates.shape[axis] for axis in numbers.update_window_dims)
    dropped = {*numbers.inserted_window_dims, *numbers.operand_batching_dims}
    sizes = tuple(1 if axis in dropped else next(window) for axis in range(len(x.shape)))
    with writer.loops(updates.shape) as index:
        own, is_inside = _locate(x, indices, numbers, sizes, index)
        with writer.braces("" if params["mode"] == GatherScatterMode.CLIP else f"if ({is_inside})"):
            old, new = x.at(own), updates.at(index)
            if combine is not None:
                (new,) = _on_numbers(writer, combine, [x, x], [old, new])
            writer.lines.append(f"{old} = {new};")
    return x


def _on_numbers(
    writer: Writer, closed: jaxprs.Jaxpr, like: Sequence[Value], numbers: Sequence[str]
) -> list[str]:
    pairs = zip(like, numbers, strict=True)
    args = [writer.number(Variable((), x.dtype), f"({number})") for x, number in pairs]
    return [x.first for x in writer.call(closed, args)]


# Reductions and sorts.

_COMBINED_BY = {
    **{f"reduce_{name}": name for name in ("max", "min", "and", "or", "xor")},
    **{f"cum{name}": name for name in ("max", "min")},
    **dict.fromkeys(["reduce_sum", "cumsum", "dot_general"], "add"),
    **dict.fromkeys(["reduce_prod", "cumprod"], "mul"),
}


def _accumulator(writer: Writer, op: Operation) -> tuple[str, Callable[[str], None]]:
    """Declare a running total, and return its name and a function that takes in one more term."""
    name, dtype = _COMBINED_BY[op.name], op.outputs[0].dtype
    if jnp.issubdtype(dtype, jnp.inexact):
        dtype, least, most = _FLOAT32 if dtype.itemsize < 4 else dtype, -np.inf, np.inf
    else:
        least, most = (0, 1) if dtype == np.bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    start = {"max": least, "min": most, "mul": 1, "and": -1}.get(name, 0)
    total = writer.let(dtype, literal(start, dtype), is_mutable=True)

    def take_in(term: str) -> None:
        operands = [total, writer.let(dtype, term)]
        writer.lines.append(f"{total} = {expression(name, operands, dtype, dtype, {})};")

    return total, take_in


@_rule(*(name for name in _COMBINED_BY if name.startswith("reduce")))
def _reduce(writer: Writer, op: Operation, x: Value, *, axes: Axes, **_: Any) -> Value:
    result = writer.allocate(op.outputs[0])
    with writer.loops(result.shape) as outer:
        total, take_in = _accumulator(writer, op)
        with writer.loops([x.shape[axis] for axis in axes]) as inner:
            take_in(x.at(_placed((axes, inner), (_other_axes(x, *axes), outer))))
        writer.lines.append(f"{result.at(outer)} = {total};")
    return result


@_rule(*(name for name in _COMBINED_BY if name.startswith("cum")))
def _cumulate(writer: Writer, op: Operation, x: Value, *, axis: int, reverse: bool) -> Value:
    result, size = writer.allocate(x), x.shape[axis]
    with writer.loops([1 if n == axis else own for n, own in enumerate(x.shape)]) as outer:
        total, take_in = _accumulator(writer, op)
        with writer.loops([size]) as (i,):
            index = _with(outer, axis, f"({size - 1} - {i})" if reverse else i)
            take_in(x.at(index))
            writer.lines.append(f"{result.at(index)} = {total};")
    return result


@_rule("dot_general")
def _dot(writer: Writer, op: Operation, *both: Value, dimension_numbers: Any, **_: Any) -> Value:
    (result,), (summed, batch) = op.outputs, dimension_numbers
    dtype = _FLOAT32 if c_type(result.dtype).endswith("f16") else result.dtype

    def product(index: Index) -> str:
        entries, inner, factors = iter(index[len(batch[0]) :]), index[len(result.shape) :], []
        for x, own_summed, own_batch in zip(both, summed, batch, strict=True):
            free = _other_axes(x, *own_summed, *own_batch)
            parts = (own_batch, index[: len(own_batch)]), (free, [next(entries) for _ in free])
            factors.append(converted(x.at(_placed(*parts, (own_summed, inner))), x.dtype, dtype))
        return expression("mul", factors, dtype, dtype, {})

    shape = (*result.shape, *(both[0].shape[axis] for axis in summed[0]))
    products = view(Variable(shape, dtype), product, *both)
    return _reduce(writer, op, products, axes=range(len(result.shape), len(shape)))


@_rule("reduce")
def _reduce_by(
    writer: Writer, op: Operation, *args: Value, jaxpr: jaxprs.Jaxpr, dimensions: Axes, **_: Any
) -> list[Value]:
    results, arrays = [writer.allocate(x) for x in op.outputs], args[: len(op.outputs)]
    with writer.loops(results[0].shape) as outer:
        totals = [writer.let(x.dtype, x.first, is_mutable=True) for x in args[len(arrays) :]]
        with writer.loops([arrays[0].shape[axis] for axis in dimensions]) as inner:
            index = _placed((dimensions, inner), (_other_axes(arrays[0], *dimensions), outer))
            new = _on_numbers(writer, jaxpr, args, [*totals, *(x.at(index) for x in arrays)])
            writer.lines += [f"{total} = {x};" for total, x in zip(totals, new, strict=True)]
        writer.lines += [f"{x.at(outer)} = {y};" for x, y in zip(results, totals, strict=True)]
    return results


@_rule("sort")
def _sort(
    writer: Writer, op: Operation, *arrays: Value, dimension: int, num_keys: int, **_: Any
) -> list[Value]:
    """Sort each row's places, with ties in their own order, and then copy the arrays by them."""
    results, shape = [writer.allocate(x) for x in arrays], arrays[0].shape
    order = writer.allocate(Variable((size := shape[dimension],), _INT32))
    assert order.buffer is not None
    writer.assign(order, view(order, lambda index: index[0]))
    with writer.loops([1 if n == dimension else own for n, own in enumerate(shape)]) as outer:
        less = "a < b"
        for key in reversed(arrays[:num_keys]):
            a, b = (key.at(_with(outer, dimension, place)) for place in "ab")
            less = f"precedes({a}, {b}) || (!precedes({b}, {a}) && ({less}))"
        items = f"{order.buffer.name}, {order.buffer.stride}, {size}"
        writer.lines.append(f"sort({items}, [&](int a, int b) {{ return {less}; }});")
        with writer.loops([size]) as (i,):
            new, old = (_with(outer, dimension, place) for place in (i, order.at([i])))
            writer.lines += [
                f"{y.at(new)} = {x.at(old)};" for x, y in zip(arrays, results, strict=True)
            ]
    return results


# Loops and branches. Each thread takes its own way through them.


def _carry_over(writer: Writer, carry: Sequence[Value], results: Sequence[Value]) -> None:
    """Assign a pass's results to the carry all at once, though they may read it."""
    changed = [(x, new) for x, new in zip(carry, results, strict=False) if new.buffer != x.buffer]
    targets = {x.buffer for x, _ in changed}
    for x, new in [(x, writer.copy(new) if new.reads & targets else new) for x, new in changed]:
        writer.assign(x, new)


@_rule("while")
def _while(
    writer: Writer, op: Operation, *args: Value, cond_jaxpr: Any, body_jaxpr: Any, **_: Any
) -> list[Value]:
    test_constants, constants, carry = jaxprs.while_parts(op.equation, list(args))
    with writer.braces("while (true)"):
        (goes_on,) = writer.call(cond_jaxpr, [*test_constants, *carry])
        writer.lines.append(f"if (!{goes_on.first}) break;")
        _carry_over(
            writer, carry, writer.call(body_jaxpr, [*constants, *carry], may_overwrite=True)
        )
    return carry


@_rule("scan")
def _scan(
    writer: Writer, op: Operation, *args: Value, jaxpr: Any, length: int, reverse: bool, **_: Any
) -> list[Value]:
    constants, carry, scanned = jaxprs.scan_parts(op.equation, list(args))
    stacked = [writer.allocate(x) for x in op.outputs[len(carry) :]]
    with writer.loops([length]) as (i,):
        place = f"({length - 1} - {i})" if reverse else i
        rows = [_row(x, 0, place) for x in scanned]
        results = writer.call(jaxpr, [*constants, *carry, *rows], may_overwrite=True)
        for x, row in zip(stacked, results[len(carry) :], strict=True):
            writer.assign(_row(x, 0, place), row)
        _carry_over(writer, carry, results)
    return [*carry, *stacked]


@_rule("cond")
def _cond(
    writer: Writer, op: Operation, which: Value, *args: Value, branches: Any, **_: Any
) -> list[Value]:
    results = [writer.allocate(x) for x in op.outputs]
    for number, branch in enumerate(branches):
        with writer.braces(f"if ({which.first} == {number})"):
            for result, own in zip(results, writer.call(branch, args), strict=True):
                writer.assign(result, own)
    return results
