"""Every value that a call computes, from a second build that reports each one."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from _relax_mlir import native

from .ir.module import IRModule
from .runtime.executable import Executable
from .runtime.foreign import Effect, listening

#: Sets the reports apart from the module's own prints.
_PREFIX = "\x01trace "


@dataclass(frozen=True)
class Tracer:
    mod: IRModule
    compile: Callable[[IRModule], Executable]
    _builds: dict[str, Executable] = field(default_factory=dict)

    def _build(self, function: str) -> Executable:
        if function not in self._builds:
            module = native.clone(self.mod._module)
            native.print_every_value(module, function, _PREFIX)
            native.verify(module)
            traced = IRModule._of(replace(self.mod._contents, module=module))
            self._builds[function] = self.compile(traced)
        return self._builds[function]

    def __call__(self, function: str, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        values, seen = dict[str, Any](), Counter[str]()

        def collect(effect: Effect) -> bool:
            if effect.kind != "print" or not effect.text.startswith(_PREFIX):
                return False
            name = effect.text.removeprefix(_PREFIX)
            values[f"{name}@{seen[name]}" if seen[name] else name] = effect.values[0]
            seen[name] += 1
            return True

        with listening(collect):
            self._build(function)[function](*args, **kwargs)
        return values
