"""Compiles a module's C source with the system's compiler, against the kernels' declarations."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

from .errors import Error
from .ir.external import ExternalCode
from .target import Target

_C_TYPES = {
    "bool": "_Bool",
    "float16": "uint16_t",
    "bfloat16": "uint16_t",
    "float32": "float",
    "float64": "double",
}


def prototype(external: dict[str, Any]) -> str:
    """Of an external kernel, as code generation describes it."""
    types = []
    for parameter in external["parameters"]:
        dtype = parameter["type"]["dtype"]
        element = _C_TYPES.get(dtype, f"{dtype}_t")
        if parameter["type"]["kind"] == "buffer":
            element = f"{'const ' * (parameter['access'] == 'read')}{element} *"
        types.append(element)
    result = {"nothing": "void"}.get(external.get("returns", ""), "int")
    if external.get("returns") == "value":
        result = types.pop().removesuffix(" *")
    if "returns" not in external:
        types += ["int64_t"] * len(external["sizes"])
    return f"{result} {external['symbol']}({', '.join(types) or 'void'});"


def _compiler(source: ExternalCode) -> list[str]:
    command = shlex.split(os.environ.get("CC") or "cc")
    if not command or not shutil.which(command[0]):
        raise Error(
            f"'{source.name}' is C source, which needs a C compiler, and "
            f"'{shlex.join(command)}' was not found: install one or set CC, "
            "or attach an object file instead"
        )
    return command


def compile_c(
    source: ExternalCode, path: Path, externals: list[dict[str, Any]], target: Target
) -> bytes:
    """`path` holds the source. A definition that differs from its declaration is an error."""
    header, output = path.with_name("declared_kernels.h"), path.with_suffix(".o")
    header.write_text("\n".join(["#include <stdint.h>", *map(prototype, externals), ""]))
    # One copy serves the code for every CPU.
    cpu = target.mcpu if len(target.mcpus) == 1 else "x86-64"
    command = [
        *_compiler(source),
        *("-O2", "-fPIC", f"-march={cpu}", "-include", header.name),
        *("-c", f"./{path.name}", "-o", f"./{output.name}"),
    ]
    compiled = subprocess.run(command, cwd=path.parent, capture_output=True, check=False)
    if compiled.returncode:
        raise Error(f"cannot compile '{source.name}':\n{compiled.stderr.decode(errors='replace')}")
    return output.read_bytes()
