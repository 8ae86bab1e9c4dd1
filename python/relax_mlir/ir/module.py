"""The immutable module."""

from __future__ import annotations

import copyreg
import itertools
import operator
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, Protocol

from _relax_mlir import native
from numpy.typing import ArrayLike

from ..errors import Error
from . import storage
from .arguments import as_attribute, as_instance, as_list, as_mapping, as_name, kind_of
from .attributes import by_user_key, stored_key
from .contents import Contents
from .device import DEVICES_ATTRIBUTE, DeviceList, VDevice
from .external import EXTERNAL_CODE_ATTRIBUTE, ExternalCode
from .function import BaseFunc, Function, PrimFunc, functions_of
from .global_var import GlobalVar
from .scriptable import Scriptable
from .weights import Params, Weight
from .writer import ModuleWriter


class _Named(Protocol):
    @property
    def name_hint(self) -> str: ...


class MissingFunctionError(Error, KeyError):
    __str__ = Error.__str__


def function_name(key: object) -> str:
    """From a name or a `GlobalVar`."""
    return as_name(getattr(key, "name_hint", key), "a function's name")


def _module_covered_by(entries: Mapping[str, BaseFunc]) -> Contents | None:
    """The first entry's module, if all its names are there: copying it saves linking each."""
    for function in itertools.islice(entries.values(), 1):
        if functions_of(function._contents).keys() <= entries.keys():
            return function._contents
    return None


