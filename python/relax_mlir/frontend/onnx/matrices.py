"""Products and determinants of matrices."""

from ...ir.arguments import FLOATS
from ...relax import Expr, Var, op
from ...relax.op.definition import dtype_of, sizes_of
from ...relax.op.factorization import determinant_factors, factor_lu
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
    *_, rows, size = node.ranked(node.floats(node[0]), 2, "the input", or_more=True)
    node.check(rows, size, "the matrices must be square")
    factors = determinant_factors(node, *factor_lu(node, node[0]))
    return node.cast(op.prod(factors, -1), dtype_of(node[0]))
