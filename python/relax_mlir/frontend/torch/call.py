"""What a converter sees of a call, and the table of converters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ...ir.arguments import FLOATS
from ...ir.prim_expr import PrimExpr, Size
from ...relax import Expr, Var, const, op
from ...relax.op.creation import size_as_tensor
from ...relax.op.definition import Steps, sizes_of
from .tensors import dtype_name

if TYPE_CHECKING:
    from .graph import Scope

#: Takes a `Call`, then the operator's positional arguments with their defaults filled in.
type Converter = Callable[..., Any]
#: A tensor, a size or a number.
type Value = Expr | Size | float

#: By `aten.add` for all overloads, or by `aten.max.dim` for one.
CONVERTERS: dict[str, Converter] = {}
#: For the calls with a complex operand or result.
COMPLEX_CONVERTERS: dict[str, Converter] = {}
#: Which calls a converter takes, if not all.
CONDITIONS: dict[Converter, Callable[[torch.fx.Node], bool]] = {}
#: The converters that emit loops, which a dataflow region cannot hold.
LOOPING: set[Converter] = set()

#: These say where and how a result is stored, or are in its dtype already.
_WITHOUT_BEARING = {"device", "dtype", "layout", "memory_format", "non_blocking", "pin_memory"}


def converts(
    *names: str,
    namespace: str = "aten",
    when: Callable[[torch.fx.Node], bool] | None = None,
    loops: bool = False,
) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys((f"{namespace}.{name}" for name in names), converter))
        if when:
            CONDITIONS[converter] = when
        if loops:
            LOOPING.add(converter)
        return converter

    return register


def is_wanted(node: torch.fx.Node, index: int) -> bool:
    """Whether one of several results is used."""
    return any(user.args[1:] == (index,) and user.users for user in node.users)


def in_dimensions(*patterns: str) -> list[str]:
    return [pattern.format(count) for pattern in patterns for count in (1, 2, 3)]


def supported_operators() -> list[str]:
    """Those with a converter. Others are supported if PyTorch decomposes them into these."""
    return sorted(CONVERTERS | COMPLEX_CONVERTERS)


def name_of(target: Any) -> str:
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"higher_order.{target.__name__}"
    return (
        str(target)
        if isinstance(target, torch._ops.OperatorBase | torch._ops.OpOverloadPacket)
        else str(getattr(target, "__name__", target))
    )


class Call(Steps):
    """A keyword argument that the converter never reads is refused afterwards."""

    def __init__(self, node: torch.fx.Node, scope: Scope, options: dict[str, Any]) -> None:
        super().__init__(
            scope.builder._emitter, name_of(node.target).removeprefix("aten.").partition(".")[0]
        )
        self.node, self.scope, self.builder = node, scope, scope.builder
        self.name = self._name
        self._options = options
        self.unread = set(options) - _WITHOUT_BEARING

    def option(self, name: str, default: Any = None) -> Any:
        self.unread.discard(name)
        return default if self._options.get(name) is None else self._options[name]

    @property
    def example(self) -> Any:
        """PyTorch's description of the result, or of the first of several."""
        value = self.node.meta["val"]
        return value[0] if isinstance(value, tuple | list) else value

    @property
    def dtype(self) -> str:
        """The result's, or that of its parts if it is complex."""
        return dtype_name(self.example.dtype.to_real())

    @property
    def shape(self) -> list[Size]:
        return self.scope.sizes(self, self.example.shape)

    def wants(self, index: int) -> bool:
        """Whether one of several results is used."""
        return is_wanted(self.node, index)

    def tensor(self, value: Value, dtype: str) -> Var:
        """A number that the dtype cannot hold wraps or is rounded, as in a cast."""
        if isinstance(value, PrimExpr):
            value = size_as_tensor(value)
        elif isinstance(value, complex):
            raise self.error("a complex number is not supported here")
        elif not isinstance(value, Expr):
            with np.errstate(all="ignore"):
                value = const(
                    np.asarray(value, "float64" if dtype in FLOATS else None).astype(dtype)
                )
        return self.cast(value, dtype)

    def lined(self, x: Expr) -> Expr:
        """PyTorch lets a tensor without axes stand for a vector of one element."""
        return x if sizes_of(x) else self.emit(op.reshape(x, [1]))

    def dims(self, x: Expr, dims: int | Sequence[int] | None) -> list[int]:
        """None or an empty list means all. A tensor without axes accepts 0 and -1."""
        rank = len(sizes_of(x))
        return (
            list(range(rank))
            if dims is None or dims in ([], ()) or not rank
            else self.axes(dims, rank)
        )
