"""Operators that make tensors, or move their elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import te, tir
from ..ir.arguments import DTypeLike, as_int, as_ints
from ..ir.origin import located_error
from ..ir.prim_expr import PrimExpr, Size
from ..relax.op.layout import axis_of
from .elementwise import broadcast_indices
from .shapes import shape_from


def full(shape: Sequence[Size], dtype: DTypeLike, fill_value: Any) -> Any:
    value = fill_value() if isinstance(fill_value, te.Tensor) else fill_value
    element = value.astype(dtype) if isinstance(value, PrimExpr) else tir.const(value, dtype)
    return te.compute(shape, lambda *_: element, "T_full")


def full_like(x: te.Tensor, fill_value: Any) -> Any:
    return full(x.shape, x.dtype, fill_value)


def broadcast_to(data: te.Tensor, shape: Sequence[Size]) -> Any:
    sizes = shape_from("broadcast_to", data.shape, to=list(shape))
    return te.compute(
        sizes, lambda *at: data(*broadcast_indices(data.shape, at, sizes)), "T_broadcast_to"
    )


def transpose(a: te.Tensor, axes: Sequence[int] | None = None) -> Any:
    given = range(a.ndim - 1, -1, -1) if axes is None else as_ints(axes, "axes")
    shape = shape_from("permute_dims", a.shape, axes=tuple(given))
    order = [axis % a.ndim for axis in given]
    return te.compute(
        shape, lambda *at: a(*(at[order.index(i)] for i in range(a.ndim))), "T_transpose"
    )


def reshape(a: te.Tensor, newshape: Sequence[Size]) -> Any:
    shape = shape_from("reshape", a.shape, to=list(newshape))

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
    shape = shape_from("expand_dims", a.shape, axis=tuple(range(first, first + num_newaxis)))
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

    return te.compute(
        shape_from("squeeze", a.shape, axis=tuple(set(dropped))), element, "T_squeeze"
    )


def concatenate(a_tuple: Sequence[te.Tensor], axis: int = 0) -> Any:
    first, *rest = a_tuple
    shape = shape_from("concat", *(part.shape for part in a_tuple), axis=as_int(axis, "axis"))
    along = axis % first.ndim

    def element(*at: PrimExpr) -> PrimExpr:
        value, start = first(*at), first.shape[along]
        for part in rest:
            own = part(*at[:along], at[along] - start, *at[along + 1 :])
            value, start = te.if_then_else(at[along] < start, value, own), start + part.shape[along]
        return value

    return te.compute(shape, element, "T_concat")
