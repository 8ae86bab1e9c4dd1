"""Generating code in a process of its own, where `ulimit -v` or `-d` leaves little memory.

MLIR and LLVM cannot recover from an allocation that fails, and end the process that they are in.
The child imports only the extension, so it also has more room than its parent.
"""

import os
import pickle
import resource
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from _relax_mlir import native

from .errors import Error

#: Enough for a graph of 100,000 ops. Each further op is given as much again as those took.
_AMPLE_BYTES, _BYTES_PER_OP = 2 << 30, 20_000
#: Each limit, with the field of /proc/self/statm that counts against it.
_LIMITS = {resource.RLIMIT_AS: 0, resource.RLIMIT_DATA: 5}


class Objects(NamedTuple):
    files: list[bytes]
    interface: str
    features: list[str]


def _limits() -> dict[int, int]:
    soft = {field: resource.getrlimit(kind)[0] for kind, field in _LIMITS.items()}
    return {field: most for field, most in soft.items() if most != resource.RLIM_INFINITY}


def is_cramped(module: Any) -> bool:
    """Whether compiling the module in this process might reach a limit."""
    if not (limits := _limits()):
        return False
    pages = Path("/proc/self/statm").read_text().split()
    room = min(most - int(pages[field]) * resource.getpagesize() for field, most in limits.items())
    return room < _AMPLE_BYTES + _BYTES_PER_OP * sum(native.count_ops(module, None).values())


def generate_apart(
    module: Any, pipeline: str, cpu: str, suffix: str, remarks: list[str]
) -> Objects:
    """Runs a pipeline, and emits what it gives."""
    start = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import _serve; _serve()"
    limit = f"the limit of {min(_limits().values()) >> 20} MiB that `ulimit` sets on its memory"
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-c", start, *map(str, sys.path)],
            input=pickle.dumps((native.to_bytecode(module), pipeline, cpu, suffix)),
            capture_output=True,
            # Each further arena of glibc's would reserve 64 MiB.
            env=os.environ | {"MALLOC_ARENA_MAX": "1"},
            check=False,
        )
    except OSError as error:
        raise Error(f"the compiler cannot start under {limit}: {error.strerror}") from None
    if child.returncode:
        said = child.stderr.decode(errors="replace").strip().splitlines()[-1:]
        cause = said[0].strip() if said else f"status {child.returncode}"
        raise Error(f"the compiler stopped under {limit}: {cause}")
    result, reported = pickle.loads(child.stdout)
    remarks += reported
    if not isinstance(result, Objects):
        raise result
    return result


def _serve() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    bytecode, pipeline, cpu, suffix = pickle.load(sys.stdin.buffer)
    context, remarks = native.Context(), list[str]()
    result: Objects | Error
    try:
        module = native.run_pipeline(native.parse(context, bytecode, "module"), pipeline, remarks)
        result = Objects(*native.emit_objects(module, cpu, 1, suffix))
    except Error as error:
        result = error
    pickle.dump((result, remarks), sys.stdout.buffer)
