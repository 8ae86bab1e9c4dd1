"""What is known of a value before it is computed. Immutable, and part of no module."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from _relax_mlir import native

from .arguments import DTypeLike, as_dtype, as_instance, as_int, as_list
from .device import DeviceLike, VDevice, as_device
from .origin import located_error
from .prim_expr import PrimExpr, Size, Var, as_size, substitute, variables_in
from .sizes import simplify

ACCESS_MODES = ("read", "out", "inout")
#: The ways to say that a dtype is not known.
UNKNOWN_DTYPES = ("", "any", "void")
_MAX_TUPLE_DEPTH, _MAX_TUPLE_PARTS = 32, 65536

type ShapeLike = Iterable[Size | None]


class Items(tuple[Any, ...]):
    """A tuple that also equals a list of the same items."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(tuple(self))


class Shape(Items):
    """Sizes, each an int, an expression, or None if unknown."""

    __slots__ = ()

    @property
    def values(self) -> Shape:
        return self

    def __repr__(self) -> str:
        return f"[{', '.join('?' if size is None else str(size) for size in self)}]"


def as_shape(
    sizes: object, what: str = "a shape", *, known: bool = True, signed: bool = False
) -> Shape:
    items = as_list(sizes, what)
    if len(items) > native.MAX_RANK:
        raise located_error(f"{what} has {len(items)} axes; the limit is {native.MAX_RANK}")
    shape = Shape(
        None if size is None and not known else simplify(as_size(size, f"a size in {what}"))
        for size in items
    )
    if not signed and any(isinstance(size, int) and size < 0 for size in shape):
        raise located_error(f"{what} has a negative size: {shape}")
    return shape


def is_unknown_dtype(dtype: object) -> bool:
    return dtype is None or (isinstance(dtype, str) and dtype in UNKNOWN_DTYPES)


def as_access(access: object) -> str:
    if not isinstance(access, str) or access not in ACCESS_MODES:
        raise located_error(f"access must be 'read', 'out' or 'inout', not {access!r}")
    return access


def _shape_and_rank(
    sizes: ShapeLike | None, ndim: int, *, signed: bool = False
) -> tuple[Shape | None, int]:
    if not -1 <= as_int(ndim, "ndim") <= native.MAX_RANK:
        raise located_error(f"ndim is {ndim}; it must be -1, for unknown, to {native.MAX_RANK}")
    if isinstance(info := getattr(sizes, "struct_info", None), ShapeStructInfo):
        if info.values is None and ndim in (-1, info.ndim):
            return _shape_and_rank(None, info.ndim)
        sizes = info.sizes() if info.ndim >= 0 else None
    if sizes is None:
        return (Shape() if ndim == 0 else None), int(ndim)
    shape = as_shape(sizes, known=False, signed=signed)
    if ndim not in (-1, len(shape)):
        raise located_error(f"ndim is {ndim}, but the shape {shape} has {len(shape)} axes")
    return (None if shape and all(size is None for size in shape) else shape), len(shape)


class StructInfo:
    """The base of all struct info."""

    _depth, _parts = 0, 1

    def sizes(self) -> tuple[Size | None, ...]:
        """Every size that it holds, in order."""
        return ()

    def map_sizes(self, change: Callable[[Size], Size | None]) -> StructInfo:
        """With each known size replaced. None makes one unknown."""
        sizes = [None if size is None else change(size) for size in self.sizes()]
        match self:
            case TupleStructInfo(fields=fields):
                return TupleStructInfo(field.map_sizes(change) for field in fields)
            case TensorStructInfo(dtype=dtype, vdevice=device) if sizes:
                return TensorStructInfo(sizes, dtype, device)
            case ShapeStructInfo() if sizes:
                return ShapeStructInfo(sizes)
            case PrimStructInfo() if sizes:
                return PrimStructInfo("int64", sizes[0])
        return self

    def is_base_of(self, derived: StructInfo) -> bool:
        """Whether every value that `derived` describes is one that this does."""
        return join(self, as_struct_info(derived)) == self

    def same_as(self, other: object) -> bool:
        return self is other


