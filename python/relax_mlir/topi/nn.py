"""Operators of neural networks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import te, tir
from ..ir.arguments import DTypeLike, as_ints
from ..ir.origin import located_error
from ..ir.prim_expr import PrimExpr, Size
from . import elementwise, reduction
from .shapes import shape_from

__all__ = [
    "batch_matmul",
    "conv2d",
    "dense",
    "leaky_relu",
    "log_softmax",
    "matmul",
    "pad",
    "relu",
    "softmax",
]

type _Ints = int | Sequence[int]


def relu(x: te.Tensor) -> Any:
    return elementwise.elementwise("relu", lambda element: tir.max(element, 0), x)


def leaky_relu(x: te.Tensor, alpha: float) -> Any:
    return elementwise.elementwise("leaky_relu", lambda v: tir.Select(v > 0, v, v * alpha), x)


def softmax(x: te.Tensor, axis: int = -1) -> Any:
    powers = elementwise.exp(elementwise.subtract(x, reduction.max(x, axis, True)))
    return elementwise.divide(powers, reduction.sum(powers, axis, True))


def log_softmax(x: te.Tensor, axis: int = -1) -> Any:
    shifted = elementwise.subtract(x, reduction.max(x, axis, True))
    return elementwise.subtract(
        shifted, elementwise.log(reduction.sum(elementwise.exp(shifted), axis, True))
    )


def _widened(x: te.Tensor, dtype: DTypeLike | None) -> Any:
    return x if dtype in (None, "", x.dtype) else elementwise.cast(x, dtype or x.dtype)


def matmul(
    tensor_a: te.Tensor,
    tensor_b: te.Tensor,
    bias: te.Tensor | None = None,
    out_dtype: DTypeLike | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Any:
    a, b = _widened(tensor_a, out_dtype), _widened(tensor_b, out_dtype)
    product = reduction.matmul(a, b, transpose_a, transpose_b)
    return product if bias is None else elementwise.add(product, _widened(bias, out_dtype))


def dense(
    data: te.Tensor,
    weight: te.Tensor,
    bias: te.Tensor | None = None,
    out_dtype: DTypeLike | None = None,
) -> Any:
    """`data @ weight.T + bias`."""
    return matmul(data, weight, bias, out_dtype, transpose_b=True)


def batch_matmul(
    tensor_a: te.Tensor,
    tensor_b: te.Tensor,
    oshape: object = None,
    out_dtype: DTypeLike | None = None,
    transpose_a: bool = False,
    transpose_b: bool = True,
) -> Any:
    return matmul(tensor_a, tensor_b, None, out_dtype, transpose_a, transpose_b)


def pad(
    data: te.Tensor,
    pad_before: Sequence[Size],
    pad_after: Sequence[Size] | None = None,
    pad_value: Any = 0,
    name: str = "PadInput",
) -> Any:
    after = pad_before if pad_after is None else pad_after
    if not len(pad_before) == len(after) == data.ndim:
        raise located_error(f"pad: it needs a width before and after each of {data.ndim} axes")
    axes = list(zip(pad_before, data.shape, after, strict=True))

    def element(*at: PrimExpr) -> PrimExpr:
        indices = [index - first for index, (first, _, _) in zip(at, axes, strict=True)]
        pairs = zip(indices, axes, strict=True)
        inside = [
            (i >= 0) & (i < size) for i, (first, size, last) in pairs if (first, last) != (0, 0)
        ]
        return te.if_then_else(te.all(*inside), data(*indices), pad_value) if inside else data(*at)

    return te.compute([sum(axis) for axis in axes], element, name)


def conv2d(
    input: te.Tensor,
    filter: te.Tensor,
    strides: _Ints = 1,
    padding: _Ints = 0,
    dilation: _Ints = 1,
    data_layout: str = "NCHW",
    kernel_layout: str = "OIHW",
    out_dtype: DTypeLike | None = None,
) -> Any:
    """`padding` is one width, one for each axis, or top, left, bottom and right."""
    if (data_layout, kernel_layout or "OIHW", input.ndim, filter.ndim) != ("NCHW", "OIHW", 4, 4):
        raise located_error("conv2d: it needs an input in NCHW and a filter in OIHW")
    steps, gaps, widths = (as_ints(x, "a window") * 4 for x in (strides, dilation, padding))
    x = pad(_widened(input, out_dtype), [0, 0, *widths[:2]], [0, 0, *widths[2:4]], name="pad_temp")
    w = _widened(filter, out_dtype)
    c, p, q = (
        te.reduce_axis((0, size), name)
        for size, name in zip(w.shape[1:], ["rc", "ry", "rx"], strict=True)
    )
    window = {"strides": steps[:2], "padding": (0,) * 4, "dilation": gaps[:2]}
    shape = shape_from("conv", x.shape, w.shape, groups=1, **window)

    def element(n: PrimExpr, f: PrimExpr, i: PrimExpr, j: PrimExpr) -> Any:
        tap = x(n, c, i * steps[0] + p * gaps[0], j * steps[1] + q * gaps[1])
        return te.sum(tap * w(f, c, p, q), axis=[c, p, q])

    return te.compute(shape, element, "conv2d_nchw")
