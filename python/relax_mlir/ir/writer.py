"""A private module under construction: its functions, weights, devices and locations."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from _relax_mlir import native

from .contents import Contents
from .device import DEVICES_ATTRIBUTE, DeviceList, device_attribute
from .external import EXTERNAL_CODE_ATTRIBUTE, ExternalCode
from .function import BaseFunc
from .origin import Node, Origin
from .prim_expr import Var
from .struct_info import FuncStructInfo
from .types import Types
from .weights import Weight


class ModuleWriter:
    """Edits a clone of `base`, or a new module in a context of its own."""

    def __init__(self, base: Contents | None = None, devices: DeviceList | None = None) -> None:
        base = base or Contents.empty()
        self.context = base.context
        self.module = native.clone(base.module)
        self.builder = native.Builder(self.module)
        self.devices = devices or DeviceList()
        for device in base.devices:
            self.devices.add(device)
        self.symbols: dict[str, Mapping[str, Var]] = dict(base.symbols)
        self._weights = dict(base.table)
        self._vouched = base.vouched
        self._locations: dict[Origin, native.Location] = {}
        self._last_suffix: dict[str, int] = {}

    def new_types(self) -> Types:
        return Types(self.context, self.devices)

    def location(self, origin: Origin, name: str = "") -> native.Location:
        location = self._locations.get(origin)
        if location is None:
            location = self._locations[origin] = (
                self.context.name_location(origin.name, None)
                if isinstance(origin, Node)
                else self.context.file_location(*origin)
            )
        return self.context.name_location(name, location) if name else location

    def create(
        self,
        block: native.Block,
        op: str,
        origin: Origin,
        operands: Sequence[native.Value] = (),
        attributes: dict[str, Any] | None = None,
        types: Sequence[native.Type] = (),
        *,
        segments: Sequence[int] = (),
        drafted: native.Block | None = None,
    ) -> list[native.Value]:
        location = self.location(origin)
        return self.builder.create(
            block, op, location, operands, attributes or {}, types, segments, drafted
        )

    def free_name(self, stem: str) -> str:
        name = stem
        while self.builder.contains(name):
            suffix = self._last_suffix[stem] = self._last_suffix.get(stem, 0) + 1
            name = f"{stem}{suffix}"
        return name

    def signature(self, name: str) -> tuple[bool, FuncStructInfo]:
        """Whether the function is a kernel, and its struct info."""
        is_kernel, type_ = self.builder.signature(name)
        symbols = dict(self.symbols.get(name, {}))
        return is_kernel, Types(self.context, symbols=symbols).read_signature(type_)

    def add_weight(self, weight: Weight, stem: str | None) -> str:
        """Returns its name, which is `stem` unless another weight has that."""
        name = stem or f"const_{weight.digest[:8]}"
        while not self._weights.setdefault(name, weight).equals(weight):
            name = f"{name}_{weight.digest[:8]}"
        return name

    def add_external_code(
        self, code: Sequence[ExternalCode], vouched: Iterable[ExternalCode] = ()
    ) -> None:
        if code:
            self._vouched = self._vouched.union(vouched)
            pieces = dict.fromkeys([*self.contents().external_code, *code])
            native.set_attribute(self.module, EXTERNAL_CODE_ATTRIBUTE, list(map(vars, pieces)))

    def link(self, function: BaseFunc, name: str) -> None:
        """Adds or replaces `name`, along with the callees, weights, devices and code it needs."""
        source = function._contents
        for device in source.devices:
            self.devices.add(device)
        self.add_external_code(source.external_code, source.vouched)
        extracted = native.extract(source.module, function.name, self.context)
        weights = source.derive(extracted).table
        native.rename_weights(extracted, {n: self.add_weight(w, n) for n, w in weights.items()})
        self.builder.link(extracted, name)
        self.symbols[name] = source.symbols.get(function.name, {})

    def add_kernel(self, kernel: BaseFunc, stem: str) -> str:
        """Adds it as a private kernel, or finds an equal one, and returns the name."""
        name = self.free_name(stem)
        self.link(kernel, name)
        self.builder.set_private(name, True)
        return self.builder.share_kernel(name)

    def snapshot(self) -> Contents:
        """A verified copy of the module as it is now."""
        module = native.clone(self.module)
        if self.devices.devices:
            devices = [device_attribute(self.context, device) for device in self.devices.devices]
            native.set_attribute(module, DEVICES_ATTRIBUTE, devices)
        native.verify(module)
        return self.contents().derive(module)

    def contents(self) -> Contents:
        """The module itself, unverified, with every weight that was added."""
        return Contents(self.context, self.module, self._weights, dict(self.symbols), self._vouched)
