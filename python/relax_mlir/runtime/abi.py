"""The C types and functions of lib/Runtime, for ctypes."""

import ctypes
import functools
from ctypes import POINTER, c_bool, c_char, c_char_p, c_int, c_int32, c_int64, c_void_p
from typing import Any

import numpy as np

from ..errors import Error

ARRAY, SHAPE, SCALAR, TUPLE = range(4)

# In the order of `RxDType`.
DTYPE_NAMES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64"),
)
ELEMENT_BYTES = (1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8)


@functools.cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise Error("bfloat16 arrays need the ml_dtypes package") from None
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


class RxValue(ctypes.Structure):
    _fields_ = (
        ("kind", c_int32),
        ("dtype", c_int32),
        ("rank", c_int64),
        ("dims", POINTER(c_int64)),
        ("data", c_void_p),
    )


class RxCall(ctypes.Structure):
    _fields_ = (
        ("result", c_void_p),
        ("device_copies", c_int64),
        ("buffer_copies", c_int64),
        ("message", c_char * 4096),
    )


class RxError(ctypes.Structure):
    _fields_ = (("message", c_char * 4096),)

    def __str__(self) -> str:
        return str(self.message, errors="replace")


RxHost = ctypes.CFUNCTYPE(None, c_void_p, c_int64, c_void_p, POINTER(c_void_p))
RxPackedFunction = ctypes.CFUNCTYPE(c_int, c_void_p, c_int64, POINTER(RxValue))

_PROTOTYPES: dict[str, tuple[Any, list[Any]]] = {
    "rx_create": (c_void_p, [c_int64, c_void_p, c_int64, RxHost]),
    "rx_destroy": (None, [c_void_p]),
    "rx_set_loaded": (c_bool, [c_void_p, c_int64, POINTER(RxValue)]),
    "rx_get_loaded": (POINTER(RxValue), [c_void_p, c_int64]),
    "rx_checksum": (c_bool, [c_int, c_int64, c_void_p]),
    "rx_verify": (c_bool, [c_int, c_char_p, POINTER(RxError)]),
    "rx_cpu_has": (c_bool, [c_char_p, POINTER(RxError)]),
    "rx_invoke": (c_void_p, [c_void_p, c_void_p, POINTER(RxValue), c_void_p]),
    "rx_detach": (c_void_p, [c_void_p, c_void_p]),
    "rx_finish": (None, [c_void_p]),
    "rx_adopt": (c_void_p, [c_void_p, POINTER(RxValue)]),
}


def declare(library: ctypes.CDLL) -> None:
    for name, (result, arguments) in _PROTOTYPES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments


process = ctypes.CDLL(None)
process.free.argtypes = [c_void_p]
process.free.restype = None
process.dlclose.argtypes = [c_void_p]
