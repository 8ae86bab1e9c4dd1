"""Activations, with what is fused into them."""

from ....relax import Expr, op
from ....relax.op.definition import dtype_of, narrowed, sizes_of, widened
from ..node import Node
from .extension import extension


@extension("BiasGelu", "FastGelu", "Gelu", inputs=2)
def _gelu(node: Node) -> Expr:
    x = widened(node.floats(node[0]))
    if node.has(1):
        node.check_shape(node[1], sizes_of(node[0])[-1:], "the bias")
        x = x + widened(node[1])
    return narrowed(op.nn.gelu_tanh(x) if node.op_type == "FastGelu" else op.nn.gelu(x), node[0])


@extension("QuickGelu", inputs=1)
def _quick_gelu(node: Node, *, alpha: float = 1.702) -> Expr:
    x = widened(node.floats(node[0]))
    return narrowed(op.nn.silu(x) if alpha == 1 else x * op.sigmoid(x * alpha), node[0])


@extension("ScaledSiLU", inputs=2)
def _scaled_silu(node: Node, *, alpha: float = 1.0) -> Expr:
    x = node.emit(widened(node.floats(node[0])))
    scaled = narrowed(x * (node.scalar(1).astype(dtype_of(x)) if node.has(1) else alpha), node[0])
    return scaled * op.sigmoid(scaled)


@extension("GatedAdd", inputs=3)
def _gated_add(node: Node) -> Expr:
    return node[0] + node[1] * node[2]
