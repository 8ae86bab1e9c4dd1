"""Activation functions."""

import math
from collections.abc import Callable

from ...relax import Expr, op
from .node import Node, converts, narrowed, shape, widened


def _log1p(x: Expr) -> Expr:
    """For `x` from 0 to 1. The quotient cancels the rounding of `1 + x`."""
    rounded = 1 + x
    return op.where(op.equal(rounded, 1), x, op.log(rounded) * (x / (rounded - 1)))


def _expm1(x: Expr) -> Expr:
    """For `x` up to 0, without the cancellation of `exp(x) - 1`."""
    half = op.tanh(x / 2)
    return 2 * half / (1 - half)


def _softplus(x: Expr) -> Expr:
    return op.nn.relu(x) + _log1p(op.exp(-op.abs(x)))


def _elu(x: Expr, alpha: float) -> Expr:
    return op.where(x < 0, _expm1(x) * alpha, x)


def _hard_sigmoid(x: Expr, alpha: float, beta: float) -> Expr:
    return op.clip(x * alpha + beta, 0, 1)


def _selu(x: Expr, node: Node) -> Expr:
    alpha, gamma = (1.67326319217681884765625, 1.05070102214813232421875)
    if node.opset < 6:
        alpha, gamma = 1.6732, 1.0507
    return op.multiply(_elu(x, node.attribute("alpha", alpha)), node.attribute("gamma", gamma))


def _celu(x: Expr, node: Node) -> Expr:
    alpha = node.attribute("alpha", 1.0)
    return op.nn.relu(x) + op.minimum((op.exp(x / alpha) - 1) * alpha, 0)


def _gelu(x: Expr, node: Node) -> Expr:
    exact = node.choice("approximate", "none", "tanh") == "none"
    return op.nn.gelu(x) if exact else op.nn.gelu_tanh(x)


_FORMULAS: dict[str, Callable[[Expr, Node], Expr]] = {
    "Celu": _celu,
    "Elu": lambda x, node: _elu(x, node.attribute("alpha", 1.0)),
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
    if node.opset < 7 and len(shape(slope)) == 1:
        slope = node.emit(op.reshape(slope, [*shape(slope), *[1] * (len(shape(x)) - 2)]))
    return op.where(x < 0, x * slope, x)


@converts("Softmax", "LogSoftmax")
def _softmax(node: Node) -> Expr:
    x, sizes = node[0], shape(node[0])
    function = op.nn.softmax if node.op_type == "Softmax" else op.nn.log_softmax
    axis = node.axis(node.attribute("axis", -1 if node.opset >= 13 else 1), len(sizes))
    if node.opset >= 13 or axis == len(sizes) - 1:
        return function(x, axis)
    # Until then it ran over all the axes from `axis` on.
    return op.reshape(function(op.reshape(x, [*sizes[:axis], math.prod(sizes[axis:])])), sizes)


@converts("Dropout")
def _dropout(node: Node) -> list[Expr]:
    for name in ("ratio", "seed", "is_test"):
        node.attribute(name)
    if node.has(2) and ((training := node.constant(2)) is None or training.any()):
        raise node.error("training mode is not supported")
    return [node[0], op.ones_like(node[0], "bool" if node.opset >= 10 else None)]
