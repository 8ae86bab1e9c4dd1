"""Products and determinants of matrices."""

import math

from ... import tir
from ...ir.arguments import FLOATS
from ...relax import Expr, Var, op
from ...relax.op.definition import Loops, dtype_of, sizes_of
from .node import Node, converts


@converts("MatMul")
def _matmul(node: Node) -> Expr:
    return op.matmul(node[0], node[1])


def _scaled(x: Expr, factor: float, like: Var) -> Expr:
    if factor == 1:
        return x
    return (
        x * factor
        if dtype_of(like) in FLOATS
        else (x.astype("float64") * factor).astype(dtype_of(like))
    )


@converts("Gemm")
def _gemm(node: Node) -> Expr:
    node.attribute("broadcast")
    rank = len(sizes_of(node[0]))
    if len(sizes_of(node[1])) != 2 or (rank != 2 and node.opset < 29):
        raise node.error(f"needs two matrices, not {sizes_of(node[0])} and {sizes_of(node[1])}")
    swaps = node.attribute("transA", 0) and rank > 1
    a = op.permute_dims(node[0], [*range(rank - 2), -1, -2]) if swaps else node[0]
    b = op.permute_dims(node[1]) if node.attribute("transB", 0) else node[1]
    product = _scaled(op.matmul(a, b), node.attribute("alpha", 1.0), node[0])
    beta = node.attribute("beta", 1.0)
    return product + _scaled(node[2], beta, node[0]) if node.has(2) and beta else product


@converts("Einsum")
def _einsum(node: Node) -> Expr:
    return op.einsum(node.inputs, node.attribute("equation"))


@converts("Det")
def _det(node: Node) -> Expr:
    """Gaussian elimination, with the largest pivot of each column."""
    *batch, rows, size = node.ranked(node.floats(node[0]), 2, "the input", or_more=True)
    node.check(rows, size, "the matrices must be square")
    kernel = Loops(node)
    matrices = op.reshape(node[0].astype("float64"), [math.prod(batch), size, size])
    a = kernel.operand("matrices", matrices, updated=True)
    result = kernel.result("determinants", a.shape[:1], "float64")
    with kernel.loop(a.shape[0], "n") as n:
        result[n] = 1
        with kernel.loop(size, "k") as k:
            best = kernel.alloc([], "int64", "best")
            best[()] = k
            with (
                kernel.loop(size - k) as i,
                kernel.if_(abs(a[n, k + i, k]) > abs(a[n, best[()], k])),
            ):
                best[()] = k + i
            with kernel.loop(size, "j") as j:
                old = kernel.let(a[n, k, j])
                a[n, k, j] = a[n, best[()], j]
                a[n, best[()], j] = old
            pivot = kernel.let(a[n, k, k])
            result[n] = result[n] * tir.Select(best[()] == k, pivot, -pivot)
            with kernel.if_(pivot != 0), kernel.loop(size - k - 1) as i:
                factor = kernel.let(a[n, k + 1 + i, k] / pivot)
                with kernel.loop(size, "j") as j:
                    a[n, k + 1 + i, j] = a[n, k + 1 + i, j] - factor * a[n, k, j]
    return node.cast(op.reshape(kernel.run()[1], batch), dtype_of(node[0]))