class IRModule(Scriptable):
    """Functions, kernels and weights. It never changes: passes and `with_*` return new modules."""

    _contents: Contents

    def __init__(
        self,
        functions: Mapping[Any, BaseFunc] | None = None,
        attrs: Mapping[str, object] | None = None,
    ) -> None:
        entries = {
            function_name(key): as_instance(function, BaseFunc, "a function")
            for key, function in as_mapping(functions or {}, "functions").items()
        }
        base = _module_covered_by(entries)
        writer = ModuleWriter(base)
        native.clear_attributes(writer.module)
        if base:
            writer.add_external_code(base.external_code)
        for name, function in entries.items():
            if function._contents is not base or function.name != name:
                writer.link(function, name)
        vars(self)["_contents"] = IRModule._of(writer.snapshot()).with_attrs(attrs or {})._contents

    @staticmethod
    def _of(contents: Contents) -> IRModule:
        mod = object.__new__(IRModule)
        vars(mod)["_contents"] = contents
        return mod

    @staticmethod
    def parse(
        text: str | bytes, params: Mapping[str, ArrayLike] | None = None, *, name: str = "<text>"
    ) -> IRModule:
        """Reads `str(mod)` or `mod.bytecode()`. `params` holds its weights; errors say `name`."""
        if not isinstance(text, str | bytes):
            raise Error(f"the text of a module must be a string, not {kind_of(text)}")
        source = text.encode(errors="replace") if isinstance(text, str) else text
        if source and not source.strip(b"\0"):
            # MLIR's lexer skips them, and would see an empty module.
            raise Error(f"{name} holds only zero bytes, and is no module")
        context = native.Context()
        module = native.parse(context, source, as_name(name, "name"))
        if isinstance(params, Params):
            table = params._weights
        else:
            arrays = as_mapping({} if params is None else params, "params")
            named = {weight for weight, _, _ in native.weights(module)}
            table = {key: Weight.copy_of(arrays[key]) for key in named if key in arrays}
        contents = Contents(context, module, table).derive(module)
        contents.check_weights()
        return IRModule._of(contents)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> IRModule:
        return IRModule._of(storage.load(path))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the module and its weights as one file. A failure leaves any old file whole."""
        storage.save(self._contents, path)

    @property
    def _module(self) -> native.Module:
        return self._contents.module

    @property
    def operation(self) -> Any:
        """A private copy, as an `mlir.ir.Operation`."""
        return native.export_copy(self._module)

    @property
    def params(self) -> Params:
        return Params(dict(self._contents.table))

    @cached_property
    def functions(self) -> Mapping[str, BaseFunc]:
        return MappingProxyType(functions_of(self._contents))

    @property
    def vdevices(self) -> tuple[VDevice, ...]:
        return self._contents.devices

    @property
    def attrs(self) -> Mapping[str, Any]:
        stored = self._contents.attributes
        stored.pop(EXTERNAL_CODE_ATTRIBUTE, None)
        return by_user_key(stored)

    @property
    def external_code(self) -> tuple[ExternalCode, ...]:
        return self._contents.external_code

    def get_attr(self, key: str) -> Any:
        return self.attrs.get(key)

    def get_global_var(self, name: str) -> GlobalVar:
        return GlobalVar(self[name].name, self[name])

    def get_global_vars(self) -> list[GlobalVar]:
        return list(map(self.get_global_var, self.functions))

    def functions_items(self) -> list[tuple[GlobalVar, BaseFunc]]:
        return list(zip(self.get_global_vars(), self.functions.values(), strict=True))

    @staticmethod
    def from_expr(expr: BaseFunc) -> IRModule:
        """A module of one function, under its own name."""
        return IRModule({as_instance(expr, BaseFunc, "a function").name: expr})

    def clone(self) -> IRModule:
        return self

    def with_function(self, name: str | _Named, function: BaseFunc) -> IRModule:
        """Adds or replaces a function. Its callees, weights and devices come along."""
        writer = ModuleWriter(self._contents)
        writer.link(as_instance(function, BaseFunc, "a function"), function_name(name))
        return IRModule._of(writer.snapshot())

    def without_function(self, name: str | _Named) -> IRModule:
        """It is an error if another function still calls it."""
        writer = ModuleWriter(self._contents)
        writer.builder.erase(self[name].name)
        return IRModule._of(writer.snapshot())

    def with_attr(self, key: str, value: object) -> IRModule:
        """`value` is a number or a string, or lists and dicts of them."""
        writer = ModuleWriter(self._contents)
        if as_name(key, "an attribute's key") == DEVICES_ATTRIBUTE:
            writer.devices = DeviceList(as_list(value, DEVICES_ATTRIBUTE))
        else:
            native.set_attribute(writer.module, stored_key(key), as_attribute(value, f"'{key}'"))
        return IRModule._of(writer.snapshot())

    def with_attrs(self, attr_map: Mapping[str, object]) -> IRModule:
        mod = self
        for key, value in as_mapping(attr_map, "attr_map").items():
            mod = mod.with_attr(key, value)
        return mod

    def without_attr(self, key: str) -> IRModule:
        writer = ModuleWriter(self._contents)
        native.set_attribute(writer.module, stored_key(key), None)
        return IRModule._of(writer.snapshot())

    def with_external_code(self, *code: ExternalCode) -> IRModule:
        """Adds code that defines external kernels. The link step joins it with the rest."""
        pieces = [as_instance(piece, ExternalCode, "external code") for piece in code]
        writer = ModuleWriter(self._contents)
        writer.add_external_code(pieces, vouched=pieces)
        return IRModule._of(writer.snapshot())

    def text(self, *, locations: bool = False) -> str:
        """The module as MLIR, which is also what `str` gives."""
        return native.to_text(self._module, None, locations)

    def bytecode(self) -> bytes:
        """The module as versioned, checksummed MLIR bytecode. Like text, it only names weights."""
        return native.to_bytecode(self._module)

    def __getitem__(self, key: str | _Named) -> BaseFunc:
        name = function_name(key)
        if name not in self.functions:
            known = ", ".join(f"'{other}'" for other in list(self.functions)[:20]) or "none"
            raise MissingFunctionError(f"the module has no function '{name}'; it has {known}")
        return self.functions[name]

    def __contains__(self, key: object) -> bool:
        return getattr(key, "name_hint", key) in self.functions

    def __iter__(self) -> Iterator[str]:
        return iter(self.functions)

    def __setitem__(self, key: str | _Named, function: BaseFunc) -> None:
        raise ImmutableError("an IRModule never changes; use mod.with_function(name, function)")

    def __delitem__(self, key: str | _Named) -> None:
        raise ImmutableError("an IRModule never changes; use mod.without_function(name)")

    def __setattr__(self, name: str, value: object) -> None:
        raise ImmutableError(f"an IRModule never changes, so '{name}' cannot be set")

    def __repr__(self) -> str:
        return self.text()

    def __copy__(self) -> IRModule:
        return self

    def __deepcopy__(self, memo: object) -> IRModule:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.text(locations=True), self.params, self._contents.vouched)


def _unpickle(text: str, params: Params, vouched: frozenset[ExternalCode]) -> IRModule:
    return IRModule._of(replace(IRModule.parse(text, params)._contents, vouched=vouched))


def _reduce_function(function: BaseFunc) -> tuple[Any, ...]:
    """A function is pickled within a module."""
    return operator.getitem, (IRModule({function.name: function}), function.name)


copyreg.pickle(Function, _reduce_function)
copyreg.pickle(PrimFunc, _reduce_function)


class ImmutableError(Error, TypeError, AttributeError):
    """Also what Python raises for an assignment that an object does not support."""


def as_module(mod: object) -> IRModule:
    if not isinstance(mod, IRModule):
        raise Error(f"expected an IRModule, not {kind_of(mod)}")
    return mod
