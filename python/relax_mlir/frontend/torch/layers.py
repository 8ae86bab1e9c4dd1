"""Products, convolution, pooling, normalization, attention and sampling."""

import math
from collections.abc import Sequence
from typing import Any

from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from ...ir.prim_expr import Size
from ...relax import Expr, op
from ...relax.op.creation import iota, size_as_tensor
from ...relax.op.definition import dtype_of, sizes_of, widened, working_dtype
from ...relax.op.nn.attention import attend_heads_first
from ...relax.op.nn.convolution import overlap_add
from ...relax.op.nn.normalization import standardize
from ...relax.op.nn.window import Window
from .call import Call, Value, converts, in_dimensions, name_of
from .tensors import channels_first, channels_last


@converts("mm.default", "bmm.default", "matmul", "_int_mm")
def _matmul(c: Call, a: Expr, b: Expr) -> Expr:
    return op.matmul(a, b, None if dtype_of(a) == c.dtype else c.dtype)


@converts("linear")
def _linear(c: Call, x: Expr, weight: Expr, bias: Expr | None) -> Expr:
    wide = None if working_dtype(c.dtype) == c.dtype else "float32"
    return op.linear(x, weight, None if bias is None else widened(bias), wide)


@converts("addmm.default", "addmv")
def _add_product(c: Call, bias: Expr, a: Expr, b: Expr) -> Expr:
    wide = working_dtype(c.dtype)

    def scaled(x: Expr, factor: Value) -> Expr:
        return x if factor == 1 else x * c.tensor(factor, wide)

    product, beta = scaled(op.matmul(a, b, wide), c.option("alpha", 1)), c.option("beta", 1)
    return product if beta == 0 else product + scaled(widened(bias), beta)


@converts("addbmm")
def _add_products(c: Call, bias: Expr, a: Expr, b: Expr) -> Expr:
    (count, rows, depth), columns = sizes_of(a), sizes_of(b)[2]
    wide = op.reshape(op.permute_dims(a, [1, 0, 2]), [rows, count * depth])
    result: Expr = _add_product(c, bias, wide, op.reshape(b, [count * depth, columns]))
    return result


