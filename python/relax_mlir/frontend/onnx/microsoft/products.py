"""Products of floats, with a transposition, a scale or an activation fused in."""

from collections.abc import Sequence

from ....relax import Expr, op
from ....relax.op.definition import sizes_of
from ..node import Node
from .extension import extension, standard

#: ONNX's operators, each with the attributes that a fused node has in a list.
_ACTIVATIONS = {
    "Celu": ("alpha",),
    "Clip": ("min", "max"),
    "Elu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "HardSwish": (),
    "LeakyRelu": ("alpha",),
    "Relu": (),
    "Selu": ("alpha", "gamma"),
    "Sigmoid": (),
    "Softplus": (),
    "Softsign": (),
    "Tanh": (),
    "ThresholdedRelu": ("alpha",),
}


def _activated(node: Node, x: Expr, name: str, attributes: dict[str, float]) -> Expr:
    if not name:
        return x
    if node.one_of("activation", name, _ACTIVATIONS) == "Clip":
        return standard(node, name, x, opset=6, **attributes)
    return standard(node, name, x, **attributes)


def _oriented(node: Node, x: Expr, swaps: int, moves_batch: int) -> Expr:
    """With `moves_batch`, the first axis holds the rows."""
    rank = len(sizes_of(x))
    if rank < 2 or not (swaps or moves_batch):
        return x
    order = [*range(1, rank - 1), 0, rank - 1] if moves_batch else list(range(rank))
    return op.permute_dims(x, [*order[:-2], order[-1], order[-2]] if swaps else order)


@extension("FusedMatMul", "TransposeMatMul", inputs=2)
def _fused_matmul(
    node: Node,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Expr:
    product = op.matmul(
        _oriented(node, node[0], transA, transBatchA), _oriented(node, node[1], transB, transBatchB)
    )
    return product if alpha == 1 else product * alpha


@extension("FusedGemm", inputs=3)
def _fused_gemm(
    node: Node,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
) -> Expr:
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    own = {
        k: x for k, x in given.items() if x is not None and k in _ACTIVATIONS.get(activation, ())
    }
    product = standard(node, "Gemm", node[0], node[1], node.optional(2), inherits=True)
    return _activated(node, product, activation, own)


@extension("FusedConv", inputs=4)
def _fused_conv(
    node: Node, *, activation: str = "", activation_params: Sequence[float] = ()
) -> Expr:
    names = _ACTIVATIONS.get(activation, ())
    if len(activation_params) < len(names):
        raise node.error(f"{activation} needs {len(names)} activation_params")
    sums: Expr = standard(node, "Conv", node[0], node[1], node.optional(2), inherits=True)
    if node.has(3):
        node.check_shape(node[3], sizes_of(sums), "the tensor that is added")
        sums = sums + node[3]
    return _activated(node, sums, activation, dict(zip(names, activation_params, strict=False)))


@extension("CDist", inputs=2)
def _distances(node: Node, *, metric: str = "sqeuclidean") -> Expr:
    """Between the rows of two matrices, by one product. Converters of scikit-learn write it."""
    a, b = node[0], node[1]
    node.ranked(a, 2, "A"), node.ranked(b, 2, "B")
    squares = op.linear(a, b) * -2 + op.sum(a * a, 1, keepdims=True) + op.sum(b * b, 1)
    if node.one_of("metric", metric, ("sqeuclidean", "euclidean")) == "sqeuclidean":
        return op.maximum(squares, 0)
    return op.sqrt(op.maximum(squares, 0))
