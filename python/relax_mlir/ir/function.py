"""Handles on functions. One keeps the module that it came from, so it can be put in another."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from _relax_mlir import native

from .contents import Contents
from .prim_expr import Var
from .struct_info import FuncStructInfo, Items, StructInfo
from .types import Types


@dataclass(frozen=True, eq=False, repr=False)
class BaseFunc:
    name: str
    is_private: bool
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

    def script(self, *, locations: bool = False) -> str:
        return native.to_text(self._contents.module, self.name, locations)

    def show(self) -> None:
        print(self.script())

    def __repr__(self) -> str:
        return self.script()

    def __deepcopy__(self, memo: object) -> BaseFunc:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        from .module import IRModule

        return operator.getitem, (IRModule({self.name: self}), self.name)


class Function(BaseFunc):
    """A Relax function."""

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
        name: (PrimFunc if is_kernel else Function)(name, is_private, contents, type_, names)
        for name, is_kernel, is_private, type_, names in native.functions(contents.module)
    }
