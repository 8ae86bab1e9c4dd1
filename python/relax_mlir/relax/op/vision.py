"""Operators of object detectors."""

import functools
import math
from typing import Any

from ... import te, tir
from ...ir.arguments import as_float
from ...ir.prim_expr import PrimExpr
from ..expr import Expr, Operand, const
from .creation import size_as_tensor
from .definition import Loops, Steps, definition, narrowed, sizes_of, widened
from .image import sample
from .layout import reshape, stack, take
from .nn.window import Ints, Window, per_axis
from .reduction import matmul
from .search import argsort, flat_nonzero

__all__ = ["deform_conv", "non_max_suppression", "roi_align"]


def _scalar(s: Steps, value: Operand, dtype: str) -> Expr:
    return s.cast(reshape(value, []), dtype) if isinstance(value, Expr) else const(value, dtype)


@definition
def non_max_suppression(
    s: Steps,
    boxes: Expr,
    scores: Expr,
    max_output_boxes_per_class: Operand,
    iou_threshold: Operand,
    score_threshold: Operand | None = None,
    center_point_box: bool = False,
) -> Expr:
    """The batch, class and box of each survivor, as int64 `[count, 3]`, best first in each class.

    `scores` is `[batch, classes, boxes]`. A box is two opposite corners, or its center and sizes.
    """
    batch, classes, count = s.ranked(s.floats(scores), 3, "the scores")
    s.check_shape(s.floats(boxes), [batch, count, 4], "the boxes")
    ranking = s.emit(argsort(scores, descending=True, dtype="int64"))
    kernel = Loops(s)
    box, score = kernel.operand("boxes", widened(boxes)), kernel.operand("scores", scores)
    order = kernel.operand("order", ranking)
    most = kernel.operand("most", _scalar(s, max_output_boxes_per_class, "int64"))
    overlap = kernel.operand("overlap", _scalar(s, iou_threshold, box.dtype))
    least = kernel.operand(
        "least", _scalar(s, 0 if score_threshold is None else score_threshold, score.dtype)
    )
    kept = kernel.result("kept", sizes_of(scores), "bool")

    def extent(n: PrimExpr, which: PrimExpr, axis: int) -> tuple[PrimExpr, PrimExpr]:
        a, b = box[n, which, axis], box[n, which, axis + 2]
        return (a - b / 2, a + b / 2) if center_point_box else (tir.min(a, b), tir.max(a, b))

    def overlaps(n: PrimExpr, first: PrimExpr, second: PrimExpr) -> PrimExpr:
        shared: Any = 1
        areas: Any = (1, 1)
        for axis in (0, 1):
            (low, high), (start, end) = extent(n, first, axis), extent(n, second, axis)
            shared = shared * tir.max(tir.min(high, end) - tir.max(low, start), 0)
            areas = areas[0] * (high - low), areas[1] * (end - start)
        return (shared > 0) & (shared / (sum(areas) - shared) > overlap[()])  # type: ignore[no-any-return]

    with kernel.loop(batch, "n") as n, kernel.loop(classes, "c") as c:
        chosen, total = kernel.alloc([count], "int64", "chosen"), kernel.alloc([], "int64", "total")
        with kernel.loop(count, "place") as place:
            which = kernel.let(order[n, c, place])
            is_good = True if score_threshold is None else score[n, c, which] > least[()]
            kept[n, c, place] = (total[()] < most[()]) & is_good
            with kernel.if_(kept[n, c, place]):
                with kernel.loop(total[()]) as j, kernel.if_(overlaps(n, which, chosen[j])):
                    kept[n, c, place] = False
            with kernel.if_(kept[n, c, place]):
                chosen[total[()]] = which
                total[()] = total[()] + 1

    found = flat_nonzero(s, kernel.run())
    lists = found // size_as_tensor(count)
    columns = lists // size_as_tensor(classes), lists % size_as_tensor(classes)
    return stack([*columns, take(ranking, found)], 1)


