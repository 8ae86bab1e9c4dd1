"""Resizing and sampling images."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ... import te, tir
from ...ir.arguments import DTypeLike, as_float, as_list, as_text
from ...ir.prim_expr import PrimExpr, Size
from ...ir.sizes import simplify
from ...ir.struct_info import is_unknown_dtype
from ..calls import as_calls
from ..expr import Expr, ShapeExpr, const
from .definition import Loops, Steps, definition, dtype_of, sizes_of, working_dtype
from .layout import reshape
from .nn.padding import extended_index
from .nn.window import Sizes, as_sizes, layout_axes, relaid
from .resampling import Interpolation, ResizedAxis, cubic_pieces, keeps_elements, resample

__all__ = ["affine_grid", "grid_sample", "resize1d", "resize2d", "resize3d"]

#: Coordinates are clamped to this, so that their integer parts cannot overflow.
_FAR = 2.0**40
_POINTS_TOGETHER, _FEWEST_CHANNELS = 256, 8


def _resizing(count: int) -> Callable[..., Expr]:
    spatial = "DHW"[-count:]

    def resize(
        s: Steps,
        data: Expr,
        size: Sizes | ShapeExpr,
        roi: Sequence[float] | None = None,
        layout: str = f"NC{spatial}",
        method: str = "linear",
        coordinate_transformation_mode: str = "half_pixel",
        rounding_method: str = "round",
        cubic_alpha: float = -0.5,
        cubic_exclude: int = 0,
        extrapolation_value: float = 0.0,
        out_dtype: DTypeLike | None = None,
        antialias: bool = False,
        scales: Sequence[float | None] | None = None,
    ) -> Expr:
        """`method` is "nearest_neighbor", "linear" or "cubic". The other choices are ONNX's.

        `scales` place the samples, where that is not by the ratio of the sizes.
        """
        names = layout_axes(as_text(layout, "layout"))
        s.ranked(data, len(names), "the input")
        relaid(data, layout, f"NC{spatial}")
        if set(spatial.lower()) & set(layout):
            raise s.error(f"the layout '{layout}' has an axis to resize in tiles")
        given: Any = size.struct_info.sizes() if isinstance(size, Expr) else size
        sizes = as_sizes(given, "size")
        corners = [0.0] * count + [1.0] * count if roi is None else as_list(roi, "roi")
        if len(sizes) not in (1, count) or len(corners) != 2 * count:
            raise s.error(f"size needs {count} entries, and roi {2 * count}")
        factors = [None] * count if scales is None else as_list(scales, "scales")
        if len(factors) != count:
            raise s.error(f"scales needs {count} entries")
        bounds = [const(as_float(corner, "roi"), "float64") for corner in corners]
        axes = [
            ResizedAxis(
                names.index(name), (sizes * count)[k], factors[k], (bounds[k], bounds[count + k])
            )
            for k, name in enumerate(spatial)
        ]
        how = Interpolation(
            "nearest" if method == "nearest_neighbor" else method,
            coordinate_transformation_mode,
            rounding_method,
            as_float(cubic_alpha, "cubic_alpha"),
            bool(cubic_exclude),
            bool(antialias),
            as_float(extrapolation_value, "extrapolation_value"),
        )
        x = data if is_unknown_dtype(out_dtype) else s.emit(data.astype(out_dtype or ""))
        return resample(s, x, axes, how)

    resize.__name__ = resize.__qualname__ = f"resize{count}d"
    return definition(resize)


resize1d, resize2d, resize3d = map(_resizing, (1, 2, 3))


def resize_axes(s: Steps, data: Expr, axes: Sequence[ResizedAxis], how: Interpolation) -> Expr:
    """`resample`, as one of the operators above if the axes that change are those of an image."""
    how.check(s)
    sizes = sizes_of(data)
    kept = [x for x in axes if x.axis >= 2 or not keeps_elements(x, sizes[x.axis], how)]
    spatial = sorted(kept, key=lambda x: x.axis)
    if (
        [x.axis for x in spatial] != list(range(2, len(sizes)))
        or not 1 <= len(spatial) <= 3
        or any(isinstance(x.scale, Expr) or x.region for x in spatial)
    ):
        return resample(s, data, axes, how)
    scales = [x.scale for x in spatial]
    return (resize1d, resize2d, resize3d)[len(spatial) - 1](
        data,
        [x.size for x in spatial],
        method="nearest_neighbor" if how.method == "nearest" else how.method,
        coordinate_transformation_mode=how.coordinates,
        rounding_method=how.rounding,
        cubic_alpha=how.cubic_alpha,
        cubic_exclude=int(how.exclude_outside),
        extrapolation_value=how.extrapolation_value,
        antialias=how.antialias,
        scales=scales if any(scales) else None,
    )


def _taps(position: PrimExpr, method: str) -> list[tuple[PrimExpr, Any]]:
    """The indices that a position along one axis reads, with their weights."""
    position = tir.min(tir.max(position, -_FAR), _FAR)
    if method == "nearest":
        return [(tir.round(position).astype("int64"), 1)]
    index, part = tir.floor(position).astype("int64"), position - tir.floor(position)
    if method == "linear":
        return [(index, 1 - part), (index + 1, part)]
    distances = 1 + part, part, 1 - part, 2 - part
    return [(index + k - 1, cubic_pieces(d, -0.75)[k in (0, 3)]) for k, d in enumerate(distances)]


class _Sample(NamedTuple):
    indices: list[PrimExpr]
    weights: list[Any]
    counts: PrimExpr


def _samples(
    sizes: Sequence[Size], position: Sequence[PrimExpr], method: str, extension: str | None
) -> Iterator[_Sample]:
    for taps in itertools.product(*(_taps(along, method) for along in position)):
        pairs = [(index, size) for (index, _), size in zip(taps, sizes, strict=True)]
        yield _Sample(
            [extended_index(extension or "replicate", *pair) for pair in pairs],
            [weight for _, weight in taps],
            te.all(*((index >= 0) & (index < size) for index, size in pairs if not extension)),
        )


def sample(
    read: Callable[..., PrimExpr],
    sizes: Sequence[Size],
    position: Sequence[PrimExpr],
    method: str = "linear",
    extension: str | None = None,
    combine: Callable[[PrimExpr, PrimExpr], PrimExpr] = PrimExpr.__add__,
) -> PrimExpr:
    """Interpolates an image. Beyond its edges it is zero, or is padded in the mode `extension`."""
    terms = (
        tir.Select(counts, functools.reduce(PrimExpr.__mul__, weights, read(*indices)), 0)
        for indices, weights, counts in _samples(sizes, position, method, extension)
    )
    return functools.reduce(combine, terms)


@definition
def grid_sample(
    s: Steps,
    data: Expr,
    grid: Expr,
    method: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> Expr:
    """Reads `[batch, channels, spatial...]` at the points of `grid`, which range from -1 to 1.

    `grid` is `[batch, spatial..., coordinates]`, where the coordinate of the last axis comes first.
    `method` is "nearest", "bilinear" or "bicubic", and `padding_mode` is "zeros", "border" or
    "reflection".
    """
    batch, channels, *sizes = s.ranked(data, 3, "the input", or_more=True)
    points = s.ranked(s.floats(grid), len(sizes) + 2, "the grid")[1:-1]
    s.check_shape(grid, [batch, *points, len(sizes)], "the grid")
    s.one_of("method", method, ["nearest", "linear", "bilinear", "cubic", "bicubic"])
    if (4 if "cubic" in method else 2) ** len(sizes) > 64:
        raise s.error(f"{len(sizes)} spatial axes are too many for '{method}'")
    mirror = "reflect" if align_corners else "symmetric"
    extensions = {"zeros": None, "border": "replicate", "reflection": mirror}
    extension = extensions[s.one_of("padding_mode", padding_mode, extensions)]
    wide = "float64" if dtype_of(data) == "float64" else working_dtype(dtype_of(grid))

    area, count = math.prod(sizes), math.prod(points)
    s.check(tir.min(count * batch * channels, 1), area, "the input is empty", at_most=True)
    kernel = Loops(s)
    x = kernel.operand("data", reshape(data, [batch, channels, area]))
    where = kernel.operand("grid", reshape(grid, [batch, count, len(sizes)]))
    result = kernel.result("result", [batch, channels, count], wide)
    # The taps of a few points are found once, for all the channels.
    width = simplify(tir.min(count, _POINTS_TOGETHER))

    def sample_part(n: PrimExpr, part: PrimExpr, pixels: tir.Buffer | None) -> None:
        first = tir.min(part * _POINTS_TOGETHER, count - width)
        taps = (4 if "cubic" in method else 1 if method == "nearest" else 2) ** len(sizes)
        places = kernel.scratch("places", [taps, width], "int64")
        shares = kernel.scratch("shares", [taps, width], wide)
        counted = kernel.scratch("counted", [taps, width], wide)
        with kernel.block(width) as (i,):
            position = []
            for axis, size in enumerate(sizes):
                unit = where[n, first + i, len(sizes) - 1 - axis].astype(wide) + 1
                position.append(
                    kernel.let(unit / 2 * (size - 1) if align_corners else (unit * size - 1) / 2)
                )
            for k, tap in enumerate(
                _samples(sizes, position, method.removeprefix("bi"), extension)
            ):
                place = tir.const(0)
                for index, size in zip(tap.indices, sizes, strict=True):
                    place = place * size + index
                places[k, i], counted[k, i] = place, tap.counts.astype(wide)
                shares[k, i] = functools.reduce(PrimExpr.__mul__, tap.weights, tir.const(1, wide))

        def blend(i: PrimExpr, read: Callable[[PrimExpr], PrimExpr]) -> Any:
            j = te.reduce_axis((0, taps), "tap")
            value = read(extended_index("replicate", places[j, i], area)).astype(wide)
            return te.sum(tir.Select(counted[j, i] != 0, value * shares[j, i], 0), axis=j)

        if pixels is None:
            with kernel.block(channels, width) as (c, i):
                result[n, c, first + i] = blend(i, lambda place: x[n, c, place])
            return
        blended = kernel.scratch("blended", [width, channels], wide)
        with kernel.block(width, channels) as (i, c):
            blended[i, c] = blend(i, lambda place: pixels[place, c])
        with kernel.block(channels, width) as (c, i):
            result[n, c, first + i] = blended[i, c]

    # Where most pixels are read, a copy with the channels last turns gathers into vectors.
    is_dense = not (isinstance(area, int) and isinstance(count, int) and 4 * count < area)
    with kernel.loop(batch) as n:
        pixels = None
        if is_dense and isinstance(channels, int) and channels >= _FEWEST_CHANNELS:
            pixels = kernel.scratch("pixels", [area, channels], x.dtype)
            with kernel.block(area, channels) as (place, c):
                pixels[place, c] = x[n, c, place]
        with kernel.loop(tir.ceildiv(count, _POINTS_TOGETHER), parallel=True) as part:
            sample_part(n, part, pixels)
    return s.cast(reshape(kernel.run(), [batch, channels, *points]), dtype_of(data))


@definition
def affine_grid(s: Steps, data: Expr, size: Sequence[Size], align_corners: bool = True) -> Expr:
    """The grid for `grid_sample` of the maps `[batch, axes, axes + 1]`, over an image of `size`."""
    sizes = as_sizes(size, "size")
    batch = s.ranked(s.floats(data), 3, "the maps")[0]
    s.check_shape(data, [batch, len(sizes), len(sizes) + 1], "the maps")

    def compute(maps: te.Tensor) -> Any:
        def element(n: PrimExpr, *at: PrimExpr) -> PrimExpr:
            total = maps(n, at[-1], len(sizes)).astype("float64")
            for axis, count in enumerate(sizes):
                unit = (2 * at[axis] + 1 - count).astype("float64")
                unit /= tir.max(count - 1, 1) if align_corners else count
                total += maps(n, at[-1], len(sizes) - 1 - axis) * unit
            return total.astype(maps.dtype)

        return te.compute([batch, *sizes, len(sizes)], element)

    return s.te(compute, data)


as_calls(globals(), "relax.image.")
