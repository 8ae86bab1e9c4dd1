"""Causal attention for the new rows of many sequences, over a cache that is kept in pages.

One kernel serves a layer. It rotates the queries and the keys, stores the keys and the values in
their sequences' pages, and attends to those pages where they lie. A CPU takes the sequences in
turn, and a GPU all the rows at once.
"""

import functools
from typing import Any

from .. import te, tir
from ..ir.function import PrimFunc
from ..ir.prim_expr import PrimExpr, Size
from ..tir.statements import Buffer
from .cache import CACHE_DTYPE, PAGE_LENGTH, page_shape
from .config import Config, Layer

_KEYS, _VALUES = range(2)
_FEW_PAGES = 4


def _merge(x: Any, y: Any) -> tuple[PrimExpr, ...]:
    """Of two states of an online softmax: a peak, a total of weights, and a weighted sum."""
    peak = tir.max(x[0], y[0])
    left, right = (tir.exp(tir.min(own - peak, 0.0)) for own in (x[0], y[0]))
    return peak, x[1] * left + y[1] * right, x[2] * left + y[2] * right


_LOWEST = -3.4e38
_online_softmax = te.comm_reducer(_merge, lambda *_: (_LOWEST, 0.0, 0.0), any_order=True)


class _Kernel(tir.KernelBuilder):
    """The parameters that the layer's kernel and that of one sequence have in common."""

    def __init__(self, name: str, config: Config, layer: Layer) -> None:
        super().__init__(name)
        rows, self.sequences = te.var("rows"), te.var("last_sequence") + 1
        own = rows, config.heads * config.head_width
        self.last_page, self.layer = te.var("last_page"), te.var("layer")
        # Those of the queries, then of the keys and of the values.
        self.heads = self.buffer("heads", [rows, own[1] + 2 * config.key_heads * config.head_width])
        self.turns = self.buffer("turns", [rows, 2, len(layer.rotary.frequencies)])
        self.pages = self.buffer("pages", [self.sequences, te.var("most_pages")], "int64")
        pool: list[Size] = [self.last_page + 1, *page_shape(config)]
        self.cache = self.buffer("cache", pool, CACHE_DTYPE, "inout")
        self.result = self.buffer("result", own, access="inout")
        self.size(self.layer)

    @property
    def arguments(self) -> list[Buffer | PrimExpr]:
        return [self.heads, self.turns, self.pages, self.cache, self.result, self.layer]


def _clamp(index: PrimExpr, last: Size) -> PrimExpr:
    """It then needs no check, which would keep its loop from being vectorised."""
    return tir.min(tir.max(index, 0), last)


