"""Operators on each element. Half-precision floats are computed in float32 and rounded once."""

import math
from collections.abc import Callable
from typing import Any

import torch

from ... import tir
from ...ir.arguments import FLOATS
from ...ir.prim_expr import PrimExpr
from ...relax import Expr, op
from ...relax.op.definition import Loops, dtype_of, sizes_of, working_dtype
from .call import Call, Value, converts
from .tensors import dtype_name


def _has_sign_bit(x: Expr) -> Expr:
    return op.bitcast(x.astype("float64"), "int64") < 0


def copy_sign(a: Expr, b: Expr) -> Expr:
    return op.where(_has_sign_bit(b), -op.abs(a), op.abs(a))


def _next_after(a: Expr, b: Expr) -> Expr:
    """Neighbours have consecutive bits."""
    integers = f"int{8 * getattr(torch, dtype_of(a)).itemsize}"
    is_zero = op.equal(a, 0)
    grows = op.logical_or(op.equal(a < b, a > 0), is_zero)
    bits = op.bitcast(op.abs(a), integers) + (grows.astype(integers) * 2 - 1)
    moved = copy_sign(op.bitcast(bits, dtype_of(a)), op.where(is_zero, b, a))
    return op.where(op.logical_or(a < b, a > b), moved, op.where(op.isnan(a), a, b))


def hypot(a: Expr, b: Expr) -> Expr:
    larger, smaller = (pick(op.abs(a), op.abs(b)) for pick in (op.maximum, op.minimum))
    scaled = larger * op.sqrt(1 + op.square(op.where(op.equal(larger, 0), 0, smaller / larger)))
    return op.where(op.logical_or(op.isinf(a), op.isinf(b)), math.inf, scaled)


_SAME_NAMES = (
    "acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_not bitwise_or bitwise_xor cos "
    "cosh erf exp expm1 log log1p logical_and logical_not logical_or logical_xor rsqrt sigmoid "
    "sin sinh sqrt tan tanh"
)
#: All their operands take the result's dtype.
_FUNCTIONS: dict[str, Callable[..., Expr]] = {
    **{name: getattr(op, name) for name in _SAME_NAMES.split()},
    **dict.fromkeys(["bitwise_left_shift", "__lshift__"], op.left_shift),
    **dict.fromkeys(["bitwise_right_shift", "__rshift__"], op.right_shift),
    "_neg_view": op.negative,
    "abs": op.abs,
    "angle": lambda x: op.where(x < 0, math.pi, op.where(op.isnan(x), x, 0)),
    "copysign": copy_sign,
    "exp2": lambda x: op.power(2, x),
    "floor_divide": op.floor_divide,
    "fmax": lambda a, b: op.where(op.not_equal(a, a), b, op.where(b > a, b, a)),
    "fmin": lambda a, b: op.where(op.not_equal(a, a), b, op.where(b < a, b, a)),
    "fmod": op.mod,
    "hardtanh": op.clip,
    "hypot": hypot,
    "log10": lambda x: op.log(x.astype("float64")) / math.log(10),
    "log2": lambda x: op.log(x.astype("float64")) / math.log(2),
    "logaddexp": op.log_add_exp,
    "neg": op.negative,
    "pow": op.power,
    "reciprocal": lambda x: 1 / x,
    "relu": op.nn.relu,
    "remainder": op.floor_mod,
    "silu": op.nn.silu,
}
#: Each with what it means for bools.
_WITH_BOOLS: dict[str, tuple[Callable[..., Expr], Callable[..., Expr]]] = {
    "maximum": (op.maximum, op.logical_or),
    "minimum": (op.minimum, op.logical_and),
    "mul": (op.multiply, op.logical_and),
    "sign": (lambda x: op.where(op.equal(x, x), op.sign(x), 0), lambda x: x),
}
_ROUNDINGS = {"ceil": op.ceil, "floor": op.floor, "round": op.round, "trunc": op.trunc}
_COMPARISONS = {
    "eq": op.equal,
    "ge": op.greater_equal,
    "gt": op.greater,
    "le": op.less_equal,
    "lt": op.less,
    "ne": op.not_equal,
}


def _operands(c: Call, *values: Value) -> list[Expr]:
    return [c.tensor(value, working_dtype(c.dtype)) for value in values]


@converts(*_FUNCTIONS)
def _function(c: Call, *values: Value) -> Expr:
    return _FUNCTIONS[c.name](*_operands(c, *values))


@converts(*_WITH_BOOLS)
def _function_of_bools(c: Call, *values: Value) -> Expr:
    return _WITH_BOOLS[c.name][c.dtype == "bool"](*_operands(c, *values))


@converts(*_ROUNDINGS)
def _round(c: Call, x: Expr) -> Expr:
    if decimals := c.option("decimals", 0):
        x, factor = _operands(c, x, 10.0**decimals)
        return op.round(x * factor) / factor
    return _ROUNDINGS[c.name](x) if c.dtype in FLOATS else x


@converts("add", "sub")
def _add(c: Call, first: Value, second: Value, alpha: Value | None = None) -> Expr:
    alpha = c.option("alpha", 1 if alpha is None else alpha)
    a, b = _operands(c, first, second)
    is_scaled = isinstance(alpha, Expr) or alpha != 1
    if c.dtype == "bool":
        return op.logical_or(a, op.logical_and(b, *_operands(c, alpha)))
    b = op.multiply(b, *_operands(c, alpha)) if is_scaled else b
    return a + b if c.name == "add" else a - b


@converts("fma", namespace="prims")
def _multiply_add(c: Call, *values: Value) -> Expr:
    a, b, addend = _operands(c, *values)
    return a * b + addend


