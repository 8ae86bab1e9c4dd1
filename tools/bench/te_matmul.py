"""A matmul with bias written in TE, beside the built-in operators."""

from collections.abc import Callable
from functools import partial

import numpy as np
from timing import median_seconds

import relax_mlir as rx
from relax_mlir import relax, te, tir

ROWS, INNER, COLUMNS = 128, 384, 1536
rng = np.random.default_rng(0)
x, weight, bias = (
    rng.standard_normal(shape, np.float32) for shape in ((ROWS, INNER), (INNER, COLUMNS), COLUMNS)
)


def dense(a: te.Tensor, w: te.Tensor, b: te.Tensor) -> te.Tensor:
    k = te.reduce_axis((0, INNER), "k")
    product = te.compute((a.shape[0], COLUMNS), lambda i, j: te.sum(a[i, k] * w[k, j], axis=k))
    return te.compute(product.shape, lambda i, j: product[i, j] + b[j])


def build(emit: Callable[..., relax.Expr]) -> rx.Executable:
    bb = relax.BlockBuilder()
    a = relax.Var("a", relax.TensorStructInfo([tir.Var("m", "int64"), INNER], "float32"))
    with bb.function("main", [a]):
        bb.emit_func_output(emit(bb, a, relax.const(weight), relax.const(bias)))
    return rx.compile(bb.get(), threads=1)


written = build(lambda bb, *args: bb.emit_te(dense, *args))
built_in = build(lambda bb, a, w, b: bb.emit(relax.op.add(relax.op.matmul(a, w), b)))
for exe in (written, built_in):
    np.testing.assert_allclose(exe(x), x @ weight + bias, atol=1e-3)
# Many short rounds, since the two differ by less than the machine drifts.
calls = [partial(written, x), partial(built_in, x)]
by_te, by_operators = median_seconds(calls, rounds=25, round_seconds=0.05)
print(f"matmul and bias, {ROWS}x{INNER} by {INNER}x{COLUMNS}, one thread")
print(
    f"TE {by_te * 1e6:.0f} us, built in {by_operators * 1e6:.0f} us: "
    f"{by_te / by_operators:.2f}x the time, {2e-9 * ROWS * INNER * COLUMNS / by_te:.0f} GFLOP/s"
)
