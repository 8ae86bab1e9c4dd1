"""Functions of scalar expressions."""

import builtins
import functools
import math
from collections.abc import Callable

import numpy as np

from ..ir.arguments import FLOATS, INTEGERS, DTypeLike, as_dtype
from ..ir.origin import located_error
from ..ir.prim_expr import Number, PrimExpr, PrimLike, as_expr, binary, const, unify


def _of_float(name: str) -> Callable[[PrimLike], PrimExpr]:
    def call(x: PrimLike) -> PrimExpr:
        operand = as_expr(float(x) if isinstance(x, int) else x)
        if operand.dtype in FLOATS:
            return PrimExpr(name, operand.dtype, (operand,))
        if name in ("floor", "ceil", "round", "trunc"):
            return operand
        raise located_error(f"{name} needs a float, not {operand.dtype}; use astype")

    call.__name__ = call.__qualname__ = name
    return call


exp = _of_float("exp")
log = _of_float("log")
sqrt = _of_float("sqrt")
rsqrt = _of_float("rsqrt")
sin = _of_float("sin")
cos = _of_float("cos")
tanh = _of_float("tanh")
erf = _of_float("erf")
floor = _of_float("floor")
ceil = _of_float("ceil")
trunc = _of_float("trunc")
exp2 = _of_float("exp2")
log2 = _of_float("log2")
log10 = _of_float("log10")
log1p = _of_float("log1p")
tan = _of_float("tan")
atan = _of_float("atan")
#: To the nearest integer, ties to even.
round = _of_float("round")


def sigmoid(x: PrimLike) -> PrimExpr:
    return 1 / (1 + exp(-as_expr(x)))


def abs(x: PrimLike) -> PrimExpr:
    return builtins.abs(as_expr(x))


def isnan(x: PrimLike) -> PrimExpr:
    return binary("ne", x, x)


def pow(x: PrimLike, y: PrimLike) -> PrimExpr:
    return binary("pow", x, y)


def min(a: PrimLike, b: PrimLike) -> PrimExpr:
    """The smaller; NaN if either is."""
    return binary("min", a, b)


def max(a: PrimLike, b: PrimLike) -> PrimExpr:
    """The larger; NaN if either is."""
    return binary("max", a, b)


def floordiv(a: PrimLike, b: PrimLike) -> PrimExpr:
    """Rounds down. Like the other integer divisions, it gives 0 for a zero divisor."""
    return binary("floordiv", a, b)


def floormod(a: PrimLike, b: PrimLike) -> PrimExpr:
    return binary("floormod", a, b)


def ceildiv(a: PrimLike, b: PrimLike) -> PrimExpr:
    """For a positive divisor."""
    return (binary("add", a, b) - 1) // b


def truncdiv(a: PrimLike, b: PrimLike) -> PrimExpr:
    """An integer quotient, rounded toward zero."""
    quotient = binary("truncdiv", a, b)
    if quotient.dtype not in INTEGERS:
        raise located_error(f"truncdiv needs integers, not {quotient.dtype}")
    return quotient


def truncmod(a: PrimLike, b: PrimLike) -> PrimExpr:
    return a - truncdiv(a, b) * b


def _shift(op: str) -> Callable[[PrimLike, PrimLike], PrimExpr]:
    def call(x: PrimLike, count: PrimLike) -> PrimExpr:
        """The count is taken modulo the width of `x`."""
        value = as_expr(x)
        if value.dtype not in INTEGERS or as_expr(count).dtype not in INTEGERS:
            raise located_error(f"{op} needs integers")
        amount = as_expr(count).astype(value.dtype) & (8 * np.dtype(value.dtype).itemsize - 1)
        return PrimExpr(op, value.dtype, (value, amount))

    call.__name__ = call.__qualname__ = op
    return call


shift_left = _shift("shift_left")
shift_right = _shift("shift_right")


def as_condition(value: PrimLike) -> PrimExpr:
    condition = as_expr(value)
    if condition.dtype != "bool":
        raise located_error(f"a condition must be a bool, not {condition.dtype}")
    return condition


def all(*conditions: PrimLike) -> PrimExpr:
    """Whether all hold. Every one is evaluated."""
    return functools.reduce(PrimExpr.__and__, map(as_condition, conditions or [True]))


def any(*conditions: PrimLike) -> PrimExpr:
    """Whether any holds. Every one is evaluated."""
    return functools.reduce(PrimExpr.__or__, map(as_condition, conditions or [False]))


def Not(condition: PrimLike) -> PrimExpr:
    return ~as_condition(condition)


def _choice(op: str, condition: PrimLike, true_value: PrimLike, false_value: PrimLike) -> PrimExpr:
    first, second, dtype = unify(true_value, false_value)
    return PrimExpr(op, dtype, (as_condition(condition), first, second))


def if_then_else(cond: PrimLike, t: PrimLike, f: PrimLike) -> PrimExpr:
    """Evaluates only the side that is picked, so the other may be out of bounds."""
    return _choice("if", cond, t, f)


def Select(condition: PrimLike, true_value: PrimLike, false_value: PrimLike) -> PrimExpr:
    """Evaluates both sides."""
    return _choice("select", condition, true_value, false_value)


def Cast(dtype: DTypeLike, value: PrimLike) -> PrimExpr:
    return as_expr(value).astype(dtype)


def IntImm(dtype: DTypeLike, value: Number) -> PrimExpr:
    return const(value, dtype)


FloatImm = IntImm


def min_value(dtype: DTypeLike) -> PrimExpr:
    """The least value; for a float, minus infinity."""
    name = as_dtype(dtype)
    return const(-math.inf if name in FLOATS else name != "bool" and np.iinfo(name).min, name)


def max_value(dtype: DTypeLike) -> PrimExpr:
    """The greatest value; for a float, infinity."""
    name = as_dtype(dtype)
    return const(math.inf if name in FLOATS else name == "bool" or np.iinfo(name).max, name)
