"""Running reductions along an axis. Without `axis`, they run over the flat tensor."""

import math
from collections.abc import Callable
from typing import Any

from ... import tir
from ...ir.arguments import FLOATS, DTypeLike, as_dtype
from ...ir.prim_expr import PrimExpr
from ...ir.struct_info import is_unknown_dtype
from ..expr import Expr
from .definition import Loops, Steps, definition, dtype_of, sizes_of
from .layout import flatten, reshape


def _scan(
    s: Steps,
    data: Expr,
    axis: int | None,
    dtype: DTypeLike | None,
    exclusive: bool,
    identity: float,
    combine: Callable[[PrimExpr, PrimExpr], PrimExpr],
) -> Expr:
    element = dtype_of(data) if is_unknown_dtype(dtype) else as_dtype(dtype)
    if element == "bool":
        raise s.error("needs numeric elements, not bool; give a dtype")
    x = s.cast(flatten(data) if axis is None else data, element)
    # A total in float32 would lose more of each term as it grows.
    sizes, working = sizes_of(x), "float64" if element in FLOATS else element
    along = s.axis(axis or 0, len(sizes))
    outer, length, inner = math.prod(sizes[:along]), sizes[along], math.prod(sizes[along + 1 :])

    kernel = Loops(s)
    terms = kernel.operand("terms", reshape(x, [outer, length, inner]))
    totals = kernel.result("totals", terms.shape, element)
    with kernel.loop(outer, "i", parallel=True) as i:
        total = kernel.scratch("total", [inner], working)
        with kernel.block(inner) as (j,):
            total[j] = tir.const(identity, working)
        with kernel.loop(length, "k") as k, kernel.block(inner) as (j,):
            at: Any = (i, k, j)
            before = kernel.let(total[j])
            after = kernel.let(combine(before, terms[at].astype(working)))
            total[j], totals[at] = after, (before if exclusive else after).astype(element)
    return reshape(kernel.run(), sizes)


@definition
def cumsum(
    s: Steps,
    data: Expr,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    exclusive: bool = False,
) -> Expr:
    """The sum up to each element, or with `exclusive` up to the one before it."""
    return _scan(s, data, axis, dtype, exclusive, 0, PrimExpr.__add__)


@definition
def cumprod(
    s: Steps,
    data: Expr,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    exclusive: bool = False,
) -> Expr:
    """The product up to each element, or with `exclusive` up to the one before it."""
    return _scan(s, data, axis, dtype, exclusive, 1, PrimExpr.__mul__)


@definition
def logcumsumexp(s: Steps, data: Expr, axis: int | None = None, exclusive: bool = False) -> Expr:
    """`log(cumsum(exp(x)))`, without overflow."""

    def combine(a: PrimExpr, b: PrimExpr) -> PrimExpr:
        return tir.max(a, b) + tir.log(1 + tir.exp(tir.Select(a == b, 0, -abs(a - b))))

    return _scan(s, s.floats(data), axis, None, exclusive, -math.inf, combine)


def running_extreme_places(s: Steps, data: Expr, axis: int, *, largest: bool) -> Expr:
    """For each element, the last place up to it that holds the extreme so far, or a NaN."""
    sizes = sizes_of(data)
    along, kernel = s.axis(axis, len(sizes)), Loops(s)
    lines = [math.prod(sizes[:along]), sizes[along], math.prod(sizes[along + 1 :])]
    x, places = (
        kernel.operand("data", reshape(data, lines)),
        kernel.result("places", lines, "int64"),
    )
    with kernel.loop(lines[0], "i", parallel=True) as i, kernel.loop(lines[2], "j") as j:
        place = kernel.alloc([], "int64", "place")
        with kernel.loop(lines[1], "k") as k:
            new, old = kernel.let(x[i, k, j]), x[i, place[()], j]
            wins = (new != new) | (new >= old if largest else new <= old)
            places[i, k, j] = place[()] = kernel.let(tir.Select(wins, k, place[()]))
    return reshape(kernel.run(), sizes)
