"""From a module to an executable."""

import json
import re
from typing import Any

import numpy as np
from _relax_mlir import native
from numpy.typing import NDArray

from .errors import Error
from .ir.device import VDevice
from .ir.module import IRModule, as_module
from .linker import link
from .runtime.artifact import Artifact
from .runtime.executable import Executable
from .runtime.processor import thread_count
from .transform import native_pass

__all__ = ["compile"]


def _cpu_of(target: object) -> str:
    if isinstance(target, VDevice):
        target = target.kind
    if not isinstance(target, str) or not target.strip():
        raise Error(f'target must be a string such as "cpu", not {target!r}')
    kind, *options = target.split()
    if kind not in ("cpu", "llvm"):
        raise Error(f"there is no back end for target kind '{kind}'; use \"cpu\"")
    cpu = "native"
    for option in options:
        if not (match := re.fullmatch(r"--?mcpu=([\w.-]+)", option, re.ASCII)):
            raise Error(f"unknown target option '{option}'; the only one is -mcpu=NAME")
        cpu = match[1]
    return cpu


def _weights(mod: IRModule, interface: dict[str, Any]) -> list[NDArray[Any]]:
    """Compiled code trusts their sizes, so those are checked here once more."""
    params, arrays = mod.params, []
    for weight in interface["weights"]:
        name, dtype, shape = weight["name"], weight["type"]["dtype"], weight["type"]["shape"]
        array = params.get(name)
        if array is None or array.dtype.name != dtype or list(array.shape) != shape:
            raise Error(f"the module has no weight '{name}' of dtype {dtype} and shape {shape}")
        arrays.append(np.require(array, requirements=["C", "A"]))
    return arrays


def compile(
    mod: IRModule,
    target: str | VDevice = "cpu",
    threads: int | None = None,
    *,
    schedule: bool = True,
    checked: bool = True,
) -> Executable:
    """Compiles every public function and kernel of `mod`, for all the sizes that they accept.

    `target` is "cpu" for this machine, or for example "cpu -mcpu=x86-64-v3". `threads` defaults to
    the cores that the process may use. Without `schedule` the code is plain loops, unfused, on one
    thread. With `checked`, every index that is not proved in range is tested at run time.
    """
    mod, cpu, threads = as_module(mod), _cpu_of(target), thread_count(threads)
    lower = native_pass(
        "relax-compile", cpu=cpu, threads=threads, schedule=bool(schedule), checked=bool(checked)
    )
    object_file, description, features = native.emit_object(lower(mod)._module, cpu)
    interface = json.loads(description)
    artifact = Artifact(link(object_file), interface, features, _weights(mod, interface))
    return Executable(artifact, threads)
