"""Operators that pick or replace elements by position."""

from ... import tir
from ...ir.arguments import INT64_MAX, INTEGERS
from ...ir.prim_expr import Size
from ...relax import Expr, Var, const, op
from ...relax.op.creation import iota, size_as_tensor
from ...relax.op.definition import dtype_of, sizes_of
from ...relax.op.search import flat_nonzero
from .axes import axis_mask
from .node import Node, converts

_PAD_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "circular"}


@converts("Gather")
def _gather(node: Node) -> Expr:
    return op.take(node[0], node[1], node.attribute("axis", 0))


@converts("GatherElements")
def _gather_elements(node: Node) -> Expr:
    return op.gather_elements(node[0], node[1], node.attribute("axis", 0))


@converts("GatherND")
def _gather_nd(node: Node) -> Expr:
    return op.gather_nd(node[0], node[1], node.attribute("batch_dims", 0))


def _reduction(node: Node) -> str:
    name: str = node.choice("reduction", "none", "add", "mul", "max", "min", "mean")
    return "update" if name == "none" else name


@converts("Scatter", "ScatterElements")
def _scatter_elements(node: Node) -> Expr:
    axis = node.attribute("axis", 0)
    return op.scatter_elements(node[0], node[1], node[2], axis, _reduction(node))


@converts("ScatterND")
def _scatter_nd(node: Node) -> Expr:
    return op.scatter_nd(node[0], node[1], node[2], _reduction(node))


def _along(axis: int, rank: int, size: Size) -> list[Size]:
    """The shape of a vector that broadcasts along one axis."""
    return [size, *[1] * (rank - 1 - axis)]


@converts("TensorScatter")
def _tensor_scatter(node: Node) -> Expr:
    sizes, counts = sizes_of(node[0]), sizes_of(node[1])
    axis = node.axis(node.attribute("axis", -2), len(sizes))
    node.check_shape(node[1], [*sizes[:axis], *counts[axis:][:1], *sizes[axis + 1 :]], "the update")
    positions = iota(_along(axis, len(sizes), counts[axis]))
    if node.has(2):
        positions = positions + op.reshape(node[2], _along(0, len(sizes), sizes[0]))
    if node.choice("mode", "linear", "circular") == "circular":
        positions = positions % size_as_tensor(sizes[axis])
    return op.scatter_elements(node[0], op.broadcast_to(positions, counts), node[1], axis)


@converts("ReverseSequence")
def _reverse_sequence(node: Node) -> Expr:
    sizes = node.ranked(node[0], 2, "the input", or_more=True)
    batch, time = node.choice("batch_axis", 1, 0), node.choice("time_axis", 0, 1)
    lengths = op.reshape(node[1], _along(batch, len(sizes), sizes[batch]))
    steps = iota(_along(time, len(sizes), sizes[time]))
    sources = op.where(steps < lengths, lengths - 1 - steps, steps)
    return op.gather_elements(node[0], op.broadcast_to(sources, sizes), time)


@converts("Compress")
def _compress(node: Node) -> Expr:
    node.ranked(node[1], 1, "the condition")
    return op.take(node[0], flat_nonzero(node, node[1]), node.attribute("axis"))


@converts("OneHot")
def _one_hot(node: Node) -> Expr:
    known = node.known(1) if dtype_of(node[1]) in INTEGERS else None
    depths = known or node.name_sizes(node[1])
    if len(depths) != 1 or sizes_of(node[2]) != [2]:
        raise node.error("needs one depth, and two values")
    indices: Expr = node.cast(node[0], "int64")
    if node.opset >= 11:
        indices = op.where(indices < 0, indices + size_as_tensor(depths[0]), indices)
    off, on = (op.take(node[2], const(k), 0) for k in (0, 1))
    return op.one_hot(indices, on, off, depths[0], node.attribute("axis", -1))


def _slice_at_run_time(node: Node, given: list[int] | Var | None) -> Expr:
    sizes = sizes_of(node[0])
    bounds: list[Expr] = [node.cast(node[index], "int64") for index in (1, 2)]
    bounds.append(node.cast(node[4], "int64") if node.has(4) else op.ones_like(bounds[0]))
    if not isinstance(count := node.ranked(node[1], 1, "starts")[0], int):
        raise node.error("the number of axes is known only at run time")
    axes = range(len(sizes)) if isinstance(given, Var) else given or range(count)
    if isinstance(given, Var):
        axis_mask(node, given, len(sizes), distinct=True)
        defaults = (op.full([len(sizes)], value, "int64") for value in (0, INT64_MAX, 1))
        bounds = [
            op.scatter_elements(x, given, values)
            for x, values in zip(defaults, bounds, strict=True)
        ]
    axes = node.axes(axes, len(sizes))
    starts = op.maximum(bounds[0], -op.shape_to_tensor([sizes[axis] for axis in axes]))
    return op.dynamic_strided_slice(node[0], starts, bounds[1], bounds[2], axes)


@converts("Slice")
def _slice(node: Node) -> Expr:
    sizes, given = sizes_of(node[0]), node.attribute_or_input("axes", 3)
    if node.opset < 10:
        starts, ends = node.attribute("starts"), node.attribute("ends")
    else:
        starts, ends = node.known(1), node.known(2)
    steps = node.fixed(4) if node.has(4) else [1] * len(starts or ())
    if isinstance(given, Var) or starts is None or ends is None or steps is None:
        return _slice_at_run_time(node, given)
    axes = node.axes(given or range(len(starts)), len(sizes))
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise node.error("starts, ends, axes and steps must be equally long")
    # Going backward, ONNX clamps the start to the first element, where Python gives nothing.
    starts = [
        tir.max(start, -sizes[axis]) if step < 0 and start != -1 else start
        for start, axis, step in zip(starts, axes, steps, strict=True)
    ]
    return op.strided_slice(node[0], axes, starts, ends, steps)


@converts("Trilu")
def _trilu(node: Node) -> Expr:
    diagonal = node.scalar(1) if node.has(1) else 0
    return (op.triu if node.attribute("upper", 1) else op.tril)(node[0], diagonal)


def _pad_width(node: Node, rank: int) -> list[Size] | Expr:
    given = node.attribute_or_input("axes", 3)
    axes = (
        given
        if isinstance(given, Var)
        else node.axes(range(rank) if given is None else given, rank)
    )
    pads = node.known(1) if node.has(1) else node.attribute("paddings", node.attribute("pads"))
    if pads is None or isinstance(axes, Var):
        rows = op.expand_dims(axes if isinstance(axes, Var) else op.shape_to_tensor(axes), 1)
        pairs = op.permute_dims(op.reshape(node[1], [2, -1]))
        return op.flatten(op.scatter_nd(op.zeros([rank, 2], "int64"), rows, pairs))
    if len(pads) != 2 * len(axes):
        raise node.error(f"needs {2 * len(axes)} pads, not {len(pads)}")
    margins = dict(zip(axes, zip(pads, pads[len(axes) :], strict=False), strict=True))
    return [width for axis in range(rank) for width in margins.get(axis, (0, 0))]


@converts("Pad")
def _pad(node: Node) -> Expr:
    x, mode = node[0], _PAD_MODES[node.choice("mode", *_PAD_MODES)]
    has_value = node.has(2) and 0 not in sizes_of(node[2])
    fill = node.scalar(2) if has_value else const(node.attribute("value", 0), dtype_of(x))
    return op.nn.pad(x, _pad_width(node, len(sizes_of(x))), mode, fill)
