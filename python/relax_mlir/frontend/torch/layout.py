"""Operators that make tensors, or change their shapes. Every tensor here is a contiguous value."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import torch

from ... import tir
from ...ir.arguments import FLOATS, INT64_MAX
from ...ir.prim_expr import Size
from ...relax import Expr, op
from ...relax.op.creation import iota, size_as_tensor
from ...relax.op.definition import dtype_of, sizes_of
from .call import Call, Value, converts
from .examples import example_of
from .tensors import memory_order, permuted

aten = torch.ops.aten

_PAD_MODES = {"reflection": "reflect", "replication": "replicate"}


@converts("alias", "clone", "detach", "lift_fresh_copy", "_to_copy")
def _same(c: Call, x: Expr) -> Expr:
    return x


def _reinterpreted(c: Call, x: Expr, dtype: str) -> Expr:
    """The same bytes, little end first. The last axis grows or shrinks with the width."""
    if (own := dtype_of(x)) == dtype:
        return x
    old, new = (8 * getattr(torch, name).itemsize for name in (own, dtype))
    bits = x.astype("uint8") if own == "bool" else op.bitcast(x, f"uint{old}")
    if old != new:
        *rows, length = sizes_of(x)
        widest, ratio = f"uint{max(old, new)}", max(old, new) // min(old, new)
        shifts = (iota([ratio]) * min(old, new)).astype(widest)
        if new < old:
            parts = op.right_shift(op.expand_dims(bits, -1), shifts).astype(f"uint{new}")
            bits = op.reshape(parts, [*rows, length * ratio])
        else:
            parts = op.reshape(bits, [*rows, length // ratio, ratio]).astype(widest)
            bits = op.sum(op.left_shift(parts, shifts), -1)
    return c.emit(bits.astype("bool") if dtype == "bool" else op.bitcast(bits, dtype))


@converts("view.dtype")
def _view_as_dtype(c: Call, x: Expr, _: torch.dtype) -> Expr:
    return _reinterpreted(c, x, c.dtype)


@converts("convert_element_type", "copy_strided", namespace="prims")
def _convert(c: Call, x: Expr, _: object) -> Expr:
    return x


@converts("view", "_unsafe_view", "unsqueeze", "squeeze")
def _reshape(c: Call, x: Expr, *_: object) -> Expr:
    return op.reshape(x, c.shape)


@converts("expand")
def _expand(c: Call, x: Expr, _: object) -> Expr:
    c.option("implicit")
    return x if sizes_of(x) == c.shape else op.broadcast_to(x, c.shape)


@converts("copy", "fill")
def _overwrite(c: Call, x: Expr, source: Value, _: bool = False) -> Expr:
    return op.broadcast_to(c.tensor(source, c.dtype), sizes_of(x))


@converts("resize")
def _resize(c: Call, x: Expr, sizes: Sequence[Size]) -> Expr:
    flat = c.emit(op.flatten(x))
    return op.reshape(op.nn.pad(flat, [0, math.prod(sizes) - sizes_of(flat)[0]]), sizes)


@converts("empty", "empty_strided", "empty_permuted", "empty_like", "new_empty_strided")
def _empty(c: Call, *_: object) -> Expr:
    return op.zeros(c.shape, c.dtype)


@converts("full", "full_like", "scalar_tensor")
def _full(c: Call, *arguments: Any) -> Expr:
    return op.broadcast_to(c.tensor(arguments[-1], c.dtype), c.shape)


@converts("arange")
def _arange(c: Call, *bounds: Value) -> Expr:
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    is_real = c.dtype in FLOATS or any(isinstance(x, float | Expr) for x in bounds)
    working = "float64" if is_real else "int64"
    return c.cast(iota(c.shape), working) * c.tensor(step, working) + c.tensor(start, working)


@converts("permute")
def _permute(c: Call, x: Expr, axes: Sequence[int]) -> Expr:
    return op.permute_dims(x, axes) if axes else x


@converts("cat")
def _concat(c: Call, tensors: Sequence[Expr], axis: int) -> Expr:
    # An empty vector may be joined with a tensor of any rank.
    parts = [c.cast(x, c.dtype) for x in tensors if sizes_of(x) != [0]]
    return op.concat(parts, axis) if parts else op.zeros(c.shape, c.dtype)


@converts("slice")
def _slice(c: Call, x: Expr, axis: int, start: Size | None, end: Size | None, step: Size) -> Expr:
    first, last = 0 if start is None else start, INT64_MAX if end is None else end
    if not isinstance(step, int):
        begin, stop, stride = (op.shape_to_tensor([size]) for size in (first, last, step))
        return op.dynamic_strided_slice(x, begin, stop, stride, [axis])
    if (first, last, step) == (0, INT64_MAX, 1):
        return x
    return op.strided_slice(x, [axis], [first], [last], [step])


@converts("select")
def _select(c: Call, x: Expr, axis: int, index: Size) -> Expr:
    if not isinstance(index, int):
        return op.take(x, size_as_tensor(index), axis)
    return op.squeeze(op.strided_slice(x, [axis], [index], [index + 1 or INT64_MAX]), axis)


@converts("split_with_sizes")
def _split(c: Call, x: Expr, sizes: Sequence[Size], axis: int) -> list[Expr]:
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [op.strided_slice(x, [axis], [low], [high]) for low, high in bounds]


@converts("flip")
def _flip(c: Call, x: Expr, axes: Sequence[int]) -> Expr:
    return op.flip(x, axes) if sizes_of(x) else x


@converts("repeat")
def _repeat(c: Call, x: Expr, repeats: Sequence[Size]) -> Expr:
    return op.tile(x, repeats)


@converts("tril", "triu")
def _triangle(c: Call, x: Expr, diagonal: Size) -> Expr:
    return (op.tril if c.name == "tril" else op.triu)(x, diagonal)


@converts("constant_pad_nd", *(f"{mode}_pad{n}d" for mode in _PAD_MODES for n in (1, 2, 3)))
def _pad(c: Call, x: Expr, margins: Sequence[Size], value: Value = 0) -> Expr:
    pairs = [margins[k : k + 2] for k in reversed(range(0, len(margins), 2))]
    widths = [0] * (2 * len(sizes_of(x)) - len(margins)) + [n for pair in pairs for n in pair]
    mode = _PAD_MODES.get(c.name.partition("_")[0], "constant")
    if mode == "constant":
        return op.nn.pad(x, widths, mode, c.tensor(value, c.dtype))
    # PyTorch also repeats what it crops.
    grown = op.nn.pad(x, [tir.max(width, 0) for width in widths], mode)
    return op.nn.pad(grown, [tir.min(width, 0) for width in widths])


def _strided_positions(sizes: Sequence[Size], strides: Sequence[Size], offset: Size) -> Expr:
    positions = size_as_tensor(offset)
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        steps = iota([size, *[1] * (len(sizes) - 1 - axis)])
        positions = positions + steps * size_as_tensor(stride)
    return positions


def _row_major(sizes: Sequence[Size]) -> list[Size]:
    return [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]


def _updated(x: Expr, positions: Expr, values: Expr) -> Expr:
    flat = op.scatter_elements(op.flatten(x), op.flatten(positions), op.flatten(values))
    return op.reshape(flat, sizes_of(x))


def _viewed(node: Any) -> Any:
    """The tensor that a chain of views starts from."""
    call = node.args[0] if node.target is operator.getitem else node
    is_view = getattr(call.target, "is_view", False) or call.target is aten._unsafe_view.default
    return (
        _viewed(call.args[0]) if is_view and call.target is not aten.view_as_real.default else node
    )


class _Storage:
    """The memory that PyTorch would keep the first operand in, as a vector of its dtype."""

    def __init__(self, c: Call) -> None:
        operand: Any = c.node.args[0]
        owner = _viewed(operand)
        example, x = owner.meta["val"], c.scope.lookup(owner)
        self._call, self._operand, self._is_held = c, operand.meta["val"], None
        *strides, start = c.scope.sizes(c, [*example.stride(), example.storage_offset()])
        self._start = start * example.itemsize // self._operand.itemsize
        sizes, order = sizes_of(x), memory_order(example)
        dense = _row_major([sizes[axis] for axis in order])
        if all(sizes[k] == 1 or strides[k] == n for k, n in zip(order, dense, strict=True)):
            vector = c.emit(op.flatten(permuted(x, order)))
        else:
            span = 1 + sum((n - 1) * k for n, k in zip(sizes, strides, strict=True))
            blank = c.emit(op.zeros([tir.max(span, 0)], dtype_of(x)))
            positions = c.emit(_strided_positions(sizes, strides, 0))
            vector = c.emit(_updated(blank, positions, x))
            if example.itemsize != self._operand.itemsize:
                raise c.error("a tensor with gaps cannot be viewed with another width")
            self._is_held = _updated(
                c.emit(blank.astype("bool")), positions, op.ones(sizes, "bool")
            )
        if (ratio := self._operand.itemsize // example.itemsize) > 1:
            whole = sizes_of(vector)[0] // ratio * ratio
            vector = c.emit(op.strided_slice(vector, [0], [0], [whole]))
        self.vector = _reinterpreted(c, vector, c.dtype)

    def positions(
        self, sizes: Sequence[Size], strides: Sequence[Size], offset: Size | None
    ) -> Expr:
        c = self._call
        if offset is None:
            [offset] = c.scope.sizes(c, [self._operand.storage_offset()])
        c.check(self._start, offset, "the view must start within the input", at_most=True)
        positions = c.emit(_strided_positions(sizes, strides, offset - self._start))
        if self._is_held is not None:
            is_held = op.take(self._is_held, positions, 0)
            c.require(is_held, "the view must not reach into the gaps between the input's elements")
        return positions


@converts("as_strided", "as_strided_copy")
def _as_strided(
    c: Call, x: Expr, sizes: Sequence[Size], strides: Sequence[Size], offset: Size | None
) -> Expr:
    storage = _Storage(c)
    return op.take(storage.vector, storage.positions(sizes, strides, offset), 0)


@converts("as_strided_scatter")
def _as_strided_scatter(c: Call, x: Expr, source: Expr, *layout: Any) -> Expr:
    storage, operand = _Storage(c), example_of(c.node.args[0])
    vector = _updated(storage.vector, storage.positions(*layout), c.cast(source, c.dtype))
    own = storage.positions(sizes_of(x), c.scope.sizes(c, operand.stride()), None)
    return op.take(vector, own, 0)


def _diagonal_positions(c: Call, x: Expr, offset: int, *axes: int) -> Expr:
    sizes, strides = sizes_of(x), _row_major(sizes_of(x))
    rows, columns = c.axes(axes, len(sizes))
    others = [axis for axis in range(len(sizes)) if axis not in (rows, columns)]
    skipped = max(-offset, 0), max(offset, 0)
    length = tir.max(tir.min(sizes[rows] - skipped[0], sizes[columns] - skipped[1]), 0)
    return _strided_positions(
        [*(sizes[axis] for axis in others), length],
        [*(strides[axis] for axis in others), strides[rows] + strides[columns]],
        skipped[0] * strides[rows] + skipped[1] * strides[columns],
    )


@converts("diagonal")
def _diagonal(c: Call, x: Expr, offset: int, first: int, second: int) -> Expr:
    return op.take(x, _diagonal_positions(c, x, offset, first, second))


@converts("diagonal_scatter")
def _diagonal_scatter(c: Call, x: Expr, source: Expr, offset: int, first: int, second: int) -> Expr:
    return _updated(x, _diagonal_positions(c, x, offset, first, second), c.cast(source, c.dtype))


@converts("unfold")
def _unfold(c: Call, x: Expr, axis: int, size: Size, step: Size) -> Expr:
    if not (sizes := sizes_of(x)):
        return op.broadcast_to(x, c.shape)
    strides, axis = _row_major(sizes), c.axis(axis, len(sizes))
    steps = [*strides[:axis], strides[axis] * step, *strides[axis + 1 :], strides[axis]]
    return op.take(x, _strided_positions(c.shape, steps, 0))
