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
    def call(x: PrimLike, dtype: DTypeLike | None = None) -> PrimExpr:
        """`dtype`, which TVM once printed, only repeats that of `x`."""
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
sigmoid = _of_float("sigmoid")
#: To the nearest integer, ties to even.
round = _of_float("round")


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
    if (total := binary("add", a, b)).dtype == "int64":
        return (total - 1) // b
    # A narrower sum could wrap.
    return floordiv(a, b) + (floormod(a, b) != 0).astype(total.dtype)


def truncdiv(a: PrimLike, b: PrimLike) -> PrimExpr:
    """An integer quotient, rounded toward zero."""
    quotient = binary("truncdiv", a, b)
    if quotient.dtype not in INTEGERS:
        raise located_error(f"truncdiv needs integers, not {quotient.dtype}")
    return quotient


def truncmod(a: PrimLike, b: PrimLike) -> PrimExpr:
    """The remainder with the sign of `a`, of floats too."""
    return binary("truncmod", a, b)


fmod = truncmod


def shift_left(x: PrimLike, count: PrimLike) -> PrimExpr:
    """A negative count, or the width of `x` or more, shifts every bit out."""
    return binary("shift_left", x, count)


def shift_right(x: PrimLike, count: PrimLike) -> PrimExpr:
    """It keeps the sign, and counts as `shift_left` does."""
    return binary("shift_right", x, count)


def bitwise_and(x: PrimLike, y: PrimLike) -> PrimExpr:
    return binary("and", x, y)


def bitwise_or(x: PrimLike, y: PrimLike) -> PrimExpr:
    return binary("or", x, y)


def bitwise_xor(x: PrimLike, y: PrimLike) -> PrimExpr:
    return binary("xor", x, y)


def bitwise_not(x: PrimLike) -> PrimExpr:
    return ~as_expr(x)


def popcount(x: PrimLike) -> PrimExpr:
    """The number of bits that are set, in the dtype of `x`."""
    value = as_expr(x)
    if value.dtype not in INTEGERS:
        raise located_error(f"popcount needs an integer, not {value.dtype}")
    # Sums of neighbouring fields, whose width doubles with each step.
    width = 8 * np.dtype(value.dtype).itemsize
    count, field = value.astype(f"uint{width}"), 1
    while field < width:
        mask = const((2**width - 1) // (2**field + 1), count.dtype)
        count, field = (count & mask) + (count >> field & mask), 2 * field
    return count.astype(value.dtype)


def reinterpret(dtype: DTypeLike, value: PrimLike) -> PrimExpr:
    """The same bits as another dtype of the same width."""
    expr, name = as_expr(value), as_dtype(dtype)
    if name == expr.dtype:
        return expr
    if "bool" in (name, expr.dtype) or np.dtype(name).itemsize != np.dtype(expr.dtype).itemsize:
        raise located_error(f"reinterpret: a {expr.dtype} and a {name} differ in width")
    return PrimExpr("bitcast", name, (expr,))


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


def if_then_else(
    cond: PrimLike, t: PrimLike, f: PrimLike, dtype: DTypeLike | None = None
) -> PrimExpr:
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
