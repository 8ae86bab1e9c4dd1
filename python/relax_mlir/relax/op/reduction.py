"""Operators that combine the elements along axes. Without `axis`, all axes are reduced."""

from collections.abc import Sequence

from ...ir.arguments import FLOATS, DTypeLike, as_ints
from ..composites import composite
from ..expr import Expr, operator
from .arithmetic import add, maximum, sqrt, square, subtract
from .definition import dtype_of, narrowed, widened
from .layout import permute_dims

type Axes = int | Sequence[int] | None


def _reduce(op: str, x: Expr, axis: Axes, keepdims: bool) -> Expr:
    axes = None if axis is None else as_ints(axis, "axis")
    return operator(op, x, axis=axes, keepdims=bool(keepdims))


def sum(x: Expr, axis: Axes = None, keepdims: bool = False) -> Expr:
    return _reduce("sum", x, axis, keepdims)


def prod(x: Expr, axis: Axes = None, keepdims: bool = False) -> Expr:
    return _reduce("prod", x, axis, keepdims)


def mean(x: Expr, axis: Axes = None, keepdims: bool = False) -> Expr:
    return _reduce("mean", x, axis, keepdims)


def max(x: Expr, axis: Axes = None, keepdims: bool = False) -> Expr:
    return _reduce("max", x, axis, keepdims)


def min(x: Expr, axis: Axes = None, keepdims: bool = False) -> Expr:
    return _reduce("min", x, axis, keepdims)


def _variance(x: Expr, axis: Axes, keepdims: bool) -> Expr:
    """In the dtype that `x` is computed in."""
    wide = widened(x)
    deviation = subtract(wide, mean(wide, axis, keepdims=True))
    squares = mean(square(deviation), axis, keepdims)
    if dtype_of(x) not in FLOATS:
        return squares
    # Even a mean that is correctly rounded is far off, for data that vary little beside it.
    return maximum(squares - square(mean(deviation, axis, keepdims)), 0)


@composite
def variance(x: Expr, axis: Axes = None, keepdims: bool = False) -> Expr:
    return narrowed(_variance(x, axis, keepdims), x)


@composite
def std(x: Expr, axis: Axes = None, keepdims: bool = False) -> Expr:
    return narrowed(sqrt(_variance(x, axis, keepdims)), x)


def matmul(x1: Expr, x2: Expr, out_dtype: DTypeLike | None = None) -> Expr:
    """The matrix product, as NumPy's."""
    return operator("matmul", x1, x2, out_dtype=out_dtype)


def linear(
    data: Expr, weight: Expr, bias: Expr | None = None, out_dtype: DTypeLike | None = None
) -> Expr:
    """`data @ weight.T + bias`."""
    product = matmul(data, permute_dims(weight), out_dtype)
    return product if bias is None else add(product, bias)
