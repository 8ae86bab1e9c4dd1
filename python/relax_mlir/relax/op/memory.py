"""A tensor's bytes as another tensor. Tensors are values, so nothing can tell that from a copy."""

import math
from typing import Any

import numpy as np

from ... import te, tir
from ...ir.arguments import DTypeLike, as_dtype
from ...ir.prim_expr import PrimExpr, Size, as_size
from ...ir.struct_info import PrimStructInfo, ShapeStructInfo, is_unknown_dtype
from ..calls import as_calls
from ..expr import Expr, Tuple, as_expr
from .definition import Steps, definition, dtype_of, sizes_of
from .layout import as_shape_operand, flatten, reshape, strided_slice

__all__ = ["ensure_zero_offset", "view"]


def _regrouped(x: te.Tensor, offset: Size, count: Size, dtype: str) -> Any:
    """Little-endian, as every target is."""
    old, new = np.dtype(x.dtype).itemsize, np.dtype(dtype).itemsize

    def element(i: PrimExpr) -> PrimExpr:
        word = tir.const(0, f"uint{8 * new}")
        for k in range(new):
            at = offset + i * new + k
            bits = x(at // old)
            bits = (
                bits.astype("uint8")
                if x.dtype == "bool"
                else tir.reinterpret(f"uint{8 * old}", bits)
            )
            word |= (bits >> at % old * 8).astype("uint8").astype(word.dtype) << 8 * k
        return word.astype(dtype) if dtype == "bool" else tir.reinterpret(dtype, word)

    return te.compute([count], element)


@definition
def _view(s: Steps, data: Expr, shape: Any, dtype: str | None, relative_byte_offset: Any) -> Expr:
    offset = relative_byte_offset
    if isinstance(shape, Expr):
        if not isinstance(shape.struct_info, ShapeStructInfo) or shape.struct_info.ndim < 0:
            raise s.error("the shape must be one, of a known rank")
        shape = shape.struct_info.sizes()
    if isinstance(offset, Expr):
        if (
            not isinstance(offset.struct_info, PrimStructInfo)
            or offset.struct_info.dtype != "int64"
        ):
            raise s.error("the offset must be an int64 scalar")
        [offset] = offset.struct_info.sizes() or s.name_sizes(s.as_operand(offset))
    sizes, dtype = sizes_of(data) if shape is None else shape, dtype or dtype_of(data)
    old, new, count = np.dtype(dtype_of(data)).itemsize, np.dtype(dtype).itemsize, math.prod(sizes)
    total, start = math.prod(sizes_of(data)) * old, as_size(offset, "the offset")
    s.check(0, start, "the offset must not be negative", at_most=True)
    s.check(start + count * new, total, "it reaches past the end of the data", at_most=True)
    if dtype != dtype_of(data) or start % old != 0:
        return reshape(s.te(lambda x: _regrouped(x, start, count, dtype), flatten(data)), sizes)
    if start != 0 or count * new != total:
        data = strided_slice(flatten(data), [0], [start // old], [start // old + count])
    return reshape(data, sizes)


def view(
    data: Expr,
    shape: Any = None,
    dtype: DTypeLike | None = None,
    relative_byte_offset: Size | Expr | None = None,
) -> Expr:
    """Consecutive bytes of a tensor, under another shape or dtype. What is left out stays."""
    shape, offset = (
        None if isinstance(x, Tuple) and not x.args else x for x in (shape, relative_byte_offset)
    )
    name = None if is_unknown_dtype(dtype) or isinstance(dtype, Tuple) else as_dtype(dtype)
    sizes = None if shape is None else as_shape_operand(shape)
    return _view(data, sizes, name, 0 if offset is None else offset)


def ensure_zero_offset(data: Expr) -> Expr:
    """The same tensor: none has an offset."""
    return as_expr(data)


as_calls(globals(), "relax.memory.")
