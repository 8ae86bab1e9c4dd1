"""From tensors to a kernel: one block for each stage, after the stages that it reads."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..ir.arguments import as_list, kind_of
from ..ir.function import PrimFunc
from ..ir.origin import located_error
from ..ir.prim_expr import PrimExpr, Var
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


def _stages_read_by(stage: Stage) -> list[Stage]:
    found: list[Stage] = []
    visited: dict[int, None] = {}

    def visit(expr: PrimExpr, _: object) -> None:
        if expr.op == "load" and isinstance(expr.value, Tensor) and expr.value._stage:
            found.append(expr.value._stage)

    for value in stage.values:
        fold(value, _parts, visit, visited)
    return found


def _block(stage: Stage) -> Block:
    pairs = zip(stage.tensors, stage.values, strict=True)
    stores = tuple(Store(t, stage.indices, value, origin=stage.origin) for t, value in pairs)
    body: list[Statement] = [StoreAll(stores, origin=stage.origin)]
    return Block(stage.indices, stage.tensors[0].shape, body, origin=stage.origin)


def to_kernel(values: Sequence[Tensor | PrimExpr]) -> Kernel:
    """Placeholders are read, and computed tensors are written. Other stages are allocated."""
    stages: list[Stage] = []
    visited: dict[int, None] = {}
    parameters = []
    for value in values:
        stage = value._stage if isinstance(value, Tensor) else None
        parameters.append(Parameter(value, "out" if stage else "read"))
        if stage:
            fold(stage, _stages_read_by, lambda done, _: stages.append(done), visited)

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
