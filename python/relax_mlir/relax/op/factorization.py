"""Factoring matrices, and solving triangular systems, in float64.

Each takes a stack `[..., rows, columns]` and works on its matrices in parallel. The loops are not
blocked, so they suit matrices that fit the cache. Factors are packed and signed as LAPACK's.
"""

import math
from collections.abc import Sequence
from typing import Any

from ... import te, tir
from ...ir.prim_expr import PrimExpr, Size
from ...ir.sizes import simplify
from ..expr import Expr
from .arithmetic import equal, where
from .creation import iota
from .definition import Loops, Steps, sizes_of
from .indexing import common_shape
from .layout import broadcast_to, reshape

#: Jacobi's method converges quadratically, and needs about ten.
_MOST_SWEEPS = 60


def _stacked(s: Steps, x: Expr, batch: Sequence[Size], rank: int = 2) -> Expr:
    own = sizes_of(x := s.cast(x, "float64"))[-rank:]
    return reshape(broadcast_to(x, [*batch, *own]), [math.prod(batch), *own])


def _unstacked(s: Steps, x: Expr, batch: Sequence[Size]) -> Expr:
    return s.emit(reshape(x, [*batch, *sizes_of(s.emit(x))[1:]]))


def _swap(kernel: Loops, buffer: tir.Buffer, first: Any, second: Any) -> None:
    old = kernel.let(buffer[first])
    buffer[first] = buffer[second]
    buffer[second] = old


def diagonal_of(s: Steps, matrices: Expr) -> Expr:
    def compute(a: te.Tensor) -> Any:
        return te.compute(
            [*a.shape[:-2], simplify(tir.min(*a.shape[-2:]))], lambda *i: a(*i, i[-1])
        )

    return s.te(compute, matrices)


def factor_lu(s: Steps, matrices: Expr) -> tuple[Expr, Expr]:
    """L below the diagonal and U from it on, and the row that each step swapped its own with."""
    *batch, rows, columns = sizes_of(matrices := s.emit(matrices))
    kernel, steps = Loops(s), simplify(tir.min(rows, columns))
    a = kernel.operand("matrices", _stacked(s, matrices, batch), updated=True)
    swaps = kernel.result("swaps", [a.shape[0], steps], "int64")
    with kernel.loop(a.shape[0], "n", parallel=True) as n, kernel.loop(steps, "k") as k:
        swaps[n, k] = k
        with (
            kernel.loop(rows - k) as i,
            kernel.if_(abs(a[n, k + i, k]) > abs(a[n, swaps[n, k], k])),
        ):
            swaps[n, k] = k + i
        best = kernel.let(swaps[n, k])
        with kernel.loop(columns, "j") as j:
            _swap(kernel, a, (n, k, j), (n, best, j))
        with kernel.if_(a[n, k, k] != 0), kernel.loop(rows - k - 1) as i:
            a[n, k + 1 + i, k] = factor = kernel.let(a[n, k + 1 + i, k] / a[n, k, k])
            with kernel.loop(columns - k - 1, "j") as j:
                a[n, k + 1 + i, k + 1 + j] -= factor * a[n, k, k + 1 + j]
    packed, swapped = kernel.run()
    return _unstacked(s, packed, batch), _unstacked(s, swapped, batch)


def determinant_factors(s: Steps, packed: Expr, swaps: Expr) -> Expr:
    """The product along their last axis is the determinant."""
    pivots = diagonal_of(s, packed)
    return where(equal(swaps, iota(sizes_of(swaps)[-1:])), pivots, -pivots)


