"""Between floats and the integers that stand for them."""

from ...ir.arguments import INTEGERS, DTypeLike, as_dtype
from ..expr import Expr
from .arithmetic import round
from .definition import Steps, definition, dtype_of, sizes_of, working_dtype
from .layout import reshape


def along_axis(s: Steps, parameter: Expr, data: Expr, axis: int) -> Expr:
    """A vector goes along `axis`. Anything else broadcasts as it is."""
    sizes, rank = sizes_of(parameter), len(sizes_of(data))
    if len(sizes) != 1:
        return parameter
    if sizes == [1]:
        return s.emit(reshape(parameter, []))
    axis = s.axis(axis, rank)
    s.check(sizes[0], sizes_of(data)[axis], f"needs a scale for each element of axis {axis}")
    return s.emit(reshape(parameter, [*sizes, *[1] * (rank - 1 - axis)]))


@definition
def quantize(
    s: Steps,
    data: Expr,
    scale: Expr,
    zero_point: Expr,
    axis: int = -1,
    out_dtype: DTypeLike = "int8",
) -> Expr:
    """`round(data / scale) + zero_point`, saturated. The division is in the dtype of `scale`."""
    target = s.one_of("out_dtype", as_dtype(out_dtype), INTEGERS)
    own = dtype_of(s.floats(scale))
    steps = s.cast(round(s.cast(data, own) / along_axis(s, scale, data, axis)), working_dtype(own))
    return (steps + s.cast(along_axis(s, zero_point, data, axis), dtype_of(steps))).astype(target)


@definition
def dequantize(
    s: Steps,
    data: Expr,
    scale: Expr,
    zero_point: Expr,
    axis: int = -1,
    out_dtype: DTypeLike = "float32",
) -> Expr:
    """`(data - zero_point) * scale`."""
    target = as_dtype(out_dtype)
    wide = working_dtype(target)
    centered = s.cast(data, wide) - s.cast(along_axis(s, zero_point, data, axis), wide)
    return s.cast(centered * s.cast(along_axis(s, scale, data, axis), wide), target)
