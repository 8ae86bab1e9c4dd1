"""The devices of this machine."""

import functools
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field

from _relax_mlir import native

from .errors import Error
from .ir.device import VDevice

__all__ = ["Device", "devices"]

#: In the order of their bits in lib/Runtime/Vulkan/Shader.h.
VULKAN_FEATURES = ("8-bit", "16-bit", "float64", "float16", "subgroups", "matrices")


@dataclass(frozen=True)
class Device:
    vdevice: VDevice
    name: str
    driver: str = ""
    #: Of a Vulkan device: the optional features that it has, and limits by their names in Vulkan.
    features: tuple[str, ...] = ()
    limits: Mapping[str, int] = field(default_factory=dict, hash=False)
    #: What keeps it from being used, if anything.
    lacks: str = ""
    #: Whether the driver computes on the CPU.
    is_software: bool = False

    def __str__(self) -> str:
        return str(self.vdevice)


@functools.cache
def _vulkan_devices() -> tuple[Device, ...]:
    return tuple(
        Device(
            VDevice("vulkan", index),
            name,
            driver,
            tuple(feature for bit, feature in enumerate(VULKAN_FEATURES) if bits >> bit & 1),
            limits,
            lacks,
            is_software,
        )
        for index, (name, driver, bits, limits, lacks, is_software) in enumerate(
            native.vulkan_devices()
        )
    )


def vulkan_device(index: int) -> Device:
    try:
        present = _vulkan_devices()
    except Error as error:
        raise Error(f"cannot use vulkan:{index}: {error}") from None
    if index >= len(present):
        raise Error(f"there is no device vulkan:{index}; this machine has {len(present)}")
    if present[index].lacks:
        raise Error(f"cannot use vulkan:{index}: it lacks {present[index].lacks}")
    return present[index]


def devices() -> list[Device]:
    """The CPU, and then each Vulkan device: discrete GPUs first, and the unusable last."""
    cpu = Device(VDevice("cpu"), platform.machine())
    try:
        return [cpu, *_vulkan_devices()]
    except Error:
        return [cpu]
