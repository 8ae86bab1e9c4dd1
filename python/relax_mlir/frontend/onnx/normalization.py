"""Normalization."""

import math

from ...ir.arguments import FLOATS
from ...relax import Expr, const, op
from ...relax.op.definition import dtype_of, narrowed, sizes_of, widened, working_dtype
from ...relax.op.nn.normalization import standardize
from .node import Node, converts
from .tensors import element_type


def _trailing_axes(node: Node) -> list[int]:
    rank = len(sizes_of(node[0]))
    return list(range(node.axis(node.attribute("axis", -1), rank), rank))


def _stashed(node: Node) -> tuple[Expr, str]:
    """The input in at least the precision that `stash_type` asks for, and that dtype."""
    stash = node.one_of(
        "stash_type", element_type(node.attribute("stash_type", 1), "stash_type"), FLOATS
    )
    return node.cast(
        node[0], stash if stash == "float64" else working_dtype(dtype_of(node[0]))
    ), stash


@converts("LayerNormalization")
def _layer_norm(node: Node) -> list[Expr]:
    x, scale, bias = node[0], node[1], node.optional(2)
    axes, epsilon = _trailing_axes(node), node.attribute("epsilon", 1e-5)
    wide, stash = _stashed(node)
    standard, mean, factor = standardize(wide, axes, epsilon)
    is_plain = stash != "float64" or dtype_of(x) == stash
    if is_plain and all(
        sizes_of(p) == sizes_of(x)[axes[0] :] for p in (scale, bias) if p is not None
    ):
        shift = op.zeros_like(scale) if bias is None else bias
        result = op.nn.layer_norm(x, scale, shift, axes, epsilon)
    else:
        result = node.cast(standard, working_dtype(dtype_of(x))) * widened(scale)
        result = narrowed(result if bias is None else result + widened(bias), x)
    return [result, mean.astype(stash), factor.astype(stash)]


@converts("RMSNormalization")
def _rms_norm(node: Node) -> Expr:
    (x, _), scale = _stashed(node), node[1]
    axes, epsilon = _trailing_axes(node), node.attribute("epsilon", 1e-5)
    if dtype_of(scale) == dtype_of(node[0]) and dtype_of(x) == working_dtype(dtype_of(scale)):
        return op.nn.rms_norm(node[0], scale, axes, epsilon)
    return (
        node.cast(op.nn.rms_norm(x, const(1, dtype_of(x)), axes, epsilon), dtype_of(scale)) * scale
    )


@converts("BatchNormalization")
def _batch_norm(node: Node) -> list[Expr]:
    for name in ("momentum", "is_test", "spatial"):
        node.attribute(name)
    x, sizes = node[0], sizes_of(node[0])
    parameters: list[Expr] = [node[index] for index in range(1, 5)]
    # Without `spatial`, the first opsets have a parameter for each feature of a sample.
    is_flattened = len(sizes) < 2 or len(sizes_of(parameters[0])) != 1
    if is_flattened:
        x = node.emit(op.reshape(x, [*sizes[:1], math.prod(sizes[1:])]))
        parameters = list(map(op.flatten, parameters))
    gamma, beta, mean, variance = parameters
    running: list[Expr] = []
    if node.attribute("training_mode", 0):
        axes, momentum = [0, *range(2, len(sizes_of(x)))], node.attribute("momentum", 0.9)
        mean, variance = (node.emit(each(widened(x), axes)) for each in (op.mean, op.variance))
        for old, new in ((node[3], mean), (node[4], variance)):
            running.append(old * momentum + (new * (1 - momentum)).astype(dtype_of(old)))
    result = op.nn.batch_norm(x, gamma, beta, mean, variance, 1, node.attribute("epsilon", 1e-5))[0]
    return [op.reshape(result, sizes) if is_flattened else result, *running]


@converts("InstanceNormalization")
def _instance_norm(node: Node) -> Expr:
    axes = range(2, len(sizes_of(node[0])))
    return op.nn.instance_norm(node[0], node[1], node[2], 1, axes, node.attribute("epsilon", 1e-5))


@converts("GroupNormalization")
def _group_norm(node: Node) -> Expr:
    x, groups = node[0], node.attribute("num_groups")
    sizes = node.ranked(x, 2, "the input", or_more=True)
    parameters: list[Expr] = [node[1], node[2]]
    if node.opset < 21 and groups > 0:
        parameters = [op.repeat(p, sizes[1] // groups) for p in parameters]
    axes, epsilon = range(2, len(sizes)), node.attribute("epsilon", 1e-5)
    result = op.nn.group_norm(
        _stashed(node)[0], parameters[0], parameters[1], groups, 1, axes, epsilon
    )
    return node.cast(result, dtype_of(x))


@converts("LpNormalization")
def _lp_norm(node: Node) -> Expr:
    x, axis = widened(node[0]), node.attribute("axis", -1)
    if node.choice("p", 2, 1) == 2:
        norm = op.sqrt(op.sum(x * x, axis, keepdims=True))
    else:
        norm = op.sum(op.abs(x), axis, keepdims=True)
    return narrowed(op.where(op.equal(norm, 0), 0, x / norm), node[0])


@converts("LRN")
def _lrn(node: Node) -> Expr:
    x, size = widened(node[0]), node.attribute("size")
    batch, channels, *rest = sizes = node.ranked(node[0], 2, "the input", or_more=True)
    squares = op.reshape(x * x, [batch, channels, math.prod(rest)])
    sums = op.nn.sum_pool(squares, size, padding=[(size - 1) // 2, size // 2], channels_last=True)
    scaled = op.reshape(node.emit(sums), sizes) * (node.attribute("alpha", 1e-4) / size)
    return narrowed(
        x / (scaled + node.attribute("bias", 1.0)) ** node.attribute("beta", 0.75), node[0]
    )
