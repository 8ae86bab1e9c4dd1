"""From the decorated functions of a class to a module."""

from __future__ import annotations

import ast
import contextlib
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import FrameType
from typing import Any

from _relax_mlir import native

from ...errors import Error
from ...ir.arguments import as_list, as_name, as_text
from ...ir.contents import Contents
from ...ir.device import DeviceList, VDevice
from ...ir.function import BaseFunc
from ...ir.module import IRModule
from ...ir.origin import Origin, located_error
from ...ir.struct_info import StructInfo
from ...relax import BlockBuilder, GlobalVar
from .functions import FunctionParser
from .interpreter import Macro
from .kernels import KernelParser
from .names import Lessons, StartAgain
from .source import Source, is_class_body, showing_lines, source_of
from .values import find_weight, owner_attributes

#: Under this key a class collects what `I.module_attrs` and its kin say.
_SETTINGS = "__module_settings__"


@dataclass(frozen=True, eq=False)
class Definition:
    """A function in a class, which waits for the others."""

    source: Source
    name: str
    is_kernel: bool
    is_private: bool
    is_pure: bool
    param_names: Sequence[str]
    #: Of a local function: the name and the struct info of each value that it captures.
    captures: Sequence[tuple[str, StructInfo]] | None = None

    @cached_property
    def alone(self) -> BaseFunc:
        return ModuleParser({self.source.tree.name: self}).run()[self.name]

    def __get__(self, instance: object, owner: type) -> BaseFunc:
        """In a class that is no module, each function stands alone."""
        return self.alone


@dataclass(frozen=True)
class Text:
    """Functions in MLIR's syntax."""

    text: str
    name: str | None
    origin: Origin


@dataclass
class Settings:
    attributes: dict[str, Any] = field(default_factory=dict)
    devices: list[VDevice] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)
    weights: dict[str, str] = field(default_factory=dict)


def settings_of(frame: FrameType, what: str) -> Settings:
    if not is_class_body(frame):
        raise located_error(f"{what} must stand in the body of a class with @I.ir_module")
    settings: Settings = frame.f_locals.setdefault(_SETTINGS, Settings())
    return settings


def decorator(
    function: object,
    name: str | None,
    param_names: Sequence[str],
    **properties: bool,
) -> Any:
    """Serves `@decorator` and `@decorator(...)` alike. Its caller is what the user calls."""

    def decorate(target: object, frame: FrameType) -> Any:
        source = source_of(target, frame)
        label = source.tree.name if name is None else as_name(name, "a function's name")
        labels = [as_text(x, "a parameter's name") for x in as_list(param_names, "param_names")]
        flags: dict[str, Any] = {key: bool(value) for key, value in properties.items()}
        definition = Definition(source, label, param_names=labels, **flags)
        return definition if is_class_body(frame) else definition.alone

    if function is None:
        return lambda target: decorate(target, sys._getframe(1))
    return decorate(function, sys._getframe(2))


def macro(function: Callable[..., Any] | None = None, *, hygienic: bool = True) -> Any:
    """Makes a function whose statements stand in for each call of it.

    They see the names around the macro, or without `hygienic` those around the call.
    """
    if function is None:
        return lambda target: Macro(source_of(target, sys._getframe(1)), target, hygienic)
    return Macro(source_of(function, sys._getframe(1)), function, hygienic)


class _Devices(DeviceList):
    def resolve(self, device: VDevice) -> VDevice:
        """In TVM, "cuda:1" is the second of the module's CUDA devices, whatever its index."""
        kin = [listed for listed in self.devices if listed.kind == device.kind]
        is_listed = any(listed.index == device.index for listed in kin)
        if self._closed and not is_listed and device.index < len(kin):
            return kin[device.index]
        return super().resolve(device)


class _Namespace:
    """The module's class, as its own functions see it."""

    def __init__(self, parser: ModuleParser) -> None:
        self.__parser = parser

    def __getattr__(self, key: str) -> Any:
        return self.__parser.member(key)


