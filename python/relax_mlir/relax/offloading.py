"""Handing subgraphs to a code generator of the user's own."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from _relax_mlir import native

from ..errors import Error
from ..ir.arguments import as_instance, as_list, as_mapping, as_name, kind_of
from ..ir.external import ExternalCode
from ..ir.function import BaseFunc, Function, PrimFunc
from ..ir.module import IRModule
from ..ir.origin import located_error, originating_from
from ..ir.prim_expr import variables_in
from ..ir.struct_info import (
    BufferStructInfo,
    PrimStructInfo,
    StructInfo,
    TensorStructInfo,
    TupleStructInfo,
)
from ..ir.types import Types
from ..runtime.foreign import get_global_func
from ..tir.external import external_kernel
from ..transform import Pass
from .block_builder import BlockBuilder
from .calls import Call, GlobalVar, call_tir
from .composites import composite_of, enclosing, options_of, yielded_for
from .dpl.pattern import DFPattern, Match
from .dpl.rewrite import matches_at
from .emitter import Emitter
from .expr import Constant, Expr, PrimValue, Tuple, Var
from .expr_functor import bindings_of
from .merging import merge_neighbours
from .op_names import tvm_name
from .rewriting import FunctionRewriter

__all__ = [
    "FuseOpsByPattern",
    "FusionPattern",
    "MergeCompositeFunctions",
    "PatternCheckContext",
    "RunCodegen",
    "Subgraph",
]


@dataclass(frozen=True)
class PatternCheckContext:
    matched_expr: Expr
    #: What each of the pattern's `annotation_patterns` stands for.
    annotated_expr: Mapping[str, Any]


@dataclass(frozen=True)
class FusionPattern:
    """The part of `name` before its first dot is the back end's. `check` may decline a match."""

    name: str
    pattern: DFPattern
    annotation_patterns: Mapping[str, DFPattern] | None = None
    check: Callable[[PatternCheckContext], object] | None = None
    attrs_getter: Callable[[Mapping[str, Any]], Mapping[str, Any]] | None = None


def _is_closed(match: Match, root: native.Operation) -> bool:
    """Whether nothing outside the match uses a value from inside it."""
    members = {root.id, *(op.id for op in match.interior)}

    def stays_inside(value: native.Value, user: native.Operation) -> bool:
        if members.intersection(op.id for op in (user, *enclosing(user))):
            return True
        if user.name == "relax.yield" and (owner := next(enclosing(user), None)):
            pairs = zip(user.operands, owner.results, strict=True)
            return all(is_local(result) for inner, result in pairs if inner.id == value.id)
        # A composite's parts are the users that count.
        return user.name == "relax.composite"

    def is_local(value: native.Value) -> bool:
        return all(stays_inside(value, user) for user in value.users())

    return all(is_local(value) for op in match.interior for value in op.results)


def _sources(op: native.Operation, members: Iterable[native.Operation]) -> list[native.Value]:
    """Its operands. One that a matched part of a composite gives is that part's result."""
    ids = {member.id for member in members}

    def source(value: native.Value) -> native.Value:
        inner = value
        while (producer := inner.producer) and producer.id not in ids:
            if producer.name != "relax.composite":
                return value
            inner = yielded_for(inner)
        return inner if producer else value

    return list(map(source, op.operands))


