"""Modules, functions, struct info and devices: immutable values, shared by Relax and TIR."""

from typing import TYPE_CHECKING

from .device import VDevice
from .equality import assert_structural_equal, structural_equal, structural_hash
from .external import ExternalCode
from .function import BaseFunc, Function, PrimFunc
from .global_var import GlobalVar
from .module import IRModule
from .operator import Op
from .prim_expr import PrimExpr

__all__ = [
    "BaseFunc",
    "ExternalCode",
    "Function",
    "GlobalVar",
    "IRModule",
    "Op",
    "PrimExpr",
    "PrimFunc",
    "VDevice",
    "assert_structural_equal",
    "structural_equal",
    "structural_hash",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from .. import spellings

        return spellings.find(__name__, name)
