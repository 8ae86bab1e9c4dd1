"""Passes over Relax. `FooBar(option=value)` is the registered pass `relax-foo-bar`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from _relax_mlir import native
from numpy.typing import ArrayLike

from ..errors import Error
from ..ir import prim_expr
from ..ir.arguments import as_int, as_mapping, as_name
from ..ir.device import DeviceLike, as_device, device_attribute
from ..ir.function import Function
from ..ir.module import IRModule, function_name
from ..ir.struct_info import PrimStructInfo, StructInfo, TensorStructInfo
from ..ir.weights import Weight
from ..ir.writer import ModuleWriter
from ..transform import (
    Pass,
    Sequential,
    function_pass,
    module_pass,
    native_pass,
    pass_factories,
    pass_factory,
    run_pipeline,
)
from .expr import Constant, Var
from .folding import FoldConstant
from .legalization import LegalizeOps
from .offloading import (
    FuseOpsByPattern,
    FusionPattern,
    MergeCompositeFunctions,
    PatternCheckContext,
    RunCodegen,
    Subgraph,
)

__all__ = [
    "BindParams",
    "BindSymbolicVars",
    "FoldConstant",
    "FuseOps",
    "FuseOpsByPattern",
    "FuseTIR",
    "FusionPattern",
    "LegalizeOps",
    "MergeCompositeFunctions",
    "PatternCheckContext",
    "RunCodegen",
    "Sequential",
    "Subgraph",
    "UpdateVDevice",
    "function_pass",
    "module_pass",
]


def FuseOps() -> Pass:
    """Fuses kernel calls into single kernels."""
    return native_pass("relax-fuse-ops")


#: TVM fuses in two steps. Here the first does both.
FuseTIR = FuseOps


def UpdateVDevice(new_vdevice: DeviceLike, index: int) -> Pass:
    """Replaces the device at `index` in the module's list, wherever it is named."""
    device, position = as_device(new_vdevice), as_int(index, "index")

    def run(mod: IRModule, remarks: list[str] | None) -> IRModule:
        text = device_attribute(mod._contents.context, device).text()
        return native_pass("relax-update-vdevice", index=position, device=text)(
            mod, remarks=remarks
        )

    return Pass("relax-update-vdevice", run)


def BindSymbolicVars(binding_map: Mapping[Any, int], func_name: str | None = None) -> Pass:
    """Gives symbols, named by a `tir.Var` or a string, values: in one function, or in all."""
    bindings = {
        key if isinstance(key, prim_expr.Var) else as_name(key, "a symbol's name"): as_int(
            int(value) if isinstance(value, prim_expr.PrimExpr) else value, "a symbol's value"
        )
        for key, value in as_mapping(binding_map, "binding_map").items()
    }
    only = None if func_name is None else function_name(func_name)

    def run(mod: IRModule, remarks: list[str] | None) -> IRModule:
        # A `Var` may have another name in each function, so those are bound one function at a time.
        steps: dict[str | None, list[str]] = {}
        for key, value in bindings.items():
            places = [(only, key)] if isinstance(key, str) else _names_of_symbol(mod, key, only)
            for function, name in places:
                steps.setdefault(function, []).append(f"{_escaped(name)}={value}")
        for function, pairs in steps.items():
            step = native_pass("relax-bind-symbolic-vars", bindings=pairs, function=function)
            mod = step(mod, remarks=remarks)
        return mod

    return Pass("relax-bind-symbolic-vars", run)


def _escaped(name: str) -> str:
    """ONNX names sizes such as `Max(a, b)`, which would not survive in a list of options."""
    return "".join(chr(b) if bytes([b]).isalnum() else f"\\{b:02X}" for b in name.encode())


def _names_of_symbol(
    mod: IRModule, symbol: prim_expr.Var, only: str | None
) -> list[tuple[str | None, str]]:
    places: list[tuple[str | None, str]] = [
        (function.name, name)
        for function in ([mod[only]] if only else mod.functions.values())
        if isinstance(function, Function) and (only or not function.is_private)
        for name, var in function._symbols.items()
        if var is symbol
    ]
    # A module that was parsed knows only the names of its symbols.
    return places or [(only, symbol.name)]


def BindParams(func_name: str, params: Mapping[Any, ArrayLike | Constant]) -> Pass:
    """Replaces parameters, named by a `Var` or a string, by constants. They are copied now."""
    name = function_name(func_name)
    values = {
        key.name_hint if isinstance(key, Var) else as_name(key, "a parameter's name"): (
            value._weight if isinstance(value, Constant) else _keep(value)
        )
        for key, value in as_mapping(params, "params").items()
    }

    def run(mod: IRModule, remarks: list[str] | None) -> IRModule:
        function, writer = mod[name], ModuleWriter(mod._contents)
        for parameter, value in values.items():
            if parameter not in function.param_names:
                known = ", ".join(function.param_names) or "none"
                raise Error(f"'{name}' has no parameter '{parameter}'; it has {known}")
            index = function.param_names.index(parameter)
            binding = _binding(writer, parameter, function.struct_info.params[index], value)
            native.set_parameter_attribute(writer.module, name, index, "relax.bind", binding)
        return run_pipeline(IRModule._of(writer.contents()), "relax-bind-params", remarks=remarks)

    return Pass("relax-bind-params", run)


def _keep(value: ArrayLike) -> Weight | float:
    """Python's numbers wait for the parameter's dtype."""
    return value if type(value) in (bool, int, float) else Weight.copy_of(value)  # type: ignore[return-value]


def _binding(writer: ModuleWriter, name: str, info: StructInfo, value: Weight | float) -> object:
    context = writer.context
    if isinstance(info, PrimStructInfo):
        if isinstance(value, Weight) and value.shape:
            raise Error(f"the parameter '{name}' is a scalar, but is given an array")
        number = value.array.item() if isinstance(value, Weight) else value
        scalar = prim_expr.const(number, info.dtype)
        return native.number(context.element_type(info.dtype), scalar.value)
    if not isinstance(info, TensorStructInfo):
        raise Error(f"the parameter '{name}' cannot be bound: it is neither a tensor nor a scalar")
    if not isinstance(value, Weight):
        value = Weight.copy_of(prim_expr.const(value, info.dtype).value, info.dtype)
    if value.is_small:
        return value.elements(context)
    type_ = writer.new_types().write(value.struct_info)
    return {"name": writer.add_weight(value, name), "digest": value.digest, "type": type_}


def __getattr__(name: str) -> Callable[..., Pass]:
    return pass_factory("relax", name)


def __dir__() -> list[str]:
    return sorted({*__all__, *pass_factories("relax")})
