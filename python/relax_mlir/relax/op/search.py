"""Sorting and searching. Sorts are stable, and put NaN above every number."""

import contextlib
import math
from typing import Any

from ... import te, tir
from ...ir.arguments import FLOATS, INT64_MAX, DTypeLike, as_dtype
from ...ir.prim_expr import PrimExpr, Size, as_size
from ..expr import Expr, Tuple
from . import reduction
from .arithmetic import equal, isnan, logical_or, where
from .creation import iota
from .definition import Loops, Steps, definition, dtype_of, sizes_of
from .indexing import gather_elements, scatter_elements
from .layout import flatten, permute_dims, reshape, take
from .ranking import Ranking, Selection, key_dtype, key_of
from .scan import cumsum


def moved(rank: int, source: int, target: int) -> list[int]:
    """The permutation that moves one axis."""
    order = [axis for axis in range(rank) if axis != source]
    return [*order[:target], source, *order[target:]]


def _arg_extreme(
    s: Steps, x: Expr, axis: int | None, keepdims: bool, last: bool, largest: bool
) -> Expr:
    sizes = sizes_of(x)
    axes = list(range(len(sizes))) if axis is None else [s.axis(axis, len(sizes))]
    s.check(1, math.prod(sizes[k] for k in axes), "the axis must not be empty", at_most=True)
    hit = equal(x, (reduction.max if largest else reduction.min)(x, axes, keepdims=True))
    if dtype_of(x) in FLOATS:
        hit = logical_or(hit, isnan(x))
    positions = iota([size if k in axes else 1 for k, size in enumerate(sizes)])
    if last:
        return reduction.max(where(hit, positions, 0), axes, keepdims)
    return reduction.min(where(hit, positions, INT64_MAX), axes, keepdims)


@definition
def argmax(
    s: Steps,
    x: Expr,
    axis: int | None = None,
    keepdims: bool = False,
    select_last_index: bool = False,
) -> Expr:
    """The int64 position of the first maximum, or of the first NaN."""
    return _arg_extreme(s, x, axis, keepdims, select_last_index, largest=True)


@definition
def argmin(
    s: Steps,
    x: Expr,
    axis: int | None = None,
    keepdims: bool = False,
    select_last_index: bool = False,
) -> Expr:
    """The int64 position of the first minimum, or of the first NaN."""
    return _arg_extreme(s, x, axis, keepdims, select_last_index, largest=False)


def _differ(a: PrimExpr, b: PrimExpr) -> PrimExpr:
    return key_of(a, descending=False) != key_of(b, descending=False)


def _first_places(s: Steps, data: Expr, axis: int, count: Size, descending: bool) -> Expr:
    """The int64 positions of the first `count` elements in the order of a sort."""
    rank = len(sizes_of(data))
    rows = s.emit(permute_dims(data, moved(rank, axis, rank - 1)))
    *others, length = sizes_of(rows)
    kernel = Loops(s)
    x = kernel.operand("rows", reshape(rows, [math.prod(others), length]))
    places = kernel.result("places", [x.shape[0], count], "int64")
    with kernel.loop(x.shape[0], "row", parallel=True) as row:
        best = Selection(kernel, length, count, dtype := key_dtype(x.dtype))
        best.run(lambda i: key_of(x[row, i], descending=descending), tir.max_value(dtype))
        with kernel.loop(count) as i:
            places[row, i] = best.place(i)
    return permute_dims(reshape(kernel.run(), [*others, count]), moved(rank, rank - 1, axis))


def _sorted_rows(s: Steps, matrix: Expr) -> Expr:
    """The order of the rows, which compare like words."""
    length, width = sizes_of(matrix)
    kernel = Loops(s)
    x, order = kernel.operand("rows", matrix), kernel.result("order", [length], "int64")
    ranking = Ranking(kernel, length, key_dtype(x.dtype))
    ranking.resize(length)
    with kernel.block(length) as (i,):
        order[i] = i
    # Each sort keeps ties in the order that the later columns gave them.
    with kernel.loop(width, "column") as column:
        with kernel.loop(length) as i:
            ranking.put(i, key_of(x[order[i], width - 1 - column], descending=False), order[i])
        ranking.sort()
        with kernel.block(length) as (i,):
            order[i] = ranking.place(i)
    return kernel.run()


@definition
def argsort(
    s: Steps, data: Expr, axis: int = -1, descending: bool = False, dtype: DTypeLike = "int32"
) -> Expr:
    """The positions along an axis, in the order of their elements."""
    axis = s.axis(axis, len(sizes_of(data)))
    return s.cast(_first_places(s, data, axis, sizes_of(data)[axis], descending), as_dtype(dtype))


def sort(x: Expr, axis: int = -1, descending: bool = False) -> Expr:
    return gather_elements(x, argsort(x, axis, descending, "int64"), axis)


