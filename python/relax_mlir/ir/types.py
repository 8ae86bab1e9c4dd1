"""Struct info as MLIR types, and back."""

from collections.abc import Iterable

from _relax_mlir import native

from .device import DeviceList, VDevice, device_attribute
from .origin import located_error
from .prim_expr import Size, Var
from .sizes import Symbols
from .struct_info import (
    BufferStructInfo,
    FuncStructInfo,
    ObjectStructInfo,
    PrimStructInfo,
    ShapeStructInfo,
    StructInfo,
    TensorStructInfo,
    TupleStructInfo,
)


class Types:
    """Translates for one function, since that is the scope of a symbol's name."""

    def __init__(
        self,
        context: native.Context,
        devices: DeviceList | None = None,
        symbols: dict[str, Var] | None = None,
    ) -> None:
        self.context = context
        self.symbols = Symbols(context, symbols)
        self._devices = devices or DeviceList()
        self._elements: dict[str, native.Type] = {}
        self._infos: dict[tuple[int, str], StructInfo] = {}

    def element(self, dtype: str) -> native.Type:
        if dtype not in self._elements:
            self._elements[dtype] = self.context.element_type(dtype)
        return self._elements[dtype]

    def device(self, device: VDevice | None) -> native.Attribute | None:
        return device_attribute(self.context, self._devices.resolve(device)) if device else None

    def dims(self, sizes: Iterable[Size | None]) -> list[native.Attribute]:
        return [self.symbols.write(size) for size in sizes]

    def write(self, info: StructInfo) -> native.Type:
        match info:
            case TensorStructInfo():
                dims = self.dims(info.sizes()) if info.ndim >= 0 else None
                if not info.dtype:
                    return self.context.any_tensor_type(dims)
                element = self.element(info.dtype)
                return self.context.tensor_type(dims, element, self.device(info.vdevice))
            case BufferStructInfo():
                dims, element = self.dims(info.shape), self.element(info.dtype)
                return self.context.buffer_type(dims, element, self.device(info.vdevice))
            case ShapeStructInfo():
                return self.context.shape_type(self.dims(info.sizes()) if info.ndim >= 0 else None)
            case PrimStructInfo(value=None):
                return self.element(info.dtype)
            case PrimStructInfo():
                return self.context.dim_type(self.symbols.write(info.value))
            case TupleStructInfo():
                return self.context.tuple_type([self.write(item) for item in info.fields])
            case ObjectStructInfo():
                return self.context.object_type()
            case FuncStructInfo():
                own = Types(self.context, self._devices)
                params = [own.write(param) for param in info.params]
                return self.context.function_type(params, own.write(info.ret), info.purity)
        raise located_error(f"a value cannot have a {type(info).__name__}")

    def read(self, type_: native.Type, access: str = "inout") -> StructInfo:
        key = type_.id, access
        if key not in self._infos:
            self._infos[key] = self._read(type_, access)
        return self._infos[key]

    def read_signature(self, type_: native.Type) -> FuncStructInfo:
        _, params, modes, result, pure = type_.describe()
        return FuncStructInfo(map(self.read, params, modes), self.read(result), pure)

    def _read(self, type_: native.Type, access: str) -> StructInfo:
        match type_.describe():
            case "tensor", dims, dtype, device:
                return TensorStructInfo(self._read_dims(dims), dtype, device)
            case "buffer", dims, dtype, device:
                return BufferStructInfo(self._read_dims(dims) or (), dtype, access, device)
            case "shape", dims:
                return ShapeStructInfo(self._read_dims(dims))
            case "dim", [value]:
                return PrimStructInfo("int64", self.symbols.read(value))
            case "scalar", dtype:
                return PrimStructInfo(dtype)
            case "tuple", items:
                return TupleStructInfo(map(self.read, items))
            case ("object",):
                return ObjectStructInfo()
        return Types(self.context).read_signature(type_)

    def _read_dims(self, dims: list[native.Attribute] | None) -> list[Size | None] | None:
        return None if dims is None else [self.symbols.read(size) for size in dims]