@definition
def roi_align(
    s: Steps,
    data: Expr,
    rois: Expr,
    batch_indices: Expr,
    pooled_size: Ints,
    spatial_scale: float = 1.0,
    sample_ratio: int = 0,
    aligned: bool = True,
    mode: str = "avg",
) -> Expr:
    """Pools each region `x1, y1, x2, y2` of `[batch, channels, height, width]` to one size.

    Each bin has `sample_ratio` samples along an axis, or with 0 about one for each pixel.
    """
    _, channels, *sizes = s.ranked(s.floats(data), 4, "the input")
    [count] = s.ranked(s.indices(batch_indices), 1, "batch_indices")
    s.check_shape(rois, [count, 4], "the regions")
    bins = per_axis(s, pooled_size, 2, "pooled_size")
    is_max = s.one_of("mode", mode, ["avg", "max"]) == "max"
    kernel = Loops(s)
    x = kernel.operand("data", widened(data))
    region = kernel.operand("rois", s.cast(rois, x.dtype))
    image = kernel.operand("images", s.cast(batch_indices, "int64"))
    result = kernel.result("result", [count, channels, *bins], x.dtype)
    factor = as_float(spatial_scale, "spatial_scale")

    with kernel.block(count, channels, *bins) as (r, c, *at):
        starts, steps, samples = [], [], []
        for axis in (0, 1):
            low, high = (region[r, k - axis] * factor - 0.5 * aligned for k in (1, 3))
            width = (high - low if aligned else tir.max(high - low, 1)) / bins[axis]
            # However large a region claims to be, the time stays bounded by the image.
            wanted = tir.min(tir.ceil(width).astype("int64"), 64 * sizes[axis] + 64)
            samples.append(kernel.let(sample_ratio if sample_ratio > 0 else tir.max(wanted, 0)))
            starts.append(kernel.let(low + at[axis] * width))
            steps.append(kernel.let(width))
        target: Any = (r, c, *at)
        total = samples[0] * samples[1]
        result[target] = tir.Select(total > 0, tir.const(-math.inf if is_max else 0, x.dtype), 0)
        with kernel.loop(samples[0], "y") as i, kernel.loop(samples[1], "x") as j:
            point = [
                starts[k] + (index.astype(x.dtype) + 0.5) * steps[k] / samples[k].astype(x.dtype)
                for k, index in enumerate((i, j))
            ]
            is_near = te.all(*((p >= -1) & (p <= n) for p, n in zip(point, sizes, strict=True)))
            point = [tir.min(tir.max(p, 0), n - 1) for p, n in zip(point, sizes, strict=True)]
            combine = tir.max if is_max else PrimExpr.__add__
            value = sample(
                lambda *yx: x[image[r], c, *yx], sizes, point, "linear", "replicate", combine
            )
            result[target] = combine(result[target], tir.Select(is_near, value, 0))
        if not is_max:
            result[target] = result[target] / tir.max(total, 1).astype(x.dtype)
    return narrowed(kernel.run(), data)


@definition
def deform_conv(
    s: Steps,
    data: Expr,
    offset: Expr,
    weight: Expr,
    mask: Expr | None = None,
    strides: Ints = 1,
    padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
    offset_groups: int = 1,
) -> Expr:
    """A convolution whose every tap is displaced by `offset`, and scaled by `mask`.

    `offset` is `[batch, offset_groups * taps * spatial axes, result's spatial sizes...]`.
    """
    window = Window.of(s, s.floats(data), strides, padding, dilation, channels_last=False)
    batch, channels, *sizes = sizes_of(data)
    filters, members, *taps = s.ranked(weight, len(sizes) + 2, "the weight")
    groups, offset_groups = per_axis(s, [groups, offset_groups], 2, "the numbers of groups")
    s.check(channels, members * groups, "the input's channels do not fit the weight")
    s.check(channels % offset_groups, 0, "the channels do not divide into the offset groups")
    margins = zip(sizes, window.before, window.after, taps, window.dilation, strict=True)
    slack = [size + low + high - (k - 1) * d - 1 for size, low, high, k, d in margins]
    points = [room // stride + 1 for room, stride in zip(slack, window.strides, strict=True)]
    area = math.prod(taps)
    s.check_shape(offset, [batch, offset_groups * area * len(sizes), *points], "the offset")
    if mask is not None:
        s.check_shape(mask, [batch, offset_groups * area, *points], "the mask")

    def patches(x: te.Tensor, shifts: te.Tensor, gains: te.Tensor | None) -> Any:
        def element(n: PrimExpr, c: PrimExpr, *rest: PrimExpr) -> PrimExpr:
            tap, at = rest[: len(sizes)], rest[len(sizes) :]
            entry = c // (channels // offset_groups)
            for index, size in zip(tap, taps, strict=True):
                entry = entry * size + index
            position = [
                (at[k] * window.strides[k] - window.before[k] + tap[k] * window.dilation[k])
                + shifts(n, entry * len(sizes) + k, *at)
                for k in range(len(sizes))
            ]
            value = sample(functools.partial(x, n, c), sizes, position)
            return value if gains is None else value * gains(n, entry, *at)

        return te.compute([batch, channels, *taps, *points], element)

    sampled = s.te(patches, widened(data), widened(offset), None if mask is None else widened(mask))
    columns = reshape(sampled, [batch, groups, members * area, math.prod(points)])
    rows = reshape(widened(weight), [groups, filters // groups, members * area])
    return narrowed(reshape(matmul(rows, columns), [batch, filters, *points]), data)
