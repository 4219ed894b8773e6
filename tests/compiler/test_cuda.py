"""The translation to CUDA C gives what JAX gives, for each primitive and at its edges."""

import itertools
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import has_gpu

from jaxbandits.compiler import cuda, jaxprs
from jaxbandits.compiler.cuda import launch, scalars
from jaxbandits.compiler.cuda.rules import RULES
from jaxbandits.compiler.lanes import Varying
from jaxbandits.numerics.arrays import at, materialize, packed, put, unpacked, when

from . import cuda_on_cpu

INTEGERS = "int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"
FLOATS = "float16", "bfloat16", "float32", "float64"


@pytest.fixture(autouse=True)
def _on_the_cpu_without_a_gpu(monkeypatch):
    if not has_gpu():
        monkeypatch.setattr(launch, "launch", cuda_on_cpu.launch)


def assert_same(functions, *args, tolerance=0.0):
    """Compare the functions in one kernel with JAX's own results. `args` have the runs last."""

    def everything(*args):
        return {name: function(*args) for name, function in functions.items()}

    def in_threads(*args):
        return cuda.over_threads(everything, args[0].shape[-1], *map(Varying, args))

    def in_turn(*args):
        return lax.map(lambda x: everything(*x), [jnp.moveaxis(x, -1, 0) for x in args])

    quickly = {"xla_backend_optimization_level": 0, "xla_allow_excess_precision": False}
    ours = jax.jit(in_threads, compiler_options=quickly)(*args)
    with jax.default_device("cpu"):
        theirs = jax.jit(in_turn, compiler_options=quickly)(*args)
    for (name, found), expected in zip(
        jax.tree.leaves_with_path(ours), jax.tree.leaves(theirs), strict=True
    ):
        assert found.dtype == expected.dtype, name
        found, expected = np.moveaxis(np.asarray(found), -1, 0), np.asarray(expected)
        if jnp.issubdtype(found.dtype, jnp.floating):
            bound = tolerance * float(jnp.finfo(found.dtype).eps)
            found, expected = found.astype(float), expected.astype(float)
            np.testing.assert_allclose(found, expected, bound, bound, err_msg=str(name))
        else:
            np.testing.assert_array_equal(found, expected, str(name))


def pairs_of(values, dtype):
    return np.array(list(itertools.product(values, repeat=2)), dtype).T


def unary(*names):
    return {name: lambda a, b, name=name: getattr(lax, name)(a) for name in names}


def binary(*names):
    return {name: getattr(lax, name) for name in names}


def conversions(*dtypes):
    return {f"as {x}": lambda a, b, x=x: lax.convert_element_type(a, x) for x in dtypes}


