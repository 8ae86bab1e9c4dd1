"""Operators that make tensors."""

import math

from ...ir import prim_expr
from ...ir.arguments import DTypeLike, as_dtype, as_float, as_int
from ...ir.origin import located_error
from ...ir.prim_expr import PrimExpr, Size, as_size
from ...ir.sizes import simplify
from ...ir.struct_info import Shape, is_unknown_dtype
from ..expr import Expr, Operand, Var, const, deferred, operator, tensor_info
from .arithmetic import where
from .layout import ShapeOperand, as_shape_operand, broadcast_to, by_shape, reshape, shape_to_tensor


def size_as_tensor(size: Size) -> Expr:
    """An int64 tensor without axes."""
    size = simplify(size)
    return const(size, "int64") if isinstance(size, int) else reshape(shape_to_tensor([size]), [])


def iota(shape: ShapeOperand) -> Expr:
    """0, 1, 2 and so on in row-major order, as int64."""
    return operator("iota", as_shape_operand(shape))


def full(shape: ShapeOperand, fill_value: Operand | Size, dtype: DTypeLike | None = None) -> Expr:
    """`fill_value` is a number, a size, or a tensor without axes."""
    dtype = None if is_unknown_dtype(dtype) else dtype
    if isinstance(fill_value, PrimExpr):
        fill_value = size_as_tensor(fill_value)
    if not isinstance(fill_value, Expr):
        return broadcast_to(const(fill_value, dtype), shape)
    return broadcast_to(fill_value if dtype is None else fill_value.astype(dtype), shape)


def zeros(shape: ShapeOperand, dtype: DTypeLike = "float32") -> Expr:
    return full(shape, 0, dtype)


def ones(shape: ShapeOperand, dtype: DTypeLike = "float32") -> Expr:
    return full(shape, 1, dtype)


def full_like(x: Expr, fill_value: Operand | Size, dtype: DTypeLike | None = None) -> Expr:
    def expand(like: Var) -> Expr:
        own = tensor_info(like, "full_like").dtype
        return full(
            operator("shape_of", like), fill_value, own if is_unknown_dtype(dtype) else dtype
        )

    return deferred("full_like", [x], expand)


def zeros_like(x: Expr, dtype: DTypeLike | None = None) -> Expr:
    return full_like(x, 0, dtype)


def ones_like(x: Expr, dtype: DTypeLike | None = None) -> Expr:
    return full_like(x, 1, dtype)


def arange(
    start: Size | float,
    end: Size | float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
) -> Expr:
    """As NumPy's. Integer bounds may be sizes. By default it is int64, or float32 for floats."""
    start, end = (0, start) if end is None else (start, end)
    if as_float(step, "step") == 0:
        raise located_error("arange: the step must not be zero")
    if any(isinstance(bound, float) for bound in (start, end, step)):
        first, last = as_float(start, "start"), as_float(end, "end")
        if not math.isfinite(steps := (last - first) / step):
            raise located_error("arange: the bounds and the step must be finite")
        values = iota([max(math.ceil(steps), 0)]).astype("float64") * step + first
        return values.astype("float32" if dtype is None else dtype)

    low, high, stride = as_size(start, "start"), as_size(end, "end"), as_int(step, "step")
    span = high - low if stride > 0 else low - high
    values = iota([prim_expr.binary("max", (span + abs(stride) - 1) // abs(stride), 0)])
    if stride != 1:
        values = values * stride
    if low != 0:
        values = values + size_as_tensor(low)
    return values if dtype is None or as_dtype(dtype) == "int64" else values.astype(dtype)


def _triangle(op: str, x: Expr, k: Size | Expr) -> Expr:
    def expand(var: Var, shape: Shape) -> Expr:
        if len(shape) < 2:
            raise located_error(f"{op}: the operand needs two axes, but has {len(shape)}")
        offsets = iota([shape[-1]]) - iota([shape[-2], 1])
        diagonal = k if isinstance(k, Expr) else size_as_tensor(k)
        return where(offsets <= diagonal if op == "tril" else offsets >= diagonal, var, 0)

    return by_shape(op, x, expand)


def tril(x: Expr, k: Size | Expr = 0) -> Expr:
    """Zeroes what is above the `k`th diagonal of the last two axes."""
    return _triangle("tril", x, k)


def triu(x: Expr, k: Size | Expr = 0) -> Expr:
    """Zeroes what is below the `k`th diagonal of the last two axes."""
    return _triangle("triu", x, k)
