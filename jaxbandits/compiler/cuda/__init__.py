"""Map a function as `vmap` does, but as one CUDA kernel with a thread for each call.

XLA drives a loop on a GPU from the host, and launches several kernels in each pass. Here the
traced function, loops and all, is translated to CUDA C. `schedule` orders its operations, `rules`
and `scalars` give the C of each, `writer` places its arrays, and `launch` compiles and calls it.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from .. import jaxprs
from ..lane_rules import Varying, trace_one_lane
from . import launch
from .rules import RULES
from .scalars import PRELUDE, Untranslatable, c_type
from .writer import WARP, Buffer, Writer, in_buffer

__all__ = ["Untranslatable", "over_threads", "translate"]

_REGISTERS = 65_536  # of a multiprocessor, which its blocks of threads share
_TEMPLATE = """{prelude}
extern "C" __global__ void __launch_bounds__({block}, {resident_blocks}) {name}({parameters}) {{
const int run = blockIdx.x * blockDim.x + threadIdx.x;
const u64 n_runs = *count;
if (run >= n_runs) return;
u8* const scratch = all_scratch + (u64)(run / {warp}) * {warp} * {scratch_bytes};
{body}
}}
"""


class Kernel(NamedTuple):
    """It takes the number of runs, the arguments, `constants`, the results and scratch memory."""

    source: str
    constants: list[Array]
    scratch_bytes: int  # for each thread


def over_threads(function: Callable[..., PyTree], n_runs: int, *args: PyTree) -> PyTree:
    """Call `function` in each thread. `Varying` leaves, and all results, have the runs last.

    Raises:
        Untranslatable: If the function holds an operation that has no translation.
    """
    values, jaxpr, shapes = trace_one_lane(function, args)
    kernel = translate(jaxpr, [isinstance(x, Varying) for x in values])
    arrays = [x.array if isinstance(x, Varying) else x for x in values]
    results = [jax.ShapeDtypeStruct((*x.shape, n_runs), x.dtype) for x in jax.tree.leaves(shapes)]
    scratch = -(-n_runs // WARP), WARP * max(kernel.scratch_bytes, 1)
    with jaxprs.in_own_precision(jaxpr):
        *found, _ = launch.launch(
            kernel.source,
            n_runs,
            [np.array([n_runs], np.int32), *arrays, *kernel.constants],
            [*results, jax.ShapeDtypeStruct(scratch, np.uint8)],
        )
    return jax.tree.unflatten(jax.tree.structure(shapes), found)


def translate(closed: jaxprs.Jaxpr, varies: Sequence[bool]) -> Kernel:
    """Translate a program on plain arrays. `varies` says which arguments differ between runs."""
    writer, jaxpr = Writer(RULES), jaxprs.opened(closed)[0]

    def parameter(name: str, variable: Any, is_by_run: bool) -> Any:
        if is_by_run:
            writer.declarations.append(f"{name} += run;")
        size = math.prod(variable.aval.shape)
        return in_buffer(variable.aval, Buffer(name, "n_runs" if is_by_run else 1, size, True))

    args = [parameter(f"arg{n}", x, varies[n]) for n, x in enumerate(jaxpr.invars)]
    results = [parameter(f"result{n}", x, True) for n, x in enumerate(jaxpr.outvars)]
    for result, value in zip(results, writer.call(closed, args), strict=True):
        writer.assign(result, value)
    inputs = [*args, *(value for _, value in writer.constants)]
    parameters = [
        "const i32* count",
        *(f"const {c_type(x.dtype)}* __restrict__ {x.buffer.name}" for x in inputs),  # type: ignore[union-attr]
        *(f"{c_type(x.dtype)}* __restrict__ {x.buffer.name}" for x in results),
        "u8* __restrict__ all_scratch",
    ]
    body = "\n".join([*writer.declarations, *writer.lines])
    # Unless it is given a number of registers, the compiler spills some to fit more threads.
    registers = 256 if "double" in body else 128
    source = _TEMPLATE.format(
        prelude=PRELUDE,
        block=launch.THREADS_IN_A_BLOCK,
        resident_blocks=_REGISTERS // (registers * launch.THREADS_IN_A_BLOCK),
        name=launch.KERNEL,
        parameters=", ".join(parameters),
        warp=WARP,
        scratch_bytes=writer.scratch_bytes,
        body=body,
    )
    with jaxprs.in_own_precision(closed):
        constants = [_as_array(constant, value.dtype) for constant, value in writer.constants]
    return Kernel(source, constants, writer.scratch_bytes)


def _as_array(constant: Any, dtype: Any) -> Array:
    is_key = jnp.issubdtype(dtype, jax.dtypes.prng_key)
    return jax.random.key_data(constant) if is_key else jnp.asarray(constant, dtype)
