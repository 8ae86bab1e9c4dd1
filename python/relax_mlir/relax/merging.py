"""Gathering the calls that one back end takes, so that it is given whole subgraphs."""

from __future__ import annotations

from collections.abc import Mapping

from ..ir.function import BaseFunc
from ..ir.prim_expr import variables_in
from ..ir.struct_info import PrimStructInfo
from ..ir.traversal import fold
from .block_builder import BlockBuilder
from .calls import Call, GlobalVar
from .control_flow import BindingBlock, DataflowBlock, SeqExpr, VarBinding
from .expr import DataflowVar, PrimValue, Tuple, TupleGetItem, Var
from .views import build_again, variables_of


class _Group:
    def __init__(self, backend: str | None, binding: VarBinding) -> None:
        self.backend, self.bindings = backend, [binding]


class _Partition:
    """The bindings of a block in groups, no two of which need each other."""

    def __init__(self, block: BindingBlock, backends: Mapping[str, str]) -> None:
        self._group_of: dict[Var, _Group] = {}
        for binding in block.bindings:
            value = binding.value
            callee = value.op if isinstance(value, Call) else None
            backend = backends.get(callee.name_hint) if isinstance(callee, GlobalVar) else None
            self._group_of[binding.var] = group = _Group(backend, binding)
            for producer in self._needs(group) if backend else ():
                if producer.backend == backend and not self._has_detour(group, producer):
                    group.bindings[:0] = producer.bindings
                    self._group_of.update((x.var, group) for x in producer.bindings)
        position = {binding.var: k for k, binding in enumerate(block.bindings)}
        for group in dict.fromkeys(self._group_of.values()):
            group.bindings.sort(key=lambda binding: position[binding.var])

    def _needs(self, group: _Group) -> list[_Group]:
        used = (var for binding in group.bindings for var in variables_of(binding.value))
        found = dict.fromkeys(self._group_of[var] for var in used if var in self._group_of)
        return [other for other in found if other is not group]

    def _in_order(self, roots: list[_Group]) -> list[_Group]:
        ordered: dict[int, _Group] = {}
        for root in roots:
            fold(root, self._needs, lambda group, _: group, ordered)
        return list(ordered.values())

    def _has_detour(self, consumer: _Group, producer: _Group) -> bool:
        return producer in self._in_order([x for x in self._needs(consumer) if x is not producer])

    def groups(self) -> list[_Group]:
        return self._in_order(list(self._group_of.values()))


def _outline(builder: BlockBuilder, group: _Group, used_outside: set[Var]) -> list[VarBinding]:
    """Makes a function of the group, and gives the bindings that call it."""
    own = [binding.var for binding in group.bindings]
    used = dict.fromkeys(var for x in group.bindings for var in variables_of(x.value))
    inputs, outputs = [x for x in used if x not in own], [x for x in own if x in used_outside]
    params = [Var(x.name_hint, x.struct_info) for x in inputs]
    given = {size for x in inputs for size in x.struct_info.sizes()}
    passed = (a.value for x in group.bindings for a in x.value.args if isinstance(a, PrimValue))
    named = variables_in(*(n for x in [*inputs, *own] for n in x.struct_info.sizes()), *passed)
    sizes = [size for size in named if size not in given]

    name = builder._module.free_name(f"fused_{group.backend}")
    extra = [Var(size.name, PrimStructInfo(value=size)) for size in sizes]
    result = outputs[0] if len(outputs) == 1 else Tuple(outputs)
    bindings = BindingBlock([*map(VarBinding, inputs, params), *group.bindings])
    with builder.function(name, params + extra, {"Codegen": group.backend}, private=True):
        with builder.dataflow():
            output = builder.emit_output(SeqExpr([bindings], result))
        builder.emit_func_output(output)

    call = Call(GlobalVar(name), [*inputs, *map(PrimValue, sizes)])
    if len(outputs) == 1:
        return [VarBinding(outputs[0], call)]
    whole = DataflowVar("", output.struct_info)
    items = (VarBinding(var, TupleGetItem(whole, k)) for k, var in enumerate(outputs))
    return [VarBinding(whole, call), *items]


def merge_neighbours(builder: BlockBuilder, caller: BaseFunc, backends: Mapping[str, str]) -> None:
    """In the caller's dataflow blocks, for the functions of which `backends` names the back end."""
    blocks, has_changed = [], False
    for block in caller.body.blocks:
        if isinstance(block, DataflowBlock):
            groups = _Partition(block, backends).groups()
            crossing = {x.var for x in block.bindings if not isinstance(x.var, DataflowVar)}
            for group in groups:
                used = {var for x in group.bindings for var in variables_of(x.value)}
                crossing |= used - {x.var for x in group.bindings}
            has_changed |= any(group.backend for group in groups)
            block = DataflowBlock(
                binding
                for group in groups
                for binding in (
                    _outline(builder, group, crossing) if group.backend else group.bindings
                )
            )
        blocks.append(block)
    if has_changed:
        build_again(builder, caller, SeqExpr(blocks, caller.body.body))
