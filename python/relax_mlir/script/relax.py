"""`R`: the words of Relax functions. Whatever `relax.op` holds is here too."""

from __future__ import annotations

import builtins
import functools
from collections import abc
from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ..ir.arguments import DTypeLike, as_int, as_ints, as_list, as_mapping, as_name, as_text
from ..ir.device import DeviceLike, VDevice
from ..ir.origin import located_error
from ..ir.prim_expr import PrimExpr, PrimLike
from ..ir.struct_info import (
    BufferStructInfo,
    FuncStructInfo,
    ObjectStructInfo,
    PrimStructInfo,
    ShapeStructInfo,
    StructInfo,
    TensorStructInfo,
    TupleStructInfo,
)
from ..relax import (
    Call,
    Constant,
    Expr,
    ExternFunc,
    PrimValue,
    ShapeExpr,
    TupleGetItem,
    Var,
    const,
    expr,
)
from ..relax import op as _op
from ..relax.calls import result_list
from ..relax.emitter import Emitter
from ..relax.expr import OpCall
from .parsing.functions import (
    CompositeFrame,
    DataflowFrame,
    FunctionParser,
    While,
    as_condition,
    as_script_info,
    completed,
)
from .parsing.interpreter import Yield
from .parsing.modules import decorator, macro
from .parsing.values import as_script_shape, as_script_size, find_weight, to_attribute

__all__ = [
    "Buffer", "Call", "Callable", "ExternFunc", "Object", "Prim", "Shape", "Tensor", "Tuple",
    "TupleGetItem", "assert_op", "builtin", "call_dps_packed", "call_packed", "call_pure_packed",
    "call_te", "call_tir", "call_tir_inplace", "composite", "const", "cpu", "dataflow", "device",
    "dtype", "emit", "emit_te",
    "func_attr", "function", "loop", "macro", "match_cast", "operation", "output",
    "prim_value", "region_attr", "shape", "str", "tuple", "weight", "yield_",
]  # fmt: skip

type _Text = builtins.str

#: By DLPack's numbers.
_DEVICE_KINDS = {
    1: "cpu",
    2: "cuda",
    4: "opencl",
    7: "vulkan",
    8: "metal",
    10: "rocm",
    15: "webgpu",
}


def function(
    f: abc.Callable[..., Any] | None = None,
    pure: bool = True,
    private: bool = False,
    check_well_formed: bool = True,
    *,
    name: _Text | None = None,
    param_names: Sequence[_Text] = (),
) -> Any:
    """Makes a Relax function. `name` and `param_names` are for names that Python lacks."""
    return decorator(f, name, param_names, is_kernel=False, is_private=private, is_pure=pure)


def func_attr(attrs: Mapping[_Text, Any]) -> None:
    FunctionParser.current("R.func_attr").set_attributes(dict(as_mapping(attrs, "attrs")))


def _sizes(sizes: object) -> list[Any] | None:
    if isinstance(sizes, Var):
        info = sizes.struct_info
        return list(info.sizes()) if getattr(info, "ndim", -1) >= 0 else None
    return None if sizes is None else as_script_shape(sizes)


def Tensor(
    shape: object = None,
    dtype: DTypeLike | None = None,
    vdevice: DeviceLike | None = None,
    ndim: int = -1,
) -> TensorStructInfo:
    """A size may be a string, such as "2 * n". A parameter without a dtype is float32.

    One of the dtype "any" takes every dtype.
    """
    if isinstance(shape, builtins.str) and dtype is None:
        shape, dtype = None, shape
    is_open = dtype is None or (isinstance(dtype, builtins.str) and dtype in ("", "void"))
    info = TensorStructInfo(_sizes(shape), "float32" if is_open else dtype or "", vdevice, ndim)
    if is_open:
        vars(info)["_lacks_dtype"] = True
    return info


def Buffer(
    shape: object,
    dtype: DTypeLike = "float32",
    access: _Text = "inout",
    vdevice: DeviceLike | None = None,
) -> BufferStructInfo:
    """Memory that direct calls may write."""
    return BufferStructInfo(as_script_shape(shape), dtype, access, vdevice)


