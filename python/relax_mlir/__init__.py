"""A tensor compiler: Relax and TIR as MLIR dialects.

Names are imported on first use, so that running a saved model does not load the compiler.
"""

import importlib
import sys
from typing import TYPE_CHECKING

from . import extras, wiring
from .errors import Error

if extras.HAS_COMPILER and sys.version_info[:2] != (3, 12):
    raise ImportError(
        f"relax-mlir needs Python 3.12, and this is {sys.version.split()[0]}. Make an environment "
        "with 'python3.12 -m venv DIR' or 'uv venv --python 3.12 DIR', and install it there."
    )

wiring.connect()

if TYPE_CHECKING:
    from . import (
        instrument,
        llm,
        nd,
        relax,
        script,
        te,
        testing,
        tir,
        topi,
        transform,
        visualize,
        vulkan,
    )
    from . import tir as s_tir
    from . import tir as tirx
    from .codegen import RuntimeModule, generate_code
    from .compiler import compile
    from .hardware import devices
    from .ir import (
        ExternalCode,
        IRModule,
        VDevice,
        assert_structural_equal,
        structural_equal,
        structural_hash,
    )
    from .linalg import to_linalg
    from .linker import link
    from .nd import cpu, cuda, device
    from .placement import place
    from .relax import build
    from .runtime import Executable, load, register_func
    from .target import Target
    from .transform import PassContext, run_pipeline
    from .tuning import tune

__version__ = "0.1.0"

__all__ = [
    "Error",
    "Executable",
    "ExternalCode",
    "IRModule",
    "PassContext",
    "RuntimeModule",
    "Target",
    "VDevice",
    "assert_structural_equal",
    "build",
    "compile",
    "cpu",
    "cuda",
    "device",
    "devices",
    "generate_code",
    "instrument",
    "link",
    "llm",
    "load",
    "nd",
    "place",
    "register_func",
    "relax",
    "run_pipeline",
    "s_tir",
    "script",
    "structural_equal",
    "structural_hash",
    "te",
    "testing",
    "tir",
    "tirx",
    "to_linalg",
    "topi",
    "transform",
    "tune",
    "visualize",
    "vulkan",
]

_SUBMODULES = (
    "nd",
    "script",
    "topi",
    "visualize",
    "vulkan",
    "instrument",
    "llm",
    "target",
    "testing",
    "ir",
    "relax",
    "runtime",
    "te",
    "tir",
    "transform",
)
_HOMES = {
    "Executable": "runtime",
    "ExternalCode": "ir",
    "IRModule": "ir",
    "PassContext": "transform",
    "RuntimeModule": "codegen",
    "Target": "target",
    "VDevice": "ir",
    "assert_structural_equal": "ir",
    "build": "relax",
    "compile": "compiler",
    "cpu": "nd",
    "cuda": "nd",
    "device": "nd",
    "devices": "hardware",
    "generate_code": "codegen",
    "link": "linker",
    "load": "runtime",
    "place": "placement",
    "register_func": "runtime",
    "run_pipeline": "transform",
    "structural_equal": "ir",
    "structural_hash": "ir",
    "to_linalg": "linalg",
    "tune": "tuning",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # TVM's later names for `tir`.
        name = "tir" if name in ("tirx", "s_tir") else name
        home = name if name in _SUBMODULES else _HOMES.get(name)
        if home not in (None, "runtime", "vulkan"):
            extras.require_compiler(f"relax_mlir.{name}")
        if name in _SUBMODULES:
            return importlib.import_module(f".{name}", __name__)
        if name in _HOMES:
            return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
        return importlib.import_module(".spellings", __name__).find(__name__, name)


def __dir__() -> list[str]:
    return __all__
