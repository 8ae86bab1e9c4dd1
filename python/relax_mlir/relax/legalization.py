"""Legalisation with rules of the user's own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from _relax_mlir import native

from ..ir.arguments import as_mapping, as_name, kind_of
from ..ir.function import Function
from ..ir.module import IRModule
from ..ir.origin import located_error
from ..transform import Pass, native_pass, run_pipeline
from .block_builder import BlockBuilder
from .calls import Call
from .expr import ExprLike
from .op_names import dialect_name, tvm_name
from .rewriting import FunctionRewriter, unless_same

type Legalizer = Callable[[BlockBuilder, Any], ExprLike]


def LegalizeOps(
    customize_legalize_map: Mapping[str, Legalizer] | None = None, enable_warning: bool = False
) -> Pass:
    """Replaces operators by calls of kernels.

    The map gives, by operator, a function `(builder, call)` that returns a replacement such as
    `builder.call_te(...)`. Returning `call` leaves it to the built-in rule.
    """
    rules = dict(as_mapping(customize_legalize_map or {}, "customize_legalize_map"))
    for name, rule in rules.items():
        dialect_name(as_name(name, "an operator's name"))
        if not callable(rule):
            raise located_error(f"the rule for '{name}' must be a function, not {kind_of(rule)}")
    if not rules:
        return native_pass("relax-legalize-ops")

    def apply_rules(builder: BlockBuilder, name: str) -> None:
        function = FunctionRewriter(builder, name)

        def replace(op: native.Operation) -> ExprLike | None:
            rule = rules.get(tvm_name(op)) or rules.get(op.name)
            call = function.bindings.definition(op) if rule else None
            return (
                unless_same(call, rule(builder, call)) if rule and isinstance(call, Call) else None
            )

        function.run(replace, erases_unused=False)

    def run(mod: IRModule, remarks: list[str] | None) -> IRModule:
        builder = BlockBuilder(mod)
        for name, function in mod.functions.items():
            if isinstance(function, Function):
                apply_rules(builder, name)
        return run_pipeline(builder.get(), "relax-legalize-ops", remarks=remarks)

    return Pass("relax-legalize-ops", run)
