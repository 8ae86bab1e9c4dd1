"""Links models with a runtime that has sanitizers. As a plugin, `-p sanitized`, it links all so."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from relax_mlir import linker

RUNTIME = Path(__file__).resolve().parents[3] / "lib" / "Runtime"
LIBRARIES = {"address": "libasan.so", "undefined": "libubsan.so", "thread": "libtsan.so"}


def flags(sanitizers):
    return ["-g", "-O1", f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"]


def library(sanitizer):
    return Path(os.environ["RX_TOOLCHAIN"], "lib", LIBRARIES[sanitizer])


def use_sanitizers(sanitizers, directory, monkeypatch):
    sources = [*RUNTIME.glob("*.c"), *RUNTIME.glob("Model/*.c")]
    command = [os.environ["CC"], *flags(sanitizers), "-D_GNU_SOURCE", "-fPIC", "-r", *sources]
    subprocess.run([*command, "-o", directory / "runtime.o"], check=True)
    libraries = [*map(library, sanitizers.split(",")), *linker._system_libraries()]
    libraries.append(linker._TOOLS / "libclang_rt.builtins.a")
    monkeypatch.setattr(linker, "_libraries", lambda *_: [directory / "runtime.o", *libraries])


@pytest.fixture(scope="session", autouse=True)
def _sanitized_runtime():
    with tempfile.TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as monkeypatch:
        # The linker and the C compiler need none.
        monkeypatch.delenv("LD_PRELOAD")
        use_sanitizers("address,undefined", Path(directory), monkeypatch)
        yield
