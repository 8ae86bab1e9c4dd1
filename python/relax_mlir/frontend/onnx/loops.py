"""Loops that carry some values, and stack others from every iteration.

What a body gives shows only once it is emitted. So it is emitted with the sizes of the initial
values, and emitted again with fewer of them known for as long as it changes one.
"""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from ...ir.prim_expr import Size
from ...relax import Expr, If, TensorStructInfo, Var, const, op
from ...relax.op.creation import iota, size_as_tensor
from ...relax.op.definition import Steps, dtype_of, sizes_of
from .node import Node

#: From the iteration's number and the carried values: whether to go on, the next values, and those
#: to stack.
type Step = Callable[[Var, list[Var]], tuple[Expr, Sequence[Expr], Sequence[Expr]]]

#: Each level may emit the levels within it several times.
_DEEPEST = 6
_depth = ContextVar("depth", default=0)


@dataclass(frozen=True)
class Layout:
    """A dtype, and the sizes that several values share."""

    dtype: str
    sizes: tuple[Size | None, ...]

    @staticmethod
    def of(x: Expr) -> "Layout":
        return Layout(dtype_of(x), tuple(sizes_of(x)))

    @property
    def info(self) -> TensorStructInfo:
        return TensorStructInfo(self.sizes, self.dtype)

    def joined(self, other: "Layout") -> "Layout | None":
        """None if they differ in dtype or rank."""
        if (self.dtype, len(self.sizes)) != (other.dtype, len(other.sizes)):
            return None
        pairs = zip(self.sizes, other.sizes, strict=True)
        sizes = (None if a is None or b is None or a != b else a for a, b in pairs)
        return Layout(self.dtype, tuple(sizes))

    def in_scope(self, steps: Steps) -> "Layout":
        """Without the sizes that a region which has ended gave names to."""
        unbound = steps._emitter.unbound_symbols
        return Layout(self.dtype, tuple(None if unbound(n) else n for n in self.sizes))


class _Revised(Exception):
    def __init__(self, carried: list[Layout], stacked: list[Layout]) -> None:
        self.carried, self.stacked = carried, stacked


def _joined(node: Node, layout: Layout, x: Expr) -> Layout:
    if (joined := layout.joined(Layout.of(x))) is None:
        raise node.error(
            f"a value changes from {layout.info} to {x.struct_info} between iterations"
        )
    return joined


def _written(storage: Expr, start: Expr, item: Expr) -> Expr:
    positions = iota([math.prod(sizes_of(item))]) + start
    return op.scatter_elements(storage, positions, op.flatten(item))


def appended(steps: Steps, storage: Expr, start: Expr, item: Expr) -> Expr:
    """A vector with the item's elements from `start` on. It doubles if they do not fit."""
    [room], length = sizes_of(storage), math.prod(sizes_of(item))
    grown = op.concat([storage, op.zeros([room + length], dtype_of(item))])
    roomy = steps.emit(If(start > size_as_tensor(room - length), grown, storage))
    return _written(roomy, start, item)


class _Stack:
    """Keeps its items in one vector, which doubles when it is full, and their shape in another."""

    def __init__(self, node: Node, item: Layout, count: Size | None) -> None:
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
            return [appended(node, storage, start, item), shape]
        return [_written(storage, start, item), shape]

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
    carried: list[Layout],
    stacked: list[Layout] | None,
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
        seen = list(map(Layout.of, items))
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
    values = list(map(node.emit, inits))
    carried, stacked = list(map(Layout.of, values)), None
    token = _depth.set(_depth.get() + 1)
    try:
        while True:
            try:
                return _attempt(node, enters, values, step, count, carried, stacked)
            except _Revised as revised:
                carried = revised.carried
                stacked = [item.in_scope(node) for item in revised.stacked]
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
