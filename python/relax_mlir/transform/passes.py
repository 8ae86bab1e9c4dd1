"""A pass: a named function from a module to a module."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ..ir.module import IRModule, as_module
from .context import PassContext


class PassInfo(NamedTuple):
    name: str
    summary: str = ""
    is_pipeline: bool = False
    opt_level: int = 0
    #: The registered passes that a sequence runs before this one.
    required: tuple[str, ...] = ()


@dataclass(frozen=True)
class Pass:
    """Call it on a module. It then runs whatever the context's level, under its instruments."""

    name: str
    _run: Callable[[IRModule, list[str] | None], IRModule]
    opt_level: int = 0
    required: tuple[str, ...] = ()
    #: Whether it only runs other passes.
    _is_pipeline: bool = False

    @property
    def info(self) -> PassInfo:
        return PassInfo(self.name, "", self._is_pipeline, self.opt_level, self.required)

    def __call__(self, mod: IRModule, *, remarks: list[str] | None = None) -> IRModule:
        mod, context = as_module(mod), PassContext.current()
        if not context._requires(self.name) and not all(
            context._notify("should_run", mod, self.info)
        ):
            return mod
        context._notify("run_before_pass", mod, self.info)
        result = self._run(mod, remarks)
        context._notify("run_after_pass", result, self.info)
        return result

    def __repr__(self) -> str:
        return f"Pass({self.name!r})"
