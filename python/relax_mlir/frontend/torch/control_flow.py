"""Branches, loops, assertions, and numbers that are read from tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

from ...ir.prim_expr import Size
from ...relax import Expr, op
from ...relax.op.definition import dtype_of
from .call import Call, Value, converts
from .symbols import expression_of, integer_of


@converts("_local_scalar_dense", "item")
def _item(c: Call, x: Expr) -> Size | Expr:
    scalar, expr, known = (
        c.emit(op.reshape(x, [])),
        expression_of(c.example),
        c.scope.symbols.values,
    )
    value: Size | Expr
    if isinstance(c.example, torch.SymInt | int) and dtype_of(x) != "bool":
        value = integer_of(c, scalar, signed=True)
    else:
        value = scalar if dtype_of(x) == "bool" else c.cast(scalar, "float64")
    # A bool is traced as the test `u == 1` of a new integer.
    for symbol in expr.free_symbols:
        known.setdefault(symbol, value if expr.is_Symbol else c.cast(scalar, "float64"))
    return value


@converts("_assert_scalar")
def _assert_scalar(c: Call, message: str) -> None:
    condition = c.node.args[0]
    example = condition.meta["val"] if isinstance(condition, fx.Node) else condition
    c.scope.symbols.require(c, expression_of(example), message)


@converts("_assert_async", "_functional_assert_async")
def _assert_tensor(c: Call, condition: Expr, message: str = "an assertion failed", *_: Any) -> None:
    c.require(c.cast(condition, "bool"), message)


@converts("_assert_tensor_metadata", "sym_constrain_range_for_size", "sym_constrain_range")
def _hint(c: Call, *_: object) -> None:
    """The types say as much, and the ranges come again as assertions."""
    c.unread.clear()


def _tensors(c: Call, graph: fx.GraphModule, inputs: Sequence[Any]) -> list[Expr]:
    results = c.scope.nested().run(graph, inputs)
    if not all(isinstance(result, Expr) for result in results):
        raise c.error("a branch or a loop may give only tensors")
    return results


@converts("cond", namespace="higher_order")
def _cond(
    c: Call, condition: Value, first: fx.GraphModule, second: fx.GraphModule, inputs: Sequence[Any]
) -> list[Expr]:
    branches = (lambda graph=graph: _tensors(c, graph, inputs) for graph in (first, second))
    return list(c.builder.emit_if(c.tensor(condition, "bool"), *branches))  # type: ignore[arg-type]


@converts("while_loop", namespace="higher_order")
def _while_loop(
    c: Call, test: fx.GraphModule, body: fx.GraphModule, inits: Sequence[Any], others: Sequence[Any]
) -> list[Expr]:
    if not all(isinstance(init, Expr) for init in inits):
        raise c.error("a loop may carry only tensors")

    def step(*carried: Expr) -> tuple[Expr, list[Expr]]:
        updated = _tensors(c, body, [*carried, *others])
        return _tensors(c, test, [*updated, *others])[0], updated

    return list(c.builder.emit_loop(_tensors(c, test, [*inits, *others])[0], list(inits), step))
