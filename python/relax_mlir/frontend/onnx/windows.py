"""Convolution and pooling."""

import math
from collections.abc import Sequence
from typing import Any

from ... import tir
from ...ir.prim_expr import Size
from ...relax import Expr, op
from ...relax.op.creation import iota, size_as_tensor
from ...relax.op.definition import dtype_of, narrowed, sizes_of, widened
from ...relax.op.nn.convolution import overlap_add
from ...relax.op.nn.window import Window
from .node import Node, converts

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def _spatial(node: Node) -> list[Size]:
    return list(node.ranked(node[0], 3, "the input", or_more=True)[2:])


def _per_axis(node: Node, name: str, count: int, default: int = 1) -> list[int]:
    values: list[int] = node.attribute(name) or [default] * count
    if len(values) != count or min(values) < default:
        raise node.error(f"{name} needs {count} numbers of at least {default}, not {values}")
    return values


def _halves(totals: Sequence[Size], more_after: bool) -> list[Size]:
    smaller = [total // 2 for total in totals]
    larger = [total - half for total, half in zip(totals, smaller, strict=True)]
    return smaller + larger if more_after else larger + smaller


def _geometry(node: Node, taps: Sequence[Size]) -> dict[str, Any]:
    """The strides, padding and dilation."""
    sizes = _spatial(node)
    if len(taps) != len(sizes):
        raise node.error(f"the window {list(taps)} does not fit the input {sizes_of(node[0])}")
    strides, dilation = (_per_axis(node, name, len(sizes)) for name in ("strides", "dilations"))
    padding: Sequence[Size] = _per_axis(node, "pads", 2 * len(sizes), default=0)
    mode = node.choice("auto_pad", *_AUTO_PADS)
    if mode != "NOTSET" and any(padding):
        raise node.error(f"pads cannot be combined with auto_pad={mode}")
    if mode.startswith("SAME"):
        totals = [
            tir.max((size - 1) // stride * stride + (k - 1) * d + 1 - size, 0)
            for size, stride, k, d in zip(sizes, strides, taps, dilation, strict=True)
        ]
        padding = _halves(totals, mode == "SAME_UPPER")
    return {"strides": strides, "padding": padding, "dilation": dilation}


def _taps(node: Node, weight: Expr) -> list[Size]:
    taps = list(node.ranked(weight, len(sizes_of(node[0])), "the weight")[2:])
    if stated := node.attribute("kernel_shape"):
        node.check_shape(weight, [*sizes_of(weight)[:2], *stated], "the weight")
    return taps


def per_filter(node: Node, vector: Expr) -> Expr:
    """A vector, or one number, aligned with the channels of a convolution's result."""
    return op.reshape(vector, [math.prod(sizes_of(vector)), *[1] * len(_spatial(node))])


def convolve(node: Node, x: Expr, weight: Expr, out_dtype: str | None = None) -> Expr:
    geometry = _geometry(node, _taps(node, weight := node.emit(weight)))
    return op.nn.conv(x, weight, groups=node.attribute("group", 1), out_dtype=out_dtype, **geometry)


def _biased(node: Node, result: Expr, index: int) -> Expr:
    if node.has(index):
        result = node.emit(result)
        node.check_shape(node[index], sizes_of(result)[1:2], "the bias")
        result = result + widened(node.emit(per_filter(node, node[index])))
    return narrowed(result, node[0])


@converts("Conv")
def _conv(node: Node) -> Expr:
    return _biased(node, convolve(node, widened(node[0]), widened(node[1])), 2)


@converts("DeformConv")
def _deform_conv(node: Node) -> Expr:
    result = op.vision.deform_conv(
        widened(node[0]),
        node[2],
        node[1],
        node.optional(4),
        groups=node.attribute("group", 1),
        offset_groups=node.attribute("offset_group", 1),
        **_geometry(node, _taps(node, node[1])),
    )
    return _biased(node, result, 3)


@converts("ConvTranspose")
def _conv_transpose(node: Node) -> Expr:
    sizes, taps = _spatial(node), _taps(node, node[1])
    strides, dilation = (_per_axis(node, name, len(sizes)) for name in ("strides", "dilations"))
    extras = _per_axis(node, "output_padding", len(sizes), default=0)
    padding: Sequence[Size] = _per_axis(node, "pads", 2 * len(sizes), default=0)
    mode, wanted = node.choice("auto_pad", *_AUTO_PADS), node.attribute("output_shape")
    if not wanted and mode.startswith("SAME"):
        wanted = [size * stride for size, stride in zip(sizes, strides, strict=True)]
    if wanted:
        if len(wanted) not in (len(sizes), len(sizes) + 2):
            raise node.error(f"output_shape needs {len(sizes)} sizes, not {len(wanted)}")
        totals = [
            strides[k] * (sizes[k] - 1) + extras[k] + (taps[k] - 1) * dilation[k] + 1 - size
            for k, size in enumerate(wanted[-len(sizes) :])
        ]
        # What the windows do not reach is added at the end.
        padding = _halves([tir.max(total, 0) for total in totals], mode == "SAME_UPPER")
        for k, total in enumerate(totals):
            padding[len(sizes) + k] += tir.min(total, 0)
    x, weight, groups = widened(node[0]), widened(node[1]), node.attribute("group", 1)
    result = op.nn.conv_transpose(x, weight, strides, padding, extras, dilation, groups)
    return _biased(node, result, 2)


@converts("Col2Im")
def _col2im(node: Node) -> Expr:
    batch, rows, count = node.ranked(node[0], 3, "the input")
    sizes, taps = node.sizes(1), node.sizes(2)
    if not 0 < len(sizes) == len(taps):
        raise node.error("image_shape and block_shape must be equally long")
    strides, dilation = (_per_axis(node, name, len(sizes)) for name in ("strides", "dilations"))
    pads = tuple(_per_axis(node, "pads", 2 * len(sizes), default=0))
    window = Window(tuple(strides), tuple(dilation), pads[: len(sizes)], pads[len(sizes) :])
    positions = [
        (size + window.before[k] + window.after[k] - dilation[k] * (taps[k] - 1) - 1) // strides[k]
        + 1
        for k, size in enumerate(sizes)
    ]
    node.check(math.prod(positions), count, "the number of blocks does not fit the image")
    patches = op.reshape(node[0], [batch, rows // math.prod(taps), *taps, *positions])
    return overlap_add(node, patches, sizes, window)


def _pooling(node: Node) -> dict[str, Any]:
    taps = node.attribute("kernel_shape", [])
    # With `auto_pad`, the sizes that ONNX gives for the two modes are equal.
    rounds_up = node.attribute("ceil_mode", 0) and node.attribute("auto_pad", "NOTSET") == "NOTSET"
    return {"pool_size": taps, "ceil_mode": bool(rounds_up), **_geometry(node, taps)}


@converts("MaxPool")
def _max_pool(node: Node) -> list[Expr]:
    options, sizes = _pooling(node), _spatial(node)
    maxima, by_columns = (
        node.emit(op.nn.max_pool(node[0], **options)),
        node.choice("storage_order", 0, 1),
    )
    if not node.wants(1):
        return [maxima]
    del options["ceil_mode"]
    within = op.nn.max_pool_indices(node[0], maxima, **options)
    if by_columns:
        within = op.take(op.permute_dims(iota(sizes[::-1])), within)
    channels = iota([*sizes_of(maxima)[:2], *[1] * len(sizes)])
    return [maxima, channels * size_as_tensor(math.prod(sizes)) + within]


@converts("AveragePool")
def _average_pool(node: Node) -> Expr:
    options = _pooling(node)
    counts_margins = bool(node.attribute("count_include_pad", 0))
    if not counts_margins or node.opset < 22:
        return op.nn.avg_pool(node[0], **options, count_include_pad=counts_margins)
    # The text leaves open whether the overhang of `ceil_mode` counts. This opset's tests count it.
    sums = op.nn.sum_pool(widened(node[0]), **options)
    return narrowed(sums / math.prod(options["pool_size"]), node[0])


@converts("LpPool", "GlobalLpPool")
def _lp_pool(node: Node) -> Expr:
    if (p := node.attribute("p", 2)) <= 0:
        raise node.error(f"p must be positive, not {p}")
    powers = op.abs(widened(node[0])) ** p
    if node.op_type == "LpPool":
        sums = op.nn.sum_pool(powers, **_pooling(node))
    else:
        sums = op.sum(powers, range(2, len(sizes_of(node[0]))), keepdims=True)
    return narrowed(op.sqrt(sums) if p == 2 else sums ** (1 / p), node[0])


@converts("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(node: Node) -> Expr:
    reduce = op.mean if node.op_type == "GlobalAveragePool" else op.max
    return reduce(node[0], range(2, len(sizes_of(node[0]))), keepdims=True)


@converts("MaxUnpool")
def _max_unpool(node: Node) -> Expr:
    sizes, count = _spatial(node), len(_spatial(node))
    taps, strides = (_per_axis(node, name, count) for name in ("kernel_shape", "strides"))
    pads = _per_axis(node, "pads", 2 * count, default=0)
    implied = [
        (n - 1) * strides[k] + taps[k] - pads[k] - pads[count + k] for k, n in enumerate(sizes)
    ]
    shape = node.sizes(2) if node.has(2) else [*sizes_of(node[0])[:2], *implied]
    node.check_shape(node[1], sizes_of(node[0]), "the indices")
    zeros = op.zeros([math.prod(shape)], dtype_of(node[0]))
    return op.reshape(op.scatter_elements(zeros, op.flatten(node[1]), op.flatten(node[0])), shape)
