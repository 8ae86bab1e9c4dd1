"""Operators that make tensors, or move their elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .. import te, tir
from ..ir.arguments import DTypeLike, as_ints
from ..ir.origin import located_error
from ..ir.prim_expr import PrimExpr, Size
from ..ir.sizes import decide
from ..ir.struct_info import Shape
from ..relax.op.layout import axis_of
from .elementwise import broadcast_indices


def full(shape: Sequence[Size], dtype: DTypeLike, fill_value: Any) -> Any:
    value = fill_value() if isinstance(fill_value, te.Tensor) else fill_value
    element = value.astype(dtype) if isinstance(value, PrimExpr) else tir.const(value, dtype)
    return te.compute(shape, lambda *_: element, "T_full")


def full_like(x: te.Tensor, fill_value: Any) -> Any:
    return full(x.shape, x.dtype, fill_value)


def broadcast_to(data: te.Tensor, shape: Sequence[Size]) -> Any:
    sizes = list(shape)
    return te.compute(
        sizes, lambda *at: data(*broadcast_indices(data.shape, at, sizes)), "T_broadcast_to"
    )


def transpose(a: te.Tensor, axes: Sequence[int] | None = None) -> Any:
    given = range(a.ndim - 1, -1, -1) if axes is None else as_ints(axes, "axes")
    order = [axis_of(axis, a.ndim, "transpose") for axis in given]
    if sorted(order) != list(range(a.ndim)):
        raise located_error(f"transpose: {order} is not an order of {a.ndim} axes")
    shape = [a.shape[axis] for axis in order]
    return te.compute(
        shape, lambda *at: a(*(at[order.index(i)] for i in range(a.ndim))), "T_transpose"
    )


def reshape(a: te.Tensor, newshape: Sequence[Size]) -> Any:
    shape = list(newshape)
    if decide(math.prod(shape), math.prod(a.shape)) is False:
        raise located_error(
            f"reshape: {a.shape} and {Shape(shape)} differ in their number of elements"
        )

    def element(*at: PrimExpr) -> PrimExpr:
        flat: Any = 0
        for index, size in zip(at, shape, strict=True):
            flat = flat * size + index
        indices: list[Any] = []
        for size in reversed(a.shape[1:]):
            indices.insert(0, flat % size)
            flat = flat // size
        return a(*[flat, *indices][: a.ndim])

    return te.compute(shape, element, "T_reshape")


def expand_dims(a: te.Tensor, axis: int, num_newaxis: int = 1) -> Any:
    first = axis_of(axis, a.ndim + 1, "expand_dims")
    shape = [*a.shape[:first], *[1] * num_newaxis, *a.shape[first:]]
    return te.compute(
        shape, lambda *at: a(*at[:first], *at[first + num_newaxis :]), "T_expand_dims"
    )


def squeeze(a: te.Tensor, axis: int | Sequence[int] | None = None) -> Any:
    ones = [position for position, size in enumerate(a.shape) if size == 1]
    dropped = (
        ones if axis is None else [axis_of(x, a.ndim, "squeeze") for x in as_ints(axis, "axis")]
    )
    if not set(dropped) <= set(ones):
        raise located_error(f"squeeze: an axis of {a.shape} is not of size 1")
    kept = [position for position in range(a.ndim) if position not in dropped]

    def element(*at: PrimExpr) -> PrimExpr:
        return a(*(at[kept.index(i)] if i in kept else 0 for i in range(a.ndim)))

    return te.compute([a.shape[position] for position in kept], element, "T_squeeze")


def concatenate(a_tuple: Sequence[te.Tensor], axis: int = 0) -> Any:
    first, *rest = a_tuple
    along = axis_of(axis, first.ndim, "concatenate")
    shape = list(first.shape)
    shape[along] = sum(part.shape[along] for part in a_tuple)

    def element(*at: PrimExpr) -> PrimExpr:
        value, start = first(*at), first.shape[along]
        for part in rest:
            own = part(*at[:along], at[along] - start, *at[along + 1 :])
            value, start = te.if_then_else(at[along] < start, value, own), start + part.shape[along]
        return value

    return te.compute(shape, element, "T_concat")
