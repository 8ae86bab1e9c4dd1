"""`I`: what script says of a module as a whole."""

import sys
from collections.abc import Mapping
from typing import Any

from ..ir.arguments import as_ints, as_list, as_mapping, as_text, kind_of
from ..ir.device import VDevice, as_device
from ..ir.origin import current_origin, located_error
from ..target import Target
from .parsing.interpreter import Meta
from .parsing.modules import ModuleParser, Text, settings_of
from .parsing.values import DenseArray, Verbatim, symbol

__all__ = [
    "array",
    "attr",
    "ir_module",
    "meta_var",
    "mlir",
    "module_attrs",
    "module_global_infos",
    "symbol",
    "vdevice",
    "weight_data",
]


def ir_module(
    mod: type | None = None, check_well_formed: bool = True, **later_options: object
) -> Any:
    """Makes a module of a class's functions. It is always verified."""
    if mod is None:
        return ir_module
    if not isinstance(mod, type):
        raise located_error(f"@I.ir_module goes on a class, not on a {kind_of(mod)}")
    return ModuleParser(vars(mod), mod.__name__).run()


def module_attrs(attrs: Mapping[str, Any]) -> None:
    settings_of(sys._getframe(1), "I.module_attrs").attributes |= as_mapping(attrs, "attrs")


def module_global_infos(global_infos: Mapping[str, Any]) -> None:
    """Lists the module's devices, under "vdevice". A repeated index moves on to a free one."""
    devices = settings_of(sys._getframe(1), "I.module_global_infos").devices
    for key, infos in as_mapping(global_infos, "global_infos").items():
        if key != "vdevice":
            raise located_error(f"the only global info is 'vdevice', not {key!r}")
        for device in map(as_device, as_list(infos, "the devices")):
            while any(str(device) == str(other) for other in devices):
                device = VDevice(device.kind, device.index + 1, device.memory_scope, device.options)
            devices.append(device)


def vdevice(
    target: Any = "cpu",
    vdevice_id: int = 0,
    memory_scope: str = "global",
    options: Mapping[str, Any] | None = None,
) -> VDevice:
    """`target` is a kind, such as "cuda", or a target with options, such as "cuda -arch=sm_80"."""
    if isinstance(target, str) and " " not in target.strip():
        return VDevice(target.strip(), vdevice_id, memory_scope, options)
    parsed = Target(target)
    return VDevice(parsed.kind, vdevice_id, memory_scope, {**parsed.options, **(options or {})})


def mlir(text: str, name: str | None = None) -> Text:
    """Adds functions in MLIR's syntax. Assigned to a name, it stands for the function `name`."""
    piece = Text(as_text(text, "the text"), name, current_origin())
    settings_of(sys._getframe(1), "I.mlir").texts.append(piece)
    return piece


def weight_data(name: str, data: str) -> None:
    """The bytes, in base64, of a weight that only the text of `I.mlir` names."""
    settings_of(sys._getframe(1), "I.weight_data").weights[name] = as_text(data, "the data")


def attr(text: str) -> Verbatim:
    """An attribute in MLIR's syntax."""
    return Verbatim(as_text(text, "the text of an attribute"))


def array(*values: int) -> DenseArray:
    """The attribute `array<i64: ...>`."""
    return DenseArray(as_ints(values, "an element"))


def meta_var(value: Any) -> Any:
    """Assigning it gives a name to a Python value, and makes no op."""
    return Meta(value)
