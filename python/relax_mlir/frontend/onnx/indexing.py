"""Operators that pick or replace elements by position."""

import contextlib
from collections.abc import Callable, Sequence

from ... import te, tir
from ...ir.arguments import INTEGERS
from ...ir.prim_expr import PrimExpr, Size, variables_in
from ...relax import Expr, const, op
from ...relax.op.creation import iota, size_as_tensor
from .node import Node, converts, dtype, shape


@converts("Gather")
def _gather(node: Node) -> Expr:
    return op.take(node[0], node[1], node.attribute("axis", 0))


def _from_start(index: PrimExpr, size: Size) -> PrimExpr:
    """One that is out of range stays so, and fails the check that every computed index gets."""
    index = index.astype("int64")
    return tir.Select(index < 0, index + size, index)


def _element_indexing(node: Node) -> tuple[Sequence[Size], int]:
    """The data's sizes, and the axis along which each element has an index of its own."""
    sizes, counts = shape(node[0]), shape(node[1])
    axis = node.axis(node.attribute("axis", 0), len(sizes))
    if len(counts) != len(sizes):
        raise node.error(f"the data {sizes} and the indices {counts} differ in rank")
    for other in set(range(len(sizes))) - {axis}:
        node.check(counts[other], sizes[other], "the indices outgrow the data", at_most=True)
    return sizes, axis


@converts("GatherElements")
def _gather_elements(node: Node) -> Expr:
    _, axis = _element_indexing(node)

    def gather_elements(data: te.Tensor, indices: te.Tensor) -> object:
        def element(*at: PrimExpr) -> PrimExpr:
            return data(*at[:axis], _from_start(indices(*at), data.shape[axis]), *at[axis + 1 :])

        return te.compute(indices.shape, element)

    return node.builder.call_te(gather_elements, node[0], node[1])


@converts("GatherND")
def _gather_nd(node: Node) -> Expr:
    sizes, counts, batch = shape(node[0]), shape(node[1]), node.attribute("batch_dims", 0)
    depth = counts[-1] if counts else None
    if not isinstance(depth, int) or not 0 <= batch < len(counts) or batch + depth > len(sizes):
        raise node.error(f"cannot index {sizes} by {counts} with batch_dims={batch}")
    for axis in range(batch):
        node.check(counts[axis], sizes[axis], "the batch sizes differ")

    def gather_nd(data: te.Tensor, indices: te.Tensor) -> object:
        def element(*at: PrimExpr) -> PrimExpr:
            lead, rest = at[: len(counts) - 1], at[len(counts) - 1 :]
            picked = [_from_start(indices(*lead, k), sizes[batch + k]) for k in range(depth)]
            return data(*lead[:batch], *picked, *rest)

        return te.compute([*counts[:-1], *sizes[batch + depth :]], element)

    return node.builder.call_te(gather_nd, node[0], node[1])


_SCATTER_REDUCTIONS: dict[str, Callable[[PrimExpr, PrimExpr], PrimExpr]] = {
    "none": lambda _, new: new,
    "add": lambda old, new: old | new if old.dtype == "bool" else old + new,
    "mul": lambda old, new: old & new if old.dtype == "bool" else old * new,
    "max": tir.max,
    "min": tir.min,
}


def _scatter(node: Node, target: Callable[[tir.Buffer, list[PrimExpr]], list[PrimExpr]]) -> Expr:
    """Applies the updates in order. `target` gives the element for a position among them."""
    combine = _SCATTER_REDUCTIONS[node.choice("reduction", *_SCATTER_REDUCTIONS)]
    kernel = tir.KernelBuilder()
    data = kernel.buffer("data", shape(node[0]), dtype(node[0]), "inout")
    indices = kernel.buffer("indices", shape(node[1]), dtype(node[1]))
    updates = kernel.buffer("updates", shape(node[2]), dtype(node[2]))
    symbols = [
        kernel.size(var) for var in variables_in(*data.shape, *indices.shape, *updates.shape)
    ]
    with contextlib.ExitStack() as loops:
        at = [loops.enter_context(kernel.loop(size)) for size in updates.shape]
        element = target(indices, at)
        data[element] = combine(data[element], updates[at])
    callee = node.builder.add_func(kernel.get(), "scatter")
    return op.call_tir_inplace(callee, node.inputs, tir_vars=symbols)


@converts("Scatter", "ScatterElements")
def _scatter_elements(node: Node) -> Expr:
    sizes, axis = _element_indexing(node)
    _check_shape(node, shape(node[2]), shape(node[1]))
    return _scatter(
        node,
        lambda indices, at: [*at[:axis], _from_start(indices[at], sizes[axis]), *at[axis + 1 :]],
    )


