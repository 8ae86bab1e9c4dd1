"""Elementwise arithmetic, conversions and matrix products."""

import functools
import math
from collections.abc import Callable

import numpy as np
import onnx

from ...ir.arguments import FLOATS
from ...relax import Expr, Var, const, op
from .loading import dtype_of
from .node import Node, converts, dtype, narrowed, shape, widened

_UNARY: dict[str, Callable[[Expr], Expr]] = {
    "Abs": op.abs,
    "Ceil": op.ceil,
    "Cos": op.cos,
    "Erf": op.erf,
    "Exp": op.exp,
    "Floor": op.floor,
    "IsNaN": op.isnan,
    "Log": op.log,
    "Neg": op.negative,
    "Not": op.logical_not,
    "Reciprocal": lambda x: 1 / x,
    "Round": op.round,
    "Sign": op.sign,
    "Sin": op.sin,
    "Sqrt": op.sqrt,
    "Tanh": op.tanh,
}
_BINARY = {
    "Add": op.add,
    "And": op.logical_and,
    "Div": op.divide,
    "Equal": op.equal,
    "Greater": op.greater,
    "GreaterOrEqual": op.greater_equal,
    "Less": op.less,
    "LessOrEqual": op.less_equal,
    "Mul": op.multiply,
    "Or": op.logical_or,
    "Sub": op.subtract,
    "Xor": op.logical_xor,
}
_VARIADIC = {"Max": op.maximum, "Min": op.minimum, "Sum": op.add}


def _right_operand(node: Node) -> Expr:
    """Before opset 7, it could be aligned with any axis of the left one."""
    node.attribute("broadcast")
    axis, rank = node.attribute("axis"), len(shape(node[0]))
    if axis is None:
        return node[1]
    trailing = rank - node.axis(axis, rank) - len(shape(node[1]))
    return op.reshape(node[1], [*shape(node[1]), *[1] * trailing])


@converts(*_UNARY)
def _unary(node: Node) -> Expr:
    return _UNARY[node.op_type](node[0])


@converts(*_BINARY)
def _binary(node: Node) -> Expr:
    return _BINARY[node.op_type](node[0], _right_operand(node))


@converts(*_VARIADIC)
def _variadic(node: Node) -> Expr:
    operands: list[Expr] = [*node.inputs]
    return functools.reduce(_VARIADIC[node.op_type], operands)


@converts("Mean")
def _mean(node: Node) -> Expr:
    return narrowed(functools.reduce(op.add, map(widened, node.inputs)) / node.input_count, node[0])


@converts("Mod")
def _mod(node: Node) -> Expr:
    return (op.mod if node.choice("fmod", 0, 1) else op.floor_mod)(node[0], node[1])


@converts("Pow")
def _pow(node: Node) -> Expr:
    base, exponent = node[0], _right_operand(node)
    own, other = dtype(base), dtype(node[1])
    if own == other:
        return op.power(base, exponent)
    if (value := node.constant(1)) is not None and value.size == 1:
        with np.errstate(all="ignore"):
            converted = value.astype(own)
        if converted == value:
            return op.power(base, const(converted))
    wide = "float64" if own in FLOATS or other in FLOATS else "int64"
    return op.power(base.astype(wide), exponent.astype(wide)).astype(own)


@converts("IsInf")
def _is_inf(node: Node) -> Expr:
    x = node[0]
    signs = {math.inf: "detect_positive", -math.inf: "detect_negative"}
    tests = [op.equal(x, value) for value, name in signs.items() if node.attribute(name, 1)]
    return functools.reduce(op.logical_or, tests) if tests else op.zeros_like(x, "bool")


@converts("Where")
def _where(node: Node) -> Expr:
    return op.where(node[0], node[1], node[2])


@converts("Clip")
def _clip(node: Node) -> Expr:
    result: Expr = node[0]
    for index, name, bound in ((1, "min", op.maximum), (2, "max", op.minimum)):
        limit = node[index] if node.has(index) else node.attribute(name)
        if limit is not None:
            result = bound(result, limit)
    return result


def _cast(node: Node, target: str) -> Expr:
    # These two apply only to the 8-bit floats, which are refused as element types.
    node.attribute("saturate")
    node.attribute("round_mode")
    return node[0] if dtype(node[0]) == target else node[0].astype(target)


@converts("Cast")
def _cast_to(node: Node) -> Expr:
    target = node.attribute("to")
    if isinstance(target, str):
        target = dict(onnx.TensorProto.DataType.items()).get(target, 0)
    return _cast(node, dtype_of(target, "the result of Cast"))


@converts("CastLike")
def _cast_like(node: Node) -> Expr:
    return _cast(node, dtype(node[1]))


@converts("MatMul")
def _matmul(node: Node) -> Expr:
    return op.matmul(node[0], node[1])


def _scaled(x: Expr, factor: float, like: Var) -> Expr:
    if factor == 1:
        return x
    return (
        x * factor if dtype(like) in FLOATS else (x.astype("float64") * factor).astype(dtype(like))
    )


@converts("Gemm")
def _gemm(node: Node) -> Expr:
    node.attribute("broadcast")
    rank = len(shape(node[0]))
    if len(shape(node[1])) != 2 or (rank != 2 and node.opset < 29):
        raise node.error(f"needs two matrices, not {shape(node[0])} and {shape(node[1])}")
    swaps = node.attribute("transA", 0) and rank > 1
    a = op.permute_dims(node[0], [*range(rank - 2), -1, -2]) if swaps else node[0]
    b = op.permute_dims(node[1]) if node.attribute("transB", 0) else node[1]
    product = _scaled(op.matmul(a, b), node.attribute("alpha", 1.0), node[0])
    beta = node.attribute("beta", 1.0)
    return product + _scaled(node[2], beta, node[0]) if node.has(2) and beta else product
