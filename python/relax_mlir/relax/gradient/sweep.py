"""The pass: a function's bindings are emitted again, and then their rules in reverse."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import Any

from _relax_mlir import native

from ...errors import Error
from ...ir.arguments import FLOATS, as_instance, as_int, as_list
from ...ir.function import Function
from ...ir.module import IRModule, function_name
from ...ir.origin import located_error, originating_from
from ...ir.struct_info import StructInfo, TensorStructInfo, TupleStructInfo
from ...ir.writer import ModuleWriter
from ...transform import Pass, PassContext, run_pipeline
from .. import op
from ..binding import Bindings
from ..block_builder import BlockBuilder
from ..calls import Call
from ..control_flow import DataflowBlock, If, Loop, MatchCast, SeqExpr, VarBinding
from ..expr import Expr, Tuple, TupleGetItem, Var
from ..views import describe, variables_of, view_of
from .rules import rule_for

#: A tensor's gradient, or a list for the items of a tuple. None is zero.
type Adjoint = Expr | list[Adjoint] | None

_PREPARATION = "relax-inline-private-functions,relax-bind-dynamic-dims,relax-dead-code-elimination"


def _holds_floats(info: StructInfo) -> bool:
    if isinstance(info, TupleStructInfo):
        return any(map(_holds_floats, info.fields))
    return getattr(info, "dtype", "float32") in FLOATS and not hasattr(info, "values")


def _bindings_in(body: SeqExpr) -> list[VarBinding]:
    return [binding for block in body.blocks for binding in block.bindings]


def _sum(a: Adjoint, b: Adjoint) -> Adjoint:
    if a is None or b is None:
        return b if a is None else a
    return list(map(_sum, a, b)) if isinstance(a, list) else a + b  # type: ignore[operator]


def _filled(adjoint: Adjoint, value: Expr, info: StructInfo) -> Expr:
    """As an expression, with zeros for None."""
    if not isinstance(info, TupleStructInfo):
        return op.zeros_like(value) if adjoint is None else adjoint  # type: ignore[return-value]
    items = adjoint if isinstance(adjoint, list) else [None] * len(info.fields)
    return Tuple(
        _filled(x, value[k], field)
        for k, (x, field) in enumerate(zip(items, info.fields, strict=True))
    )


def _split(gradient: Any, info: StructInfo) -> Adjoint:
    """Undoes `_filled`."""
    if gradient is None or not isinstance(info, TupleStructInfo):
        return gradient  # type: ignore[no-any-return]
    items = gradient.args if isinstance(gradient, Tuple) else gradient
    return [_split(items[k], field) for k, field in enumerate(info.fields)]


class _Sweep:
    def __init__(self, builder: BlockBuilder, active: Iterable[Var]) -> None:
        self._builder, self._active = builder, set(active)
        self.adjoints: dict[Var, Adjoint] = {}

    def forward(self, body: SeqExpr) -> None:
        for binding in _bindings_in(body):
            self._builder.emit_normalized(binding)
            depends = not self._active.isdisjoint(variables_of(binding.value))
            if depends and _holds_floats(binding.var.struct_info):
                self._active.add(binding.var)

    def add(self, expr: Any, adjoint: Adjoint) -> None:
        if isinstance(expr, Tuple) and isinstance(adjoint, list):
            for item, part in zip(expr.args, adjoint, strict=True):
                self.add(item, part)
        elif expr in self._active:
            self.adjoints[expr] = _sum(self.adjoints.get(expr), adjoint)

    def _emitted(self, adjoint: Adjoint, name: str) -> Adjoint:
        if isinstance(adjoint, list):
            return [self._emitted(item, name) for item in adjoint]
        return None if adjoint is None else self._builder.emit(adjoint, name and f"{name}_adjoint")

    def backward(self, body: SeqExpr) -> None:
        for binding in reversed(_bindings_in(body)):
            var, value = binding.var, binding.value
            if (adjoint := self._emitted(self.adjoints.pop(var, None), var.name_hint)) is None:
                continue
            if isinstance(binding, MatchCast) or isinstance(value, Var):
                self.add(value, self._with_sizes_of(value, adjoint))
            elif isinstance(value, Tuple):
                self.add(value, adjoint)
            elif isinstance(value, TupleGetItem):
                count = len(value.tuple_value.struct_info.fields)  # type: ignore[attr-defined]
                self.add(
                    value.tuple_value, [adjoint if k == value.index else None for k in range(count)]
                )
            elif isinstance(value, If):
                self._through_branches(value, adjoint)
            else:
                self._by_rule(var, value, adjoint)

    def _with_sizes_of(self, value: Expr, adjoint: Adjoint) -> Adjoint:
        info = value.struct_info
        if not isinstance(adjoint, Expr) or any(size is None for size in info.sizes()):
            return adjoint
        return self._builder._emitter.conform(self._builder.emit(adjoint), info)

    def _by_rule(self, var: Var, call: Any, adjoint: Adjoint) -> None:
        rule = rule_for(call) if isinstance(call, Call) else None
        if rule is None:
            what = (
                "a loop"
                if isinstance(call, Loop)
                else f"'{getattr(call.op, 'name', None) or call.op.name_hint}'"
            )
            raise located_error(
                f"Gradient: there is no rule for {what}; see register_gradient", call.origin
            )
        # A rule's gradients are lazy, so only those that are wanted are computed.
        with originating_from(call.origin):
            gradients = rule(var, call, _filled(adjoint, var, var.struct_info), self._builder)
        for arg, gradient in zip(call.args, gradients, strict=False):
            if not self._active.isdisjoint(variables_of(arg)):
                self.add(arg, _split(gradient, arg.struct_info))

    def _through_branches(self, branch: If, adjoint: Adjoint) -> None:
        """The branch that was taken is computed again, beside its gradients."""
        inputs = [var for var in dict.fromkeys(variables_of(branch)) if var in self._active]

        def differentiate(body: SeqExpr) -> Expr:
            inner = _Sweep(self._builder, inputs)
            inner.forward(body)
            inner.add(body.body, adjoint)
            inner.backward(body)
            return Tuple(_filled(inner.adjoints.get(x), x, x.struct_info) for x in inputs)

        sides = (
            functools.partial(differentiate, x) for x in (branch.true_branch, branch.false_branch)
        )
        gradients = self._builder.emit(If(branch.cond, *sides))
        for position, var in enumerate(inputs):
            self.add(var, _split(gradients[position], var.struct_info))


def _prepared(mod: IRModule, name: str) -> Function:
    """The function alone, with its callees inlined and its sizes named."""
    source = mod._contents
    writer = ModuleWriter(source.derive(native.extract(source.module, name, source.context)))
    for other, *_ in native.functions(writer.module):
        writer.builder.set_private(other, other != name)
    with PassContext():
        return as_instance(
            run_pipeline(IRModule._of(writer.snapshot()), _PREPARATION)[name],
            Function,
            "the function",
        )


def _opening_composites(function: Function) -> Bindings:
    """Describes the parts of each composite that has no rule of its own."""
    bindings = describe(function)
    bindings.is_whole = lambda operation: rule_for(bindings.definition(operation)) is not None
    return bindings


def _chosen(params: Sequence[Var], wanted: Any) -> list[Var]:
    if wanted is None:
        return [
            x
            for x in params
            if isinstance(x.struct_info, TensorStructInfo | TupleStructInfo)
            and _holds_floats(x.struct_info)
        ]
    by_name = {param.name_hint: param for param in params}
    names: list[Any] = [
        getattr(x, "name_hint", x)
        for x in ([wanted] if isinstance(wanted, Var | str) else as_list(wanted, "require_grads"))
    ]
    for name in names:
        if (
            name not in by_name
            or names.count(name) > 1
            or not _holds_floats(by_name[name].struct_info)
        ):
            raise Error(
                f"Gradient: {name!r} must be a parameter that holds floats, and be named once"
            )
    return [by_name[name] for name in names]


def Gradient(
    func_name: str,
    require_grads: Var | str | Iterable[Var | str] | None = None,
    target_index: int = 0,
) -> Pass:
    """Adds `<func_name>_adjoint`, which returns the function's result and a tuple of gradients.

    They are those of a float without axes, which is the result or its item at `target_index`, by
    the parameters in `require_grads`: by default all that hold floats.
    """
    name, index = function_name(func_name), as_int(target_index, "target_index")

    def run(mod: IRModule, remarks: list[str] | None) -> IRModule:
        function = _prepared(mod, mod[name].name)
        if not function.is_pure:
            raise Error(f"Gradient: '{name}' must be pure")
        params, body = view_of(function, _opening_composites(function))
        wanted, result = _chosen(params, require_grads), body.struct_info
        is_tuple = isinstance(result, TupleStructInfo)
        infos = result.fields if isinstance(result, TupleStructInfo) else [result]
        if (
            not 0 <= index < len(infos)
            or getattr(infos[index], "ndim", -1) != 0
            or not _holds_floats(infos[index])
        ):
            raise Error(f"Gradient: the result of '{name}' at {index} must be a float without axes")
        seed: Adjoint = op.ones((), infos[index].dtype)  # type: ignore[attr-defined]
        builder = BlockBuilder(IRModule({name: function}))
        is_dataflow = all(isinstance(block, DataflowBlock) for block in body.blocks)
        with builder.function(adjoint_name := f"{name}_adjoint", params):
            with builder.dataflow() if is_dataflow else nullcontext():
                sweep = _Sweep(builder, wanted)
                sweep.forward(body)
                sweep.add(
                    body.body,
                    [seed if k == index else None for k in range(len(infos))] if is_tuple else seed,
                )
                sweep.backward(body)
                gradients = Tuple(_filled(sweep.adjoints.get(x), x, x.struct_info) for x in wanted)
                output = (builder.emit_output if is_dataflow else builder.emit)(
                    [body.body, gradients]
                )
            builder.emit_func_output(output)
        with PassContext():
            cleaned = run_pipeline(builder.get(), "relax-dead-code-elimination")
        return mod.with_function(adjoint_name, cleaned[adjoint_name])

    return Pass("Gradient", run)
