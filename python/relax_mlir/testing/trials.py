"""How the fuzzer sets up a pass: its options, and what has to come before it."""

import contextlib
import random
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import tir
from ..ir.module import IRModule
from ..ir.prim_expr import variables_in
from ..relax import transform
from ..transform import Pass, native_pass, run_pipeline
from .behaviour import random_inputs
from .checking import Caller, PassLike

_CPUS = ("native", "x86-64", "x86-64-v3", "x86-64-v4", "icelake-server", "znver4")
_PRECISIONS = ("f32", "bf16", "int8-weights", "int8-activations")
_THREADS = (1, 2, 3, 8)
_EITHER = (False, True)
_TARGET: dict[str, Sequence[object]] = {"cpu": _CPUS, "threads": _THREADS}

OPTIONS: dict[str, dict[str, Sequence[object]]] = {
    "relax-assign-kernels": {"device": (-1, 0, 0), "features": (0, 7), "schedule": _EITHER},
    "relax-compile": {**_TARGET, "precision": _PRECISIONS, "schedule": _EITHER, "checked": _EITHER},
    "relax-convert-to-dataflow": {"min-size": (1, 2, 5)},
    "relax-decompose": {"all": _EITHER},
    "relax-legalize": {"checked": _EITHER},
    "relax-lower-precision": {"cpu": _CPUS, "precision": _PRECISIONS},
    "relax-multiply-bytes": {"cpu": _CPUS},
    "relax-multiply-integers": {"cpu": _CPUS},
    "relax-optimize": {"cpu": _CPUS, "precision": _PRECISIONS, "gpu": _EITHER},
    "relax-pack-weights": {"cpu": _CPUS},
    "relax-quantize-products": {"cpu": _CPUS},
    "relax-realize-vdevice": {"explain": _EITHER},
    "relax-schedule": _TARGET,
    "relax-to-mixed-precision": {"out-dtype": ("float32", "float16")},
    "tir-choose-schedule": _TARGET,
    "tir-insert-bounds-checks": {"all": _EITHER},
}

_ON_VULKAN = ["relax-legalize", "relax-assign-kernels{device=0}"]

#: What makes the forms that a pass looks for. A pass is tried with and without them.
PRELUDES = {
    "relax-assign-kernels": ["relax-legalize"],
    "relax-fuse": ["relax-legalize"],
    "relax-fuse-ops": ["relax-legalize"],
    "relax-lift-to-load-time": ["relax-legalize"],
    "relax-lower-to-linalg": ["relax-legalize"],
    "relax-lower-to-llvm": ["relax-legalize", "relax-bufferize"],
    "relax-multiply-bytes": ["relax-multiply-integers", "relax-channels-last"],
    "relax-order-weights": ["relax-channels-last", *_ON_VULKAN],
    "relax-pack-weights": ["relax-legalize", "relax-fuse"],
    "relax-quantize-products": ["relax-legalize"],
    "relax-raise-composites": ["relax-decompose"],
    "relax-raise-kernels": ["relax-legalize-ops"],
    "relax-optimize": ["relax-legalize-ops"],
    "relax-share-kernels": ["relax-legalize-ops"],
    "relax-static-plan-block-memory": ["relax-legalize", "relax-lower-call-tir"],
    "relax-unroll-windows": ["relax-channels-last"],
    "relax-winograd": ["relax-channels-last"],
    "tir-apply-gpu-schedule": [*_ON_VULKAN, "tir-choose-gpu-schedule"],
    "tir-choose-gpu-schedule": _ON_VULKAN,
    "tir-apply-schedule": ["relax-legalize", "relax-fuse", "tir-choose-schedule"],
    "tir-block-sums": ["relax-legalize"],
    "tir-replay-trace": ["relax-legalize"],
    "tir-widen-sums": ["relax-legalize"],
}


@dataclass(frozen=True)
class Narrowing:
    """A pass that changes what `main` takes, with inputs that fit and a way to give them."""

    pass_: PassLike
    mod: IRModule
    inputs: Sequence[Any]
    caller: Caller | None = None


def _replay_trace(mod: IRModule, choose: random.Random) -> PassLike | None:
    """Of a few primitives on one block, if any takes them."""
    kernels = [name for name, f in mod.functions.items() if isinstance(f, tir.PrimFunc)]
    if not kernels:
        return None
    sch = tir.Schedule(mod)
    with contextlib.suppress(tir.ScheduleError):
        root = sch.get_block("root", choose.choice(kernels))
        for block in sch.get_child_blocks(root)[-1:]:
            for loop in sch.get_loops(block)[-1:]:
                outer, inner = sch.split(loop, [None, choose.randint(2, 5)])
                choose.choice([sch.unroll, sch.vectorize, sch.parallel])(inner)
                sch.reorder(inner, outer)

    def replay(mod: IRModule, remarks: list[str] | None) -> IRModule:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "trace.mlir")
            path.write_text(str(sch.trace), "utf-8")
            return native_pass("tir-replay-trace", trace=path)(mod, remarks=remarks)

    return Pass("tir-replay-trace", replay)


def configured(name: str, mod: IRModule, choose: random.Random) -> PassLike | None:
    """The pass with random options; None if no options suit this module."""
    if name == "relax-update-vdevice":
        return transform.UpdateVDevice(f"cpu:{9 + len(str(mod))}", 0) if mod.vdevices else None
    if name == "tir-replay-trace":
        return _replay_trace(mod, choose)
    options = {key: choose.choice(values) for key, values in OPTIONS.get(name, {}).items()}
    settings = " ".join(f"{key}={str(value).lower()}" for key, value in options.items())
    return f"{name}{{{settings}}}" if settings else name


def _bind_symbol(mod: IRModule) -> Narrowing | None:
    for symbol in variables_in(*mod["main"].struct_info.params[0].sizes())[:1]:
        bind = transform.BindSymbolicVars({symbol.name: 2}, "main")
        return Narrowing(bind, mod, random_inputs(mod["main"], 0, [2]))
    return None


def _bind_parameter(mod: IRModule) -> Narrowing:
    inputs = random_inputs(mod["main"], 0, [2, 3])
    bind = transform.BindParams("main", {mod["main"].param_names[1]: inputs[1]})
    return Narrowing(bind, mod, inputs, lambda find, x, y, *rest: find("main")(x, *rest))


def _lift_parameters(mod: IRModule) -> Narrowing | None:
    marked = mod.with_function("main", mod["main"].with_attr("num_input", 1))
    if "main_transform_params" not in run_pipeline(marked, "relax-lift-transform-params"):
        return None

    def call(find: Callable[[str], Any], x: Any, *weights: Any) -> Any:
        return find("main")(x, *find("main_transform_params")(weights))

    inputs = random_inputs(mod["main"], 0, [2, 3])
    return Narrowing("relax-lift-transform-params", marked, inputs, call)


NARROWINGS: dict[str, Callable[[IRModule], Narrowing | None]] = {
    "relax-bind-symbolic-vars": _bind_symbol,
    "relax-bind-params": _bind_parameter,
    "relax-lift-transform-params": _lift_parameters,
}
