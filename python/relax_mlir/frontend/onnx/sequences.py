"""Sequences. One whose length is known at import is a `Tuple`, and leaves no ops behind."""

import itertools

import onnx

from ...ir.prim_expr import Size
from ...relax import Expr, Tuple, const, op
from ...relax.op.creation import iota, size_as_tensor
from ...relax.op.definition import dtype_of, sizes_of
from . import packed
from .node import Node, converts
from .packed import Packed, pack
from .tensors import element_type

#: A split into more parts is left to the run.
_MOST_LISTED = 256


def _listed(node: Node) -> list[Expr] | None:
    """The items of the first input, if they are known at import."""
    if isinstance(sequence := node.unchanged(0), Packed):
        return None if sequence.item else []
    return node.sequence(0)


def _position(node: Node, index: int, length: int, *, or_end: bool = False) -> int | None:
    """From the start, if it is known at import."""
    if (given := node.fixed(index) if node.has(index) else [length - (not or_end)]) is None:
        return None
    if not -length <= (position := sum(given)) < length + or_end:
        raise node.error(f"position {position} is out of range for a sequence of {length}")
    return position + length if position < 0 else position


def _given(node: Node, index: int) -> Expr | None:
    return node.scalar(index) if node.has(index) else None


@converts("SequenceEmpty")
def _empty(node: Node) -> Expr:
    return packed.empty(element_type(node.attribute("dtype", onnx.TensorProto.FLOAT), "a sequence"))


@converts("SequenceConstruct")
def _construct(node: Node) -> Expr:
    return Tuple(node.inputs)


@converts("SequenceLength")
def _length(node: Node) -> Expr:
    items = _listed(node)
    return pack(node, node.unchanged(0)).parts[3] if items is None else const(len(items), "int64")


@converts("SequenceAt")
def _at(node: Node) -> Expr:
    items = _listed(node)
    if items is None or (position := _position(node, 1, len(items))) is None:
        return packed.item_at(node, pack(node, node.unchanged(0)), node.scalar(1))
    return items[position]


@converts("SequenceInsert", loops=True)
def _insert(node: Node) -> Expr:
    items = _listed(node)
    if items is None or (position := _position(node, 2, len(items), or_end=True)) is None:
        return packed.inserted(node, pack(node, node.unchanged(0)), node[1], _given(node, 2))
    return Tuple([*items[:position], node[1], *items[position:]])


@converts("SequenceErase")
def _erase(node: Node) -> Expr:
    items = _listed(node)
    if items is None or (position := _position(node, 1, len(items))) is None:
        return packed.erased(node, pack(node, node.unchanged(0)), _given(node, 1))
    erased = node.emit(items.pop(position))
    return Tuple(items) if items else packed.empty(dtype_of(erased))


@converts("ConcatFromSequence")
def _concat(node: Node) -> Expr:
    axis, is_new = node.attribute("axis"), bool(node.attribute("new_axis", 0))
    if items := _listed(node):
        return (op.stack if is_new else op.concat)(items, axis)
    return packed.joined(node, pack(node, node.unchanged(0)), axis, is_new)


def _has_single_parts(node: Node) -> bool:
    return not node.has(1) or (not sizes_of(node[1]) and node.fixed(1) == [1])


def _split_at_run_time(node: Node, axis: int, keeps_axis: bool) -> Expr:
    size = sizes_of(node[0])[axis]
    if _has_single_parts(node):
        return packed.split(node, node[0], axis, op.ones([size], "int64"), int(keeps_axis))
    lengths, total = node.cast(node[1], "int64"), size_as_tensor(size)
    if sizes_of(lengths):
        node.ranked(lengths, 1, "the sizes of the parts")
        fits = op.logical_and(op.equal(op.sum(lengths), total), lengths >= 0)
        node.require(fits, "the parts must add up to the size of the axis")
        return packed.split(node, node[0], axis, lengths, None)
    node.require(lengths > 0, "the size of a part must be positive")
    starts = iota(node.name_sizes((total + lengths - 1) // lengths)) * lengths
    return packed.split(node, node[0], axis, op.minimum(lengths, total - starts), None)


@converts("SplitToSequence")
def _split(node: Node) -> Expr:
    # ONNX ignores `keepdims` beside a split, but PyTorch's `unbind` needs it with a split of 1.
    x, keeps_axis = node[0], bool(node.attribute("keepdims", 1)) or not _has_single_parts(node)
    axis = node.axis(node.attribute("axis", 0), len(sizes_of(x)))
    size = sizes_of(x)[axis]
    bounds: list[Size]
    if node.has(1) and sizes_of(node[1]):
        count = sizes_of(node[1])[0]
        if not isinstance(count, int) or not 0 < count <= _MOST_LISTED:
            return _split_at_run_time(node, axis, keeps_axis)
        bounds = list(itertools.accumulate(node.sizes(1), initial=0))
        node.check(bounds[-1], size, "the parts must add up to the size of the axis")
    else:
        each = sum(node.fixed(1) or [0]) if node.has(1) else 1
        if not isinstance(size, int) or not 0 < size <= each * _MOST_LISTED:
            return _split_at_run_time(node, axis, keeps_axis)
        bounds = [*range(0, size, each), size]
    parts = [op.strided_slice(x, [axis], [a], [b]) for a, b in itertools.pairwise(bounds)]
    return Tuple(node.emit(part if keeps_axis else op.squeeze(part, axis)) for part in parts)