@definition
def topk(
    s: Steps,
    data: Expr,
    k: Size = 1,
    axis: int = -1,
    ret_type: str = "both",
    largest: bool = True,
    dtype: DTypeLike = "int32",
) -> Expr:
    """The `k` largest or smallest along an axis, in order: "values", "indices" or "both"."""
    sizes, count = sizes_of(data), as_size(k, "k")
    axis = s.axis(axis, len(sizes))
    s.check(0, count, "k must not be negative", at_most=True)
    s.check(count, sizes[axis], "k must not exceed the size of the axis", at_most=True)
    indices = s.emit(_first_places(s, data, axis, count, largest))
    both = Tuple([gather_elements(data, indices, axis), s.cast(indices, as_dtype(dtype))])
    results = {"both": both, "values": both.fields[0], "indices": both.fields[1]}
    return results[s.one_of("ret_type", ret_type, results)]


def search_sorted(s: Steps, bounds: Expr, values: Expr, *, right: bool) -> Expr:
    """For each value of a row, how many bounds of that row lie below it, or with `right` not above.

    Both are matrices, and the rows of `bounds` are sorted.
    """
    kernel = Loops(s)
    bound, value = kernel.operand("bounds", bounds), kernel.operand("values", values)
    found, length = kernel.result("found", value.shape, "int64"), bound.shape[1]
    halvings = kernel.alloc([], "int64", "halvings")
    with kernel.loop(63, "bit") as bit, kernel.if_(length >> bit > 0):
        halvings[()] = bit + 1
    with kernel.block(*value.shape) as (row, i):
        below = kernel.alloc([], "int64", "below")
        with kernel.loop(halvings[()], "step") as step:
            probe = kernel.let(tir.min(below[()] + (1 << halvings[()] - 1 - step), length))
            x, limit = value[row, i], bound[row, probe - 1]
            below[()] = tir.Select(limit > x if right else limit >= x, below[()], probe)
        found[row, i] = below[()]
    return kernel.run()


def flat_nonzero(s: Steps, x: Expr) -> Expr:
    """The positions in the flat tensor of the elements that are not zero."""
    return s.emit(flatten(nonzero(flatten(x))))


@definition
def nonzero(s: Steps, x: Expr) -> Expr:
    """The positions of the elements that are not zero, as int64 `[rank, count]`."""
    sizes, truths = sizes_of(x), s.cast(x, "bool")
    if 0 in sizes:
        return iota([len(sizes), 0])
    [total] = s.name_sizes(reduction.sum(truths.astype("int64")))
    if not sizes:
        return iota([0, total])
    kernel = Loops(s)
    flags = kernel.operand("flags", truths)
    found = kernel.result("found", [len(sizes), total], "int64")
    count = kernel.alloc([], "int64", "count")
    with contextlib.ExitStack() as loops:
        at = [loops.enter_context(kernel.loop(size)) for size in sizes]
        # Every position is written, and then kept or not, since a branch would be mispredicted.
        with kernel.if_(count[()] < total):
            for axis, index in enumerate(at):
                found[axis, count[()]] = index
            count[()] = count[()] + flags[at].astype("int64")
    return kernel.run()


@definition
def unique(
    s: Steps,
    x: Expr,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    equal_nan: bool = True,
) -> Expr:
    """The distinct elements, or slices along an axis, as in NumPy. The inverse is a vector.

    Unless they are `sorted`, they come in the order in which they first occur.
    """
    x = s.emit(flatten(x)) if axis is None else x
    sizes = sizes_of(x)
    along = s.axis(axis or 0, len(sizes))
    length, width = sizes[along], math.prod(sizes[:along]) * math.prod(sizes[along + 1 :])
    keys = s.emit(reshape(permute_dims(x, moved(len(sizes), along, 0)), [length, width]))
    order = _sorted_rows(s, keys)

    def starts_a_run(rows: te.Tensor) -> Any:
        def element(i: PrimExpr) -> PrimExpr:
            k = te.reduce_axis((0, width), "k")
            a, b = rows[tir.max(i - 1, 0), k], rows[i, k]
            return (i == 0) | te.max(_differ(a, b) if equal_nan else a != b, axis=k)  # type: ignore[no-any-return]

        return te.compute([length], element)

    def run_lengths(first: te.Tensor) -> Any:
        last = first.shape[0] - 1
        return te.compute(
            first.shape, lambda i: te.if_then_else(i < last, first[i + 1], length) - first[i]
        )

    is_first = s.te(starts_a_run, take(keys, order, 0))
    starts = flat_nonzero(s, is_first)
    index: Expr = s.emit(take(order, starts, 0))
    inverse = scatter_elements(order, order, cumsum(is_first, 0, "int64") - 1)
    counts: Expr = s.te(run_lengths, starts)
    if not sorted:
        by_occurrence = s.emit(argsort(index, dtype="int64"))
        index, counts = take(index, by_occurrence, 0), take(counts, by_occurrence, 0)
        inverse = take(argsort(by_occurrence, dtype="int64"), inverse, 0)
    extras = [index] * return_index + [inverse] * return_inverse + [counts] * return_counts
    values = take(x, index, along)
    return Tuple([values, *extras]) if extras else values
