"""Importing ONNX models.

Names are imported on first use, so that a cached session loads neither onnx nor the compiler.
"""

import importlib
from typing import TYPE_CHECKING

from ...extras import require

require("onnx")

if TYPE_CHECKING:
    from . import runtime
    from .backend import Backend
    from .definitions import supported_operators
    from .graph import from_onnx
    from .node import Node, register_converter
    from .runtime import InferenceSession
    from .runtime.replacing import replace_onnxruntime

__all__ = [
    "Backend",
    "InferenceSession",
    "Node",
    "from_onnx",
    "register_converter",
    "replace_onnxruntime",
    "runtime",
    "supported_operators",
]

_HOMES = {
    "Backend": "backend",
    "InferenceSession": "runtime",
    "Node": "node",
    "from_onnx": "graph",
    "register_converter": "node",
    "replace_onnxruntime": "runtime.replacing",
    "supported_operators": "definitions",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "runtime":
            return importlib.import_module(".runtime", __name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if not _HOMES[name].startswith("runtime"):
            # It fills the table of converters.
            importlib.import_module(".graph", __name__)
        return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