class _RowsKernel(_Kernel):
    """The work on `count` rows from `first` on, which see no more than `length` positions."""

    first: Size
    count: Size
    length: Size

    def _sequence_of(self, row: PrimExpr) -> PrimExpr:
        raise NotImplementedError

    def _position_of(self, row: PrimExpr) -> PrimExpr:
        raise NotImplementedError

    def _emit(self, config: Config, layer: Layer) -> None:
        self.config, self.window, width = config, layer.window, config.head_width
        query = self.alloc([self.count, config.heads, width], name="rotated")
        first_key, first_value = config.heads, config.heads + config.key_heads
        self._rotate(0, config.heads, query, lambda *at: at)
        self._rotate(first_key, config.key_heads, self.cache, functools.partial(self._new, _KEYS))
        with self.block(self.count, config.key_heads, width) as (row, head, at):
            value = self._read(row, first_value + head, at)
            self.cache[self._new(_VALUES, row, head, at)] = value.astype(CACHE_DTYPE)
        self._attend(query)

    def _read(self, row: PrimExpr, head: PrimExpr, at: PrimExpr) -> PrimExpr:
        return self.heads[self.first + row, head * self.config.head_width + at]

    def _place(
        self, kind: int, row: PrimExpr, position: PrimExpr, head: PrimExpr, at: PrimExpr
    ) -> Any:
        page = _clamp(self.pages[self._sequence_of(row), position // PAGE_LENGTH], self.last_page)
        return page, self.layer, head, kind, position % PAGE_LENGTH, at

    def _new(self, kind: int, row: PrimExpr, head: PrimExpr, at: PrimExpr) -> Any:
        return self._place(kind, row, self._position_of(row), head, at)

    def _rotate(self, first_head: int, count: int, target: Buffer, place: Any) -> None:
        """A pair ends up half the rotated width apart, which changes no score."""
        width, half = self.config.head_width, self.turns.shape[2]
        with self.block(self.count, count, half) as (row, head, pair):
            pick = (2 * pair, 2 * pair + 1) if self.config.interleaved else (pair, pair + half)
            x, y = (self.let(self._read(row, first_head + head, at)) for at in pick)
            cos, sin = (self.let(self.turns[self.first + row, kind, pair]) for kind in range(2))
            target[place(row, head, pair)] = (x * cos - y * sin).astype(target.dtype)
            target[place(row, head, pair + half)] = (y * cos + x * sin).astype(target.dtype)
        if 2 * half < width:
            with self.block(self.count, count, width - 2 * half) as (row, head, at):
                kept = self._read(row, first_head + head, 2 * half + at)
                target[place(row, head, 2 * half + at)] = kept.astype(target.dtype)

    def _attend(self, query: Buffer) -> None:
        config, width = self.config, self.config.head_width
        group = config.heads // config.key_heads
        with self.block(config.key_heads, group, self.count, width) as (shared, member, row, at):
            head, position = shared * group + member, self._position_of(row)
            seen = te.reduce_axis((0, self.length), "seen")
            step = te.reduce_axis((0, width), "step")
            key = self.cache[self._place(_KEYS, row, seen, shared, step)].astype("float32")
            value = self.cache[self._place(_VALUES, row, seen, shared, at)].astype("float32")
            score = te.sum(query[row, head, step] * key, axis=step) * config.attention_scale
            score = tir.Select(seen <= position, score, -float("inf"))
            if self.window:
                score = tir.Select(seen > position - self.window, score, -float("inf"))
            _, total, weighted = _online_softmax((score, tir.const(1.0, "float32"), value), seen)
            self.result[self.first + row, head * width + at] = weighted / total


class _SequenceKernel(_RowsKernel):
    """Its rows are those of `sequence` that follow its `past` ones."""

    def __init__(self, config: Config, layer: Layer) -> None:
        super().__init__("attend_sequence", config, layer)
        self.sequence, self.first, self.count, self.past = (
            self.size(te.var(name)) for name in ("sequence", "first", "count", "past")
        )
        self.length = self.past + self.count
        self._emit(config, layer)

    def _sequence_of(self, row: PrimExpr) -> PrimExpr:
        return self.sequence

    def _position_of(self, row: PrimExpr) -> PrimExpr:
        return self.past + row


class _AllRowsKernel(_RowsKernel):
    """Its last parameter has the sequence and the position of each row."""

    def __init__(self, config: Config, layer: Layer) -> None:
        super().__init__("attend_rows", config, layer)
        self.first, self.count = 0, self.heads.shape[0]
        self.length = self.pages.shape[1] * PAGE_LENGTH
        self.places = self.buffer("places", [2, self.count], "int64")
        self._emit(config, layer)

    def _sequence_of(self, row: PrimExpr) -> PrimExpr:
        return _clamp(self.places[0, row], self.sequences - 1)

    def _position_of(self, row: PrimExpr) -> PrimExpr:
        return self.places[1, row]


def gpu_attention_kernel(config: Config, layer: Layer) -> PrimFunc:
    return _AllRowsKernel(config, layer).get()


def attention_kernel(config: Config, layer: Layer) -> PrimFunc:
    """Its last parameter has `first`, `count` and `past` for each sequence."""
    kernel = _Kernel("attend", config, layer)
    spans = kernel.buffer("spans", [kernel.sequences, 3], "int64")
    one = _SequenceKernel(config, layer).get()

    def attend_each(*, parallel: bool) -> None:
        with kernel.loop(kernel.sequences, parallel=parallel) as sequence:
            kernel.call(one, *kernel.arguments, sequence, *(spans[sequence, i] for i in range(3)))

    # Threads share the work of one sequence, unless there is too little of it.
    is_short = kernel.pages.shape[1] <= _FEW_PAGES
    is_decoding = kernel.heads.shape[0] <= kernel.sequences
    with kernel.if_(tir.all(is_short, is_decoding, kernel.sequences >= config.key_heads)):
        attend_each(parallel=True)
    with kernel.else_():
        attend_each(parallel=False)
    return kernel.get()
