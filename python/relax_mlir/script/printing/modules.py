"""A module as a class with `@I.ir_module`."""

from __future__ import annotations

import base64

from _relax_mlir import native

from ...ir.contents import Contents
from ...ir.device import DEVICES_ATTRIBUTE, VDevice, device_attribute
from ...ir.function import functions_of
from ..parsing.values import printed_weights
from .functions import RelaxPrinter
from .kernels import KernelPrinter
from .operators import Operators
from .text import ModuleInfo, Names, Unspeakable, call, owner_attributes_text, quoted

_IMPORT = "from relax_mlir.script import ir as I, relax as R, tir as T"


def _device_text(device: VDevice) -> str:
    scope = quoted(device.memory_scope) if device.memory_scope != "global" else None
    options = repr(device.options) if device.options else None
    return call(
        "I.vdevice", quoted(device.kind), str(device.index), memory_scope=scope, options=options
    )


def _mlir_text(text: str, name: str | None = None) -> list[str]:
    is_raw = "'''" not in text and text.isascii()
    literal = f"r'''\n{text}\n'''" if is_raw else quoted(text)
    return call("I.mlir", literal, name=name and quoted(name)).split("\n")


class ModulePrinter:
    def __init__(self, contents: Contents, *, shows_weights: bool) -> None:
        functions, names = functions_of(contents), Names()
        signatures = {name: function._type for name, function in functions.items()}
        # Names that Python can spell keep their spelling.
        order = sorted(signatures, key=lambda name: (not name.isidentifier(), name))
        members = {name: names.fresh(name, "function") for name in order}
        self._info = ModuleInfo(contents, members, signatures, shows_weights)
        self._operators = Operators(contents)
        self._has_texts = False

    def function(self, op: native.Operation) -> list[str]:
        """Raises `Unspeakable` if script cannot say it."""
        if op.name == "tir.prim_func":
            return KernelPrinter(self._info, op).run()
        return RelaxPrinter(self._info, op, self._operators).run()

    def _member(self, name: str, op: native.Operation) -> list[str]:
        try:
            return self.function(op)
        except Unspeakable:
            self._has_texts = True
            first, *rest = _mlir_text(op.text(), name if self._info.members[name] != name else None)
            return [f"{self._info.members[name]} = {first}", *rest]

    def _settings(self) -> list[str]:
        contents = self._info.contents
        attributes, lines = native.module_operation(contents.module).attributes, []
        listed = [device_attribute(contents.context, device) for device in contents.devices]
        if listed and contents.context.attribute(listed).id == attributes[DEVICES_ATTRIBUTE].id:
            del attributes[DEVICES_ATTRIBUTE]
            devices = ", ".join(map(_device_text, contents.devices))
            lines.append(f'I.module_global_infos({{"vdevice": [{devices}]}})')
        if text := owner_attributes_text(contents.context, attributes):
            lines.append(call("I.module_attrs", text))
        return lines

    def _weights_of_texts(self) -> list[str]:
        """A text in MLIR's syntax only names its weights."""
        lines = []
        for name, weight in self._info.contents.table.items() if self._has_texts else ():
            printed_weights[weight.digest, weight.dtype, weight.shape] = weight
            if self._info.shows_weights:
                lines.append(
                    call(
                        "I.weight_data",
                        quoted(name),
                        quoted(base64.b64encode(weight.data).decode()),
                    )
                )
        return lines

    def parts(self) -> dict[str, list[str]]:
        """The lines of each function, kernels first. All the rest goes by the empty name."""
        functions, others = {}, []
        for op in native.top_level(self._info.contents.module):
            if op.name in ("tir.prim_func", "relax.func"):
                functions[op.name == "relax.func", native.decode(op.attributes["sym_name"])] = op
            else:
                others.append(op.text())
        parts = {
            name: self._member(name, functions[kind, name]) for kind, name in sorted(functions)
        }
        rest = [*self._settings(), *self._weights_of_texts()]
        rest += _mlir_text("\n".join(others)) if others else []
        return {"": rest} | parts if rest else parts

    def module(self) -> str:
        parts = self.parts().values()
        body = "\n\n".join("\n".join(f"    {line}".rstrip() for line in part) for part in parts)
        return f"{_IMPORT}\n\n\n@I.ir_module\nclass Module:\n{body or '    pass'}\n"


def to_script(contents: Contents, name: str | None = None, *, show_meta: bool = False) -> str:
    """A module, or one of its functions. One that calls others is shown in a class with them."""
    if name is not None:
        contents = contents.derive(native.extract(contents.module, name, contents.context))
    printer = ModulePrinter(contents, shows_weights=show_meta)
    ops = native.top_level(contents.module)
    # Kernels that it does not name are inside operators, which make them again.
    graphs = ops if len(ops) == 1 else [op for op in ops if op.name != "tir.prim_func"]
    if name is not None and len(graphs) == 1:
        try:
            lines = printer.function(graphs[0])
        except Unspeakable:
            return printer.module()
        if "    cls = Module" not in lines:
            return "\n".join([_IMPORT, "", "", *lines, ""])
    return printer.module()
