"""`embedding_bag` and its gradients."""

import math
from typing import Any

from ...ir.prim_expr import Size
from ...relax import Expr, op
from ...relax.op.creation import iota, size_as_tensor
from ...relax.op.definition import dtype_of, sizes_of
from .call import Call, converts
from .indexing import not_negative, owners_of

_MEAN, _MAX = 1, 2


def _bag_of_each(c: Call, indices: Expr, offsets: Expr, bags: Size, padding: int) -> Expr:
    """Padding goes to one more bag, which is left out."""
    owners = owners_of(offsets, sizes_of(indices)[0])
    return c.emit(op.where(op.equal(indices, padding), size_as_tensor(bags), owners))


def _combined(
    c: Call, count: Size, places: Expr, rows: Expr, how: str = "add", start: float = 0
) -> Expr:
    rows = c.emit(rows)
    first = op.full([count, *sizes_of(rows)[1:]], start, dtype_of(rows))
    return c.emit(op.scatter_nd(first, op.expand_dims(places, 1), rows, how))


def _counts(c: Call, count: Size, places: Expr) -> Expr:
    return _combined(c, count, places, op.ones([*sizes_of(places), 1], c.dtype))


def _without_last(x: Expr) -> Expr:
    return op.strided_slice(x, [0], [0], [-1])


@converts("_embedding_bag", "_embedding_bag_forward_only")
def _embedding_bag(c: Call, table: Expr, indices: Expr, offsets: Expr, *rest: Any) -> list[Expr]:
    """The other results serve the gradient, which here needs only where each maximum came from."""
    _, mode, _, weights, _, padding = rest
    [count], (bags, _) = sizes_of(indices), c.shape
    owners = _bag_of_each(c, indices, offsets, bags, padding)
    rows = op.take(table, not_negative(c, indices), 0)
    rows = c.emit(rows if weights is None else rows * op.expand_dims(weights, 1))
    totals = _combined(c, bags + 1, owners, rows, *(("max", -math.inf) if mode == _MAX else ()))
    sizes = _counts(c, bags + 1, owners)
    result = op.where(sizes > 0, totals / sizes if mode == _MEAN else totals, 0)
    others = [op.zeros(c.scope.sizes(c, x.shape), "int64") for x in c.node.meta["val"][1:]]
    if mode == _MAX and c.wants(3):
        places = op.where(
            rows < op.take(totals, owners, 0), size_as_tensor(count), iota([count, 1])
        )
        first = op.minimum(
            _combined(c, bags + 1, owners, places, "min", 2**62), size_as_tensor(count)
        )
        others[2] = _without_last(op.take(op.nn.pad(indices + 1, [0, 1]) - 1, first, 0))
    return [_without_last(result), *others]


def _of_each_bag(gradient: Expr, owners: Expr) -> Expr:
    return op.take(op.nn.pad(gradient, [0, 1, 0, 0]), owners, 0)


@converts("_embedding_bag_backward", when=lambda node: not node.args[7] and not node.args[9])
def _table_gradient(c: Call, gradient: Expr, indices: Expr, offsets: Expr, *rest: Any) -> Expr:
    """Unless it is sparse, or scaled by how often each index occurs."""
    _, _, winners, length, _, mode, _, weights, padding = rest
    bags, width = sizes_of(gradient)
    if mode == _MAX:
        # An empty bag has the index -1, which is that of one more row.
        start = op.zeros([length + 1, width], c.dtype)
        return _without_last(op.scatter_elements(start, winners, gradient, 0, "add"))
    owners = _bag_of_each(c, indices, offsets, bags, padding)
    rows = _of_each_bag(gradient, owners)
    if mode == _MEAN:
        rows = rows / op.take(_counts(c, bags + 1, owners), owners, 0)
    return _combined(
        c, length, indices, rows if weights is None else rows * op.expand_dims(weights, 1)
    )


@converts("_embedding_bag_per_sample_weights_backward")
def _weights_gradient(
    c: Call, gradient: Expr, table: Expr, indices: Expr, offsets: Expr, *rest: Any
) -> Expr:
    owners = _bag_of_each(c, indices, offsets, sizes_of(gradient)[0], rest[-1])
    return op.sum(_of_each_bag(gradient, owners) * op.take(table, indices, 0), 1)
