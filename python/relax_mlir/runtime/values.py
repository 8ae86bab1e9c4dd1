"""Python values to the runtime's `RxValue`s, and back."""

import abc
import ctypes
import numbers
import operator
import os
import threading
from collections.abc import Callable, Sequence
from ctypes import c_int64, c_void_p
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import Error
from . import abi
from .abi import RxValue
from .signature import ValueType
from .tensors import view_of

_CODES = {name: code for code, name in enumerate(abi.DTYPE_NAMES)}
# Copying a smaller result costs less than allocating its memory again in the next call.
_SMALLEST_DETACHED = 1 << 17
# `RX_KEPT_ARRAY` of lib/Runtime/Vulkan.
_KEPT_ARRAY = 256
_DEEPEST_TUPLE = 30


class OffHostArray(abc.ABC):
    """An array whose elements may be elsewhere."""

    @abc.abstractmethod
    def _on_host(self, written: bool) -> NDArray[Any]: ...


class KeptResult(NamedTuple):
    """A result that stayed on the device, by its memory on the host, which is stale."""

    memory: NDArray[Any]


def _kind_of(value: object) -> str:
    return "None" if value is None else type(value).__name__


def _as_ndarray(value: object, what: str) -> NDArray[Any]:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if not hasattr(value, "__dlpack__"):
        raise Error(f"{what}: expected a NumPy or DLPack array, got {_kind_of(value)}")
    try:
        return view_of(value)
    except Exception as error:
        raise Error(f"{what}: cannot read this {_kind_of(value)} by DLPack: {error}") from error


def _as_scalar(value: Any, dtype: str, what: str) -> NDArray[Any]:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, np.generic):
        value = value.item()
    kind = bool if dtype == "bool" else numbers.Real if "float" in dtype else numbers.Integral
    if not isinstance(value, kind):
        raise Error(f"{what}: expected a scalar of dtype {dtype}, got {_kind_of(value)}")
    try:
        return np.array(value, abi.numpy_dtype(dtype))
    except (OverflowError, TypeError):
        raise Error(f"{what}: the value does not fit in {dtype}") from None


class ShapeTuple(tuple[int, ...]):
    """A shape. Where an object is wanted, it tells one from a tuple of numbers."""

    __slots__ = ()


class _Handles(threading.local):
    """Python's own objects pass through compiled code as random numbers, during one call."""

    def __init__(self) -> None:
        self.objects: dict[int, object] = {}
        #: How many registered functions are running, each of which may make calls of its own.
        self.depth = 0

    def lend(self, value: object) -> int:
        self.objects[handle := int.from_bytes(os.urandom(8))] = value
        return handle

    def end_call(self) -> None:
        if not self.depth:
            self.objects.clear()


handles = _Handles()


