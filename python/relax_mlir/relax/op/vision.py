"""Operators of object detectors."""

import functools
import math
from typing import Any

from ... import te, tir
from ...ir.arguments import as_float
from ...ir.prim_expr import PrimExpr
from ...ir.sizes import simplify
from ..expr import Expr, Operand, const
from .arithmetic import clip
from .definition import LARGEST_BOUND, Loops, Steps, definition, narrowed, sizes_of, widened
from .image import sample
from .indexing import gather_nd
from .layout import concat, expand_dims, permute_dims, reshape, strided_slice
from .nn.window import Ints, Window, per_axis
from .ranking import Selection, key_dtype, key_of
from .reduction import matmul
from .search import nonzero

__all__ = ["deform_conv", "non_max_suppression", "roi_align"]

#: So many boxes are compared with another at once.
_GROUP = 16
#: So many share a list, which costs as much to clear as a class does to scan.
_CLASSES = 16


def _scalar(s: Steps, value: Operand, dtype: str) -> Expr:
    return s.cast(reshape(value, []), dtype) if isinstance(value, Expr) else const(value, dtype)


def _overlaps(first: list[PrimExpr], second: list[PrimExpr], threshold: PrimExpr) -> PrimExpr:
    """Each box has its low and its high edge along one axis, and then along the other."""
    shared: Any = 1
    areas: Any = (1, 1)
    for axis in (0, 2):
        (low, high), (start, end) = first[axis : axis + 2], second[axis : axis + 2]
        shared = shared * tir.max(tir.min(high, end) - tir.max(low, start), 0)
        areas = areas[0] * (high - low), areas[1] * (end - start)
    return (shared > 0) & (shared / (sum(areas) - shared) > threshold)  # type: ignore[no-any-return]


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
    wanted = clip(_scalar(s, max_output_boxes_per_class, "int64"), 0, LARGEST_BOUND)
    most = simplify(tir.min(s.name_sizes(wanted)[0], count))
    kernel = Loops(s)
    box, score = kernel.operand("boxes", widened(boxes)), kernel.operand("scores", scores)
    overlap = kernel.operand("overlap", _scalar(s, iou_threshold, box.dtype))
    least = kernel.operand(
        "least", _scalar(s, 0 if score_threshold is None else score_threshold, score.dtype)
    )
    chosen = kernel.result("chosen", [batch, classes, most], "int64")
    barred = tir.max_value(key_dtype(score.dtype))

    def key(x: PrimExpr) -> PrimExpr:
        own = key_of(x, descending=True)
        return own if score_threshold is None else tir.Select(x > least[()], own, barred)

    def extent(n: PrimExpr, which: PrimExpr, axis: int) -> tuple[PrimExpr, PrimExpr]:
        a, b = box[n, which, axis], box[n, which, axis + 2]
        return (a - b / 2, a + b / 2) if center_point_box else (tir.min(a, b), tir.max(a, b))

    def suppress(n: PrimExpr, c: PrimExpr, ranking: Selection) -> None:
        ranking.run(lambda i: key(score[n, c, i]), barred - 1)
        # The boxes that were kept, in groups. The rest of a group is empty, and overlaps nothing.
        kept = kernel.alloc([most // _GROUP + 1, 4, _GROUP], box.dtype, "kept")
        total, is_covered = kernel.alloc([], "int64", "total"), kernel.alloc([], "bool")
        with kernel.block(most) as (place,):
            chosen[n, c, place] = -1
        with kernel.loop(ranking.size, "rank") as rank, kernel.if_(total[()] < most):
            which = kernel.let(ranking.place(rank))
            edges = [kernel.let(edge) for axis in (0, 1) for edge in extent(n, which, axis)]
            is_covered[()] = False
            with (
                kernel.loop(total[()] // _GROUP + 1, "group") as group,
                kernel.if_(~is_covered[()]),
            ):
                j = te.reduce_axis((0, _GROUP), "j")
                overlaps = _overlaps(edges, [kept[group, k, j] for k in range(4)], overlap[()])
                is_covered[()] = te.max(overlaps.astype("int32"), axis=j) > 0
            with kernel.if_(~is_covered[()]):
                for k, edge in enumerate(edges):
                    kept[total[()] // _GROUP, k, total[()] % _GROUP] = edge
                chosen[n, c, total[()]] = which
                total[()] = total[()] + 1

    with (
        kernel.loop(batch, "n") as n,
        kernel.loop(tir.ceildiv(classes, _CLASSES), parallel=True) as part,
    ):
        ranking = Selection(kernel, count, count, barred.dtype, step=64)
        with kernel.loop(tir.min(classes - part * _CLASSES, _CLASSES), "class") as c:
            suppress(n, part * _CLASSES + c, ranking)
    survivors = kernel.run()
    found = s.emit(permute_dims(nonzero(survivors >= 0)))
    return concat(
        [strided_slice(found, [1], [0], [2]), expand_dims(gather_nd(survivors, found), 1)], 1
    )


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
