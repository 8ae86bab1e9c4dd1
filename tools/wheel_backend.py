"""The PEP 517 backend. It runs on the installer's Python, and leaves the work to the Makefile."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def _run(*command: str, capture: bool = False) -> str:
    # pip's isolation is not meant for the toolchain's Python.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    # tools/env starts with a `python3`, and this one is known to work.
    environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    output = subprocess.PIPE if capture else None
    result = subprocess.run(command, cwd=ROOT, env=environment, stdout=output, text=True)
    if result.returncode:
        sys.exit(f"relax-mlir: '{' '.join(command)}' failed; its messages are above")
    return result.stdout


def _assemble(*arguments: str) -> str:
    printed = _run("tools/env", "python", "tools/assemble_wheel.py", *arguments, capture=True)
    return Path(printed.splitlines()[-1]).name


def get_requires_for_build_wheel(config_settings: object = None) -> list[str]:
    """An installer asks this first, so what would fail after the long build fails here."""
    if sys.version_info[:2] != (3, 12):
        sys.exit(
            f"relax-mlir needs Python 3.12, and this is {sys.version.split()[0]}. Make an "
            "environment with 'python3.12 -m venv DIR' or 'uv venv --python 3.12 DIR', and install "
            "it there."
        )
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        sys.exit("relax-mlir builds only on Linux, for x86-64.")
    if not shutil.which("make"):
        sys.exit("Building relax-mlir needs make. Install it, or install a wheel instead.")
    return []


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    _run("make", "build")
    return _assemble(os.path.abspath(wheel_directory))


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    return _assemble("--sdist", os.path.abspath(sdist_directory))
