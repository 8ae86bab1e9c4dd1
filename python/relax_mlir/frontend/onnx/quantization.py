"""Quantized operators. Products of 8-bit integers are summed exactly, in 32 bits."""

import math
from collections.abc import Callable

from ...ir.arguments import INTEGERS
from ...relax import Constant, Expr, Var, const, op
from ...relax.op.definition import dtype_of, sizes_of
from ...relax.op.quantization import along_axis
from .narrow import NARROW_TYPES, Integer
from .node import Node, converts
from .packing import blocks_of, dequantize_blocks
from .tensors import element_type
from .windows import convolve, per_filter


def _stated_dtype(node: Node, name: str, default: str) -> str:
    code = node.attribute(name, 0)
    return element_type(code, name) if code else default


def parameter(node: Node, index: int) -> Var:
    """A scale or a zero point. As a weight it stays out of kernels, which layers then share."""
    value = node.constant(index)
    if value is None or value.size != 1 or not value.any():
        return node[index]
    return node.emit(Constant(value, node.proto.input[index]))


def _has_zero_point(node: Node, index: int) -> bool:
    """No pass sees a weight's elements, so zeros for each channel would all be subtracted."""
    return node.has(index) and ((value := node.constant(index)) is None or bool(value.any()))


def _axis(node: Node) -> int:
    axis: int = node.attribute("axis", 1)
    return 0 if len(sizes_of(node[0])) == 1 else axis


def _blocking(node: Node) -> tuple[int, int] | None:
    """The axis and the size of the blocks, if there are any."""
    if (block := node.attribute("block_size", 0)) <= 0:
        return None
    axis = node.axis(_axis(node), len(sizes_of(node[0])))
    for index, what in ((1, "the scale"), (2, "the zero point")):
        if node.has(index):
            node.check_shape(node[index], blocks_of(sizes_of(node[0]), axis, block), what)
    return axis, block


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear")
def _quantize(node: Node) -> Expr:
    x, axis, saturate = node[0], _axis(node), bool(node.attribute("saturate", 1))
    own = "float64" if dtype_of(node[1]) in INTEGERS else dtype_of(node[1])
    scale: Expr = node.cast(parameter(node, 1), _stated_dtype(node, "precision", own))
    zero: Expr = parameter(node, 2) if node.has(2) else node.emit(const(0))
    if blocking := _blocking(node):
        axis, block = blocking
        owners = op.arange(sizes_of(x)[axis]) // block
        scale = node.emit(op.take(scale, owners, axis))
        zero = node.emit(op.take(zero, owners, axis)) if node.has(2) else zero
    narrow = NARROW_TYPES.get(node.attribute("output_dtype")) or node._narrow(2)
    if isinstance(narrow, Integer):
        return narrow.saturated(op.quantize(x, scale, zero, axis, narrow.holder))
    if narrow:
        steps = node.cast(x, dtype_of(scale)) / along_axis(node, scale, x, axis)
        shift = along_axis(node, zero, x, axis).astype("float32")
        return narrow.cast(node.emit(steps.astype("float32") + shift), saturate, "nearest")
    target = _stated_dtype(node, "output_dtype", dtype_of(zero) if node.has(2) else "uint8")
    return op.quantize(x, scale, zero, axis, target)


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def _dequantize(node: Node) -> Expr:
    target, axis = _stated_dtype(node, "output_dtype", dtype_of(node[1])), _axis(node)
    if not (blocking := _blocking(node)):
        zero = parameter(node, 2) if _has_zero_point(node, 2) else const(0)
        return op.dequantize(node[0], parameter(node, 1), zero, axis, target)
    zeros = node[2] if node.has(2) else 0
    return node.cast(dequantize_blocks(node, node[0], node[1], zeros, *blocking), target)


