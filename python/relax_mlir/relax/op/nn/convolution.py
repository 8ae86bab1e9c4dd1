"""Convolution, and its transpose."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from .... import te, tir
from ....ir.arguments import DTypeLike, as_int
from ....ir.prim_expr import PrimExpr, Size
from ....ir.struct_info import is_unknown_dtype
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
from ..indexing import flip
from ..layout import permute_dims, reshape
from ..search import moved
from .window import Ints, Sizes, Window, check_window, in_layout, per_axis, relaid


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


def _sum_of_overlaps(
    at: Sequence[PrimExpr],
    taps: Sequence[Size],
    positions: Sequence[Size],
    window: Window,
    read: Callable[[list[PrimExpr], list[PrimExpr]], PrimExpr],
) -> Any:
    """Of `read(taps, position)`, over the windows that cover a pixel."""
    steps, own, position, covers = [], [], [], []
    for axis, (stride, step) in enumerate(zip(window.strides, window.dilation, strict=True)):
        padded = at[axis] + window.before[axis]
        # Without dilation, just every so-manyth tap reaches a pixel.
        skip = stride if step == 1 else 1
        steps.append(te.reduce_axis((0, (taps[axis] + skip - 1) // skip), "k"))
        own.append(tap := padded % skip + steps[-1] * skip)
        position.append((padded - tap * step) // stride)
        covers += [tap < taps[axis], position[-1] >= 0, position[-1] < positions[axis]]
        covers += [(padded - tap * step) % stride == 0] * (step > 1)
    return te.sum(read(own, position), axis=steps, where=te.all(*covers))


def overlap_add(s: Steps, patches: Expr, sizes: Sequence[Size], window: Window) -> Expr:
    """Sums `[batch, channels, taps..., positions...]` into the image of `sizes` that they cover."""

    def compute(x: te.Tensor) -> Any:
        taps, positions = x.shape[2 : 2 + len(sizes)], x.shape[2 + len(sizes) :]

        def element(n: PrimExpr, c: PrimExpr, *at: PrimExpr) -> Any:
            return _sum_of_overlaps(at, taps, positions, window, lambda k, p: x(n, c, *k, *p))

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
    x = data if channels_last else s.emit(permute_dims(data, moved(rank, 1, rank - 1)))
    _, *positions, channels = sizes_of(x)
    inputs, _, *taps = s.ranked(weight, rank, "the weight")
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

    reaches = [(k - 1) * d for k, d in zip(taps, window.dilation, strict=True)]
    full = [reach - margin for reach, margin in zip(reaches, window.before, strict=True)]
    full += [r - m + e for r, m, e in zip(reaches, window.after, extras, strict=True)]
    if set(window.strides) == {1} and all(isinstance(n, int) and n >= 0 for n in full):
        return conv(
            data, _mirrored(weight, groups), 1, full, window.dilation, groups, channels_last
        )

    # Neither form multiplies by inserted zeros.
    steps = zip(taps, window.strides, window.dilation, strict=True)
    has_whole_phases = all(isinstance(k, int) and k and not k % n and d == 1 for k, n, d in steps)
    # Past the last window, there is nothing to take a phase from.
    margins = zip(window.before, window.after, extras, strict=True)
    ends_inside = all(isinstance(a + b, int) and a >= 0 and b >= e for a, b, e in margins)
    spread = _by_phases if has_whole_phases and ends_inside else _by_patches
    result = spread(s, x, weight, sizes, window, groups)
    return result if channels_last else permute_dims(result, moved(rank, rank - 1, 1))


def _mirrored(weight: Expr, groups: int) -> Expr:
    """The filters of the convolution that a transposed one without strides is."""
    inputs, outputs, *taps = sizes_of(weight)
    spatial = list(range(3, 3 + len(taps)))
    filters = flip(reshape(weight, [groups, inputs // groups, outputs, *taps]), spatial)
    filters = permute_dims(filters, [0, 2, 1, *spatial])
    return reshape(filters, [groups * outputs, inputs // groups, *taps])


def _channel_among(c: PrimExpr, place: PrimExpr, places: Size, each: Size, groups: int) -> PrimExpr:
    """Where the channel `c` is, if each group has `places` runs of its `each` channels."""
    return place * each + c + (c // each * each * (places - 1) if groups > 1 else 0)


def _by_phases(
    s: Steps, x: Expr, weight: Expr, sizes: Sequence[Size], window: Window, groups: int
) -> Expr:
    """The results at each offset within a stride are a convolution with every so-manyth tap."""
    inputs, outputs, *taps = sizes_of(weight)
    count, strides = len(taps), window.strides
    reach = [k // stride for k, stride in zip(taps, strides, strict=True)]
    split = [n for pair in zip(reach, strides, strict=True) for n in pair]
    within, phases = range(3, 3 + 2 * count, 2), range(4, 4 + 2 * count, 2)
    filters = flip(reshape(weight, [groups, inputs // groups, outputs, *split]), list(within))
    filters = permute_dims(filters, [0, *phases, 2, 1, *within])
    filters = reshape(filters, [groups * math.prod(strides) * outputs, inputs // groups, *reach])
    products = conv(x, filters, 1, [n - 1 for n in reach], 1, groups, channels_last=True)

    def interleave(y: te.Tensor) -> Any:
        def element(n: PrimExpr, *rest: PrimExpr) -> PrimExpr:
            position, phase = [], tir.const(0)
            for at, before, stride in zip(rest, window.before, strides, strict=False):
                position.append((at + before) // stride)
                phase = phase * stride + (at + before) % stride
            channel = _channel_among(rest[-1], phase, math.prod(strides), outputs, groups)
            return y(n, *position, channel)

        return te.compute([y.shape[0], *sizes, groups * outputs], element)

    return s.te(interleave, products)


def _by_patches(
    s: Steps, x: Expr, weight: Expr, sizes: Sequence[Size], window: Window, groups: int
) -> Expr:
    """One product gives each input position's patch, and each result sums those that reach it."""
    inputs, outputs, *taps = sizes_of(weight)
    area = math.prod(taps)
    filters = permute_dims(reshape(weight, [groups, inputs // groups, outputs, area]), [0, 3, 2, 1])
    filters = reshape(filters, [groups * area * outputs, inputs // groups, *[1] * len(taps)])
    patches = conv(x, filters, 1, 0, 1, groups, True, working_dtype(dtype_of(x)))

    def overlap(y: te.Tensor) -> Any:
        def element(n: PrimExpr, *rest: PrimExpr) -> Any:
            def read(tap: list[PrimExpr], position: list[PrimExpr]) -> PrimExpr:
                flat = tir.const(0)
                for index, size in zip(tap, taps, strict=True):
                    flat = flat * size + index
                return y(n, *position, _channel_among(rest[-1], flat, area, outputs, groups))

            return _sum_of_overlaps(rest, taps, y.shape[1:], window, read)

        return te.compute([y.shape[0], *sizes, groups * outputs], element)

    return s.cast(s.te(overlap, patches), dtype_of(x))


def _operands(data: Expr, weight: Expr, dtype: DTypeLike | None) -> list[Expr]:
    return [
        x if is_unknown_dtype(dtype) else as_expr(x).astype(dtype or "") for x in (data, weight)
    ]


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
        check_window(call.__name__, count, padding, groups, strides=strides, dilation=dilation)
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
        check_window(call.__name__, count, padding, groups, strides=strides, dilation=dilation)
        data, weight = _operands(data, relaid(weight, kernel_layout, f"IO{spatial}"), out_dtype)
        geometry = strides, padding, output_padding, dilation

        def run(x: Expr, channels_last: bool) -> Expr:
            return conv_transpose(x, weight, *geometry, groups, channels_last)

        return in_layout(count, data, data_layout, out_layout, run)

    call.__name__ = call.__qualname__ = f"conv{count}d_transpose"
    return call


conv1d, conv2d, conv3d = map(_convolution, (1, 2, 3))
conv1d_transpose, conv2d_transpose, conv3d_transpose = map(_transposed_convolution, (1, 2, 3))
