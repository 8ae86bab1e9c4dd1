"""Operators that only `Gradient` tells from their operand."""

from ..calls import as_calls
from ..composites import composite
from ..expr import Expr, as_expr
from .layout import reshape, shape_of

__all__ = ["end_checkpoint", "no_grad", "start_checkpoint"]


@composite
def no_grad(input: Expr) -> Expr:
    """The same tensor, through which no gradient flows."""
    return reshape(input, shape_of(input))


def start_checkpoint(input: Expr) -> Expr:
    """The same tensor. TVM computes again what lies between the two marks; here it is kept."""
    return as_expr(input)


def end_checkpoint(input: Expr) -> Expr:
    return as_expr(input)


as_calls(globals(), "relax.grad.")
