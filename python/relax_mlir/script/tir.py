"""`T`: the words of kernels."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .. import spellings
from ..ir import prim_expr
from ..ir.arguments import (
    DTYPES,
    FLOATS,
    INTEGERS,
    DTypeLike,
    as_dtype,
    as_instance,
    as_ints,
    as_list,
    as_mapping,
    as_name,
    as_text,
)
from ..ir.device import DeviceLike, as_device
from ..ir.origin import located_error
from ..ir.prim_expr import PrimExpr, PrimLike, binary
from ..ir.struct_info import BufferStructInfo, PrimStructInfo, as_access
from ..tir import intrinsics
from ..tir import statements as s
from ..tir.blocks import unordered_index_in
from ..tir.external import external_kernel
from ..tir.intrinsics import (
    Cast,
    FloatImm,
    IntImm,
    Not,
    Select,
    abs,
    all,
    any,
    atan,
    bitwise_and,
    bitwise_not,
    bitwise_or,
    bitwise_xor,
    ceil,
    ceildiv,
    cos,
    erf,
    exp,
    exp2,
    floor,
    floordiv,
    floormod,
    fmod,
    if_then_else,
    isnan,
    log,
    log1p,
    log2,
    log10,
    max,
    max_value,
    min,
    min_value,
    popcount,
    pow,
    reinterpret,
    round,
    rsqrt,
    shift_left,
    shift_right,
    sigmoid,
    sin,
    sqrt,
    tan,
    tanh,
    trunc,
    truncdiv,
    truncmod,
)
from .ir import meta_var
from .parsing.buffers import BufferRegion, Pointer, ScriptBuffer, SubBuffer
from .parsing.interpreter import Yield
from .parsing.kernels import (
    Frame,
    Handle,
    KernelParser,
    Loops,
    MergeFrame,
    as_scalar,
    start_of,
)
from .parsing.modules import decorator, macro
from .parsing.values import Undeclared, as_script_shape, as_script_size, to_attribute

__all__ = [
    "And",
    "Assert",
    "Buffer",
    "Cast",
    "FloatImm",
    "IntImm",
    "Max",
    "Min",
    "Not",
    "Or",
    "Select",
    "Size",
    "abs",
    "all",
    "alloc_buffer",
    "allocate",
    "allocate_const",
    "any",
    "atan",
    "axis",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "block",
    "block_attr",
    "broadcast",
    "call_extern",
    "cast",
    "ceil",
    "ceildiv",
    "condition",
    "cos",
    "decl_buffer",
    "erf",
    "evaluate",
    "exp",
    "exp2",
    "fabs",
    "floor",
    "floordiv",
    "floormod",
    "fmod",
    "from_index",
    "func_attr",
    "grid",
    "handle",
    "if_then_else",
    "index",
    "infinity",
    "init",
    "isnan",
    "log",
    "log1p",
    "log2",
    "log10",
    "macro",
    "match_buffer",
    "max",
    "max_value",
    "merge",
    "meta_var",
    "min",
    "min_value",
    "op",
    "parallel",
    "popcount",
    "pow",
    "prim_func",
    "reduce",
    "reinterpret",
    "repeat",
    "round",
    "rsqrt",
    "sblock",
    "sblock_alloc_buffer",
    "sblock_attr",
    "serial",
    "shift_left",
    "shift_right",
    "sigmoid",
    "sin",
    "spatial",
    "sqrt",
    "tan",
    "tanh",
    "thread_binding",
    "trunc",
    "truncdiv",
    "truncmod",
    "unroll",
    "var",
    "vectorized",
    "view",
    "where",
    "yield_",
]  # fmt: skip

type _Annotations = Mapping[str, Any] | None


def prim_func(
    func: Callable[..., Any] | None = None,
    private: builtins.bool = False,
    check_well_formed: builtins.bool = True,
    *,
    name: str | None = None,
    param_names: Sequence[str] = (),
    s_tir: builtins.bool = True,
) -> Any:
    """Makes a kernel of a function. `name` and `param_names` are for names that Python lacks."""
    return decorator(func, name, param_names, is_kernel=True, is_private=private, is_pure=False)


def func_attr(attrs: Mapping[str, Any]) -> None:
    KernelParser.current("T.func_attr").set_attributes(dict(as_mapping(attrs, "attrs")))


class _ScalarType:
    """`T.float32` annotates, `T.float32(1)` is a constant or a cast, and `T.int64()` declares."""

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype

    def __call__(self, value: Any = None, *, is_size_var: builtins.bool = True) -> PrimExpr:
        if value is None:
            if self.dtype not in INTEGERS:
                raise located_error(f"a symbol must be an integer, not {self.dtype}")
            return Undeclared("n")
        if isinstance(value, PrimExpr):
            return value.astype(self.dtype)
        if isinstance(value, str) and self.dtype in FLOATS:
            value = float(value)
        return prim_expr.const(value, self.dtype)


_SCALAR_TYPES = {dtype: _ScalarType(dtype) for dtype in DTYPES}
handle = Handle


def var(dtype: DTypeLike = "int64") -> PrimExpr:
    return _SCALAR_TYPES[as_dtype(dtype)]()


def Size(value: Any) -> Any:
    """As an annotation, a scalar parameter that gives symbols their values: `n: T.Size("n")`."""
    return PrimStructInfo(value=as_script_size(value))


def _buffer(
    shape: object,
    dtype: DTypeLike = "float32",
    *,
    access: str | None = None,
    vdevice: DeviceLike | None = None,
    **layout: object,
) -> ScriptBuffer:
    for key, value in layout.items():
        if key not in ("scope", "align", "offset_factor") and value is not None:
            raise located_error(f"a buffer is dense and row-major, so '{key}' is not supported")
    buffer = ScriptBuffer(as_script_shape(shape), dtype, "")
    buffer.access = None if access is None else as_access(access)
    buffer.vdevice = None if vdevice is None else as_device(vdevice)
    return buffer


class _BufferType:
    """`T.Buffer(shape, dtype, access=...)`. A mode that is left out is inferred."""

    def __call__(self, shape: object, dtype: DTypeLike = "float32", **options: Any) -> Any:
        """With `data`, it is a view of that."""
        return (_buffer if options.get("data") is None else decl_buffer)(shape, dtype, **options)

    def __getitem__(self, key: Any) -> ScriptBuffer:
        has_dtype = (
            isinstance(key, tuple)
            and len(key) == 2
            and isinstance(key[1], str)
            and key[1] in DTYPES
        )
        return _buffer(*key) if has_dtype else _buffer(key)


Buffer = _BufferType()


def _bind_layout(buffer: ScriptBuffer, given: Mapping[str, Any]) -> None:
    """The names of symbols among the strides, or for the offset, stand for the actual ones."""
    parser, pairs = (
        KernelParser.current("T.match_buffer"),
        [*zip(given.get("strides") or (), buffer.strides, strict=False)],
    )
    pairs += [(given["elem_offset"], buffer.elem_offset)] if "elem_offset" in given else []
    for written, actual in pairs:
        if (
            isinstance(written, prim_expr.Var)
            and parser.names.get(written.name) is written
            and written not in buffer.shape
        ):
            parser.bind(str(written), actual)
        elif isinstance(written, int) and isinstance(actual, int) and written != actual:
            raise located_error(
                "a buffer is dense and row-major, so other strides are not supported"
            )


def match_buffer(
    param: object, shape: object, dtype: DTypeLike | None = None, **options: Any
) -> Any:
    """Describes a `T.handle` parameter, as `T.Buffer` would, or names a region of a buffer."""
    if isinstance(param, PrimExpr) and param.op == "load":
        param = BufferRegion(param.value, param.operands)
    if isinstance(param, BufferRegion):
        # A region's strides and offset follow from its source.
        part = SubBuffer(param, _buffer(shape, dtype or param.buffer.dtype))
        _bind_layout(part, options)
        return part
    layout = {key: options.pop(key) for key in options.keys() & {"strides", "elem_offset"}}
    buffer = _buffer(shape, dtype or "float32", **options)
    _bind_layout(buffer, layout)
    KernelParser.current("T.match_buffer").match_buffer(param, buffer)
    return buffer


def alloc_buffer(
    shape: object, dtype: DTypeLike = "float32", *, zeroed: builtins.bool = False, **options: Any
) -> Any:
    """A buffer of the kernel's own. What it holds at first is unspecified, unless `zeroed`."""
    buffer = _buffer(shape, dtype, **options)
    KernelParser.current("T.alloc_buffer").add(s.Alloc(buffer, builtins.bool(zeroed)))
    return buffer


