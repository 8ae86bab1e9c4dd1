"""Operators that combine or order the elements along axes."""

import math
from collections.abc import Sequence

from ...ir.prim_expr import Size
from ...relax import Expr, op
from ...relax.op.creation import iota, size_as_tensor
from ...relax.op.definition import sizes_of, widened, working_dtype
from ...relax.op.scan import running_extreme_places
from ...relax.op.search import flat_nonzero, search_sorted
from .call import Call, converts

type _Dims = int | Sequence[int] | None

_REDUCTIONS = {
    "amax": op.max,
    "amin": op.min,
    "max": op.max,
    "min": op.min,
    "mean": op.mean,
    "prod": op.prod,
    "sum": op.sum,
}


def _restored(c: Call, x: Expr, result: Expr) -> Expr:
    return result if sizes_of(x) else op.reshape(result, [])


@converts("amax", "amin", "max.default", "min.default", "mean", "prod", "sum")
def _reduce(c: Call, x: Expr, dims: _Dims = None, keepdim: bool = False) -> Expr:
    axes = c.dims(x, dims)
    if c.name in ("amax", "amin", "max", "min"):
        c.check(1, math.prod(sizes_of(x)[k] for k in axes), "an axis is empty", at_most=True)
    return _REDUCTIONS[c.name](c.cast(x, c.dtype), axes, keepdim)


@converts("any", "all")
def _any(c: Call, x: Expr, dims: _Dims = None, keepdim: bool = False) -> Expr:
    axes = [] if dims == [] else c.dims(x, dims)
    return (op.max if c.name == "any" else op.min)(c.cast(x, "bool"), axes, keepdim)


@converts("argmax", "argmin")
def _arg_extreme(c: Call, x: Expr, axis: int | None, keepdim: bool) -> Expr:
    search = op.argmax if "max" in c.name else op.argmin
    return _restored(c, x, search(c.lined(x), axis, keepdim))


@converts("max.dim", "min.dim")
def _extreme(c: Call, x: Expr, axis: int, keepdim: bool) -> list[Expr]:
    return [_reduce(c, x, axis, keepdim), _arg_extreme(c, x, axis, keepdim)]


@converts("var.correction", "var_mean.correction")
def _variance(c: Call, x: Expr, dims: _Dims) -> Expr | list[Expr]:
    axes, keepdim, wide = c.dims(x, dims), c.option("keepdim", False), working_dtype(c.dtype)
    count, lost = (
        c.tensor(n, wide)
        for n in (math.prod(sizes_of(x)[k] for k in axes), c.option("correction", 1))
    )
    variance = op.variance(widened(x), axes, keepdim) * (count / op.maximum(count - lost, 0))
    return variance if c.name == "var" else [variance, op.mean(x, axes, keepdim)]


def vector_norm(x: Expr, order: float, axes: Sequence[int], keepdim: bool = False) -> Expr:
    if math.isinf(order):
        return (op.max if order > 0 else op.min)(op.abs(x), axes, keepdim)
    if order == 0:
        return op.sum(op.where(op.equal(x, 0), 0, op.ones_like(x)), axes, keepdim)
    total = op.sum(op.abs(x) ** order, axes, keepdim)
    return op.sqrt(total) if order == 2 else total ** (1 / order)


@converts("linalg_vector_norm")
def _vector_norm(c: Call, x: Expr, order: float, dims: _Dims, keepdim: bool) -> Expr:
    return vector_norm(c.cast(x, working_dtype(c.dtype)), order, c.dims(x, dims), keepdim)


@converts("_cdist_forward")
def _distances(c: Call, a: Expr, b: Expr, order: float, _: object = None) -> Expr:
    return vector_norm(op.expand_dims(widened(a), -2) - op.expand_dims(widened(b), -3), order, [-1])


@converts("_pdist_forward")
def _pair_distances(c: Call, x: Expr, order: float) -> Expr:
    count = sizes_of(x)[0]
    pairs = op.flatten(op.nonzero(op.flatten(iota([count, 1]) < iota([count]))))
    return op.take(_distances(c, x, x, order), pairs)


