"""Models for AArch64, called from C under qemu-user."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

SYSROOT = Path(os.environ["RX_TOOLCHAIN"], "aarch64", "aarch64-conda-linux-gnu", "sysroot")
#: Without `sdot`, with it, and with `usdot` and SVE too, by LLVM's name and by qemu's.
CPUS = {"cortex-a72": "cortex-a72", "neoverse-n1": "neoverse-n1", "neoverse-v1": "max,sve256=on"}

needs_qemu = pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="qemu-user is missing")


def target_for(*cpus):
    return f"cpu -mtriple=aarch64-linux-gnu -mcpu={','.join(cpus)}"


class Emulated:
    def __init__(self, executable, folder):
        executable.save(model := folder / "model.so")
        self.program, libraries = folder / "program", SYSROOT / "usr" / "lib64"
        command = ["clang", "--no-default-config", "--target=aarch64-linux-gnu", "-fuse-ld=lld"]
        command += [f"--sysroot={SYSROOT}", "-nostdlib", f"-I{folder}", "-o", self.program]
        command += [libraries / name for name in ("Scrt1.o", "crti.o", "crtn.o")]
        command += [Path(__file__).with_name("call_model.c"), model, f"-L{libraries}", "-lc"]
        subprocess.run(command, check=True)

    def __call__(self, cpu, *inputs):
        """The level that it picked, and the elements of all its results, which are float32."""
        request = b""
        for array in inputs:
            code = {"i": 0, "u": 1, "f": 2, "b": 6}[array.dtype.kind]
            header = np.array([code, 8 * array.itemsize, array.ndim, *array.shape])
            request += header.tobytes() + array.tobytes()
        command = ["qemu-aarch64", "-L", SYSROOT, "-cpu", CPUS[cpu], self.program]
        run = subprocess.run(command, input=request, capture_output=True, check=False)
        if run.returncode:
            raise RuntimeError(f"status {run.returncode}: {run.stderr.decode()}")
        level, _, elements = run.stdout.partition(b"\n")
        return level.decode().removeprefix("aarch64:"), np.frombuffer(elements, np.float32)
