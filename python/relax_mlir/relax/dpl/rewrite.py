"""Rewriting the bindings that match a pattern."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, overload

from _relax_mlir import native

from ...ir.arguments import as_instance
from ...ir.function import BaseFunc, Function
from ...ir.module import IRModule
from ..binding import Bindings
from ..block_builder import BlockBuilder
from ..expr import Expr, ExprLike
from ..expr_functor import bindings_of
from ..rewriting import FunctionRewriter, builder_around, unless_same
from .pattern import DFPattern, Match

type Rewriter = Callable[[Any, Mapping[DFPattern, Any]], ExprLike]


def matches_at(
    pattern: DFPattern, bindings: Bindings, op: native.Operation
) -> Iterator[tuple[Expr, Match]]:
    """The ways in which a pattern matches with `op` as its root, which never has effects."""
    if not op.has_effects:
        expr = bindings.definition(op)
        yield from ((expr, match) for match in pattern.ways(expr, Match(bindings, op)))


def find_matches(pattern: DFPattern, func: BaseFunc) -> list[dict[DFPattern, Any]]:
    """For each binding that matches, in order, what the parts of the pattern stand for."""
    bindings, ops = bindings_of(func)
    firsts = (
        next(matches_at(as_instance(pattern, DFPattern, "pattern"), bindings, op), None)
        for op in ops
    )
    return [dict(first[1].exprs) for first in firsts if first]


def _rewrite(builder: BlockBuilder, name: str, pattern: DFPattern, rewriter: Rewriter) -> None:
    function = FunctionRewriter(builder, name)

    def replace(op: native.Operation) -> ExprLike | None:
        for expr, match in matches_at(pattern, function.bindings, op):
            if (result := unless_same(expr, rewriter(expr, dict(match.exprs)))) is not None:
                return result
        return None

    function.run(replace, erases_unused=True)


@overload
def rewrite_call(pattern: DFPattern, rewriter: Rewriter, func: IRModule) -> IRModule: ...
@overload
def rewrite_call(pattern: DFPattern, rewriter: Rewriter, func: BaseFunc) -> BaseFunc: ...
def rewrite_call(pattern: DFPattern, rewriter: Rewriter, func: Any) -> Any:
    """Replaces each match in a function, or a module, by `rewriter(expr, matches)`.

    Bindings are taken once, in order, so a match sees the replacements before it. Returning `expr`
    declines. The types that follow are derived again, and what is left unused goes.
    """
    as_instance(pattern, DFPattern, "pattern")
    is_module = isinstance(func, IRModule)
    builder = BlockBuilder(func) if is_module else builder_around(func)
    for function in func.functions.values() if is_module else [func]:
        if isinstance(function, Function):
            _rewrite(builder, function.name, pattern, rewriter)
    return builder.get() if is_module else builder.get()[func.name]