class ModuleParser:
    def __init__(self, members: Mapping[str, Any], class_name: str | None = None) -> None:
        self._members = members
        self._settings: Settings = members.get(_SETTINGS) or Settings()
        self._class_name = class_name
        self.names: dict[str, Any] = {class_name: _Namespace(self)} if class_name else {}
        self._definitions = {x.name: x for x in members.values() if isinstance(x, Definition)}
        self._started: dict[str, KernelParser | None] = {}
        #: The kernels whose bodies are empty, until a call shows what they are meant to write.
        self._stubs: dict[str, KernelParser] = {}
        #: The local functions so far, which go if the function around them is parsed again.
        self._locals: list[str] = []
        self._adopted: dict[BaseFunc, str] = {}

    def run(self) -> IRModule:
        with showing_lines():
            self.builder = BlockBuilder(IRModule._of(self._parse_texts()))
            self.writer = self.builder._module
            devices = self._settings.devices
            self.writer.devices = _Devices(devices, closed=bool(devices))
            for key, value in self._members.items():
                if isinstance(value, BaseFunc):
                    self.writer.link(value, key)
                    self._adopted[value] = key
            # A composite that is written as a call finds its kernels among the members.
            self.writer.builder.share_private_kernels()
            for definition in self._callees_first():
                self._define(definition)
            attributes = owner_attributes(self.writer.context, self._settings.attributes)
            for key, value in attributes.items():
                native.set_attribute(self.writer.module, key, value)
            self._gather_weights()
            return self.builder.get()

    def _parse_texts(self) -> Contents:
        contents = Contents.empty()
        for piece in self._settings.texts:
            try:
                native.splice(contents.module, piece.text)
            except Error as error:
                raise located_error(f"in this text: {error}", piece.origin) from None
        names = [name for name, *_ in native.functions(contents.module)] + list(self._definitions)
        if len(set(names)) < len(names):
            raise located_error(f"two functions are named '{max(names, key=names.count)}'")
        return contents

    def _gather_weights(self) -> None:
        """Those that only a text names."""
        for name, digest, type_ in (
            native.weights(self.writer.module) if self._settings.texts else ()
        ):
            info = self.writer.new_types().read(type_)
            self.writer.add_weight(
                find_weight(name, info, digest, self._settings.weights.get(name)), name
            )

    def aliases_in(self, tree: ast.FunctionDef) -> set[str | None]:
        """The names of the class in a function, such as `cls`."""
        return {self._class_name} | {
            getattr(node.targets[0], "id", None)
            for node in ast.walk(tree)
            if isinstance(node, ast.Assign) and getattr(node.value, "id", 0) == self._class_name
        }

    def _callees_first(self) -> list[Definition]:
        """This keeps a long chain of calls off Python's stack."""
        order: list[Definition] = []
        seen: set[Definition] = set()
        pending = [(definition, False) for definition in reversed(self._definitions.values())]
        while pending:
            definition, is_ready = pending.pop()
            if is_ready:
                order.append(definition)
            elif definition not in seen:
                seen.add(definition)
                pending.append((definition, True))
                aliases = self.aliases_in(definition.source.tree)
                for node in ast.walk(definition.source.tree):
                    match node:
                        case ast.Attribute(ast.Name(owner), key) if owner in aliases:
                            if isinstance(callee := self._members.get(key), Definition):
                                pending.append((callee, False))
        return order

    def _define(self, definition: Definition) -> None:
        name = definition.name
        if name in self._started:
            return
        lessons = Lessons()
        count = len(self._locals)
        while True:
            with contextlib.suppress(StartAgain):
                self._attempt(definition, lessons)
                break
            while len(self._locals) > count:
                self._started.pop(local := self._locals.pop(), None)
                if self.writer.builder.contains(local):
                    self.writer.builder.erase(local)
        self._started[name] = None
        self.writer.builder.set_private(name, definition.is_private)

    def _attempt(self, definition: Definition, lessons: Lessons) -> None:
        name = definition.name
        if definition.is_kernel:
            parser = KernelParser(self, definition.source, lessons, definition.param_names)
            self._started[name] = parser
            parser.define(name)
            if parser.is_stub:
                self._stubs[name] = parser
        else:
            self._started[name] = None
            FunctionParser(self, definition.source, lessons).define(definition)

    def define_local(
        self,
        source: Source,
        stem: str,
        is_kernel: bool,
        is_pure: bool,
        captures: Sequence[tuple[str, StructInfo]],
    ) -> GlobalVar:
        name = self._free_name(stem)
        self._locals.append(name)
        self._define(Definition(source, name, is_kernel, True, is_pure, (), captures))
        return GlobalVar(name)

    def kernel_modes(self, name: str) -> Sequence[str]:
        """Those of the public kernel that a packed call of this name reaches, if there is one."""
        definition = self._definitions.get(name)
        if not definition or not definition.is_kernel or definition.is_private:
            return ()
        return self.writer.signature(self.require(GlobalVar(name)))[1].access

    def expect_results(self, callee: object, count: int) -> None:
        """A test may leave a kernel's body out. Its last buffers are then what `call_tir` gives."""
        name = getattr(callee, "name_hint", "")
        if count and name in self._stubs:
            self._stubs.pop(name).make_external(name, count)
            self.writer.builder.set_private(name, self._definitions[name].is_private)

    def member(self, key: str) -> Any:
        value = self._members.get(key)
        if isinstance(value, Text):
            return GlobalVar(value.name or key)
        if isinstance(value, BaseFunc):
            return GlobalVar(key)
        if isinstance(value, Definition):
            return GlobalVar(self.require(GlobalVar(value.name)))
        if key not in self._members:
            raise located_error(f"the module has no function named '{key}'")
        return value

    def modes_of(self, key: str) -> Sequence[str]:
        """Nothing for what is no function, or one that is only just being parsed."""
        value = self._members.get(key)
        if not isinstance(value, Definition | Text | BaseFunc):
            return ()
        name = key if isinstance(value, BaseFunc) else value.name or key
        return self.writer.signature(name)[1].access if self.writer.builder.contains(name) else ()

    def _free_name(self, name: str) -> str:
        while name in self._definitions or self.writer.builder.contains(name):
            name += "_"
        return name

    def require(self, callee: GlobalVar | BaseFunc) -> str:
        """The name of a function that can be called from now on."""
        if isinstance(callee, BaseFunc):
            if callee not in self._adopted:
                name = self._free_name(callee.name)
                self.writer.link(callee, name)
                self.writer.builder.set_private(name, True)
                self._adopted[callee] = name
            return self._adopted[callee]
        name = callee.name_hint
        if name in self._definitions:
            self._define(self._definitions[name])
        if not self.writer.builder.contains(name):
            if not (parser := self._started.get(name)):
                raise located_error(f"the module has no function named '{name}'")
            parser.declare(name)
        return name
