"""Products of 8-bit integers that give floats, with a factor that each call may quantise."""

from collections.abc import Sequence

from ....relax import Expr, op
from ....relax.op.definition import dtype_of, sizes_of
from ..node import Node
from ..quantization import parameter
from ..recurrent import Direction, Layer, recurrent_layer
from .extension import extension, standard, standard_outputs

#: Bytes, their scale, and their zero point if they have one.
type Factor = tuple[Expr, Expr, Expr | None]


def scaled_product(node: Node, x: Factor, weight: Factor, bias: Expr | None = None) -> Expr:
    """The weight may have a scale and a zero point for each column."""
    sums = standard(node, "MatMulInteger", x[0], weight[0], x[2], weight[2])
    scales = [node.cast(factor[1], "float32") for factor in (x, weight)]
    first, second = (op.reshape(s, []) if sizes_of(s) == [1] else s for s in scales)
    result = sums.astype("float32") * (first * second)
    return result if bias is None else result + node.cast(bias, "float32")


def _quantized(node: Node, x: Expr) -> Factor:
    codes, scale, zero = standard_outputs(node, "DynamicQuantizeLinear", [x], 3)
    return codes, scale, zero


@extension("DynamicQuantizeMatMul", inputs=5)
def _dynamic_matmul(node: Node) -> Expr:
    weight = node[1], parameter(node, 2), node.optional(3)
    return scaled_product(node, _quantized(node, node[0]), weight, node.optional(4))


@extension("MatMulIntegerToFloat", inputs=7)
def _integer_matmul(node: Node) -> Expr:
    x, weight = ((node[k], parameter(node, k + 2), node.optional(k + 4)) for k in range(2))
    return node.cast(scaled_product(node, x, weight, node.optional(6)), dtype_of(node[2]))


@extension("MatMulInteger16", inputs=2)
def _wide_matmul(node: Node) -> Expr:
    are_unsigned = all(dtype_of(node[k]) == "uint16" for k in range(2))
    a, b = (node.cast(node.indices(node[k]), "int32") for k in range(2))
    return node.cast(op.matmul(a, b), "uint32" if are_unsigned else "int32")


class _QuantizedDirection(Direction):
    """Its matrices have their gates last."""

    gate_axis = 2

    def layer(self, position: int) -> Layer:
        codes, scale, zero = (self.own(k) for k in (position, 6 + 2 * position, 7 + 2 * position))
        node = self.node
        return lambda x, bias: scaled_product(node, _quantized(node, x), (codes, scale, zero), bias)


@extension("DynamicQuantizeLSTM", inputs=12, loops=True)
def _lstm(
    node: Node,
    *,
    activations: Sequence[bytes] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float = 0.0,
) -> list[Expr]:
    """The attributes are named here for their types to be checked."""
    return recurrent_layer(node, "LSTM", _QuantizedDirection)