def allocate(extents: object, dtype: DTypeLike = "float32", scope: str = "global") -> Any:
    """Memory for `T.Buffer(..., data=)` or `T.decl_buffer`. It may also stand after `with`."""
    return alloc_buffer([math.prod(as_script_shape(extents))], dtype)


def allocate_const(data: Iterable[float], dtype: DTypeLike, extents: object) -> Any:
    """Like `allocate`, filled with these numbers."""
    buffer, values = allocate(extents, dtype), as_list(data, "the data")
    if buffer.shape != [len(values)]:
        raise located_error(f"there are {len(values)} numbers for {buffer.shape[0]} elements")
    for position, value in enumerate(values):
        element = (prim_expr.const(position),), prim_expr.const(value, dtype)
        KernelParser.current("T.allocate_const").add(s.Store(buffer, *element))
    return buffer


def call_extern(*args: Any, dtype: DTypeLike | None = None) -> Any:
    """`call_extern(dtype, name, arguments...)` calls a C function of the module's external code.

    A buffer is passed as `A.access_ptr("r")`, "w" or "rw". It gives what the function returns,
    unless the dtype is "void". The call is made where it stands, even under `T.if_then_else`.
    """
    parser = KernelParser.current("T.call_extern")
    written: Sequence[Any] = args if dtype is None else (dtype, *args)
    kind, name, *given = written
    values: list[s.Array | PrimExpr] = []
    params: dict[str, Any] = {}
    for position, arg in enumerate(given):
        if isinstance(arg, s.Array):
            raise located_error(
                'say what the function does to a buffer: A.access_ptr("r"), "w" or "rw"'
            )
        if isinstance(arg, Pointer):
            values.append(arg.buffer if arg.offset is None else view(arg.buffer, [1], arg.offset))
            mode = "inout" if arg.offset is not None and arg.mode == "out" else arg.mode
            info: Any = BufferStructInfo(values[-1].shape, arg.buffer.dtype, mode)  # type: ignore[union-attr]
            if not builtins.all(isinstance(size, int) for size in info.shape):
                values[-1] = view(arg.buffer, [math.prod(info.shape)])
                info = BufferStructInfo([prim_expr.Var("n")], info.dtype, mode)
        else:
            values.append(as_scalar(arg))
            info = PrimStructInfo(values[-1].dtype)
        params[f"arg{position}"] = info
    gives_value = kind not in ("", "void", "handle")
    if gives_value:
        values.append(result := alloc_buffer((), kind))
        params["result"] = BufferStructInfo((), kind, "out")
    kernel = external_kernel(name, params).with_attrs(
        {"tir.returns": "value" if gives_value else "nothing", "tir.symbol": name}
    )
    parser.add(s.Call(kernel, tuple(values)))
    return result[()] if gives_value else None


