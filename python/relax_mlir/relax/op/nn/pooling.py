"""Pooling. With `ceil_mode` a last window may overhang, unless it would start in the padding."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from .... import te, tir
from ....ir.arguments import FLOATS
from ....ir.prim_expr import PrimExpr, Size
from ....ir.sizes import simplify
from ...expr import Expr, operator
from ..definition import (
    Steps,
    by_spatial_axes,
    definition,
    definition_named,
    dtype_of,
    expansion,
    narrowed,
    sizes_of,
    widened,
)
from ..reduction import mean
from .window import Ints, Sizes, Window, as_sizes, check_window, in_layout, per_axis


def _without_overhang(
    sizes: Sequence[Size], taps: tuple[int, ...], window: Window
) -> tuple[tuple[int, ...], Window]:
    """Shrinks a window that is longer than its axis, which models use to pool all of it."""
    kept, strides = list(taps), list(window.strides)
    for axis, (size, step) in enumerate(zip(sizes, window.dilation, strict=True)):
        length = size + window.before[axis] + window.after[axis]
        if (
            isinstance(length, int)
            and 0 < length <= (taps[axis] - 1) * step < length + strides[axis] - 1
        ):
            kept[axis], strides[axis] = -(-length // step), length + step
    return tuple(kept), dataclasses.replace(window, strides=tuple(strides))


def _pool(
    s: Steps, kind: str, data: Expr, size: Ints, window: Window, ceil_mode: bool, fill: Any = 0
) -> Expr:
    taps = per_axis(s, size, len(window.strides), "pool_size")
    if ceil_mode:
        taps, window = _without_overhang(sizes_of(data)[window.spatial], taps, window)
        steps = zip(window.after, window.strides, taps, window.dilation, strict=True)
        after = [tir.max(n, tir.min(n + stride - 1, (k - 1) * d)) for n, stride, k, d in steps]
        window = dataclasses.replace(window, after=tuple(map(simplify, after)))
    x, attributes = window.slid(data, fill)
    return s.emit(operator(kind, x, size=taps, **attributes))


@expansion
def max_pool(
    s: Steps,
    data: Expr,
    pool_size: Ints,
    strides: Ints = 1,
    padding: Sizes = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    channels_last: bool = False,
) -> Expr:
    """The maximum of each window, over any number of spatial axes."""
    window = Window.of(s, data, strides, padding, dilation, channels_last)
    return _pool(
        s, "max_pool", data, pool_size, window, ceil_mode, tir.min_value(dtype_of(data)).value
    )


@expansion
def sum_pool(
    s: Steps,
    data: Expr,
    pool_size: Ints,
    strides: Ints = 1,
    padding: Sizes = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    channels_last: bool = False,
) -> Expr:
    """The sum of each window, over any number of spatial axes."""
    window = Window.of(s, data, strides, padding, dilation, channels_last)
    return _pool(s, "sum_pool", data, pool_size, window, ceil_mode)


@definition_named(by_spatial_axes("avg_pool{}d"))
def avg_pool(
    s: Steps,
    data: Expr,
    pool_size: Ints,
    strides: Ints = 1,
    padding: Sizes = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    channels_last: bool = False,
) -> Expr:
    """The mean of each window, over any number of spatial axes. An overhang is never counted."""
    window = Window.of(s, data, strides, padding, dilation, channels_last)
    taps = per_axis(s, pool_size, len(window.strides), "pool_size")
    x = s.emit(widened(data) if dtype_of(data) in FLOATS else data.astype("int64"))
    totals = _pool(s, "sum_pool", x, taps, window, ceil_mode)
    has_margins = any(margin != 0 for margin in (*window.before, *window.after))
    if not ceil_mode and (count_include_pad or not has_margins):
        return s.cast(totals / math.prod(taps), dtype_of(data))

    def counted(axis: int, index: PrimExpr) -> PrimExpr:
        low, high = window.before[axis], window.before[axis] + sizes_of(x)[window.spatial][axis]
        if count_include_pad:
            low, high = 0, high + window.after[axis]
        start, step = index * window.strides[axis], window.dilation[axis]
        first = tir.max(tir.ceildiv(low - start, step), 0)
        return tir.max(tir.min(tir.ceildiv(high - start, step), taps[axis]) - first, 0)

    def counts() -> Any:
        def element(*at: PrimExpr) -> PrimExpr:
            factors = [counted(axis, at[axis]) for axis in range(len(taps))]
            return functools.reduce(PrimExpr.__mul__, factors).astype(dtype_of(x))

        return te.compute([*sizes_of(totals)[window.spatial], *[1] * channels_last], element)

    return s.cast(totals / s.te(counts), dtype_of(data))


@definition
def max_pool_indices(
    s: Steps,
    data: Expr,
    maxima: Expr,
    pool_size: Ints,
    strides: Ints = 1,
    padding: Sizes = 0,
    dilation: Ints = 1,
    channels_last: bool = False,
) -> Expr:
    """Where each result of `max_pool` first occurs in its window, as a position in its channel."""
    window = Window.of(s, data, strides, padding, dilation, channels_last)
    sizes = per_axis(s, pool_size, len(window.strides), "pool_size")

    def compute(x: te.Tensor, peaks: te.Tensor) -> Any:
        def element(*at: PrimExpr) -> Any:
            taps = [te.reduce_axis((0, size), "k") for size in sizes]
            source, inside, flat = list(at), [], tir.const(0)
            for k, axis in enumerate(range(2 - channels_last, len(at) - channels_last)):
                start = at[axis] * window.strides[k] - window.before[k]
                source[axis] = start + taps[k] * window.dilation[k]
                inside += [source[axis] >= 0, source[axis] < x.shape[axis]]
                flat = flat * x.shape[axis] + source[axis]
            value = x(*source)
            hit = (value == peaks(*at)) | tir.isnan(value)
            return te.min(flat, axis=taps, where=te.if_then_else(te.all(*inside), hit, False))

        return te.compute(peaks.shape, element)

    return s.te(compute, data, maxima)


def _adapt_axis(s: Steps, data: Expr, axis: int, count: Size) -> Expr:
    size = sizes_of(data)[axis]

    def compute(x: te.Tensor) -> Any:
        def element(*at: PrimExpr) -> Any:
            start, end = at[axis] * size // count, tir.ceildiv((at[axis] + 1) * size, count)
            k = te.reduce_axis((0, size // tir.max(count, 1) + 2), "k")
            term = x(*at[:axis], start + k, *at[axis + 1 :])
            return te.sum(term, axis=k, where=start + k < end) / (end - start).astype(x.dtype)

        return te.compute([*x.shape[:axis], count, *x.shape[axis + 1 :]], element)

    return s.te(compute, data)


@definition_named(by_spatial_axes("adaptive_avg_pool{}d"))
def adaptive_avg_pool(
    s: Steps, data: Expr, output_size: Sizes | None = None, channels_last: bool = False
) -> Expr:
    """Means over windows that are as equal as a result of this spatial size allows."""
    spatial = Window.of(s, s.floats(data), 1, 0, 1, channels_last).spatial
    axes = range(len(sizes_of(data)))[spatial]
    counts = as_sizes(sizes_of(data)[spatial] if output_size is None else output_size, "the size")
    if len(counts) not in (1, len(axes)):
        raise s.error(f"output_size needs 1 or {len(axes)} sizes, not {len(counts)}")
    if all(count == 1 for count in counts):
        return mean(data, axes, keepdims=True)
    x: Expr = s.emit(widened(data))
    for axis, count in zip(axes, counts * len(axes), strict=False):
        x = x if count == sizes_of(x)[axis] else _adapt_axis(s, x, axis, count)
    return narrowed(x, data)


def _pooling(kind: str, count: int) -> Callable[..., Expr]:
    def call(
        data: Expr,
        pool_size: Ints = 1,
        strides: Ints = 1,
        padding: Sizes = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        count_include_pad: bool = False,
        layout: str = "NC" + "DHW"[-count:],
        out_layout: str | None = None,
    ) -> Expr:
        """`padding` is one margin, one for each axis, or all those before and then all after."""
        steps = {"pool_size": pool_size, "strides": strides, "dilation": dilation}
        check_window(call.__name__, count, padding, 1, **steps)
        geometry = pool_size, strides, padding, dilation, ceil_mode

        def run(x: Expr, channels_last: bool) -> Expr:
            if kind == "max":
                return max_pool(x, *geometry, channels_last)
            return avg_pool(x, *geometry, count_include_pad, channels_last)

        return in_layout(count, data, layout, out_layout, run)

    call.__name__ = call.__qualname__ = f"{kind}_pool{count}d"
    return call


def _adaptive_pooling(count: int) -> Callable[..., Expr]:
    def call(
        data: Expr,
        output_size: Sizes | None = None,
        layout: str = "NC" + "DHW"[-count:],
        out_layout: str | None = None,
    ) -> Expr:
        """Means over windows that are as equal as a result of this spatial size allows."""
        return in_layout(
            count, data, layout, out_layout, lambda x, last: adaptive_avg_pool(x, output_size, last)
        )

    call.__name__ = call.__qualname__ = f"adaptive_avg_pool{count}d"
    return call


max_pool1d, max_pool2d, max_pool3d = (_pooling("max", count) for count in (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = (_pooling("avg", count) for count in (1, 2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_pooling, (1, 2, 3))
