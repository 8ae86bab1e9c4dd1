"""Modules as Python: `from relax_mlir.script import ir as I, relax as R, tir as T`."""

from . import ir, relax, tir
from .ir import ir_module
from .parsing.source import ScriptError
from .reading import from_source

#: TVM's later name.
tirx = tir

__all__ = ["ScriptError", "from_source", "ir", "ir_module", "relax", "tir", "tirx"]