@dataclass(frozen=True)
class ObjectStructInfo(StructInfo):
    """Any value but a buffer, or something that only registered functions understand."""


@dataclass(frozen=True, init=False)
class TensorStructInfo(StructInfo):
    """`shape` is None where no size is known, `ndim` -1 where the rank is not, and `dtype` empty.

    A value that is a shape may stand for the shape, and gives what is known of it.
    """

    shape: Shape | None
    dtype: str
    vdevice: VDevice | None
    ndim: int

    def __init__(
        self,
        shape: ShapeLike | None = None,
        dtype: DTypeLike = "float32",
        vdevice: DeviceLike | None = None,
        ndim: int = -1,
    ) -> None:
        sizes, ndim = _shape_and_rank(shape, ndim)
        device = None if vdevice is None else as_device(vdevice)
        name = "" if is_unknown_dtype(dtype) else as_dtype(dtype)
        vars(self).update(shape=sizes, dtype=name, vdevice=device, ndim=ndim)

    def sizes(self) -> tuple[Size | None, ...]:
        return self.shape or (None,) * self.ndim


@dataclass(frozen=True, init=False)
class BufferStructInfo(StructInfo):
    """Mutable memory. As a parameter, it is the caller's, and `access` says what is done to it."""

    shape: Shape
    dtype: str
    access: str
    vdevice: VDevice | None

    def __init__(
        self,
        shape: ShapeLike,
        dtype: DTypeLike = "float32",
        access: str = "inout",
        vdevice: DeviceLike | None = None,
    ) -> None:
        vars(self).update(
            shape=as_shape(shape, "a buffer's shape"),
            dtype=as_dtype(dtype),
            access=as_access(access),
            vdevice=None if vdevice is None else as_device(vdevice),
        )

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def sizes(self) -> tuple[Size | None, ...]:
        return self.shape


@dataclass(frozen=True, init=False)
class ShapeStructInfo(StructInfo):
    """A list of integers on the host."""

    values: Shape | None
    ndim: int

    def __init__(self, values: ShapeLike | None = None, ndim: int = -1) -> None:
        sizes, ndim = _shape_and_rank(values, ndim, signed=True)
        vars(self).update(values=sizes, ndim=ndim)

    def sizes(self) -> tuple[Size | None, ...]:
        return self.values or (None,) * self.ndim


@dataclass(frozen=True, init=False)
class PrimStructInfo(StructInfo):
    """A scalar. An int64 may have a symbolic `value`."""

    dtype: str
    value: Size | None

    def __init__(self, dtype: DTypeLike | Size | None = None, value: Size | None = None) -> None:
        if isinstance(dtype, int | PrimExpr):
            dtype, value = None, dtype
        name = "int64" if dtype is None and value is not None else as_dtype(dtype)
        if value is not None and name != "int64":
            raise located_error(f"only an int64 scalar can have a symbolic value, not a {name}")
        vars(self).update(dtype=name, value=None if value is None else simplify(value))

    def sizes(self) -> tuple[Size | None, ...]:
        return () if self.value is None else (self.value,)


@dataclass(frozen=True, init=False)
class TupleStructInfo(StructInfo):
    fields: tuple[StructInfo, ...]

    def __init__(self, fields: Iterable[StructInfo]) -> None:
        items = tuple(as_struct_info(item) for item in as_list(fields, "a tuple's fields"))
        if any(isinstance(item, BufferStructInfo) for item in items):
            raise located_error("a tuple cannot hold a buffer")
        depth = 1 + max((item._depth for item in items), default=0)
        parts = 1 + sum(item._parts for item in items)
        if depth > _MAX_TUPLE_DEPTH or parts > _MAX_TUPLE_PARTS:
            raise located_error(
                f"the tuple is too large: the limits are {_MAX_TUPLE_PARTS} parts "
                f"and {_MAX_TUPLE_DEPTH} levels"
            )
        vars(self).update(fields=items, _depth=depth, _parts=parts)

    def sizes(self) -> tuple[Size | None, ...]:
        return tuple(size for item in self.fields for size in item.sizes())


