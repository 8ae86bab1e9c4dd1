"""The parts of a module. Once an `IRModule` or a function holds them, they never change."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from _relax_mlir import native

from ..errors import Error
from .device import DEVICES_ATTRIBUTE, VDevice
from .external import EXTERNAL_CODE_ATTRIBUTE, ExternalCode, from_attribute
from .prim_expr import Var
from .weights import Weight


@dataclass(frozen=True, eq=False)
class Contents:
    context: native.Context
    module: native.Module
    #: May hold more than the module names.
    table: Mapping[str, Weight] = field(default_factory=dict)
    #: For each function, the user's `Var` behind each symbol's name.
    symbols: Mapping[str, Mapping[str, Var]] = field(default_factory=dict)
    #: The external code that was attached in Python, rather than read with a module.
    vouched: frozenset[ExternalCode] = frozenset()

    @staticmethod
    def empty() -> Contents:
        context = native.Context()
        return Contents(context, native.empty_module(context))

    def derive(self, module: native.Module) -> Contents:
        """Contents for a descendant, which keeps only the weights that it still names."""
        names = (name for name, _, _ in native.weights(module))
        table = {name: self.table[name] for name in names if name in self.table}
        return replace(self, module=module, table=table)

    @property
    def attributes(self) -> dict[str, Any]:
        values: dict[str, Any] = native.attributes(self.module).to_python()
        return values

    @cached_property
    def devices(self) -> tuple[VDevice, ...]:
        return tuple(self.attributes.get(DEVICES_ATTRIBUTE, ()))

    @cached_property
    def external_code(self) -> tuple[ExternalCode, ...]:
        attributes = native.decode(native.attributes(self.module))
        return from_attribute(attributes.get(EXTERNAL_CODE_ATTRIBUTE, []))

    @property
    def unvouched(self) -> list[ExternalCode]:
        return [piece for piece in self.external_code if piece not in self.vouched]

    @cached_property
    def is_lowered(self) -> bool:
        """Whether it is in the LLVM dialect, which can express any native code."""
        return "llvm.relax_interface" in self.attributes

    def check_weights(self) -> None:
        """Every weight that the module names must be in the table, as the module describes it."""
        for name, digest, type_ in native.weights(self.module):
            weight = self.table.get(name)
            if weight is None:
                raise Error(f"the module names the weight '{name}', which params does not hold")
            _, dims, dtype, _ = type_.describe()
            shape = tuple(size.describe_expr()[1] for size in dims)
            if (dtype, shape) != (weight.dtype, weight.shape):
                raise Error(
                    f"the weight '{name}' is {dtype}{list(shape)} in the module, "
                    f"but {weight.dtype}{list(weight.shape)} in params"
                )
            if digest != weight.digest:
                raise Error(
                    f"the weight '{name}' has the digest {digest} in the module, "
                    f"but {weight.digest} in params"
                )