def view(source: object, shape: object, offset: PrimLike | None = None) -> Any:
    """Consecutive elements of a buffer under another shape, starting `offset` elements in."""
    base = as_instance(source, ScriptBuffer, "the source of a view")
    if isinstance(base, SubBuffer):
        raise located_error("the elements of a region are not consecutive, so it has no view")
    buffer = _buffer(shape, base.dtype, vdevice=base.vdevice)
    vars(buffer)["_root"] = vars(base).get("_root", base)
    start = None if offset is None else as_scalar(offset)
    KernelParser.current("T.view").add(s.View(buffer, base, start))
    return buffer


def decl_buffer(
    shape: object,
    dtype: DTypeLike = "float32",
    data: Any = None,
    elem_offset: PrimLike | None = None,
    **options: Any,
) -> Any:
    """A new buffer, or with `data` a view."""
    if data is None:
        return alloc_buffer(shape, dtype, **options)
    if as_dtype(dtype) != getattr(data, "dtype", None):
        raise located_error("a view has the dtype of its source")
    return view(data, shape, elem_offset)


def _range(kind: str) -> Callable[..., Loops]:
    def call(
        start: Any, stop: Any = None, *, annotations: _Annotations = None, init: Iterable[Any] = ()
    ) -> Loops:
        inits = tuple(as_list(init, "init"))
        if inits and kind not in ("serial", "unroll"):
            raise located_error(f"a {kind} loop cannot carry values")
        start, extent = (0, start) if stop is None else (start, stop - start)
        return Loops(kind, (start,), (extent,), inits, dict(annotations or {}))

    call.__name__ = call.__qualname__ = kind
    return call


