"""Activation functions, and others that are short formulas of core operators."""

import math
from collections.abc import Callable
from typing import Any

from ... import te, tir
from ...ir.arguments import INT64_MAX
from ...ir.prim_expr import PrimExpr
from ...relax import Expr, op
from ...relax.op.creation import iota
from ...relax.op.definition import Steps, dtype_of, expansion, narrowed, sizes_of, widened
from .node import Node, converts


@expansion
def _log_softmax(s: Steps, x: Expr, axis: int) -> Expr:
    """The largest term, 1, is kept out of the sum, so that a result near 0 keeps its digits."""
    x = s.floats(x)
    peaks = s.emit(op.max(x, axis, keepdims=True))
    zero, one = (tir.const(value, dtype_of(x)) for value in (0, 1))

    both = te.comm_reducer(lambda a, b: (a[0] + b[0], a[1] + b[1]), lambda *_: (zero, zero))

    def compute(data: te.Tensor, peak: te.Tensor) -> Any:
        def element(*at: PrimExpr) -> Any:
            k = te.reduce_axis((0, data.shape[axis]), "k")
            d = data(*at[:axis], k, *at[axis + 1 :]) - peak(*at)
            # The minimum spares `exp` its test for overflow.
            term = tir.Select(d == 0, zero, te.exp(tir.min(d, zero)))
            return both((term, tir.Select(d == 0, one, zero)), axis=k)

        return te.compute(peak.shape, element)

    sums = s.te(compute, x, peaks)
    return x - peaks - op.log1p(sums[0] + (sums[1] - 1))


def _half_softmax(x: Expr, axis: int) -> Expr:
    """Rounds to float16 wherever ONNX's definition does, unless the sum would overflow."""

    def rounded(value: Expr) -> Expr:
        return value.astype("float16").astype("float32")

    terms = rounded(op.exp(rounded(x - op.max(x, axis, keepdims=True))))
    total = op.sum(terms, axis, keepdims=True)
    return terms / op.where(op.isinf(rounded(total)), total, rounded(total))


def _hardmax(x: Expr, axis: int) -> Expr:
    order = iota(op.shape_of(x))
    is_peak = op.equal(x, op.max(x, axis, keepdims=True))
    first = op.min(op.where(is_peak, order, INT64_MAX), axis, keepdims=True)
    return op.where(op.equal(order, first), op.ones_like(x), 0)


def _softplus(x: Expr) -> Expr:
    return op.nn.softplus(x, threshold=math.inf)


def _hard_sigmoid(x: Expr, alpha: float, beta: float) -> Expr:
    return op.clip(x * alpha + beta, 0, 1)


def _selu(x: Expr, node: Node) -> Expr:
    alpha, gamma = (1.67326319217681884765625, 1.05070102214813232421875)
    if node.opset < 6:
        alpha, gamma = 1.6732, 1.0507
    return op.multiply(op.nn.elu(x, node.attribute("alpha", alpha)), node.attribute("gamma", gamma))


def _celu(x: Expr, node: Node) -> Expr:
    alpha = node.attribute("alpha", 1.0)
    return op.nn.relu(x) + op.minimum(op.expm1(x / alpha) * alpha, 0)


def _gelu(x: Expr, node: Node) -> Expr:
    exact = node.choice("approximate", "none", "tanh") == "none"
    return op.nn.gelu(x) if exact else op.nn.gelu_tanh(x)


_FORMULAS: dict[str, Callable[[Expr, Node], Expr]] = {
    "Celu": _celu,
    "Elu": lambda x, node: op.nn.elu(x, node.attribute("alpha", 1.0)),
    "Gelu": _gelu,
    "HardSigmoid": lambda x, node: _hard_sigmoid(
        x, node.attribute("alpha", 0.2), node.attribute("beta", 0.5)
    ),
    "HardSwish": lambda x, _: x * _hard_sigmoid(x, 1 / 6, 0.5),
    "LeakyRelu": lambda x, node: op.nn.leakyrelu(x, node.attribute("alpha", 0.01)),
    "Mish": lambda x, _: x * op.tanh(_softplus(x)),
    "Selu": _selu,
    "Softplus": lambda x, _: _softplus(x),
    "Softsign": lambda x, _: x / (1 + op.abs(x)),
    "Swish": lambda x, node: x * op.sigmoid(x * node.attribute("alpha", 1.0)),
    "ThresholdedRelu": lambda x, node: op.where(x > node.attribute("alpha", 1.0), x, 0),
}


@converts(*_FORMULAS)
def _formula(node: Node) -> Expr:
    return narrowed(_FORMULAS[node.op_type](widened(node[0]), node), node[0])


@converts("Relu")
def _relu(node: Node) -> Expr:
    return op.nn.relu(node[0])


@converts("Sigmoid")
def _sigmoid(node: Node) -> Expr:
    return op.sigmoid(node[0])


@converts("PRelu")
def _prelu(node: Node) -> Expr:
    x, slope = node[0], node[1]
    # Before opset 7, a vector held one slope for each channel.
    if node.opset < 7 and len(sizes_of(slope)) == 1:
        slope = node.emit(op.reshape(slope, [*sizes_of(slope), *[1] * (len(sizes_of(x)) - 2)]))
    return op.where(x < 0, x * slope, x)


_ALONG_AXIS: dict[str, Callable[[Expr, int], Expr]] = {
    "Hardmax": _hardmax,
    "LogSoftmax": _log_softmax,
    "Softmax": op.nn.softmax,
}


@converts(*_ALONG_AXIS)
def _softmax(node: Node) -> Expr:
    x, sizes, function = widened(node[0]), sizes_of(node[0]), _ALONG_AXIS[node.op_type]
    if node.op_type == "Softmax" and dtype_of(node[0]) == "float16":
        function = _half_softmax
    axis = node.axis(node.attribute("axis", -1 if node.opset >= 13 else 1), len(sizes))
    if node.opset >= 13 or axis == len(sizes) - 1:
        return narrowed(function(x, axis), node[0])
    # Until then it ran over all the axes from `axis` on.
    rows = function(op.reshape(x, [*sizes[:axis], math.prod(sizes[axis:])]), axis)
    return narrowed(op.reshape(rows, sizes), node[0])
