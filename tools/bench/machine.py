"""What this machine can do at most, measured with kernels in C."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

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


def _probe(symbol: str, elements: int, threads: int) -> Callable[[], object]:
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
    pool = ThreadPoolExecutor(min(threads, len(os.sched_getaffinity(0))))
    return lambda: list(pool.map(exe, arrays))


class Limit(NamedTuple):
    """A call that does `work` as fast as the machine can. Time it in turns with what it bounds."""

    call: Callable[[], object]
    work: float

    def best_rate(self) -> float:
        return self.work / min(seconds(self.call) for _ in range(15))


@functools.cache
def flops(threads: int) -> Limit:
    steps = 128
    return Limit(_probe("multiply_add", steps, threads), 2 * threads * (steps << 22))


def bytes_read(threads: int) -> Limit:
    """Far more than the caches hold."""
    elements = 1 << 26
    return Limit(_probe("read_all", elements, threads), 4 * threads * elements)


@functools.cache
def peak_flops(threads: int) -> float:
    return flops(threads).best_rate()


@functools.cache
def bytes_per_second(threads: int) -> float:
    return bytes_read(threads).best_rate()