@converts("ScatterND")
def _scatter_nd(node: Node) -> Expr:
    sizes, counts = shape(node[0]), shape(node[1])
    depth = counts[-1] if counts else None
    if not isinstance(depth, int) or depth > len(sizes):
        raise node.error(f"cannot index {sizes} by {counts}")
    _check_shape(node, shape(node[2]), [*counts[:-1], *sizes[depth:]])

    def target(indices: tir.Buffer, at: list[PrimExpr]) -> list[PrimExpr]:
        lead, rest = at[: len(counts) - 1], at[len(counts) - 1 :]
        return [*(_from_start(indices[*lead, k], sizes[k]) for k in range(depth)), *rest]

    return _scatter(node, target)


def _check_shape(node: Node, given: Sequence[Size], wanted: Sequence[Size]) -> None:
    message = f"the updates must have the shape {list(wanted)}, not {given}"
    node.check(len(given), len(wanted), message)
    for pair in zip(given, wanted, strict=True):
        node.check(*pair, message)


@converts("OneHot")
def _one_hot(node: Node) -> Expr:
    rank = len(shape(node[0])) + 1
    axis = node.axis(node.attribute("axis", -1), rank)
    known = node.known(1) if dtype(node[1]) in INTEGERS else None
    depths = known or node.name_sizes(op.flatten(node[1].astype("int64")))
    if len(depths) != 1 or shape(node[2]) != [2]:
        raise node.error("needs one depth, and two values")
    indices = op.expand_dims(node[0].astype("int64"), axis)
    if node.opset >= 11:
        indices = op.where(indices < 0, indices + size_as_tensor(depths[0]), indices)
    is_hot = op.equal(indices, iota([*depths, *[1] * (rank - axis - 1)]))
    return op.where(is_hot, op.take(node[2], const(1), 0), op.take(node[2], const(0), 0))


@converts("Slice")
def _slice(node: Node) -> Expr:
    sizes = shape(node[0])
    if node.opset < 10:
        starts, ends = node.attribute("starts"), node.attribute("ends")
    else:
        starts, ends = node.sizes(1, signed=True), node.sizes(2, signed=True)
    axes = node.axes(node.attribute_or_input("axes", 3) or range(len(starts)), len(sizes))
    steps = node.integers(4, "steps") if node.has(4) else [1] * len(starts)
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
    diagonal = op.reshape(node[1], []) if node.has(1) else 0
    return (op.triu if node.attribute("upper", 1) else op.tril)(node[0], diagonal)


def _source_index(mode: str, index: PrimExpr, size: Size) -> PrimExpr:
    if mode == "edge":
        return tir.min(tir.max(index, 0), size - 1)
    if mode == "wrap":
        return index % size
    period = tir.max(2 * size - 2, 1)
    return tir.min(index % period, period - index % period)


@converts("Pad")
def _pad(node: Node) -> Expr:
    x, sizes = node[0], shape(node[0])
    mode = node.choice("mode", "constant", "edge", "reflect", "wrap")
    pads = node.sizes(1, signed=True) if node.has(1) else node.attribute("pads")
    pads = node.attribute("paddings", pads)
    axes = node.axes(node.integers(3, "axes"), len(sizes)) if node.has(3) else range(len(sizes))
    if len(pads) != 2 * len(axes):
        raise node.error(f"needs {2 * len(axes)} pads, not {len(pads)}")
    margins = {
        axis: (before, after)
        for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False)
        if before != 0 or after != 0
    }
    for axis, pair in margins.items() if mode != "constant" else ():
        node.check(1, sizes[axis], f"an empty axis cannot be padded by '{mode}'", at_most=True)
        for margin in pair:
            node.check(0, margin, f"a negative pad with '{mode}' is not supported", at_most=True)

    def pad(data: te.Tensor, value: te.Tensor) -> object:
        def element(*at: PrimExpr) -> PrimExpr:
            source = [i - margins[axis][0] if axis in margins else i for axis, i in enumerate(at)]
            if mode == "constant":
                inside = [(source[axis] >= 0) & (source[axis] < sizes[axis]) for axis in margins]
                return te.if_then_else(te.all(*inside), data(*source), value())
            for axis in margins:
                source[axis] = _source_index(mode, source[axis], sizes[axis])
            return data(*source)

        return te.compute([s + sum(margins.get(axis, ())) for axis, s in enumerate(sizes)], element)

    fill = op.reshape(node[2], []) if node.has(2) else const(node.attribute("value", 0), dtype(x))
    return node.builder.call_te(pad, x, fill)
