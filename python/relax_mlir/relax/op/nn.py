"""Operators of neural networks."""

import math
from collections.abc import Sequence

from ...ir.arguments import as_float, as_int, as_ints
from ..expr import Expr, Var, as_expr, composite, operator, tensor_info
from . import arithmetic, reduction
from .creation import ones_like, zeros_like

__all__ = [
    "gelu",
    "gelu_tanh",
    "layer_norm",
    "leakyrelu",
    "log_softmax",
    "relu",
    "rms_norm",
    "silu",
    "softmax",
]


def relu(data: Expr) -> Expr:
    return operator("relu", data)


def leakyrelu(data: Expr, alpha: float = 0.01) -> Expr:
    x = as_expr(data)
    return arithmetic.where(x < 0, x * alpha, x)


def gelu(data: Expr) -> Expr:
    """`x * (1 + erf(x / sqrt(2))) / 2`."""
    return operator("gelu", data)


def gelu_tanh(data: Expr) -> Expr:
    """The approximation of `gelu` by `tanh`."""
    x = as_expr(data)
    # `sigmoid(2 * u)` is `(1 + tanh(u)) / 2`, without its cancellation for negative `u`.
    return x * arithmetic.sigmoid((x + x * x * x * 0.044715) * (2 * math.sqrt(2 / math.pi)))


def silu(data: Expr) -> Expr:
    """`x * sigmoid(x)`."""
    return operator("silu", data)


def softmax(data: Expr, axis: int = -1) -> Expr:
    return operator("softmax", data, axis=as_int(axis, "axis"))


def log_softmax(data: Expr, axis: int = -1) -> Expr:
    return operator("log_softmax", data, axis=as_int(axis, "axis"))


def layer_norm(
    data: Expr,
    gamma: Expr,
    beta: Expr,
    axes: int | Sequence[int] = -1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Expr:
    """`(x - mean) / sqrt(variance + epsilon) * gamma + beta` over some axes."""
    return operator(
        "layer_norm",
        data,
        gamma if scale else ones_like(gamma),
        beta if center else zeros_like(beta),
        axes=as_ints(axes, "axes"),
        epsilon=as_float(epsilon, "epsilon"),
    )


def rms_norm(
    data: Expr, weight: Expr, axes: int | Sequence[int] = -1, epsilon: float = 1e-5
) -> Expr:
    """`x / sqrt(mean(x * x) + epsilon) * weight`, where `weight` broadcasts against `x`."""

    def expand(x: Var) -> Expr:
        dtype = tensor_info(x, "rms_norm").dtype
        wide = x.astype("float32") if dtype in ("float16", "bfloat16") else x
        scaled = wide * arithmetic.rsqrt(reduction.mean(wide * wide, axes, True) + epsilon)
        return (scaled if wide is x else scaled.astype(dtype)) * weight

    return composite("rms_norm", [data], expand)
