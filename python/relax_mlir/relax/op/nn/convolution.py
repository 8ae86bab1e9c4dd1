"""Convolution, and its transpose."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from .... import te
from ....ir.arguments import DTypeLike, as_int
from ....ir.prim_expr import PrimExpr, Size
from ...expr import Expr, as_expr, operator
from ..definition import (
    Steps,
    by_spatial_axes,
    definition_named,
    dtype_of,
    expansion,
    sizes_of,
    working_dtype,
)
from ..layout import permute_dims, reshape
from ..reduction import matmul
from ..search import moved
from .window import Ints, Sizes, Window, in_layout, per_axis, relaid


@expansion
def conv(
    s: Steps,
    data: Expr,
    weight: Expr,
    strides: Ints = 1,
    padding: Sizes = 0,
    dilation: Ints = 1,
    groups: int = 1,
    channels_last: bool = False,
    out_dtype: DTypeLike | None = None,
) -> Expr:
    """Over any number of spatial axes, with a weight `[out, in / groups, spatial...]`."""
    x, attributes = Window.of(s, data, strides, padding, dilation, channels_last).slid(data, 0)
    return operator(
        "conv", x, weight, groups=as_int(groups, "groups"), out_dtype=out_dtype, **attributes
    )


def overlap_add(s: Steps, patches: Expr, sizes: Sequence[Size], window: Window) -> Expr:
    """Sums `[batch, channels, taps..., positions...]` into the image of `sizes` that they cover."""
    count = len(sizes)

    def compute(x: te.Tensor) -> Any:
        def element(n: PrimExpr, c: PrimExpr, *at: PrimExpr) -> Any:
            taps = [te.reduce_axis((0, size), "k") for size in x.shape[2 : 2 + count]]
            positions, covers = [], []
            for axis, (tap, stride) in enumerate(zip(taps, window.strides, strict=True)):
                start = at[axis] + window.before[axis] - tap * window.dilation[axis]
                positions.append(start // stride)
                covers += [positions[-1] >= 0, positions[-1] < x.shape[2 + count + axis]]
                covers += [start % stride == 0] * (stride > 1)
            return te.sum(x(n, c, *taps, *positions), axis=taps, where=te.all(*covers))

        return te.compute([*x.shape[:2], *sizes], element)

    return s.te(compute, patches)


@definition_named(by_spatial_axes("conv{}d_transpose"))
def conv_transpose(
    s: Steps,
    data: Expr,
    weight: Expr,
    strides: Ints = 1,
    padding: Sizes = 0,
    output_padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
    channels_last: bool = False,
) -> Expr:
    """Over any number of spatial axes, with a weight `[in, out / groups, spatial...]`."""
    window = Window.of(s, data, strides, padding, dilation, channels_last)
    rank, [groups] = len(sizes_of(data)), per_axis(s, groups, 1, "groups")
    x = s.emit(permute_dims(data, moved(rank, rank - 1, 1))) if channels_last else data
    batch, channels, *positions = sizes_of(x)
    inputs, outputs, *taps = s.ranked(weight, rank, "the weight")
    s.check(channels, inputs, f"the input has {channels} channels, but the weight takes {inputs}")
    s.check(inputs // groups * groups, inputs, f"the channels do not divide into {groups} groups")
    extras = per_axis(s, output_padding, rank - 2, "output_padding", least=0)
    sizes = [
        (positions[k] - 1) * window.strides[k]
        + (taps[k] - 1) * window.dilation[k]
        + (1 + extras[k] - window.before[k] - window.after[k])
        for k in range(rank - 2)
    ]
    for size in sizes:
        s.check(0, size, "the padding exceeds the result", at_most=True)

    # One product gives each input position's patch, and multiplies no inserted zeros.
    filters = reshape(weight, [groups, inputs // groups, outputs * math.prod(taps)])
    grouped = reshape(x, [batch, groups, inputs // groups, math.prod(positions)])
    products = matmul(permute_dims(filters, [0, 2, 1]), grouped, working_dtype(dtype_of(x)))
    patches = reshape(products, [batch, groups * outputs, *taps, *positions])
    result = s.cast(overlap_add(s, patches, sizes, window), dtype_of(x))
    return permute_dims(result, moved(rank, 1, rank - 1)) if channels_last else result


def _operands(data: Expr, weight: Expr, dtype: DTypeLike | None) -> list[Expr]:
    return [x if dtype is None else as_expr(x).astype(dtype) for x in (data, weight)]


def _convolution(count: int) -> Callable[..., Expr]:
    spatial = "DHW"[-count:]

    def call(
        data: Expr,
        weight: Expr,
        strides: Ints = 1,
        padding: Sizes = 0,
        dilation: Ints = 1,
        groups: int = 1,
        data_layout: str = f"NC{spatial}",
        kernel_layout: str = f"OI{spatial}",
        out_layout: str | None = None,
        out_dtype: DTypeLike | None = None,
    ) -> Expr:
        """`padding` is one margin, one for each axis, or all those before and then all after."""
        data, weight = _operands(data, relaid(weight, kernel_layout, f"OI{spatial}"), out_dtype)

        def run(x: Expr, channels_last: bool) -> Expr:
            return conv(x, weight, strides, padding, dilation, groups, channels_last)

        return in_layout(count, data, data_layout, out_layout, run)

    call.__name__ = call.__qualname__ = f"conv{count}d"
    return call


def _transposed_convolution(count: int) -> Callable[..., Expr]:
    spatial = "DHW"[-count:]

    def call(
        data: Expr,
        weight: Expr,
        strides: Ints = 1,
        padding: Sizes = 0,
        output_padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        data_layout: str = f"NC{spatial}",
        kernel_layout: str = f"IO{spatial}",
        out_layout: str | None = None,
        out_dtype: DTypeLike | None = None,
    ) -> Expr:
        """The gradient of a convolution with respect to its input."""
        data, weight = _operands(data, relaid(weight, kernel_layout, f"IO{spatial}"), out_dtype)
        geometry = strides, padding, output_padding, dilation

        def run(x: Expr, channels_last: bool) -> Expr:
            return conv_transpose(x, weight, *geometry, groups, channels_last)

        return in_layout(count, data, data_layout, out_layout, run)

    call.__name__ = call.__qualname__ = f"conv{count}d_transpose"
    return call


conv1d, conv2d, conv3d = map(_convolution, (1, 2, 3))
conv1d_transpose, conv2d_transpose, conv3d_transpose = map(_transposed_convolution, (1, 2, 3))
