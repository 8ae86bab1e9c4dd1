"""A kernel as plain data, which `KernelBuilder` and TE describe and `lowering` turns into ops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..ir.arguments import INTEGERS, DTypeLike, as_dtype, as_text
from ..ir.device import VDevice
from ..ir.function import PrimFunc
from ..ir.origin import Origin, current_origin, located_error
from ..ir.prim_expr import PrimExpr, PrimLike, Size, as_expr, const
from ..ir.struct_info import as_shape

type Indices = PrimLike | Sequence[PrimLike]


class Array:
    """Something with a shape that a kernel indexes."""

    vdevice: VDevice | None = None

    def __init__(self, shape: Iterable[Size] | Size, dtype: DTypeLike, name: str) -> None:
        self.shape = as_shape([shape] if isinstance(shape, int | PrimExpr) else shape)
        self.dtype = as_dtype(dtype)
        self.name = as_text(name, "a name")
        self.origin = current_origin()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def _indices(self, indices: Indices) -> tuple[PrimExpr, ...]:
        exprs = tuple(map(as_expr, indices if isinstance(indices, tuple | list) else [indices]))
        if len(exprs) != self.ndim:
            raise located_error(
                f"'{self.name}' has {self.ndim} axes, but is given {len(exprs)} indices"
            )
        for index in exprs:
            if index.dtype not in INTEGERS:
                raise located_error(f"an index must be an integer, not {index.dtype}")
        return exprs

    def __getitem__(self, indices: Indices) -> PrimExpr:
        return PrimExpr("load", self.dtype, self._indices(indices), value=self)

    # Without this, Python would iterate by indexing, for ever.
    __iter__ = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, {self.shape}, {self.dtype!r})"


class Buffer(Array):
    """Memory in a kernel. `a[i, j]` loads from it, and `a[i, j] = x` stores."""

    def __init__(
        self, shape: Iterable[Size], dtype: DTypeLike, name: str, add: Callable[[Statement], None]
    ) -> None:
        super().__init__(shape, dtype, name)
        self._add = add

    def __setitem__(self, indices: Indices, value: PrimLike) -> None:
        self._add(Store(self, self._indices(indices), stored_value(self, value)))


def stored_value(array: Array, value: PrimLike) -> PrimExpr:
    expr = value if isinstance(value, PrimExpr) else const(value, array.dtype)
    if expr.dtype != array.dtype and not (expr.is_size and array.dtype in INTEGERS):
        raise located_error(
            f"cannot store a {expr.dtype} in '{array.name}', which holds {array.dtype}; use astype"
        )
    return expr


def loop_index(name: str) -> PrimExpr:
    return PrimExpr("index", "int64", value=name)


@dataclass(frozen=True, eq=False)
class Reduction:
    """Folds `terms` over a box. `updates` are in terms of the `carried` and `incoming` values."""

    axes: tuple[tuple[PrimExpr, Size, Size], ...]  # index, start and extent
    terms: tuple[PrimExpr, ...]
    inits: tuple[PrimExpr, ...]
    carried: tuple[PrimExpr, ...]
    incoming: tuple[PrimExpr, ...]
    updates: tuple[PrimExpr, ...]
    where: PrimExpr | None
    #: Whether `updates` also merge two partial states, so that the terms may come in any order.
    merges: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Statement:
    origin: Origin = field(default_factory=current_origin)


@dataclass(frozen=True, eq=False)
class Carried:
    """The values that a loop hands from one iteration to the next, and what it ends with."""

    variables: tuple[PrimExpr, ...] = ()
    inits: tuple[PrimExpr, ...] = ()
    updates: tuple[PrimExpr, ...] = ()
    results: tuple[PrimExpr, ...] = ()


@dataclass(frozen=True, eq=False)
class Store(Statement):
    array: Array
    indices: tuple[PrimExpr, ...]
    value: PrimExpr
    #: That of the block which it was written in.
    name: str = ""

    buffer = property(lambda self: self.array)


@dataclass(frozen=True, eq=False)
class StoreAll(Statement):
    """Stores values that are all computed first, so that they can share a reduction."""

    stores: tuple[Store, ...]


@dataclass(frozen=True, eq=False)
class Let(Statement):
    variable: PrimExpr
    value: PrimExpr


@dataclass(frozen=True, eq=False)
class Alloc(Statement):
    array: Array
    zeroed: bool = False


@dataclass(frozen=True, eq=False)
class View(Statement):
    array: Array
    source: Array
    offset: PrimExpr | None


@dataclass(frozen=True, eq=False)
class Block(Statement):
    indices: tuple[PrimExpr, ...]
    extents: tuple[Size, ...]
    body: list[Statement]
    name: str = ""
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Reduce(Statement):
    indices: tuple[PrimExpr, ...]
    extents: tuple[Size, ...]
    body: list[Statement]
    carried: Carried
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Merge(Statement):
    """Stands in the body of a `Reduce`. From the `variables` of two states, `updates` give one."""

    variables: tuple[PrimExpr, ...]
    body: list[Statement]
    updates: tuple[PrimExpr, ...]


@dataclass(frozen=True, eq=False)
class For(Statement):
    index: PrimExpr
    extent: PrimExpr
    parallel: bool
    body: list[Statement]
    carried: Carried = field(default_factory=Carried)
    attributes: dict[str, Any] = field(default_factory=dict)

    loop_var = property(lambda self: self.index)


@dataclass(frozen=True, eq=False)
class While(Statement):
    """`test` runs before each look at the condition. The body sees none of its values."""

    test: list[Statement]
    condition: PrimExpr
    body: list[Statement]
    carried: Carried = field(default_factory=Carried)


@dataclass(frozen=True, eq=False)
class Branch(Statement):
    condition: PrimExpr
    body: list[Statement]
    otherwise: list[Statement]
    #: What each side gives for the `results`.
    yields: tuple[tuple[PrimExpr, ...], tuple[PrimExpr, ...]] = ((), ())
    results: tuple[PrimExpr, ...] = ()


@dataclass(frozen=True, eq=False)
class Assert(Statement):
    condition: PrimExpr
    message: str


@dataclass(frozen=True, eq=False)
class Call(Statement):
    #: Or the name of one in the same module.
    kernel: PrimFunc | str
    arguments: tuple[Array | PrimExpr, ...]


@dataclass(frozen=True, eq=False)
class Operation(Statement):
    """Any op without regions. A scalar result's dtype may be "index", or the text of a type."""

    name: str
    operands: tuple[Array | PrimExpr, ...]
    results: tuple[tuple[Array | PrimExpr, str], ...]
    attributes: dict[str, Any]
    segments: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Parameter:
    """A buffer or a scalar. A buffer without `access` has it inferred."""

    value: Array | PrimExpr
    access: str | None = None
    #: Whether it is a `Var` that gives a symbol its value, and so cannot be negative.
    is_symbol: bool = False


@dataclass(frozen=True, eq=False)
class Kernel:
    parameters: list[Parameter]
    body: list[Statement]
    origin: Origin = field(default_factory=current_origin)
    attributes: dict[str, Any] = field(default_factory=dict)
    is_external: bool = False
