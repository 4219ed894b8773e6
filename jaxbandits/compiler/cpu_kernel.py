"""Have XLA compile a whole loop for the CPU as one native function.

By default XLA runs each operation of a loop body through its runtime, which costs more than a
small round itself. It compiles a call marked `xla_cpu_small_call` in one piece, if the call holds
only what its loop emitter knows. The mark is not a documented interface. If XLA ever rejects it,
the engine compiles the `vmap` form, which is slower and gives the same results.
"""

import functools
import operator
from collections.abc import Callable

import jax
from jaxtyping import PyTree

from ..numerics.experimental import set_xla_metadata
from . import jaxprs

_OPTIONS: dict[str, object] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_experimental_ynn_fusion_type": "",  # library calls cannot be made from the kernel
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",  # nor can threads be started
}

_EMITTED = frozenset(
    """
    abs acos add add_any and argmax argmin asin atan atan2 bitcast_convert_type broadcast_in_dim
    cbrt ceil clamp closed_call clz concatenate cond convert_element_type copy copy_p cos cosh
    cumlogsumexp cummax cummin cumprod cumsum custom_jvp_call custom_vjp_call digamma div
    dynamic_slice dynamic_update_slice eq erf erf_inv erfc exp exp2 expm1 floor gather ge gt
    integer_pow iota is_finite jit le le_to lgamma log log1p log2 logistic lt lt_to max min mul ne
    neg nextafter not optimization_barrier or pad platform_index population_count pow random_bits
    random_clone random_fold_in random_gamma random_seed random_split random_unwrap random_wrap
    reduce_and reduce_max reduce_min reduce_or reduce_prod reduce_sum rem reshape rev round rsqrt
    scan select_n shift_left shift_right_arithmetic shift_right_logical sign sin sinh slice split
    sqrt square squeeze stack stop_gradient sub tan tanh threefry2x32 tile transpose unstack while
    xla_metadata_value xor complex imag real reduce polynomial
    """.split()  # noqa: SIM905
)


def options(*, has_lanes: bool) -> dict[str, object]:
    """Choose the compiler's options. LLVM's first level is quicker, and only lanes lose by it."""
    return _OPTIONS if has_lanes else _OPTIONS | {"xla_backend_optimization_level": 1}


def can_emit(jaxpr: jaxprs.Jaxpr) -> bool:
    """Tell whether a kernel can hold this program.

    It cannot if that sorts, scatters, multiplies matrices, calls out or takes an empty array.
    """
    has_no_empty = all(getattr(x.aval, "size", 1) for x in jaxprs.opened(jaxpr)[0].invars)
    return has_no_empty and jaxprs.primitives(jaxpr) <= _EMITTED


def as_kernel(function: Callable[..., PyTree]) -> Callable[..., tuple[PyTree, jax.Array]]:
    """Wrap `function` as one kernel. It also returns a flag, which the program must pass on.

    The flag reads every argument, because JAX 0.10 aborts on a kernel that ignores one.
    """

    @jax.jit
    def kernel(*args: PyTree) -> tuple[PyTree, jax.Array]:
        flags = [x[(0,) * x.ndim].astype(bool) for x in jax.tree.leaves(args)]
        return function(*args), functools.reduce(operator.xor, flags)

    return lambda *args: set_xla_metadata(
        kernel(*args), xla_cpu_small_call="true", inlineable="false"
    )
