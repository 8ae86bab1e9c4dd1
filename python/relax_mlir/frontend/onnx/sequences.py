"""Sequences whose length is known when the model is imported. They leave no ops behind."""

import itertools

from ...ir.prim_expr import Size
from ...relax import Expr, Tuple, const, op
from ...relax.op.definition import sizes_of
from .node import Node, converts


def _position(node: Node, index: int, length: int, *, or_end: bool = False) -> int:
    position = sum(node.integers(index, "positions")) if node.has(index) else length - (not or_end)
    if not -length <= position < length + or_end:
        raise node.error(f"position {position} is out of range for a sequence of {length}")
    return position + length if position < 0 else position


@converts("SequenceEmpty", "SequenceConstruct")
def _construct(node: Node) -> Expr:
    node.attribute("dtype")
    return Tuple(node.inputs)


@converts("SequenceLength")
def _length(node: Node) -> Expr:
    return const(len(node.sequence(0)), "int64")


@converts("SequenceAt")
def _at(node: Node) -> Expr:
    items = node.sequence(0)
    return items[_position(node, 1, len(items))]


@converts("SequenceInsert")
def _insert(node: Node) -> Expr:
    items = node.sequence(0)
    items.insert(_position(node, 2, len(items), or_end=True), node[1])
    return Tuple(items)


@converts("SequenceErase")
def _erase(node: Node) -> Expr:
    items = node.sequence(0)
    del items[_position(node, 1, len(items))]
    return Tuple(items)


@converts("ConcatFromSequence")
def _concat(node: Node) -> Expr:
    join = op.stack if node.attribute("new_axis", 0) else op.concat
    return join(node.sequence(0), node.attribute("axis"))


@converts("SplitToSequence")
def _split(node: Node) -> Expr:
    x, keeps_axis = node[0], node.attribute("keepdims", 1) or node.has(1)
    axis = node.axis(node.attribute("axis", 0), len(sizes_of(x)))
    size = sizes_of(x)[axis]
    bounds: list[Size]
    if node.has(1) and sizes_of(node[1]):
        bounds = list(itertools.accumulate(node.sizes(1), initial=0))
        node.check(bounds[-1], size, "the parts must add up to the size of the axis")
    else:
        each = sum(node.integers(1, "sizes of parts")) if node.has(1) else 1
        if not isinstance(size, int) or each < 1 or size > each * 2**16:
            raise node.error(f"cannot make a fixed number of parts of {each} from {size}")
        bounds = [*range(0, size, each), size]
    parts = [op.strided_slice(x, [axis], [a], [b]) for a, b in itertools.pairwise(bounds)]
    return Tuple(node.emit(part if keeps_axis else op.squeeze(part, axis)) for part in parts)
