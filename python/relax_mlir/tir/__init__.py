"""Kernels: symbolic sizes, scalar expressions, and a builder of loops over buffers."""

from typing import TYPE_CHECKING

from .. import spellings
from ..ir.function import PrimFunc
from ..ir.prim_expr import PrimExpr, Var, const
from . import stmt_functor, transform
from .analyzer import Analyzer
from .builder import KernelBuilder
from .external import external_kernel
from .index_map import IndexMap
from .intrinsics import (
    Cast,
    FloatImm,
    IntImm,
    Not,
    Select,
    abs,
    all,
    any,
    bitwise_and,
    bitwise_not,
    bitwise_or,
    bitwise_xor,
    ceil,
    ceildiv,
    cos,
    erf,
    exp,
    floor,
    floordiv,
    floormod,
    fmod,
    if_then_else,
    isnan,
    log,
    max,
    max_value,
    min,
    min_value,
    popcount,
    pow,
    reinterpret,
    round,
    rsqrt,
    shift_left,
    shift_right,
    sigmoid,
    sin,
    sqrt,
    tanh,
    truncdiv,
    truncmod,
)
from .nodes import KINDS
from .schedule import BlockRV, LoopRV, Schedule, ScheduleError, Trace
from .statements import Buffer
from .tensor_intrin import TensorIntrin

#: Every symbol is non-negative.
SizeVar = Var

__all__ = [
    "Analyzer",
    "BlockRV",
    "Buffer",
    "Cast",
    "FloatImm",
    "IndexMap",
    "IntImm",
    "KernelBuilder",
    "LoopRV",
    "Not",
    "PrimExpr",
    "PrimFunc",
    "Schedule",
    "ScheduleError",
    "Select",
    "SizeVar",
    "TensorIntrin",
    "Trace",
    "Var",
    "abs",
    "all",
    "any",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "ceil",
    "ceildiv",
    "const",
    "cos",
    "erf",
    "exp",
    "external_kernel",
    "floor",
    "floordiv",
    "floormod",
    "fmod",
    "if_then_else",
    "isnan",
    "log",
    "max",
    "max_value",
    "min",
    "min_value",
    "popcount",
    "pow",
    "reinterpret",
    "round",
    "rsqrt",
    "shift_left",
    "shift_right",
    "sigmoid",
    "sin",
    "sqrt",
    "stmt_functor",
    "tanh",
    "transform",
    "truncdiv",
    "truncmod",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        return KINDS[name] if name in KINDS and name != "Imm" else spellings.find(__name__, name)
