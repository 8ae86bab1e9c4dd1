"""What this machine can do at most, measured with kernels in C."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from timing import seconds

import relax_mlir as rx
from relax_mlir import relax, tir

_SOURCE = """
#ifdef __AVX512F__
#define LANES 16
#else
#define LANES 8
#endif
typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4)));

/* Twelve independent chains of fused multiply-adds, 2^22 floats' worth for each step. */
int multiply_add(const float *x, float *y, int64_t n) {
  Vector sums[12], factor = *(const Vector *)x;
  for (int k = 0; k < 12; ++k)
    sums[k] = factor + (float)k;
  for (int64_t i = 0; i < (n << 22) / (12 * LANES); ++i) {
#pragma GCC unroll 12
    for (int k = 0; k < 12; ++k)
      sums[k] = sums[k] * factor + factor;
  }
  for (int k = 0; k < 12; ++k)
    y[0] += sums[k][0];
  return 0;
}

/* Four streams at once, which is the most that one core gains from. */
int read_all(const float *x, float *y, int64_t n) {
  Vector sums[4] = {0};
  for (int64_t i = 0; i < n / 4; i += LANES) {
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k)
      sums[k] += *(const Vector *)(x + k * (n / 4) + i);
  }
  y[0] = (sums[0] + sums[1] + sums[2] + sums[3])[0];
  return 0;
}
"""


def _best_seconds(symbol: str, elements: int, threads: int) -> float:
    n = tir.Var("n")
    params = {
        "x": relax.BufferStructInfo([n], "float32", access="read"),
        "y": relax.BufferStructInfo([1], "float32", access="out"),
    }
    bb, x = relax.BlockBuilder(), relax.Var("x", relax.TensorStructInfo([n], "float32"))
    with bb.function("main", [x]):
        kernel = bb.add_func(tir.external_kernel(symbol, params), symbol)
        bb.emit_func_output(relax.call_tir(kernel, [x]))
    exe = rx.compile(bb.get().with_external_code(rx.ExternalCode.c_source(_SOURCE)))
    arrays = [np.full(elements, 0.5, np.float32) for _ in range(threads)]
    with ThreadPoolExecutor(min(threads, len(os.sched_getaffinity(0)))) as pool:
        return min(seconds(lambda: list(pool.map(exe, arrays))) for _ in range(15))


@functools.cache
def peak_flops(threads: int) -> float:
    steps = 128
    return 2 * threads * (steps << 22) / _best_seconds("multiply_add", steps, threads)


@functools.cache
def bytes_per_second(threads: int) -> float:
    """Of reading far more than the caches hold."""
    elements = 1 << 26
    return 4 * threads * elements / _best_seconds("read_all", elements, threads)