class Encoder:
    """Makes `RxValue`s, which are valid for as long as it lives."""

    def __init__(self) -> None:
        self._alive: list[object] = []

    def encode(self, value: Any, formal: ValueType, what: str, written: bool = False) -> RxValue:
        if formal.kind == "object":
            return self._encode_object(value, what)
        if formal.kind == "tensor" and formal.dtype is None:
            value = value._on_host(False) if isinstance(value, OffHostArray) else value
            if (dtype_name := _as_ndarray(value, what).dtype.name) not in _CODES:
                raise Error(f"{what}: {dtype_name} is not a dtype of tensors")
            formal = ValueType("tensor", dtype_name)
        if formal.dtype is None:
            return self._encode_sequence(value, formal, what)
        code = _CODES[formal.dtype]
        if formal.kind == "scalar":
            scalar = _as_scalar(value, formal.dtype, what)
            self._alive.append(scalar)
            return RxValue(abi.SCALAR, code, 0, None, scalar.ctypes.data)

        if type(value) is not np.ndarray and isinstance(value, OffHostArray):
            value = value._on_host(written)
        array = value if type(value) is np.ndarray else _as_ndarray(value, what)
        dtype, flags = abi.numpy_dtype(formal.dtype), array.flags
        if array.dtype != dtype and array.dtype.name != formal.dtype:
            raise Error(f"{what}: expected dtype {formal.dtype}, got {array.dtype}")
        if written and (not flags.writeable or isinstance(value, np.generic)):
            raise Error(f"{what} is written, but the array is read-only")
        if not (flags.c_contiguous and flags.aligned and array.dtype.isnative):
            if written:
                raise Error(f"{what} is written in place, so it must be C-contiguous and aligned")
            try:
                array = np.array(array, dtype, order="C")
            except MemoryError:
                raise Error(f"{what}: not enough memory for a contiguous copy") from None
        self._alive.append(array)
        rank = array.ndim
        return RxValue(abi.ARRAY, code, rank, (c_int64 * rank)(*array.shape), array.ctypes.data)

    def _encode_object(self, value: Any, what: str, depth: int = 0) -> RxValue:
        if isinstance(value, ShapeTuple):
            return self._encode_sequence(value, ValueType("shape"), what)
        if type(value) is tuple and depth < _DEEPEST_TUPLE:
            return self.tuple_of([self._encode_object(item, what, depth + 1) for item in value])
        if isinstance(value, np.ndarray | OffHostArray) or hasattr(value, "__dlpack__"):
            return self.encode(value, ValueType("tensor"), what)
        if isinstance(value, np.generic) and value.dtype.name in _CODES:
            return self.encode(value, ValueType("scalar", value.dtype.name), what)
        if type(value) in (bool, float) or (type(value) is int and abs(value) < 2**63):
            return self.encode(value, ValueType("scalar", np.array(value).dtype.name), what)
        return self.encode(handles.lend(value), ValueType("scalar", "uint64"), what)

    def _encode_sequence(self, value: Any, formal: ValueType, what: str) -> RxValue:
        if formal.kind == "shape":
            try:
                entries = np.array([operator.index(entry) for entry in value], np.int64).tolist()
            except (TypeError, OverflowError):
                raise Error(f"{what}: expected a shape, a sequence of 64-bit integers") from None
            dims = (c_int64 * len(entries))(*entries)
            return RxValue(abi.SHAPE, _CODES["int64"], len(entries), dims, None)
        if not isinstance(value, tuple | list):
            raise Error(f"{what}: expected a tuple, got {_kind_of(value)}")
        if len(value) != len(formal.items):
            raise Error(f"{what}: expected {len(formal.items)} items, got {len(value)}")
        pairs = enumerate(zip(value, formal.items, strict=True))
        return self.tuple_of([self.encode(v, t, f"item {i} of {what}") for i, (v, t) in pairs])

    def tuple_of(self, items: Sequence[RxValue]) -> RxValue:
        pointers = (c_void_p * len(items))(*map(ctypes.addressof, items))
        self._alive += items, pointers
        return RxValue(abi.TUPLE, 0, len(items), None, ctypes.addressof(pointers))


class _DetachedMemory:
    """The base of a result whose memory the runtime has given up."""

    def __init__(self, block: int, data: int, size: int) -> None:
        self._block, self._free = block, abi.process.free
        self.__array_interface__ = {"data": (data, False), "shape": (size,), "typestr": "|u1"}

    def __del__(self) -> None:
        self._free(self._block)


def item_addresses(value: RxValue) -> list[int]:
    return list((c_void_p * value.rank).from_address(value.data))


def decode(address: int, detach: Callable[[int], int | None] | None = None) -> Any:
    """A Python value that shares no memory with the runtime. `detach` may spare a copy."""
    value = RxValue.from_address(address)
    if value.kind == abi.TUPLE:
        return tuple(decode(item, detach) for item in item_addresses(value))
    shape = tuple(value.dims[: value.rank])
    if value.kind == abi.SHAPE:
        return ShapeTuple(shape)
    dtype = abi.numpy_dtype(abi.DTYPE_NAMES[value.dtype])
    size = dtype.itemsize
    for length in shape:
        size *= length
    if value.kind == _KEPT_ARRAY:
        memory = (ctypes.c_char * size).from_address(value.data)
        return KeptResult(np.frombuffer(memory, dtype).reshape(shape))
    if detach and size >= _SMALLEST_DETACHED and (block := detach(address)):
        return np.asarray(_DetachedMemory(block, value.data, size)).view(dtype).reshape(shape)
    array = np.empty(shape, dtype)
    if size:
        ctypes.memmove(array.ctypes.data, value.data, size)
    if value.kind != abi.SCALAR:
        return array
    return handles.objects.get(array.item(), array.item()) if dtype == np.uint64 else array.item()
