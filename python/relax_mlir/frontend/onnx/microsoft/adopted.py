"""Operators that ONNX has since adopted, and those that it dropped but old files still have."""

from collections.abc import Sequence
from typing import Any

from ....relax import Expr, Var, const, op
from ....relax.op.definition import dtype_of, narrowed, sizes_of, widened
from ..node import Node
from .extension import extension, standard, standard_outputs

#: The opset in which ONNX's operator of that name means the same.
_OPSETS = {"GatherND": 11, "GridSample": 16, "Trilu": 14}


def _inputs(node: Node) -> list[Var | None]:
    return list(map(node.optional, range(node.input_count)))


@extension(*_OPSETS, inputs=2)
def _same(node: Node) -> Expr:
    return standard(node, node.op_type, *_inputs(node), opset=_OPSETS[node.op_type], inherits=True)


@extension("Pad", inputs=3)
def _pad(node: Node) -> Expr:
    return standard(node, "Pad", node[0], op.flatten(node[1]), node.optional(2), inherits=True)


@extension("Range", inputs=3)
def _range(node: Node) -> Expr:
    step = node.scalar(2) if node.has(2) else const(1, dtype_of(node[0]))
    return standard(node, "Range", node.scalar(0), node.scalar(1), step)


@extension("ExpandDims", inputs=2)
def _expand_dims(node: Node) -> Expr:
    return standard(node, "Unsqueeze", node[0], op.flatten(node[1]).astype("int64"))


@extension("LinearAttention", inputs=6, loops=True)
def _linear_attention(node: Node) -> Sequence[Expr]:
    node.choice("state_window", 0)
    return standard_outputs(node, node.op_type, _inputs(node), 2, opset=27, inherits=True)


@extension("LinearAttentionGate", inputs=4)
def _linear_attention_gate(node: Node) -> list[Expr]:
    decay = narrowed(node[2] * op.nn.softplus(widened(node[0]) + node[1]), node[0])
    return [decay, op.sigmoid(node[3])] if node.has(3) else [decay]


@extension("CausalConvWithState", inputs=4, loops=True)
def _causal_conv(node: Node, *, activation: str = "none", dilation: int = 1) -> Sequence[Expr]:
    usual = {"ndim": 1, "state_channels_last": -1}
    for name in (*usual, "channels_last", "input_channels", "input_channel_offset"):
        node.choice(name, usual.get(name, 0))
    for name in ("state_length", "state_update_capacity", "state_window"):
        node.choice(name, 0)
    options: dict[str, Any] = {"activation": activation, "dilation": dilation}
    return standard_outputs(node, node.op_type, _inputs(node), 2, opset=29, **options)


@extension("Affine", inputs=1, domain="")
def _affine(node: Node, *, alpha: float = 1.0, beta: float = 0.0) -> Expr:
    return node[0] * alpha + beta


@extension("Scale", inputs=1, domain="")
def _scale(node: Node, *, scale: float = 1.0) -> Expr:
    return node[0] * scale


@extension("ScaledTanh", "ParametricSoftplus", inputs=1, domain="")
def _scaled(node: Node, *, alpha: float, beta: float) -> Expr:
    function = op.tanh if node.op_type == "ScaledTanh" else op.nn.softplus
    return function(node[0] * beta) * alpha


@extension("ImageScaler", inputs=1, domain="")
def _image_scaler(node: Node, *, bias: Sequence[float], scale: float = 1.0) -> Expr:
    node.check(node.ranked(node[0], 4, "the input")[1], len(bias), "needs a bias for each channel")
    return node[0] * scale + op.reshape(const(bias, dtype_of(node[0])), [-1, 1, 1])


@extension("Crop", inputs=1, domain="")
def _crop(node: Node, *, border: Sequence[int], scale: Sequence[int] = ()) -> Expr:
    """`border` is the left, top, right and bottom. `scale` is the height and width that stay."""
    if len(border) != 4 or len(scale) not in (0, 2) or min(*border, *scale) < 0:
        raise node.error("needs four borders, and two sizes or none, of at least 0")
    node.ranked(node[0], 4, "the input")
    starts, sizes = [border[1], border[0]], sizes_of(node[0])[2:]
    ends = [starts[k] + scale[k] if scale else sizes[k] - border[3 - k] for k in range(2)]
    for start, end, size in zip(starts, ends, sizes, strict=True):
        for low, high in ((start, end), (end, size)):
            node.check(low, high, "the image is too small", at_most=True)
    return op.strided_slice(node[0], [2, 3], starts, ends)


@extension("DynamicSlice", inputs=4, domain="")
def _dynamic_slice(node: Node) -> Expr:
    return standard(node, "Slice", *_inputs(node))
