"""Reductions over axes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ..ir.arguments import as_list, as_text, kind_of
from ..ir.origin import located_error
from ..ir.prim_expr import PrimExpr, PrimLike, Size, as_expr, as_size, binary, const
from ..ir.sizes import simplify
from ..tir import intrinsics
from ..tir.statements import Reduction

type Axes = ReduceAxis | Sequence[ReduceAxis]


class ReduceAxis(PrimExpr):
    """An index that a reduction runs over."""

    start: Size
    extent: Size


def reduce_axis(dom: tuple[Size, Size], name: str = "rv") -> ReduceAxis:
    """An index from `dom[0]` up to `dom[1]`. If that range is empty, so is the reduction."""
    bounds = [as_size(bound, "a bound") for bound in as_list(dom, "a range")]
    if len(bounds) != 2:
        raise located_error(f"a range is a start and an end, not {len(bounds)} numbers")
    axis = ReduceAxis("index", "int64", value=as_text(name, "a name"))
    extent = binary("max", bounds[1] - bounds[0], 0)
    vars(axis).update(start=simplify(bounds[0]), extent=simplify(extent))
    return axis


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _typed_like(values: Any, terms: Sequence[PrimExpr], what: str) -> tuple[PrimExpr, ...]:
    items = _as_tuple(values)
    if len(items) != len(terms):
        raise located_error(f"{what} has {len(items)} values, but {len(terms)} are reduced")
    exprs = tuple(
        item if isinstance(item, PrimExpr) else const(item, term.dtype)
        for item, term in zip(items, terms, strict=True)
    )
    for expr, term in zip(exprs, terms, strict=True):
        if expr.dtype != term.dtype:
            raise located_error(f"{what} is {expr.dtype}, but the reduced value is {term.dtype}")
    return exprs


def comm_reducer(
    fcombine: Callable[[Any, Any], Any],
    fidentity: Callable[..., Any],
    name: str = "reduce",
    *,
    any_order: bool = False,
) -> Callable[..., Any]:
    """Makes a reduction like `te.sum` of an associative, commutative `fcombine(x, y)`.

    `fidentity(dtype)` is its value for no terms. To carry several values, reduce a tuple: `x` and
    `y` are then tuples, and `fidentity` takes a dtype for each.

    A single sum, product, minimum, maximum or bit operation is always regrouped for speed. Anything
    else takes its terms in order, unless `any_order` allows vectors and threads to fold parts of
    them. `fcombine` must then use only its arguments and constants, and be commutative in ties too.
    """

    def reducer(
        expr: Any, axis: Axes | PrimLike, where: PrimLike | None = None, init: Any = None
    ) -> Any:
        axes = _as_tuple(axis)
        if not all(isinstance(item, ReduceAxis) for item in axes):
            raise located_error(f"{name}: an axis must come from te.reduce_axis")
        if len(set(map(id, axes))) != len(axes):
            raise located_error(f"{name}: an axis is listed twice")

        several = isinstance(expr, tuple | list)
        terms = tuple(map(as_expr, _as_tuple(expr)))
        carried, incoming = (
            tuple(PrimExpr("scalar", term.dtype, value=side) for term in terms) for side in "xy"
        )
        combined = fcombine(carried, incoming) if several else fcombine(carried[0], incoming[0])
        start = fidentity(*(term.dtype for term in terms)) if init is None else init
        updates = _typed_like(combined, terms, f"the combined value of {name}")
        # Plain sums regroup as they are, and a merge region would keep them from being widened.
        are_sums = all(
            update.op == "add" and {*map(id, update.operands)} == {id(x), id(y)}
            for update, x, y in zip(updates, carried, incoming, strict=True)
        )
        reduction = Reduction(
            tuple((item, item.start, item.extent) for item in axes),
            terms,
            _typed_like(start, terms, f"the initial value of {name}"),
            carried,
            incoming,
            updates,
            None if where is None else intrinsics.as_condition(where),
            bool(any_order) and init is None and not are_sums,
        )
        results = [PrimExpr("reduce", t.dtype, value=(reduction, i)) for i, t in enumerate(terms)]
        return tuple(results) if several else results[0]

    def reduce_or_combine(expr: Any, *others: Any, **options: Any) -> Any:
        """`f(term, axis=k, where=..., init=...)` reduces; `f(a, b, ...)` combines scalars."""
        if not others and not options:
            raise located_error(f"{name} needs an axis, or more values")
        if options or isinstance(others[0], ReduceAxis | tuple | list):
            return reducer(expr, *others, **options)
        return functools.reduce(fcombine, others, as_expr(expr))

    for function in (fcombine, fidentity):
        if not callable(function):
            raise located_error(f"comm_reducer needs two functions, not {kind_of(function)}")
    reduce_or_combine.__name__ = reduce_or_combine.__qualname__ = name
    return reduce_or_combine


sum = comm_reducer(lambda x, y: x + y, lambda dtype: 0, "sum")
max = comm_reducer(intrinsics.max, intrinsics.min_value, "max")
min = comm_reducer(intrinsics.min, intrinsics.max_value, "min")
