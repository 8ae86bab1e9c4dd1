"""Attention, and rotary position embedding."""

import math

from ...ir.prim_expr import Size
from ...relax import Expr, Tuple, op
from ...relax.op.creation import iota, size_as_tensor
from ...relax.op.definition import dtype_of, sizes_of
from ...relax.op.nn.attention import SWAP_HEADS, attend_heads_first
from .definitions import by_definition
from .node import Node, converts
from .tensors import element_type


def _in_heads(node: Node, index: int, attribute: str) -> Expr:
    """An input `[batch, length, hidden]` as `[batch, length, heads, width]`."""
    batch, length, hidden = node.ranked(node[index], 3, f"input {index}")
    if (heads := node.attribute(attribute, 0)) <= 0:
        raise node.error(f"inputs with three axes need a positive {attribute}")
    node.check(hidden // heads * heads, hidden, f"input {index} does not divide into {heads} heads")
    return node.emit(op.reshape(node[index], [batch, length, heads, hidden // heads]))


def _hidden(mask: Expr) -> float:
    return False if dtype_of(mask) == "bool" else -math.inf


def _given_mask(node: Node, keys: Size) -> Expr | None:
    if not node.has(3):
        return None
    mask = node[3] if dtype_of(node[3]) == "bool" else node.cast(node[3], dtype_of(node[0]))
    if node.opset < 24 or not (sizes := sizes_of(mask)):
        return mask
    node.check(sizes[-1], keys, "the mask is longer than the keys", at_most=True)
    margins = [*[0] * (2 * len(sizes) - 1), keys - sizes[-1]]
    return node.emit(op.nn.pad(mask, margins, pad_value=_hidden(mask)))


def _needs_definition(node: Node) -> bool:
    """Whether the scores are a result, or are computed in a type of their own."""
    code = node.attribute("softmax_precision", 0)
    is_wider = code and element_type(code, "softmax_precision") == "float64" != dtype_of(node[0])
    return bool(node.wants(3) or is_wider or dtype_of(node[2]) != dtype_of(node[0]))


@converts("Attention")
def _attention(node: Node) -> list[Expr]:
    if _needs_definition(node):
        return by_definition(node)
    counts = "q_num_heads", "kv_num_heads", "kv_num_heads"
    for name in (*counts, "qk_matmul_output_mode"):
        node.attribute(name)
    q, k, v = (node[index] for index in range(3))
    if is_flat := len(sizes_of(q)) == 3:
        q, k, v = (
            node.emit(op.permute_dims(_in_heads(node, index, name), SWAP_HEADS))
            for index, name in enumerate(counts)
        )
    if node.has(4) != node.has(5) or (node.has(4) and node.has(6)):
        raise node.error("past_key goes with past_value, and not with nonpad_kv_seqlen")
    past: Size = 0
    if node.has(4):
        past = node.ranked(node[4], 4, "past_key")[2]
        k, v = node.emit(op.concat([node[4], k], 2)), node.emit(op.concat([node[5], v], 2))
    queries, keys = node.ranked(q, 4, "the query")[2], node.ranked(k, 4, "the key")[2]

    is_causal = bool(node.attribute("is_causal", 0))
    left, right = (node.attribute(f"{side}_window_size", -1) for side in ("left", "right"))
    if min(left, right) < -1:
        raise node.error("a window's size must be -1 or more")
    # What the operator's own options cannot say goes into the mask.
    conditions, start = [], size_as_tensor(past)
    if node.has(6):
        lengths = op.reshape(node.cast(node[6], "int64"), [-1, 1, 1, 1])
        start = lengths - size_as_tensor(queries)
        conditions.append(iota([keys]) < lengths)
    right = 0 if is_causal else right
    has_offset = right >= 0 and not node.has(6)
    age = iota([queries, 1]) + start - iota([keys])
    if not has_offset:
        conditions += [age <= left] * (left >= 0) + [age >= -right] * (right >= 0)
    mask = _given_mask(node, keys)
    for visible in conditions:
        mask = node.emit(visible if mask is None else op.where(visible, mask, _hidden(mask)))

    softcap = node.attribute("softcap", 0.0)
    result = attend_heads_first(
        q,
        k,
        v,
        mask,
        node.attribute("scale"),
        past + right if has_offset else None,
        window_size=left + right + 1 if has_offset and left >= 0 else None,
        softcap=softcap if softcap > 0 else None,
    )
    if is_flat:
        merged = node.emit(op.permute_dims(result, SWAP_HEADS))
        batch, length, heads, width = sizes_of(merged)
        result = op.reshape(merged, [batch, length, heads * width])
    return [result, k, v, Tuple([])]


@converts("RotaryEmbedding")
def _rotary_embedding(node: Node) -> Expr:
    is_flat = len(sizes_of(node[0])) == 3
    x = _in_heads(node, 0, "num_heads") if is_flat else node[0]
    node.attribute("num_heads")
    width = node.ranked(x, 4, "the input")[3]
    turned = node.attribute("rotary_embedding_dim", 0) or width
    node.check(turned, width, "rotary_embedding_dim exceeds a head's size", at_most=True)

    def table(index: int) -> Expr:
        rows = node.emit(op.take(node[index], node[3], 0)) if node.has(3) else node[index]
        entries = node.ranked(rows, 3, "the cache for each position")[2]
        node.check(2 * entries, turned, f"a cache needs half of {turned} entries, not {entries}")
        return op.expand_dims(rows, 2 if is_flat else 1)

    first, *rest = (x,) if turned == width else node.emit(op.split(x, [turned], 3))
    result = op.nn.rotary_embedding(
        first, table(1), table(2), bool(node.attribute("interleaved", 0))
    )
    result = op.concat([result, *rest], 3) if rest else result
    return op.reshape(result, sizes_of(node[0])) if is_flat else result
