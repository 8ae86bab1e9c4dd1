"""`relax_mlir.nn` and the importers, under the names that they have in TVM."""

import importlib
from types import ModuleType

from ..weight_inputs import detach_params as detach_params


def __getattr__(name: str) -> ModuleType:
    if name in ("nn", "onnx", "torch"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
