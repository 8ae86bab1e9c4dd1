"""Resizing a tensor, one axis after another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ... import te, tir
from ...ir.arguments import FLOATS
from ...ir.prim_expr import PrimExpr, Size
from ..expr import Expr, const
from . import arithmetic, reduction
from .arithmetic import ceil, clip, floor, logical_and, minimum, where
from .creation import iota, size_as_tensor
from .definition import Steps, dtype_of, sizes_of
from .indexing import repeat
from .layout import reshape, take
from .nn.padding import extended_index

COORDINATE_MODES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
_ROUNDINGS = {
    "round_prefer_floor": lambda x: ceil(x - 0.5),
    "round_prefer_ceil": lambda x: floor(x + 0.5),
    "round": arithmetic.round,
    "floor": floor,
    "ceil": ceil,
}
_RADII = {"linear": 1, "cubic": 2}


@dataclass(frozen=True)
class ResizedAxis:
    """The tensors here are float64, without axes."""

    axis: int
    size: Size
    #: By default the ratio of the two sizes.
    scale: Expr | float | None = None
    #: The start and the end as fractions of the input, for "tf_crop_and_resize".
    region: tuple[Expr, Expr] | None = None


@dataclass(frozen=True)
class Interpolation:
    method: str
    coordinates: str = "half_pixel"
    rounding: str = "round_prefer_floor"
    cubic_alpha: float = -0.75
    exclude_outside: bool = False
    antialias: bool = False
    extrapolation_value: float = 0.0

    def check(self, s: Steps) -> None:
        s.one_of("the method", self.method, ["nearest", *_RADII])
        s.one_of("the coordinate transformation", self.coordinates, COORDINATE_MODES)
        s.one_of("the rounding", self.rounding, _ROUNDINGS)


def real(size: Size) -> Expr:
    return size_as_tensor(size).astype("float64")


def cubic_pieces(distance: Any, alpha: float) -> tuple[Any, Any]:
    """The weight of a tap at a distance of up to 1, and from 1 to 2."""
    near = ((alpha + 2) * distance - (alpha + 3)) * distance * distance + 1
    return near, (((distance - 5) * distance + 8) * distance - 4) * alpha


def _scale(target: ResizedAxis, size: Size) -> tuple[Expr, Expr]:
    """As a fraction, which keeps positions exact where they are whole."""
    if target.scale is None:
        return real(target.size), real(size)
    scale = target.scale if isinstance(target.scale, Expr) else const(target.scale, "float64")
    return scale, const(1, "float64")


def _source_positions(target: ResizedAxis, size: Size, how: Interpolation) -> Expr:
    index, old, new = iota([target.size]).astype("float64"), real(size), real(target.size)
    above, below = _scale(target, size)

    def unscaled(position: Expr) -> Expr:
        exact = position * below / above
        # A scale such as 0.7 is given in float32, and its error must not decide a tie.
        is_rounded = how.method == "nearest" and target.scale is not None
        return exact.astype("float32").astype("float64") if is_rounded else exact

    centered = unscaled(index + 0.5) - 0.5
    match how.coordinates:
        case "half_pixel":
            return centered
        case "half_pixel_symmetric":
            return centered + (old - new * below / above) * 0.5
        case "pytorch_half_pixel":
            return where(new > 1, centered, 0)
        case "asymmetric":
            return unscaled(index)
        case "tf_half_pixel_for_nn":
            return unscaled(index + 0.5)
        case "align_corners":
            return where(new > 1, index * (old - 1) / (new - 1), 0)
    start, end = target.region or (const(0, "float64"), const(1, "float64"))
    spread = start * (old - 1) + index * (end - start) * (old - 1) / (new - 1)
    return where(new > 1, spread, (start + end) * (old - 1) * 0.5)


def _whole_factor(target: ResizedAxis, size: Size, how: Interpolation) -> int | None:
    """How often each element is repeated, if that is all that happens."""
    if how.coordinates in ("asymmetric", "tf_half_pixel_for_nn"):
        repeats = how.method == "nearest" and how.rounding == "floor"
    else:
        is_centered = "half_pixel" in how.coordinates
        repeats = how.method == "nearest" and is_centered and "round" in how.rounding
    if isinstance(target.scale, Expr):
        return None
    for factor in range(1, 9 if repeats else 2):
        if target.size == size * factor and target.scale in (None, factor):
            return factor if repeats or not how.coordinates.startswith("tf_") else None
    return None


def keeps_elements(target: ResizedAxis, size: Size, how: Interpolation) -> bool:
    return _whole_factor(target, size, how) == 1


def _interpolate(s: Steps, x: Expr, target: ResizedAxis, at: Expr, how: Interpolation) -> Expr:
    axis, sizes, radius = target.axis, sizes_of(x), _RADII[how.method]
    stretch: Expr = const(1, "float64")
    reach: Size = radius
    if how.antialias:
        above, below = _scale(target, sizes[axis])
        stretch = s.emit(where(above > 0, minimum(above / below, 1), 1))
        [reach] = s.name_sizes(ceil(radius / stretch))
    offsets = iota([2 * reach, 1]) + size_as_tensor(1 - reach)
    taps = s.emit(floor(at).astype("int64") + offsets)
    distance = arithmetic.abs(taps.astype("float64") - at) * stretch
    weights = 1 - distance
    if how.method == "cubic":
        weights = where(distance <= 1, *cubic_pieces(distance, how.cubic_alpha))
    weights = where(distance < radius, weights, 0)
    last = size_as_tensor(sizes[axis] - 1)
    if how.exclude_outside:
        weights = where(logical_and(taps >= 0, taps <= last), weights, 0)
    if how.exclude_outside or how.antialias:
        weights = weights / reduction.sum(weights, 0, keepdims=True)

    def compute(data: te.Tensor, places: te.Tensor, shares: te.Tensor) -> Any:
        def element(*to: PrimExpr) -> Any:
            k = te.reduce_axis((0, 2 * reach), "tap")
            source = extended_index("replicate", places[k, to[axis]], sizes[axis])
            value, share = data(*to[:axis], source, *to[axis + 1 :]), shares[k, to[axis]]
            # A tap that does not count must not spread an infinity.
            return te.sum(tir.Select(share == 0, 0, value * share), axis=k)

        return te.compute([*sizes[:axis], target.size, *sizes[axis + 1 :]], element)

    return s.te(compute, x, taps, s.cast(weights, dtype_of(x)))


def resample(s: Steps, data: Expr, axes: Sequence[ResizedAxis], how: Interpolation) -> Expr:
    how.check(s)
    sizes, own = sizes_of(data), dtype_of(data)
    working = own if how.method == "nearest" or own == "float64" else "float32"
    x: Expr = s.cast(data, working)
    outside: list[Expr] = []

    def priority(target: ResizedAxis) -> tuple[int, int]:
        """The last axis needs gathers, so it goes where the tensor is smallest."""
        old, new = sizes[target.axis], target.size
        shrinks = isinstance(new, int) and not (isinstance(old, int) and old <= new)
        return (0, target.axis) if shrinks else (1, -target.axis)

    for target in sorted(axes, key=priority):
        axis, size = target.axis, sizes[target.axis]
        if factor := _whole_factor(target, size, how):
            x = s.emit(repeat(x, factor, axis)) if factor > 1 else x
            continue
        at = s.emit(_source_positions(target, size, how))
        if how.method == "nearest":
            nearest = _ROUNDINGS[how.rounding](at).astype("int64")
            x = s.emit(take(x, clip(nearest, 0, size_as_tensor(size - 1)), axis))
        else:
            x = s.emit(_interpolate(s, x, target, at, how))
        if how.coordinates == "tf_crop_and_resize":
            beyond = arithmetic.logical_or(at < 0, at > real(size - 1))
            outside.append(reshape(beyond, [target.size, *[1] * (len(sizes) - 1 - axis)]))
    for beyond in outside:
        x = where(beyond, const(how.extrapolation_value, "float64").astype(working), x)
    return s.cast(x if own in FLOATS or own == working else arithmetic.round(x), own)
