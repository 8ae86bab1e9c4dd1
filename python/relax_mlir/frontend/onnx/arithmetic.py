"""Elementwise arithmetic and conversions."""

import functools
import math
from collections.abc import Callable

import numpy as np
import onnx

from ...ir.arguments import FLOATS
from ...relax import Expr, const, op
from ...relax.op.definition import dtype_of, narrowed, sizes_of, widened
from .narrow import NARROW_TYPES, NarrowType
from .node import Node, converts
from .quantization import parameter
from .tensors import element_type

_UNARY: dict[str, Callable[[Expr], Expr]] = {
    "Abs": op.abs,
    "Acos": op.acos,
    "Acosh": op.acosh,
    "Asin": op.asin,
    "Asinh": op.asinh,
    "Atan": op.atan,
    "Atanh": op.atanh,
    "BitwiseNot": op.bitwise_not,
    "Ceil": op.ceil,
    "Cos": op.cos,
    "Cosh": op.cosh,
    "Erf": op.erf,
    "Exp": op.exp,
    "Expm1": op.expm1,
    "Floor": op.floor,
    "IsNaN": op.isnan,
    "Log": op.log,
    "Log1p": op.log1p,
    "Neg": op.negative,
    "Not": op.logical_not,
    "Reciprocal": lambda x: 1 / x,
    "Round": op.round,
    "Sign": op.sign,
    "Sin": op.sin,
    "Sinh": op.sinh,
    "Sqrt": op.sqrt,
    "Tan": op.tan,
    "Tanh": op.tanh,
}
_BINARY = {
    "Add": op.add,
    "And": op.logical_and,
    "BitwiseAnd": op.bitwise_and,
    "BitwiseOr": op.bitwise_or,
    "BitwiseXor": op.bitwise_xor,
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
    axis, rank = node.attribute("axis"), len(sizes_of(node[0]))
    if axis is None:
        return node[1]
    trailing = rank - node.axis(axis, rank) - len(sizes_of(node[1]))
    return op.reshape(node[1], [*sizes_of(node[1]), *[1] * trailing])


@converts(*_UNARY)
def _unary(node: Node) -> Expr:
    return _UNARY[node.op_type](node[0])


@converts(*_BINARY)
def _binary(node: Node) -> Expr:
    if node.op_type == "Mul" and not node.scope.model.dynamic_scales.isdisjoint(node.proto.input):
        return parameter(node, 0) * parameter(node, 1)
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


@converts("BitShift")
def _bit_shift(node: Node) -> Expr:
    is_left = node.choice("direction", "LEFT", "RIGHT") == "LEFT"
    return (op.left_shift if is_left else op.right_shift)(node[0], node[1])


@converts("BitCast")
def _bit_cast(node: Node) -> Expr:
    if node._narrow(0):
        raise node.error("types of fewer than 8 bits, and floats of 8, are not supported")
    source, target = dtype_of(node[0]), element_type(node.attribute("to"), "the result of BitCast")
    x = node.cast(node[0], "uint8" if source == "bool" else source)
    return node.cast(op.bitcast(x, "uint8" if target == "bool" else target), target)


@converts("Pow")
def _pow(node: Node) -> Expr:
    base, exponent = node[0], _right_operand(node)
    own, other = dtype_of(base), dtype_of(node[1])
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
    low, high = (
        node[index] if node.has(index) else node.attribute(name)
        for index, name in ((1, "min"), (2, "max"))
    )
    if low is None:
        return node[0] if high is None else op.minimum(node[0], high)
    return op.maximum(node[0], low) if high is None else op.clip(node[0], low, high)


def _cast(node: Node, target: str | NarrowType) -> Expr:
    saturate = bool(node.attribute("saturate", 1))
    rounding = node.choice("round_mode", "up", "down", "nearest")
    if not isinstance(target, str):
        return node[0] if node._narrow(0) == target else target.cast(node[0], saturate, rounding)
    return node[0] if dtype_of(node[0]) == target else node[0].astype(target)


@converts("Cast")
def _cast_to(node: Node) -> Expr:
    code = node.attribute("to")
    if isinstance(code, str):
        code = dict(onnx.TensorProto.DataType.items()).get(code, 0)
    return _cast(node, NARROW_TYPES.get(code) or element_type(code, "the result of Cast"))


@converts("CastLike")
def _cast_like(node: Node) -> Expr:
    return _cast(node, node._narrow(1) or dtype_of(node[1]))