serial = _range("serial")
#: These two promise that no iteration touches what another writes.
parallel, vectorized = _range("parallel"), _range("vectorized")
unroll = _range("unroll")


def thread_binding(
    start: Any, stop: Any = None, thread: str | None = None, *, annotations: _Annotations = None
) -> Loops:
    """A loop in order. Vulkan follows the binding if the iterations are evidently independent."""
    stop, thread = (None, stop) if isinstance(stop, str) else (stop, thread)
    marks = {"pragma_thread_binding": as_text(thread, "thread"), **(annotations or {})}
    return serial(start, stop, annotations=marks)


def grid(*extents: Any) -> Loops:
    """Nested loops in order. Around a `T.block`, they become its axes."""
    return Loops("serial", (0,) * len(extents), extents)


def spatial(*extents: Any, annotations: _Annotations = None) -> Loops:
    """Every point of a box, in any order: none may touch what another writes."""
    return Loops("spatial", (0,) * len(extents), extents, (), dict(annotations or {}))


def reduce(*extents: Any, init: Iterable[Any] = (), annotations: _Annotations = None) -> Loops:
    """A fold over a box. The loop names the indices and then the carried values."""
    inits = tuple(as_list(init, "init"))
    return Loops("reduce", (0,) * len(extents), extents, inits, dict(annotations or {}))


def repeat(*init: Any) -> Loops:
    """After `for`, a while loop that names what it carries. `T.condition` in its body tests."""
    return Loops("repeat", (), (), init)


def condition(value: PrimLike) -> PrimExpr:
    """Ends a `T.repeat` unless it holds."""
    return intrinsics.as_condition(as_scalar(value))


def yield_(*values: Any) -> Any:
    """Ends a loop's body or a branch. The names that it is assigned to outlive that."""
    return Yield(values)


def block(name: str = "", no_realize: builtins.bool = False) -> Frame:
    return Frame(as_text(name, "a block's name"))


def merge() -> MergeFrame:
    """In a `T.reduce`: names two states, and yields that of their terms together."""
    return MergeFrame()


def init() -> Frame:
    """The statements that run before the first step of the block's reduction."""
    return Frame(None)


def where(predicate: PrimLike) -> None:
    """The block runs only where this holds."""
    KernelParser.current("T.where").block("T.where").conditions.append(condition(predicate))


def block_attr(attrs: Mapping[str, Any]) -> None:
    parser = KernelParser.current("T.block_attr")
    given = dict(as_mapping(attrs, "attrs"))
    if parser.is_in_root():
        parser.set_attributes(given)
    else:
        parser.block("T.block_attr").attributes.update(parser.annotations(given))


