"""Norms, with the sums or the lookups in front of them."""

from collections.abc import Callable

from ....relax import Expr, op
from ....relax.op.definition import dtype_of, narrowed, sizes_of, widened
from ....relax.op.nn.normalization import standardize
from ..node import Node
from .extension import extension, standard


def _root_mean_factor(x: Expr, axes: list[int], epsilon: float) -> Expr:
    return op.rsqrt(op.mean(x * x, axes, keepdims=True) + epsilon)


@extension("SimplifiedLayerNormalization", inputs=2, domain="")
def _simplified(
    node: Node, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[Expr]:
    options = {"axis": axis, "epsilon": epsilon, "stash_type": stash_type}
    result = standard(node, "RMSNormalization", node[0], node[1], opset=23, **options)
    axes = list(range(node.axis(axis, rank := len(sizes_of(node[0]))), rank))
    return [result, _root_mean_factor(widened(node[0]), axes, epsilon).astype("float32")]


@extension("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", inputs=5)
def _skip(node: Node, *, epsilon: float = 1e-12) -> list[Expr]:
    is_centered = node.op_type == "SkipLayerNormalization"
    width = node.ranked(node.floats(node[0]), 2, "the input", or_more=True)[-1:]

    def vector(index: int) -> Expr:
        node.check_shape(node[index], width, f"input {index}")
        return widened(node[index])

    # The bias goes first, to join the product that the input usually comes from.
    bias, total = 3 + is_centered, widened(node[0])
    total = node.emit((total + vector(bias) if node.has(bias) else total) + widened(node[1]))
    if is_centered:
        shift = vector(3) if node.has(3) else op.zeros(width, dtype_of(total))
        result = op.nn.layer_norm(total, vector(2), shift, -1, epsilon)
        _, mean, factor = standardize(total, [-1], epsilon)
    else:
        result = op.nn.rms_norm(total, vector(2), -1, epsilon)
        factor = _root_mean_factor(total, [-1], epsilon)
        mean = op.zeros_like(factor)
    statistics = [x.astype("float32") for x in (mean, factor)]
    return [narrowed(result, node[0]), *statistics, narrowed(total, node[0])]


@extension("GatedRMSNorm", inputs=3)
def _gated(node: Node, *, activation: str = "silu", epsilon: float = 1e-5) -> Expr:
    """Each run of as many elements as the weight has is normalized by itself."""
    *leading, width = sizes = node.ranked(node.floats(node[0]), 1, "the input", or_more=True)
    [run] = node.ranked(node[1], 1, "the scale")
    node.check(1, run, "the scale must not be empty", at_most=True)
    node.check_shape(node[2], sizes, "the gate")
    runs = op.reshape(widened(node[0]), [*leading, width // run, run])
    normal = op.reshape(op.nn.rms_norm(runs, widened(node[1]), -1, epsilon), sizes)
    is_plain = node.one_of("activation", activation, ("silu", "swish", "sigmoid")) == "sigmoid"
    return narrowed(normal * (op.sigmoid if is_plain else op.nn.silu)(widened(node[2])), node[0])


@extension("EmbedLayerNormalization", inputs=9)
def _embed(node: Node, *, epsilon: float = 1e-12, mask_index_type: int = 0) -> list[Expr]:
    results = _embedded(node, lambda _, rows: widened(node.emit(rows)), node.optional(8), epsilon)
    return [narrowed(results[0], node[2]), results[1], narrowed(results[2], node[2])]


@extension("QEmbedLayerNormalization", inputs=18)
def _quantized_embed(node: Node, *, epsilon: float = 1e-12) -> list[Expr]:
    def dequantized(index: int, codes: Expr) -> Expr:
        return op.dequantize(codes, node.scalar(index + 6), node.scalar(index + 11))

    return _embedded(node, dequantized, None, epsilon)[:2]


def _embedded(
    node: Node, read: Callable[[int, Expr], Expr], positions: Expr | None, epsilon: float
) -> list[Expr]:
    """`read` makes floats of what is taken from the input of that index."""
    batch, length = node.ranked(node[0], 2, "input_ids")
    if positions is None:
        most = node.ranked(node[3], 2, "position_embedding")[0]
        node.check(length, most, "there are more tokens than positions", at_most=True)
        placed = op.strided_slice(node[3], [0], [0], [length])
    else:
        placed = op.take(node[3], positions, 0)
    total = read(2, op.take(node[2], node[0], 0)) + read(3, placed)
    if node.has(4):
        total = total + read(4, op.take(node[4], node[1], 0))
    total = node.emit(total)
    lengths = op.zeros([batch], "int32")
    if node.has(7):
        node.check_shape(node[7], [batch, length], "the mask")
        lengths = op.sum(op.equal(node[7], 1).astype("int32"), 1)
    return [
        op.nn.layer_norm(total, read(5, node[5]), read(6, node[6]), -1, epsilon),
        lengths,
        total,
    ]
