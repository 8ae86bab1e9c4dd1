"""`torch.linalg`: factors, solutions, determinants and spectra of real matrices."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from ... import tir
from ...ir.prim_expr import Size
from ...relax import Expr, op
from ...relax.op.creation import iota, size_as_tensor
from ...relax.op.definition import sizes_of
from ...relax.op.factorization import (
    determinant_factors,
    diagonal_of,
    factor_cholesky,
    factor_lu,
    factor_qr,
    multiply_by_q,
    order_of_rows,
    orthogonalize_rows,
    solve_triangular,
)
from ...relax.op.indexing import common_shape
from .call import Call, converts, is_wanted
from .examples import example_of


def _transposed(c: Call, x: Expr, condition: bool = True) -> Expr:
    rank = len(sizes_of(x := c.emit(x)))
    return c.emit(op.permute_dims(x, [*range(rank - 2), -1, -2])) if condition else x


def _identity(rows: Size, columns: Size) -> Expr:
    return op.equal(iota([rows, 1]), iota([columns])).astype("float64")


def _corner(x: Expr, rows: Size, columns: Size) -> Expr:
    return op.strided_slice(x, [-2, -1], [0, 0], [rows, columns])


def _first_failure(c: Call, fails: Expr) -> Expr:
    """LAPACK's `info`: the first place along the last axis, counted from 1, or else 0."""
    count = sizes_of(fails := c.emit(fails))[-1]
    beyond = size_as_tensor(count + 1)
    first = op.min(op.where(fails, iota([count]) + 1, beyond), -1)
    return c.emit(op.where(first < beyond, first, 0))


@converts("_linalg_check_errors")
def _check_errors(c: Call, info: Expr, name: str) -> None:
    c.option("is_matrix")
    fault = "not positive-definite" if "cholesky" in name else "singular"
    c.scope.steps(name).require(op.equal(info, 0), f"the input matrix is {fault}")


def _checked(c: Call, info: Expr) -> Expr:
    if c.option("check_errors"):
        _check_errors(c, info, c.name)
    return info


@converts("linalg_cholesky_ex", "cholesky")
def _cholesky(c: Call, a: Expr, upper: bool = False) -> Any:
    upper = c.option("upper", upper)
    factor = factor_cholesky(c, _transposed(c, a, not upper))
    info = _first_failure(c, op.logical_not(diagonal_of(c, factor) > 0))
    result = _transposed(c, op.triu(factor), not upper)
    if c.name == "cholesky":
        _check_errors(c, info, c.name)
        return result
    return [result, _checked(c, info)]


@converts("cholesky_solve", "_cholesky_solve_helper")
def _cholesky_solve(c: Call, b: Expr, factor: Expr, upper: bool) -> Expr:
    half = solve_triangular(c, _transposed(c, factor, upper), b, upper=False)
    return solve_triangular(c, _transposed(c, factor, not upper), half, upper=True)


@converts("cholesky_inverse")
def _cholesky_inverse(c: Call, factor: Expr, upper: bool) -> Expr:
    c.require(op.not_equal(diagonal_of(c, factor), 0), "the input matrix is singular")
    result: Expr = _cholesky_solve(c, _identity(*sizes_of(factor)[-2:]), factor, upper)
    return result


@converts("linalg_solve_triangular")
def _solve_triangular(c: Call, a: Expr, b: Expr) -> Expr:
    is_right, unit = not c.option("left", True), c.option("unitriangular", False)
    a, b = (_transposed(c, x, is_right) for x in (a, b))
    x = solve_triangular(c, a, b, upper=c.option("upper") != is_right, unit=unit)
    return _transposed(c, x, is_right)


@converts("triangular_solve")
def _triangular_solve(
    c: Call, b: Expr, a: Expr, upper: bool, flips: bool, unit: bool
) -> list[Expr]:
    x = solve_triangular(c, _transposed(c, a, flips), b, upper=upper != flips, unit=unit)
    return [x, op.broadcast_to(a, [*sizes_of(x)[:-2], *sizes_of(a)[-2:]])]


@converts("linalg_lu_factor_ex")
def _lu_factor(c: Call, a: Expr) -> list[Expr]:
    """PyTorch counts the pivots from 1."""
    if not c.option("pivot", True):
        raise c.error("pivot=False is not supported, as in PyTorch on the CPU")
    packed, swaps = factor_lu(c, a)
    info = _first_failure(c, op.equal(diagonal_of(c, packed), 0))
    return [packed, c.emit(swaps + 1), _checked(c, info)]


