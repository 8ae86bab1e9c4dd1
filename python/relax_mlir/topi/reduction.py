"""Operators that combine the elements along axes. Without `axis`, all axes are reduced."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .. import te
from ..ir.arguments import as_ints
from ..ir.origin import located_error
from ..ir.prim_expr import PrimExpr
from ..relax.op.layout import axis_of
from .elementwise import broadcast_indices
from .shapes import shape_from


def _reduction(name: str, reducer: Callable[..., Any]) -> Callable[..., Any]:
    def call(
        data: te.Tensor, axis: int | Sequence[int] | None = None, keepdims: bool = False
    ) -> Any:
        given = range(data.ndim) if axis is None else as_ints(axis, "axis")
        positions = sorted({axis_of(position, data.ndim, name) for position in given})
        axes = {i: te.reduce_axis((0, data.shape[i]), f"k{i}") for i in positions}
        shown = [i for i in range(data.ndim) if keepdims or i not in axes]

        def element(*at: PrimExpr) -> Any:
            term = data(*(axes[i] if i in axes else at[shown.index(i)] for i in range(data.ndim)))
            return reducer(term, axis=list(axes.values())) if axes else term

        shape = shape_from(name, data.shape, axis=tuple(axes), keepdims=bool(keepdims) or None)
        return te.compute(shape, element, f"{data.name}_red")

    call.__name__ = call.__qualname__ = name
    return call


sum = _reduction("sum", te.sum)
max = _reduction("max", te.max)
min = _reduction("min", te.min)
prod = _reduction("prod", te.comm_reducer(lambda x, y: x * y, lambda dtype: 1, "prod"))


def matmul(a: te.Tensor, b: te.Tensor, transp_a: bool = False, transp_b: bool = False) -> Any:
    """Of matrices, whose leading axes broadcast."""
    if a.ndim < 2 or b.ndim < 2:
        raise located_error("matmul: both operands need two axes or more")
    left, right = -1 if transp_a else 1, -1 if transp_b else 1
    lhs, rhs = [*a.shape[:-2], *a.shape[-2:][::left]], [*b.shape[:-2], *b.shape[-2:][::right]]
    shape = shape_from("matmul", lhs, rhs)
    batch, k = shape[:-2], te.reduce_axis((0, lhs[-1]), "k")

    def element(*at: PrimExpr) -> Any:
        x = a(*broadcast_indices(a.shape[:-2], at[:-2], batch), *(at[-2], k)[::left])
        y = b(*broadcast_indices(b.shape[:-2], at[:-2], batch), *(k, at[-1])[::right])
        return te.sum(x * y, axis=k)

    return te.compute(shape, element, "T_matmul")
