"""From tensors to a kernel: one block for each stage, after the stages that it reads."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ..ir.arguments import as_list, kind_of
from ..ir.function import PrimFunc
from ..ir.origin import located_error
from ..ir.prim_expr import PrimExpr, Size, Var, variables_in
from ..ir.traversal import fold
from ..tir.lowering import make_prim_func
from ..tir.statements import Alloc, Block, Kernel, Parameter, Statement, Store, StoreAll
from .tensor import Stage, Tensor


def _parts(expr: PrimExpr) -> Sequence[PrimExpr]:
    if expr.op != "reduce":
        return expr.operands
    reduction = expr.value[0]
    where = () if reduction.where is None else (reduction.where,)
    return (*reduction.inits, *where, *reduction.terms, *reduction.updates)


def _referents(stage: Stage, op: str) -> list[Any]:
    """What the loads, or the reductions, in a stage's formulas refer to."""
    found: list[Any] = []
    visited: dict[int, None] = {}

    def visit(expr: PrimExpr, _: object) -> None:
        if expr.op == op:
            found.append(expr.value)

    for value in stage.values:
        fold(value, _parts, visit, visited)
    return found


def _stages_read_by(stage: Stage) -> list[Stage]:
    return [t._stage for t in _referents(stage, "load") if isinstance(t, Tensor) and t._stage]


def _sizes_in(stage: Stage) -> list[Size]:
    axes = [axis for reduction, _ in _referents(stage, "reduce") for axis in reduction.axes]
    return [*stage.tensors[0].shape, *(extent for _, _, extent in axes)]


def _block(stage: Stage) -> Block:
    pairs = zip(stage.tensors, stage.values, strict=True)
    stores = tuple(Store(t, stage.indices, value, origin=stage.origin) for t, value in pairs)
    body: list[Statement] = [StoreAll(stores, origin=stage.origin)]
    return Block(stage.indices, stage.tensors[0].shape, body, origin=stage.origin)


def to_kernel(values: Sequence[Tensor | PrimExpr]) -> Kernel:
    """Placeholders are read, and computed tensors are written. Other stages are allocated."""
    stages: list[Stage] = []
    visited: dict[int, None] = {}
    tensors = [value for value in values if isinstance(value, Tensor)]
    for stage in filter(None, (tensor._stage for tensor in tensors)):
        fold(stage, _stages_read_by, lambda done, _: stages.append(done), visited)

    sizes = [size for tensor in tensors for size in tensor.shape]
    symbols = set(variables_in(*sizes, *(size for stage in stages for size in _sizes_in(stage))))
    parameters = [
        Parameter(value, "out" if value._stage else "read")
        if isinstance(value, Tensor)
        else Parameter(value, is_symbol=value in symbols)
        for value in values
    ]
    listed = set(map(id, values))
    if len(listed) != len(values):
        raise located_error("a tensor or scalar is listed twice among a kernel's arguments")
    temporaries = [t for stage in stages for t in stage.tensors if id(t) not in listed]
    return Kernel(parameters, [*map(Alloc, temporaries), *map(_block, stages)])


def create_prim_func(ops: Iterable[Tensor | Var], name: str = "main") -> PrimFunc:
    """A kernel with these parameters, and then one for each symbol that they leave open."""
    values = as_list(ops, "the arguments of a kernel")
    for value in values:
        if not isinstance(value, Tensor | Var):
            raise located_error(f"a kernel takes tensors and variables, not {kind_of(value)}")
    return make_prim_func(name, to_kernel(values))
