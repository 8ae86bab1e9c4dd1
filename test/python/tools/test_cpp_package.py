"""examples/plugin, as another project would build it: on an installed copy, by `find_package`."""

import shutil
import subprocess
from pathlib import Path


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert not result.returncode, result.stdout + result.stderr
    return result.stdout


def test_a_plugin_and_a_program_on_the_installed_dialects(root, tmp_path):
    prefix, build, example = tmp_path / "é prefix", tmp_path / "build", root / "examples" / "plugin"
    run("cmake", "--install", Path(shutil.which("relax-opt")).parents[1], "--prefix", prefix)
    toolchain = root / "cmake" / "Toolchain.cmake"
    options = "-G", "Ninja", "--toolchain", toolchain, f"-DRelaxMLIR_ROOT={prefix}"
    run("cmake", "-S", example, "-B", build, *options)
    run("cmake", "--build", build)

    fused = run(
        prefix / "bin" / "relax-opt",
        f"--load-pass-plugin={build / 'libfuse-silu.so'}",
        "--pass-pipeline=builtin.module(example-fuse-silu)",
        example / "model.mlir",
    )
    assert "relax.silu %x" in fused
    assert "sigmoid" not in fused and "multiply" not in fused
    [kernel] = run(build / "list-kernels", example / "model.mlir").splitlines()
    assert "sigmoid" in kernel and kernel.endswith(": 2 parameters")