@converts("lu_unpack")
def _lu_unpack(c: Call, packed: Expr, pivots: Expr, has_data: bool, has_order: bool) -> list[Expr]:
    *_, rows, columns = sizes_of(packed)
    steps, nothing = tir.min(rows, columns), op.zeros([0])
    lower = op.tril(_corner(packed, rows, steps), -1).astype("float64") + _identity(rows, steps)
    factors = [lower, op.triu(_corner(packed, steps, columns))] if has_data else [nothing] * 2
    if not has_order:
        return [nothing, *factors]
    order = order_of_rows(c, pivots.astype("int64") - 1, rows)
    return [op.equal(iota([rows, 1]), op.expand_dims(order, -2)), *factors]


@converts("linalg_lu")
def _lu(c: Call, a: Expr) -> list[Expr]:
    results: list[Expr] = _lu_unpack(c, *_lu_factor(c, a)[:2], True, True)
    return results


def _rows_in_order(c: Call, x: Expr, order: Expr) -> Expr:
    places = c.emit(op.expand_dims(order, -1))
    sizes = common_shape(c, sizes_of(x), sizes_of(places))
    return op.gather_elements(op.broadcast_to(x, sizes), op.broadcast_to(places, sizes), -2)


@converts("linalg_lu_solve")
def _lu_solve(c: Call, packed: Expr, pivots: Expr, b: Expr) -> Expr:
    is_right = not c.option("left", True)
    x, order = (
        _transposed(c, b, is_right),
        order_of_rows(c, pivots.astype("int64") - 1, sizes_of(packed)[-1]),
    )
    if c.option("adjoint", False) != is_right:
        x = solve_triangular(c, packed := _transposed(c, packed), x, upper=False)
        x = solve_triangular(c, packed, x, upper=True, unit=True)
        x = _rows_in_order(c, x, op.argsort(order, dtype="int64"))
    else:
        x = solve_triangular(c, packed, _rows_in_order(c, x, order), upper=False, unit=True)
        x = solve_triangular(c, packed, x, upper=True)
    return _transposed(c, x, is_right)


@converts("_linalg_solve_ex")
def _solve(c: Call, a: Expr, b: Expr) -> list[Expr]:
    packed, pivots, info = _lu_factor(c, a)
    is_vector = c.example.ndim < len(sizes_of(a))
    x = _lu_solve(c, packed, pivots, op.expand_dims(b, -1) if is_vector else b)
    return [op.squeeze(x, -1) if is_vector else x, packed, pivots, info]


@converts("linalg_inv_ex")
def _inverse(c: Call, a: Expr) -> list[Expr]:
    packed, pivots, info = _lu_factor(c, a)
    return [_lu_solve(c, packed, pivots, _identity(*sizes_of(a)[-2:])), info]


@converts("_linalg_det", "_linalg_slogdet")
def _determinant(c: Call, a: Expr) -> list[Expr]:
    # PyTorch factors the transpose of a contiguous matrix, and its gradient counts on that.
    packed, swaps = factor_lu(c, _transposed(c, a, example_of(c.node.args[0]).is_contiguous()))
    factors = c.emit(determinant_factors(c, packed, swaps))
    if c.name == "_linalg_det":
        return [op.prod(factors, -1), packed, swaps + 1]
    return [op.prod(op.sign(factors), -1), op.sum(op.log(op.abs(factors)), -1), packed, swaps + 1]


@converts("geqrf")
def _packed_qr(c: Call, a: Expr) -> list[Expr]:
    return list(factor_qr(c, a))


@converts("linalg_qr")
def _qr(c: Call, a: Expr, mode: str) -> list[Expr]:
    *_, rows, columns = sizes_of(a)
    packed, taus = factor_qr(c, a)
    kept = rows if mode == "complete" else sizes_of(taus)[-1]
    q = op.zeros([0]) if mode == "r" else multiply_by_q(c, packed, taus, _identity(rows, kept))
    return [q, op.triu(_corner(packed, kept, columns))]


@converts("linalg_householder_product")
def _householder_product(c: Call, packed: Expr, taus: Expr) -> Expr:
    return multiply_by_q(c, packed, taus, _identity(*sizes_of(packed)[-2:]))


@converts("ormqr")
def _times_q(c: Call, packed: Expr, taus: Expr, other: Expr, is_left: bool, flips: bool) -> Expr:
    x = _transposed(c, other, not is_left)
    return _transposed(
        c, multiply_by_q(c, packed, taus, x, transposed=flips == is_left), not is_left
    )


