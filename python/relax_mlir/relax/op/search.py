"""Sorting and searching. Sorts are stable, and put NaN above every number."""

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
from .layout import expand_dims, flatten, permute_dims, reshape, take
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


def _is_below(a: PrimExpr, b: PrimExpr) -> PrimExpr:
    return (a < b) | (tir.isnan(b) & ~tir.isnan(a)) if a.dtype in FLOATS else a < b


def _differ(a: PrimExpr, b: PrimExpr) -> PrimExpr:
    return _is_below(a, b) | _is_below(b, a)


def _sorted_order(s: Steps, keys: Expr, descending: bool) -> Expr:
    """A merge sort of each `[length, width]` matrix of keys, whose rows compare like words."""
    lists, length, width = sizes_of(keys)
    kernel = Loops(s)
    key = kernel.operand("keys", keys)
    order = kernel.result("order", [lists, length], "int64")

    def precedes(which: PrimExpr, a: PrimExpr, b: PrimExpr) -> PrimExpr:
        a, b = (b, a) if descending else (a, b)
        if width == 1:
            return _is_below(key[which, a, 0], key[which, b, 0])
        k = te.reduce_axis((0, width), "k")
        first = te.min(k, axis=k, where=_differ(key[which, a, k], key[which, b, k]))
        return tir.if_then_else(
            first < width, _is_below(key[which, a, first], key[which, b, first]), False
        )

    with kernel.loop(lists, "list", parallel=True) as which:
        runs = kernel.alloc([2, length], "int64", "runs")
        side, run, left, right = (kernel.alloc([], "int64") for _ in range(4))
        with kernel.loop(length) as i:
            runs[0, i] = i
        run[()] = 1
        with kernel.loop(63, "level"), kernel.if_(run[()] < length):
            source, span = kernel.let(side[()]), kernel.let(run[()])
            with kernel.loop(tir.ceildiv(length, 2 * span), "pair") as pair:
                low = kernel.let(pair * 2 * span)
                middle, high = (kernel.let(tir.min(low + n * span, length)) for n in (1, 2))
                left[()], right[()] = low, middle
                with kernel.loop(high - low) as i:
                    a, b = kernel.let(left[()]), kernel.let(right[()])
                    takes_right = kernel.let(
                        tir.if_then_else(
                            (a < middle) & (b < high),
                            precedes(which, runs[source, b], runs[source, a]),
                            a >= middle,
                        )
                    )
                    runs[1 - source, low + i] = runs[source, tir.Select(takes_right, b, a)]
                    left[()] = a + (~takes_right).astype("int64")
                    right[()] = b + takes_right.astype("int64")
            side[()], run[()] = 1 - source, 2 * span
        with kernel.loop(length) as i:
            order[which, i] = runs[side[()], i]
    return kernel.run()


@definition
def argsort(
    s: Steps, data: Expr, axis: int = -1, descending: bool = False, dtype: DTypeLike = "int32"
) -> Expr:
    """The positions along an axis, in the order of their elements."""
    rank = len(sizes_of(data))
    axis = s.axis(axis, rank)
    rows = s.emit(permute_dims(data, moved(rank, axis, rank - 1)))
    *others, length = sizes_of(rows)
    order = _sorted_order(s, s.emit(reshape(rows, [math.prod(others), length, 1])), descending)
    restored = permute_dims(reshape(order, sizes_of(rows)), moved(rank, rank - 1, axis))
    return s.cast(restored, as_dtype(dtype))


def sort(x: Expr, axis: int = -1, descending: bool = False) -> Expr:
    return gather_elements(x, argsort(x, axis, descending, "int64"), axis)


def _first(s: Steps, x: Expr, axis: int, count: Size) -> Expr:
    def compute(data: te.Tensor) -> Any:
        return te.compute([*data.shape[:axis], count, *data.shape[axis + 1 :]], data.__call__)

    return s.te(compute, x)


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
    indices = _first(s, argsort(data, axis, largest, "int64"), axis, count)
    both = Tuple([gather_elements(data, indices, axis), s.cast(indices, as_dtype(dtype))])
    results = {"both": both, "values": both.fields[0], "indices": both.fields[1]}
    return results[s.one_of("ret_type", ret_type, results)]


def flat_nonzero(s: Steps, x: Expr) -> Expr:
    """The positions in the flat tensor of the elements that are not zero."""
    if 0 in sizes_of(x):
        return s.emit(iota([0]))
    kernel = Loops(s)
    flags = kernel.operand("flags", s.cast(flatten(x), "bool"))
    found = kernel.result("found", flags.shape, "int64")
    count = kernel.result("count", [1], "int64")
    count[0] = 0
    with kernel.loop(flags.shape[0]) as i, kernel.if_(flags[i]):
        found[count[0]] = i
        count[0] = count[0] + 1
    positions, total = kernel.run()
    return _first(s, positions, 0, *s.name_sizes(total))


@definition
def nonzero(s: Steps, x: Expr) -> Expr:
    """The positions of the elements that are not zero, as int64 `[rank, count]`."""
    sizes = sizes_of(x)

    def compute(flat: te.Tensor) -> Any:
        def element(row: PrimExpr, i: PrimExpr) -> PrimExpr:
            rest, result = flat[i], tir.const(0)
            for axis in reversed(range(len(sizes))):
                result = tir.Select(row == axis, rest % sizes[axis], result)
                rest = rest // sizes[axis]
            return result

        return te.compute([len(sizes), flat.shape[0]], element)

    return s.te(compute, flat_nonzero(s, x))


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
    order = s.emit(flatten(_sorted_order(s, s.emit(expand_dims(keys, 0)), descending=False)))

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