class _Outliner:
    def __init__(self, builder: BlockBuilder, binds_constants: bool, names_backend: bool) -> None:
        self._builder = builder
        self._binds_constants, self._names_backend = binds_constants, names_backend

    def run(self, name: str, fusion: FusionPattern) -> None:
        rewriter = FunctionRewriter(self._builder, name)

        def replace(op: native.Operation) -> Expr | None:
            for expr, match in matches_at(fusion.pattern, rewriter.bindings, op):
                named = (fusion.annotation_patterns or {}).items()
                found = {key: match.exprs[part] for key, part in named if part in match.exprs}
                if not isinstance(expr, Call) or not _is_closed(match, op):
                    continue
                if fusion.check is None or fusion.check(PatternCheckContext(expr, found)):
                    attributes = {"Composite": fusion.name, "Primitive": 1}
                    if self._names_backend:
                        attributes["Codegen"] = fusion.name.split(".")[0]
                    attributes |= fusion.attrs_getter(found) if fusion.attrs_getter else {}
                    return self._outline(rewriter, _in_order(match, op), attributes)
            return None

        rewriter.run(replace, erases_unused=True)

    def _outline(
        self, rewriter: FunctionRewriter, ops: list[native.Operation], attributes: dict[str, Any]
    ) -> Expr:
        builder, types = self._builder, rewriter.emitter.types
        inside = {value.id for op in ops for value in op.results}
        outside = {
            x.id: rewriter.bindings.operand(x)
            for op in ops
            for x in _sources(op, ops)
            if x.id not in inside
        }
        passed = {
            key: expr
            for key, expr in outside.items()
            if isinstance(expr, Var) or (isinstance(expr, Constant) and not self._binds_constants)
        }
        params = [
            Var(getattr(x, "name_hint", "") or "param", x.struct_info) for x in passed.values()
        ]
        values: dict[int, Expr] = outside | dict(zip(passed, params, strict=True))

        # Symbols that the parameters' types do not determine are passed too.
        written = [types.write(var.struct_info) for var in params]
        known = set(variables_in(*(size for var in params for size in var.struct_info.sizes())))
        known -= {types.symbols.read(x) for x in native.undetermined_symbols(written)}
        named = [x.struct_info for x in outside.values()] + [
            types.read(x.type) for op in ops for x in op.results
        ]
        options = [types.symbols.read(x) for op in ops if op.regions for x in op.own_symbols()]
        used = variables_in(*(s for info in named for s in info.sizes()), *options)
        sizes = [x for x in used if x not in known]
        params += [Var(size.name, PrimStructInfo(value=size)) for size in sizes]

        stem = "_".join(["fused", *(tvm_name(op).replace(".", "_") for op in ops)])
        name = builder._module.free_name(stem)
        with builder.function(name, params, attributes, private=True):
            emitter = builder._emitter
            with builder.dataflow():
                for op in ops:
                    with originating_from(op.origin):
                        operands = emitter.evaluate_all([values[x.id] for x in _sources(op, ops)])
                        result = _emit_again(emitter, op, operands, types)
                    parts = [result] if len(op.results) == 1 else emitter.items(result)
                    values.update((x.id, part) for x, part in zip(op.results, parts, strict=True))
                output = builder.emit_output(result)
            builder.emit_func_output(output)
        return Call(GlobalVar(name), [*passed.values(), *map(PrimValue, sizes)])


def _emit_again(emitter: Emitter, op: native.Operation, operands: list[Var], types: Types) -> Var:
    if whole := composite_of(op, types):
        return emitter.evaluate(whole.function(**whole.arguments(operands, options_of(op, types))))
    infos = [types.read(x.type) for x in op.results]
    return emitter.operator(op.name, operands, op.attributes, infos, segments=op.segments)


def _in_order(match: Match, root: native.Operation) -> list[native.Operation]:
    """Each matched op after those that it uses."""
    members, ordered = {op.id for op in match.interior}, dict[int, native.Operation]()

    def visit(op: native.Operation) -> None:
        for producer in (value.producer for value in _sources(op, match.interior)):
            if producer and producer.id in members and producer.id not in ordered:
                visit(producer)
        ordered[op.id] = op

    visit(root)
    return list(ordered.values())


