"""Passes over Relax. `FooBar(option=value)` is the registered pass `relax-foo-bar`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from _relax_mlir import native
from numpy.typing import ArrayLike

from .. import spellings
from ..errors import Error
from ..ir import prim_expr
from ..ir.arguments import as_int, as_list, as_mapping, as_name
from ..ir.device import DeviceLike, as_device, device_attribute
from ..ir.function import BaseFunc, Function
from ..ir.module import IRModule, function_name
from ..ir.prim_expr import Size
from ..ir.sizes import Symbols, simplify
from ..ir.struct_info import PrimStructInfo, StructInfo, TensorStructInfo, TupleStructInfo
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
from . import op
from .calls import Call
from .control_flow import BindingBlock, SeqExpr, VarBinding
from .dpl import DFPattern, is_op, rewrite_call
from .expr import Constant, Expr, Var
from .folding import FoldConstant
from .gradient import Gradient, register_gradient
from .legalization import LegalizeOps
from .offloading import (
    FuseOpsByPattern,
    FusionPattern,
    MergeCompositeFunctions,
    PatternCheckContext,
    RunCodegen,
    Subgraph,
)
from .views import with_body

__all__ = [
    "BindParams",
    "BindSymbolicVars",
    "BundleModelParams",
    "ConvertLayout",
    "ConvertToDataflow",
    "DeadCodeElimination",
    "DecomposeOpsForInference",
    "DecomposeOpsForTraining",
    "EliminateCommonSubexpr",
    "FoldConstant",
    "FuseOps",
    "FuseOpsByPattern",
    "FuseTIR",
    "FusionPattern",
    "Gradient",
    "LegalizeOps",
    "MergeCompositeFunctions",
    "PatternCheckContext",
    "RunCodegen",
    "Sequential",
    "Subgraph",
    "ToMixedPrecision",
    "UpdateVDevice",
    "function_pass",
    "module_pass",
    "register_gradient",
]


def FuseOps(fuse_opt_level: int = -1) -> Pass:
    """Fuses kernel calls into single kernels, unless the level is 0."""
    return native_pass("relax-fuse-ops") if as_int(fuse_opt_level, "the level") else Sequential([])


def DeadCodeElimination(entry_functions: Iterable[str] | None = None) -> Pass:
    """Removes unused pure ops, and the private functions that no public or listed one can reach."""
    names = [function_name(name) for name in as_list(entry_functions or (), "entry_functions")]
    return native_pass("relax-dead-code-elimination", entry_functions=names or None)


def EliminateCommonSubexpr(call_only: bool = False) -> Pass:
    """Merges equal ops. `call_only` changes nothing, since the others cost nothing to merge."""
    return native_pass("relax-eliminate-common-subexpr")


def ConvertToDataflow(min_size: int = 2) -> Pass:
    """Puts each run of at least so many pure bindings in a dataflow region."""
    return native_pass("relax-convert-to-dataflow", min_size=as_int(min_size, "min_size"))


def ToMixedPrecision(
    out_dtype: str = "float32", fp16_input_names: Iterable[str] | None = None
) -> Pass:
    """Computes products and convolutions in float16, and the cheap operators that follow them."""
    names = [as_name(name, "a name") for name in as_list(fp16_input_names or (), "the names")]
    return native_pass(
        "relax-to-mixed-precision", out_dtype=out_dtype, fp16_input_names=names or None
    )


def _in_function(step: Pass, func_name: str | None) -> Pass:
    if func_name is None:
        return step

    def run(mod: IRModule, remarks: list[str] | None) -> IRModule:
        return mod.with_function(func_name, step._run(mod, remarks)[func_name])

    return Pass(step.name, run)


def DecomposeOpsForInference(func_name: str | None = None) -> Pass:
    """Replaces `batch_norm` and `dropout` by arithmetic, in one function or in all."""
    return _in_function(native_pass("relax-decompose-ops-for-inference"), func_name)


def _rewriting(name: str, pattern: DFPattern, rewrite: Callable[[Any], Any]) -> Pass:
    return Pass(name, lambda mod, _: rewrite_call(pattern, lambda call, _: rewrite(call), mod))


def DecomposeOpsForTraining(func_name: str | None = None) -> Pass:
    """Lets each `batch_norm` go by the statistics of its batch, and replaces it by arithmetic."""

    def in_training(call: Call) -> Expr:
        return Call(call.op, call.args, {**call.attrs, "training": True})

    pattern = is_op("relax.nn.batch_norm")(varg_default_wildcard=True).has_attr({"training": False})
    steps = [_rewriting("training", pattern, in_training), DecomposeOpsForInference()]
    return _in_function(Sequential(steps, name="DecomposeOpsForTraining"), func_name)


def ConvertLayout(desired_layouts: Mapping[str, Sequence[str]]) -> Pass:
    """Puts the channels of every convolution first or last, as in {"relax.nn.conv2d": ["NHWC"]}.

    Channels that go last stay so through the operators in between. A weight has only one layout.
    """
    ends = set()
    for name, layouts in as_mapping(desired_layouts, "desired_layouts").items():
        found = re.fullmatch(
            r"N(C?)(?:D?H)?W(C?)", as_name(as_list(layouts, "layouts")[0], "a layout")
        )
        if not re.fullmatch(r"relax\.nn\.conv\dd", name) or not found or found[1] == found[2]:
            raise Error(
                f"ConvertLayout: only a convolution's channels move, to be first or last; "
                f"not those of '{name}' to {layouts[0]}"
            )
        ends.add(bool(found[2]))
    if len(ends) != 1:
        raise Error("ConvertLayout: it needs one place for the channels of all convolutions")
    if ends.pop():
        return native_pass("relax-channels-last", always=True)

    def channels_first(call: Call) -> Expr:
        rank, (x, weight) = len(call.attrs.strides) + 2, call.args
        attrs = {key: value for key, value in call.attrs.items() if key != "channels_last"}
        moved = Call(
            call.op, [op.permute_dims(x, [0, rank - 1, *range(1, rank - 1)]), weight], attrs
        )
        return op.permute_dims(moved, [0, *range(2, rank), 1])

    pattern = is_op("relax.conv")(varg_default_wildcard=True).has_attr({"channels_last": True})
    steps = [
        _rewriting("channels first", pattern, channels_first),
        native_pass("relax-fold-shape-arithmetic"),
    ]
    return Sequential(steps, name="ConvertLayout")


def BundleModelParams(param_tuple_name: str = "model_params") -> Pass:
    """In each function with `num_input`, the parameters from there on become one tuple."""

    def bundle(function: Function, *_: object) -> BaseFunc:
        if (count := function.attrs.get("num_input")) is None:
            return function
        inputs, weights = function.params[:count], function.params[count:]
        packed = Var(param_tuple_name, TupleStructInfo(x.struct_info for x in weights))
        items = BindingBlock(VarBinding(x, packed[k]) for k, x in enumerate(weights))
        body = SeqExpr([items, *function.body.blocks], function.body.body)
        return with_body(function, body, params=[*inputs, packed])

    step: Pass = function_pass(bundle, name="BundleModelParams")
    return step


def bind_in_function(function: Function, name: str, values: Mapping[Any, Any]) -> BaseFunc:
    """For the methods of a `Function`."""
    step = (
        BindParams(function.name, values)
        if name == "BindParams"
        else BindSymbolicVars(values, function.name)
    )
    return step(IRModule.from_expr(function))[function.name]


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


def BindSymbolicVars(binding_map: Mapping[Any, Size], func_name: str | None = None) -> Pass:
    """Gives symbols, named by a `tir.Var` or a string, values: in one function, or in all.

    A value is a number, or an expression over other symbols.
    """
    bindings = {
        key if isinstance(key, prim_expr.Var) else as_name(key, "a symbol's name"): simplify(value)
        for key, value in as_mapping(binding_map, "binding_map").items()
    }
    only = None if func_name is None else function_name(func_name)

    def run(mod: IRModule, remarks: list[str] | None) -> IRModule:
        # A `Var` may have another name in each function, so those are bound one function at a time.
        steps: dict[str | None, list[str]] = {}
        for key, value in bindings.items():
            places = [(only, key)] if isinstance(key, str) else _names_of_symbol(mod, key, only)
            for function, name in places:
                steps.setdefault(function, []).append(f"{_escaped(name)}={_size_text(value, mod)}")
        for function, pairs in steps.items():
            step = native_pass("relax-bind-symbolic-vars", bindings=pairs, function=function)
            mod = step(mod, remarks=remarks)
        return mod

    return Pass("relax-bind-symbolic-vars", run)


def _size_text(size: Size, mod: IRModule) -> str:
    if isinstance(size, int):
        return str(size)
    return Symbols(mod._contents.context).write(size).text().partition("<")[2][:-1]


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
    try:
        return pass_factory("relax", name)
    except AttributeError as error:
        return spellings.find(__name__, name, str(error))  # type: ignore[return-value]


def __dir__() -> list[str]:
    return sorted({*__all__, *pass_factories("relax")})
