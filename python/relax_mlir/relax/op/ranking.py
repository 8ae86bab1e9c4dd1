"""Sorting and selecting inside a kernel, in linear time. Ties keep their order.

Elements are ranked by unsigned keys, the least first.
"""

from collections.abc import Callable

import numpy as np

from ... import te, tir
from ...ir.arguments import FLOATS
from ...ir.prim_expr import PrimExpr, Size
from ...ir.sizes import simplify
from .definition import Loops

#: Up to so many keys, comparing all pairs in vectors beats the passes of a radix sort.
_FEW = 64
_DIGIT_BITS = 8


def key_dtype(dtype: str) -> str:
    return "uint64" if np.dtype(dtype).itemsize == 8 else "uint32"


def key_of(x: PrimExpr, *, descending: bool) -> PrimExpr:
    """NaN counts as above every number, and the two zeros as equal."""
    dtype = key_dtype(x.dtype)
    bits = 8 * np.dtype(dtype).itemsize
    sign = tir.const(1 << bits - 1, dtype)
    if x.dtype in FLOATS:
        x = x.astype(f"float{bits}")
        magnitude = tir.reinterpret(dtype, x) & ~sign
        key = tir.Select(x < 0, sign - magnitude, sign + magnitude)
        key = tir.Select(tir.isnan(x), tir.max_value(dtype), key)
    elif x.dtype.startswith("int"):
        key = tir.reinterpret(dtype, x.astype(f"int{bits}")) ^ sign
    else:
        key = x.astype(dtype)
    return ~key if descending else key


class Ranking:
    """A list of keys in scratch, each with the position of its element."""

    def __init__(self, kernel: Loops, capacity: Size, dtype: str) -> None:
        self._kernel, self.capacity = kernel, simplify(capacity)
        # The second halves are what a pass of the sort writes to.
        self._keys = kernel.scratch("keys", [2, self.capacity], dtype)
        self._places = kernel.scratch("places", [2, self.capacity], "int64")
        self._filled = kernel.alloc([], "int64", "filled")

    @property
    def size(self) -> PrimExpr:
        return self._filled[()]

    def resize(self, size: Size) -> None:
        self._filled[()] = size

    def place(self, rank: PrimExpr) -> PrimExpr:
        return self._places[0, rank]

    def key(self, rank: PrimExpr) -> PrimExpr:
        return self._keys[0, rank]

    def put(self, rank: PrimExpr, key: PrimExpr, place: PrimExpr) -> None:
        self._keys[0, rank], self._places[0, rank] = key, place

    def sort(self) -> None:
        kernel = self._kernel
        size, side = kernel.let(self.size), kernel.alloc([], "int64", "side")
        with kernel.if_((size > 1) & (size <= _FEW)):
            self._count_smaller(size)
            side[()] = 1
        if not isinstance(self.capacity, int) or self.capacity > _FEW:
            with kernel.if_(size > _FEW):
                self._sort_by_digits(size, side)
        with kernel.if_(side[()] == 1), kernel.loop(size) as i:
            self.put(i, self._keys[1, i], self._places[1, i])

    def _count_smaller(self, size: PrimExpr) -> None:
        kernel, few = self._kernel, simplify(tir.min(self.capacity, _FEW))
        ranks, signed = kernel.scratch("ranks", [few], "int32"), self._keys.dtype.removeprefix("u")
        # Vectors compare signed numbers faster. What is not in use comes last.
        keys = kernel.scratch("signed", [few], signed)
        with kernel.block(few) as (i,):
            key = tir.reinterpret(signed, self.key(i)) ^ tir.min_value(signed)
            keys[i] = tir.Select(i < size, key, tir.max_value(signed))
        with kernel.block(few) as (i,):
            j = te.reduce_axis((0, few), "j")
            ties = keys[j] == keys[i]
            other, own = (tir.Select(ties, k.astype(signed), keys[k]) for k in (j, i))
            ranks[i] = te.sum((other < own).astype("int32"), axis=j)
        with kernel.loop(size) as i:
            rank = kernel.let(ranks[i].astype("int64"))
            self._keys[1, rank], self._places[1, rank] = self.key(i), self.place(i)

    def _sort_by_digits(self, size: PrimExpr, side: tir.Buffer) -> None:
        kernel, keys, dtype = self._kernel, self._keys, self._keys.dtype
        varying = kernel.alloc([], dtype, "varying")
        with kernel.loop(size) as i:
            varying[()] = varying[()] | (keys[0, i] ^ keys[0, 0])
        with kernel.loop(8 * np.dtype(dtype).itemsize // _DIGIT_BITS, "digit") as position:

            def digit(key: PrimExpr) -> PrimExpr:
                shift = (position * _DIGIT_BITS).astype(dtype)
                return (key >> shift & (1 << _DIGIT_BITS) - 1).astype("int64")

            with kernel.if_(digit(varying[()]) != 0):
                source = kernel.let(side[()])
                starts, total = kernel.alloc([1 << _DIGIT_BITS], "int64"), kernel.alloc([], "int64")
                with kernel.loop(size) as i:
                    bucket = kernel.let(digit(keys[source, i]))
                    starts[bucket] = starts[bucket] + 1
                with kernel.loop(1 << _DIGIT_BITS) as bucket:
                    count = kernel.let(starts[bucket])
                    starts[bucket], total[()] = total[()], total[()] + count
                with kernel.loop(size) as i:
                    key = kernel.let(keys[source, i])
                    rank = kernel.let(starts[digit(key)])
                    starts[digit(key)] = rank + 1
                    keys[1 - source, rank] = key
                    self._places[1 - source, rank] = self._places[source, i]
                side[()] = 1 - source


class Selection(Ranking):
    """Picks the first `count` of `length` elements, in order. It may be run many times.

    Whenever the list is full, it is sorted and cut to `count`. Its last key then bars what follows,
    so most elements are turned away, `step` at a time.
    """

    def __init__(
        self, kernel: Loops, length: Size, count: Size, dtype: str, step: int = 16
    ) -> None:
        super().__init__(kernel, tir.min(length, tir.max(4 * count + step, _FEW)), dtype)
        self._length, self._count, self._step = length, count, step

    def run(self, key: Callable[[PrimExpr], PrimExpr], greatest: PrimExpr) -> None:
        """Of the elements whose keys are at most `greatest`."""
        kernel, length, step = self._kernel, self._length, self._step
        width = simplify(tir.min(length, step))
        limit = kernel.alloc([], greatest.dtype, "limit")
        keys = kernel.scratch("batch", [width], greatest.dtype)
        limit[()] = greatest
        self.resize(0)
        with kernel.loop(tir.ceildiv(length, step), "batch") as batch:
            # The last batch starts early, and skips what it has seen.
            start = tir.min(batch * step, length - width)
            with kernel.block(width) as (i,):
                keys[i] = key(start + i)
            k, seen = te.reduce_axis((0, width), "k"), batch * step - start
            with kernel.if_(te.min(keys[k], axis=k) <= limit[()]), kernel.loop(width - seen) as i:
                self.put(self.size, keys[seen + i], batch * step + i)
                self.resize(self.size + (keys[seen + i] <= limit[()]).astype("int64"))
            coming = tir.min(length - (batch + 1) * step, step)
            with kernel.if_((coming <= 0) | (self.size + coming > self.capacity)):
                self.sort()
                self.resize(tir.min(self.size, self._count))
                with kernel.if_((self.size == self._count) & (self.size > 0)):
                    limit[()] = tir.max(self.key(self.size - 1), 1) - 1
