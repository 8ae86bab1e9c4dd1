"""Loops that carry some values, and stack others from every iteration.

What a body gives shows only once it is emitted. So it is emitted with the sizes of the initial
values, and emitted again with fewer of them known for as long as it changes one.
"""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from ...ir.prim_expr import Size
from ...relax import Expr, TensorStructInfo, Var, const, op
from ...relax.op.creation import iota, size_as_tensor
from ...relax.op.definition import dtype_of, sizes_of
from .node import Node

#: From the iteration's number and the carried values: whether to go on, the next values, and those
#: to stack.
type Step = Callable[[Var, list[Var]], tuple[Expr, Sequence[Expr], Sequence[Expr]]]

#: Each level may emit the levels within it several times.
_DEEPEST = 6
_depth = ContextVar("depth", default=0)


@dataclass(frozen=True)
class _Layout:
    dtype: str
    sizes: tuple[Size | None, ...]

    @staticmethod
    def of(x: Expr) -> "_Layout":
        return _Layout(dtype_of(x), tuple(sizes_of(x)))

    @property
    def info(self) -> TensorStructInfo:
        return TensorStructInfo(self.sizes, self.dtype)


class _Revised(Exception):
    def __init__(self, carried: list[_Layout], stacked: list[_Layout]) -> None:
        self.carried, self.stacked = carried, stacked


def _joined(node: Node, layout: _Layout, x: Expr) -> _Layout:
    if dtype_of(x) != layout.dtype or len(sizes_of(x)) != len(layout.sizes):
        raise node.error(
            f"a value changes from {layout.info} to {x.struct_info} between iterations"
        )
    pairs = zip(layout.sizes, sizes_of(x), strict=True)
    return _Layout(layout.dtype, tuple(a if a is not None and a == b else None for a, b in pairs))


class _Stack:
    """Keeps its items in one vector, which doubles when it is full, and their shape in another."""

    def __init__(self, node: Node, item: _Layout, count: Size | None) -> None:
        self._node, self._item = node, item
        known = [size for size in item.sizes if size is not None]
        self._has_sizes = len(known) == len(item.sizes)
        self._capacity = count * math.prod(known) if count is not None and self._has_sizes else None

    @property
    def infos(self) -> list[TensorStructInfo]:
        shape = TensorStructInfo([len(self._item.sizes)], "int64")
        return [TensorStructInfo([self._capacity], self._item.dtype), shape]

    def empty(self) -> list[Expr]:
        sizes = [0 if size is None else size for size in self._item.sizes]
        capacity = 0 if self._capacity is None else self._capacity
        return [op.zeros([capacity], self._item.dtype), op.shape_to_tensor(sizes)]

    def pushed(self, storage: Expr, shape: Expr, index: Expr, item: Expr) -> list[Expr]:
        node, length = self._node, math.prod(sizes_of(item))
        if not self._has_sizes:
            previous, shape = shape, op.shape_to_tensor(sizes_of(item))
            is_same = op.logical_or(op.equal(index, 0), op.equal(previous, shape))
            node.require(is_same, "a scan output changes its shape between iterations")
        start = node.emit(index * size_as_tensor(length))
        if self._capacity is None:
            [room] = sizes_of(storage)
            grown = op.concat([storage, op.zeros([room + length], self._item.dtype)])
            storage = node.builder.emit_if(start > size_as_tensor(room - length), grown, storage)
        return [op.scatter_elements(storage, iota([length]) + start, op.flatten(item)), shape]

    def items(self, storage: Expr, shape: Expr, count: Size) -> Expr:
        named = self._item.sizes if self._has_sizes else self._node.name_sizes(shape)
        either = (b if a is None else a for a, b in zip(self._item.sizes, named, strict=True))
        sizes = [count, *(size for size in either if size is not None)]
        if self._capacity is None:
            storage = op.strided_slice(storage, [0], [0], [math.prod(sizes)])
        return op.reshape(storage, sizes)


def _attempt(
    node: Node,
    enters: Expr,
    inits: list[Var],
    step: Step,
    count: Size | None,
    carried: list[_Layout],
    stacked: list[_Layout] | None,
) -> tuple[list[Expr], list[Expr]]:
    stacks = [_Stack(node, layout, count) for layout in stacked or ()]

    def parts(values: Sequence[Expr]) -> tuple[list[Var], list[tuple[_Stack, Var, Var]]]:
        own, rest = (
            list(map(node.emit, values[: len(inits)])),
            list(map(node.emit, values[len(inits) :])),
        )
        return own, list(zip(stacks, rest[::2], rest[1::2], strict=True))

    def body(index: Var, *values: Var) -> tuple[Expr, list[Expr]]:
        own, stores = parts(values)
        again, *results = step(index, own)
        updated, items = ([node.emit(x) for x in group] for group in results)
        kept = [_joined(node, *pair) for pair in zip(carried, updated, strict=True)]
        seen = list(map(_Layout.of, items))
        if stacked is not None:
            seen = [_joined(node, *pair) for pair in zip(stacked, items, strict=True)]
        if kept != carried or seen != (stacked or []):
            raise _Revised(kept, seen)
        pairs = zip(stores, items, strict=True)
        pushed = [
            x
            for (stack, *store), item in pairs
            for x in stack.pushed(store[0], store[1], index, item)
        ]
        return again, [index + 1, *updated, *pushed]

    zero = const(0, "int64")
    values = [zero, *inits, *(x for stack in stacks for x in stack.empty())]
    infos = [zero.struct_info, *(layout.info for layout in carried)]
    infos += [info for stack in stacks for info in stack.infos]
    done, *results = node.builder.emit_loop(enters, values, body, infos)
    finals, stores = parts(results)
    length = node.name_sizes(done)[0] if count is None else count
    return [*finals], [stack.items(storage, shape, length) for stack, storage, shape in stores]


def run_loop(
    node: Node, enters: Expr, inits: Sequence[Expr], step: Step, count: Size | None = None
) -> tuple[list[Expr], list[Expr]]:
    """The last carried values, and the stacked ones. `count` is the number of iterations."""
    if _depth.get() >= _DEEPEST:
        raise node.error(f"loops are nested deeper than the limit of {_DEEPEST}")
    values, unbound = list(map(node.emit, inits)), node.builder._emitter.unbound_symbols
    carried, stacked = list(map(_Layout.of, values)), None
    token = _depth.set(_depth.get() + 1)
    try:
        while True:
            try:
                return _attempt(node, enters, values, step, count, carried, stacked)
            except _Revised as revised:
                carried = revised.carried
                stacked = [
                    _Layout(item.dtype, tuple(None if unbound(n) else n for n in item.sizes))
                    for item in revised.stacked
                ]
    finally:
        _depth.reset(token)


def run_steps(
    node: Node,
    count: Size,
    inits: Sequence[Expr],
    step: Callable[[Var, list[Var]], tuple[Sequence[Expr], Sequence[Expr]]],
) -> tuple[list[Expr], list[Expr]]:
    """`run_loop`, for a number of iterations that is known beforehand."""
    total = node.emit(size_as_tensor(count))
    return run_loop(node, total > 0, inits, lambda i, xs: (i + 1 < total, *step(i, xs)), count)
