"""Joins generated code, external code and the runtime into one shared library."""

import ctypes
import functools
import hashlib
import json
import re
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from _relax_mlir import native

from .c_compiler import compile_c, prototype
from .codegen import RuntimeModule
from .errors import Error
from .ir.arguments import as_instance
from .ir.external import ExternalCode
from .runtime.artifact import Artifact, Shared
from .runtime.executable import Executable
from .runtime.library import Library, ModelLibrary
from .runtime.storage import HEADER_NAME
from .target import Target

__all__ = ["link"]

_TOOLS = Path(native.__file__).parent
_SYSTEM_LIBRARIES = (
    "libm.so.6",
    "libpthread.so.0",
    "libdl.so.2",
    "libc.so.6",
    "ld-linux-x86-64.so.2",
)


class _LinkMap(ctypes.Structure):
    """The start of glibc's `struct link_map`, which is what a library's handle points to."""

    _fields_ = (("address", ctypes.c_void_p), ("path", ctypes.c_char_p))


@functools.cache
def _system_libraries() -> list[bytes]:
    """The libraries that this process runs on, so that linking needs no development files."""
    return [_LinkMap.from_address(ctypes.CDLL(name)._handle).path for name in _SYSTEM_LIBRARIES]


@dataclass(frozen=True)
class _Piece:
    code: ExternalCode
    path: Path
    is_shared: bool
    strong: list[str]
    weak: list[str]


def _prepare(code: ExternalCode, directory: Path, module: RuntimeModule) -> _Piece:
    directory.mkdir()
    # The tools' messages then name the file as its owner does.
    path = directory / re.sub(r"\W", "_", Path(code.name).stem, flags=re.ASCII)[:80].rjust(1, "_")
    binary = code.contents
    if code.kind == "c":
        path.with_suffix(".c").write_bytes(code.contents)
        externals = module._interface["externals"]
        binary = compile_c(code, path.with_suffix(".c"), externals, module.target)
    try:
        kind, strong, weak = native.object_symbols(binary)
    except Error as error:
        raise Error(f"'{code.name}' is not an object file or a library: {error}") from None
    path.write_bytes(binary)
    return _Piece(code, path, kind == "shared", strong, weak)


def _find_definitions(externals: list[dict[str, Any]], pieces: list[_Piece]) -> list[_Piece]:
    """For each external kernel, the piece that defines it."""
    found, problems = [], []
    for external in externals:
        symbol = external["symbol"]
        definers = [piece for piece in pieces if symbol in piece.strong]
        definers = definers or [piece for piece in pieces if symbol in piece.weak][:1]
        if not definers:
            problems.append(
                f"missing symbol '{symbol}': no external code has {prototype(external)}"
            )
        elif len(definers) > 1:
            names = " and ".join(f"'{piece.code.name}'" for piece in definers)
            problems.append(f"duplicate symbol '{symbol}': it is defined by {names}")
        found += definers[:1]
    if problems:
        raise Error("linking failed:\n" + "\n".join(dict.fromkeys(problems)))
    return found


def _libraries(directory: Path, target: Target) -> list[Any]:
    """The runtime, and what it and the generated code call."""
    if target.is_foreign:
        with tarfile.open(_TOOLS / "aarch64" / "libraries.tar") as stubs:
            stubs.extractall(directory, filter="data")
            home, needed = _TOOLS / "aarch64", list[Any](stubs.getnames())
    else:
        home, needed = _TOOLS, [*_system_libraries(), _TOOLS / "libclang_rt.builtins.a"]
    runtime = "--whole-archive", home / "librelax_runtime.a", "--no-whole-archive"
    return [*runtime, "--as-needed", *needed]


def _run_linker(directory: Path, inputs: list[Any]) -> bytes:
    output = directory / "model.so"
    command: list[Any] = [
        *(_TOOLS / "ld.lld", "-shared", "-z", "defs", "-Bsymbolic", "--threads=1"),
        *("--no-dependent-libraries", "-o", output, *inputs),
    ]
    linked = subprocess.run(command, cwd=directory, capture_output=True, check=False)
    if linked.returncode:
        raise Error(f"linking failed:\n{linked.stderr.decode(errors='replace')}")
    return output.read_bytes()


def _identity(module: RuntimeModule, code: list[ExternalCode]) -> bytes:
    """The levels hold a digest of each weight."""
    digest = hashlib.sha256(json.dumps(module._levels).encode())
    for contents in (*module.object_files, *(piece.contents for piece in code)):
        digest.update(contents)
    return digest.digest()


def _link_in(directory: Path, module: RuntimeModule, code: list[ExternalCode]) -> Artifact:
    pieces = [_prepare(piece, directory / str(i), module) for i, piece in enumerate(code)]
    inputs: list[Any] = [f"model{index}.o" for index in range(len(module.object_files))]
    for name, contents in zip(inputs, module.object_files, strict=True):
        (directory / name).write_bytes(contents)
    shared: dict[bytes, dict[str, str]] = {}
    for level in module._levels:
        externals = level.interface["externals"]
        for external, piece in zip(externals, _find_definitions(externals, pieces), strict=True):
            if piece.is_shared:
                symbols = shared.setdefault(piece.code.contents, {})
                symbols[external["pointer"] + level.suffix] = external["symbol"]
            else:
                inputs.append(f"--undefined={external['symbol']}")
    inputs += [piece.path.relative_to(directory) for piece in pieces if not piece.is_shared]
    identity = _identity(module, code)
    (directory / "identity").write_bytes(identity)
    inputs += ["--format=binary", "identity", "--format=elf", *_libraries(directory, module.target)]
    return Artifact(
        ModelLibrary(_run_linker(directory, inputs)),
        identity,
        (_TOOLS / HEADER_NAME).read_text(encoding="utf-8"),
        module._levels,
        module._weights,
        [Shared(Library(image), symbols) for image, symbols in shared.items()],
    )


def link(
    module: RuntimeModule, *external_code: ExternalCode, allow_external_code: bool = False
) -> Executable:
    """Joins what `generate_code` made, the external code that its module held, and any more.

    Each external kernel must be defined exactly once. Code that the module got from a file or a
    text is native code from elsewhere, and is linked only with `allow_external_code`.
    """
    as_instance(module, RuntimeModule, "the first piece to link")
    given = [as_instance(piece, ExternalCode, "a further piece") for piece in external_code]
    foreign = [f"'{piece.name}'" for piece in module._unvouched if piece not in given]
    foreign += ["functions in the LLVM dialect"] * module._came_lowered
    if foreign and not allow_external_code:
        names = ", ".join(foreign)
        raise Error(
            f"the module carries external code ({names}), which would run in this process; "
            "if you trust its source, pass allow_external_code=True or --allow-external-code"
        )
    code = list(dict.fromkeys([*module.external_code, *given]))
    if code and module.target.is_foreign:
        raise Error(f"external code such as '{code[0].name}' cannot be linked for AArch64")
    try:
        with tempfile.TemporaryDirectory(prefix="relax-") as directory:
            artifact = _link_in(Path(directory), module, code)
    except OSError as error:
        raise Error(f"linking failed: {error}") from error
    executable = Executable(artifact, None if module._follows_machine else module.threads)
    executable._explanation = module._explanations.get((artifact.level or module._levels[0]).suffix)
    return executable
