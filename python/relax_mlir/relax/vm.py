"""TVM's way to build and run a module, over `compile`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .. import nd, vulkan
from ..compiler import compile
from ..errors import Error
from ..ir.arguments import as_instance
from ..ir.function import BaseFunc
from ..ir.module import IRModule, as_module
from ..runtime.executable import Executable
from ..runtime.profile import Profile
from ..runtime.timing import Timing, time_evaluator
from ..target import TargetLike
from ..transform import Pass, Sequential
from .transform import BindParams, FuseOps, LegalizeOps

__all__ = ["VirtualMachine", "build", "get_pipeline"]


def get_pipeline(name: str = "zero") -> Pass:
    """The pipeline "zero" legalises and fuses. "default_build" leaves everything to `compile`."""
    if name not in ("zero", "default_build"):
        raise Error(f"there is no pipeline named {name!r}; there are 'zero' and 'default_build'")
    return Sequential([LegalizeOps(), FuseOps()] if name == "zero" else [], name=name)


def build(
    mod: IRModule | BaseFunc,
    target: TargetLike | None = None,
    params: Mapping[str, Any] | None = None,
    pipeline: str | Pass | None = "default_build",
    exec_mode: str = "compiled",
    *,
    name: str | None = None,
    **options: Any,
) -> Executable:
    """`compile`, after binding `params` in `main` and running `pipeline`. It ignores the mode.

    `name` is for a lone function. `options` are keywords of `compile`.
    """
    mod = IRModule({name or mod.name: mod}) if isinstance(mod, BaseFunc) else mod
    mod = BindParams("main", params)(mod) if params else as_module(mod)
    if pipeline is not None:
        mod = (get_pipeline(pipeline) if isinstance(pipeline, str) else pipeline)(mod)
    return compile(mod, target, **options)


def _wrapped(result: Any) -> Any:
    if isinstance(result, np.ndarray):
        return result.view(nd.NDArray)
    return tuple(map(_wrapped, result)) if type(result) is tuple else result


class VirtualMachine:
    """`vm["main"](x)` calls the executable, and gives arrays that have `.numpy()`.

    If `device` is a Vulkan device that the executable uses, they stay there.
    """

    def __init__(
        self,
        rt_mod: Executable,
        device: object = None,
        memory_cfg: object = None,
        profile: bool = False,
    ) -> None:
        self.module = as_instance(rt_mod, Executable, "the executable")
        self._is_on_device = nd._is_vulkan(device) and bool(vulkan.shaders(rt_mod))
        self._inputs: dict[str, tuple[tuple[Any, ...], dict[str, Any]]] = {}
        self._outputs: dict[str, Any] = {}
        self._saved: dict[str, Callable[[], Any]] = {}

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name in self._saved:
            return self._saved[name]
        function = self.module[name]
        if self._is_on_device:
            return functools.partial(vulkan.call, function)
        return lambda *args, **kwargs: _wrapped(function(*args, **kwargs))

    def save_function(
        self,
        func_name: str,
        saved_name: str,
        *args: Any,
        include_return: bool = True,
        **kwargs: Any,
    ) -> None:
        """Lets `vm[saved_name]()` make this call."""
        call = functools.partial(self[func_name], *args, **kwargs)
        self._saved[saved_name] = call if include_return else lambda: (call(), None)[1]

    def time_evaluator(
        self,
        func_name: str,
        dev: object = None,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
    ) -> Callable[..., Timing]:
        """See `Executable.time_evaluator`. "invoke_stateful" times that."""
        function = self.invoke_stateful if func_name == "invoke_stateful" else self[func_name]
        return time_evaluator(function, number, repeat, min_repeat_ms)

    def profile(self, func_name: str, *args: Any) -> Profile:
        return self.module[func_name].profile(*args)

    def set_input(self, func_name: str, *args: Any, **kwargs: Any) -> None:
        self._inputs[self.module[func_name].name] = args, kwargs

    def invoke_stateful(self, func_name: str) -> None:
        if func_name not in self._inputs:
            raise Error(f"set_input has given no inputs to {func_name!r}")
        args, kwargs = self._inputs[func_name]
        self._outputs[func_name] = self[func_name](*args, **kwargs)

    def get_outputs(self, func_name: str) -> Any:
        if func_name not in self._outputs:
            raise Error(f"invoke_stateful has not run {func_name!r}")
        return self._outputs[func_name]
