"""The backward operators of convolution, pooling, attention and resizing."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ... import te
from ...relax import Expr, op
from ...relax.op.definition import sizes_of, widened
from ...relax.op.indexing import unflattened
from .call import Call, converts
from .tensors import channels_last

aten = torch.ops.aten


#: With so many channels in a group, they fill the columns of a tile.
_MANY_CHANNELS = 16


def _filter_gradient(
    c: Call, x: Expr, gradient: Expr, weight: Expr, window: Sequence[Sequence[Any]], groups: int
) -> Expr:
    """A product over all the pixels. Its columns are the channels, or else the filters."""
    strides, padding, dilation = window
    filters, channels, *taps = sizes_of(weight)
    batch, _, *area = sizes_of(gradient)
    margins = [0, 0, *(side for side in padding for _ in range(2)), 0, 0]
    padded = op.nn.pad(channels_last(x), margins) if any(padding) else channels_last(x)
    spatial = range(len(taps))

    def seen(image: te.Tensor, pixel: Sequence[Any], tap: Sequence[Any], channel: Any) -> Any:
        steps = zip(pixel[1:], strides, tap, dilation, strict=True)
        return image(pixel[0], *(p * s + t * d for p, s, t, d in steps), channel)

    def by_filters(image: te.Tensor, slope: te.Tensor) -> Any:
        pixel = [te.reduce_axis((0, size)) for size in slope.shape[:-1]]

        def element(*at: Any) -> Any:
            *tap, channel, filter_ = at
            first = filter_ // (filters // groups) * channels if groups > 1 else 0
            return te.sum(seen(image, pixel, tap, first + channel) * slope(*pixel, filter_), pixel)

        return te.compute([*taps, channels, filters], element)

    def by_channels(image: te.Tensor, slope: te.Tensor) -> Any:
        step = te.reduce_axis((0, slope.shape[-1]))
        pixel = unflattened(step, [batch, *area])

        def element(group: Any, *at: Any) -> Any:
            *tap, filter_, channel = at
            value = seen(image, pixel, tap, group * channels + channel)
            return te.sum(slope(group, filter_, step) * value, step)

        return te.compute([groups, *taps, filters // groups, channels], element)

    if not all(isinstance(size, int) for size in (channels, *area)) or channels < _MANY_CHANNELS:
        result = c.te(by_filters, padded, channels_last(gradient))
        return op.permute_dims(result, [len(taps) + 1, len(taps), *spatial])
    # Each filter's row then lies in one piece.
    pixels = batch * math.prod(area)
    rows = op.permute_dims(op.reshape(channels_last(gradient), [pixels, filters]))
    result = c.te(by_channels, padded, op.reshape(rows, [groups, filters // groups, pixels]))
    axes = [0, len(taps) + 1, len(taps) + 2, *(k + 1 for k in spatial)]
    return op.reshape(op.permute_dims(result, axes), sizes_of(weight))


def _image_gradient(
    x: Expr, gradient: Expr, weight: Expr, window: Sequence[Sequence[Any]], groups: int
) -> Expr:
    strides, padding, dilation = window
    sizes, taps = sizes_of(x)[2:], sizes_of(weight)[2:]
    # A stride may leave out the last pixels, and a dynamic size does not say how many.
    unseen = [
        (size + 2 * p - (k - 1) * d - 1) % s if isinstance(size, int) else s - 1
        for size, k, s, p, d in zip(sizes, taps, *window, strict=True)
    ]
    result = op.nn.conv_transpose(gradient, weight, strides, padding, unseen, dilation, groups)
    if all(isinstance(size, int) for size in sizes):
        return result
    return op.strided_slice(result, range(2, 2 + len(sizes)), [0] * len(sizes), sizes)


@converts("convolution_backward")
def _convolution(c: Call, gradient: Expr, x: Expr, weight: Expr, _: object, *rest: Any) -> Any:
    *geometry, transposed, _output_padding, groups, wanted = rest
    gradient, x, weight = (c.emit(widened(each)) for each in (gradient, x, weight))
    rank = len(sizes_of(x)) - 2
    window = [list(each) * (rank // len(each)) for each in geometry]
    results: list[Expr | None] = [None] * 3
    if wanted[0] and transposed:
        result = op.nn.conv(gradient, weight, window[0], window[1], window[2], groups)
        results[0] = op.strided_slice(result, range(2, 2 + rank), [0] * rank, sizes_of(x)[2:])
    elif wanted[0]:
        results[0] = _image_gradient(x, gradient, weight, window, groups)
    if wanted[1]:
        large, small = (gradient, x) if transposed else (x, gradient)
        results[1] = _filter_gradient(c, large, small, weight, window, groups)
    if wanted[2]:
        results[2] = op.sum(gradient, [0, *range(2, 2 + rank)])
    return results


def _max_pool(rank: int) -> Callable[..., Tensor]:
    def backward(gradient: Tensor, x: Tensor, *rest: Any) -> Tensor:
        places, terms, like = (
            each.movedim(-rank - 1, -1).flatten(-rank - 1, -2) for each in (rest[-1], gradient, x)
        )
        sums = x.new_zeros(like.shape).scatter_add(-2, places, terms)
        return torch.unflatten(sums, -2, x.shape[-rank:]).movedim(-1, -rank - 1)

    return backward


def _avg_pool(rank: int) -> Callable[..., Tensor]:
    pool = getattr(aten, f"avg_pool{rank}d")

    def backward(gradient: Tensor, x: Tensor, *rest: Any) -> Tensor:
        size, strides, padding = ([*each] * (rank // max(len(each), 1)) for each in rest[:3])
        strides, sizes = strides or size, x.shape[-rank:]
        ones = x.new_ones(1, 1, *sizes)
        shares = pool(ones, *rest) / pool(ones, *rest[:5], 1)
        planes = gradient.reshape(-1, 1, *gradient.shape[-rank:]) * shares
        spread = getattr(F, f"conv_transpose{rank}d")(
            planes, x.new_ones(1, 1, *size), None, strides
        )
        spread = F.pad(spread, [side for stride in reversed(strides) for side in (0, stride)])
        for axis, (first, length) in enumerate(zip(padding, sizes, strict=True), 2):
            spread = spread.narrow(axis, first, length)
        result: Tensor = spread.reshape(x.shape)
        return result

    return backward


def _by_axes(gradient: Tensor, sizes: Sequence[int], resize: Callable[..., Tensor]) -> Tensor:
    """For an operator that is linear along each of the last axes.

    `resize(lines, axis, length)` applies it along the last axis of a tensor of rank 3.
    """
    for axis, size in enumerate(sizes, -len(sizes)):
        # Each line of the identity becomes the weights that one element has in the result.
        unit = torch.eye(size, dtype=gradient.dtype, device=gradient.device)
        weights = resize(unit[None], axis, gradient.shape[axis])[0]
        gradient = (gradient.movedim(axis, -1) @ weights.T).movedim(-1, axis)
    return gradient.contiguous()


def _adaptive_avg_pool(rank: int) -> Callable[..., Tensor]:
    def pool(lines: Tensor, _: int, length: int) -> Tensor:
        return F.adaptive_avg_pool1d(lines, length)

    return lambda gradient, x: _by_axes(gradient, x.shape[-rank:], pool)


def _resize(forward: Callable[..., Tensor], has_corners: bool) -> Callable[..., Tensor]:
    def backward(gradient: Tensor, _: object, sizes: Sequence[int], *rest: Any) -> Tensor:
        corners = rest[:has_corners]
        scales = [*rest[has_corners:], None, None, None][: len(sizes) - 2]
        return _by_axes(
            gradient,
            sizes[2:],
            lambda lines, axis, length: forward(lines, [length], *corners, scales[axis]),
        )

    return backward


def _by_lines(resize: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For an operator that exists only for images."""

    def forward(lines: Tensor, lengths: list[int], corners: bool, scale: float | None) -> Tensor:
        return resize(lines[None], [lines.shape[1], *lengths], corners, None, scale)[0]

    return forward


