"""Margins around a tensor."""

from collections.abc import Sequence
from typing import Any

from .... import te, tir
from ....ir.arguments import as_list
from ....ir.prim_expr import PrimExpr, Size, as_size
from ....ir.sizes import simplify
from ...expr import Expr, Operand, number_like
from ..definition import Steps, definition, dtype_of, sizes_of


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


@definition
def pad(
    s: Steps,
    data: Expr,
    pad_width: Sequence[Size],
    pad_mode: str = "constant",
    pad_value: Operand = 0,
) -> Expr:
    """`pad_width` has the margins before and after each axis in turn. A negative one crops.

    `pad_mode` is "constant", "reflect", "symmetric", "replicate" or "circular".
    """
    s.one_of("pad_mode", pad_mode, ["constant", "reflect", "symmetric", "replicate", "circular"])
    sizes = sizes_of(data)
    widths = [simplify(as_size(width, "a margin")) for width in as_list(pad_width, "pad_width")]
    if len(widths) != 2 * len(sizes):
        raise s.error(f"needs {2 * len(sizes)} margins, not {len(widths)}")
    before, after = widths[::2], widths[1::2]
    axes = [axis for axis in range(len(sizes)) if before[axis] != 0 or after[axis] != 0]
    if not axes:
        return data
    padded = [sum(parts) for parts in zip(before, sizes, after, strict=True)]
    for axis in axes:
        s.check(0, padded[axis], "cannot crop more than there is", at_most=True)
        if pad_mode != "constant":
            message = f"an empty axis cannot be padded by '{pad_mode}'"
            s.check(tir.min(padded[axis], 1), sizes[axis], message, at_most=True)
    value = s.emit(number_like(pad_value, data, "pad"))
    if sizes_of(value) or dtype_of(value) != dtype_of(data):
        raise s.error(f"the value must be {dtype_of(data)}, without axes")

    def compute(x: te.Tensor, fill: te.Tensor) -> Any:
        def element(*at: PrimExpr) -> PrimExpr:
            source = [i - before[axis] if axis in axes else i for axis, i in enumerate(at)]
            if pad_mode == "constant":
                inside = [(source[axis] >= 0) & (source[axis] < sizes[axis]) for axis in axes]
                return te.if_then_else(te.all(*inside), x(*source), fill())
            for axis in axes:
                source[axis] = extended_index(pad_mode, source[axis], sizes[axis])
            return x(*source)

        return te.compute(padded, element)

    return s.te(compute, data, value)
