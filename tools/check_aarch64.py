"""Cross-compiles models for AArch64, runs them under qemu-user, and compares with the interpreter.

It needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user.
"""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import relax_mlir as rx
from relax_mlir import relax, testing, tir
from relax_mlir.relax import op
from relax_mlir.runtime.abi import DTYPE_NAMES

TARGET = "cpu -mtriple=aarch64-linux-gnu -mcpu=cortex-a76"
RUNTIME = Path(__file__).resolve().parents[1] / "lib" / "Runtime"
DRIVER = Path(__file__).with_suffix(".c")
COMPILER = ["aarch64-linux-gnu-gcc", "-O1", "-static", "-D_GNU_SOURCE", f"-I{RUNTIME}"]


def run_emulated(mod: rx.IRModule, inputs: list[Any], directory: Path) -> bytes:
    """The elements of all the results."""
    code = rx.generate_code(mod, TARGET, threads=2)
    objects = [directory / f"model{index}.o" for index in range(len(code.object_files))]
    for path, contents in zip(objects, code.object_files, strict=True):
        path.write_bytes(contents)
    program = directory / "program"
    subprocess.run([*COMPILER, *objects, directory / "driver.o", "-lm", "-o", program], check=True)
    weights = [code._weights[weight["name"]] for weight in code._interface["weights"]]
    request = np.array([code._interface["loaded"], len(weights), len(inputs)]).tobytes()
    for array in (*weights, *inputs):
        header = [DTYPE_NAMES.index(array.dtype.name), array.ndim, *array.shape]
        request += np.array(header).tobytes() + array.tobytes()
    return subprocess.check_output(["qemu-aarch64", program], input=request)


def convolutional() -> tuple[rx.IRModule, list[Any]]:
    rng = np.random.default_rng(0)

    def weight(*shape: int) -> relax.Expr:
        return relax.const(rng.standard_normal(shape, np.float32) / 16)

    bb = relax.BlockBuilder()
    x = relax.Var("x", relax.TensorStructInfo([1, 3, tir.Var("h"), tir.Var("w")], "float32"))
    with bb.function("main", [x]):
        y = op.nn.relu(op.nn.conv2d(x, weight(33, 3, 3, 3), padding=1))
        y = op.nn.conv2d(y, weight(35, 33, 3, 3), padding=1)
        bb.emit_func_output([op.nn.conv2d(y, weight(35, 1, 3, 3), padding=1, groups=35)])
    return bb.get(), [rng.standard_normal((1, 3, 9, 14), np.float32)]


def main() -> None:
    programs = [testing.random_program(seed) for seed in range(30)]
    cases = [convolutional(), *((p.mod, p.random_inputs(i)) for i, p in enumerate(programs))]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        sources = [DRIVER, *RUNTIME.glob("*.c")]
        subprocess.run([*COMPILER, "-r", *sources, "-o", directory / "driver.o"], check=True)
        for mod, inputs in cases:
            expected = np.concatenate([x.ravel() for x in testing.interpret(mod, *inputs)])
            actual = np.frombuffer(run_emulated(mod, inputs, directory), np.float32)
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)
    print(f"{len(cases)} models give the interpreter's results on AArch64")


main()
