"""From a module to machine code that is not linked yet."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from _relax_mlir import native
from numpy.typing import NDArray

from .errors import Error
from .ir.arguments import as_name
from .ir.external import ExternalCode
from .ir.module import IRModule, as_module
from .runtime.processor import thread_count
from .target import Target, TargetLike
from .transform import PassContext, native_pass

__all__ = ["RuntimeModule", "generate_code"]


@dataclass(frozen=True, eq=False, repr=False)
class RuntimeModule:
    """An object file, with the weights and the external code of the module that it came from."""

    object_file: bytes
    target: Target
    threads: int
    external_code: tuple[ExternalCode, ...]
    _unvouched: tuple[ExternalCode, ...]
    _came_lowered: bool
    _interface: dict[str, Any]
    _features: list[str]
    _weights: list[NDArray[Any]]

    @property
    def functions(self) -> tuple[str, ...]:
        return tuple(entry["name"] for entry in self._interface["functions"])

    @property
    def needed_symbols(self) -> tuple[str, ...]:
        """The C functions that its external kernels stand for."""
        return tuple(dict.fromkeys(entry["symbol"] for entry in self._interface["externals"]))

    def __repr__(self) -> str:
        return f"<RuntimeModule for {self.target} with {', '.join(self.functions)}>"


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


def cpu_target(target: TargetLike | None) -> Target:
    chosen = PassContext.current().target if target is None else Target(target)
    if not chosen.is_cpu:
        raise Error(f"there is no back end for target kind '{chosen.kind}'; use \"cpu\"")
    return chosen


def generate_code(
    mod: IRModule,
    target: TargetLike | None = None,
    threads: int | None = None,
    *,
    schedule: bool = True,
    checked: bool = True,
    precision: str = "f32",
) -> RuntimeModule:
    """The first half of `compile`, with its arguments. It leaves external code as it is."""
    mod, chosen = as_module(mod), cpu_target(target)
    threads = thread_count(chosen.num_cores if threads is None else threads)
    lowered = native_pass(
        "relax-compile",
        cpu=chosen.mcpu,
        threads=threads,
        schedule=bool(schedule) and PassContext.current().opt_level > 0,
        checked=bool(checked),
        precision=as_name(precision, "precision"),
    )(mod)
    object_file, description, features = native.emit_object(lowered._module, chosen.mcpu)
    interface, contents = json.loads(description), lowered._contents
    return RuntimeModule(
        object_file,
        chosen,
        threads,
        contents.external_code,
        tuple(contents.unvouched),
        mod._contents.is_lowered,
        interface,
        features,
        _weights(lowered, interface),
    )
