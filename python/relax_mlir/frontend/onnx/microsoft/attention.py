"""Attention with masks of integers, perhaps with the projection in front of it."""

import math
from collections.abc import Sequence

from ....ir.prim_expr import Size
from ....relax import Expr, Var, const, op
from ....relax.op.creation import iota, size_as_tensor
from ....relax.op.definition import dtype_of, sizes_of, working_dtype
from ....relax.op.nn.attention import SWAP_HEADS, attend_heads_first
from ..node import Node
from ..quantization import parameter
from .dynamic import scaled_product
from .extension import extension, refuse_inputs, require_positive

_FILTER_VALUE = -10000.0


def in_heads(node: Node, x: Expr, heads: int, what: str) -> Var:
    """`[batch, length, hidden]` as `[batch, length, heads, width]`."""
    batch, length, hidden = node.ranked(x := node.emit(x), 3, what)
    node.check(hidden // heads * heads, hidden, f"{what} does not divide into {heads} heads")
    return node.emit(op.reshape(x, [batch, length, heads, hidden // heads]))


def split_heads(node: Node, x: Expr, counts: Sequence[int]) -> list[Var]:
    """The query, the key and the value side by side, with so many heads of one width each."""
    parts = op.split(in_heads(node, x, sum(counts), "the input"), [counts[0], sum(counts[:2])], 2)
    return list(map(node.emit, node.emit(parts)))


def heads_first(node: Node, x: Expr) -> Var:
    return node.emit(op.permute_dims(x, SWAP_HEADS))


def merged_heads(node: Node, x: Expr) -> Expr:
    """Undoes `in_heads` and `heads_first`."""
    batch, length, heads, width = sizes_of(x := heads_first(node, x))
    return op.reshape(x, [batch, length, heads * width])


def as_past_of(node: Node, past: Expr, new: Sequence[Size], dtype: str) -> Var:
    """With the sizes of the new keys or values but for its length, since files often hide them."""
    sizes = [*new[:2], node.ranked(past := node.emit(past), 4, "a past")[2], new[3]]
    node.check_shape(past, sizes, "a past")
    if dtype_of(past) != dtype:
        raise node.error(f"a past of {dtype_of(past)} for heads of {dtype} is not supported")
    return past if sizes_of(past) == sizes else node.emit(op.reshape(past, sizes))


def _after(node: Node, past: Expr, new: Expr) -> Var:
    return node.emit(op.concat([as_past_of(node, past, sizes_of(new), dtype_of(new)), new], 2))


def _is_visible(node: Node, mask: Expr, batch: Size, keys: Size) -> Expr:
    """A vector has the end of each row's keys, and then perhaps each start."""
    sizes = sizes_of(node.indices(mask))
    if len(sizes) in (2, 3):
        return op.expand_dims(mask > 0, [1, 2][: 4 - len(sizes)])
    [count] = node.ranked(mask, 1, "a mask without an axis of keys")
    node.check((count - batch) * (count - 2 * batch), 0, "a mask needs 1 or 2 numbers for each row")
    positions, bounds = iota([keys]), node.cast(mask, "int64")
    if count == batch:
        return positions < op.reshape(bounds, [batch, 1, 1, 1])
    padded = op.concat([bounds, op.zeros([batch], "int64")])
    bounds = node.emit(op.take(padded, iota([2, batch, 1, 1, 1]), 0))
    ends, starts = (op.take(bounds, const(k), 0) for k in range(2))
    return op.logical_and(positions >= starts, positions < ends)


def _attend(
    node: Node,
    operands: Sequence[Var],
    mask: Expr | None,
    bias: Expr | None,
    filter_value: float,
    scale: float,
    causal_offset: Size | None,
) -> Expr:
    """Of a query, a key and a value with their heads first."""
    q, k, v = operands
    dtype = working_dtype(dtype_of(q))
    if bias is not None:
        node.ranked(bias, 4, "attention_bias")
        bias = node.cast(bias, dtype)
    if mask is not None:
        is_visible = _is_visible(node, mask, sizes_of(q)[0], sizes_of(k)[2])
        penalty = op.where(is_visible, const(0, dtype), const(filter_value, dtype))
        bias = node.emit(penalty if bias is None else bias + penalty)
    return merged_heads(node, attend_heads_first(q, k, v, bias, scale or None, causal_offset))


@extension("Attention", "QAttention", inputs=9)
def _attention(
    node: Node,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = _FILTER_VALUE,
    rotary_embedding_dim: int = 0,
) -> list[Expr]:
    """Its past and its present hold the keys and the values in one tensor."""
    require_positive(node, num_heads=num_heads)
    node.choice("do_rotary", 0), node.choice("past_present_share_buffer", 0)
    node.ranked(node[1], 2, "the weight")
    if node.op_type == "QAttention":
        x, weight = ((node[k], parameter(node, k + 3), node.optional(k + 6)) for k in range(2))
        projected = node.cast(scaled_product(node, x, weight, node[2]), dtype_of(node[2]))
        mask, past, bias = node.optional(5), node.optional(8), None
    else:
        refuse_inputs(node, 6, 7, 8)
        product = op.matmul(node[0], node[1])
        projected = node.emit(product + node[2] if node.has(2) else product)
        mask, past, bias = map(node.optional, (3, 4, 5))

    if len(qkv_hidden_sizes) not in (0, 3):
        raise node.error(f"qkv_hidden_sizes needs three sizes, not {qkv_hidden_sizes}")
    if qkv_hidden_sizes:
        node.check(sum(qkv_hidden_sizes), sizes_of(node[1])[1], "the hidden sizes do not add up")
    if len(set(qkv_hidden_sizes)) > 1:
        parts = op.split(projected, [qkv_hidden_sizes[0], sum(qkv_hidden_sizes[:2])], -1)
        operands = [in_heads(node, part, num_heads, "the input") for part in node.emit(parts)]
    else:
        operands = split_heads(node, projected, [num_heads] * 3)
    q, k, v = (heads_first(node, x) for x in operands)
    seen: Size = 0
    if past is not None:
        seen = node.ranked(past, 5, "the past")[3]
        node.check(sizes_of(past)[0], 2, "the past must hold keys and values")
        k, v = (_after(node, op.take(past, const(i), 0), new) for i, new in enumerate((k, v)))
    offset = seen if unidirectional else None
    result = _attend(node, (q, k, v), mask, bias, mask_filter_value, scale, offset)
    return [result, op.stack([k, v])]


def _operands(node: Node, heads: int) -> list[Var]:
    """With their heads first. Keys and values that come so are cached, and have their bias."""
    ranks = [len(sizes_of(node[k])) for k in range(3) if node.has(k)]
    if 5 in ranks:
        refuse_inputs(node, 3)
        packed = node[len(ranks) - 1]
        operands: list[Expr] = [in_heads(node, node[0], heads, "the query")] if ranks[1:] else []
        count = 3 - len(operands)
        node.check(node.ranked(packed, 5, "the packed input")[3], count, f"it must hold {count}")
        operands += [op.take(packed, const(k), 3) for k in range(count)]
        return [heads_first(node, x) for x in operands]

    def prepared(index: int) -> Var:
        x: Expr = node[index]
        if index and len(sizes_of(x)) == 4:
            return node[index]
        if node.has(3):
            start = index * sizes_of(node[0])[-1]
            x = x + op.strided_slice(node[3], [0], [start], [start + sizes_of(x)[-1]])
        return heads_first(node, in_heads(node, x, heads, f"input {index}"))

    node.ranked(node[0], 3, "the query")
    return list(map(prepared, range(3)))


@extension("MultiHeadAttention", inputs=8)
def _multi_head(
    node: Node,
    *,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = _FILTER_VALUE,
) -> list[Expr]:
    require_positive(node, num_heads=num_heads)
    q, k, v = _operands(node, num_heads)
    (*_, queries, width), new = sizes_of(q), sizes_of(k)[2]
    seen: Size = 0
    if node.has(6) or node.has(7):
        seen = node.ranked(node[6], 4, "past_key")[2]
        k, v = _after(node, node[6], k), _after(node, node[7], v)
    mask, bias = node.optional(4), node.optional(5)
    offset = seen if unidirectional and new == queries else None
    if unidirectional and offset is None:
        # The last query sees every key, also where there are more new keys than queries.
        query, key = iota([1, 1, queries, 1]), iota([seen + new])
        is_last = op.equal(query, size_as_tensor(queries - 1))
        is_visible = op.logical_or(key <= query + size_as_tensor(seen), is_last)
        bias = node.emit(op.where(is_visible, const(0.0) if bias is None else bias, -math.inf))
    result = _attend(node, (q, k, v), mask, bias, mask_filter_value, scale, offset)
    if not node.wants(3):
        return [result, k, v]
    if unidirectional or node.has(4) or not isinstance(width, int):
        raise node.error("the scores are an output only without a mask, and for fixed heads")
    scores = op.matmul(q, op.permute_dims(k, [0, 1, 3, 2])) * (scale or max(width, 1) ** -0.5)
    return [result, k, v, scores if bias is None else scores + bias]
