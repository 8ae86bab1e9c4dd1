"""Sequences whose length or positions only the run tells.

The items lie one after another in a vector, which only grows. A table has a row for each: where
it starts, and its sizes. Inserting and erasing thus move no elements.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

from ...ir.prim_expr import Size
from ...relax import Expr, Tuple, Var, const, op
from ...relax.emitter import Emitter
from ...relax.op.creation import iota, size_as_tensor
from ...relax.op.definition import Loops, Steps, dtype_of, sizes_of
from .loops import Layout, appended


class Packed(Expr):
    """`parts` are the elements, how many of them are used, the flat table and the length."""

    parts: tuple[Expr, Expr, Expr, Expr]
    dtype: str
    #: What all items have in common. None if there are known to be none.
    item: Layout | None

    def __init__(self, parts: Sequence[Expr], dtype: str, item: Layout | None) -> None:
        super().__init__(parts=tuple(parts), dtype=dtype, item=item)

    def _emit(self, emitter: Emitter, args: list[Var]) -> Var:
        return emitter.group(emitter.evaluate_all(self.parts))


def empty(dtype: str) -> Packed:
    zero = const(0, "int64")
    return Packed([op.zeros([0], dtype), zero, op.zeros([0], "int64"), zero], dtype, None)


def common_item(node: Steps, first: Layout | None, second: Layout | None) -> Layout | None:
    if first is None or second is None:
        return first or second
    if (joined := first.joined(second)) is None:
        raise node.error(
            f"a sequence that changes at run time cannot hold both {first.info} and {second.info}"
        )
    return joined


def pack(node: Steps, sequence: Expr) -> Packed:
    if isinstance(sequence, Packed):
        return sequence
    if not isinstance(sequence, Tuple):
        raise node.error("expected a sequence, not a tensor")
    items = list(map(node.emit, sequence))
    item = functools.reduce(functools.partial(common_item, node), map(Layout.of, items), None)
    starts = [*itertools.accumulate((math.prod(sizes_of(x)) for x in items), initial=0)]
    rows = [op.shape_to_tensor([k, *sizes_of(x)]) for k, x in zip(starts, items, strict=False)]
    elements, length = op.concat(items, None), const(len(items), "int64")
    parts = elements, size_as_tensor(starts[-1]), op.concat(rows), length
    return Packed(list(map(node.emit, parts)), dtype_of(items[0]), item)


def _item(node: Steps, sequence: Packed) -> Layout:
    if sequence.item is None:
        raise node.error("the sequence is empty")
    return sequence.item


def _first(node: Steps, vector: Expr, sizes: Sequence[Size], start: Size = 0) -> Var:
    part = op.strided_slice(vector, [0], [start], [start + math.prod(sizes)])
    return node.emit(op.reshape(part, sizes))


def _table(node: Steps, sequence: Packed) -> Var:
    rank = len(sequence.item.sizes) if sequence.item else 0
    return _first(node, sequence.parts[2], [*node.name_sizes(sequence.parts[3]), 1 + rank])


def _position(node: Steps, sequence: Packed, given: Expr | None, *, or_end: bool = False) -> Var:
    """From the start. By default it is the last."""
    length = sequence.parts[3]
    position = length - int(not or_end) if given is None else node.cast(given, "int64")
    is_inside = op.logical_and(position >= -length, position < length + int(or_end))
    node.require(is_inside, "the position is out of range for the sequence")
    return node.emit(op.where(position < 0, position + length, position))


def _sizes(node: Steps, known: Sequence[Size | None], vector: Expr) -> list[Size]:
    named = node.name_sizes(vector) if any(size is None for size in known) else []
    return [named[axis] if size is None else size for axis, size in enumerate(known)]


def item_at(node: Steps, sequence: Packed, position: Expr) -> Expr:
    known = _item(node, sequence).sizes
    width, index = 1 + len(known), _position(node, sequence, position)
    row = op.take(sequence.parts[2], iota([width]) + index * width, 0)
    start, *sizes = _sizes(node, [None, *known], row)
    return _first(node, sequence.parts[0], sizes, start)


def inserted(node: Steps, sequence: Packed, x: Var, position: Expr | None) -> Packed:
    if dtype_of(x) != sequence.dtype:
        raise node.error(f"the sequence holds {sequence.dtype}, not {dtype_of(x)}")
    elements, used, table, length = map(node.emit, sequence.parts)
    item, width = common_item(node, sequence.item, Layout.of(x)), 1 + len(sizes_of(x))
    row = node.emit(op.concat([op.flatten(used), op.shape_to_tensor(sizes_of(x))]))
    parts = [appended(node, elements, used, x), used + size_as_tensor(math.prod(sizes_of(x)))]
    parts += [appended(node, table, length * width, row), length + 1]
    result = Packed(list(map(node.emit, parts)), sequence.dtype, item)
    if position is None:
        return result
    index, rows = _position(node, sequence, position, or_end=True), _table(node, result)
    places = iota(sizes_of(rows)[:1])
    sources = op.where(places < index, places, op.where(places > index, places - 1, length))
    return _with_table(node, result, op.take(rows, sources, 0))


def _with_table(node: Steps, sequence: Packed, rows: Expr) -> Packed:
    rows = node.emit(rows)
    parts = *sequence.parts[:2], op.flatten(rows), size_as_tensor(sizes_of(rows)[0])
    return Packed(list(map(node.emit, parts)), sequence.dtype, sequence.item)


def erased(node: Steps, sequence: Packed, position: Expr | None) -> Packed:
    _item(node, sequence)
    index, rows = _position(node, sequence, position), _table(node, sequence)
    places = iota(node.name_sizes(sequence.parts[3] - 1))
    return _with_table(
        node, sequence, op.take(rows, op.where(places < index, places, places + 1), 0)
    )


def _copy(node: Steps, source: Expr, shape: Sequence[Size], starts: Expr, widths: Expr) -> Expr:
    """Between the elements and a matrix, in which item k is the next `widths[k]` columns."""
    kernel = Loops(node)
    old = kernel.operand("source", source)
    offsets, counts = kernel.operand("starts", starts), kernel.operand("widths", widths)
    new = kernel.result("result", shape, dtype_of(node.emit(source)))
    is_joining = len(shape) == 2
    column = kernel.alloc([], "int64", "column")
    with kernel.loop(counts.shape[0], "k") as k:
        first, start, width = (kernel.let(x) for x in (column[()], offsets[k], counts[k]))
        with kernel.loop((new if is_joining else old).shape[0]) as i, kernel.loop(width, "j") as j:
            if is_joining:
                new[i, first + j] = old[start + i * width + j]
            else:
                new[start + i * width + j] = old[i, first + j]
        column[()] = first + width
    return kernel.run()


def joined(node: Steps, sequence: Packed, axis: int, is_new: bool) -> Expr:
    """The items side by side along an axis."""
    known, rows = list(_item(node, sequence).sizes), _table(node, sequence)
    count, axis = sizes_of(rows)[0], node.axis(axis, len(known) + is_new)
    node.check(1, count, "the sequence is empty", at_most=True)
    shapes = node.emit(op.strided_slice(rows, [1], [1], [1 + len(known)]))
    first = node.emit(op.take(shapes, const(0), 0))
    if known:
        is_free = op.equal(iota([len(known)]), -1 if is_new else axis)
        node.require(op.logical_or(op.equal(shapes, first), is_free), "the items differ in shape")
    sizes, lengths = _sizes(node, known, first), op.ones([count], "int64")
    if is_new:
        sizes.insert(axis, count)
    else:
        lengths = op.take(shapes, const(axis), 1)
        is_even = known[axis] is not None
        sizes[axis] = sizes[axis] * count if is_even else node.name_sizes(op.sum(lengths))[0]
    widths = lengths * size_as_tensor(math.prod(sizes[axis + 1 :]))
    matrix = [math.prod(sizes[:axis]), math.prod(sizes[axis:])]
    starts = op.take(rows, const(0), 1)
    return op.reshape(_copy(node, sequence.parts[0], matrix, starts, widths), sizes)


def split(node: Steps, x: Var, axis: int, lengths: Expr, each: int | None) -> Packed:
    """Into parts of these lengths, which are all `each` if that is given. With 0, the axis goes."""
    sizes, lengths = list(sizes_of(x)), node.emit(lengths)
    outer, inner = math.prod(sizes[:axis]), math.prod(sizes[axis + 1 :])
    widths = node.emit(lengths * size_as_tensor(inner))
    starts = node.emit(op.cumsum(widths, 0, exclusive=True) * size_as_tensor(outer))
    matrix, total = op.reshape(x, [outer, sizes[axis] * inner]), math.prod(sizes)
    known = [*sizes[:axis], *([] if each == 0 else [each]), *sizes[axis + 1 :]]
    columns = [lengths if n is None else op.full(sizes_of(lengths), n, "int64") for n in known]
    parts = [_copy(node, matrix, [total], starts, widths), size_as_tensor(total)]
    parts += [op.flatten(op.stack([starts, *columns], 1)), size_as_tensor(sizes_of(lengths)[0])]
    return Packed(list(map(node.emit, parts)), dtype_of(x), Layout(dtype_of(x), tuple(known)))


def as_result(node: Steps, sequence: Packed) -> Expr:
    """The elements, and the table as a matrix."""
    return Tuple(
        [
            _first(node, sequence.parts[0], node.name_sizes(sequence.parts[1])),
            _table(node, sequence),
        ]
    )
