"""The PEP 517 backend. It runs on the installer's Python, and leaves the work to the Makefile."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def _run(*command: str, capture: bool = False) -> str:
    # pip's isolation is not meant for the toolchain's Python.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    output = subprocess.PIPE if capture else None
    result = subprocess.run(
        command, cwd=ROOT, env=environment, check=True, stdout=output, text=True
    )
    return result.stdout


def _assemble(*arguments: str) -> str:
    printed = _run("tools/env", "python", "tools/assemble_wheel.py", *arguments, capture=True)
    return Path(printed.splitlines()[-1]).name


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    _run("make", "build")
    return _assemble(os.path.abspath(wheel_directory))


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    return _assemble("--sdist", os.path.abspath(sdist_directory))