def FuseOpsByPattern(
    patterns: Iterable[FusionPattern | Sequence[Any]],
    bind_constants: bool = True,
    annotate_codegen: bool = False,
    entry_functions: Iterable[str] | None = None,
) -> Pass:
    """Moves each match into a private function, whose `Composite` attribute names the pattern.

    Earlier patterns come first. Constants stay inside with `bind_constants`, and are otherwise
    passed. `annotate_codegen` marks the functions for `RunCodegen`.
    """
    fusions = [
        x if isinstance(x, FusionPattern) else FusionPattern(*x)
        for x in as_list(patterns, "patterns")
    ]
    for fusion in fusions:
        as_name(fusion.name, "a pattern's name")
        as_instance(fusion.pattern, DFPattern, "a pattern")
    entries = None if entry_functions is None else as_list(entry_functions, "entry_functions")

    def run(mod: IRModule, remarks: list[str] | None) -> IRModule:
        builder = BlockBuilder(mod)
        outliner = _Outliner(builder, bind_constants, annotate_codegen)
        for function in map(mod.__getitem__, entries or mod.functions):
            if isinstance(function, Function) and "Composite" not in function.attrs:
                for fusion in fusions:
                    outliner.run(function.name, fusion)
        return builder.get()

    return Pass("FuseOpsByPattern", run)


def MergeCompositeFunctions(nest: bool = False) -> Pass:
    """Marks each function of `FuseOpsByPattern` for `RunCodegen`.

    With `nest`, the connected calls of one back end in a dataflow block move into one function
    instead, which has the mark.
    """

    def run(mod: IRModule, remarks: list[str] | None) -> IRModule:
        backends = {
            name: function.attrs["Composite"].split(".")[0]
            for name, function in mod.functions.items()
            if "Composite" in function.attrs and "Codegen" not in function.attrs
        }
        if not nest:
            for name, backend in backends.items():
                mod = mod.with_function(name, mod[name].with_attr("Codegen", backend))
            return mod
        builder = BlockBuilder(mod)
        for function in mod.functions.values():
            if isinstance(function, Function) and not {"Composite", "Codegen"} & {*function.attrs}:
                merge_neighbours(builder, function, backends)
        return builder.get()

    return Pass("MergeCompositeFunctions", run)


@dataclass(frozen=True)
class Subgraph:
    """What a code generator is given. It returns C source, or `ExternalCode`, defining `symbol`."""

    function: Function
    #: The name of the pattern that matched.
    composite: str
    symbol: str
    #: The external kernel: the function's parameters, then its constants, then its results.
    kernel: PrimFunc
    #: The C function's declaration. It names the buffers `in0`... and `out0`..., and the sizes.
    prototype: str
    #: For each operand of the function's calls that is a parameter or a constant, in order of use,
    #: the name of its buffer.
    operands: Sequence[str]
    options: Mapping[str, Any] = field(default_factory=dict)
    #: If the function is made of others, the one that each of its calls goes to, in order.
    parts: Sequence[BaseFunc] = ()


type CodeGenerator = Callable[[Subgraph], str | ExternalCode]

_C_TYPES = {
    "float32": "float",
    "float64": "double",
    "bool": "_Bool",
    "float16": "uint16_t",
    "bfloat16": "uint16_t",
}


def _prototype(symbol: str, kernel: PrimFunc) -> str:
    parts, params = [], kernel.struct_info.params
    for name, info in zip(kernel.param_names, params, strict=True):
        dtype = getattr(info, "dtype", "")
        element = _C_TYPES.get(dtype, f"{dtype}_t")
        is_buffer = isinstance(info, BufferStructInfo)
        is_read = getattr(info, "access", "") == "read"
        parts.append(f"{'const ' * is_read}{element} {'*' * is_buffer}{name}")
    # A symbol's own name may be anything, and must not reach the C source.
    count = len(kernel._operation.symbols())
    return f"int {symbol}({', '.join(parts + [f'int64_t size{i}' for i in range(count)])})"


def _parameter(info: StructInfo, access: str, owner: str) -> BufferStructInfo | PrimStructInfo:
    if isinstance(info, PrimStructInfo) and access == "read":
        return info
    if (
        not isinstance(info, TensorStructInfo)
        or info.ndim < 0
        or any(x is None for x in info.sizes())
    ):
        raise Error(f"'{owner}' cannot be external: it takes or gives {info}, which has no shape")
    return BufferStructInfo(info.sizes(), info.dtype, access)


