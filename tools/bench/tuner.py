"""What a minute of `rx.tune` finds: from nothing, beside a schedule by hand, and on whole models.

Arguments pick the workloads of the last part, by a part of their names.
"""

import sys
from functools import partial
from typing import Any

import numpy as np
import torch
from timing import median_seconds
from workloads import WORKLOADS

import relax_mlir as rx
from relax_mlir import relax, te, tir
from relax_mlir.frontend.onnx import from_onnx
from relax_mlir.relax import op

SECONDS, SIDE = 60, 1024
random = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)


def compare(label: str, tuned: rx.IRModule, other: rx.IRModule, inputs: list[Any]) -> None:
    a, b = median_seconds([partial(rx.compile(mod, threads=1), *inputs) for mod in (tuned, other)])
    print(f"| {label} | {a * 1e3:.2f} | {b * 1e3:.2f} | {b / a:.2f}x |", flush=True)


def layer() -> rx.IRModule:
    x, bb = (
        relax.Var("x", relax.TensorStructInfo([te.var("n"), 384], "float32")),
        relax.BlockBuilder(),
    )
    with bb.function("main", [x]):
        hidden = op.nn.gelu(x @ relax.const(random((384, 1536)) / 20))
        bb.emit_func_output(op.nn.softmax(hidden @ relax.const(random((1536, 384)) / 40)))
    return bb.get()


def blur() -> tir.PrimFunc:
    image = te.placeholder((SIDE + 4, SIDE + 4), name="image")
    across = te.compute(
        (SIDE + 4, SIDE), lambda i, j: sum(image[i, j + k] for k in range(5)), "across"
    )
    down = te.compute(
        (SIDE, SIDE), lambda i, j: sum(across[i + k, j] for k in range(5)) / 25, "down"
    )
    return te.create_prim_func([image, down])


def in_strips(sch: tir.Schedule, rows: int | None = None, columns: int | None = None) -> None:
    """The first pass is computed for one strip at a time. A size that is not given is sampled."""
    i, j = sch.get_loops("down")
    strip, row = sch.split(i, [None, rows] if rows else sch.sample_perfect_tile(i, 2, 256))
    part, column = sch.split(j, [None, columns] if columns else sch.sample_perfect_tile(j, 2, SIDE))
    sch.reorder(strip, part, row, column)
    sch.compute_at("across", part)
    sch.vectorize(column)
    sch.vectorize(sch.get_loops("across")[-1])


def main() -> None:
    tune = partial(rx.tune, seconds=SECONDS, threads=1)
    print("| Search, one thread | ms | Beside | Speed |")
    inputs = [random((128, 384))]
    compare(
        "Two layers from scratch, beside the default",
        tune(layer(), inputs, from_scratch=True),
        layer(),
        inputs,
    )

    inputs = [random((SIDE + 4, SIDE + 4)), np.empty((SIDE, SIDE), np.float32)]
    in_strips(by_hand := tir.Schedule(blur()), 32, SIDE)
    compare("A blur's hints, beside strips by hand", tune(blur(), inputs), by_hand.mod, inputs)
    compare(
        "Its sampled strips, beside those",
        tune(blur(), inputs, space=in_strips),
        by_hand.mod,
        inputs,
    )

    parts = sys.argv[1:] or ["minilm-1x128", "resnet-50", "mobilenet"]
    for name, (model, *sizes) in WORKLOADS.items():
        if any(part in name for part in parts):
            torch.manual_seed(0)
            inputs, mod = [x.numpy() for x in model.inputs(*sizes)], from_onnx(model.path())
            compare(f"{name}, beside the default", tune(mod, inputs), mod, inputs)


main()
