"""Operators that combine the elements along axes."""

from collections.abc import Callable

from ...ir.arguments import FLOATS
from ...relax import Expr, Var, op
from ...relax.op.definition import dtype_of, sizes_of, widened
from .axes import around_axis, axis_mask, sizes_without
from .node import Node, converts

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


def _apply(node: Node, x: Expr, axes: list[int], keepdims: bool) -> Expr:
    if node.op_type in _EXACT and dtype_of(x) not in FLOATS:
        return _EXACT[node.op_type](x, axes, keepdims)
    wide = widened(x) if dtype_of(x) in FLOATS else x.astype("float64")
    return node.cast((_EXACT | _THROUGH_FLOATS)[node.op_type](wide, axes, keepdims), dtype_of(x))


def _reduce_at_run_time(node: Node, axes: Var, keepdims: bool) -> Expr:
    """Each axis becomes two: one that stays, and one that is reduced. One is of size 1."""
    sizes = sizes_of(node[0])
    is_reduced, vector = axis_mask(node, axes, len(sizes)), op.shape_to_tensor(sizes)
    kept = node.name_sizes(op.where(is_reduced, 1, vector))
    reduced = node.name_sizes(op.where(is_reduced, vector, 1))
    split = node.emit(
        op.reshape(node[0], [n for pair in zip(kept, reduced, strict=True) for n in pair])
    )
    result = _apply(node, split, list(range(1, 2 * len(sizes), 2)), False)
    return result if keepdims else op.reshape(result, sizes_without(node, sizes, axes))


@converts(*_EXACT, *_THROUGH_FLOATS)
def _reduce(node: Node) -> Expr:
    rank, keepdims = len(sizes_of(node[0])), bool(node.attribute("keepdims", 1))
    given, skips = node.attribute_or_input("axes", 1), node.attribute("noop_with_empty_axes", 0)
    if isinstance(given, Var):
        return _reduce_at_run_time(node, given, keepdims)
    axes = node.axes(given or ([] if skips else range(rank)), rank)
    return _apply(node, node[0], sorted(set(axes)), keepdims)


@converts("ArgMax", "ArgMin")
def _arg_extreme(node: Node) -> Expr:
    return (op.argmax if node.op_type == "ArgMax" else op.argmin)(
        node[0],
        node.attribute("axis", 0),
        bool(node.attribute("keepdims", 1)),
        bool(node.attribute("select_last_index", 0)),
    )


@converts("LogCumSumExp")
def _log_cum_sum_exp(node: Node) -> Expr:
    return op.logcumsumexp(node[0], node.attribute("axis", 0))


@converts("CumProd", "CumSum")
def _scan(node: Node) -> Expr:
    sizes = sizes_of(node[0])
    x = op.reshape(node[0], around_axis(node, sizes, 1))
    exclusive, reverse = (bool(node.attribute(name, 0)) for name in ("exclusive", "reverse"))
    scan = op.cumsum if node.op_type == "CumSum" else op.cumprod
    totals = scan(op.flip(x, 1) if reverse else x, 1, exclusive=exclusive)
    return op.reshape(op.flip(totals, 1) if reverse else totals, sizes)


@converts("TopK")
def _top_k(node: Node) -> list[Expr]:
    node.attribute("sorted")
    count = node.size(1) if node.has(1) else node.attribute("k")
    axis, largest = node.attribute("axis", -1), bool(node.attribute("largest", 1))
    return list(node.emit(op.topk(node[0], count, axis, "both", largest, "int64")))


@converts("Unique")
def _unique(node: Node) -> list[Expr]:
    is_sorted, axis = bool(node.attribute("sorted", 1)), node.attribute("axis")
    return list(node.emit(op.unique(node[0], is_sorted, True, True, True, axis)))


@converts("NonZero")
def _nonzero(node: Node) -> Expr:
    return op.nonzero(node[0])
