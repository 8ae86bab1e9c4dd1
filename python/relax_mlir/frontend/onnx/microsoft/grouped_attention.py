"""The attention of a decoder, which rotates its new keys and appends them to a cache.

Each row of a batch has a length of its own, which is data. A cache may be longer than all of them:
it then keeps its size, and the new keys go behind each row's last.
"""

import math
from typing import Any

from .... import te, tir
from ....ir.prim_expr import PrimExpr, Size
from ....relax import Expr, Var, const, op
from ....relax.op.creation import iota, size_as_tensor
from ....relax.op.definition import Loops, dtype_of, sizes_of, working_dtype
from ....relax.op.nn.attention import attend_heads_first
from ..node import Node
from .attention import as_past_of, heads_first, in_heads, merged_heads, split_heads
from .extension import extension, refuse_inputs, require_positive
from .rotary import rotated, rows_at

_PAST, _LENGTHS, _TOTAL, _COS, _POSITIONS, _BIAS, _HEAD_SINK = 3, 5, 6, 7, 9, 10, 11
#: They serve quantised caches, and norms that only a GPU's kernels fuse.
_IDLE = ("kv_cache_bit_width", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon")


class _Rows:
    """For each row of the batch, where its new keys start in the cache, and where they end."""

    def __init__(self, node: Node, starts: Expr, ends: Expr) -> None:
        self.starts, self.ends = node.emit(starts), node.emit(ends)
        latest = op.maximum(op.max(self.starts), 0)
        earliest = op.minimum(op.min(self.starts), latest)
        self.earliest, self.spread = node.name_sizes(op.stack([earliest, latest - earliest]))


def _read_if(
    condition: PrimExpr, x: te.Tensor | tir.Buffer, at: list[PrimExpr], axis: int
) -> PrimExpr:
    """An element, or zero. The index that is data is clamped, since a check would stop vectors."""
    size, zero = tir.const(0, "int64") + x.shape[axis], tir.const(0, x.dtype)
    clamped = [*at[:axis], tir.min(tir.max(at[axis], 0), size - 1), *at[axis + 1 :]]
    return tir.if_then_else(condition, tir.if_then_else(size > 0, x[*clamped], zero), zero)


def _appended(node: Node, past: Expr | None, new: Expr, rows: _Rows, capacity: Size) -> Var:
    """`new` is `[batch, length, heads, width]`, and the result has its heads first."""
    batch, length, heads, width = sizes_of(new)
    past = node.emit(op.zeros([batch, heads, 0, width], dtype_of(new)) if past is None else past)
    past = as_past_of(node, past, [batch, heads, length, width], dtype_of(new))
    kept = sizes_of(past)[2]
    node.check(rows.earliest + rows.spread, kept, "seqlens_k reaches beyond the past", at_most=True)
    kernel, common = Loops(node), tir.min(rows.earliest, tir.min(kept, capacity))
    old, added = kernel.operand("past", past), kernel.operand("new", new)
    starts = kernel.operand("starts", rows.starts)
    present = kernel.result("present", [batch, heads, capacity, width], dtype_of(new))
    # What all rows keep is a plain copy, and most of the work.
    with kernel.block(batch, heads, common, width) as at:
        present[*at] = old[*at]
    with kernel.block(batch, heads, capacity - common, width) as (row, head, later, k):
        age = common + later - starts[row]
        earlier = _read_if(age < 0, old, [row, head, common + later, k], 2)
        value = _read_if(age < length, added, [row, age, head, k], 1)
        present[row, head, common + later, k] = tir.if_then_else(age < 0, earlier, value)
    return kernel.run()


def _resident(tokens: Expr, capacity: Size, window: int) -> Expr:
    """How many of them a windowed cache holds. When full, it drops all before the window."""
    room = size_as_tensor(capacity)
    step = room - (window - 1)
    return op.where(tokens <= room, tokens, tokens + (room - tokens) // step * step)


def _latest(node: Node, keys: Expr, ends: Expr, count: Expr, capacity: Size) -> Expr:
    """A cache that starts with the `count` keys before each row's end."""

    def shifted(x: te.Tensor, last: te.Tensor, kept: te.Tensor) -> Any:
        def element(row: PrimExpr, head: PrimExpr, at: PrimExpr, k: PrimExpr) -> PrimExpr:
            source = last[row] - kept[row] + at
            return _read_if(at < kept[row], x, [row, head, source, k], 2)

        return te.compute([*x.shape[:2], capacity, x.shape[3]], element, "present")

    return node.te(shifted, keys, ends, count)


def _sinks(node: Node, heads: Size, is_smooth: bool, dtype: str) -> Expr | None:
    """For each head, a score that counts in the softmax and has no value."""
    if not node.has(_HEAD_SINK):
        return op.zeros([1, heads, 1, 1], dtype) if is_smooth else None
    node.check_shape(node[_HEAD_SINK], [heads], "head_sink")
    return op.reshape(node[_HEAD_SINK].astype(dtype), [1, heads, 1, 1])


def _attend(
    node: Node,
    q: Var,
    keys: list[Var],
    rows: _Rows,
    *,
    is_causal: bool,
    window: int | None,
    is_smooth: bool,
    **options: float | None,
) -> Expr:
    """The operator's own limits are those of the longest row, and a mask has the others'."""
    (batch, heads, length, _), dtype = sizes_of(q), working_dtype(dtype_of(q))
    offset, spread = rows.earliest + rows.spread, rows.spread
    node.check(offset + length, sizes_of(keys[0])[2], "seqlens_k is too large", at_most=True)
    node.check(spread * tir.max(length - 1, 0), 0, "pasts of different lengths take single tokens")

    bias, sinks = node.optional(_BIAS), _sinks(node, heads, is_smooth, dtype)
    if bias is not None:
        columns = node.ranked(bias, 4, "attention_bias")[3]
        node.check(offset + length, columns, "attention_bias lacks some keys", at_most=True)
        keys = [node.emit(op.strided_slice(x, [2], [0], [columns])) for x in keys]
    count = sizes_of(keys[0])[2]
    places = iota([count])
    first, end = (op.reshape(x, [batch, 1, 1, 1]) for x in (rows.starts, rows.ends))
    mask = places < end
    if window:
        # The operator's window would hide a sink, so the mask then has each query's.
        oldest = first if sinks is None else first + iota([length, 1])
        mask = op.logical_and(mask, places > oldest - window)
    if bias is not None or sinks is not None:
        mask = op.where(mask, const(0, dtype) if bias is None else bias.astype(dtype), -math.inf)
    mask = node.emit(mask)
    if sinks is not None:
        leading = [batch, heads, sizes_of(mask)[2]]
        parts = op.broadcast_to(sinks, [*leading, 1]), op.broadcast_to(mask, [*leading, count])
        mask, offset, window = node.emit(op.concat(parts, 3)), offset + 1, None
        keys = [node.emit(op.nn.pad(x, [0, 0, 0, 0, 1, 0, 0, 0])) for x in keys]
    return attend_heads_first(
        q,
        keys[0],
        keys[1],
        mask,
        causal_offset=offset if is_causal else None,
        window_size=window and window + spread,
        **options,
    )


@extension("GroupQueryAttention", inputs=12)
def _grouped(
    node: Node,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: int = 1,
    local_window_size: int = -1,
    sliding_window_cache: int = 0,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
) -> list[Expr]:
    require_positive(node, num_heads=num_heads, kv_num_heads=kv_num_heads)
    node.choice("k_quant_type", "NONE"), node.choice("v_quant_type", "NONE")
    node.choice("qk_output", 0)
    for name in _IDLE:
        node.attribute(name)
    window = local_window_size if local_window_size > 0 else None
    if window and not causal:
        raise node.error("local_window_size needs causal attention")
    counts = num_heads, kv_num_heads, kv_num_heads
    if node.has(1):
        q, k, v = (in_heads(node, node[i], n, f"input {i}") for i, n in enumerate(counts))
    else:
        q, k, v = split_heads(node, node[0], counts)
    batch, length, _, width = sizes_of(node.floats(q))
    for x in (k, v):
        node.check_shape(x, [batch, length, kv_num_heads, width], "each of the key and the value")

    # A first prompt may be padded, so a row can be shorter than what is new in it.
    totals = node.emit(op.reshape(node.cast(node.indices(node[_LENGTHS]), "int64"), [batch]) + 1)
    seen = node.emit(op.maximum(totals - size_as_tensor(length), 0))
    if do_rotary:
        positions = node.optional(_POSITIONS)
        if positions is None:
            positions = node.emit(op.expand_dims(seen, 1) + iota([length]))
        node.check_shape(positions, [batch, length], "position_ids")
        cos, sin = (rows_at(node, node[index], positions) for index in (_COS, _COS + 1))
        q, k = (rotated(node, x, cos, sin, rotary_interleaved, 2) for x in (q, k))

    kept = node.ranked(node[_PAST], 4, "past_key")[2] if node.has(_PAST) else 0
    if sliding_window_cache:
        refuse_inputs(node, _BIAS)
        node.check(window or 0, kept, "the cache must hold a window", at_most=True)
        require_positive(node, local_window_size=local_window_size)
        starts = node.emit(_resident(seen, kept, local_window_size))
        rows, capacity = _Rows(node, starts, starts + totals - seen), kept + length
    else:
        rows, capacity = _Rows(node, seen, totals), tir.max(kept, node.size(_TOTAL))
    keys = [
        _appended(node, node.optional(_PAST + index), x, rows, capacity)
        for index, x in enumerate((k, v))
    ]
    result = _attend(
        node,
        heads_first(node, q),
        keys,
        rows,
        is_causal=bool(causal),
        window=window,
        is_smooth=smooth_softmax == 1,
        scale=scale or None,
        softcap=softcap if softcap > 0 else None,
    )
    if not sliding_window_cache:
        return [merged_heads(node, result), *keys]
    count = node.emit(_resident(totals, kept, local_window_size))
    return [merged_heads(node, result), *(_latest(node, x, rows.ends, count, kept) for x in keys)]
