"""Operators that pick or replace elements by position."""

import math
from collections.abc import Sequence
from typing import Any

from ... import tir
from ...ir.arguments import FLOATS, INT64_MAX
from ...ir.prim_expr import Size
from ...relax import Expr, const, op
from ...relax.op.creation import size_as_tensor
from ...relax.op.definition import dtype_of, sizes_of, widened
from ...relax.op.indexing import common_shape
from ...relax.op.search import search_sorted
from .call import Call, Value, converts
from .reductions import vector_norm
from .tensors import inverse, permuted

_REDUCTIONS = {
    "sum": "add",
    "add": "add",
    "prod": "mul",
    "multiply": "mul",
    "amax": "max",
    "amin": "min",
}


def not_negative(c: Call, indices: Expr) -> Expr:
    """For the operators in which PyTorch does not count from the end."""
    c.require(indices >= 0, "an index is negative")
    return indices


@converts("embedding")
def _embedding(c: Call, table: Expr, indices: Expr, *_: object) -> Expr:
    return op.take(table, not_negative(c, indices), 0)


@converts("embedding_renorm")
def _limit_norms(c: Call, table: Expr, indices: Expr, limit: float, order: float) -> Expr:
    rows = c.emit(widened(c.emit(op.take(table, chosen := op.flatten(indices), 0))))
    norms = vector_norm(rows, order, [1], keepdim=True)
    scaled = op.where(norms > limit, rows * (limit / (norms + 1e-7)), rows)
    return op.index_put(table, [chosen], scaled.astype(c.dtype))


@converts("index_select")
def _index_select(c: Call, x: Expr, axis: int, indices: Expr) -> Expr:
    result = op.take(c.lined(x), not_negative(c, c.lined(indices)), axis)
    return result if sizes_of(x) else op.reshape(result, [])


@converts("take")
def _take(c: Call, x: Expr, indices: Expr) -> Expr:
    return op.take(x, indices)


@converts("gather")
def _gather(c: Call, x: Expr, axis: int, indices: Expr) -> Expr:
    c.option("sparse_grad")
    if 0 in sizes_of(indices):
        return op.zeros(c.shape, c.dtype)
    result = op.gather_elements(c.lined(x), not_negative(c, c.lined(indices)), axis)
    return result if sizes_of(indices) else op.reshape(result, [])


class _Indexing:
    """`x[...]` by tensors, seen with the indexed axes in front."""

    def __init__(self, c: Call, x: Expr, indices: Sequence[Expr | None]) -> None:
        self.tensors: list[Expr] = []
        axes: list[int] = []
        position = 0
        for index in indices:
            if index is not None and dtype_of(index) in ("bool", "uint8"):
                rank = len(sizes_of(index))
                c.check_shape(index, sizes_of(x)[position : position + rank], "a mask")
                found = c.emit(op.nonzero(index))
                parts: list[Expr] = [c.emit(op.take(found, const(k), 0)) for k in range(rank)]
            else:
                parts = [] if index is None else [index]
            axes += range(position, position + len(parts))
            self.tensors += parts
            position += max(len(parts), index is None)
        rest = [axis for axis in range(len(sizes_of(x))) if axis not in axes]
        self.axes, self.order = axes, [*axes, *rest]
        common = common_shape(c, *map(sizes_of, self.tensors))
        self.sizes = [*common, *(sizes_of(x)[axis] for axis in rest)]
        # The new axes replace the indexed ones if those are adjacent, and come first otherwise.
        skipped = axes[0] if axes[-1] - axes[0] < len(axes) else 0
        front = range(len(common), len(common) + skipped)
        self.result_order = [*front, *(k for k in range(len(self.sizes)) if k not in front)]


@converts("index", "_unsafe_index")
def _index(c: Call, x: Expr, indices: Sequence[Expr | None]) -> Expr:
    view = _Indexing(c, x, indices)
    if len(view.tensors) == 1:
        return op.take(x, view.tensors[0], view.axes[0])
    return permuted(op.index_tensor(permuted(x, view.order), view.tensors), view.result_order)


