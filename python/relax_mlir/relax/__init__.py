"""Graphs of tensor operators: building them, transforming them and asking about them."""

from typing import TYPE_CHECKING

from ..ir.function import Function
from ..ir.operator import Op
from ..ir.struct_info import (
    BufferStructInfo,
    FuncStructInfo,
    ObjectStructInfo,
    PrimStructInfo,
    ShapeStructInfo,
    StructInfo,
    TensorStructInfo,
    TupleStructInfo,
)
from . import analysis, dpl, expr_functor, op, transform
from .block_builder import BlockBuilder
from .calls import Call, ExternFunc, GlobalVar
from .control_flow import BindingBlock, DataflowBlock, If, Loop, MatchCast, SeqExpr, VarBinding
from .expr import (
    Closure,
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
from .expr_functor import PyExprMutator, PyExprVisitor
from .op import call_dps_packed, call_packed, call_pure_packed, call_tir, call_tir_inplace
from .vm import VirtualMachine, build, get_pipeline

#: TVM's later names.
TensorType, TupleType, ShapeType = TensorStructInfo, TupleStructInfo, ShapeStructInfo

__all__ = [
    "BindingBlock",
    "BlockBuilder",
    "BufferStructInfo",
    "Call",
    "Closure",
    "Constant",
    "DataflowBlock",
    "DataflowVar",
    "Expr",
    "ExternFunc",
    "FuncStructInfo",
    "Function",
    "GlobalVar",
    "If",
    "Loop",
    "MatchCast",
    "ObjectStructInfo",
    "Op",
    "PrimStructInfo",
    "PrimValue",
    "PyExprMutator",
    "PyExprVisitor",
    "SeqExpr",
    "ShapeExpr",
    "ShapeStructInfo",
    "ShapeType",
    "StructInfo",
    "TensorStructInfo",
    "TensorType",
    "Tuple",
    "TupleGetItem",
    "TupleStructInfo",
    "TupleType",
    "Var",
    "VarBinding",
    "VirtualMachine",
    "analysis",
    "build",
    "call_dps_packed",
    "call_packed",
    "call_pure_packed",
    "call_tir",
    "call_tir_inplace",
    "const",
    "dpl",
    "expr_functor",
    "get_pipeline",
    "op",
    "transform",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from .. import spellings

        return spellings.find(__name__, name)
