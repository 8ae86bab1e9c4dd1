"""Graphs of tensor operators: building them, transforming them and asking about them."""

from ..ir.function import Function
from ..ir.struct_info import (
    BufferStructInfo,
    FuncStructInfo,
    PrimStructInfo,
    ShapeStructInfo,
    StructInfo,
    TensorStructInfo,
    TupleStructInfo,
)
from . import analysis, op, transform
from .block_builder import BlockBuilder
from .calls import Call, GlobalVar
from .control_flow import If
from .expr import (
    Constant,
    DataflowVar,
    Expr,
    PrimValue,
    ShapeExpr,
    Tuple,
    TupleGetItem,
    Var,
    const,
)
from .op import call_dps_packed, call_packed, call_pure_packed, call_tir, call_tir_inplace

__all__ = [
    "BlockBuilder",
    "BufferStructInfo",
    "Call",
    "Constant",
    "DataflowVar",
    "Expr",
    "FuncStructInfo",
    "Function",
    "GlobalVar",
    "If",
    "PrimStructInfo",
    "PrimValue",
    "ShapeExpr",
    "ShapeStructInfo",
    "StructInfo",
    "TensorStructInfo",
    "Tuple",
    "TupleGetItem",
    "TupleStructInfo",
    "Var",
    "analysis",
    "call_dps_packed",
    "call_packed",
    "call_pure_packed",
    "call_tir",
    "call_tir_inplace",
    "const",
    "op",
    "transform",
]
