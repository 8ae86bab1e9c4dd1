"""A function as a tree of blocks and bindings, and a function made of such a tree."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from _relax_mlir import native

from ..ir.arguments import as_instance, as_mapping
from ..ir.function import BaseFunc, Function
from ..ir.global_var import GlobalVar
from ..ir.module import IRModule
from ..ir.struct_info import StructInfo, TupleStructInfo
from ..ir.traversal import fold
from ..ir.types import Types
from ..ir.writer import ModuleWriter
from ..transform import PassContext, run_pipeline
from .binding import LEAVES, Bindings
from .block_builder import BlockBuilder
from .control_flow import BindingBlock, DataflowBlock, If, Loop, MatchCast, SeqExpr, VarBinding
from .expr import DataflowVar, Expr, ExprLike, PrimValue, Tuple, TupleGetItem, Var, as_expr


def describe(function: BaseFunc) -> Bindings:
    contents = as_instance(function, Function, "the function")._contents
    return Bindings(Types(contents.context, symbols=function._symbols), contents.table, contents)


def binding_of(bindings: Bindings, op: native.Operation, value: Expr | None = None) -> VarBinding:
    """An op with several results, or none, is bound to a tuple."""
    value = bindings.definition(op) if value is None else value
    is_one = (len(op.results) == 1 and not isinstance(value, Loop)) or op.name == "relax.match_cast"
    if not is_one:
        is_local = op.parent and op.parent.name == "relax.dataflow"
        info = TupleStructInfo(bindings.operand(result).struct_info for result in op.results)
        return VarBinding((DataflowVar if is_local else Var)(op.label, info), value)
    var: Any = bindings.operand(op.results[0])
    if op.name == "relax.match_cast":
        return MatchCast(var, value.args[0], var.struct_info)
    return VarBinding(var, value)


class _Reader:
    def __init__(self, bindings: Bindings) -> None:
        self._bindings = bindings

    def sequence(self, block: native.Block, *, as_tuple: bool = False) -> SeqExpr:
        blocks: list[BindingBlock] = []
        plain: list[VarBinding] = []
        *ops, terminator = block.operations()
        for op in ops:
            if op.name == "relax.dataflow":
                blocks += [BindingBlock(plain)] * bool(plain) + [DataflowBlock(self._inlined(op))]
                plain = []
            else:
                plain += self._of(op)
        results = list(map(self._bindings.operand, terminator.operands))
        body = results[0] if len(results) == 1 and not as_tuple else Tuple(results)
        return SeqExpr(blocks + [BindingBlock(plain)] * bool(plain), body)

    def _inlined(self, op: native.Operation) -> list[VarBinding]:
        """Those of a region whose results are just what it yields."""
        *ops, terminator = op.regions[0][0].operations()
        found = [binding for inner in ops for binding in self._of(inner)]
        is_output = op.name == "relax.composite"
        for result, value in zip(op.results, terminator.operands, strict=True):
            outer: Any = self._bindings.operand(result)
            if is_output and not isinstance(outer, DataflowVar):
                found.append(VarBinding(outer, self._bindings.operand(value)))
            else:
                self._bindings.describe_as(result, self._bindings.operand(value))
        return found

    def _of(self, op: native.Operation) -> list[VarBinding]:
        bindings = self._bindings
        value: Expr | None = None
        if op.name in LEAVES:
            return []
        operands = list(map(bindings.operand, op.operands))
        if op.name == "relax.if":
            value = If(operands[0], *(self.sequence(block) for [block] in op.regions))
        elif op.name == "relax.loop":
            [[body]] = op.regions
            params: list[Any] = list(map(bindings.operand, body.arguments()))
            value = Loop(operands[0], params, operands[1:], self.sequence(body, as_tuple=True))
        elif not bindings.is_binding(op):
            return self._inlined(op)
        binding = binding_of(bindings, op, value)
        results: list[Any] = list(map(bindings.operand, op.results))
        if isinstance(binding, MatchCast):
            for result, size in zip(op.results[1:], results[1:], strict=True):
                bindings.describe_as(result, PrimValue(size.struct_info.value))
        elif results and binding.var is not results[0]:
            items = (VarBinding(x, TupleGetItem(binding.var, k)) for k, x in enumerate(results))
            return [binding, *items]
        return [binding]


def view_of(function: BaseFunc, bindings: Bindings | None = None) -> tuple[list[Var], SeqExpr]:
    """The parameters and the body."""
    bindings, [[block]] = bindings or describe(function), function._operation.regions
    params: list[Any] = list(map(bindings.operand, block.arguments()))
    for param, name in zip(params, function.param_names, strict=True):
        vars(param)["name_hint"] = name
    return params, _Reader(bindings).sequence(block)


def build_function(
    params: Iterable[Var],
    body: ExprLike,
    result: StructInfo | None,
    is_pure: bool,
    attrs: Mapping[str, object] | None,
) -> BaseFunc:
    name: Any = as_mapping(attrs or {}, "attrs").get("global_symbol", "main")
    builder = BlockBuilder()
    with builder.function(name, params, attrs, ret_struct_info=result, pure=bool(is_pure)):
        builder.emit_func_output(body)
    return builder.get()[name]


def build_again(builder: BlockBuilder, like: BaseFunc, body: ExprLike, params: Any = None) -> None:
    """Gives a function of the builder's module another body."""
    info = like.struct_info
    builder._module.builder.erase(like.name)
    is_recursive = any(
        x.name_hint == like.name for x in nodes_of(as_expr(body)) if isinstance(x, GlobalVar)
    )
    with builder.function(
        like.name,
        like.params if params is None else params,
        like.attrs,
        ret_struct_info=info.ret if is_recursive else None,
        pure=info.purity,
        private=like.is_private,
    ):
        builder.emit_func_output(body)


def with_body(like: BaseFunc, body: ExprLike, pipeline: str = "", params: Any = None) -> BaseFunc:
    """The function with another body, after some passes, and without what is unused then."""
    source = like._contents
    builder = BlockBuilder(
        IRModule._of(source.derive(native.extract(source.module, like.name, source.context)))
    )
    build_again(builder, like, body, params)
    builder._module.builder.set_private(like.name, False)
    with PassContext():
        mod = run_pipeline(builder.get(), f"{pipeline},relax-dead-code-elimination".lstrip(","))
    writer = ModuleWriter(mod._contents)
    writer.builder.set_private(like.name, like.is_private)
    return IRModule._of(writer.snapshot())[like.name]


def nodes_of(expr: Expr) -> list[Any]:
    """An expression and all its parts, each once and after its own."""
    found: list[Any] = []

    def parts(node: Any) -> list[Any]:
        given = node._parts() if isinstance(node, Expr) else ()
        return [part for part in given if isinstance(part, Expr | GlobalVar)]

    fold(expr, parts, lambda node, _: found.append(node))
    return found


def variables_of(expr: Expr) -> list[Var]:
    """Those that it uses, at any depth."""
    return [node for node in nodes_of(expr) if isinstance(node, Var)]
