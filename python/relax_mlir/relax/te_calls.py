"""Calling a function written in TE on Relax values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import te
from ..ir import prim_expr
from ..ir.arguments import kind_of
from ..ir.attributes import stored_key
from ..ir.origin import located_error
from ..ir.struct_info import PrimStructInfo, ShapeStructInfo, TensorStructInfo, TupleStructInfo
from ..te.stages import to_kernel
from ..tir.lowering import lower_kernel
from .calls import GlobalVar, call_tir
from .emitter import Emitter
from .expr import Expr, Var


class _Inputs:
    """Replaces the Relax values in a function's arguments by what TE computes with."""

    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self.operands: list[Var] = []
        self.parameters: list[te.Tensor | prim_expr.PrimExpr] = []

    def convert(self, value: Any) -> Any:
        if isinstance(value, Expr):
            return self._convert_var(self._emitter.with_known_sizes(self._emitter.evaluate(value)))
        if type(value) in (list, tuple):
            return type(value)(map(self.convert, value))
        if isinstance(value, dict):
            return {key: self.convert(item) for key, item in value.items()}
        return value

    def _convert_var(self, var: Var) -> Any:
        name = var.name_hint or f"input{len(self.operands)}"
        parameter: te.Tensor | prim_expr.PrimExpr
        match var.struct_info:
            case TensorStructInfo(shape=shape, dtype=dtype) if shape is not None:
                parameter = te.placeholder(shape, dtype, name)
            case PrimStructInfo(value=None, dtype=dtype):
                parameter = prim_expr.PrimExpr("scalar", dtype, value=name)
            case PrimStructInfo(value=value):
                return value
            case ShapeStructInfo(values=values) if values is not None:
                return values
            case TensorStructInfo() | ShapeStructInfo():
                raise located_error("emit_te needs the rank of each operand; use match_cast")
            case TupleStructInfo():
                return [self._convert_item(item) for item in self._emitter.items(var)]
            case _:
                raise located_error("emit_te cannot take a buffer; use to_tensor")
        self.operands.append(var)
        self.parameters.append(parameter)
        return parameter

    def _convert_item(self, item: Var) -> Any:
        return self._convert_var(self._emitter.with_known_sizes(item))


def call_te(
    emitter: Emitter,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    name: str,
    attributes: Mapping[str, object] | None = None,
) -> Expr:
    """Adds the kernel to the module, unless an equal one is there, and returns a call of it."""
    inputs = _Inputs(emitter)
    result = function(*inputs.convert(list(args)), **inputs.convert(dict(kwargs)))
    outputs = list(result) if isinstance(result, list | tuple) else [result]
    for output in outputs or [None]:
        if not isinstance(output, te.Tensor):
            raise located_error(f"a TE function must return tensors, not {kind_of(output)}")

    # An input that is returned, or a tensor that is returned twice, needs a buffer of its own.
    taken: set[int] = set(map(id, inputs.parameters))
    for position, output in enumerate(outputs):
        if id(output) in taken:
            outputs[position] = te.compute(output.shape, output.__call__, output.name)
        taken.add(id(output))

    module = emitter.module
    kernel = to_kernel([*inputs.parameters, *outputs])
    kernel.attributes.update({stored_key(key): x for key, x in (attributes or {}).items()})
    name = module.free_name(name)
    sizes = lower_kernel(module, name, kernel, solved_from=len(inputs.parameters))
    handle = emitter.functions.kernel_handle(module.builder.share_kernel(name))
    return call_tir(GlobalVar(handle), inputs.operands, tir_vars=sizes)
