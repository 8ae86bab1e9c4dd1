"""The fast Fourier transform, of any length, in float64.

A length that is known to be a power of two is halved in place. Any other becomes a circular
convolution of such a length, by Bluestein's identity `jk = (j^2 + k^2 - (k - j)^2) / 2`. Vectors
run across several signals.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ... import te, tir
from ...ir.prim_expr import PrimExpr, Size
from ...ir.sizes import simplify
from ..expr import Expr, const
from . import reduction
from .arithmetic import left_shift
from .creation import iota, size_as_tensor
from .definition import Loops, Steps, sizes_of

_SIGNALS_TOGETHER = 8
_MOST_LEVELS = 62


@dataclass(frozen=True)
class _Complex:
    real: PrimExpr
    imaginary: PrimExpr

    @staticmethod
    def read(part: Callable[[int], PrimExpr]) -> "_Complex":
        return _Complex(part(0), part(1))

    def __add__(self, other: "_Complex") -> "_Complex":
        return _Complex(self.real + other.real, self.imaginary + other.imaginary)

    def __sub__(self, other: "_Complex") -> "_Complex":
        return _Complex(self.real - other.real, self.imaginary - other.imaginary)

    def __mul__(self, other: "_Complex") -> "_Complex":
        return _Complex(
            self.real * other.real - self.imaginary * other.imaginary,
            self.real * other.imaginary + self.imaginary * other.real,
        )

    def conjugate(self) -> "_Complex":
        return _Complex(self.real, -self.imaginary)


def _on_circle(s: Steps, count: Size, turns: Callable[[PrimExpr], PrimExpr]) -> Expr:
    """`exp(-2 pi i turns(j))`, as `[count, 2]`."""

    def element(j: PrimExpr, part: PrimExpr) -> PrimExpr:
        angle = turns(j) * (-2 * math.pi)
        return te.if_then_else(part == 0, te.cos(angle), te.sin(angle))

    return s.te(lambda: te.compute([count, 2], element))


def _ratio(above: PrimExpr, below: Size) -> PrimExpr:
    return above.astype("float64") / below


def _levels_for(s: Steps, least: Size) -> tuple[Size, Size]:
    """The exponent of the first power of two from `least` on, and that power."""
    if isinstance(least, int):
        return (least - 1).bit_length(), 1 << (least - 1).bit_length()
    one = const(1, "int64")
    is_short = left_shift(one, iota([_MOST_LEVELS])) < size_as_tensor(least)
    levels = s.emit(reduction.sum(is_short.astype("int64")))
    return s.name_sizes(levels)[0], s.name_sizes(left_shift(one, levels))[0]


def _reversed_bits(s: Steps, size: Size, levels: Size) -> Expr:
    def element(j: PrimExpr) -> Any:
        bit = te.reduce_axis((0, levels), "bit")
        return te.sum((j >> bit & 1) << (levels - 1 - bit), axis=bit)

    return s.te(lambda: te.compute([size], element))


class _Transform(Loops):
    """Takes a few signals at a time through a scratch of `2^levels` points."""

    def __init__(self, s: Steps, signals: Size, levels: Size, size: Size) -> None:
        super().__init__(s)
        self.signals, self.levels, self.points = signals, levels, size
        self.lanes = simplify(tir.min(signals, _SIGNALS_TOGETHER))
        self._roots = self.operand("roots", _on_circle(s, size // 2, lambda j: _ratio(j, size)))

    def each_group(self, body: Callable[[Callable[[PrimExpr], PrimExpr]], None]) -> None:
        """`body` gets the signal of each lane. In the last group, some lanes repeat a signal."""
        with self.loop(tir.ceildiv(self.signals, _SIGNALS_TOGETHER), parallel=True) as group:
            self._scratch = self.alloc([self.points, 2, self.lanes], "float64", "points")
            body(lambda lane: tir.min(group * _SIGNALS_TOGETHER + lane, self.signals - 1))

    def get_point(self, j: PrimExpr, lane: PrimExpr) -> _Complex:
        return _Complex.read(lambda part: self.let(self._scratch[j, part, lane]))

    def set_point(self, j: PrimExpr, lane: PrimExpr, z: _Complex) -> None:
        self._scratch[j, 0, lane], self._scratch[j, 1, lane] = z.real, z.imaginary

    def butterflies(self, *, inverse: bool) -> None:
        """Forwards it leaves the points in bit-reversed order, and the inverse takes them so."""
        with self.loop(self.levels, "level") as step:
            level = self.levels - 1 - step if inverse else step
            runs, half = self.let(tir.const(1) << level), self.let(self.points >> level + 1)
            with self.loop(runs, "run") as run, self.loop(half, "j") as j:
                root = _Complex.read(lambda part: self.let(self._roots[j * runs, part]))
                low = self.let(2 * half * run + j)
                with self.block(self.lanes) as (lane,):
                    a, b = self.get_point(low, lane), self.get_point(low + half, lane)
                    b = b * root.conjugate() if inverse else b
                    self.set_point(low, lane, a + b)
                    self.set_point(low + half, lane, a - b if inverse else (a - b) * root)


def fourier_transform(s: Steps, signals: Expr, length: Size, count: Size) -> Expr:
    """The first `count` frequencies, as `[signals, count, 2]`.

    `signals` is `[signals, samples, 1 or 2]`, and is cut or padded with zeros to `length`.
    """
    number, samples, parts = sizes_of(signals)
    is_direct = isinstance(length, int) and length.bit_count() == 1
    levels, size = _levels_for(s, length if is_direct else simplify(length + count - 1))
    kernel = _Transform(s, number, levels, size)
    x = kernel.operand("signals", signals)
    if is_direct:
        order = kernel.operand("order", _reversed_bits(s, size, levels))
    else:
        factors = _on_circle(s, length, lambda j: _ratio(j * j % (2 * length), 2 * length))
        chirp = kernel.operand("chirp", factors)
        spectrum = kernel.operand("spectrum", _chirp_spectrum(s, factors, count, levels, size))
    result = kernel.result("result", [number, count, 2], "float64")

    def chirped(z: _Complex, j: PrimExpr) -> _Complex:
        return z if is_direct else z * _Complex.read(lambda part: chirp[j, part])

    def transform(signal: Callable[[PrimExpr], PrimExpr]) -> None:
        with kernel.block(simplify(tir.min(samples, length)), kernel.lanes) as (j, lane):
            zero = tir.const(0, "float64")
            z = _Complex.read(
                lambda k: x[signal(lane), j, k].astype("float64") if k < parts else zero
            )
            kernel.set_point(j, lane, chirped(z, j))
        kernel.butterflies(inverse=False)
        if not is_direct:
            with kernel.block(size, kernel.lanes) as (j, lane):
                gain = _Complex.read(lambda part: spectrum[j, part])
                kernel.set_point(j, lane, kernel.get_point(j, lane) * gain)
            kernel.butterflies(inverse=True)
        with kernel.loop(kernel.lanes, "lane") as lane, kernel.loop(count, "k") as k:
            z = chirped(kernel.get_point(order[k] if is_direct else k, lane), k)
            result[signal(lane), k, 0], result[signal(lane), k, 1] = z.real, z.imaginary

    kernel.each_group(transform)
    return kernel.run()


def _chirp_spectrum(s: Steps, factors: Expr, count: Size, levels: Size, size: Size) -> Expr:
    """Of the conjugate chirp at all `k - j`, divided by `size`, in bit-reversed order."""
    kernel = _Transform(s, 1, levels, size)
    chirp = kernel.operand("chirp", factors)
    result = kernel.result("spectrum", [size, 2], "float64")

    def transform(_: object) -> None:
        with kernel.loop(size, "j") as j:
            distance = kernel.let(tir.Select(j < count, j, size - j))
            with kernel.if_(distance < chirp.shape[0]):
                z = _Complex.read(lambda part: chirp[distance, part] / size)
                kernel.set_point(j, tir.const(0), z.conjugate())
        kernel.butterflies(inverse=False)
        with kernel.loop(size, "j") as j:
            z = kernel.get_point(j, tir.const(0))
            result[j, 0], result[j, 1] = z.real, z.imaginary

    kernel.each_group(transform)
    return kernel.run()