@converts("index_put", "_unsafe_index_put")
def _index_put(
    c: Call, x: Expr, indices: Sequence[Expr | None], values: Expr, accumulate: bool
) -> Expr:
    values, mask, rank = c.cast(values, c.dtype), indices[0], len(sizes_of(x))
    is_mask = len(indices) == 1 and mask is not None and dtype_of(mask) == "bool"
    if mask is not None and is_mask and not accumulate and all(n == 1 for n in sizes_of(values)):
        aligned = op.reshape(mask, [*sizes_of(mask), *[1] * (rank - len(sizes_of(mask)))])
        return op.where(aligned, op.reshape(values, []), x)
    view = _Indexing(c, x, indices)
    sizes = [view.sizes[k] for k in view.result_order]
    spread = op.broadcast_to(
        op.reshape(values, sizes_of(values)[-len(sizes) :] if sizes else []), sizes
    )
    updates = permuted(spread, inverse(view.result_order))
    result = op.index_put(permuted(x, view.order), view.tensors, updates, accumulate)
    return permuted(result, inverse(view.order))


def _scatter_with(
    c: Call, x: Expr, axis: int, indices: Expr, source: Value, reduction: str
) -> Expr:
    indices = c.emit(not_negative(c, c.lined(indices)))
    counts, values = sizes_of(indices), c.tensor(source, dtype_of(x))
    if sizes_of(values):
        updates = op.strided_slice(values, range(len(counts)), [0] * len(counts), counts)
    else:
        updates = op.broadcast_to(values, counts)
    result = op.scatter_elements(c.lined(x), indices, updates, axis, reduction)
    return op.reshape(result, sizes_of(x))


@converts("scatter", "scatter_add")
def _scatter(c: Call, x: Expr, axis: int, indices: Expr, source: Value) -> Expr:
    name = c.option("reduce", "add" if c.name == "scatter_add" else None)
    return _scatter_with(c, x, axis, indices, source, _REDUCTIONS.get(name, "update"))


@converts("scatter_reduce")
def _scatter_reduce(c: Call, x: Expr, axis: int, indices: Expr, source: Expr, name: str) -> Expr:
    reduction, includes_old = _REDUCTIONS.get(name, "add"), c.option("include_self", True)
    if not includes_old:
        extremes = {"max": tir.min_value(c.dtype).value, "min": tir.max_value(c.dtype).value}
        identity = extremes.get(reduction, int(reduction == "mul"))
        x = c.emit(_scatter_with(c, x, axis, indices, identity, "update"))
    result = _scatter_with(c, x, axis, indices, source, reduction)
    if name != "mean":
        return result
    counts = _scatter_with(c, c.emit(op.full_like(x, int(includes_old))), axis, indices, 1, "add")
    return (op.divide if "float" in c.dtype else op.floor_divide)(result, op.maximum(counts, 1))


@converts("index_reduce")
def _index_reduce(c: Call, x: Expr, axis: int, indices: Expr, source: Expr, name: str) -> Expr:
    sizes = sizes_of(source := c.lined(source))
    trailing = len(sizes) - 1 - c.axis(axis, len(sizes))
    spread = op.broadcast_to(op.reshape(indices, [sizes[axis], *[1] * trailing]), sizes)
    result: Expr = _scatter_reduce(c, x, axis, c.emit(spread), source, name)
    return result


@converts("put")
def _put(c: Call, x: Expr, indices: Expr, source: Expr, accumulate: bool) -> Expr:
    x, indices, source = map(op.flatten, (x, indices, source))
    return op.reshape(op.index_put(x, [indices], source, accumulate), c.shape)


@converts("slice_scatter")
def _slice_scatter(
    c: Call, x: Expr, source: Expr, axis: int, start: Size | None, end: Size | None, step: int
) -> Expr:
    last = sizes_of(x)[axis] if end is None or end == INT64_MAX else end
    return op.slice_scatter(
        x, c.cast(source, c.dtype), 0 if start is None else start, last, step, axis
    )


