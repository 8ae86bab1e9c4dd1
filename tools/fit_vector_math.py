"""Prints the coefficients in lib/Schedule/Loops/VectorMath.cpp, lowest degree first."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

type Array = NDArray[np.float64]


def fit(name: str, variable: Array, target: Array, scale: Array, above: int, below: int) -> None:
    """Minimises the largest `|P / Q - target| / scale` by reweighted least squares."""
    reach = np.abs(variable).max()
    powers = np.vander(variable / reach, max(above, below) + 1, increasing=True)
    system = np.hstack([powers[:, : above + 1], -target[:, None] * powers[:, 1 : below + 1]])
    weights = denominator = np.ones_like(target)
    for _ in range(300):
        rows = np.sqrt(weights) / (scale * denominator)
        solution = np.linalg.lstsq(system * rows[:, None], target * rows)[0]
        p, q = solution[: above + 1], np.append(1, solution[above + 1 :])
        denominator = powers[:, : below + 1] @ q
        error = np.abs(powers[:, : above + 1] @ p / denominator - target) / scale
        weights = weights * error / (weights * error).mean()
    print(f"{name}: relative error {error.max():.1e}")
    for part in (p, q):
        print("  " + ", ".join(f"{c / reach**i:.9e}" for i, c in enumerate(part)))


def nodes(low: float, high: float) -> Array:
    return low + (high - low) * (1 - np.cos(np.pi * (np.arange(2000) + 0.5) / 2000)) / 2


def fit_odd(name: str, f: Callable[[float], float], limit: float, above: int, below: int) -> None:
    x = nodes(0, limit)
    ratio = np.vectorize(f)(x) / x
    fit(f"{name}(x) / x in x^2", x * x, ratio, ratio, above, below)


def interpolate_erfc() -> None:
    """For `float64`, from 1 to 6."""

    def scaled(t: Array) -> Array:
        x = 9.6 / (t + 2.2) - 2
        return np.array([math.erfc(each) * math.exp(each * each) for each in x])

    coefficients = chebyshev.cheb2poly(chebyshev.chebinterpolate(scaled, 18))
    print("erfc(x) * exp(x^2) in 9.6 / (x + 2) - 2.2")
    print("  " + ", ".join(f"{c:.16e}" for c in coefficients))


def main() -> None:
    x = nodes(-math.log(2) / 2, math.log(2) / 2)
    fit("(exp(x) - 1 - x) / x^2", x, (np.expm1(x) - x) / x**2, np.exp(x) / x**2, 4, 0)
    x = nodes(math.sqrt(0.5) - 1, math.sqrt(2) - 1)
    fit("(log(1 + x) - x) / x^2", x, (np.log1p(x) - x) / x**2, np.abs(np.log1p(x)) / x**2, 7, 0)
    x = nodes(0, math.pi / 2 + 0.01)
    fit("(sin(x) - x) / x^3 in x^2", x * x, (np.sin(x) - x) / x**3, np.sin(x) / x**3, 3, 0)
    fit_odd("erf", math.erf, 3.92, 5, 5)
    fit_odd("tanh", math.tanh, 9.01, 4, 4)
    interpolate_erfc()


if __name__ == "__main__":
    main()