@converts("div", "true_divide")
def _divide(c: Call, first: Value, second: Value) -> Expr:
    a, b = _operands(c, first, second)
    mode = c.option("rounding_mode")
    if mode == "floor":
        return a // b
    return op.trunc(a / b) if mode == "trunc" and c.dtype in FLOATS else a / b


def _stand_in(argument: Any) -> Any:
    """Something that PyTorch promotes as it does the argument, and that has no symbols."""
    value = argument.meta["val"] if isinstance(argument, torch.fx.Node) else argument
    if isinstance(value, torch.Tensor):
        return torch.empty([1] * min(value.ndim, 1), dtype=value.dtype)
    return {torch.SymInt: 1, torch.SymFloat: 1.0, torch.SymBool: True}.get(type(value), value)


@converts(*_COMPARISONS)
def _compare(c: Call, first: Value, second: Value) -> Expr:
    dtype = dtype_name(torch.result_type(*map(_stand_in, c.node.args)))
    return _COMPARISONS[c.name](c.tensor(first, dtype), c.tensor(second, dtype))


@converts("isnan", "isinf")
def _classify(c: Call, x: Expr) -> Expr:
    if dtype_of(x) not in FLOATS:
        return op.zeros(sizes_of(x), "bool")
    return op.isnan(x) if c.name == "isnan" else op.isinf(x)


@converts("signbit")
def _sign_bit(c: Call, x: Expr) -> Expr:
    return _has_sign_bit(x)


@converts("clamp")
def _clamp(c: Call, x: Expr, low: Value | None, high: Value | None) -> Expr:
    result: Expr = c.tensor(x, c.dtype)
    if low is not None and high is not None and c.dtype != "bool":
        return op.clip(result, c.tensor(low, c.dtype), c.tensor(high, c.dtype))
    for bound, name in ((low, "maximum"), (high, "minimum")):
        function = _WITH_BOOLS[name][c.dtype == "bool"]
        result = result if bound is None else function(result, c.tensor(bound, c.dtype))
    return result


@converts("where.self")
def _where(c: Call, condition: Expr, first: Value, second: Value) -> Expr:
    return op.where(c.cast(condition, "bool"), c.tensor(first, c.dtype), c.tensor(second, c.dtype))


@converts("nextafter")
def _neighbour(c: Call, *values: Expr) -> Expr:
    return _next_after(*(c.cast(value, c.dtype) for value in values))


@converts("frexp")
def _mantissa_and_exponent(c: Call, x: Expr) -> list[Expr]:
    x = c.cast(x, "float64")
    is_tiny = op.abs(x) < 2.0**-1000
    bits = op.bitcast(op.where(is_tiny, x * 2.0**64, x), "int64")
    exponent = op.bitwise_and(op.right_shift(bits, 52), 0x7FF) - 1022
    mantissa = op.bitcast(bits - exponent * 2**52, "float64")
    is_ordinary = op.logical_and(op.isfinite(x), op.not_equal(x, 0))
    exponent = op.where(is_tiny, exponent - 64, exponent)
    return [op.where(is_ordinary, mantissa, x), op.where(is_ordinary, exponent, 0)]


@converts("ldexp")
def _times_power_of_two(c: Call, x: Expr, exponent: Expr) -> Expr:
    return c.cast(x, "float64") * op.power(2, c.cast(exponent, "float64"))


def for_each_element(c: Call, body: Callable[..., PrimExpr], dtype: str, *values: Value) -> Expr:
    """`body(kernel, *numbers)` may have loops, and gives the result's element."""
    kernel, count = Loops(c), math.prod(c.shape)
    operands = [
        kernel.operand("operand", op.reshape(op.broadcast_to(c.tensor(x, dtype), c.shape), [count]))
        for x in values
    ]
    result = kernel.result("result", [count], dtype)
    with kernel.loop(count, parallel=True) as i:
        result[i] = body(kernel, *(kernel.let(operand[i]) for operand in operands))
    return op.reshape(kernel.run(), c.shape)


@converts("gcd", "lcm")
def _greatest_common_divisor(c: Call, *values: Expr) -> Expr:
    def euclid(kernel: Loops, *numbers: PrimExpr) -> PrimExpr:
        pair = kernel.alloc([2], "int64", "pair")
        pair[0], pair[1] = numbers
        # Fibonacci's numbers take longest, and the 93rd is out of range.
        with kernel.loop(93), kernel.if_(pair[1] != 0):
            rest = kernel.let(tir.truncmod(pair[0], pair[1]))
            pair[0] = pair[1]
            pair[1] = rest
        return abs(pair[0] if c.name == "gcd" else numbers[0] // pair[0] * numbers[1])

    return for_each_element(c, euclid, "int64", *values)


@converts("gelu")
def _gelu(c: Call, x: Expr) -> Expr:
    return op.nn.gelu(x) if c.option("approximate", "none") == "none" else op.nn.gelu_tanh(x)


@converts("leaky_relu")
def _leaky_relu(c: Call, x: Expr, slope: Value) -> Expr:
    x, factor = _operands(c, x, slope)
    if isinstance(slope, int | float):
        return op.nn.leakyrelu(x, slope)
    return op.nn.prelu(x, op.reshape(factor, [1]))


@converts("elu")
def _elu(c: Call, *values: Value) -> Expr:
    match values:
        case data, int() | float() as number, int() | float() as gain, int(1) | float(1):
            result = op.nn.elu(c.tensor(data, working_dtype(c.dtype)), number)
            return result if gain == 1 else result * gain
    x, alpha, scale, input_scale = _operands(c, *values)
    return op.where(x > 0, x, op.expm1(x * input_scale) * alpha) * scale


@converts("softplus")
def _softplus(c: Call, x: Expr, beta: float, threshold: float) -> Expr:
    return op.nn.softplus(x, beta, threshold)
