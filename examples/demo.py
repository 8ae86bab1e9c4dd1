"""Builds a transformer block, shows its IR at each stage, compiles it once and checks it."""

import math
import sys
import time

import numpy as np

import relax_mlir as rx
from relax_mlir import relax, te, tir
from relax_mlir.relax import op

WIDTH, HEADS, HIDDEN = 64, 4, 256
HEAD_WIDTH = WIDTH // HEADS
TOLERANCE = 1e-4

random = np.random.default_rng(0)
SHAPES = dict.fromkeys(["query", "key", "value", "output"], (WIDTH, WIDTH))
SHAPES |= {"up": (WIDTH, HIDDEN), "down": (HIDDEN, WIDTH)}
WEIGHTS = {
    name: random.standard_normal(shape, np.float32) / math.sqrt(shape[0])
    for name, shape in SHAPES.items()
}
WEIGHTS |= {name: random.standard_normal(WIDTH, np.float32) for name in ("gamma", "beta")}


def causal_mask(scores):
    """A kernel of our own, in TE: no position attends to a later one."""
    return te.compute(
        scores.shape, lambda b, h, i, j: tir.Select(j <= i, scores[b, h, i, j], -1e9), "masked"
    )


def build_block():
    batch, seq = tir.Var("batch", "int64"), tir.Var("seq", "int64")
    x = relax.Var("x", relax.TensorStructInfo([batch, seq, WIDTH], "float32"))
    w = {name: relax.const(array, name=name) for name, array in WEIGHTS.items()}
    bb = relax.BlockBuilder()

    def heads(name, axes):
        split = op.reshape(x @ w[name], [batch, seq, HEADS, HEAD_WIDTH])
        return bb.emit(op.permute_dims(split, axes), name)

    with bb.function("main", [x]):
        with bb.dataflow():
            query, key = heads("query", [0, 2, 1, 3]), heads("key", [0, 2, 3, 1])
            scores = bb.emit(query @ key / math.sqrt(HEAD_WIDTH), "scores")
            attention = bb.emit(op.nn.softmax(bb.emit_te(causal_mask, scores)), "attention")
            mixed = op.permute_dims(attention @ heads("value", [0, 2, 1, 3]), [0, 2, 1, 3])
            attended = x + op.reshape(mixed, [batch, seq, WIDTH]) @ w["output"]
            normal = bb.emit(op.nn.layer_norm(attended, w["gamma"], w["beta"]), "normal")
            result = bb.emit_output(normal + op.nn.gelu(normal @ w["up"]) @ w["down"], "result")
        bb.emit_func_output(result)
    return bb.get()


def block_in_numpy(x):
    w, x = WEIGHTS, x.astype(np.float64)
    batch, seq, _ = x.shape
    query, key, value = (
        (x @ w[name]).reshape(batch, seq, HEADS, HEAD_WIDTH).swapaxes(1, 2)
        for name in ("query", "key", "value")
    )
    scores = np.where(np.tri(seq, dtype=bool), query @ key.mT / math.sqrt(HEAD_WIDTH), -np.inf)
    attention = np.exp(scores - np.logaddexp.reduce(scores, -1, keepdims=True))
    y = x + (attention @ value).swapaxes(1, 2).reshape(x.shape) @ w["output"]
    y = (y - y.mean(-1, keepdims=True)) / np.sqrt(y.var(-1, keepdims=True) + 1e-5)
    y = y * w["gamma"] + w["beta"]
    hidden = y @ w["up"]
    return y + hidden * (1 + np.vectorize(math.erf)(hidden / math.sqrt(2))) / 2 @ w["down"]


def show(title, function, limit=14, width=150):
    lines = str(function).splitlines()
    print(f"\n--- {title}")
    for line in lines[:limit]:
        print(line if len(line) <= width else line[: width - 3] + "...")
    if len(lines) > limit:
        print(f"  ... and {len(lines) - limit} more lines")


def main():
    mod = build_block()
    show("As built: operators over the symbolic sizes `batch` and `seq`", mod["main"])
    show("The TE kernel, which says what it reads and writes", mod["causal_mask"])
    stage = mod
    for pipeline, title in [
        ("relax-legalize", "operators are pure calls of kernels"),
        ("relax-fuse", "kernels are fused, and equal ones shared"),
        ("relax-bufferize", "direct calls on buffers, which are reused"),
    ]:
        stage = rx.run_pipeline(stage, pipeline)
        show(f"After {pipeline}: {title} ({len(stage.functions) - 1} kernels)", stage["main"])

    start = time.perf_counter()
    block = rx.compile(mod)
    print(f"\n--- Compiled once, in {time.perf_counter() - start:.1f} s")
    worst = 0.0
    for batch, seq in [(1, 1), (1, 16), (3, 37), (8, 128)]:
        x = random.standard_normal((batch, seq, WIDTH), np.float32)
        error = np.abs(block(x) - block_in_numpy(x)).max()
        worst = np.maximum(worst, error)
        print(f"batch {batch}, seq {seq:3}: largest difference from NumPy {error:.1e}")
    if not worst <= TOLERANCE:
        sys.exit(f"The results differ from NumPy's by more than {TOLERANCE}.")
    print("All results match NumPy.")


if __name__ == "__main__":
    main()