def order_of_rows(s: Steps, swaps: Expr, rows: Size) -> Expr:
    """Which row each place holds after the swaps."""
    *batch, steps = sizes_of(swaps := s.emit(swaps))
    kernel = Loops(s)
    other = kernel.operand("swaps", reshape(swaps, [math.prod(batch), steps]))
    order = kernel.result("order", [other.shape[0], rows], "int64")
    with kernel.loop(other.shape[0], "n") as n:
        with kernel.loop(rows) as i:
            order[n, i] = i
        with kernel.loop(steps, "k") as k:
            kernel.assert_((other[n, k] >= 0) & (other[n, k] < rows), "a pivot is out of range")
            _swap(kernel, order, (n, k), (n, other[n, k]))
    return _unstacked(s, kernel.run(), batch)


def factor_cholesky(s: Steps, matrices: Expr) -> Expr:
    """U with `A = U^T U`, from and in the upper triangle. A failure shows on its diagonal."""
    *batch, _, size = sizes_of(matrices := s.emit(matrices))
    kernel = Loops(s)
    a = kernel.operand("matrices", _stacked(s, matrices, batch), updated=True)
    with kernel.loop(a.shape[0], "n", parallel=True) as n, kernel.loop(size, "k") as k:
        a[n, k, k] = root = kernel.let(tir.sqrt(a[n, k, k]))
        with kernel.loop(size - k - 1, "j") as j:
            a[n, k, k + 1 + j] /= root
        with kernel.loop(size - k - 1) as i:
            factor = kernel.let(a[n, k, row := k + 1 + i])
            with kernel.loop(size - row, "j") as j:
                a[n, row, row + j] -= factor * a[n, k, row + j]
    return _unstacked(s, kernel.run(), batch)


def solve_triangular(s: Steps, a: Expr, b: Expr, *, upper: bool, unit: bool = False) -> Expr:
    """X with `A X = B`. It reads one triangle of A, and with `unit` not the diagonal."""
    (*left, _, _), (*right, size, columns) = (sizes_of(s.emit(x)) for x in (a, b))
    batch, kernel = common_shape(s, left, right), Loops(s)
    x = kernel.operand("sides", _stacked(s, b, batch), updated=True)
    triangle = kernel.operand("triangles", _stacked(s, a, batch))
    with kernel.loop(x.shape[0], "n", parallel=True) as n, kernel.loop(size, "step") as step:
        row = size - 1 - step if upper else step
        with kernel.loop(step, "earlier") as earlier:
            factor = kernel.let(
                triangle[n, row, solved := size - 1 - earlier if upper else earlier]
            )
            with kernel.block(columns) as (j,):
                x[n, row, j] -= factor * x[n, solved, j]
        if not unit:
            with kernel.block(columns) as (j,):
                x[n, row, j] /= triangle[n, row, row]
    return _unstacked(s, kernel.run(), batch)


def _reflect(
    kernel: Loops,
    x: tir.Buffer,
    v: tir.Buffer,
    at: tuple[PrimExpr, PrimExpr],
    tau: PrimExpr,
    first: Any,
) -> None:
    """Applies `1 - tau v v^T` to the columns from `first` on. Column k holds v, but for its 1."""
    (n, k), (_, rows, columns) = at, x.shape
    dots = kernel.alloc([columns], "float64", "dots")
    for is_second in False, True:
        with kernel.loop(rows - k) as i:
            weight = kernel.let(tir.Select(i == 0, 1, v[n, k + i, k]))
            with kernel.loop(columns - first, "j") as j:
                if is_second:
                    x[n, k + i, first + j] -= tau * weight * dots[j]
                else:
                    dots[j] += weight * x[n, k + i, first + j]


