"""The logarithm of the gamma function, and its derivative.

Both step up to where Stirling's series converges, and reflect what is negative. They are computed
in `float64`, since the terms cancel.
"""

import functools
import math
import operator
from collections.abc import Callable

from ... import te, tir
from ...ir.prim_expr import PrimExpr
from ...relax import Expr
from .call import Call, converts

_STEPS = 12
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


@converts("lgamma", "digamma")
def _gamma(c: Call, x: Expr) -> Expr:
    formula = _log_gamma if c.name == "lgamma" else _digamma
    return c.te(lambda a: te.compute(a.shape, lambda *i: formula(a[i])), c.cast(x, "float64"))