def _scaled(c: Call, a: Expr) -> tuple[Expr, Expr]:
    """Each matrix with elements of at most 1, and what it was divided by."""
    c.require(op.isfinite(a), "the input matrix has elements that are not finite")
    a = c.cast(a, "float64")
    largest = op.max(op.abs(a), [-2, -1], keepdims=True)
    scale = c.emit(op.where(largest > 0, largest, 1))
    return c.emit(a / scale), scale


def _symmetric(c: Call, a: Expr, upper: bool = False) -> Expr:
    a = _transposed(c, a, upper)
    return c.emit(op.tril(a) + _transposed(c, op.tril(a, -1)))


def _row_lengths(c: Call, a: Expr) -> Expr:
    return op.sqrt(op.sum(op.square(orthogonalize_rows(c, a, sizes_of(a)[-1])), -1))


def _is_tall(a: Expr) -> bool:
    """Rows beyond the rank only take time, and end as zeros."""
    *_, rows, columns = sizes_of(a)
    return isinstance(columns, int) and (not isinstance(rows, int) or rows > columns)


def _without(*vectors: int) -> Callable[[fx.Node], bool]:
    """Each vector's sign is arbitrary, and ours would not be eager mode's."""
    return lambda node: not any(is_wanted(node, index) for index in vectors)


@converts("_linalg_svd", when=_without(0, 2))
def _singular_values(c: Call, a: Expr, *_: bool) -> list[Expr | None]:
    a, scale = _scaled(c, _transposed(c, a, _is_tall(a)))
    values = op.topk(_row_lengths(c, a), tir.min(*sizes_of(a)[-2:]), ret_type="values")
    return [None, values * op.squeeze(scale, -1), None]


@converts("_linalg_eigh", when=_without(1))
def _eigenvalues(c: Call, a: Expr, triangle: str, _: bool) -> list[Expr]:
    """After a shift that makes them all positive, they are the singular values."""
    a, scale = _scaled(c, _symmetric(c, a, triangle.upper() == "U"))
    shift = op.max(op.sum(op.abs(a), -1), -1, keepdims=True)
    shifted = c.emit(a + op.expand_dims(shift, -1) * _identity(*sizes_of(a)[-2:]))
    return [(op.sort(c.emit(_row_lengths(c, shifted))) - shift) * op.squeeze(scale, -1)]


@converts("linalg_pinv.atol_rtol_tensor")
def _pseudo_inverse(c: Call, a: Expr) -> Expr:
    """An identity beside the matrix collects the rotations, which are its left singular vectors."""
    is_tall = _is_tall(a)
    a = _symmetric(c, a) if c.option("hermitian") else a
    a, scale = _scaled(c, _transposed(c, a, is_tall))
    *batch, rows, columns = sizes_of(a)
    unit = op.broadcast_to(_identity(rows, rows), [*batch, rows, rows])
    both = orthogonalize_rows(c, op.concat([a, unit], -1), columns)
    right, left = (
        op.strided_slice(both, [-1], [k], [k + n]) for k, n in ((0, columns), (columns, rows))
    )
    squares = c.emit(op.sum(op.square(right), -1, keepdims=True))

    values = op.sqrt(squares) * scale
    least = c.tensor(c.option("atol", 0), "float64")
    usual = c.tensor(tir.max(rows, columns), "float64") * torch.finfo(c.example.dtype).eps
    ratio = c.tensor(c.option("rtol", op.where(least > 0, 0, usual)), "float64")
    least, ratio = (c.emit(op.expand_dims(x, [-2, -1])) for x in (least, ratio))
    is_kept = values > op.maximum(least, ratio * op.max(values, -2, keepdims=True))
    weighted = op.where(is_kept, right / squares / scale, 0)
    return _transposed(c, op.matmul(_transposed(c, weighted), left), is_tall)


@converts("linalg_matrix_exp", loops=True)
def _exponential(c: Call, a: Expr) -> Expr:
    """Taylor's series of the matrix halved to a norm below 1/4, then squared as often."""
    a, unit = c.cast(a, "float64"), c.emit(_identity(*sizes_of(a)[-2:]))
    norm = op.max(op.sum(op.abs(a), -1, keepdims=True), -2, keepdims=True)
    halvings = c.emit(
        op.where(op.isfinite(norm), op.ceil(op.log(op.maximum(norm * 4, 1)) / math.log(2)), 0)
    )
    small, total = c.emit(a * op.power(0.5, halvings)), unit
    for order in range(12, 0, -1):
        total = c.emit(unit + op.matmul(small, total) / order)

    def square(x: Expr, left: Expr) -> tuple[Expr, list[Expr]]:
        return op.max(left) > 1, [op.where(left > 0, op.matmul(x, x), x), left - 1]

    return c.builder.emit_loop(op.max(halvings) > 0, [total, halvings], square)[0]
