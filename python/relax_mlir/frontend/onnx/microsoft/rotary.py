"""Rotary position embedding, from tables that have a row for each position."""

from collections.abc import Sequence

import numpy as np

from ....ir.prim_expr import Size
from ....relax import Expr, Var, const, op
from ....relax.op.creation import iota
from ....relax.op.definition import dtype_of, sizes_of, widened
from ..node import Node
from .extension import extension


def rows_at(node: Node, table: Expr, positions: Expr) -> Var:
    node.ranked(table, 2, "a table of angles")
    # `take` would count a negative position from the end.
    return node.emit(op.take(table, op.where(positions < 0, 2**31 - 1, positions), 0))


def rotated(node: Node, x: Expr, cos: Expr, sin: Expr, interleaved: int, head_axis: int) -> Var:
    """Turns as much of each head as the tables, which are `[batch, length, pairs]`, have."""
    width, turned = sizes_of(x)[3], 2 * sizes_of(cos)[2]
    node.check(turned, width, "the tables are wider than half a head", at_most=True)
    first, *rest = (x,) if turned == width else node.emit(op.split(x, [turned], 3))
    cos, sin = (op.expand_dims(widened(table), head_axis) for table in (cos, sin))
    turns = op.nn.rotary_embedding(widened(node.emit(first)), cos, sin, bool(interleaved))
    result = node.cast(turns, dtype_of(x))
    return node.emit(op.concat([result, *rest], 3)) if rest else result


def _embedded(node: Node, tables: list[Var], interleaved: int, heads: int, turned: int) -> Expr:
    sizes, pairs = sizes_of(node.floats(node[0])), sizes_of(tables[0])[2]
    if turned and turned != 2 * pairs:
        node.check(turned // 2, pairs, "the tables are too narrow", at_most=True)
        tables = [node.emit(op.strided_slice(x, [2], [0], [turned // 2])) for x in tables]
    if len(sizes) == 4:
        return rotated(node, node[0], tables[0], tables[1], interleaved, 1)
    batch, length, hidden = node.ranked(node[0], 3, "the input")
    width = hidden // heads if turned and heads > 0 else 2 * pairs
    node.check(1, width, "a head must not be empty", at_most=True)
    x = node.emit(op.reshape(node[0], [batch, length, hidden // width, width]))
    return op.reshape(rotated(node, x, tables[0], tables[1], interleaved, 2), sizes)


def _length(node: Node) -> Size:
    node.choice("is_packed_batching", 0)
    length: Size = node.ranked(node[0], 3, "the input", or_more=True)[-2]
    return length


@extension("RotaryEmbedding", inputs=4)
def _rotary(
    node: Node,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Expr:
    """One position is that of the first token. `scale` has no effect in ONNX Runtime either."""
    length, positions = _length(node), node.cast(node.indices(node[1]), "int64")
    if len(sizes_of(positions)) < 2:
        positions = node.emit(op.reshape(positions, []) + iota([1, length]))
    else:
        node.check_shape(positions, [sizes_of(node[0])[0], length], "position_ids")
    tables = [rows_at(node, node[k], positions) for k in (2, 3)]
    return _embedded(node, tables, interleaved, num_heads, rotary_embedding_dim)


@extension("MRotaryEmbedding", inputs=4)
def _multimodal(
    node: Node,
    *,
    mrope_section: Sequence[int],
    mrope_layout: int = 0,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Expr:
    """Each pair turns by one of a token's three positions: its time, its row or its column."""
    length = _length(node)
    node.check_shape(node[1], [3, sizes_of(node[0])[0], length], "position_ids")
    pairs = sum(mrope_section)
    if len(mrope_section) != 3 or min(mrope_section) < 0:
        raise node.error(f"mrope_section needs three sizes, not {mrope_section}")
    node.check(pairs, node.ranked(node[2], 2, "cos_cache")[1], "too many pairs", at_most=True)
    owners = np.repeat(np.arange(3), mrope_section)
    if node.one_of("mrope_layout", mrope_layout, (0, 1)):
        turn, which = np.divmod(np.arange(pairs), 3)
        owners = np.where(turn < np.array(mrope_section)[which], which, 0)

    def table(index: int) -> Var:
        rows = op.strided_slice(rows_at(node, node[index], node[1]), [3], [0], [pairs])
        chosen = op.broadcast_to(const(owners, "int64"), [1, *sizes_of(node[1])[1:], pairs])
        return node.emit(op.squeeze(op.gather_elements(rows, chosen, 0), 0) * scale)

    return _embedded(node, [table(2), table(3)], interleaved, num_heads, rotary_embedding_dim)
