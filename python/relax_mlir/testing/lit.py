"""A configuration for LLVM's `lit`. A test directory's `lit.cfg.py` needs only:

from relax_mlir.testing.lit import configure
configure(config)
"""

import importlib
import os
import shlex
import shutil
import sys
from typing import Any

__all__ = ["configure"]


def configure(config: Any) -> None:
    """Runs `.mlir` and `.test` files, in which `relax-opt` takes `--load-passes=FILE.py`.

    `FileCheck` is LLVM's if that is on the path, and otherwise the `filecheck` package.
    """
    config.name = "relax"
    config.test_format = importlib.import_module("lit.formats").ShTest()
    config.suffixes = [".mlir", ".test"]
    config.environment.update(os.environ)
    python = shlex.quote(sys.executable).replace("\\", r"\\")
    tools = {"relax-opt": f"{python} -m relax_mlir.testing.opt"}
    if not shutil.which("FileCheck"):
        tools["FileCheck"] = f"{python} -m filecheck"
    config.substitutions += [(rf"(?<![\w/.%-]){name}(?![\w/.-])", to) for name, to in tools.items()]
    # Paths are quoted, since they may hold spaces.
    config.substitutions += [(rf"%{name}\b", f'"%{name}"') for name in "sSt"]
