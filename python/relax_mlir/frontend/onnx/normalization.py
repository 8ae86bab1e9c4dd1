"""Normalization, at inference time."""

from collections.abc import Sequence

from ...relax import Expr, Var, op
from .node import Node, converts, dtype, narrowed, shape, widened


def _standardize(x: Expr, axes: Sequence[int], epsilon: float) -> tuple[Expr, Expr, Expr]:
    """The result, the mean, and the reciprocal of the standard deviation."""
    mean = op.mean(x, axes, keepdims=True)
    centered = x - mean
    factor = op.rsqrt(op.mean(centered * centered, axes, keepdims=True) + epsilon)
    return centered * factor, mean, factor


def _trailing_axes(node: Node) -> list[int]:
    node.choice("stash_type", 1)
    rank = len(shape(node[0]))
    return list(range(node.axis(node.attribute("axis", -1), rank), rank))


def _per_channel(node: Node, index: int) -> Expr:
    """A parameter that starts at axis 1 of the first input, in that input's widened dtype."""
    x, sizes = node[0], shape(node[index])
    aligned = op.reshape(node[index], [*sizes, *[1] * (len(shape(x)) - 1 - len(sizes))])
    wide = "float64" if dtype(x) == "float64" else "float32"
    return aligned if dtype(node[index]) == wide else aligned.astype(wide)


@converts("LayerNormalization")
def _layer_norm(node: Node) -> list[Expr]:
    x, scale, bias = node[0], node[1], node.optional(2)
    axes, epsilon = _trailing_axes(node), node.attribute("epsilon", 1e-5)
    standard, mean, factor = _standardize(widened(x), axes, epsilon)
    if all(shape(p) == shape(x)[axes[0] :] for p in (scale, bias) if p is not None):
        shift = op.zeros_like(scale) if bias is None else bias
        result = op.nn.layer_norm(x, scale, shift, axes, epsilon)
    else:
        result = standard * widened(scale)
        result = narrowed(result if bias is None else result + widened(bias), x)
    return [result, mean.astype("float32"), factor.astype("float32")]


@converts("RMSNormalization")
def _rms_norm(node: Node) -> Expr:
    x, scale = widened(node[0]), node[1]
    power = op.mean(x * x, _trailing_axes(node), keepdims=True)
    result = x * op.rsqrt(power + node.attribute("epsilon", 1e-5))
    return _as_dtype_of(result, node[0], scale) * scale


def _as_dtype_of(result: Expr, source: Var, target: Var) -> Expr:
    same = dtype(source) == dtype(target)
    return narrowed(result, source) if same else result.astype(dtype(target))


@converts("BatchNormalization")
def _batch_norm(node: Node) -> Expr:
    node.choice("training_mode", 0)
    for name in ("momentum", "is_test", "spatial"):
        node.attribute(name)
    scale, bias, mean, variance = (_per_channel(node, index) for index in range(1, 5))
    factor = scale * op.rsqrt(variance + node.attribute("epsilon", 1e-5))
    return narrowed((widened(node[0]) - mean) * factor + bias, node[0])


@converts("InstanceNormalization")
def _instance_norm(node: Node) -> Expr:
    axes = range(2, len(shape(node[0])))
    standard, _, _ = _standardize(widened(node[0]), axes, node.attribute("epsilon", 1e-5))
    return narrowed(standard * _per_channel(node, 1) + _per_channel(node, 2), node[0])
