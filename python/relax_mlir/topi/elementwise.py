"""Operators on each element. Operands broadcast as in NumPy, and may be scalars."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from .. import te, tir
from ..ir.arguments import FLOATS, DTypeLike
from ..ir.prim_expr import PrimExpr, Size, binary, unify
from ..ir.sizes import decide
from .shapes import shape_from


def broadcast_shape(*shapes: Sequence[Size]) -> list[Size]:
    first, *others = dict.fromkeys(map(tuple, shapes or [()]))
    return functools.reduce(functools.partial(shape_from, "add"), others, list(first))


def broadcast_indices(
    shape: Sequence[Size], at: Sequence[PrimExpr], full: Sequence[Size]
) -> list[Any]:
    """A size that is one only at run time reads index 0 too. Any other mismatch is out of range."""
    skipped = len(full) - len(shape)
    return [
        index
        if decide(size, whole)
        else 0
        if decide(size, 1)
        else index * tir.min(tir.max(size - 1, 1 - size), 1)
        for size, index, whole in zip(shape, at[skipped:], full[skipped:], strict=True)
    ]


def elementwise(name: str, function: Callable[..., Any], *operands: Any) -> Any:
    shape = broadcast_shape(*(x.shape for x in operands if isinstance(x, te.Tensor)))

    def element(*at: PrimExpr) -> Any:
        return function(
            *(
                x(*broadcast_indices(x.shape, at, shape)) if isinstance(x, te.Tensor) else x
                for x in operands
            )
        )

    return te.compute(shape, element, f"T_{name}")


def _of(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*operands: Any) -> Any:
        return elementwise(name, function, *operands)

    call.__name__ = call.__qualname__ = name
    return call


def _divide(a: Any, b: Any) -> PrimExpr:
    is_float = binary("mul", a, b).dtype in FLOATS
    return binary("div", a, b) if is_float else tir.truncdiv(a, b)


def _of_truths(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*(tir.Cast("bool", x) for x in operands))


add = _of("add", operator.add)
subtract = _of("subtract", operator.sub)
multiply = _of("multiply", operator.mul)
divide = _of("divide", _divide)
mod = _of("mod", tir.truncmod)
floor_divide = _of("floor_divide", operator.floordiv)
floor_mod = _of("floor_mod", operator.mod)
power = _of("power", tir.pow)
maximum = _of("maximum", tir.max)
minimum = _of("minimum", tir.min)
equal = _of("equal", operator.eq)
not_equal = _of("not_equal", operator.ne)
less = _of("less", operator.lt)
less_equal = _of("less_equal", operator.le)
greater = _of("greater", operator.gt)
greater_equal = _of("greater_equal", operator.ge)
logical_and = _of("logical_and", _of_truths(operator.and_))
logical_or = _of("logical_or", _of_truths(operator.or_))
logical_xor = _of("logical_xor", _of_truths(operator.xor))
logical_not = _of("logical_not", _of_truths(operator.invert))
bitwise_and = _of("bitwise_and", tir.bitwise_and)
bitwise_or = _of("bitwise_or", tir.bitwise_or)
bitwise_xor = _of("bitwise_xor", tir.bitwise_xor)
bitwise_not = _of("bitwise_not", tir.bitwise_not)
left_shift = _of("left_shift", lambda x, count: tir.shift_left(unify(x, count)[0], count))
right_shift = _of("right_shift", lambda x, count: tir.shift_right(unify(x, count)[0], count))
where = _of("where", tir.Select)
identity = _of("identity", lambda x: x)
negative = _of("negative", operator.neg)
abs = _of("abs", tir.abs)
exp = _of("exp", tir.exp)
log = _of("log", tir.log)
sqrt = _of("sqrt", tir.sqrt)
rsqrt = _of("rsqrt", tir.rsqrt)
sin = _of("sin", tir.sin)
cos = _of("cos", tir.cos)
tanh = _of("tanh", tir.tanh)
erf = _of("erf", tir.erf)
sigmoid = _of("sigmoid", tir.sigmoid)
floor = _of("floor", tir.floor)
ceil = _of("ceil", tir.ceil)
round = _of("round", tir.round)
clip = _of("clip", lambda x, low, high: tir.max(tir.min(x, high), low))


def reinterpret(x: te.Tensor, dtype: DTypeLike) -> Any:
    return elementwise("reinterpret", lambda element: tir.reinterpret(dtype, element), x)


def cast(x: te.Tensor, dtype: DTypeLike) -> Any:
    return elementwise("cast", lambda element: element.astype(dtype), x)