ON_NUMBERS = binary("add", "sub", "mul", "div", "rem", "max", "min") | {
    **binary("eq", "ne", "lt", "le", "gt", "ge"),
    **unary("neg", "sign", "square"),
    "abs": lambda a, b: jnp.abs(a),
    "clamp": lambda a, b: lax.clamp(a, b, jnp.ones_like(a)),
    "cube": lambda a, b: lax.integer_pow(a, 3),
    "search": lambda a, b: [jnp.searchsorted(a[None], b, x, method="compare_all") for x in SIDES],
}
SIDES = "left", "right"
ON_INTEGERS = ON_NUMBERS | {
    **binary("bitwise_and", "bitwise_or", "bitwise_xor"),
    **binary("shift_left", "shift_right_logical", "shift_right_arithmetic"),
    **unary("bitwise_not", "population_count", "clz"),
    **conversions("bool", "int8", "uint32", "int64", "float32", "float64"),
}
ON_FLOATS = ON_NUMBERS | {
    **unary("floor", "ceil", "round", "is_finite"),
    **conversions("bool", "int8", "uint8", "int32", "uint32", "int64", *FLOATS),
    "to even": lambda a, b: jnp.round(a),
    "reciprocal": lambda a, b: lax.integer_pow(a, -1),
}
FUNCTIONS = binary("pow", "atan2", "nextafter") | {
    **unary("acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "cos", "cosh", "erf"),
    **unary("erfc", "erf_inv", "exp", "exp2", "expm1", "log", "log1p", "logistic", "rsqrt"),
    **unary("sin", "sinh", "sqrt", "tan", "tanh", "lgamma"),
    "log2": lambda a, b: jnp.log2(a),
    "whole power": lambda a, b: lax.pow(a, (b > 0).astype(jnp.int32) + 2),
    "ndtri": lambda a, b: jax.scipy.special.ndtri(a),
}
if hasattr(lax, "fma"):
    FUNCTIONS |= unary("one_minus_square") | {
        "fma": lambda a, b: (lax.fma(a, b, a), lax.fmuladd(a, b, b))
    }


def for_each(dtypes, functions):
    """Apply the functions to a pair of arguments of each type."""
    return {
        f"{name} of {dtype}": lambda *args, f=function, n=n: f(*args[2 * n : 2 * n + 2])
        for n, dtype in enumerate(dtypes)
        for name, function in functions.items()
    }


@pytest.mark.slow
def test_integers_wrap_shift_and_divide_as_in_xla():
    def edges(dtype):
        least, most, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).bits
        return [least, least + 1, -1 if least else most // 2, 0, 1, 7, bits - 1, bits, 100, most]

    with jax.enable_x64(True):
        args = [x for dtype in INTEGERS for x in pairs_of(edges(dtype), dtype)]
        assert_same(for_each(INTEGERS, ON_INTEGERS), *args)


@pytest.mark.slow
def test_floats_round_saturate_and_pass_nan_on_as_in_xla():
    sizes = [0.0, 3e-4, 0.5, 1.0009765625, 1.5, 2.5, 255.5, 65519.0, 2.0**31, 1e12, np.inf]
    edges = [*sizes, *(-x for x in sizes), np.nan]
    with jax.enable_x64(True), np.errstate(over="ignore"):
        args = [x for dtype in FLOATS for x in pairs_of(edges, jnp.dtype(dtype))]
        assert_same(for_each(FLOATS, ON_FLOATS), *args, tolerance=1)


@pytest.mark.slow
def test_functions_are_as_exact_as_xla_s():
    edges = [-np.inf, -7.25, -1, -0.3, 0, 1e-4, 0.4, 0.99, 1, 2.5, 30, np.inf, np.nan]
    with jax.enable_x64(True):
        args = [x for dtype in FLOATS[2:] for x in pairs_of(edges, dtype)]
        assert_same(for_each(FLOATS[2:], FUNCTIONS), *args, tolerance=30)


def test_every_16_bit_float_is_read_and_rounded_exactly():
    patterns = np.arange(2**16, dtype=np.uint16).reshape(-1, 64)

    def there_and_back(bits, dtype):
        own, following = (x.view(dtype).astype(jnp.float32) for x in (bits, bits + 1))
        if dtype == jnp.bfloat16:  # XLA takes float32's subnormal numbers for 0
            own, following = (jnp.where(abs(x) < 1e-30, 0, x) for x in (own, following))
        return own, [(own + (following - own) * x).astype(dtype) for x in (0.25, 0.5, 0.75)]

    types = jnp.float16, jnp.bfloat16
    assert_same({str(x): lambda bits, x=x: there_and_back(bits, x) for x in types}, patterns)


TABLE = np.arange(24, dtype=np.float32).reshape(4, 6)
MODES = "clip", "fill"

# Each takes a (4, 6) array of small whole numbers, so that sums are exact, and an index.
REARRANGING = {
    "reshape": lambda x, i: (x.T.reshape(3, 1, 8), x.reshape(2, 12), lax.reshape(x, (24,), (1, 0))),
    "slice": lambda x, i: (x[1::2, ::-1], x[None, 2, 1:5], x[:0].sum(), *jnp.split(x, [1], 1)),
    "rows": lambda x, i: jnp.unstack(x, axis=1),
    "join": lambda x, i: (jnp.concatenate([x, x[:0], TABLE]), jnp.stack([x, -x, x * x], 1)),
    "many parts": lambda x, i: jnp.stack([*x.ravel(), *x.ravel()])[::-1],
    "repeat": lambda x, i: (jnp.tile(x, (2, 2)), x[:, :1] * x[:1], jnp.eye(3), jnp.empty(2) * 0),
    "pad": lambda x, i: lax.pad(x, x[0, 0], [(2, -1, 1), (-2, 3, 2)]),
    "bits": lambda x, i: (x.view("u1"), x.view("u2")[:, 1:-1].view("i4"), x.view("i4")),
    "pairs": lambda x, i: (unpacked(materialize(packed(x, i)), "i4", "i4"), lax.complex(x, -x)),
    "flags": lambda x, i: (~(x > 0) ^ (x < 2) | (i > 0), lax.select_n(i % 3, x, -x, TABLE)),
}
INDEXING = {
    "read": lambda x, i: [lax.dynamic_slice(x, (j, j), (2, 3)) for j in (i, i.astype("u4"))],
    "write": lambda x, i: lax.dynamic_update_slice(x, x[1:, :2], (i, i // 2)),
    "narrow": lambda x, i: (at(x, i.astype("i1")), put(jnp.tile(x, 2), i, x[:, 0])),
    "gather": lambda x, i: [x.at[jnp.stack([i, 1]), 1:3].get(mode=mode) for mode in MODES],
    "gather by row": lambda x, i: jnp.take_along_axis(x, x[:, :2].astype("i4") + i, 1),
    "gather windows": lambda x, i: jax.vmap(
        lambda row, j: lax.dynamic_slice(row, (j,), (3,)), (0, 0), 1
    )(x, i + jnp.arange(4)),
    "gather whole numbers": lambda x, i: jnp.take(jnp.asarray(TABLE, "i4"), i, 1),
    "set": lambda x, i: [x.at[i, 2:].set(x[0, :4], mode=mode) for mode in MODES],
    "combine": lambda x, i: [
        getattr(x.at[:, jnp.stack([i, 2, i])], name)(x[:, :3], mode=mode)
        for name in ("add", "subtract", "multiply", "min", "max")
        for mode in MODES
    ],
    "scatter windows": lambda x, i: jax.vmap(
        lambda row, j: lax.dynamic_update_slice(row, row[:2], (j,))
    )(x, i + jnp.arange(4)),
    "apply": lambda x, i: x.at[i].apply(jnp.negative),
    "count": lambda x, i: jnp.bincount(x.ravel().astype("i4") + i, length=9),
}
REDUCING = {
    "reduce": lambda x, i: (x.sum(0), x.prod(1), x.max(), x.min(1), x.astype("i1").max(0)),
    "flags": lambda x, i: ((x > 0).all(0), (x > 2).any(), lax.reduce_xor(x.astype("u4"), (1,))),
    "nan": lambda x, i: [
        f(jnp.where(x == i, jnp.nan, x), 1) for f in (jnp.max, jnp.argmax, jnp.argmin, jnp.argsort)
    ],
    "by a function": lambda x, i: lax.reduce(
        (x, x.astype("i4")),
        (np.float32(-9), np.int32(0)),
        lambda a, b: (lax.max(a[0], b[0]), a[1] + b[1]),
        (0,),
    ),
    "running": lambda x, i: (x.cumsum(1), x.cumprod(0), lax.cummax(x, 1, True), lax.cummin(x)),
    "dot": lambda x, i: (x @ x.T, x[0] @ x[1], jnp.einsum("abc,acd->dab", *cubes(x.astype("i4")))),
    "dot in 16 bits": lambda x, i: x.astype("bfloat16") @ x.T.astype("bfloat16"),
    "sort": lambda x, i: (jnp.argsort(-x.ravel()), lax.sort((x, -TABLE, TABLE), 0, num_keys=2)),
    "top": lambda x, i: lax.top_k(x, 3),
}


def cubes(x):
    return x.reshape(2, 3, 4), x.reshape(2, 4, 3)


def some_tables():
    indices = np.int32(
        [-(2**31), -7, -1, 0, 1, 3, 4, 5, 6, 300, 2**30] * 7
    )  # two blocks of threads
    return np.random.default_rng(0).integers(-3, 4, (4, 6, len(indices))).astype("f4"), indices


@pytest.mark.parametrize(
    "functions", [REARRANGING, INDEXING, REDUCING], ids=lambda x: next(iter(x))
)
def test_arrays_are_rearranged_indexed_and_reduced_as_in_xla(functions):
    assert_same(functions, *some_tables())


def passes(i, body, start):
    return lax.fori_loop(0, i % 5, body, start)


def read_after_write(x, i):
    old, flat = (x + 1)[1], (x + 1).reshape(-1)
    new = put(flat, i % 24, 9.0)
    return old, new, flat[::2] * put(new, 3, new[2] + new[3])[1::2]


def nested(x, i):
    def outer(n, loop):
        rows = lax.scan(lambda c, row: (c + row, c), loop[0][0], loop[1], reverse=True)[1]
        return passes(n, lambda m, y: put(y, m, rows[:, m]), loop[1]), rows + loop[0]

    return passes(i, outer, (x, -x))


# An array is written in place, and its memory is used again, only when nothing can read it.
LOOPING = {
    "swap": lambda x, i: passes(
        i, lambda n, c: (c[1], c[0][::-1], c[2].T.reshape(4, 6)), (x, -x, x)
    ),
    "one start for two": lambda x, i: passes(
        i, lambda n, c: (c[0].at[n].add(1), c[1].at[n].add(c[0][0])), (y := x + 1, y)
    ),
    "start as a constant": lambda x, i: (
        lambda y: passes(i, lambda n, c: c.at[n].set(y[n - 1] + y.at[0].add(1)[0]), y)
    )(x + 1),
    "start read later": lambda x, i: (passes(i, lambda n, c: c.at[n].add(1), y := x + 1), y[::2]),
    "a test that writes": lambda x, i: lax.while_loop(
        lambda c: c.at[0, 0].add(9).sum() < 30, lambda c: c + 1, x
    ),
    "overlapping write": lambda x, i: lax.dynamic_update_slice(y := x + 1, y[:3], (1, 0)),
    "read after write": read_after_write,
    "nested": nested,
    "branches": lambda x, i: lax.switch(
        i, [lambda y: y, lambda y: y.at[0].set(7), lambda y: y[::-1]], x + 1
    ),
    "when": lambda x, i: when(i > 2, lambda y: (y[1], put(y[0], i, y[1][:, 0])), (x, x * 2)),
    "a test for each row": lambda x, i: jax.vmap(
        lambda row: lax.while_loop(lambda c: c.sum() < 9, lambda c: c + 1, row)
    )(x),
    "calls": lambda x, i: (jax.nn.relu(x), jax.grad(lambda y: jax.checkpoint(jnp.vdot)(y, y))(x)),
}


def test_loops_and_branches_keep_the_arrays_that_are_still_read():
    assert_same(LOOPING, *some_tables())


def drawing(name, *args):
    return lambda seed: getattr(jax.random, name)(jax.random.key(seed), *args)


def from_keys(seed):
    keys = jax.vmap(jax.random.fold_in, (0, None))(jax.random.split(jax.random.key(seed), 3), seed)
    bits = [jax.vmap(lambda key, x=x: jax.random.bits(key, (2,), x))(keys) for x in ("u1", "u8")]
    taken = jnp.take(keys, jnp.stack([seed % 5, 1]))
    return bits, jax.random.key_data(taken), jax.random.split(jax.random.PRNGKey(seed))


KEY = jax.random.key(5)
DRAWING = {
    "keys": from_keys,
    "a constant key": lambda seed: jax.random.bits(jax.random.fold_in(KEY, seed)),
    "normal": drawing("normal", (2, 3), "f4"),
    "randint": drawing("randint", (3,), 0, 7),
    "permutation": drawing("permutation", 9),
    "categorical": drawing("categorical", np.float32([0, 1, 2])),
}


@pytest.mark.slow
def test_jax_random_draws_the_same_numbers():
    with jax.enable_x64(True):
        assert_same(DRAWING, np.array([0, 1, 2, 7, -1, 2**40]), tolerance=100)


def test_the_cases_above_hold_every_primitive_that_has_a_rule():
    def primitives(functions, *args):
        programs = (jax.make_jaxpr(function)(*args) for function in functions.values())
        return set().union(*map(jaxprs.primitives, programs))

    with jax.enable_x64(True):
        found = primitives(ON_INTEGERS, 1, 1) | primitives(ON_FLOATS | FUNCTIONS, 1.0, 1.0)
        found |= primitives({"keys": from_keys}, 1)
    for functions in REARRANGING, INDEXING, REDUCING, LOOPING:
        found |= primitives(functions, TABLE, 1)
    newer = set() if hasattr(lax, "fma") else {"fma", "fmuladd", "log2", "one_minus_square"}
    assert {*RULES, *scalars.ELEMENTWISE} - found - newer == {"fusion", "bitcast"}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA's wheels are for Linux")
def test_nvrtc_takes_the_c_of_every_primitive(monkeypatch):
    def everything(x, i):
        results = [f(x, i) for each in (REARRANGING, INDEXING, REDUCING) for f in each.values()]
        for dtypes, functions in [
            (["int8", "uint64"], ON_INTEGERS),
            (FLOATS, ON_FLOATS),
            (FLOATS[2:], FUNCTIONS),
        ]:
            pairs = [x[:2, 0].astype(dtype) for dtype in dtypes]
            results += [function(*pair) for pair in pairs for function in functions.values()]
        return results, LOOPING["nested"](x, i), from_keys(i)

    with jax.enable_x64(True):
        program = jax.make_jaxpr(everything)(TABLE, np.int32(1))
    monkeypatch.setattr(launch, "_NVRTC_OPTIONS", (*launch._NVRTC_OPTIONS, b"--Ofast-compile=max"))
    assert f".entry {launch.KERNEL}(" in launch.ptx(cuda.translate(program, [True, False]).source)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: jnp.linalg.eigvalsh(x @ x.T), "eigh"),
        (lambda x: jax.debug.print("{}", x), "debug_"),
        (lambda x: lax.complex(x, x) * lax.complex(x, x), "mul of complex64"),
        (lambda x: x.astype(jnp.float8_e5m2), "the type float8_e5m2"),
        (lambda x: jax.random.bits(jax.random.key(0, impl="rbg")), "keys of the kind rbg"),
    ],
)
def test_what_has_no_translation_is_named(function, words):
    with pytest.raises(cuda.Untranslatable, match=words):
        cuda.translate(jax.make_jaxpr(function)(TABLE), [True])


def test_a_table_is_updated_in_place_and_temporaries_share_their_memory():
    def play(table):
        def step(n, table):
            for _ in range(5):
                table = put(table, n, (table * table[n]).sum())
            return table

        return lax.fori_loop(0, 9, step, table)

    kernel = cuda.translate(jax.make_jaxpr(play)(np.zeros(1000, "f4")), [True])
    assert kernel.scratch_bytes == 2 * 4000  # the table, and one product
