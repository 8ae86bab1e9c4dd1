"""Small modules for the back end's tests, and the ways to compile them."""

import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

import relax_mlir as rx
from relax_mlir import relax, tir

HAS_AVX2 = " avx2 " in Path("/proc/cpuinfo").read_text()

# Sizes around those of tiles: rows, and the batch, height and width of images.
ROWS = (0, 1, 2, 3, 5, 6, 7, 13, 49, 145)
IMAGES = [(0, 4, 4), (1, 1, 1), (1, 3, 5), (2, 4, 4), (1, 5, 9), (1, 13, 8)]

# Keyword arguments of `rx.compile`. Three threads divide little evenly.
PLAIN = pytest.param({"schedule": False}, id="plain")
NATIVE = pytest.param({"threads": 3}, id="native")
AVX2 = pytest.param(
    {"target": "cpu -mcpu=x86-64-v3", "threads": 2},
    id="avx2",
    marks=pytest.mark.skipif(not HAS_AVX2, reason="this CPU has no AVX2"),
)
SSE2 = pytest.param({"target": "cpu -mcpu=x86-64", "threads": 1}, id="sse2")
tuned_paths = pytest.mark.parametrize("options", [NATIVE, AVX2])
all_paths = pytest.mark.parametrize("options", [PLAIN, NATIVE, AVX2, SSE2])
both_paths = pytest.mark.parametrize("options", [PLAIN, NATIVE])


def module_of(body: Callable[..., Any], dtype: str = "float32", **params: Any) -> rx.IRModule:
    """`body(bb, *params)` as `main`. Each is struct info, or a shape with names for symbols."""
    symbols: dict[str, tir.Var] = {}

    def info(param: Any) -> relax.StructInfo:
        if isinstance(param, relax.StructInfo):
            return param
        sizes = [
            symbols.setdefault(size, tir.Var(size, "int64")) if isinstance(size, str) else size
            for size in param
        ]
        return relax.TensorStructInfo(sizes, dtype)

    variables = [relax.Var(name, info(param)) for name, param in params.items()]
    bb = relax.BlockBuilder()
    with bb.function("main", variables):
        bb.emit_func_output(body(bb, *variables))
    return bb.get()


def disassembly(mod: rx.IRModule, cpu: str, folder: Path, **options: Any) -> str:
    code = ""
    for image in rx.generate_code(mod, f"cpu -mcpu={cpu}", **options).object_files:
        (folder / "code.o").write_bytes(image)
        code += subprocess.check_output(["llvm-objdump", "-d", folder / "code.o"], text=True)
    return code


def scheduled_for(cpu: str, mod: rx.IRModule, first_passes: str, threads: int = 1) -> rx.Executable:
    """With the schedule of another processor, whether or not this one has its instructions."""
    rest = (
        f"relax-legalize,relax-fuse,relax-pack-weights{{cpu={cpu}}},relax-lift-to-load-time,"
        f"relax-schedule{{cpu={cpu} threads={threads}}}"
    )
    return rx.compile(
        rx.run_pipeline(mod, f"{first_passes},{rest}"), schedule=False, threads=threads
    )


def lowered(mod: rx.IRModule) -> str:
    """The kernels as scheduled for AVX-512 and two threads."""
    stages = (
        "relax-legalize,relax-fuse,relax-pack-weights{cpu=x86-64-v4},relax-lift-to-load-time,"
        "symbol-dce,relax-schedule{cpu=x86-64-v4 threads=2}"
    )
    return str(rx.run_pipeline(mod, stages))
