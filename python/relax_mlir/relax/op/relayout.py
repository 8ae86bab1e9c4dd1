"""Operators that undo a broadcast, or that put the elements in another layout."""

import math
from collections.abc import Callable
from typing import Any

from ... import te, tir
from ...ir.prim_expr import PrimExpr, Size
from ...ir.sizes import decide
from ...ir.struct_info import ShapeStructInfo
from ...tir.index_map import IndexMap
from ..expr import Expr
from . import reduction
from .definition import Loops, Steps, definition, dtype_of, expansion, sizes_of
from .layout import ShapeOperand, as_shape_operand, reshape, shape_of


def _collapse_axis(s: Steps, x: Expr, axis: int, size: Size) -> Expr:
    """Only run time shows whether the axis was stretched: it has one term to sum, or all."""
    whole = sizes_of(x)[axis]
    s.check(
        tir.min(tir.max(size - whole, whole - size), tir.max(size - 1, 1 - size)),
        0,
        f"axis {axis} cannot be summed from {whole} to {size}",
    )

    def compute(y: te.Tensor) -> Any:
        def element(*at: PrimExpr) -> Any:
            k = te.reduce_axis((0, whole - size + 1), "k")
            return te.sum(y(*at[:axis], at[axis] + k, *at[axis + 1 :]), axis=k)

        return te.compute([*y.shape[:axis], size, *y.shape[axis + 1 :]], element)

    return s.te(compute, x)


@definition
def _collapse_sum_to(s: Steps, data: Expr, shape: Expr) -> Expr:
    if not isinstance(shape.struct_info, ShapeStructInfo) or shape.struct_info.ndim < 0:
        raise s.error("the target must be a shape of known rank")
    sizes: list[Any] = list(shape.struct_info.sizes())
    given = s.ranked(data, len(sizes), "the data", or_more=True)
    padded = [1] * (len(given) - len(sizes)) + sizes
    changed = [axis for axis, size in enumerate(padded) if not decide(size, given[axis])]
    x: Expr = data
    if summed := [axis for axis in changed if padded[axis] == 1]:
        x = s.emit(reduction.sum(x, summed, keepdims=True))
    for axis in (axis for axis in changed if axis not in summed):
        x = _collapse_axis(s, x, axis, padded[axis])
    return reshape(x, shape)


def collapse_sum_to(data: Expr, shape: ShapeOperand) -> Expr:
    """Sums over the axes along which `shape` would broadcast to that of the data."""
    return _collapse_sum_to(data, as_shape_operand(shape))


def collapse_sum_like(data: Expr, collapse_target: Expr) -> Expr:
    return collapse_sum_to(data, shape_of(collapse_target))


@expansion
def layout_transform(
    s: Steps, x: Expr, index_map: Callable[..., Any] | IndexMap, pad_value: Any = None
) -> Expr:
    """Puts each element where the function of its indices says. The rest is `pad_value`, or 0."""
    sizes, dtype = sizes_of(x), dtype_of(x)
    mapping = IndexMap.from_func(index_map, len(sizes))
    shape = mapping.map_shape(sizes)
    if not mapping.is_injective(sizes):
        raise s.error("the index map must evidently keep the elements apart")
    if isinstance(pad_value, Expr):
        pad_value = s.as_operand(pad_value)
        if dtype_of(pad_value) != dtype or sizes_of(pad_value):
            raise s.error(f"pad_value must be a scalar of {dtype}")
    kernel = Loops(s)
    source = kernel.operand("source", x)
    fill = kernel.operand("fill", pad_value)[()] if isinstance(pad_value, Expr) else pad_value or 0
    result = kernel.result("result", shape, dtype)
    if not decide(math.prod(shape), math.prod(sizes)):
        with kernel.block(*shape) as at:
            result[at] = fill
    with kernel.block(*sizes) as at:
        result[*mapping.map_indices(at)] = source[at]
    return kernel.run()
