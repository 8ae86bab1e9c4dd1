"""Margins around a tensor."""

from collections.abc import Sequence
from typing import Any

from .... import te, tir
from ....ir.arguments import as_list
from ....ir.prim_expr import PrimExpr, Size, as_size
from ....ir.sizes import simplify
from ...expr import Expr, Operand, number_like
from .. import reduction
from ..arithmetic import clip
from ..definition import LARGEST_BOUND, Steps, definition, dtype_of, sizes_of
from ..layout import reshape, shape_to_tensor

_TOO_MUCH = "cannot crop more than there is"


def extended_index(mode: str, index: PrimExpr, size: Size) -> PrimExpr:
    """The element that stands at `index` once an axis is continued in both directions."""
    if mode == "replicate":
        return tir.min(tir.max(index, 0), size - 1)
    if mode == "circular":
        return index % size
    if mode == "symmetric":
        return tir.min(index % (2 * size), 2 * size - 1 - index % (2 * size))
    period = tir.max(2 * size - 2, 1)
    return tir.min(index % period, period - index % period)


def _source_of(mode: str, index: PrimExpr, size: Size, before: Size, after: Size) -> PrimExpr:
    """Like `extended_index`, with these margins, and evidently within the axis."""
    are_short = isinstance(size, int) and all(
        isinstance(margin, int) and 0 <= margin < size for margin in (before, after)
    )
    if mode == "reflect" and are_short:
        distance = tir.max(index, -index)
        index = tir.min(distance, 2 * size - 2 - distance)
    else:
        # What is cropped is not repeated in the other margin.
        first, last = tir.max(-before, 0), tir.max(-after, 0)
        repeated = first + extended_index(mode, index - first, size - first - last)
        index = te.if_then_else((index >= 0) & (index < size), index, repeated)
    # Clamped, it needs no check, which would keep the interior from being vectorised.
    return extended_index("replicate", index, size)


@definition
def pad(
    s: Steps,
    data: Expr,
    pad_width: Sequence[Size] | Expr,
    pad_mode: str = "constant",
    pad_value: Operand = 0,
) -> Expr:
    """`pad_width` has the margins before and after each axis in turn. A negative one crops.

    It is a list of sizes, or an integer vector.
    `pad_mode` is "constant", "reflect", "symmetric", "replicate" or "circular".
    """
    s.one_of("pad_mode", pad_mode, ["constant", "reflect", "symmetric", "replicate", "circular"])
    sizes = sizes_of(data)
    if isinstance(pad_width, Expr):
        s.check_shape(s.indices(pad_width), [2 * len(sizes)], "pad_width")
        vector = s.emit(clip(s.cast(pad_width, "int64"), -LARGEST_BOUND, LARGEST_BOUND))
        totals = s.emit(reduction.sum(reshape(vector, [-1, 2]), 1) + shape_to_tensor(sizes))
        s.require(totals >= 0, _TOO_MUCH)
        given: Any = vector
        axes, padded = list(range(len(sizes))), s.name_sizes(totals)
    else:
        given = [simplify(as_size(width, "a margin")) for width in as_list(pad_width, "pad_width")]
        if len(given) != 2 * len(sizes):
            raise s.error(f"needs {2 * len(sizes)} margins, not {len(given)}")
        axes = [k for k in range(len(sizes)) if given[2 * k] != 0 or given[2 * k + 1] != 0]
        padded = [size + given[2 * k] + given[2 * k + 1] for k, size in enumerate(sizes)]
    if not axes:
        return data
    for axis in axes:
        s.check(0, padded[axis], _TOO_MUCH, at_most=True)
        if pad_mode != "constant":
            message = f"an empty axis cannot be padded by '{pad_mode}'"
            s.check(tir.min(padded[axis], 1), sizes[axis], message, at_most=True)
    value = s.emit(number_like(pad_value, data, "pad"))
    if sizes_of(value) or dtype_of(value) != dtype_of(data):
        raise s.error(f"the value must be {dtype_of(data)}, without axes")

    def compute(x: te.Tensor, fill: te.Tensor, widths: Any) -> Any:
        def element(*at: PrimExpr) -> PrimExpr:
            source = [i - widths[2 * k] if k in axes else i for k, i in enumerate(at)]
            inside = {k: (source[k] >= 0) & (source[k] < sizes[k]) for k in axes}
            if pad_mode == "constant":
                return te.if_then_else(te.all(*inside.values()), x(*source), fill())
            repeated = list(source)
            for k in axes:
                repeated[k] = _source_of(
                    pad_mode, source[k], sizes[k], widths[2 * k], widths[2 * k + 1]
                )
            # Only the last axis needs a branch: a row of another's margin is still a plain copy.
            if (last := len(sizes) - 1) not in axes:
                return x(*repeated)
            return te.if_then_else(inside[last], x(*repeated[:-1], source[last]), x(*repeated))

        return te.compute(padded, element)

    return s.te(compute, data, value, given)
