"""Functions that are short formulas of the core operators, and keep their digits near zero."""

import functools
import math
from collections.abc import Callable

from ..expr import Expr
from .arithmetic import (
    abs,
    atan2,
    ceil,
    cos,
    equal,
    exp,
    floor,
    log,
    logical_or,
    maximum,
    sin,
    sqrt,
    where,
)
from .creation import ones_like
from .definition import Steps, definition, narrowed, widened

#: Beyond this, 1 vanishes beside a square, even in float64.
_LARGE = 2.0**28


def formula(function: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    """An operator on floats, computed in at least 32 bits and rounded once."""

    def expand(s: Steps, x: Expr) -> Expr:
        return narrowed(function(widened(s.floats(x))), x)

    functools.update_wrapper(expand, function)
    del vars(expand)["__wrapped__"]
    return definition(expand)


def _with_sign_of(x: Expr, magnitude: Expr) -> Expr:
    return where(x < 0, -magnitude, where(equal(x, 0), x, magnitude))


@formula
def log1p(x: Expr) -> Expr:
    """`log(1 + x)`."""
    rounded = 1 + x
    is_exact = logical_or(equal(rounded, 1), equal(x, math.inf))
    # The quotient cancels the rounding of `1 + x`.
    return where(is_exact, x, log(rounded) * (x / (rounded - 1)))


@formula
def expm1(x: Expr) -> Expr:
    """`exp(x) - 1`."""
    power = exp(x)
    near_zero = where(equal(power, 1), x, (power - 1) * (x / log(power)))
    return where(abs(x) < 0.5, near_zero, power - 1)


@formula
def tan(x: Expr) -> Expr:
    return sin(x) / cos(x)


@formula
def atan(x: Expr) -> Expr:
    return atan2(x, ones_like(x))


@formula
def asin(x: Expr) -> Expr:
    return atan2(x, sqrt((1 - x) * (1 + x)))


@formula
def acos(x: Expr) -> Expr:
    return atan2(sqrt((1 - x) * (1 + x)), x)


@formula
def cosh(x: Expr) -> Expr:
    # `exp(x)` overflows before the result does.
    root = exp(abs(x) * 0.5)
    return root * 0.5 * root + 0.5 / root / root


@formula
def sinh(x: Expr) -> Expr:
    excess = expm1(abs(x))
    return _with_sign_of(x, where(abs(x) < 20, (excess + excess / (excess + 1)) * 0.5, cosh(x)))


@formula
def asinh(x: Expr) -> Expr:
    size = abs(x)
    moderate = log1p(size + x * x / (1 + sqrt(1 + x * x)))
    return _with_sign_of(x, where(size < _LARGE, moderate, log(size) + math.log(2)))


@formula
def acosh(x: Expr) -> Expr:
    moderate = log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1))
    return where(x < _LARGE, moderate, log(x) + math.log(2))


@formula
def atanh(x: Expr) -> Expr:
    return (log1p(x) - log1p(-x)) * 0.5


@formula
def trunc(x: Expr) -> Expr:
    """Rounds toward zero."""
    return where(x < 0, ceil(x), floor(x))


@definition
def log_add_exp(s: Steps, x1: Expr, x2: Expr) -> Expr:
    """`log(exp(x1) + exp(x2))`, without overflow."""
    a, b = widened(s.floats(x1)), widened(s.floats(x2))
    return narrowed(maximum(a, b) + log1p(exp(where(equal(a, b), 0, -abs(a - b)))), x1)