def Shape(values: object = None, ndim: int = -1) -> ShapeStructInfo:
    return ShapeStructInfo(_sizes(values), ndim)


def Prim(dtype: DTypeLike | None = None, value: object = None) -> PrimStructInfo:
    return PrimStructInfo(dtype, as_script_size(value))


def Tuple(*fields: Any) -> TupleStructInfo:
    listed = (
        fields[0] if len(fields) == 1 and isinstance(fields[0], list | builtins.tuple) else fields
    )
    return TupleStructInfo(map(as_script_info, listed))


Object = ObjectStructInfo


def Callable(params: Any = None, ret: Any = None, purity: bool | None = None) -> StructInfo:
    """A function as a value. Without `params` it is an object."""
    if params is None:
        return ObjectStructInfo()
    listed = params if isinstance(params, list | builtins.tuple) else [params]
    result = ObjectStructInfo() if ret is None else as_script_info(ret)
    return FuncStructInfo(map(as_script_info, listed), result, purity is not False)


def dataflow() -> DataflowFrame:
    return DataflowFrame()


def composite(
    name: _Text, *operands: Any, options: Mapping[_Text, Any] | None = None
) -> CompositeFrame:
    """After `with`, a named operator with its body, which ends with `results = R.yield_(...)`."""
    given = dict(as_mapping(options or {}, "options"))
    return CompositeFrame(as_text(name, "an operator's name"), operands, given)


def region_attr(attrs: Mapping[_Text, Any]) -> None:
    """Attributes of the dataflow region, branch or loop that this stands in."""
    FunctionParser.current("R.region_attr").set_region_attributes(dict(as_mapping(attrs, "attrs")))


def output(*values: Expr) -> None:
    """Lets these names outlive the dataflow region."""
    FunctionParser.current("R.output").output(values)


def loop(condition: Any, init: Iterable[Any], sinfo: Iterable[Any] | None = None) -> While:
    """After `for`, a while loop. Its body ends with `results = R.yield_(again, next values...)`."""
    infos = None if sinfo is None else builtins.tuple(map(as_script_info, as_list(sinfo, "sinfo")))
    return While(condition, builtins.tuple(as_list(init, "init")), infos)


def yield_(*values: Any) -> Any:
    """Ends a loop's body, or a dataflow region. The names that it is assigned to outlive that."""
    return Yield(values)


def emit(value: Any) -> Var:
    return FunctionParser.current("R.emit").builder.emit(value)


def call_te(func: abc.Callable[..., Any], *args: Any, **kwargs: Any) -> Expr:
    return FunctionParser.current("R.call_te").builder.call_te(func, *args, **kwargs)


emit_te = call_te


def match_cast(value: Any, struct_info: Any, binds: Sequence[Any] | None = None) -> Expr:
    """Checks a value, and binds the symbols that are new. `binds` gives their order."""
    info = as_script_info(struct_info)
    return OpCall(
        "match_cast",
        [value],
        lambda e, x: e.match_cast(x[0], completed(info, x[0].struct_info), binds),
    )


def shape(value: object) -> ShapeExpr:
    return ShapeExpr(as_script_shape(value))


def prim_value(value: PrimLike) -> PrimValue:
    return PrimValue(value)


def tuple(*fields: Any) -> Expr:
    return expr.Tuple(fields)


def str(value: _Text) -> _Text:
    return value


dtype = str


def device(device_type: int, index: int = 0) -> VDevice:
    if as_int(device_type, "device_type") not in _DEVICE_KINDS:
        raise located_error(f"{device_type} is not a known type of device; use its name")
    return VDevice(_DEVICE_KINDS[device_type], index)


def cpu(index: int = 0) -> VDevice:
    return VDevice("cpu", index)


def weight(name: _Text, struct_info: Any, digest: _Text, data: _Text | None = None) -> Constant:
    """A weight by name. `data` holds its bytes in base64."""
    label = as_name(name, "a weight's name")
    return Constant(find_weight(label, as_script_info(struct_info), digest, data), label)