def _batch_norm(gradient: Tensor, x: Tensor, weight: Tensor | None, *rest: Any) -> tuple[Any, ...]:
    """In two passes over the image, one for the sums and one for the result."""
    running_mean, running_variance, mean, factor, training, epsilon, wanted = rest
    wide = torch.promote_types(x.dtype, torch.float32)
    if not training:
        mean, factor = running_mean.to(wide), (running_variance.to(wide) + epsilon).rsqrt()
    axes, column = [0, *range(2, x.ndim)], [-1, *[1] * (x.ndim - 2)]
    slopes, data = gradient.to(wide), x.to(wide)
    scale = factor if weight is None else factor * weight
    of_bias = slopes.sum(axes)
    of_weight = (slopes * (data - mean.view(column))).sum(axes) * factor
    result = slopes * scale.view(column)
    if training:
        share = scale / math.prod(x.shape[axis] for axis in axes)
        tilt = of_weight * factor * share
        result = result - data * tilt.view(column) + (mean * tilt - of_bias * share).view(column)
    dtype = x.dtype if weight is None else weight.dtype
    results = result.to(x.dtype), of_weight.to(dtype), of_bias.to(dtype)
    return tuple(each if wants else None for each, wants in zip(results, wanted, strict=True))


def _attention(
    gradient: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    result: Tensor,
    log_totals: Tensor,
    _dropout: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    dtype, shared, scale = (
        q.dtype,
        k.shape[1],
        1 / math.sqrt(q.shape[-1]) if scale is None else scale,
    )
    gradient, q, k, v, result = (x.to(log_totals.dtype) for x in (gradient, q, k, v, result))
    if shared != q.shape[1]:
        k, v = (x.repeat_interleave(q.shape[1] // shared, 1) for x in (k, v))
    scores = q @ k.mT * scale
    weights = (scores + (0 if attn_mask is None else attn_mask) - log_totals[..., None]).exp()
    weights = weights.tril() if is_causal else weights
    slopes = weights * (gradient @ v.mT - (gradient * result).sum(-1, keepdim=True)) * scale
    keyed = (
        torch.unflatten(x, 1, (shared, -1)).sum(2) for x in (slopes.mT @ q, weights.mT @ gradient)
    )
    return tuple(x.to(dtype) for x in (slopes @ k, *keyed))


#: As other operators of PyTorch's.
RULES: dict[Any, Callable[..., Any]] = {
    aten._scaled_dot_product_flash_attention_for_cpu_backward.default: _attention,
    aten.native_batch_norm_backward.default: _batch_norm,
    **{
        getattr(aten, f"{name}_backward").default: _resize(_by_lines(getattr(aten, name)), True)
        for name in ("upsample_bicubic2d", "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa")
    },
    **{
        getattr(aten, f"{name}_backward").default: rule
        for rank, linear in enumerate(("linear1d", "bilinear2d", "trilinear3d"), 1)
        for name, rule in {
            f"upsample_{linear}": _resize(aten.upsample_linear1d, True),
            f"upsample_nearest{rank}d": _resize(aten.upsample_nearest1d, False),
            f"_upsample_nearest_exact{rank}d": _resize(aten._upsample_nearest_exact1d, False),
        }.items()
    },
    **{
        getattr(aten, f"{name}_backward").default: rule(rank)
        for rank in (2, 3)
        for name, rule in {
            f"max_pool{rank}d_with_indices": _max_pool,
            f"adaptive_max_pool{rank}d": _max_pool,
            f"avg_pool{rank}d": _avg_pool,
            f"_adaptive_avg_pool{rank}d": _adaptive_avg_pool,
        }.items()
    },
    # PyTorch has these, but leaves them out of its way to Core ATen.
    **torch._decomp.get_decompositions(
        [
            aten.native_group_norm_backward,
            aten.native_layer_norm_backward,
            aten.embedding_dense_backward,
        ]
    ),
}
