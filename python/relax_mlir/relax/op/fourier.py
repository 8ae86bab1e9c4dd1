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
from .arithmetic import equal, left_shift, logical_or, where
from .creation import iota, size_as_tensor
from .definition import Loops, Steps, sizes_of
from .layout import permute_dims, reshape, strided_slice

_SIGNALS_TOGETHER = 8
_MOST_LEVELS = 62


@dataclass(frozen=True)
class Complex:
    """Its parts are scalar expressions, or tensors."""

    real: Any
    imaginary: Any

    @staticmethod
    def read(part: Callable[[int], Any]) -> "Complex":
        return Complex(part(0), part(1))

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imaginary + other.imaginary)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.real - other.real, self.imaginary - other.imaginary)

    def __mul__(self, other: "Complex") -> "Complex":
        return Complex(
            self.real * other.real - self.imaginary * other.imaginary,
            self.real * other.imaginary + self.imaginary * other.real,
        )

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imaginary)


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

    def get_point(self, j: PrimExpr, lane: PrimExpr) -> Complex:
        return Complex.read(lambda part: self.let(self._scratch[j, part, lane]))

    def set_point(self, j: PrimExpr, lane: PrimExpr, z: Complex) -> None:
        self._scratch[j, 0, lane], self._scratch[j, 1, lane] = z.real, z.imaginary

    def butterflies(self, *, inverse: bool) -> None:
        """Forwards it leaves the points in bit-reversed order, and the inverse takes them so."""
        with self.loop(self.levels, "level") as step:
            level = self.levels - 1 - step if inverse else step
            runs, half = self.let(tir.const(1) << level), self.let(self.points >> level + 1)
            with self.loop(runs, "run") as run, self.loop(half, "j") as j:
                root = Complex.read(lambda part: self.let(self._roots[j * runs, part]))
                low = self.let(2 * half * run + j)
                with self.block(self.lanes) as (lane,):
                    a, b = self.get_point(low, lane), self.get_point(low + half, lane)
                    b = b * root.conjugate() if inverse else b
                    self.set_point(low, lane, a + b)
                    self.set_point(low + half, lane, a - b if inverse else (a - b) * root)


def fourier_transform(
    s: Steps, signal: Expr, length: Size, *, inverse: bool = False, onesided: bool = False
) -> Expr:
    """Along the second axis of `[outer, given, inner, 1 or 2]`, which has the parts last.

    With `onesided`, the signal is real and its spectrum has only the first half of the frequencies.
    """
    outer, given, inner, parts = sizes_of(signal := s.emit(signal))
    count = length // 2 + 1 if onesided and not inverse else length
    rows = reshape(permute_dims(signal, [0, 2, 1, 3]), [outer * inner, given, parts])
    # The inverse is the conjugate of the transform of the conjugate.
    signs = const([1, -1], "float64")
    if inverse and parts == 2:
        rows = rows.astype("float64") * signs
    if inverse and onesided:
        # Each term but the first and the middle one also stands for its conjugate.
        twice, whole = iota([given, 1]) * 2, size_as_tensor(length)
        is_single = logical_or(equal(twice, 0), equal(twice, whole))
        rows = where(twice > whole, 0, where(is_single, rows, rows * 2))
    result = _frequencies(s, s.emit(rows), length, count)
    if inverse:
        result = result * signs / size_as_tensor(length).astype("float64")
    if inverse and onesided:
        result = strided_slice(result, [2], [0], [1])
    spectra = reshape(result, [outer, inner, count, 1 if inverse and onesided else 2])
    return permute_dims(spectra, [0, 2, 1, 3])


def _frequencies(s: Steps, signals: Expr, length: Size, count: Size) -> Expr:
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

    def chirped(z: Complex, j: PrimExpr) -> Complex:
        return z if is_direct else z * Complex.read(lambda part: chirp[j, part])

    def transform(signal: Callable[[PrimExpr], PrimExpr]) -> None:
        with kernel.block(simplify(tir.min(samples, length)), kernel.lanes) as (j, lane):
            zero = tir.const(0, "float64")
            z = Complex.read(
                lambda k: x[signal(lane), j, k].astype("float64") if k < parts else zero
            )
            kernel.set_point(j, lane, chirped(z, j))
        kernel.butterflies(inverse=False)
        if not is_direct:
            with kernel.block(size, kernel.lanes) as (j, lane):
                gain = Complex.read(lambda part: spectrum[j, part])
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
                z = Complex.read(lambda part: chirp[distance, part] / size)
                kernel.set_point(j, tir.const(0), z.conjugate())
        kernel.butterflies(inverse=False)
        with kernel.loop(size, "j") as j:
            z = kernel.get_point(j, tir.const(0))
            result[j, 0], result[j, 1] = z.real, z.imaginary

    kernel.each_group(transform)
    return kernel.run()
