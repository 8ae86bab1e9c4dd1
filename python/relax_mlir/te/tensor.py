"""Tensors that are given, and tensors that are computed from others."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import hooks
from ..ir.arguments import DTypeLike, kind_of
from ..ir.origin import Origin, current_origin, located_error
from ..ir.prim_expr import PrimExpr, PrimLike, Size, Var, as_expr
from ..ir.struct_info import as_shape
from ..tir.statements import Array, Indices, loop_index


@dataclass(frozen=True, eq=False)
class Stage:
    """One `compute`: a value for each of its tensors, at every point of their shape."""

    indices: tuple[PrimExpr, ...]
    values: tuple[PrimExpr, ...]
    tensors: list[Tensor]
    origin: Origin


def _broadcasting(name: str) -> tuple[Any, Any]:
    """An operator of whole tensors, and its reflection."""
    return lambda a, b: hooks.topi(name)(a, b), lambda b, a: hooks.topi(name)(a, b)


class Tensor(Array):
    """`a[i, j]`, `a[i][j]` and `a(i, j)` are all the same element."""

    #: None for a placeholder.
    _stage: Stage | None = None

    def __call__(self, *indices: PrimLike) -> PrimExpr:
        return super().__getitem__(indices)

    def __getitem__(self, indices: Indices) -> Any:
        if self.ndim > 1 and not isinstance(indices, Sequence):
            return _Row(self, (indices,))
        return super().__getitem__(indices)

    __add__, __radd__ = _broadcasting("add")
    __sub__, __rsub__ = _broadcasting("subtract")
    __mul__, __rmul__ = _broadcasting("multiply")
    __truediv__, __rtruediv__ = _broadcasting("divide")


class _Row:
    """A tensor with some of its indices."""

    def __init__(self, tensor: Tensor, indices: tuple[PrimLike, ...]) -> None:
        self._tensor, self._indices = tensor, indices

    def __getitem__(self, more: Indices) -> Any:
        indices = (*self._indices, *(more if isinstance(more, tuple | list) else [more]))
        if len(indices) < self._tensor.ndim:
            return _Row(self._tensor, indices)
        return self._tensor(*indices)

    def _incomplete(self, *_: object) -> PrimExpr:
        return self._tensor(*self._indices)

    __iter__ = None
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _incomplete
    __truediv__ = __rtruediv__ = __lt__ = __le__ = __gt__ = __ge__ = astype = _incomplete
    __floordiv__ = __mod__ = __lshift__ = __rshift__ = __and__ = __or__ = __xor__ = _incomplete


def var(name: str = "tindex", dtype: DTypeLike = "int64") -> Var:
    """A symbolic size, or a scalar to list among the arguments of `create_prim_func`."""
    return Var(name, dtype)


size_var = var


def placeholder(
    shape: Iterable[Size] | Size, dtype: DTypeLike | None = None, name: str = "placeholder"
) -> Tensor:
    """An input."""
    return Tensor(shape, "float32" if dtype is None else dtype, name)


def _index_names(fcompute: Callable[..., object], rank: int) -> list[str]:
    signature = inspect.signature(fcompute)
    try:
        bound = signature.bind(*range(rank))
    except TypeError:
        raise located_error(
            f"the shape has {rank} axes, but the function takes {signature}"
        ) from None
    names = {axis: name for name, axis in bound.arguments.items() if isinstance(axis, int)}
    return [names.get(axis, f"i{axis}") for axis in range(rank)]


def compute(
    shape: Iterable[Size] | Size,
    fcompute: Callable[..., Any],
    name: str = "compute",
    tag: str = "",
    attrs: object = None,
) -> Any:
    """The tensor whose element at `i, j, ...` is `fcompute(i, j, ...)`.

    If the function returns a tuple, this gives a tuple of tensors. `tag` and `attrs` are ignored.
    """
    if not callable(fcompute):
        raise located_error(f"compute needs a function of the indices, not {kind_of(fcompute)}")
    sizes = as_shape([shape] if isinstance(shape, int | PrimExpr) else shape)
    indices = tuple(map(loop_index, _index_names(fcompute, len(sizes))))
    result = fcompute(*indices)
    several = isinstance(result, tuple | list)
    items = result if several else [result]
    values = tuple(x._incomplete() if isinstance(x, _Row) else as_expr(x) for x in items)
    if not values:
        raise located_error("the function of compute returned no value")

    stage = Stage(indices, values, [], current_origin())
    for position, value in enumerate(values):
        tensor = Tensor(sizes, value.dtype, f"{name}_{position}" if len(values) > 1 else name)
        tensor._stage = stage
        stage.tensors.append(tensor)
    return tuple(stage.tensors) if len(values) > 1 else stage.tensors[0]