@converts("convolution")
def _convolution(
    c: Call,
    x: Expr,
    weight: Expr,
    bias: Expr | None,
    strides: Sequence[int],
    padding: Sequence[Size],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Expr:
    data, filters = widened(x), widened(weight)
    if transposed:
        result = op.nn.conv_transpose(
            data, filters, strides, padding, output_padding, dilation, groups
        )
    else:
        result = op.nn.conv(data, filters, strides, padding, dilation, groups)
    if bias is None:
        return result
    return result + op.reshape(widened(bias), [*sizes_of(bias), *[1] * (len(sizes_of(x)) - 2)])


def _batched(c: Call, x: Expr) -> Expr:
    """An input of an operator such as `max_pool2d`, with the batch axis that it may lack."""
    count = int(next(letter for letter in c.name if letter.isdigit()))
    return x if len(sizes_of(x)) == count + 2 else c.emit(op.expand_dims(x, 0))


def _unbatched(c: Call, x: Expr, result: Expr) -> Expr:
    return result if _batched(c, x) is x else op.squeeze(result, 0)


@converts("max_pool2d_with_indices", "max_pool3d_with_indices")
def _max_pool(
    c: Call, x: Expr, size: Sequence[int], strides: Sequence[int], *rest: Any
) -> list[Expr]:
    padding, dilation, ceil_mode = rest
    data, geometry = _batched(c, x), (size, strides or size, padding, dilation)
    results: list[Expr] = [c.emit(op.nn.max_pool(data, *geometry, ceil_mode))]
    if c.wants(1):
        # As the convolutions around it have them.
        image, maxima = (channels_last(each) for each in (data, results[0]))
        results.append(
            channels_first(c.emit(op.nn.max_pool_indices(image, maxima, *geometry, True)))
        )
    return [_unbatched(c, x, result) for result in results]


@converts(*in_dimensions("avg_pool{}d"))
def _avg_pool(
    c: Call,
    x: Expr,
    size: Sequence[int],
    strides: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None = None,
) -> Expr:
    arguments = widened(_batched(c, x)), size, strides or size, padding, 1, ceil_mode
    pooled = (
        op.nn.sum_pool(*arguments) / divisor
        if divisor
        else op.nn.avg_pool(*arguments, counts_padding)
    )
    return _unbatched(c, x, pooled)


@converts("adaptive_avg_pool1d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def _adaptive_avg_pool(c: Call, x: Expr, sizes: Sequence[Size]) -> Expr:
    return _unbatched(c, x, op.nn.adaptive_avg_pool(_batched(c, x), sizes))


@converts("adaptive_max_pool2d", "adaptive_max_pool3d")
def _adaptive_max_pool(c: Call, x: Expr, counts: Sequence[Size]) -> list[Expr]:
    """The last axis goes first, so that of equal elements the first in memory wins."""
    sizes = sizes_of(x)
    places = op.broadcast_to(iota(sizes[-len(counts) :]), sizes)
    for axis, count in reversed([*enumerate(counts, len(sizes) - len(counts))]):
        old, new, index = size_as_tensor(sizes[axis]), size_as_tensor(count), iota([count, 1])
        # A window that is shorter than the longest repeats its last element.
        taps = index * old // new + iota([sizes[axis] // count + 2])
        taps = c.emit(op.minimum(taps, ((index + 1) * old - 1) // new))
        windows = op.take(x, taps, axis)
        if c.wants(1):
            chosen = op.argmax(windows, axis + 1, keepdims=True)
            picked = op.gather_elements(op.take(places, taps, axis), chosen, axis + 1)
            places = c.emit(op.squeeze(picked, axis + 1))
        x = c.emit(op.max(windows, axis + 1))
    return [x, places]


@converts("col2im")
def _col2im(
    c: Call, x: Expr, sizes: Sequence[Size], taps: Sequence[int], *rest: Sequence[int]
) -> Expr:
    dilation, padding, strides = map(tuple, rest)
    *batch, rows, _ = sizes_of(x)
    spans = [(k - 1) * d + 1 for k, d in zip(taps, dilation, strict=True)]
    positions = [(sizes[k] + 2 * padding[k] - spans[k]) // strides[k] + 1 for k in (0, 1)]
    patches = op.reshape(x, [math.prod(batch), rows // math.prod(taps), *taps, *positions])
    image = overlap_add(c, patches, sizes, Window(strides, dilation, padding, padding))
    return op.reshape(image, c.shape)


def _affine(c: Call, x: Expr, weight: Expr | None, bias: Expr | None, trailing: int = 0) -> Expr:
    for parameter, combine in ((weight, op.multiply), (bias, op.add)):
        if parameter is not None:
            wide = c.cast(parameter, working_dtype(c.dtype))
            x = combine(x, op.reshape(wide, [*sizes_of(wide), *[1] * trailing]))
    return x


@converts("native_layer_norm")
def _layer_norm(
    c: Call, x: Expr, sizes: Sequence[Size], weight: Expr | None, bias: Expr | None, epsilon: float
) -> list[Expr]:
    axes = range(-len(sizes), 0)
    _, mean, factor = standardize(widened(x), axes, epsilon)
    gamma = op.ones(sizes, c.dtype) if weight is None else c.cast(weight, c.dtype)
    beta = op.zeros(sizes, c.dtype) if bias is None else c.cast(bias, c.dtype)
    return [op.nn.layer_norm(x, gamma, beta, axes, epsilon), mean, factor]


@converts("native_group_norm")
def _group_norm(c: Call, x: Expr, weight: Expr | None, bias: Expr | None, *rest: Any) -> list[Expr]:
    batch, channels, area, groups, epsilon = rest
    grouped = op.reshape(widened(x), [batch, groups, channels // groups * area])
    _, mean, factor = standardize(grouped, [2], epsilon)
    result = op.nn.group_norm(x, weight, bias, groups, 1, range(2, len(sizes_of(x))), epsilon)
    return [result, op.squeeze(mean, 2), op.squeeze(factor, 2)]


@converts("_native_batch_norm_legit_no_training")
def _batch_norm(
    c: Call,
    x: Expr,
    weight: Expr | None,
    bias: Expr | None,
    mean: Expr,
    variance: Expr,
    *rest: float,
) -> list[Expr]:
    gamma, beta = (mean if parameter is None else parameter for parameter in (weight, bias))
    normalized = op.nn.batch_norm(
        x, gamma, beta, mean, variance, 1, rest[-1], bias is not None, weight is not None
    )
    nothing = op.zeros([0], c.dtype)
    return [normalized[0], nothing, nothing]


@converts("_native_batch_norm_legit.no_stats", "_native_batch_norm_legit_functional")
def _batch_norm_by_batch(
    c: Call, x: Expr, weight: Expr | None, bias: Expr | None, *rest: Any
) -> list[Expr]:
    *running, training, momentum, epsilon = rest
    if not training:
        return [*_batch_norm(c, x, weight, bias, *running, epsilon), *running]
    sizes, wide = sizes_of(x), working_dtype(c.dtype)
    axes = [0, *range(2, len(sizes))]
    data = c.emit(widened(x))
    mean, variance = c.emit(op.mean(data, axes)), c.emit(op.variance(data, axes))
    factor = c.emit(op.rsqrt(variance + epsilon))
    scale = c.emit(factor if weight is None else factor * c.cast(weight, wide))
    shift = c.emit(-mean * scale if bias is None else c.cast(bias, wide) - mean * scale)
    count = c.tensor(math.prod(sizes[axis] for axis in axes), wide)
    updated = [
        c.cast(old, wide) * (1 - momentum) + new * momentum
        for old, new in zip(running, (mean, variance * count / (count - 1)), strict=False)
    ]
    return [_affine(c, data, scale, shift, len(sizes) - 2), mean, factor, *updated]


def _before_repeats(node: Any) -> Any:
    """The heads that `node` has several copies of, side by side, if it is made so."""
    steps = [node]
    for kinds in ("view", "_unsafe_view", "reshape"), ("clone",), ("expand",), ("unsqueeze",):
        if name_of(steps[-1].target).removeprefix("aten.").partition(".")[0] in kinds:
            steps.append(steps[-1].args[0])
        elif kinds != ("clone",):
            return None
    whole, spread, lined, heads = (list(each.meta["val"].shape) for each in (node, *steps[-3:]))
    if len(heads) != 4 or len(spread) != 5:
        return None
    batch, count, *rest = heads
    copies = spread[2]
    wanted = [batch, count, 1, *rest], [batch, count, copies, *rest], [batch, count * copies, *rest]
    return steps[-1] if statically_known_true(sym_eq((lined, spread, whole), wanted)) else None


def _attend(
    c: Call, q: Expr, k: Expr, v: Expr, mask: Expr | None, dropout: float, is_causal: bool
) -> Expr:
    if dropout:
        raise c.error("dropout is not supported; call eval() on the module")
    c.option("enable_gqa")
    offset = 0 if is_causal else None
    if all(shared := [_before_repeats(node) for node in c.node.args[1:3]]):
        keys, values = map(c.scope.lookup, shared)
        k, v = (keys, values) if sizes_of(keys)[1] == sizes_of(values)[1] else (k, v)
    return attend_heads_first(q, k, v, mask, c.option("scale"), offset)


converts("scaled_dot_product_attention")(_attend)


def _log_sum_exp(c: Call, q: Expr, k: Expr, mask: Expr | None, is_causal: bool) -> Expr:
    """Of each query's scores, and 0 if it sees nothing."""
    (_, heads, queries, width), (_, shared, keys, _) = sizes_of(q), sizes_of(k)
    wide, scale = working_dtype(c.dtype), c.option("scale")
    if heads != shared:
        k = op.take(k, iota([heads]) // size_as_tensor(heads // shared), 1)
    scores = op.matmul(q, op.permute_dims(k, [0, 1, 3, 2]), wide)
    scores *= op.rsqrt(c.tensor(width, wide)) if scale is None else c.tensor(scale, wide)
    if mask is not None:
        scores += c.cast(mask, wide)
    if is_causal:
        scores = op.where(iota([queries, 1]) >= iota([keys]), scores, -math.inf)
    top = c.emit(op.max(scores := c.emit(scores), -1))
    total = op.sum(op.exp(scores - op.expand_dims(top, -1)), -1)
    return op.where(op.equal(top, -math.inf), 0, top + op.log(total))


@converts("_scaled_dot_product_flash_attention_for_cpu")
def _flash_attention(
    c: Call, q: Expr, k: Expr, v: Expr, dropout: float, is_causal: bool
) -> list[Expr]:
    mask = c.option("attn_mask")
    result = _attend(c, q, k, v, mask, dropout, is_causal)
    return [result, _log_sum_exp(c, q, k, mask, is_causal)] if c.wants(1) else [result]


@converts("grid_sampler_2d", "grid_sampler_3d")
def _grid_sample(
    c: Call, x: Expr, grid: Expr, method: int, padding: int, align_corners: bool
) -> Expr:
    methods, paddings = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
    return op.image.grid_sample(x, grid, methods[method], paddings[padding], align_corners)