@converts("select_scatter")
def _select_scatter(c: Call, x: Expr, source: Expr, axis: int, index: Size) -> Expr:
    update = c.emit(op.expand_dims(c.cast(source, c.dtype), axis))
    return op.scatter_elements(x, op.full(sizes_of(update), size_as_tensor(index)), update, axis)


@converts("masked_scatter")
def _masked_scatter(c: Call, x: Expr, mask: Expr, source: Expr) -> Expr:
    chosen = c.emit(op.flatten(op.broadcast_to(c.cast(mask, "bool"), c.shape)))
    available = size_as_tensor(math.prod(sizes_of(source)))
    c.require(op.sum(chosen.astype("int64")) <= available, "the source has too few elements")
    values = op.take(op.nn.pad(op.flatten(source), [0, 1]), op.cumsum(chosen, 0, "int64", True), 0)
    return op.where(op.reshape(chosen, c.shape), op.reshape(values, c.shape), x)


@converts("masked_select")
def _masked_select(c: Call, x: Expr, mask: Expr) -> Expr:
    sizes = common_shape(c, sizes_of(x), sizes_of(mask))
    found = op.nonzero(op.flatten(op.broadcast_to(mask, sizes)))
    return op.take(op.broadcast_to(x, sizes), op.flatten(found))


@converts("masked_scatter_backward")
def _source_gradient(c: Call, gradient: Expr, mask: Expr, sizes: Sequence[Size]) -> Expr:
    chosen = c.emit(_masked_select(c, gradient, mask))
    return op.reshape(op.nn.pad(chosen, [0, math.prod(sizes) - sizes_of(chosen)[0]]), sizes)


@converts("nonzero")
def _nonzero(c: Call, x: Expr) -> Expr:
    return op.permute_dims(op.nonzero(x))


@converts("nonzero_static")
def _nonzero_static(c: Call, x: Expr) -> Expr:
    found = c.emit(_nonzero(c, x))
    extra, filler = (
        c.option("size") - sizes_of(found)[0],
        c.tensor(c.option("fill_value", -1), c.dtype),
    )
    return op.nn.pad(found, [0, extra, 0, 0], "constant", filler)


def owners_of(starts: Expr, count: Size) -> Expr:
    """For each of `count` positions, the last of some runs that starts at or before it."""
    bounded = op.minimum(starts.astype("int64"), size_as_tensor(count))
    marks = op.scatter_elements(
        op.zeros([count + 1], "int64"), bounded, op.ones_like(bounded), 0, "add"
    )
    return op.strided_slice(op.cumsum(marks, 0), [0], [0], [count]) - 1


@converts("repeat_interleave.Tensor")
def _repeat_interleave(c: Call, repeats: Expr) -> Expr:
    c.option("output_size")
    c.require(repeats >= 0, "a number of repeats is negative")
    [count] = c.name_sizes(op.sum(repeats.astype("int64")))
    return owners_of(op.cumsum(repeats, 0, "int64", exclusive=True), count)


@converts("searchsorted", "bucketize")
def _search_sorted(c: Call, first: Any, second: Any) -> Expr:
    bounds, values = (first, second) if c.name == "searchsorted" else (second, first)
    if not isinstance(values, Expr):
        values = c.tensor(values, dtype_of(bounds) if dtype_of(bounds) in FLOATS else "float64")
    if (order := c.option("sorter")) is not None:
        bounds = c.emit(op.gather_elements(bounds, not_negative(c, order), -1))
    c.option("out_int32")
    is_right = c.option("side", "right" if c.option("right") else "left") == "right"
    if dtype_of(bounds) != dtype_of(values):
        bounds, values = c.cast(bounds, "float64"), c.cast(values, "float64")
    *lists, length = sizes_of(bounds)
    sizes = sizes_of(values)
    rows = op.reshape(values, [math.prod(lists), math.prod(sizes[len(lists) :])])
    found = search_sorted(c, op.reshape(bounds, [math.prod(lists), length]), rows, right=is_right)
    return op.reshape(found, sizes)