@dataclass(frozen=True, init=False)
class FuncStructInfo(StructInfo):
    """A signature. A kernel's lists all its parameters, returns an empty tuple and is impure."""

    params: tuple[StructInfo, ...]
    ret: StructInfo
    purity: bool

    def __init__(self, params: Iterable[StructInfo], ret: StructInfo, purity: bool = True) -> None:
        items = tuple(as_struct_info(item) for item in as_list(params, "params"))
        vars(self).update(params=items, ret=as_struct_info(ret), purity=bool(purity))

    @staticmethod
    def opaque_func(*, ret: StructInfo | None = None, purity: bool = False) -> ObjectStructInfo:
        """A function of which the parameters are not known is just an object."""
        return ObjectStructInfo()

    @property
    def access(self) -> tuple[str, ...]:
        """`read`, `out` or `inout` for each parameter."""
        return Items(map(access_of, self.params))


def as_struct_info(info: object) -> StructInfo:
    """`R.Tensor` stands for `R.Tensor()`, and so on."""
    if callable(info) and getattr(info, "__name__", "") in _CONSTRUCTORS:
        info = info()
    return as_instance(info, StructInfo, "struct info")


_CONSTRUCTORS = ("Tensor", "Shape", "Tuple", "Callable", "ObjectStructInfo")


def join(a: StructInfo, b: StructInfo) -> StructInfo:
    """The most that holds of the values of both."""

    def common(x: Any, y: Any, otherwise: Any = None) -> Any:
        return x if x is not None and y is not None and x == y else otherwise

    sizes = None
    if getattr(a, "ndim", -1) == getattr(b, "ndim", -2) >= 0:
        sizes = list(map(common, a.sizes(), b.sizes()))
    match a, b:
        case TensorStructInfo(), TensorStructInfo():
            return TensorStructInfo(sizes, common(a.dtype, b.dtype), common(a.vdevice, b.vdevice))
        case ShapeStructInfo(), ShapeStructInfo():
            return ShapeStructInfo(sizes)
        case PrimStructInfo(), PrimStructInfo() if a.dtype == b.dtype:
            return PrimStructInfo(a.dtype, common(a.value, b.value))
        case TupleStructInfo(), TupleStructInfo() if len(a.fields) == len(b.fields):
            return TupleStructInfo(map(join, a.fields, b.fields))
        case FuncStructInfo(), FuncStructInfo() if a.params == b.params:
            return FuncStructInfo(a.params, join(a.ret, b.ret), a.purity and b.purity)
    return a if a == b else ObjectStructInfo()


def with_kind_of(info: StructInfo, other: StructInfo) -> StructInfo:
    """`info`, but as `other` is wherever one is an object, a function or of unknown dtype.

    Only a `dynamic_cast` changes that much. The sizes stay as far as `info` has any.
    """
    match info, other:
        case TupleStructInfo(), TupleStructInfo() if len(info.fields) == len(other.fields):
            return TupleStructInfo(map(with_kind_of, info.fields, other.fields))
        case TensorStructInfo(), TensorStructInfo() if bool(info.dtype) != bool(other.dtype):
            return TensorStructInfo(info.shape, other.dtype, None, info.ndim)
        case (
            (ObjectStructInfo(), _) | (_, ObjectStructInfo()) | (FuncStructInfo(), FuncStructInfo())
        ):
            return other.map_sizes(lambda _: None)
    return info


def result_of_call(function: FuncStructInfo, arguments: Iterable[StructInfo]) -> StructInfo:
    """The result, in the caller's symbols. A size that the arguments do not show is unknown."""
    values: dict[Var, Size] = {}
    for formal, actual in zip(function.params, arguments, strict=False):
        if len(formal.sizes()) == len(actual.sizes()):
            for symbol, size in zip(formal.sizes(), actual.sizes(), strict=True):
                if isinstance(symbol, Var) and size is not None:
                    values.setdefault(symbol, size)
    return function.ret.map_sizes(
        lambda size: substitute(size, values) if values.keys() >= {*variables_in(size)} else None
    )


def access_of(info: StructInfo) -> str:
    return info.access if isinstance(info, BufferStructInfo) else "read"
