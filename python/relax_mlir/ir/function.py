"""Handles on functions. One keeps the module that it came from, so it can be put in another."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from _relax_mlir import native

from .. import hooks
from .arguments import as_attribute
from .attributes import by_user_key, stored_key
from .contents import Contents
from .prim_expr import Var
from .scriptable import Scriptable
from .struct_info import FuncStructInfo, Items, StructInfo
from .types import Types


@dataclass(frozen=True, eq=False, repr=False)
class BaseFunc(Scriptable):
    name: str
    is_private: bool
    #: Whether it is a kernel without a body.
    is_external: bool
    _contents: Contents
    _type: native.Type
    _param_names: native.Attribute

    @cached_property
    def struct_info(self) -> FuncStructInfo:
        return Types(self._contents.context, symbols=self._symbols).read_signature(self._type)

    @cached_property
    def _symbols(self) -> dict[str, Var]:
        return dict(self._contents.symbols.get(self.name, {}))

    @property
    def param_names(self) -> tuple[str, ...]:
        return Items(self._param_names.to_python())

    @property
    def attrs(self) -> Mapping[str, Any]:
        stored = native.attributes(self._contents.module, self.name).to_python()
        # The operator that a kernel was legalised from is the compiler's own note.
        return by_user_key({key: x for key, x in stored.items() if key != "relax.operator"})

    def with_attr(self, key: str | Mapping[str, object], value: object = None) -> Self:
        """A copy with one more attribute, or with those of a dict. See `IRModule.with_attr`."""
        entries = key if isinstance(key, Mapping) else {key: value}
        return self._with({k: as_attribute(v, f"'{k}'") for k, v in entries.items()})

    with_attrs = with_attr

    def without_attr(self, key: str) -> Self:
        return self._with({key: None})

    def _with(self, attributes: Mapping[str, object]) -> Self:
        source = self._contents
        module = native.extract(source.module, self.name, source.context)
        for key, value in attributes.items():
            native.set_attribute(module, stored_key(key), value, self.name)
        native.verify(module)
        return replace(self, _contents=source.derive(module))

    def text(self, *, locations: bool = False) -> str:
        """The function as MLIR, which is also what `str` gives."""
        return native.to_text(self._contents.module, self.name, locations)

    @cached_property
    def _operation(self) -> native.Operation:
        symbol = self._contents.context.attribute(self.name).id
        ops = native.top_level(self._contents.module)
        return next(op for op in ops if getattr(op.attributes.get("sym_name"), "id", 0) == symbol)

    def __repr__(self) -> str:
        return self.text()

    def __deepcopy__(self, memo: object) -> BaseFunc:
        return self


class Function(BaseFunc):
    """A Relax function."""

    @cached_property
    def params(self) -> tuple[Any, ...]:
        """A `relax.Var` for each parameter."""
        return Items(map(hooks.variable, self.param_names, self.struct_info.params))

    @property
    def ret_struct_info(self) -> StructInfo:
        return self.struct_info.ret

    @property
    def is_pure(self) -> bool:
        return self.struct_info.purity


class PrimFunc(BaseFunc):
    """A kernel."""


def functions_of(contents: Contents) -> dict[str, BaseFunc]:
    return {
        name: (PrimFunc if is_kernel else Function)(
            name, is_private, is_external, contents, type_, names
        )
        for name, is_kernel, is_private, is_external, type_, names in native.functions(
            contents.module
        )
    }
