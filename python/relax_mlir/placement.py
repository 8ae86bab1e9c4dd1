"""Placing a model on devices by the names in it."""

import fnmatch
from collections.abc import Mapping

from _relax_mlir import native

from .errors import Error
from .ir.arguments import as_mapping, as_text
from .ir.device import DeviceLike, as_device, device_attribute
from .ir.module import IRModule, as_module
from .ir.writer import ModuleWriter

__all__ = ["place"]


def place(mod: IRModule, placement: Mapping[str, DeviceLike]) -> IRModule:
    """Returns `mod` with the hints that put matching ops on their devices.

    Each key is a name or a shell-style pattern over the names of nodes, values, parameters and
    weights; the first that matches an op counts. A weight takes the ops that use it along, unless
    they match too. Any other op follows its latest placed operand, or is left to `RealizeVDevice`.
    """
    writer = ModuleWriter(as_module(mod)._contents)
    devices = {
        as_text(pattern, "a pattern"): device_attribute(
            writer.context, writer.devices.resolve(as_device(device))
        )
        for pattern, device in as_mapping(placement, "a placement").items()
    }
    patterns = [pattern for pattern in devices if any(sign in pattern for sign in "*?[")]
    order = {pattern: position for position, pattern in enumerate(devices)}
    used: set[str] = set()

    def device_for(names: list[str]) -> native.Attribute | None:
        matches = [name for name in names if name in devices]
        matches += [p for p in patterns if any(fnmatch.fnmatchcase(name, p) for name in names)]
        used.update(matches)
        return devices[min(matches, key=order.__getitem__)] if matches else None

    native.place(writer.module, device_for)
    if unused := [pattern for pattern in devices if pattern not in used]:
        raise Error(f"no node, value or weight matches {', '.join(map(repr, unused))}")
    return IRModule._of(writer.snapshot())
