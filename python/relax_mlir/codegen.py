"""From a module to machine code that is not linked yet."""

import json
import sys
import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from _relax_mlir import native

from . import cache, isolation
from .errors import Error
from .gpu_target import vulkan_options
from .ir.arguments import as_name
from .ir.external import ExternalCode
from .ir.module import IRModule, as_module
from .runtime.artifact import Bytes, Level
from .runtime.explanation import Explanation
from .runtime.processor import describe_host, thread_count
from .target import Target, TargetLike
from .transform import PassContext, native_pass
from .transform.pipelines import pass_text

__all__ = ["RuntimeModule", "generate_code"]

#: What compiles faster is not worth a file in the cache.
_LEAST_CACHED_SECONDS = 0.25


@dataclass(frozen=True, eq=False, repr=False)
class RuntimeModule:
    """Object files, with the weights and the external code of the module that it came from."""

    object_files: tuple[bytes, ...]
    target: Target
    threads: int
    external_code: tuple[ExternalCode, ...]
    _unvouched: tuple[ExternalCode, ...]
    _came_lowered: bool
    _levels: list[Level]
    _weights: dict[str, Bytes]
    #: Whether `threads` is only the number of this machine's cores.
    _follows_machine: bool = False
    #: By the suffix of each level. Saved files do not hold it.
    _explanations: Mapping[str, Explanation] = field(default_factory=dict)

    @property
    def _interface(self) -> dict[str, Any]:
        """Its functions and external kernels are the same for every CPU."""
        return self._levels[0].interface

    @property
    def functions(self) -> tuple[str, ...]:
        return tuple(entry["name"] for entry in self._interface["functions"])

    @property
    def needed_symbols(self) -> tuple[str, ...]:
        """The C functions that its external kernels stand for."""
        return tuple(dict.fromkeys(entry["symbol"] for entry in self._interface["externals"]))

    def __repr__(self) -> str:
        return f"<RuntimeModule for {self.target} with {', '.join(self.functions)}>"


def _weights(mod: IRModule, levels: list[Level]) -> dict[str, Bytes]:
    """Compiled code trusts their sizes, so those are checked here once more."""
    params, arrays = mod.params, {}
    for weight in (weight for level in levels for weight in level.interface["weights"]):
        name, dtype, shape = weight["name"], weight["type"]["dtype"], weight["type"]["shape"]
        array = params.get(name)
        if array is None or array.dtype.name != dtype or list(array.shape) != shape:
            raise Error(f"the module has no weight '{name}' of dtype {dtype} and shape {shape}")
        arrays[name] = np.require(array, requirements=["C", "A"]).reshape(-1).view(np.uint8)
    return arrays


def _supported_target(target: TargetLike | None) -> Target:
    chosen = PassContext.current().target if target is None else Target(target)
    if not chosen.is_cpu and chosen.kind != "vulkan":
        raise Error(
            f'there is no back end for target kind \'{chosen.kind}\'; use "cpu" or "vulkan"'
        )
    return chosen


def _demands(level: Level) -> tuple[int, ...]:
    widths = ("avx512f", "avx2", "avx", "sse4.2", "i8mm", "dotprod")
    return *(name in level.features for name in widths), len(level.features)


def _report(remarks: list[str]) -> None:
    for remark in remarks:
        if remark.startswith("warning: "):
            text = remark.removeprefix("warning: ")
            warnings.warn(text, skip_file_prefixes=(str(Path(__file__).parent),))
        else:
            sys.stderr.write(remark + "\n")


def _generate(mod: IRModule, suffix: str, **options: Any) -> cache.Code:
    context = PassContext.current()
    is_plain = not (context.instruments or context.disabled_pass or context.config)
    entry = None
    if is_plain and cache.is_on():
        entry = cache.entry_for(mod.text(locations=True), suffix, options, describe_host())
    if entry and (code := cache.read(entry)):
        return code
    start, remarks = time.monotonic(), list[str]()
    is_cramped, pipeline = isolation.is_cramped(mod._module), ""
    if is_cramped and is_plain:
        pipeline = pass_text("relax-compile", options)
    else:
        mod = native_pass("relax-compile", **options)(mod, remarks=remarks)
    files, interface, features = (
        isolation.generate_apart(mod._module, pipeline, options["cpu"], suffix, remarks)
        if is_cramped
        else native.emit_objects(mod._module, options["cpu"], thread_count(None), suffix)
    )
    _report(remarks)
    code = cache.Code(files, json.loads(interface), features)
    if entry and not remarks and time.monotonic() - start > _LEAST_CACHED_SECONDS:
        cache.write(entry, code)
    return code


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
    mod, chosen = as_module(mod), _supported_target(target)
    asked = chosen.num_cores if threads is None else threads
    threads = thread_count(asked)
    files, levels = list[bytes](), list[Level]()
    explanations = {}
    for index, cpu in enumerate(chosen.mcpus):
        suffix = f".level{index}" if index else ""
        code = _generate(
            mod,
            suffix,
            cpu=cpu,
            threads=threads,
            schedule=bool(schedule) and PassContext.current().opt_level > 0,
            checked=bool(checked),
            precision=as_name(precision, "precision"),
            **vulkan_options(mod, chosen),
        )
        files += code.object_files
        explanations[suffix] = Explanation._from_json(code.interface.pop("explanation", []))
        levels.append(Level(cpu, code.features, code.interface, suffix))
    levels.sort(key=_demands, reverse=True)
    return RuntimeModule(
        tuple(files),
        chosen,
        threads,
        mod.external_code,
        tuple(mod._contents.unvouched),
        mod._contents.is_lowered,
        levels,
        _weights(mod, levels),
        asked is None,
        explanations,
    )
