"""A tensor compiler: Relax and TIR as MLIR dialects.

Names are imported on first use, so that running a saved model does not load the compiler.
"""

import importlib
from typing import TYPE_CHECKING

from .errors import Error

if TYPE_CHECKING:
    from . import relax, te, tir, transform
    from .compiler import compile
    from .ir import IRModule, VDevice, assert_structural_equal, structural_equal
    from .placement import place
    from .runtime import Executable, load, register_func
    from .transform import run_pipeline

__version__ = "0.1.0"

__all__ = [
    "Error",
    "Executable",
    "IRModule",
    "VDevice",
    "assert_structural_equal",
    "compile",
    "load",
    "place",
    "register_func",
    "relax",
    "run_pipeline",
    "structural_equal",
    "te",
    "tir",
    "transform",
]

_SUBMODULES = ("ir", "relax", "runtime", "te", "tir", "transform")
_HOMES = {
    "Executable": "runtime",
    "IRModule": "ir",
    "VDevice": "ir",
    "assert_structural_equal": "ir",
    "compile": "compiler",
    "load": "runtime",
    "place": "placement",
    "register_func": "runtime",
    "run_pipeline": "transform",
    "structural_equal": "ir",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return importlib.import_module(f".{name}", __name__)
        if name in _HOMES:
            return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
