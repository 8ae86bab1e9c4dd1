"""Run with `tools/env lit test/lit`. With `-D extension`, relax-opt is the Python extension's."""

import os
from pathlib import Path

import lit.formats

here = Path(__file__).resolve().parent
toolchain = Path(os.environ["RX_TOOLCHAIN"])
build = here.parents[1] / (os.environ.get("RX_BUILD_DIR") or "build")
through_extension = "extension" in lit_config.params

config.name = "extension" if through_extension else "relax-opt"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(here)
config.test_exec_root = str(build / "lit" / config.name)

config.environment["PATH"] = f"{os.environ['PATH']}{os.pathsep}{toolchain / 'libexec' / 'llvm'}"
for variable in ("PYTHONPATH", "PYTHONNOUSERSITE", "ASAN_OPTIONS"):
    if variable in os.environ:
        config.environment[variable] = os.environ[variable]

# Paths are quoted, since a checkout's may hold spaces.
config.substitutions += [(rf"%{name}\b", f'"%{name}"') for name in "sSt"]
if through_extension:
    config.substitutions.append((r"(?<![\w/.-])relax-opt\b", "python -m relax_mlir.cli.opt"))
