"""TVM's arrays and devices, for programs that were written against them. NumPy's serve as well."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .ir.arguments import DTypeLike, as_dtype
from .ir.device import VDevice
from .runtime.tensors import NDArray, readable, view_of
from .vulkan import DeviceArray

__all__ = ["NDArray", "array", "cpu", "cuda", "device", "empty", "from_dlpack"]


def _is_vulkan(device: object) -> bool:
    return isinstance(device, VDevice) and device.kind == "vulkan"


def array(arr: ArrayLike, device: object = None) -> Any:
    """A copy: a `DeviceArray` for a Vulkan device, and otherwise an `NDArray`."""
    arr = readable(arr)
    return DeviceArray(arr) if _is_vulkan(device) else np.array(arr, order="C").view(NDArray)


def empty(shape: Any, dtype: DTypeLike = "float32", device: object = None) -> Any:
    zeros = np.zeros(shape, as_dtype(dtype))
    return DeviceArray(zeros) if _is_vulkan(device) else zeros.view(NDArray)


def from_dlpack(dltensor: Any) -> NDArray:
    return view_of(dltensor).view(NDArray)


def device(dev_type: str, dev_id: int = 0) -> VDevice:
    return VDevice(
        dev_type.split()[0] if isinstance(dev_type, str) and dev_type.strip() else dev_type, dev_id
    )


def cpu(dev_id: int = 0) -> VDevice:
    return VDevice("cpu", dev_id)


def cuda(dev_id: int = 0) -> VDevice:
    return VDevice("cuda", dev_id)