@converts("cumsum", "cumprod", "logcumsumexp")
def _scan(c: Call, x: Expr, axis: int) -> Expr:
    return _restored(c, x, getattr(op, c.name)(c.cast(c.lined(x), c.dtype), axis))


@converts("cummax", "cummin")
def _running_extreme(c: Call, x: Expr, axis: int) -> list[Expr]:
    places = c.emit(running_extreme_places(c, c.lined(x), axis, largest=c.name == "cummax"))
    return [_restored(c, x, y) for y in (op.gather_elements(c.lined(x), places, axis), places)]


@converts("_softmax", "_log_softmax", "_safe_softmax")
def _softmax(c: Call, x: Expr, axis: int, _: object = None) -> Expr:
    values = c.cast(c.lined(x), c.dtype)
    result = (op.nn.log_softmax if c.name == "_log_softmax" else op.nn.softmax)(values, axis)
    if c.name == "_safe_softmax":
        result = op.where(op.equal(op.max(values, axis, keepdims=True), -math.inf), 0, result)
    return _restored(c, x, result)


@converts("sort")
def _sort(c: Call, x: Expr, axis: int | None = None, descending: bool = False) -> list[Expr]:
    c.option("stable")
    axis, descending = (
        c.option("dim", -1 if axis is None else axis),
        c.option("descending", descending),
    )
    order = c.emit(op.argsort(c.lined(x), axis, descending, "int64"))
    return [_restored(c, x, y) for y in (op.gather_elements(c.lined(x), order, axis), order)]


@converts("topk")
def _top_k(c: Call, x: Expr, count: Size, axis: int, largest: bool, _sorted: bool) -> list[Expr]:
    return [
        _restored(c, x, y)
        for y in c.emit(op.topk(c.lined(x), count, axis, "both", largest, "int64"))
    ]


@converts("kthvalue")
def _kth_value(c: Call, x: Expr, k: Size | Expr, axis: int, keepdim: bool) -> list[Expr]:
    values = c.lined(x)
    if isinstance(k, Expr):
        chosen = op.gather_elements(op.argsort(values, axis, dtype="int64"), k - 1, axis)
    else:
        least = op.topk(values, k, axis, "indices", largest=False, dtype="int64")
        chosen = op.take(least, op.shape_to_tensor([k - 1]), axis)
    return [op.reshape(y, c.shape) for y in (op.gather_elements(values, chosen, axis), chosen)]


