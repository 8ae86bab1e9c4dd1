"""Links an object file with the runtime into a shared library."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from _relax_mlir import native

from .errors import Error

_SYSTEM_LIBRARIES = ("libm.so.6", "libpthread.so.0", "libc.so.6", "ld-linux-x86-64.so.2")


class _LinkMap(ctypes.Structure):
    """The start of glibc's `struct link_map`, which is what a library's handle points to."""

    _fields_ = (("address", ctypes.c_void_p), ("path", ctypes.c_char_p))


@functools.cache
def _system_libraries() -> list[bytes]:
    """The libraries that this process runs on, so that linking needs no development files."""
    return [_LinkMap.from_address(ctypes.CDLL(name)._handle).path for name in _SYSTEM_LIBRARIES]


def link(object_file: bytes) -> bytes:
    tools = Path(native.__file__).parent
    try:
        with tempfile.TemporaryDirectory(prefix="relax-") as directory:
            source, output = Path(directory, "model.o"), Path(directory, "model.so")
            source.write_bytes(object_file)
            command: list[Any] = [
                *(tools / "ld.lld", "-shared", "-z", "defs", "-Bsymbolic", "--threads=1"),
                *("-o", output, source),
                *("--whole-archive", tools / "librelax_runtime.a", "--no-whole-archive"),
                *("--as-needed", *_system_libraries(), tools / "libclang_rt.builtins.a"),
            ]
            linked = subprocess.run(command, capture_output=True, check=False)
            if linked.returncode:
                raise Error(f"linking failed:\n{linked.stderr.decode(errors='replace')}")
            return output.read_bytes()
    except OSError as error:
        raise Error(f"linking failed: {error}") from error
