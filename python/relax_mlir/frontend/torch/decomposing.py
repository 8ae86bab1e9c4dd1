"""Which operators are traced as others, and how, where PyTorch has no way of its own."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ...errors import Error
from . import gradients
from .call import CONVERTERS, Converter
from .graph import converter_for

aten = torch.ops.aten


def _multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:
    q, k, v = (
        torch.unflatten(F.linear(x, weight, bias), -1, (heads, width // heads)).transpose(1, 2)
        for x, weight, bias in zip(
            (query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True
        )
    )
    scores = q @ k.mT / math.sqrt(width // heads)
    if mask is not None:
        # The fused kernel hides whatever is not zero, even in a mask of floats.
        hidden = mask[:, None, None] if mask_type == 1 and mask.ndim == 2 else mask
        scores = scores.masked_fill(hidden.to(torch.bool), -math.inf)
    weights = scores.softmax(-1)
    result = F.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, query.new_empty(0)
    return result, weights.mean(1) if average_attn_weights else weights


def _encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    norm_weight_1: Tensor,
    norm_bias_1: Tensor,
    norm_weight_2: Tensor,
    norm_bias_2: Tensor,
    ffn_weight_1: Tensor,
    ffn_bias_1: Tensor,
    ffn_weight_2: Tensor,
    ffn_bias_2: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    def attend(y: Tensor) -> Tensor:
        weights = in_weight, in_bias, out_weight, out_bias
        return _multi_head_attention(
            y, y, y, width, heads, *weights, mask, False, False, mask_type
        )[0]

    def feed_forward(y: Tensor) -> Tensor:
        hidden = F.linear(y, ffn_weight_1, ffn_bias_1)
        return F.linear(F.gelu(hidden) if use_gelu else hidden.relu(), ffn_weight_2, ffn_bias_2)

    norms = (norm_weight_1, norm_bias_1), (norm_weight_2, norm_bias_2)
    for block, norm in zip((attend, feed_forward), norms, strict=True):
        if norm_first:
            x = x + block(F.layer_norm(x, [width], *norm, eps))
        else:
            x = F.layer_norm(x + block(x), [width], *norm, eps)
    return x


def _unfold_backward(windows: Tensor, sizes: list[int], axis: int, size: int, step: int) -> Any:
    """PyTorch also traces a write through `unfold` so, which zeroes what no window holds.

    It refuses one through windows that overlap, so those are added up on purpose, as by `istft`.
    """
    is_write = torch._C._current_graph_task_id() == -1 and size <= step
    if is_write and sizes and windows.shape[axis % len(sizes)] * size != sizes[axis]:
        raise Error("writing through an unfold that leaves elements out is not supported")
    return torch._decomp.decompositions.unfold_backward(windows, sizes, axis, size, step)


def _trilinear(first: Tensor, second: Tensor, third: Tensor, *axes: Any) -> Tensor:
    """The sum of a product. Each factor lacks the axes that are listed for it."""
    *lacking, summed = axes[:4]
    every = range(first.ndim + len(lacking[0]))
    terms: list[Any] = []
    for factor, absent in zip((first, second, third), lacking, strict=True):
        terms += factor, [axis for axis in every if axis not in absent]
    return torch.einsum(*terms, [axis for axis in every if axis not in summed])


RULES: dict[Any, Callable[..., Any]] = {
    aten._native_multi_head_attention.default: _multi_head_attention,
    aten._transformer_encoder_layer_fwd.default: _encoder_layer,
    aten._trilinear.default: _trilinear,
    aten.unfold_backward.default: _unfold_backward,
    **gradients.RULES,
}


def decompositions(
    table: Mapping[Any, Callable[..., Any]], custom: Mapping[str, Converter]
) -> dict[Any, Callable[..., Any]]:
    """PyTorch's rules and ours, for the operators that have no converter."""
    rules = {**dict(table.items()), **RULES}
    return {
        target: rule
        for target, rule in rules.items()
        if not converter_for(target, custom, CONVERTERS)
    }
