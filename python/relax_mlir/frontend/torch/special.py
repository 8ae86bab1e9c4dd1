"""`torch.special`: the error functions, Bessel's, and orthogonal polynomials.

They are computed in `float64`, from series and integrals that need no tables of coefficients.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ... import te, tir
from ...ir.prim_expr import PrimExpr
from ...relax import Expr
from ...relax.op.definition import Loops
from .call import Call, Value, converts
from .elementwise import for_each_element
from .gamma import by_formula

_EULER = 0.5772156649015329
_ROOT_PI = math.sqrt(math.pi)


def _polynomial(x: PrimExpr, coefficients: Sequence[float]) -> PrimExpr:
    *lower, highest = coefficients
    return functools.reduce(
        lambda total, k: total * x + k, reversed(lower), tir.const(highest, x.dtype)
    )


def _erfc(z: PrimExpr, is_double: bool, *, scaled: bool = False) -> PrimExpr:
    """`1 - erf(z)` cancels in the tail, where Laplace's continued fraction converges quickly.

    If it is `scaled`, it is times `exp(z^2)`.
    """
    tail, depth = (1.5, 48) if is_double else (4, 4)
    near = tir.min(z, 1e10)
    start = 2 * near * near + 1
    fraction = start + 4 * depth
    for k in range(depth, 0, -1):
        fraction = start + 4 * (k - 1) - 2 * k * (2 * k - 1) / fraction
    far = near * (2 / _ROOT_PI) / fraction
    if scaled:
        return te.if_then_else(z > tail, far * (near / z), te.exp(z * z) * (1 - te.erf(z)))
    return te.if_then_else(z > tail, te.exp(-near * near) * far, 1 - te.erf(z))


def _inverse_erf(y: PrimExpr, rest: PrimExpr, is_double: bool) -> PrimExpr:
    """`rest` is `1 - |y|`. Newton's method, in the tail on the logarithm, from Winitzki's guess."""
    size, logarithm = abs(y), te.log(rest)
    both = logarithm + te.log(1 + size)
    middle = 2 / (math.pi * 0.147) + both / 2
    is_central = size < 0.5
    z = tir.Select(
        is_central,
        size * (_ROOT_PI / 2) * (1 + size * size * (math.pi / 12)),
        te.sqrt(te.sqrt(middle * middle - both / 0.147) - middle),
    )
    for _ in range(3 if is_double else 2):
        scaled = _erfc(z, is_double, scaled=True)
        central, outer = (
            (size - te.erf(z)) * te.exp(z * z),
            (te.log(scaled) - z * z - logarithm) * scaled,
        )
        z += tir.Select(is_central, central, outer) * (_ROOT_PI / 2)
    z = tir.Select(rest == 0, math.inf, z)
    return tir.Select(y < 0, -z, z)


_ERRORS: dict[str, Callable[[PrimExpr, bool], PrimExpr]] = {
    "erfc": _erfc,
    "erfinv": lambda y, is_double: _inverse_erf(y, 1 - abs(y), is_double),
    "special_erfcx": functools.partial(_erfc, scaled=True),
    "special_ndtri": lambda p, is_double: (
        math.sqrt(2) * _inverse_erf(2 * p - 1, 2 * tir.min(p, 1 - p), is_double)
    ),
}


@converts(*_ERRORS)
def _error_function(c: Call, x: Expr) -> Expr:
    return by_formula(c, lambda z: _ERRORS[c.name](z, c.dtype == "float64"), x)


def _ascending(
    x: PrimExpr, order: float, sign: int, terms: int, weight: Any = lambda _: 1
) -> PrimExpr:
    """The power series of I, or with a sign of -1 that of J, without its factor `(x / 2)^order`."""
    factors = [weight(k) / math.factorial(k) / math.gamma(k + order + 1) for k in range(terms)]
    return _polynomial(x * x * (sign / 4), factors)


def _first_kind(
    x: PrimExpr, order: int, sign: int, terms: int = 40, weight: Any = lambda _: 1
) -> PrimExpr:
    series = _ascending(x, order, sign, terms, weight)
    return series * (x / 2) if order else series


def _second_kind(x: PrimExpr, order: int, sign: int, terms: int) -> PrimExpr:
    """Near zero: `pi / 2` times Y, or with a sign of 1 what is K of order 1 and -K of order 0."""

    def digammas(k: int) -> float:
        return sum(1 / j for n in (k, k + order) for j in range(1, n + 1)) / 2 - _EULER

    value = te.log(x / 2) * _first_kind(x, order, sign, terms) - _first_kind(
        x, order, sign, terms, digammas
    )
    return tir.Select(x == 0, sign * math.inf, value + sign / x) if order else value


def _hankel(order: float, terms: int) -> list[float]:
    """The coefficients of the expansions in `1 / x`."""
    steps = [(4 * order**2 - (2 * k - 1) ** 2) / (8 * k) for k in range(1, terms)]
    return [math.prod(steps[:k]) for k in range(terms)]


def _wave(x: PrimExpr, order: float, phase: float) -> PrimExpr:
    """J for a large x, or with a phase of `pi / 2` Y."""
    factors, shift = _hankel(order, 24), (order / 2 + 0.25) * math.pi + phase
    even, odd = (_polynomial(-1 / (x * x), factors[k::2]) for k in range(2))
    cosine = te.cos(x) * math.cos(shift) + te.sin(x) * math.sin(shift)
    sine = te.sin(x) * math.cos(shift) - te.cos(x) * math.sin(shift)
    return te.sqrt(2 / math.pi / x) * (even * cosine - odd / x * sine)


def _with_parity(x: PrimExpr, order: int, value: PrimExpr) -> PrimExpr:
    return tir.Select(x < 0, -value, value) if order else value


def _bessel_j(x: PrimExpr, order: int) -> PrimExpr:
    return tir.Select(
        abs(x) < 12, _first_kind(x, order, -1), _with_parity(x, order, _wave(abs(x), order, 0))
    )


def _bessel_y(x: PrimExpr, order: int) -> PrimExpr:
    return tir.Select(
        x < 12, _second_kind(x, order, -1, 40) * (2 / math.pi), _wave(x, order, math.pi / 2)
    )


def _bessel_i(x: PrimExpr, order: int, *, scaled: bool = False) -> PrimExpr:
    near, size = _first_kind(x, order, 1), abs(x)
    far = _with_parity(
        x, order, _polynomial(-1 / size, _hankel(order, 24)) / te.sqrt(2 * math.pi * size)
    )
    return tir.Select(
        size < 18, *((near * te.exp(-size), far) if scaled else (near, far * te.exp(size)))
    )


def _scaled_k(x: PrimExpr, order: float) -> PrimExpr:
    """From about 2 on. With `x (cosh t - 1) = u^2`, its integral suits the trapezoid rule."""
    total, step = tir.const(0, x.dtype), 0.3
    for k in range(21):
        square = (k * step) ** 2 / x
        if order in (0, 1):
            factor = 1 + square * order
        else:
            power = te.power(1 + square + te.sqrt(square * (square + 2)), order)
            factor = (power + 1 / power) / 2
        total += (
            factor / te.sqrt(2 + square) * (math.exp(-((k * step) ** 2)) * step * (2 if k else 1))
        )
    return total / te.sqrt(x)


def _bessel_k(x: PrimExpr, order: int, *, scaled: bool = False) -> PrimExpr:
    near, far = _second_kind(x, order, 1, 14) * (1 if order else -1), _scaled_k(x, order)
    return tir.Select(x < 2, *((near * te.exp(x), far) if scaled else (near, far * te.exp(-x))))


def _airy(x: PrimExpr) -> PrimExpr:
    size = abs(x)
    z = size * te.sqrt(size) * (2 / 3)
    first, second = (
        _polynomial(
            x * x * x / 9, [1 / math.factorial(k) / math.gamma(k + start) for k in range(40)]
        )
        for start in (2 / 3, 4 / 3)
    )
    near = first / 3 ** (2 / 3) - x * second / 3 ** (4 / 3)
    decaying = te.sqrt(size / 3) / math.pi * _scaled_k(z, 1 / 3) * te.exp(-z)
    waving = te.sqrt(size / 3) * _wave(z, 1 / 3, -math.pi / 6)
    return tir.Select(x > 2.1, decaying, tir.Select(x < -7, waving, near))


def _spherical(x: PrimExpr) -> PrimExpr:
    return tir.Select(x == 0, 1, tir.Select(abs(x) == math.inf, 0, te.sin(x) / x))


_BESSEL: dict[str, Callable[[PrimExpr], PrimExpr]] = {
    "i0": functools.partial(_bessel_i, order=0),
    "special_airy_ai": _airy,
    "special_i1": functools.partial(_bessel_i, order=1),
    "special_spherical_bessel_j0": _spherical,
    **{
        f"special_{name.format(order)}": functools.partial(formula, order=order)
        for order in range(2)
        for name, formula in (
            ("bessel_j{}", _bessel_j),
            ("bessel_y{}", _bessel_y),
            ("i{}e", functools.partial(_bessel_i, scaled=True)),
            ("modified_bessel_i{}", _bessel_i),
            ("modified_bessel_k{}", _bessel_k),
            ("scaled_modified_bessel_k{}", functools.partial(_bessel_k, scaled=True)),
        )
    },
}


@converts(*_BESSEL)
def _bessel(c: Call, x: Expr) -> Expr:
    return by_formula(c, _BESSEL[c.name], x)


def _chebyshev(x: PrimExpr, _: PrimExpr, last: PrimExpr, before: PrimExpr) -> PrimExpr:
    return 2 * x * last - before


#: The one of degree 1, and that of degree k + 1 from x, k and the two before it.
_POLYNOMIALS: dict[str, tuple[Callable[..., PrimExpr], Callable[..., PrimExpr]]] = {
    "chebyshev_polynomial_t": (lambda x: x, _chebyshev),
    "chebyshev_polynomial_u": (lambda x: 2 * x, _chebyshev),
    "chebyshev_polynomial_v": (lambda x: 2 * x - 1, _chebyshev),
    "chebyshev_polynomial_w": (lambda x: 2 * x + 1, _chebyshev),
    "hermite_polynomial_h": (lambda x: 2 * x, lambda x, k, p, q: 2 * (x * p - k * q)),
    "hermite_polynomial_he": (lambda x: x, lambda x, k, p, q: x * p - k * q),
    "laguerre_polynomial_l": (
        lambda x: 1 - x,
        lambda x, k, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1),
    ),
    "legendre_polynomial_p": (
        lambda x: x,
        lambda x, k, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1),
    ),
}


@converts(
    *(f"special_{name}" for name in _POLYNOMIALS),
    *(f"special_shifted_{name}" for name in _POLYNOMIALS if "chebyshev" in name),
)
def _orthogonal(c: Call, *values: Value) -> Expr:
    first, following = _POLYNOMIALS[c.name.removeprefix("special_").removeprefix("shifted_")]

    def recur(kernel: Loops, x: PrimExpr, number: PrimExpr) -> PrimExpr:
        x = 2 * x - 1 if "shifted" in c.name else x
        kernel.assert_(~(number > 2**31), f"{c.name}: the degree must be at most 2^31")
        degree, pair = kernel.let(number.astype("int64")), kernel.alloc([2], "float64", "pair")
        pair[0], pair[1] = 1, first(x)
        with kernel.loop(tir.max(degree, 1) - 1, "k") as k:
            new = kernel.let(following(x, (k + 1).astype("float64"), pair[1], pair[0]))
            pair[0] = pair[1]
            pair[1] = new
        return tir.Select(degree > 0, pair[1], (degree == 0).astype("float64"))

    return for_each_element(c, recur, "float64", *values)
