"""Attention."""

import math
from typing import Any

from ....ir.arguments import as_float
from ....ir.prim_expr import Size, as_size
from ....ir.sizes import decide
from ...expr import Expr, const
from .. import reduction
from ..arithmetic import equal, isnan, logical_and, rsqrt, tanh, where
from ..creation import iota, size_as_tensor
from ..definition import (
    Steps,
    definition,
    definition_named,
    dtype_of,
    narrowed,
    sizes_of,
    widened,
    working_dtype,
)
from ..layout import expand_dims, permute_dims, reshape
from .activation import softmax

#: Between `[batch, length, heads, width]` and `[batch, heads, length, width]`.
SWAP_HEADS = (0, 2, 1, 3)


def _visible(queries: Size, keys: Size, offset: Size, window_size: Size | None) -> Expr:
    age = iota([queries, 1]) + size_as_tensor(offset) - iota([keys])
    if window_size is None:
        return age >= 0
    return logical_and(age >= 0, age < size_as_tensor(as_size(window_size, "window_size")))


@definition
def scaled_dot_product_attention(
    s: Steps,
    query: Expr,
    key: Expr,
    value: Expr,
    mask: Expr | None = None,
    scale: float | None = None,
    causal_offset: Size | None = None,
    window_size: Size | None = None,
    softcap: float | None = None,
    mask_value: float | None = None,
    zero_empty_rows: bool = True,
    zero_nan_rows: bool = False,
) -> Expr:
    """Attention over `[..., heads, length, width]`. Groups of query heads may share a key head.

    A bool `mask` says what a query sees, and any other is added to the scores. With
    `causal_offset`, query `i` sees the keys up to `i + causal_offset`, or the last `window_size` of
    those. A query that sees nothing gives zeros, or NaN without `zero_empty_rows`. With `softcap`,
    a score `s` becomes `softcap * tanh(s / softcap)` before it is masked. With `mask_value`, that
    is the score where a bool mask is false. With `zero_nan_rows`, a NaN score gives zeros too.
    """
    *_, queries, width = sizes = s.ranked(s.floats(query), 2, "the query", or_more=True)
    rank, wide = len(sizes), working_dtype(dtype_of(query))
    keys = s.ranked(key, rank, "the key")[-2]
    s.ranked(value, rank, "the value")
    if window_size is not None and causal_offset is None:
        raise s.error("window_size needs a causal mask")
    if softcap is not None and not as_float(softcap, "softcap") > 0:
        raise s.error(f"softcap must be positive, not {softcap}")
    if mask is not None and dtype_of(mask) != "bool":
        mask = s.cast(mask, wide)

    heads, shared = (sizes[-3], sizes_of(key)[-3]) if rank > 2 else (1, 1)
    if is_grouped := heads != shared and shared != 1 and heads != 1:
        groups = [shared, heads // shared]
        s.check(math.prod(groups), heads, "the key heads must divide the query heads")
        query = reshape(query, [*sizes[:-3], *groups, queries, width])
        key, value, rank = expand_dims(key, -3), expand_dims(value, -3), rank + 1
        if mask is not None and len(own := sizes_of(mask)) > 2:
            split = [1, 1] if own[-3] == 1 else groups
            mask = s.emit(reshape(mask, [*own[:-3], *split, *own[-2:]]))

    scores = reduction.matmul(query, permute_dims(key, [*range(rank - 2), -1, -2]), wide)
    if scale is None and not isinstance(width, int):
        scores = scores * rsqrt(size_as_tensor(width).astype(wide))
    else:
        scores = scores * (max(int(width), 1) ** -0.5 if scale is None else scale)
    if softcap is not None:
        scores = tanh(scores / softcap) * softcap
    visible = None
    if causal_offset is not None:
        offset = as_size(causal_offset, "causal_offset")
        visible = s.emit(_visible(queries, keys, offset, window_size))

    def masked(x: Expr) -> Expr:
        """It selects where it can, so that a hidden score may be anything."""
        if mask is not None and dtype_of(mask) == "bool":
            x = where(mask, x, -math.inf if mask_value is None else mask_value)
        elif mask is not None:
            x = x + mask
        return x if visible is None else where(visible, x, -math.inf)

    weights = s.emit(softmax(masked(scores)))
    if zero_nan_rows:
        weights = s.emit(where(isnan(weights), 0, weights))
    result = reduction.matmul(weights, widened(value := s.emit(value)))
    sees_first_key = visible is None or (window_size is None and decide(0, offset, at_most=True))
    if zero_empty_rows and not zero_nan_rows and not (mask is None and sees_first_key):
        bias = s.emit(masked(const(0, wide)))
        highest = reduction.max(bias, -1, keepdims=True) if sizes_of(bias) else bias
        result = where(equal(highest, -math.inf), 0, result)
    result = s.emit(narrowed(result, value))
    own = sizes_of(result)
    return reshape(result, [*own[:-4], heads, *own[-2:]]) if is_grouped else result


@definition_named({"attention_bias": lambda given: given["bias"] is not None})
def attention(
    s: Steps,
    query: Expr,
    key: Expr,
    value: Expr,
    bias: Expr | None = None,
    scale: float | None = None,
    causal_mask: str | None = None,
    window_size: Size | None = None,
    softcap: float | None = None,
    mask_value: float | None = None,
    zero_empty_rows: bool = True,
    zero_nan_rows: bool = False,
) -> Expr:
    """Attention over `[batch, length, heads, width]`, with `bias` added to the scores.

    `causal_mask` is "TopLeft" if the first query lines up with the first key, and "BottomRight" if
    the last ones do, as they do with a cache. The rest is as in `scaled_dot_product_attention`.
    """
    queries, keys = s.ranked(query, 4, "the query")[1], s.ranked(key, 4, "the key")[1]
    offsets = {None: None, "TopLeft": 0, "BottomRight": keys - queries}
    offset = offsets[s.one_of("causal_mask", causal_mask, offsets)]
    q, k, v = (permute_dims(x, SWAP_HEADS) for x in (query, key, value))
    result = scaled_dot_product_attention(
        q,
        k,
        v,
        bias,
        scale,
        offset,
        window_size,
        softcap,
        mask_value,
        zero_empty_rows,
        zero_nan_rows,
    )
    return permute_dims(result, SWAP_HEADS)


def attend_heads_first(
    query: Expr,
    key: Expr,
    value: Expr,
    mask: Expr | None,
    scale: float | None,
    causal_offset: Size | None,
    **options: Any,
) -> Expr:
    """`scaled_dot_product_attention` of emitted tensors, under TVM's name where that can say it."""
    operands = query, key, value
    names: dict[str | None, Size | None] = {}
    if all(len(sizes_of(x)) == 4 for x in operands):
        names = {None: None, "TopLeft": 0, "BottomRight": sizes_of(key)[2] - sizes_of(query)[2]}
    for name, offset in names.items():
        if offset is causal_offset or (
            offset is not None and causal_offset is not None and decide(offset, causal_offset)
        ):
            q, k, v = (permute_dims(x, SWAP_HEADS) for x in operands)
            return permute_dims(attention(q, k, v, mask, scale, name, **options), SWAP_HEADS)
    return scaled_dot_product_attention(*operands, mask, scale, causal_offset, **options)