class _Axis:
    """`T.axis`: names the values of a block's axes."""

    @staticmethod
    def spatial(dom: Any, binding: PrimLike, dtype: DTypeLike = "int64") -> PrimExpr:
        KernelParser.current("T.axis").block("T.axis")
        value = as_scalar(binding)
        vars(value)["_is_axis"] = True
        return value

    @staticmethod
    def reduce(dom: Any, binding: PrimLike, dtype: DTypeLike = "int64") -> PrimExpr:
        value = _Axis.spatial(dom, binding)
        if (loop := unordered_index_in(value)) is not None:
            raise located_error(
                f"'{loop}' is parallel or vectorized, so it cannot be a reduction axis"
            )
        first = dom[0] if isinstance(dom, tuple | list) else 0
        KernelParser.current("T.axis").block("T.axis").reduction_axes.append((value, first))
        return value

    @staticmethod
    def remap(kinds: str, bindings: Iterable[PrimLike], dtype: DTypeLike = "int64") -> Any:
        """One axis for each loop: `S` is spatial, and `R` a reduction."""
        loops = list(map(as_scalar, as_list(bindings, "the bindings")))
        if len(as_text(kinds, "kinds")) != len(loops) or set(kinds) - {"S", "R"}:
            raise located_error(
                f"T.axis.remap needs an S or an R for each of its {len(loops)} loops"
            )
        axes = [
            (_Axis.spatial if kind == "S" else _Axis.reduce)((start_of(loop), None), loop)
            for kind, loop in zip(kinds, loops, strict=True)
        ]
        return axes[0] if len(axes) == 1 else axes

    S, R, opaque, scan = spatial, reduce, spatial, spatial


axis = _Axis()
#: TVM's later names.
sblock, sblock_attr, sblock_alloc_buffer = block, block_attr, alloc_buffer

And, Or, Min, Max, fabs = all, any, min, max, abs


def broadcast(a: PrimLike, b: PrimLike) -> PrimExpr:
    """The size that two axes broadcast to."""
    return binary("broadcast", a, b)


def cast(value: PrimLike, dtype: DTypeLike) -> PrimExpr:
    return Cast(dtype, value)


def infinity(dtype: DTypeLike) -> PrimExpr:
    return prim_expr.const(float("inf"), dtype)


def index(value: PrimLike) -> PrimExpr:
    """An integer as MLIR's `index`, which loops count in."""
    return PrimExpr("as_index", "int64", (as_scalar(value),))


def from_index(value: PrimLike) -> PrimExpr:
    """An index as an `i64`."""
    return PrimExpr("as_word", "int64", (as_scalar(value),))


def evaluate(value: object) -> None:
    """Does nothing, since an expression has no effect."""


def Assert(condition: PrimLike, message: str) -> None:
    holds = intrinsics.as_condition(as_scalar(condition))
    KernelParser.current("T.Assert").add(s.Assert(holds, as_text(message, "a message")))


def _operand(value: object) -> s.Array | PrimExpr:
    if isinstance(value, PrimStructInfo) and value.value is not None:
        return PrimExpr("as_dim", "int64", (as_scalar(value.value),))
    return value if isinstance(value, s.Array) else as_scalar(value)


def op(
    name: str,
    *operands: object,
    attrs: _Annotations = None,
    types: Any = (),
    segments: Sequence[int] = (),
) -> Any:
    """Any op without regions. A type is a dtype, "index", a `T.Buffer` or the text of a type."""
    parser, results = KernelParser.current("T.op"), list[tuple[Any, str]]()
    values = tuple(map(_operand, operands))
    for kind in types if isinstance(types, list | tuple) else [types]:
        if isinstance(kind, ScriptBuffer):
            results.append((_buffer(kind.shape, kind.dtype, vdevice=kind.vdevice), ""))
            for source in (x for x in values if isinstance(x, s.Array)):
                vars(results[-1][0])["_root"] = vars(source).get("_root", source)
        else:
            dtype = "int64" if as_text(kind, "a type") == "index" else kind
            results.append((PrimExpr("scalar", dtype, value="value"), kind))
    attributes = to_attribute(parser.context, dict(attrs or {}))
    label, sizes = as_name(name, "an op's name"), as_ints(segments, "segments")
    parser.add(s.Operation(label, values, tuple(results), attributes, sizes))
    return results[0][0] if len(results) == 1 else tuple(result for result, _ in results)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _SCALAR_TYPES:
            return _SCALAR_TYPES[name]
        return spellings.find(__name__, name, f"T.{name} is not supported")


def __dir__() -> list[str]:
    return [*__all__, *DTYPES]
