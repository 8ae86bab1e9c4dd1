"""Operators that combine the elements along axes."""

import math
from collections.abc import Callable
from typing import Any

from ... import tir
from ...ir.arguments import FLOATS, INT64_MAX
from ...relax import Expr, call_tir, op
from .node import Node, converts, dtype, narrowed, shape, widened

type _Reduce = Callable[[Expr, list[int], bool], Expr]


def _log_sum_exp(x: Expr, axes: list[int], keepdims: bool) -> Expr:
    peak = op.max(x, axes, keepdims=True)
    shift = op.where(op.isfinite(peak), peak, 0)
    result = op.log(op.sum(op.exp(x - shift), axes, keepdims=True)) + shift
    return result if keepdims else op.squeeze(result, axes)


_EXACT: dict[str, _Reduce] = {
    "ReduceL1": lambda x, axes, keep: op.sum(op.abs(x), axes, keep),
    "ReduceMax": op.max,
    "ReduceMean": op.mean,
    "ReduceMin": op.min,
    "ReduceProd": op.prod,
    "ReduceSum": op.sum,
    "ReduceSumSquare": lambda x, axes, keep: op.sum(x * x, axes, keep),
}
_THROUGH_FLOATS: dict[str, _Reduce] = {
    "ReduceL2": lambda x, axes, keep: op.sqrt(op.sum(x * x, axes, keep)),
    "ReduceLogSum": lambda x, axes, keep: op.log(op.sum(x, axes, keep)),
    "ReduceLogSumExp": _log_sum_exp,
}


@converts(*_EXACT, *_THROUGH_FLOATS)
def _reduce(node: Node) -> Expr:
    x, rank = node[0], len(shape(node[0]))
    axes = node.axes(node.attribute_or_input("axes", 1) or [], rank)
    if not node.attribute("noop_with_empty_axes", 0) and not axes:
        axes = list(range(rank))
    arguments = sorted(set(axes)), bool(node.attribute("keepdims", 1))
    if node.op_type in _EXACT:
        return _EXACT[node.op_type](x, *arguments)
    if dtype(x) in FLOATS:
        return narrowed(_THROUGH_FLOATS[node.op_type](widened(x), *arguments), x)
    return _THROUGH_FLOATS[node.op_type](x.astype("float64"), *arguments).astype(dtype(x))


@converts("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(node: Node) -> Expr:
    reduce = op.mean if node.op_type == "GlobalAveragePool" else op.max
    return reduce(node[0], range(2, len(shape(node[0]))), keepdims=True)


@converts("ArgMax", "ArgMin")
def _arg_extreme(node: Node) -> Expr:
    """Like NumPy, it takes a NaN for the extreme."""
    x, sizes = node[0], shape(node[0])
    axis = node.axis(node.attribute("axis", 0), len(sizes))
    node.check(1, sizes[axis], "the axis must not be empty", at_most=True)
    extreme = (op.max if node.op_type == "ArgMax" else op.min)(x, axis, keepdims=True)
    hit = op.equal(x, extreme)
    if dtype(x) in FLOATS:
        hit = op.logical_or(hit, op.isnan(x))
    positions = op.reshape(op.arange(sizes[axis]), [sizes[axis], *[1] * (len(sizes) - axis - 1)])
    keepdims = bool(node.attribute("keepdims", 1))
    if node.attribute("select_last_index", 0):
        return op.max(op.where(hit, positions, 0), axis, keepdims)
    return op.min(op.where(hit, positions, INT64_MAX), axis, keepdims)


def _running_sum(element: str, exclusive: bool, reverse: bool) -> tir.PrimFunc:
    sizes = outer, length, inner = tir.Var("outer"), tir.Var("length"), tir.Var("inner")
    kernel = tir.KernelBuilder("cumsum")
    x, y = kernel.buffer("x", sizes, element), kernel.buffer("y", sizes, element, "out")
    with kernel.loop(outer, "i") as i:
        total = kernel.alloc([inner], element, "total")
        with kernel.loop(length, "k") as step, kernel.loop(inner, "j") as j:
            at: Any = (i, length - 1 - step if reverse else step, j)
            before = kernel.let(total[j])
            total[j] = before + x[at]
            y[at] = before if exclusive else total[j]
    return kernel.get()


@converts("CumSum")
def _cumsum(node: Node) -> Expr:
    x, sizes, axes = node[0], shape(node[0]), node.integers(1, "axes")
    if len(axes) != 1:
        raise node.error(f"needs one axis, not {len(axes)}")
    axis = node.axis(axes[0], len(sizes))
    flags = node.attribute("exclusive", 0), node.attribute("reverse", 0)
    kernel = node.builder.add_func(_running_sum(dtype(x), *flags), "cumsum")
    folded = [math.prod(sizes[:axis]), sizes[axis], math.prod(sizes[axis + 1 :])]
    return op.reshape(call_tir(kernel, [op.reshape(x, folded)]), sizes)
