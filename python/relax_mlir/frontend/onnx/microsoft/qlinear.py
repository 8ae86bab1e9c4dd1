"""Operators on 8-bit integers, whose scales were fixed when the model was quantised.

Each is ONNX's operator between a dequantisation and a quantisation, which fuse with it.
"""

from ....relax import Expr, Var, const, op
from ....relax.op.definition import dtype_of, sizes_of
from ..node import Node
from ..quantization import parameter
from .extension import extension, standard


def _number(node: Node, index: int) -> Expr:
    return op.reshape(parameter(node, index), [])


def _zero(node: Node, index: int) -> Expr:
    return _number(node, index) if node.has(index) else const(0)


def _real(node: Node, index: int, codes: Expr | None = None) -> Var:
    """An input, which its scale and its zero point follow."""
    codes = node.indices(node[index]) if codes is None else codes
    return node.emit(op.dequantize(codes, _number(node, index + 1), _zero(node, index + 2)))


def _coded(node: Node, x: Expr, scale: int, like: int = 0) -> Expr:
    return op.quantize(x, _number(node, scale), _zero(node, scale + 1), -1, dtype_of(node[like]))


def _channels_first(node: Node, channels_last: int) -> Expr:
    rank = len(node.ranked(node[0], 3, "the input", or_more=True))
    return op.permute_dims(node[0], [0, -1, *range(1, rank - 1)]) if channels_last else node[0]


def _restored(node: Node, x: Expr, channels_last: int) -> Expr:
    return op.permute_dims(x, [0, *range(2, len(sizes_of(node[0]))), 1]) if channels_last else x


@extension("QLinearAdd", "QLinearMul", inputs=8)
def _binary(node: Node) -> Expr:
    combine = op.add if node.op_type == "QLinearAdd" else op.multiply
    return _coded(node, combine(_real(node, 0), _real(node, 3)), 6)


@extension("QLinearLeakyRelu", "QLinearSigmoid", inputs=5)
def _unary(node: Node) -> Expr:
    name = node.op_type.removeprefix("QLinear")
    return _coded(node, standard(node, name, _real(node, 0), inherits=True), 3)


@extension("QLinearSoftmax", inputs=5)
def _softmax(node: Node, *, opset: int, axis: int = -1) -> Expr:
    result = standard(node, "Softmax", _real(node, 0), opset=11 if opset < 13 else 13, axis=axis)
    return _coded(node, result, 3)


@extension("QLinearAveragePool", "QLinearGlobalAveragePool", inputs=5)
def _pool(node: Node, *, channels_last: int = 0) -> Expr:
    x = _real(node, 0, _channels_first(node, channels_last))
    pooled = standard(node, node.op_type.removeprefix("QLinear"), x, inherits=True)
    return _restored(node, _coded(node, pooled, 3), channels_last)


@extension("NhwcMaxPool", inputs=1)
def _max_pool(node: Node) -> Expr:
    return _restored(node, standard(node, "MaxPool", _channels_first(node, 1), inherits=True), 1)


@extension("QLinearConv", inputs=9)
def _conv(node: Node, *, channels_last: int = 0) -> Expr:
    x, rest = _channels_first(node, channels_last), map(node.optional, range(1, 9))
    return _restored(node, standard(node, "QLinearConv", x, *rest, inherits=True), channels_last)


@extension("QLinearConcat", inputs=None)
def _concat(node: Node, *, axis: int) -> Expr:
    starts = range(2, max(node.input_count, 3), 3)
    return op.concat([_coded(node, _real(node, index), 0, 1) for index in starts], axis)


@extension("QLinearWhere", inputs=9)
def _where(node: Node) -> Expr:
    return _coded(node, op.where(node[0], _real(node, 1), _real(node, 4)), 7, 1)


@extension("QGemm", inputs=9)
def _gemm(node: Node, *, alpha: float = 1.0, transA: int = 0, transB: int = 0) -> Expr:
    def factor(index: int, is_transposed: int) -> Expr:
        node.ranked(node[index], 2, f"input {index}")
        return op.permute_dims(node[index]) if is_transposed else node[index]

    zeros = node.optional(2), node.optional(5)
    sums: Expr = standard(node, "MatMulInteger", factor(0, transA), factor(3, transB), *zeros)
    sums = sums + node[6] if node.has(6) else sums
    result = sums.astype("float32") * (node.scalar(1) * alpha * node[4])
    return _coded(node, result, 7, 8) if node.has(7) else result