def factor_qr(s: Steps, matrices: Expr) -> tuple[Expr, Expr]:
    """Householder's vectors below the diagonal and R from it on, and the factor of each vector."""
    *batch, rows, columns = sizes_of(matrices := s.emit(matrices))
    kernel, steps = Loops(s), simplify(tir.min(rows, columns))
    a = kernel.operand("matrices", _stacked(s, matrices, batch), updated=True)
    taus = kernel.result("taus", [a.shape[0], steps], "float64")
    with kernel.loop(a.shape[0], "n", parallel=True) as n, kernel.loop(steps, "k") as k:
        # The squares are relative to the largest element, so that they stay in range.
        largest, squares = (kernel.alloc([], "float64", name) for name in ("largest", "squares"))
        with kernel.loop(rows - k - 1) as i:
            largest[()] = tir.max(largest[()], abs(a[n, k + 1 + i, k]))
        taus[n, k] = 0
        with kernel.if_(largest[()] != 0):
            head = kernel.let(a[n, k, k])
            scale = kernel.let(tir.max(largest[()], abs(head)))
            with kernel.loop(rows - k) as i:
                squares[()] += (term := a[n, k + i, k] / scale) * term
            norm = tir.sqrt(squares[()]) * scale
            a[n, k, k] = beta = kernel.let(tir.Select(1 / head < 0, norm, -norm))
            taus[n, k] = tau = kernel.let((beta - head) / beta)
            with kernel.loop(rows - k - 1) as i:
                a[n, k + 1 + i, k] /= head - beta
            _reflect(kernel, a, a, (n, k), tau, k + 1)
    packed, factors = kernel.run()
    return _unstacked(s, packed, batch), _unstacked(s, factors, batch)


def multiply_by_q(
    s: Steps, packed: Expr, taus: Expr, other: Expr, *, transposed: bool = False
) -> Expr:
    """`Q @ other`, for the square Q that `factor_qr` describes."""
    *batch, steps = sizes_of(s.emit(taus))
    kernel = Loops(s)
    x = kernel.operand("other", _stacked(s, other, batch), updated=True)
    v = kernel.operand("vectors", _stacked(s, packed, batch))
    factors = kernel.operand("taus", _stacked(s, taus, batch, 1))
    with kernel.loop(x.shape[0], "n", parallel=True) as n, kernel.loop(steps, "step") as step:
        k = step if transposed else steps - 1 - step
        _reflect(kernel, x, v, (n, k), kernel.let(factors[n, k]), 0)
    return _unstacked(s, kernel.run(), batch)


def orthogonalize_rows(s: Steps, matrices: Expr, width: Size) -> Expr:
    """Rotates pairs of rows until their first `width` columns are orthogonal: Jacobi's method.

    The lengths of those are then the singular values. No element may be much larger than 1.
    """
    *batch, rows, columns = sizes_of(matrices := s.emit(matrices))
    kernel = Loops(s)
    a = kernel.operand("matrices", _stacked(s, matrices, batch), updated=True)

    def rotate(n: PrimExpr, p: PrimExpr, q: PrimExpr) -> None:
        sums = kernel.alloc([3], "float64", "sums")
        with kernel.loop(width, "j") as j:
            for k, (first, second) in enumerate([(p, p), (q, q), (p, q)]):
                sums[k] += a[n, first, j] * a[n, second, j]
        with kernel.if_(sums[2] * sums[2] > sums[0] * sums[1] * 2e-31 + 1e-290):
            is_done[()] = False
            ratio = kernel.let((sums[1] - sums[0]) / (2 * sums[2]))
            tangent = kernel.let(1 / (abs(ratio) + tir.sqrt(1 + ratio * ratio)))
            cosine = kernel.let(1 / tir.sqrt(1 + tangent * tangent))
            sine = kernel.let(tir.Select(ratio < 0, -tangent, tangent) * cosine)
            with kernel.block(columns) as (j,):
                x, y = kernel.let(a[n, p, j]), kernel.let(a[n, q, j])
                a[n, p, j], a[n, q, j] = cosine * x - sine * y, sine * x + cosine * y

    with kernel.loop(a.shape[0], "n", parallel=True) as n:
        is_done = kernel.alloc([], "bool", "is_done")
        with kernel.loop(_MOST_SWEEPS, "sweep"), kernel.if_(~is_done[()]):
            is_done[()] = True
            with kernel.loop(rows, "q") as q, kernel.loop(q, "p") as p:
                rotate(n, p, q)
    return _unstacked(s, kernel.run(), batch)