@converts("median", "nanmedian")
def _median(c: Call, x: Expr, axis: int | None = None, keepdim: bool = False) -> Expr | list[Expr]:
    """The lower of two. `median` gives the first NaN, which is sorted after all the numbers."""
    values = c.emit(op.flatten(x)) if axis is None else c.lined(x)
    size = sizes_of(values)[axis or 0]
    numbers = op.sum(op.equal(values, values).astype("int64"), axis or 0, keepdims=True)
    k = op.maximum((numbers + 1) // 2, 1)
    if c.name == "median":
        k = op.where(numbers < size_as_tensor(size), numbers + 1, k)
    results: list[Expr] = _kth_value(c, values, k, axis or 0, keepdim)
    return results[0] if axis is None else results


def _starts_a_run(x: Expr, axis: int, others: Sequence[int] = ()) -> Expr:
    """Whether each element differs from the one before it, anywhere along the other axes."""
    *_, length = sizes = sizes_of(x)[: axis + 1]
    before = op.take(x, op.maximum(iota([length]) - 1, 0), axis)
    differs = op.max(op.not_equal(x, before), others)
    trailing = len(sizes_of(x)) - len(sizes) if not others else 0
    return op.logical_or(differs, op.equal(iota([length, *[1] * trailing]), 0))


@converts("mode")
def _mode(c: Call, x: Expr, axis: int, keepdim: bool) -> list[Expr]:
    """The least of the most frequent, at its last place."""
    x = c.lined(x)
    axis = c.axis(axis, rank := len(sizes_of(x)))
    order = c.emit(op.argsort(x, axis, dtype="int64"))
    starts = c.emit(_starts_a_run(c.emit(op.gather_elements(x, order, axis)), axis))
    places = iota([sizes_of(x)[axis], *[1] * (rank - 1 - axis)])
    lengths = places - running_extreme_places(c, starts, axis, largest=True)
    chosen = op.gather_elements(order, op.argmax(lengths, axis, keepdims=True), axis)
    return [op.reshape(y, c.shape) for y in (op.gather_elements(x, chosen, axis), chosen)]


@converts("_unique2", "unique_dim")
def _unique(c: Call, x: Expr, *rest: int) -> list[Expr]:
    axis = rest[0] if c.name == "unique_dim" else None
    values, inverse, counts = c.emit(op.unique(x, True, False, True, True, axis, equal_nan=False))
    return [values, op.reshape(inverse, sizes_of(x)) if axis is None else inverse, counts]


@converts("unique_consecutive")
def _unique_runs(c: Call, x: Expr, _inverse: bool, _counts: bool, dim: int | None) -> list[Expr]:
    values = c.emit(op.flatten(x)) if dim is None else c.lined(x)
    axis = c.axis(dim or 0, rank := len(sizes_of(values)))
    starts = c.emit(_starts_a_run(values, axis, [k for k in range(rank) if k != axis]))
    first, runs = flat_nonzero(c, starts), c.emit(op.cumsum(starts, 0, "int64") - 1)
    inverse = op.reshape(runs, sizes_of(x)) if dim is None else runs
    return [
        op.take(values, first, axis),
        inverse,
        _totals(sizes_of(first)[0], runs, op.ones_like(runs)),
    ]


def _totals(count: Size, places: Expr, weights: Expr) -> Expr:
    zeros = op.broadcast_to(op.zeros_like(op.sum(weights)), [count])
    return op.scatter_elements(zeros, places, weights, 0, "add")


@converts("bincount")
def _count_bins(c: Call, x: Expr, weights: Expr | None, least: Size) -> Expr:
    c.require((x := c.cast(x, "int64")) >= 0, "the input must not be negative")
    [count] = c.name_sizes(op.maximum(op.max(x) + 1, size_as_tensor(least)))
    return _totals(count, x, op.ones_like(x) if weights is None else c.cast(weights, c.dtype))


def _range(c: Call, values: Expr, bounds: Sequence[float] | None) -> tuple[Expr, Expr]:
    low, high = (c.tensor(x, "float64") for x in bounds or (op.min(values), op.max(values)))
    margin = op.equal(low, high).astype("float64") * (1 if c.name == "histc" else 0.5)
    # Without values, the least is greater than the greatest.
    return op.where(low > high, 0, low - margin), op.where(low > high, 1, high + margin)


@converts("histc")
def _even_histogram(c: Call, x: Expr, bins: int, low: float, high: float) -> Expr:
    values = c.cast(op.flatten(x), "float64")
    first, last = _range(c, values, None if low == high else (low, high))
    places = op.clip(((values - first) * bins / (last - first)).astype("int64"), 0, bins - 1)
    return _totals(bins, places, op.logical_and(values >= first, values <= last).astype("int64"))


@converts("histogram")
def _histogram(c: Call, x: Expr, bins: Expr | int) -> list[Expr]:
    values, edges = c.emit(op.flatten(x)), bins
    if not isinstance(edges, Expr):
        first, last = _range(c, c.cast(values, "float64"), c.option("range"))
        shares = iota([edges + 1]).astype("float64") / edges
        edges = c.cast(first * (1 - shares) + last * shares, c.dtype)
    count, weights = sizes_of(edges)[0] - 1, c.option("weight", op.ones_like(x))
    passed = search_sorted(c, op.expand_dims(edges, 0), op.expand_dims(values, 0), right=True)
    is_inside = op.logical_and(values >= op.min(edges), values <= op.max(edges))
    places = op.clip(op.flatten(passed) - 1, 0, size_as_tensor(count - 1))
    totals = _totals(count, places, op.where(is_inside, op.flatten(weights), 0))
    if c.option("density"):
        low, high = (op.strided_slice(edges, [0], [k], [k + count]) for k in range(2))
        totals = totals / op.sum(totals) / (high - low)
    return [totals, edges]
