"""A matmul scheduled by hand, from loop primitives alone, beside the built-in operator."""

from collections.abc import Callable
from functools import partial

import numpy as np
from timing import median_seconds

import relax_mlir as rx
from relax_mlir import relax, tir, topi
from relax_mlir.runtime.processor import missing_features

SHAPES = ((128, 384, 1536), (512, 512, 512), (1024, 1024, 1024))
TILE_COLUMNS = 16 if missing_features(["avx512f"]) else 64
rng = np.random.default_rng(0)


def by_hand(mod: rx.IRModule) -> rx.IRModule:
    """The schedule of docs/tutorials.md."""
    sch = tir.Schedule(mod)
    block = sch.get_block("matmul")
    i, j, k = sch.get_loops(block)
    i_tile, row = sch.split(i, [None, 6])
    j_tile, column = sch.split(j, [None, TILE_COLUMNS])
    sch.reorder(j_tile, i_tile, k, row, column)
    sch.pack(block, 1, j_tile)
    sch.unroll(row)
    sch.vectorize(column)
    sch.parallel(j_tile)
    return sch.mod


def build(emit: Callable[..., relax.Expr], *arrays: np.ndarray) -> rx.IRModule:
    bb = relax.BlockBuilder()
    params = [relax.Var("x", relax.TensorStructInfo(array.shape, "float32")) for array in arrays]
    with bb.function("main", params):
        bb.emit_func_output(emit(bb, *params))
    return bb.get()


print("matmul, one thread: by hand, and built in with a parameter or a weight on the right")
for rows, inner, columns in SHAPES:
    a, b = (rng.standard_normal(shape, np.float32) for shape in ((rows, inner), (inner, columns)))
    written = by_hand(build(lambda bb, x, y: bb.emit_te(topi.matmul, x, y), a, b))
    built_in = build(lambda bb, x, y: relax.op.matmul(x, y), a, b)
    # A weight is packed once, when the model is loaded. The other two pack in every call.
    with_weight = relax.transform.BindParams("main", {built_in["main"].param_names[1]: b})(built_in)
    calls = [partial(rx.compile(mod, threads=1), a, b) for mod in (written, built_in)]
    calls.append(partial(rx.compile(with_weight, threads=1), a))
    for call in calls:
        np.testing.assert_allclose(call(), a @ b, atol=1e-3)
    ours, theirs, packed = median_seconds(calls, rounds=10, round_seconds=0.05)
    print(
        f"{rows}x{inner} by {inner}x{columns}: {ours * 1e6:.0f} us, "
        f"{2e-9 * rows * inner * columns / ours:.0f} GFLOP/s; {theirs / ours:.0%} of the built-in "
        f"speed, and {packed / ours:.0%} of that with a weight"
    )
