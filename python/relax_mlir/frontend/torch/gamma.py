"""The gamma functions, and Hurwitz's zeta function.

Most step up to where Stirling's series converges, and reflect what is negative. They are computed
in `float64`, since the terms cancel.
"""

import functools
import math
import operator
from collections.abc import Callable

from ... import te, tir
from ...ir.prim_expr import PrimExpr
from ...relax import Expr
from ...relax.op.definition import Loops, working_dtype
from .call import Call, Value, converts
from .elementwise import for_each_element

_STEPS = 12
#: From here on an approximation is closer than the incomplete function's terms, which cancel.
_HUGE = 1e7
#: Those of even index, from 2 on.
_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6


def _series(y: PrimExpr, divisor: Callable[[int], int]) -> PrimExpr:
    """The sum over even k of B(k) / divisor(k) / y^k."""
    total, square = y * 0, 1 / (y * y)
    for half, number in reversed([*enumerate(_BERNOULLI, 1)]):
        total = (total + number / divisor(2 * half)) * square
    return total


def _log_gamma(x: PrimExpr) -> PrimExpr:
    z = tir.Select(x < 0, 1 - x, x)
    near = tir.min(z, _STEPS)
    passed = functools.reduce(operator.mul, (near + step for step in range(_STEPS)))
    y = tir.Select(z < _STEPS, z + _STEPS, z)
    value = (y - 0.5) * (te.log(y) - 1) + (math.log(2 * math.pi) - 1) / 2
    value += y * _series(y, lambda k: k * (k - 1)) - tir.Select(z < _STEPS, te.log(passed), z * 0)
    sine = te.abs(te.sin((x - te.round(x)) * math.pi))
    value = tir.Select(x < 0, te.log(math.pi / sine) - value, value)
    value = tir.Select(te.abs((x - 1) * (x - 2)) <= 0, x * 0, value)
    return tir.Select(te.abs(x) >= math.inf, te.abs(x), value)


def _digamma(x: PrimExpr) -> PrimExpr:
    z = tir.Select(x < 0, 1 - x, x)
    y = z + _STEPS
    value = te.log(y) - 0.5 / y - tir.Select(y < math.inf, _series(y, lambda k: k), 1 / y)
    value -= functools.reduce(operator.add, (1 / (z + step) for step in range(_STEPS)))
    angle = (x - te.round(x)) * math.pi
    tangent = te.sin(angle) / te.cos(angle)
    # The poles below zero have no sign.
    return tir.Select(x < 0, value - math.pi * tangent / (tangent * tangent), value)


def by_formula(c: Call, formula: Callable[[PrimExpr], PrimExpr], x: Expr) -> Expr:
    return c.te(lambda a: te.compute(a.shape, lambda *i: formula(a[i])), c.cast(x, "float64"))


@converts("lgamma", "digamma")
def _gamma(c: Call, x: Expr) -> Expr:
    return by_formula(c, _log_gamma if c.name == "lgamma" else _digamma, x)


def _zeta_tail(s: PrimExpr, q: PrimExpr) -> PrimExpr:
    """The sum of `(q + k)^-s` from a large q on, by Euler and Maclaurin."""
    total, term = q / (s - 1) + 0.5, s / q / 2
    for half, number in enumerate(_BERNOULLI, 1):
        total += term * number
        term *= (s + 2 * half - 1) * (s + 2 * half) / (q * q) / ((2 * half + 1) * (2 * half + 2))
    return tir.Select((power := te.power(q, -s)) == 0, power, total * power)


def _zeta(kernel: Loops, s: PrimExpr, q: PrimExpr) -> PrimExpr:
    total = kernel.alloc([], "float64", "total")
    # The terms far below zero are those of another such sum, so few are added one by one.
    skipped = kernel.let(tir.Select(q < -_STEPS, te.floor(-q) - _STEPS, 0))
    with kernel.loop(3 * _STEPS, "k") as k:
        total[()] += te.power(q + skipped + k.astype("float64"), -s)
    below = (_zeta_tail(s, 1 - q - skipped) - _zeta_tail(s, 1 - q)) * te.power(s * 0 - 1, s)
    value = total[()] + _zeta_tail(s, q + skipped + 3 * _STEPS) + tir.Select(skipped > 0, below, 0)
    is_pole = (s == 1) | (s > 1) & (q <= 0) & (q == te.floor(q))
    return tir.Select(is_pole, math.inf, tir.Select(s < 1, math.nan, value))


@converts("special_zeta")
def _hurwitz(c: Call, s: Value, q: Value) -> Expr:
    return for_each_element(c, _zeta, "float64", s, q)


@converts("polygamma")
def _polygamma(c: Call, order: int, x: Expr) -> Expr:
    def trigamma(x: PrimExpr) -> PrimExpr:
        z = tir.Select(x < 0.5, 1 - x, x)
        value = functools.reduce(operator.add, (1 / ((z + k) * (z + k)) for k in range(_STEPS)))
        value += (1 + 0.5 / (z + _STEPS) + _series(z + _STEPS, lambda _: 1)) / (z + _STEPS)
        # Eager mode rounds the angle, so that its poles below zero are finite.
        sine = te.sin((x.astype(working_dtype(c.dtype)) * math.pi).astype("float64"))
        return tir.Select(x < 0.5, math.pi**2 / (sine * sine) - value, value)

    if order < 2:
        return by_formula(c, trigamma if order else _digamma, x)
    factorial = math.gamma(order + 1) if order < 171 else math.inf
    return for_each_element(c, _zeta, "float64", order + 1, x) * (
        factorial if order % 2 else -factorial
    )


def _incomplete(kernel: Loops, a: PrimExpr, x: PrimExpr, *, is_upper: bool) -> PrimExpr:
    """A series gives the lower part, and from `a + 1` on a continued fraction the upper one."""
    is_series, is_huge = kernel.let(x < a + 1), kernel.let(~(a < _HUGE))
    count = kernel.let(tir.Select(is_huge | (a < 0), 0, 100 + 9 * te.sqrt(a)).astype("int64"))
    tail = kernel.alloc([], "float64", "tail")
    with kernel.loop(count, "step") as step:
        k, old = (count - step).astype("float64"), tail[()]
        tail[()] = tir.Select(
            is_series, (old + 1) * x / (a + k), k * (a - k) / (x + 2 * k + 1 - a + old)
        )
    part = te.exp(a * te.log(x) - x - _log_gamma(a))
    part *= tir.Select(is_series, (tail[()] + 1) / a, 1 / (x + 1 - a + tail[()]))
    part = tir.Select((x == math.inf) & (a < math.inf) | (a == 0) & (x > 0), 0, part)
    value = tir.Select((is_series & (a != 0)) == is_upper, 1 - part, part)
    # By Wilson and Hilferty, the cube root is then normally distributed.
    normal = te.erf((te.power(x / a, 1 / 3) - 1 + 1 / (9 * a)) * te.sqrt(4.5 * a))
    value = tir.Select(is_huge, (1 - normal if is_upper else 1 + normal) / 2, value)
    return tir.Select((a < 0) | (x < 0), math.nan, value)


@converts("igamma", "igammac")
def _incomplete_gamma(c: Call, a: Expr, x: Expr) -> Expr:
    body = functools.partial(_incomplete, is_upper=c.name == "igammac")
    return for_each_element(c, body, "float64", a, x)
