"""Virtual devices, and the list of them that a module keeps."""

import copy
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from _relax_mlir import native

from .arguments import as_attribute, as_int, as_mapping, as_name, kind_of
from .origin import located_error

DEVICES_ATTRIBUTE = "relax.vdevices"

_SHORT_NAME = re.compile(r"([A-Za-z_]\w*)(?::(\d{1,9})(?::(.+))?)?", re.ASCII)
_TVM_KINDS = {"llvm": "cpu"}


@dataclass(frozen=True, init=False, repr=False)
class VDevice:
    """A kind of target, an index among the devices of that kind, a memory scope and options.

    `VDevice("cuda", 1)` and `VDevice("cuda:1")` are the same device. The kind may be a target,
    whose options become the device's: `VDevice("cuda -arch=sm_80")`.
    """

    kind: str
    index: int
    memory_scope: str
    _options: str

    def __init__(
        self,
        target: Any,
        vdevice_id: int = 0,
        memory_scope: str = "global",
        options: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(target, Mapping):
            target, options = (
                target.get("kind"),
                {k: v for k, v in target.items() if k != "kind"} | dict(options or {}),
            )
        elif hasattr(target, "options"):
            target, options = target.kind, {**target.options, **(options or {})}
        elif isinstance(target, str) and re.fullmatch(r"\w+( +-[\w-]+=\S+)+", target):
            target, *written = target.split()
            options = dict(option[1:].split("=", 1) for option in written) | dict(options or {})
        name = _SHORT_NAME.fullmatch(as_name(target, "a device's kind"))
        index = as_int(vdevice_id, "a device's index")
        if not name or index < 0:
            shown = f"{target}:{index}" if name else target
            raise located_error(f"'{shown}' is not a device; write one like 'cpu' or 'cuda:1'")
        values = as_attribute(as_mapping(options or {}, "a device's options"), "an option")
        vars(self).update(
            kind=_TVM_KINDS.get(name[1], name[1]),
            index=int(name[2] or index),
            memory_scope=name[3] or as_name(memory_scope, "a memory scope"),
            _options=repr(sorted(values.items())),
            _option_values=values,
        )

    @property
    def options(self) -> dict[str, Any]:
        values: dict[str, Any] = vars(self)["_option_values"]
        return copy.deepcopy(values)

    @property
    def vdevice_id(self) -> int:
        return self.index

    def sync(self) -> None:
        """Does nothing, since a call returns once its results are there."""

    def __str__(self) -> str:
        scope = "" if self.memory_scope == "global" else f":{self.memory_scope}"
        return f"{self.kind}:{self.index}{scope}"

    def __repr__(self) -> str:
        options = f", options={self.options}" if self.options else ""
        return f"VDevice({str(self)!r}{options})"


type DeviceLike = VDevice | str


def as_device(device: object) -> VDevice:
    if isinstance(device, VDevice):
        return device
    if not isinstance(device, str):
        raise located_error(f"a device must be a VDevice or its name, not {kind_of(device)}")
    return VDevice(device)


def device_attribute(context: native.Context, device: VDevice) -> native.Attribute:
    return context.device(device.kind, device.index, device.memory_scope, device.options)


class DeviceList:
    """A module's devices. Unless it is closed, a device joins it when it is first named."""

    def __init__(self, devices: Iterable[DeviceLike] = (), *, closed: bool = False) -> None:
        self.devices: list[VDevice] = []
        self._closed = closed
        for device in devices:
            self.add(as_device(device))

    def add(self, device: VDevice) -> VDevice:
        if device not in self.devices:
            if other := next((d for d in self.devices if str(d) == str(device)), None):
                raise located_error(f"two devices are named {device}: {other!r} and {device!r}")
            self.devices.append(device)
        return device

    def resolve(self, device: VDevice) -> VDevice:
        """The listed device that a short name stands for: it may leave out scope and options."""
        if device in self.devices:
            return device
        if not device.options:
            for name_of in (str, lambda listed: f"{listed.kind}:{listed.index}"):
                for listed in self.devices:
                    if name_of(listed) == str(device):
                        return listed
        if self._closed:
            listed_names = ", ".join(map(str, self.devices))
            raise located_error(f"unknown device {device}; the module lists {listed_names}")
        return self.add(device)
