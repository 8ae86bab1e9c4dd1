"""The functions of a module that is being built, and the names that refer to them."""

from __future__ import annotations

from typing import NamedTuple

from ..ir.function import BaseFunc
from ..ir.global_var import GlobalVar
from ..ir.global_var import Handle as Handle
from ..ir.origin import located_error
from ..ir.struct_info import FuncStructInfo
from ..ir.writer import ModuleWriter


class Callee(NamedTuple):
    name: str
    is_kernel: bool
    signature: FuncStructInfo


class _Signature(NamedTuple):
    functions: Globals
    reference: GlobalVar

    @property
    def struct_info(self) -> FuncStructInfo:
        return self.functions.callee(self.reference).signature


class Globals:
    def __init__(self, module: ModuleWriter) -> None:
        self.module = module
        #: The functions that are being built, and whether each has a declared signature.
        self.open: dict[str, bool] = {}
        #: Those that are declared, and have no body yet.
        self.declared: dict[str, FuncStructInfo] = {}
        self._kernels: dict[str, Handle] = {}

    def kernel_handle(self, name: str) -> Handle:
        """For a kernel whose name came from a mere hint."""
        return self._kernels.setdefault(name, Handle(name))

    def reference(self, name: str | Handle) -> GlobalVar:
        """With the signature that the function has by the time that it is asked for."""
        reference = GlobalVar(name)
        reference._function = _Signature(self, reference)
        return reference

    def claim(self, name: str) -> None:
        """Makes `name` free for a new function."""
        if name in self._kernels:
            new_name = self.module.free_name(name)
            self.module.builder.rename(name, new_name)
            self.module.symbols[new_name] = self.module.symbols.pop(name, {})
            self._kernels[new_name] = handle = self._kernels.pop(name)
            handle.name = new_name
        elif self.module.builder.contains(name):
            raise located_error(f"the module already has a function named '{name}'")

    def callee(self, target: GlobalVar) -> Callee:
        """A function that the name brings along joins the module, if the name is free there."""
        name, function = target.name_hint, target._function
        if isinstance(function, BaseFunc) and not self.module.builder.contains(name):
            self.module.link(function, name)
        if not self.module.builder.contains(name):
            raise located_error(f"the module has no function named '{name}'")
        if not self.open.get(name, True):
            raise located_error(
                f"'{name}' is called before it is finished, so it needs a ret_struct_info"
            )
        return Callee(name, *self.module.signature(name))