def _infos(value: Any) -> Any:
    if isinstance(value, list | builtins.tuple):
        return [as_script_info(item) for item in value]
    return None if value is None else as_script_info(value)


def _taking_infos(
    call: abc.Callable[..., Expr], key: _Text, later_key: _Text
) -> abc.Callable[..., Expr]:
    """Lets a call take `R.Tensor` for `R.Tensor()`, and TVM's later keyword."""

    @functools.wraps(call)
    def forward(*args: Any, **kwargs: Any) -> Expr:
        for given in {key, later_key} & kwargs.keys():
            kwargs[key] = _infos(kwargs.pop(given))
        return call(*args, **kwargs)

    return forward


def _call_tir(gvar: Any, args: Any, out_sinfo: Any = None, tir_vars: Any = None) -> Expr:
    """See `relax.call_tir`."""
    if isinstance(parser := FunctionParser.active(), FunctionParser):
        parser.module.expect_results(gvar, len(result_list(out_sinfo)))
    return _op.call_tir(gvar, args, out_sinfo, tir_vars)


call_tir = _taking_infos(_call_tir, "out_sinfo", "out_ty")
call_tir_inplace = _taking_infos(_op.call_tir_inplace, "out_sinfo", "out_ty")
call_dps_packed = _taking_infos(_op.call_dps_packed, "out_sinfo", "out_ty")
call_packed = _taking_infos(_op.call_packed, "sinfo_args", "ty_args")
call_pure_packed = _taking_infos(_op.call_pure_packed, "sinfo_args", "ty_args")


def assert_op(condition: Any, format_args: Any = None, format: _Text = "") -> Expr:
    is_size = isinstance(format_args, PrimExpr)
    return _op.assert_op(as_condition(condition), [format_args] if is_size else format_args, format)


def operation(
    name: _Text,
    *operands: Any,
    attrs: Mapping[_Text, Any] | None = None,
    out_sinfo: Any = (),
    segments: Sequence[int] = (),
) -> Expr:
    """Any op without regions, with exactly these attributes and results."""
    label, sizes = as_name(name, "an op's name"), as_ints(segments, "segments")
    listed = out_sinfo if isinstance(out_sinfo, list | builtins.tuple) else [out_sinfo]
    infos = [as_script_info(info) for info in listed]

    def expand(emitter: Emitter, values: list[Var]) -> Expr:
        attributes = to_attribute(emitter.context, dict(attrs or {}))
        types = [emitter.type_in_scope(info) for info in infos]
        results = emitter.create(label, values, attributes, types, segments=sizes)
        for result, type_ in zip(results, types, strict=False):
            if result.type.refines(type_):
                result.set_type(type_)
        wrapped = [emitter.wrap(result) for result in results]
        return wrapped[0] if len(wrapped) == 1 else emitter.group(wrapped)

    return OpCall("operation", operands, expand)


def _alloc_tensor(
    shape: object,
    dtype: DTypeLike,
    runtime_device_index: object = 0,
    storage_scope: _Text = "global",
    *,
    vdevice: DeviceLike | None = None,
) -> Expr:
    """A buffer for direct calls. What it holds at first is unspecified."""
    info = BufferStructInfo(_sizes(shape) or (), as_text(dtype, "a dtype"), vdevice=vdevice)
    return OpCall("alloc", [], lambda emitter, _: emitter.operator("tir.alloc", [], {}, [info]))


builtin = SimpleNamespace(alloc_tensor=_alloc_tensor, stop_lift_params=lambda x: x)

if not TYPE_CHECKING:

    def __getattr__(name: _Text) -> Any:
        if name == "Any":
            return Object
        if name.startswith("_") or not hasattr(_op, name):
            raise AttributeError(f"R.{name} is not supported")
        return getattr(_op, name)


def __dir__() -> list[_Text]:
    return sorted({*__all__, *_op.__all__})