def _subgraph(
    mod: IRModule, function: Function, symbol: str, options: Mapping[str, Any]
) -> tuple[Subgraph, list[Constant]]:
    bindings, ops = bindings_of(function, with_parts=False)
    used = [bindings.operand(value) for op in ops for value in op.operands]
    params = list(map(bindings.operand, function._operation.regions[0][0].arguments()))
    constants = list(dict.fromkeys(x for x in used if isinstance(x, Constant)))
    names = {expr: f"in{position}" for position, expr in enumerate([*params, *constants])}
    result = function.ret_struct_info
    results = result.fields if isinstance(result, TupleStructInfo) else [result]
    signature = {
        name: _parameter(x.struct_info, "read", function.name) for x, name in names.items()
    }
    signature |= {
        f"out{i}": _parameter(info, "out", function.name) for i, info in enumerate(results)
    }
    kernel = external_kernel(symbol, signature)
    operands = [names[expr] for expr in used if expr in names]
    composite = function.attrs.get("Composite", "")
    parts = [mod[native.decode(op.attributes["callee"])] for op in ops if op.name == "relax.call"]
    prototype = _prototype(symbol, kernel)
    subgraph = Subgraph(function, composite, symbol, kernel, prototype, operands, options, parts)
    return subgraph, constants


def RunCodegen(
    target_options: Mapping[str, Mapping[str, Any]] | None = None,
    entry_functions: Iterable[str] | None = None,
    *,
    generators: Mapping[str, CodeGenerator] | None = None,
) -> Pass:
    """Replaces each function that has a `Codegen` attribute by an external kernel, and its code.

    A back end's generator is in `generators`, or is registered as "relax.ext.<back end>".
    """
    given, options = dict(as_mapping(generators or {}, "generators")), target_options or {}

    def generate(
        mod: IRModule, builder: BlockBuilder, function: Function
    ) -> tuple[GlobalVar, list[Constant]]:
        backend = function.attrs["Codegen"]
        generator = given.get(backend) or get_global_func(f"relax.ext.{backend}", True)
        if generator is None:
            raise Error(
                f"there is no code generator for '{backend}'; register 'relax.ext.{backend}'"
            )
        stem = re.sub(r"\W", "_", f"ext_{backend}_{function.name}", flags=re.ASCII)
        subgraph, constants = _subgraph(
            mod, function, builder._module.free_name(stem), options.get(backend, {})
        )
        code = generator(subgraph)
        if isinstance(code, str):
            code = ExternalCode.c_source(f"#include <stdint.h>\n{code}", f"{subgraph.symbol}.c")
        if not isinstance(code, ExternalCode):
            raise located_error(f"a code generator returns C or ExternalCode, not {kind_of(code)}")
        builder._module.add_external_code([code], vouched=[code])
        return builder.add_func(subgraph.kernel, subgraph.symbol), constants

    def redirect(builder: BlockBuilder, caller: BaseFunc, kernels: Mapping[str, Any]) -> None:
        rewriter = FunctionRewriter(builder, caller.name)

        def replace(op: native.Operation) -> Expr | None:
            if (
                op.name != "relax.call"
                or (name := native.decode(op.attributes["callee"])) not in kernels
            ):
                return None
            kernel, constants, gives_tuple = kernels[name]
            call = call_tir(kernel, [*map(rewriter.bindings.operand, op.operands), *constants])
            is_wrapped = gives_tuple and len(op.results[0].type.describe()[1]) == 1
            return Tuple([call]) if is_wrapped else call

        rewriter.run(replace, erases_unused=False)

    def run(mod: IRModule, remarks: list[str] | None) -> IRModule:
        builder = BlockBuilder(mod)
        functions = [f for f in mod.functions.values() if isinstance(f, Function)]
        kernels = {
            f.name: (*generate(mod, builder, f), isinstance(f.ret_struct_info, TupleStructInfo))
            for f in functions
            if "Codegen" in f.attrs
        }
        for function in functions:
            redirect(builder, function, kernels)
        for name in kernels:
            if mod[name].is_private:
                builder._module.builder.erase(name)
        return builder.get()

    return Pass("RunCodegen", run)
