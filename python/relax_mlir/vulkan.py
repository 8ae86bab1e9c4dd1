"""Keeping arrays on a Vulkan device, and looking at what a model does there."""

from __future__ import annotations

import base64
import contextlib
import ctypes
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .errors import Error
from .runtime.executable import Executable, Function
from .runtime.instance import Instance
from .runtime.signature import ValueType
from .runtime.values import Encoder, KeptResult, OffHostArray

__all__ = ["DeviceArray", "Shader", "Traffic", "call", "last_call", "resident", "shaders"]


class Shader(NamedTuple):
    kernel: str
    schedule: str
    """"points", "reduction", "rows", "tiles", "matrices", "attention", "bound" or "serial"."""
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
    """The traffic of this thread's latest call, or of a `DeviceArray.numpy()` since."""
    counts = (ctypes.c_int64 * len(Traffic._fields))()
    if executable._instance and executable._artifact.interface.get("vulkan_device") is not None:
        executable._instance._library.rx_vulkan_counts(counts)
    return Traffic(*counts)


class _Device(NamedTuple):
    """The device that one executable has opened. It knows an array by its memory on the host."""

    instance: Instance
    number: int

    def _invoke(self, symbol: str, memory: NDArray[Any]) -> None:
        encoder, data = Encoder(), memory.reshape(-1).view("uint8")
        arguments = [
            encoder.encode(self.number, ValueType("scalar", "int64"), "the device"),
            encoder.encode(data, ValueType("tensor", "uint8"), "the array"),
        ]
        self.instance.invoke(self.instance.address_of(symbol), encoder.tuple_of(arguments))

    def keep(self, memory: NDArray[Any]) -> None:
        self._invoke("rx_vulkan_keep", memory)

    def fetch(self, memory: NDArray[Any]) -> None:
        self._invoke("rx_vulkan_fetch", memory)

    def forget(self, memory: NDArray[Any]) -> None:
        addresses = map(ctypes.c_void_p, (self.instance._handle, memory.ctypes.data))
        self.instance._library.rx_vulkan_forget(*addresses)

    def leave_results(self, wanted: bool) -> None:
        self.instance._library.rx_vulkan_leave_results(ctypes.c_int64(wanted))


def _device_of(model: object, purpose: str) -> _Device:
    if isinstance(model, Executable | Function):
        if isinstance(model, Executable):
            instance = model._instance
        else:
            instance = model._code[0] if model._code else None
        number = model._artifact.interface.get("vulkan_device")
        if instance and number is not None:
            return _Device(instance, number)
    raise Error(f"only a compiled model that runs on Vulkan can {purpose}")


@contextlib.contextmanager
def resident(executable: Executable, array: NDArray[Any]) -> Iterator[None]:
    """Inside, `array` stays on the device between this executable's calls.

    Use it only as their argument until then: what they write to it comes back at the end.
    """
    device = _device_of(executable, "have resident arrays")
    if not isinstance(array, np.ndarray) or not (array.flags.c_contiguous and array.flags.aligned):
        raise Error("a resident array must be a C-contiguous and aligned NumPy array")
    if not array.size:
        yield
        return
    device.keep(array)
    try:
        yield
    finally:
        try:
            device.fetch(array)
        finally:
            device.forget(array)


class DeviceArray(OffHostArray):
    """An array that stays on the device between the calls that `call` makes of one executable.

    It starts as a copy of `array`, and is uploaded when a kernel first needs it.
    """

    def __init__(self, array: ArrayLike) -> None:
        memory = np.array(array, order="C")
        self._hold(memory.astype(memory.dtype.newbyteorder("="), copy=False), None)

    @classmethod
    def _of(cls, memory: NDArray[Any], device: _Device | None) -> DeviceArray:
        array = cls.__new__(cls)
        array._hold(memory, device)
        return array

    def _hold(self, memory: NDArray[Any], device: _Device | None) -> None:
        self.shape: tuple[int, ...] = memory.shape
        self.dtype: np.dtype[Any] = memory.dtype
        self._lock = threading.RLock()
        self._memory, self._device = memory, device
        if device:
            self._forget_later(device)

    def _forget_later(self, device: _Device) -> None:
        self._forget = weakref.finalize(self, device.forget, self._memory)
        self._forget.atexit = False

    def _move_to(self, device: _Device | None) -> NDArray[Any]:
        """With the lock held. Gives the memory that stands for the array there."""
        if self._device and self._device != device:
            self._memory, self._device = self.numpy(), None
            self._forget()
        if device and not self._device and self._memory.size:
            device.keep(self._memory)
            self._device = device
            self._forget_later(device)
        return self._memory

    def _on_host(self, written: bool) -> NDArray[Any]:
        with self._lock:
            return self._move_to(None) if written else self.numpy()

    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
        with self._lock:
            if self._device:
                self._device.fetch(self._memory)
            return self._memory.copy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a DeviceArray cannot be read without a copy")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceArray, (self.numpy(),)

    def __repr__(self) -> str:
        return f"<DeviceArray {self.dtype}{list(self.shape)}>"


def _map_arrays(value: Any, convert: Callable[[Any], Any]) -> Any:
    if type(value) in (tuple, list):
        return tuple(_map_arrays(item, convert) for item in value)
    return convert(value) if isinstance(value, DeviceArray | KeptResult | np.ndarray) else value


def call(function: Executable | Function, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a model, and gives its tensors as `DeviceArray`s, without downloading them.

    Arguments that are `DeviceArray`s are used, and written, where they are. Calls that share one
    take turns.
    """
    device = _device_of(function, "leave its results on the device")
    given: list[Any] = []
    _map_arrays((args, [*kwargs.values()]), given.append)
    arrays = {id(array): array for array in given if isinstance(array, DeviceArray)}

    def lend(array: Any) -> Any:
        return array._move_to(device) if isinstance(array, DeviceArray) else array

    def wrap(array: Any) -> DeviceArray:
        if isinstance(array, KeptResult):
            return DeviceArray._of(array.memory, device)
        return DeviceArray._of(array, None)

    with contextlib.ExitStack() as stack:
        for key in sorted(arrays):
            stack.enter_context(arrays[key]._lock)
        args = _map_arrays(args, lend)
        kwargs = {name: _map_arrays(value, lend) for name, value in kwargs.items()}
        stack.callback(device.leave_results, False)
        device.leave_results(True)
        return _map_arrays(function(*args, **kwargs), wrap)
