"""Axes that are known only at run time. Their number is fixed, and so is every rank."""

import math
from collections.abc import Sequence

from ...ir.prim_expr import Size
from ...relax import Expr, Var, op
from ...relax.op.creation import iota
from ...relax.op.definition import sizes_of
from .node import Node


def axis_mask(node: Node, axes: Expr, rank: int, *, distinct: bool = False) -> Var:
    """Whether a vector names each of `rank` axes. One that is out of range fails the call."""
    named = op.take(iota([rank]), axes, 0)
    mask = node.emit(op.max(op.equal(iota([rank, 1]), named), 1))
    if distinct:
        count = op.sum(mask.astype("int64"))
        node.require(op.equal(count, sizes_of(axes)[0]), "an axis is given twice")
    return mask


def sizes_without(node: Node, sizes: Sequence[Size], axes: Var) -> list[Size]:
    count = len(sizes) - sizes_of(axes)[0]
    if count < 0:
        raise node.error(f"there are more axes than a tensor of rank {len(sizes)} has")
    others_first = op.argsort(axis_mask(node, axes, len(sizes), distinct=True))
    kept = op.strided_slice(others_first, [0], [0], [count])
    return node.name_sizes(op.take(op.shape_to_tensor(sizes), kept, 0))


def around_axis(node: Node, sizes: Sequence[Size], index: int) -> list[Size]:
    """The number of elements before, along and after the axis that an input names."""
    fixed = node.fixed(index)
    if fixed is not None and len(fixed) == 1:
        axis = node.axis(fixed[0], len(sizes))
        return [math.prod(sizes[:axis]), sizes[axis], math.prod(sizes[axis + 1 :])]
    positions, vector = iota([len(sizes)]), op.shape_to_tensor(sizes)
    named = op.take(positions, node.scalar(index), 0)
    parts = positions < named, op.equal(positions, named), positions > named
    return node.name_sizes(op.stack([op.prod(op.where(part, vector, 1)) for part in parts]))
