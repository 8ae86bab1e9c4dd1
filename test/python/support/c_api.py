"""relax_model.h for ctypes, with NumPy's DLPack as the other side of each exchange."""

import ctypes
import json
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p

import numpy as np

_python = ctypes.PyDLL(None)
_python.PyCapsule_GetPointer.restype = c_void_p
_python.PyCapsule_GetPointer.argtypes = [ctypes.py_object, c_char_p]
_python.PyCapsule_New.restype = ctypes.py_object
_python.PyCapsule_New.argtypes = [c_void_p, c_char_p, c_void_p]
_CAPSULE_NAME = b"dltensor_versioned"
#: Where a `DLManagedTensorVersioned` has its `DLTensor`, and how long that is.
_TENSOR_OFFSET, _TENSOR_BYTES = 32, 48


class Refused(Exception):
    pass


class _Result:
    def __init__(self, address):
        self._address = address

    def __dlpack__(self, **_):
        return _python.PyCapsule_New(self._address, _CAPSULE_NAME, None)


class Model:
    """The library stays loaded, as results need."""

    def __init__(self, path, threads=1, version=1):
        self.library = library = ctypes.CDLL(str(path))
        library.rx_model_open.restype = c_void_p
        library.rx_model_cpu.restype = library.rx_model_functions.restype = c_char_p
        library.rx_model_call.argtypes = [
            *(c_void_p, c_char_p, c_char_p, c_size_t, c_void_p, POINTER(c_size_t), c_char_p)
        ]
        error = ctypes.create_string_buffer(4096)
        self.handle = c_void_p(library.rx_model_open(c_int(version), c_int(threads), error))
        if not self.handle:
            raise Refused(error.value.decode())
        self.cpu = library.rx_model_cpu(self.handle).decode()
        self.functions = json.loads(library.rx_model_functions(self.handle))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.library.rx_model_close(self.handle)

    def __call__(self, *arrays, function="main", room=8):
        capsules = [array.__dlpack__(max_version=(1, 0)) for array in arrays]
        addresses = [_python.PyCapsule_GetPointer(each, _CAPSULE_NAME) for each in capsules]
        tensors = b"".join(ctypes.string_at(at + _TENSOR_OFFSET, _TENSOR_BYTES) for at in addresses)
        results, count = (c_void_p * room)(), c_size_t(room)
        error = ctypes.create_string_buffer(4096)
        if self.library.rx_model_call(
            self.handle, function.encode(), tensors, len(arrays), results, byref(count), error
        ):
            raise Refused(error.value.decode())
        return [np.from_dlpack(_Result(address)) for address in results[: count.value]]
