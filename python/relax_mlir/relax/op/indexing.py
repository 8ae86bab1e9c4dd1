"""Operators that pick or replace elements by position.

A negative index counts from the end, and one that is out of range is an error.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from ... import te, tir
from ...ir.arguments import FLOATS, as_int, as_list
from ...ir.prim_expr import PrimExpr, Size, as_size, binary
from ...ir.sizes import simplify
from ..expr import Expr, Operand, const
from .arithmetic import clip, equal, maximum, not_equal, sign, where
from .creation import iota, ones_like
from .definition import Loops, Steps, definition, dtype_of, narrowed, sizes_of, widened
from .layout import broadcast_to, expand_dims, flatten, reshape, shape_to_tensor, stack


def from_start(index: PrimExpr, size: Size) -> PrimExpr:
    """One that is out of range stays so, and fails the check that every computed index gets."""
    if index.dtype.startswith("uint"):
        return index.astype("int64")
    index = index.astype("int64")
    return tir.Select(index < 0, index + size, index)


def unflattened(flat: PrimExpr, sizes: Sequence[Size]) -> list[PrimExpr]:
    """The position of an element in row-major order."""
    inner: list[PrimExpr] = []
    for size in reversed(sizes[1:]):
        flat, inner = flat // size, [flat % size, *inner]
    return [flat, *inner] if sizes else []


def common_shape(s: Steps, *shapes: Sequence[Size]) -> list[Size]:
    """What the shapes broadcast to."""
    result: list[Size] = []
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        size = simplify(functools.reduce(functools.partial(binary, "broadcast"), sizes))
        for own in sizes:
            s.check((own - 1) * (own - size), 0, "the shapes do not broadcast")
        result.insert(0, size)
    return result


def _element_axis(s: Steps, data: Expr, indices: Expr, axis: int) -> int:
    sizes, counts = sizes_of(data), sizes_of(s.indices(indices))
    axis = s.axis(axis, len(sizes))
    if len(counts) != len(sizes):
        raise s.error(f"the data {sizes} and the indices {counts} differ in rank")
    for other in set(range(len(sizes))) - {axis}:
        s.check(counts[other], sizes[other], "the indices outgrow the data", at_most=True)
    return axis


@definition
def gather_elements(s: Steps, data: Expr, indices: Expr, axis: int = 0) -> Expr:
    """Each element of the result has an index of its own along `axis`."""
    axis = _element_axis(s, data, indices, axis)

    def compute(x: te.Tensor, chosen: te.Tensor) -> Any:
        return te.compute(
            chosen.shape,
            lambda *at: x(*at[:axis], from_start(chosen(*at), x.shape[axis]), *at[axis + 1 :]),
        )

    return s.te(compute, data, indices)


def _tuple_length(s: Steps, data: Expr, indices: Expr, batch: int) -> int:
    sizes, counts = sizes_of(data), sizes_of(s.indices(indices))
    depth = counts[-1] if counts else None
    if not isinstance(depth, int) or not 0 <= batch < len(counts) or batch + depth > len(sizes):
        raise s.error(
            f"cannot index {sizes} by {counts}" + f" with batch_dims={batch}" * bool(batch)
        )
    return depth


@definition
def gather_nd(s: Steps, data: Expr, indices: Expr, batch_dims: int = 0) -> Expr:
    """The last axis of `indices` holds a position in the axes of `data` after the batch."""
    sizes, counts, batch = sizes_of(data), sizes_of(indices), as_int(batch_dims, "batch_dims")
    depth = _tuple_length(s, data, indices, batch)
    for axis in range(batch):
        s.check(counts[axis], sizes[axis], "the batch sizes differ")

    def compute(x: te.Tensor, chosen: te.Tensor) -> Any:
        def element(*at: PrimExpr) -> PrimExpr:
            lead, rest = at[: len(counts) - 1], at[len(counts) - 1 :]
            picked = [from_start(chosen(*lead, k), sizes[batch + k]) for k in range(depth)]
            return x(*lead[:batch], *picked, *rest)

        return te.compute([*counts[:-1], *sizes[batch + depth :]], element)

    return s.te(compute, data, indices)


def _broadcast_indices(s: Steps, data: Expr, indices: Sequence[Expr]) -> list[Expr]:
    tensors = list(map(s.indices, as_list(indices, "the indices")))
    if not 0 < len(tensors) <= len(sizes_of(data)):
        raise s.error(f"cannot index {sizes_of(data)} by {len(tensors)} tensors")
    common = common_shape(s, *map(sizes_of, tensors))
    return [s.emit(broadcast_to(x, common)) for x in tensors]


@definition
def index_tensor(s: Steps, data: Expr, indices: Sequence[Expr]) -> Expr:
    """`data[i, j, ...]` for integer tensors that broadcast, as in NumPy."""

    def compute(x: te.Tensor, chosen: list[te.Tensor]) -> Any:
        rank = chosen[0].ndim

        def element(*at: PrimExpr) -> PrimExpr:
            picked = [from_start(i(*at[:rank]), n) for i, n in zip(chosen, x.shape, strict=False)]
            return x(*picked, *at[rank:])

        return te.compute([*chosen[0].shape, *x.shape[len(chosen) :]], element)

    return s.te(compute, data, _broadcast_indices(s, data, indices))


type _Target = Callable[[tir.Buffer, list[PrimExpr]], list[PrimExpr]]

_REDUCTIONS: dict[str, Callable[[PrimExpr, PrimExpr], PrimExpr]] = {
    "update": lambda _, new: new,
    "add": lambda old, new: old | new if old.dtype == "bool" else old + new,
    "mul": lambda old, new: old & new if old.dtype == "bool" else old * new,
    "max": tir.max,
    "min": tir.min,
}


def _scatter(
    s: Steps,
    data: Expr,
    indices: Expr,
    updates: Expr,
    reduction: str,
    target: _Target,
    in_order: int,
) -> Expr:
    """Applies the updates, in order along so many axes. `target` gives the element for each."""
    if dtype_of(data) != dtype_of(updates):
        raise s.error(f"the data is {dtype_of(data)}, but the updates are {dtype_of(updates)}")
    if s.one_of("reduction", reduction, [*_REDUCTIONS, "mean"]) == "mean":
        is_float = dtype_of(data) in FLOATS
        wide = "float64" if is_float else "uint64" if dtype_of(data) == "uint64" else "int64"
        terms = s.cast(data, wide), s.cast(updates, wide)
        total = _scatter(s, terms[0], indices, terms[1], "add", target, in_order)
        first, others = (s.emit(ones_like(x)) for x in terms)
        count = _scatter(s, first, indices, others, "add", target, in_order)
        return (total / count if is_float else total // count).astype(dtype_of(data))

    accumulates = reduction in ("add", "mul")
    kernel = Loops(s)
    result = kernel.operand("data", widened(data) if accumulates else data, updated=True)
    chosen = kernel.operand("indices", indices)
    values = kernel.operand("updates", widened(updates) if accumulates else updates)
    with contextlib.ExitStack() as loops:
        at = [loops.enter_context(kernel.loop(size)) for size in values.shape[:in_order]]
        if slices := values.shape[in_order:]:
            at += loops.enter_context(kernel.block(*slices))
        element = target(chosen, at)
        result[element] = _REDUCTIONS[reduction](result[element], values[at])
    return narrowed(kernel.run(), data) if accumulates else kernel.run()


@definition
def scatter_elements(
    s: Steps, data: Expr, indices: Expr, updates: Expr, axis: int = 0, reduction: str = "update"
) -> Expr:
    """A copy of `data` with `updates` where `gather_elements` would read.

    `reduction` is "update", "add", "mul", "max", "min" or "mean", and includes the old element.
    """
    axis = _element_axis(s, data, indices, axis)
    s.check_shape(updates, sizes_of(indices), "the updates")

    def target(chosen: tir.Buffer, at: list[PrimExpr]) -> list[PrimExpr]:
        return [*at[:axis], from_start(chosen[at], sizes_of(data)[axis]), *at[axis + 1 :]]

    return _scatter(s, data, indices, updates, reduction, target, len(sizes_of(updates)))


@definition
def scatter_nd(
    s: Steps, data: Expr, indices: Expr, updates: Expr, reduction: str = "update"
) -> Expr:
    """A copy of `data` with `updates` where `gather_nd` would read, as in `scatter_elements`."""
    sizes, counts, depth = sizes_of(data), sizes_of(indices), _tuple_length(s, data, indices, 0)
    s.check_shape(updates, [*counts[:-1], *sizes[depth:]], "the updates")

    def target(chosen: tir.Buffer, at: list[PrimExpr]) -> list[PrimExpr]:
        lead, rest = at[: len(counts) - 1], at[len(counts) - 1 :]
        return [*(from_start(chosen[*lead, k], sizes[k]) for k in range(depth)), *rest]

    return _scatter(s, data, indices, updates, reduction, target, len(counts) - 1)


@definition
def index_put(
    s: Steps, data: Expr, indices: Sequence[Expr], values: Expr, accumulate: bool = False
) -> Expr:
    """A copy of `data` after `data[i, j, ...] = values`, or `+=` for every repeated position."""
    chosen = _broadcast_indices(s, data, indices)
    updates = broadcast_to(values, [*sizes_of(chosen[0]), *sizes_of(data)[len(chosen) :]])
    positions = stack([s.cast(x, "int64") for x in chosen], -1)
    return scatter_nd(data, positions, updates, "add" if accumulate else "update")


@definition
def slice_scatter(
    s: Steps, input_tensor: Expr, src: Expr, start: Size, end: Size, step: int, axis: int = 0
) -> Expr:
    """A copy of the input with `src` in place of `[start:end:step]` along an axis."""
    sizes, stride = list(sizes_of(input_tensor)), as_int(step, "step")
    axis = s.axis(axis, len(sizes))
    if stride <= 0:
        raise s.error(f"the step must be positive, not {stride}")
    first, last = (slice_bound(as_size(bound, "a bound"), sizes[axis]) for bound in (start, end))
    sizes[axis] = simplify(binary("max", (last - first + stride - 1) // stride, 0))
    s.check_shape(src, sizes, "the source")
    kernel = Loops(s)
    result = kernel.operand("data", input_tensor, updated=True)
    values = kernel.operand("source", src)
    with kernel.block(*sizes) as at:
        result[*at[:axis], first + at[axis] * stride, *at[axis + 1 :]] = values[at]
    return kernel.run()


def slice_bound(bound: Size, size: Size) -> Size:
    """A bound of a slice, counted from the start."""
    is_negative = binary("min", binary("max", 0 - bound, 0), 1)
    return simplify(binary("min", binary("max", bound + is_negative * size, 0), size))


@definition
def one_hot(
    s: Steps, indices: Expr, on_value: Operand, off_value: Operand, depth: Size, axis: int = -1
) -> Expr:
    """`on_value` at each index along a new axis of size `depth`, and `off_value` elsewhere."""
    rank = len(sizes_of(s.indices(indices))) + 1
    axis = s.axis(axis, rank)
    positions = iota([as_size(depth, "depth"), *[1] * (rank - axis - 1)])
    is_hot = equal(expand_dims(s.cast(indices, "int64"), axis), positions)
    if not isinstance(on_value, Expr):
        on_value = const(on_value, dtype_of(off_value) if isinstance(off_value, Expr) else None)
    return where(is_hot, on_value, off_value)


def _reindexed(
    s: Steps, x: Expr, axis: int, size: Size, source: Callable[[PrimExpr], PrimExpr]
) -> Expr:
    def compute(data: te.Tensor) -> Any:
        return te.compute(
            [*data.shape[:axis], size, *data.shape[axis + 1 :]],
            lambda *at: data(*at[:axis], source(at[axis]), *at[axis + 1 :]),
        )

    return s.te(compute, x)


@definition
def flip(s: Steps, data: Expr, axis: int | Sequence[int] | None = None) -> Expr:
    """Reverses some axes, or all."""
    rank = len(sizes_of(data))
    axes = range(rank) if axis is None else s.axes(axis, rank)

    def compute(x: te.Tensor) -> Any:
        def element(*at: PrimExpr) -> PrimExpr:
            return x(*(x.shape[k] - 1 - i if k in axes else i for k, i in enumerate(at)))

        return te.compute(x.shape, element)

    return s.te(compute, data)


@definition
def repeat(s: Steps, data: Expr, repeats: Size, axis: int | None = None) -> Expr:
    """Repeats each element along an axis, or in the flat tensor."""
    data = s.emit(flatten(data)) if axis is None else data
    along, count = s.axis(axis or 0, len(sizes_of(data))), as_size(repeats, "repeats")
    s.check(0, count, "repeats must not be negative", at_most=True)
    divisor = simplify(binary("max", count, 1))
    return _reindexed(s, data, along, sizes_of(data)[along] * count, lambda i: i // divisor)


@definition
def tile(s: Steps, data: Expr, repeats: Size | Sequence[Size]) -> Expr:
    """Repeats the whole tensor along each axis. The shorter of the two lists starts with ones."""
    counts = as_list([repeats] if isinstance(repeats, int | PrimExpr) else repeats, "repeats")
    rank = max(len(counts), len(sizes_of(data)))
    counts, sizes = ([*[1] * (rank - len(given)), *given] for given in (counts, sizes_of(data)))
    pairs = list(zip(counts, sizes, strict=True))
    spread = reshape(data, [n for size in sizes for n in (1, size)])
    repeated = broadcast_to(spread, [n for pair in pairs for n in pair])
    return reshape(repeated, [count * size for count, size in pairs])


@definition
def dynamic_strided_slice(
    s: Steps, x: Expr, begin: Expr, end: Expr, strides: Expr, axes: Sequence[int] | None = None
) -> Expr:
    """`x[begin:end:stride]`, where the three are integer vectors over `axes`, or over all."""
    shape = list(sizes_of(x))
    along = s.axes(range(len(shape)) if axes is None else axes, len(shape))
    if len(set(along)) != len(along):
        raise s.error("an axis is given twice")
    sizes = shape_to_tensor([shape[axis] for axis in along])
    for vector in (begin, end, strides):
        s.check_shape(s.indices(vector), [len(along)], "each bound")
    s.require(not_equal(strides, 0), "a stride must not be zero")
    step = s.emit(clip(s.cast(strides, "int64"), -(2**62), 2**62))
    lowest = -(step < 0).astype("int64")
    first, last = (
        s.emit(clip(where(bound < 0, bound + sizes, bound), lowest, sizes + lowest))
        for bound in (s.cast(begin, "int64"), s.cast(end, "int64"))
    )
    counts = s.name_sizes(maximum((last - first + step - sign(step)) // step, 0))
    for axis, count in zip(along, counts, strict=True):
        shape[axis] = count

    def compute(data: te.Tensor, start: te.Tensor, stride: te.Tensor) -> Any:
        def element(*at: PrimExpr) -> PrimExpr:
            moved = {axis: start[k] + at[axis] * stride[k] for k, axis in enumerate(along)}
            return data(*(moved.get(axis, index) for axis, index in enumerate(at)))

        return te.compute(shape, element)

    return s.te(compute, x, first, step)
