"""Activation functions."""

import math

from ....ir.arguments import as_float, as_int
from ....ir.origin import located_error
from ...composites import composite
from ...expr import Expr, Tuple, as_expr, operator
from .. import arithmetic
from ..arithmetic import where
from ..creation import ones_like
from ..definition import Steps, definition, narrowed, sizes_of, widened
from ..layout import reshape
from ..special import expm1, formula, log1p


def relu(data: Expr) -> Expr:
    return operator("relu", data)


@composite
def dropout(data: Expr, rate: float = 0.5) -> Expr:
    """As at inference: the data itself, and a mask of ones."""
    if not 0 <= as_float(rate, "rate") <= 1:
        raise located_error(f"dropout: the rate must be from 0 to 1, not {rate}")
    return Tuple([data, ones_like(data)])


def relu6(data: Expr) -> Expr:
    return arithmetic.clip(data, 0, 6)


@composite
def leakyrelu(data: Expr, alpha: float = 0.01) -> Expr:
    x = as_expr(data)
    return where(x < 0, x * alpha, x)


@definition
def prelu(s: Steps, data: Expr, alpha: Expr, axis: int = 1) -> Expr:
    """`leakyrelu` with a slope for each element of an axis, or with a single one."""
    rank, [count] = len(sizes_of(data)), s.ranked(alpha, 1, "alpha")
    sizes = [] if count == 1 else [count, *[1] * (rank - 1 - s.axis(axis, rank))]
    return where(data < 0, data * reshape(alpha, sizes), data)


@definition
def elu(s: Steps, data: Expr, alpha: float = 1.0) -> Expr:
    """`alpha * (exp(x) - 1)` where `x` is negative."""
    x = widened(s.floats(data))
    return narrowed(where(x < 0, expm1(x) * as_float(alpha, "alpha"), x), data)


@formula
def selu(x: Expr) -> Expr:
    """`elu`, scaled so that it keeps a mean of 0 and a variance of 1."""
    return elu(x, 1.6732632423543772) * 1.0507009873554805


@definition
def softplus(s: Steps, data: Expr, beta: float = 1.0, threshold: float = 20.0) -> Expr:
    """`log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` exceeds the threshold."""
    x = widened(s.floats(data))
    scaled = x * beta
    smooth = relu(scaled) + log1p(arithmetic.exp(-arithmetic.abs(scaled)))
    return narrowed(where(scaled > threshold, x, smooth / beta), data)


def gelu(data: Expr) -> Expr:
    """`x * (1 + erf(x / sqrt(2))) / 2`."""
    return operator("gelu", data)


@definition
def gelu_tanh(s: Steps, data: Expr) -> Expr:
    """The approximation of `gelu` by `tanh`."""
    x = widened(s.floats(data))
    # `sigmoid(2 * u)` is `(1 + tanh(u)) / 2`, without its cancellation for negative `u`.
    gate = arithmetic.sigmoid((x + x * x * x * 0.044715) * (2 * math.sqrt(2 / math.pi)))
    return narrowed(x * gate, data)


def silu(data: Expr) -> Expr:
    """`x * sigmoid(x)`."""
    return operator("silu", data)


def softmax(data: Expr, axis: int = -1) -> Expr:
    return operator("softmax", data, axis=as_int(axis, "axis"))


def log_softmax(data: Expr, axis: int = -1) -> Expr:
    return operator("log_softmax", data, axis=as_int(axis, "axis"))
