"""Layers that emit into the current `BlockBuilder`. `relax_mlir.nn` is the full library."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ... import nd, topi
from ...ir import IRModule
from ...ir.arguments import DTypeLike
from ...ir.origin import located_error
from ...ir.prim_expr import Size
from ...ir.struct_info import TensorStructInfo
from ..block_builder import BlockBuilder
from ..expr import Expr, ExprLike, Var

__all__ = [
    "Linear",
    "LogSoftmax",
    "Module",
    "Parameter",
    "Placeholder",
    "ReLU",
    "Sequential",
    "emit",
    "emit_te",
    "init_params",
]


def _builder() -> BlockBuilder:
    if builder := BlockBuilder.current():
        return builder
    raise located_error("a layer must be called inside `with bb.function(...)`")


def emit(expr: ExprLike, name_hint: str = "") -> Var:
    return _builder().emit(expr, name_hint)


def emit_te(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Var:
    return _builder().emit_te(func, *args, **kwargs)


class Placeholder(Var):
    """An input."""

    def __init__(
        self, shape: Iterable[Size], dtype: DTypeLike = "float32", name: str = "data"
    ) -> None:
        super().__init__(name, TensorStructInfo(shape, dtype))


class Parameter(Var):
    """A weight, which the function takes as a parameter."""

    def __init__(
        self, shape: Iterable[Size], dtype: DTypeLike = "float32", name: str = "param"
    ) -> None:
        super().__init__(name, TensorStructInfo(shape, dtype))


def _parameters_in(value: object) -> list[Parameter]:
    if isinstance(value, Parameter):
        return [value]
    if isinstance(value, Module):
        return value.parameters()
    items = list(value.values()) if isinstance(value, Mapping) else value
    return [x for y in items for x in _parameters_in(y)] if isinstance(items, list | tuple) else []


class Module:
    """A layer. Subclasses define `forward`."""

    forward: Callable[..., Any]

    def parameters(self) -> list[Parameter]:
        """Its own and those of its parts, each once, in the order of their attributes."""
        return list(dict.fromkeys(_parameters_in(vars(self))))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)


class Sequential(Module):
    def __init__(self, *modules: Module) -> None:
        self.modules = modules

    def forward(self, x: Expr) -> Expr:
        for module in self.modules:
            x = module(x)
        return x


class ReLU(Module):
    def forward(self, x: Expr) -> Var:
        return emit_te(topi.nn.relu, x)


class LogSoftmax(Module):
    def forward(self, x: Expr) -> Var:
        return emit_te(topi.nn.log_softmax, x)


class Linear(Module):
    """`x @ weight + bias`."""

    def __init__(self, in_features: Size, out_features: Size, bias: bool = True) -> None:
        self.weight = Parameter((in_features, out_features), name="linear_weight")
        self.bias = Parameter((out_features,), name="linear_bias") if bias else None

    def forward(self, x: Expr) -> Var:
        product = emit_te(topi.matmul, x, self.weight)
        return product if self.bias is None else emit_te(topi.add, product, self.bias)


def init_params(mod: IRModule) -> list[nd.NDArray]:
    """Zeros for each parameter of `main` whose name does not start with "data"."""
    weights = [x for x in mod["main"].params if not x.name_hint.startswith("data")]
    for weight in weights:
        info = weight.struct_info
        if getattr(info, "ndim", -1) < 0 or not all(isinstance(n, int) for n in info.sizes()):
            raise located_error(f"'{weight.name_hint}' has no constant shape")
    return [nd.array(np.zeros(x.struct_info.sizes(), x.struct_info.dtype)) for x in weights]
