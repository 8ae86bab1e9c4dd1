"""Buffers, devices, printing, and functions that are registered with the runtime."""

from collections.abc import Iterable, Sequence

from ...ir.arguments import DTypeLike, as_list, as_name, as_text, kind_of
from ...ir.device import DeviceLike, as_device
from ...ir.origin import located_error
from ...ir.prim_expr import Size
from ...ir.struct_info import (
    BufferStructInfo,
    ObjectStructInfo,
    StructInfo,
    TupleStructInfo,
    as_struct_info,
)
from ..calls import Arguments, GlobalVar, ResultInfo, argument_list, result_list
from ..emitter import Emitter
from ..expr import Closure, Expr, ExprLike, OpCall, Var, operator


def alloc_buffer(
    shape: Iterable[Size], dtype: DTypeLike = "float32", vdevice: DeviceLike | None = None
) -> Expr:
    """A new buffer of zeros, for direct calls of kernels."""
    info = BufferStructInfo(shape, dtype, vdevice=vdevice)
    return OpCall("alloc", [], lambda e, _: e.operator("tir.alloc", [], {"zeroed": True}, [info]))


def view_buffer(buffer: Expr, shape: Iterable[Size]) -> Expr:
    """The first elements of a buffer under another shape, in the same memory."""
    sizes = as_list(shape, "shape")

    def emit(emitter: Emitter, operands: Sequence[Var]) -> Var:
        source = operands[0].struct_info
        if not isinstance(source, BufferStructInfo):
            raise located_error(f"view_buffer takes a buffer, not a {kind_of(source)}")
        info = BufferStructInfo(sizes, source.dtype, vdevice=source.vdevice)
        return emitter.operator("tir.view", operands, {}, [info], segments=(1, 0, 0))

    return OpCall("view", [buffer], emit)


def to_tensor(buffer: Expr) -> Expr:
    """What a buffer holds now. Kernels read it in place, if no write comes before they do."""
    return operator("to_tensor", buffer)


def to_buffer(x: Expr) -> Expr:
    """A new buffer that holds a tensor's elements."""
    return operator("to_buffer", x)


def _on_device(op: str, x: Expr, dst_vdevice: DeviceLike) -> Expr:
    device = as_device(dst_vdevice)
    return OpCall(op, [x], lambda e, xs: e.operator(op, xs, {"device": e.types.device(device)}))


def hint_on_device(data: Expr, dst_vdevice: DeviceLike) -> Expr:
    """Says where a tensor is wanted. `RealizeVDevice` puts it there, or makes this a copy."""
    return _on_device("hint_on_device", data, dst_vdevice)


def to_vdevice(data: Expr, dst_vdevice: DeviceLike) -> Expr:
    """Copies a tensor to a device."""
    return _on_device("to_vdevice", data, dst_vdevice)


def print(*values: ExprLike, format: str = "") -> Expr:
    """Prints `format` with each `{}` replaced by a value, then the other values. Impure."""
    return operator("print", *values, format=as_text(format, "format"))


def assert_op(condition: ExprLike, format_args: Arguments | None = None, format: str = "") -> Expr:
    """Fails the call unless the condition holds, with a message as `print` makes. Impure."""
    values = [] if format_args is None else argument_list(format_args)
    return operator("assert_op", condition, *values, format=as_text(format, "format"))


def _packed(
    op: str, name: str, args: Iterable[object], results: Sequence[StructInfo], pure: bool = False
) -> Expr:
    name = getattr(name, "global_symbol", name)
    attributes = {"name": as_name(name, "the function's name")} | ({"pure": True} if pure else {})

    def expand(emitter: Emitter, operands: list[Var]) -> Expr:
        return emitter.operator(op, operands, attributes, results, segments=(len(operands), 0))

    return OpCall(op, args, expand)


def _one_result(sinfo_args: ResultInfo | None) -> StructInfo:
    if isinstance(sinfo_args, StructInfo) or callable(sinfo_args):
        return as_struct_info(sinfo_args)
    infos = as_list(sinfo_args or (), "sinfo_args")
    return as_struct_info(infos[0]) if len(infos) == 1 else TupleStructInfo(infos)


def call_packed(func: str, *args: ExprLike, sinfo_args: ResultInfo | None = None) -> Expr:
    """Calls what `rx.register_func` registered. Impure. `sinfo_args` describes what it returns."""
    return _packed("call_packed", func, args, [_one_result(sinfo_args)])


def call_pure_packed(func: str, *args: ExprLike, sinfo_args: ResultInfo) -> Expr:
    """`call_packed`, for a function without effects."""
    return _packed("call_packed", func, args, [_one_result(sinfo_args)], pure=True)


def call_dps_packed(func: str, args: Arguments, out_sinfo: ResultInfo) -> Expr:
    """Calls a pure registered function with zeroed results after its arguments, for it to fill."""
    return _packed("call_dps_packed", func, argument_list(args), result_list(out_sinfo))


def make_closure(func: GlobalVar, args: Arguments) -> Expr:
    """A function of the module as a value. `args` are for its last parameters."""
    return Closure(func, argument_list(args))


def _invoke(closure: Expr, args: Arguments, sinfo_args: ResultInfo | None, pure: bool) -> Expr:
    result = None if sinfo_args is None else _one_result(sinfo_args)
    return OpCall(
        "invoke", [closure, *argument_list(args)], lambda e, x: e.invoke(x[0], x[1:], result, pure)
    )


def invoke_closure(closure: Expr, args: Arguments, sinfo_args: ResultInfo | None = None) -> Expr:
    """Calls a closure. Impure. What it returns is checked against `sinfo_args`."""
    return _invoke(closure, args, sinfo_args, False)


def invoke_pure_closure(
    closure: Expr, args: Arguments, sinfo_args: ResultInfo | None = None
) -> Expr:
    """`invoke_closure`, which fails unless the function is pure."""
    return _invoke(closure, args, sinfo_args, True)


def null_value() -> Expr:
    """An object that holds the empty tuple."""
    return OpCall("null_value", [()], lambda e, x: e.as_kind(x[0], ObjectStructInfo()))