@converts("DynamicQuantizeLinear")
def _dynamic_quantize(node: Node) -> list[Expr]:
    low, high = node.emit(op.minimum(op.min(node[0]), 0)), node.emit(op.maximum(op.max(node[0]), 0))
    scale = node.emit(op.where(op.equal(high, low), 1, (high - low) / 255))
    zero = node.emit(op.round(-low / scale).astype("uint8"))
    node.scope.model.dynamic_scales.update(node.output_names[1:2])
    return [op.quantize(node[0], scale, zero, out_dtype="uint8"), scale, zero]


def _factor_dtype(node: Node, weight: int) -> str:
    # Differences of bytes fit in 16 bits, of which processors multiply two pairs at once.
    are_bytes = {dtype_of(node[index]) for index in (0, weight)} <= {"int8", "uint8"}
    return "int16" if are_bytes else "int32"


def _centered(node: Node, index: int, zero: int, align: Callable[[Expr], Expr], dtype: str) -> Expr:
    x = node.cast(node.indices(node[index]), dtype)
    return x - align(parameter(node, zero)).astype(dtype) if _has_zero_point(node, zero) else x


def _integer_product(node: Node, x_zero: int, weight: int, weight_zero: int) -> Expr:
    dtype = _factor_dtype(node, weight)
    x = _centered(node, 0, x_zero, _per_row, dtype)
    return op.matmul(x, _centered(node, weight, weight_zero, _single, dtype), "int32")


def _per_row(parameter: Expr) -> Expr:
    sizes = sizes_of(parameter)
    return (
        op.reshape(parameter, [*sizes, 1])
        if len(sizes) == 1 and sizes != [1]
        else _single(parameter)
    )


def _single(parameter: Expr) -> Expr:
    return op.reshape(parameter, []) if sizes_of(parameter) == [1] else parameter


def _requantized(node: Node, sums: Expr, first: Expr, second: Expr) -> Expr:
    """The two scales are those of the factors; inputs 6 and 7 describe the result."""
    a, b, scale = (x.astype("float32") for x in (first, second, _per_row(parameter(node, 6))))
    steps = op.round(sums.astype("float32") * (a * b / scale))
    return (steps + _per_row(parameter(node, 7)).astype("float32")).astype(dtype_of(node[7]))


@converts("MatMulInteger")
def _matmul_integer(node: Node) -> Expr:
    return _integer_product(node, 2, 1, 3)


@converts("QLinearMatMul")
def _qlinear_matmul(node: Node) -> Expr:
    sums = _integer_product(node, 2, 3, 5)
    return _requantized(node, sums, _per_row(parameter(node, 1)), _single(parameter(node, 4)))


def _is_better_in_floats(node: Node, weight: int) -> bool:
    """An odd number of channels, as in a depthwise or a first layer, does not make pairs.

    A sum this short is exact in float32. Winograd's form, which is not, needs more channels.
    """
    _, channels, *taps = node.ranked(node[weight], 3, "the weight", or_more=True)
    terms = channels * math.prod(taps)
    return isinstance(terms, int) and channels % 2 == 1 and terms * 255**2 < 2**24


def _integer_convolution(node: Node, x_zero: int, weight: int, weight_zero: int) -> Expr:
    dtype = _factor_dtype(node, weight)
    if in_floats := dtype == "int16" and _is_better_in_floats(node, weight):
        dtype = "float32"
    x = _centered(node, 0, x_zero, lambda p: op.reshape(p, []), dtype)
    filters = _centered(
        node, weight, weight_zero, lambda p: op.expand_dims(per_filter(node, p), -1), dtype
    )
    return (
        convolve(node, x, filters).astype("int32")
        if in_floats
        else convolve(node, x, filters, "int32")
    )


@converts("ConvInteger")
def _conv_integer(node: Node) -> Expr:
    return _integer_convolution(node, 2, 1, 3)


@converts("QLinearConv")
def _qlinear_conv(node: Node) -> Expr:
    sums = _integer_convolution(node, 2, 3, 5)
    sums = sums + per_filter(node, node[8]) if node.has(8) else sums
    scale = op.reshape(parameter(node, 1), [])
    return _requantized(node, sums, scale, per_filter(node, parameter(node, 4)))
