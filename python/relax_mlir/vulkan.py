"""Keeping arrays on a Vulkan device, and looking at what a model does there."""

import base64
import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import Error
from .runtime.executable import Executable
from .runtime.signature import ValueType
from .runtime.values import Encoder

__all__ = ["Shader", "Traffic", "last_call", "resident", "shaders"]


class Shader(NamedTuple):
    kernel: str
    schedule: str
    """One of "points", "reduction", "tiles" and "serial"."""
    spirv: bytes


class Traffic(NamedTuple):
    """What one call asked of the device. Uploads leave out weights and constants."""

    dispatches: int
    barriers: int
    submissions: int
    uploads: int
    uploaded_bytes: int
    downloads: int
    downloaded_bytes: int
    weight_bytes: int


def shaders(executable: Executable) -> list[Shader]:
    return [
        Shader(kernel, schedule, base64.b64decode(code))
        for kernel, schedule, code in executable._artifact.interface.get("shaders", ())
    ]


def last_call(executable: Executable) -> Traffic:
    """The traffic of this thread's latest call."""
    counts = (ctypes.c_int64 * len(Traffic._fields))()
    if executable._instance:
        executable._instance._library.rx_vulkan_counts(counts)
    return Traffic(*counts)


@contextlib.contextmanager
def resident(executable: Executable, array: NDArray[Any]) -> Iterator[None]:
    """Inside, `array` stays on the device between this executable's calls.

    Use it only as their argument until then: what they write to it comes back at the end.
    """
    instance, index = executable._instance, executable._artifact.interface.get("vulkan_device")
    if not instance or index is None:
        raise Error("only a model that runs on Vulkan can have resident arrays")
    if not isinstance(array, np.ndarray) or not (array.flags.c_contiguous and array.flags.aligned):
        raise Error("a resident array must be a C-contiguous and aligned NumPy array")
    encoder = Encoder()
    arguments = encoder.tuple_of(
        [
            encoder.encode(index, ValueType("scalar", "int64"), "the device"),
            encoder.encode(
                array.reshape(-1).view("uint8"), ValueType("tensor", "uint8"), "the array"
            ),
        ]
    )
    if not array.size:
        yield
        return
    instance.invoke(instance.address_of("rx_vulkan_keep"), arguments)
    try:
        yield
    finally:
        instance.invoke(instance.address_of("rx_vulkan_give_back"), arguments)
