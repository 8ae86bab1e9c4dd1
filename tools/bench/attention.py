"""Attention alone beside PyTorch's, with the memory that a call needs beyond its arrays."""

import functools
from pathlib import Path

import numpy as np
import torch
from timing import median_seconds

import relax_mlir as rx
from relax_mlir import relax, tir

WIDTH = 64
# The kind, query heads, key heads, queries and keys.
CASES = [
    ("full", 12, 12, 128, 128),
    ("full", 12, 12, 512, 512),
    ("full", 1, 1, 8192, 8192),
    ("causal", 1, 1, 8192, 8192),
    ("masked", 1, 1, 8192, 8192),
    ("full", 12, 4, 2048, 2048),
    ("causal", 12, 4, 2048, 2048),
    ("full", 12, 4, 1, 8192),
    ("full", 1, 1, 1, 8192),
]


@functools.cache
def compiled(kind: str, heads: int, shared: int, threads: int) -> rx.Executable:
    queries, keys = tir.Var("queries", "int64"), tir.Var("keys", "int64")
    shapes = {"q": (heads, queries), "k": (shared, keys), "v": (shared, keys)}
    params = [
        relax.Var(name, relax.TensorStructInfo([1, *shape, WIDTH], "float32"))
        for name, shape in shapes.items()
    ]
    if kind == "masked":
        params.append(relax.Var("mask", relax.TensorStructInfo([queries, keys], "bool")))
    builder = relax.BlockBuilder()
    with builder.function("main", params):
        offset = 0 if kind == "causal" else None
        builder.emit_func_output(
            relax.op.nn.scaled_dot_product_attention(*params, causal_offset=offset)
        )
    return rx.compile(builder.get(), threads=threads)


def megabytes(name: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{name}:")[1].split()[0]) * 1024 / 1e6


def measure(kind: str, heads: int, shared: int, queries: int, keys: int, threads: int) -> str:
    tensors = [torch.randn(1, heads, queries, WIDTH), *torch.randn(2, 1, shared, keys, WIDTH)]
    if kind == "masked":
        tensors.append(torch.rand(queries, keys) < 0.9)
    ours = functools.partial(compiled(kind, heads, shared, threads), *(x.numpy() for x in tensors))
    theirs = functools.partial(
        torch.nn.functional.scaled_dot_product_attention,
        *tensors,
        is_causal=kind == "causal",
        enable_gqa=heads != shared,
    )
    Path("/proc/self/clear_refs").write_text("5")
    before, result = megabytes("VmRSS"), ours()
    extra = max(megabytes("VmHWM") - before - result.nbytes / 1e6, 0)
    np.testing.assert_allclose(result, theirs(), atol=1e-5)
    own, other = (1e3 * each for each in median_seconds([ours, theirs], 3, 0.1))
    sizes = f"{heads}/{shared} | {queries} x {keys} | {threads}"
    return f"| {kind} | {sizes} | {own:.3g} | {other:.3g} | {extra:.1f} |"


def main() -> None:
    print("| Attention | Heads | Queries x keys | Threads | ms | PyTorch, ms | Scratch, MB |")
    print("|---|---|---|---|---|---|---|")
    for threads in 1, 2:
        torch.set_num_threads(threads)
        for case in CASES:
            print(measure(*case, threads), flush=True)


main()
