"""Run a CUDA kernel on the CPU, compiled by g++, one thread after another."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import jax
import numpy as np

from jaxbandits.compiler.cuda.launch import KERNEL, THREADS_IN_A_BLOCK

# What CUDA has built in. The C header is read in a tenth of the time of the C++ one.
BUILT_INS = r"""
#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS
#include <math.h>
#include <string.h>
#define __global__
#define __launch_bounds__(...)
#define __popcll __builtin_popcountll
static thread_local struct { int x; } blockIdx, blockDim, threadIdx;
static int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
static float rsqrtf(float x) { return 1 / sqrtf(x); }
static double rsqrt(double x) { return 1 / sqrt(x); }
static double erfinv(double y) {
  double size = fabs(y), x = 0;
  if (!(size < 1)) return size == 1 ? y * INFINITY : NAN;
  for (int step = 0; step < 60; step++)  // Newton's method
    x += (size < 0.5 ? size - erf(x) : erfc(x) - (1 - size)) * exp(x * x) / M_2_SQRTPI;
  return copysign(x, y);
}
static float erfinvf(float y) { return erfinv(y); }
"""
GRID = f"""
template <class... Pointers> void start(void (*kernel)(Pointers...), void** pointers) {{
  struct Call {{ Call(void (*kernel)(Pointers...), Pointers... args) {{ kernel(args...); }} }};
  Call{{kernel, (Pointers)*pointers++...}};  // braces evaluate from left to right
}}
extern "C" void grid(int n_blocks, void** pointers) {{
  blockDim.x = {THREADS_IN_A_BLOCK};
  for (blockIdx.x = 0; blockIdx.x < n_blocks; blockIdx.x++)
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++) start({KERNEL}, pointers);
}}
"""


@functools.cache
def library(source):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.so")
        command = ["g++", "-O0", "-w", "-shared", "-fPIC", "-x", "c++", "-", "-o", path]
        subprocess.run(command, input=BUILT_INS + source + GRID, text=True, check=True)
        return ctypes.CDLL(path)


def launch(source, n_threads, args, results):
    """Stand in for `compiler.cuda.launch.launch`. As there, the results start as garbage."""
    grid = library(source).grid
    sizes = [x.size * x.dtype.itemsize for x in results]

    def run(*args):
        arrays = [*map(np.ascontiguousarray, args), *(np.full(n, 0xA5, np.uint8) for n in sizes)]
        pointers = (ctypes.c_void_p * len(arrays))(*(x.ctypes.data for x in arrays))
        grid(-(-n_threads // THREADS_IN_A_BLOCK), pointers)
        return arrays[len(args) :]

    # In bytes, since a callback's own thread would cut 64 bits to 32.
    in_bytes = [jax.ShapeDtypeStruct((size,), np.uint8) for size in sizes]
    args = [jax.numpy.ravel(x).view(np.uint8) for x in args]
    found = jax.pure_callback(run, in_bytes, *args)
    return [x.view(like.dtype).reshape(like.shape) for x, like in zip(found, results, strict=True)]
