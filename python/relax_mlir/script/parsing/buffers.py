"""The buffers of a kernel's script, parts of them, and pointers into them for external code."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...ir.origin import located_error
from ...ir.prim_expr import PrimExpr, Size, as_expr
from ...ir.sizes import simplify
from ...tir import statements as s

_MODES: dict[object, str] = {"r": "read", "w": "out", "rw": "inout", "wr": "inout"}
_MODES |= {1: "read", 2: "out", 3: "inout"}


class ScriptBuffer(s.Array):
    """As an annotation, it describes a parameter."""

    access: str | None = None

    @property
    def data(self) -> ScriptBuffer:
        return self

    @property
    def strides(self) -> list[Size]:
        return [math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim)]

    @property
    def elem_offset(self) -> Any:
        return 0

    def __getitem__(self, indices: Any) -> Any:
        items = indices if isinstance(indices, tuple) else (indices,)
        if any(isinstance(item, slice) for item in items):
            starts = [
                x if not isinstance(x, slice) else 0 if x.start is None else x.start for x in items
            ]
            if any(isinstance(x, slice) and x.step is not None for x in items):
                raise located_error("a region of a buffer has no steps")
            return BufferRegion(self, self._indices(starts), items)
        return super().__getitem__(indices)

    def access_ptr(
        self, access_mask: str | int, *_: object, offset: Any = 0, **__: object
    ) -> Pointer:
        """For `T.call_extern`, which is to read ("r"), write ("w") or update ("rw") it."""
        if access_mask not in _MODES:
            raise located_error(f"the access must be 'r', 'w' or 'rw', not {access_mask!r}")
        is_whole = isinstance(offset, int) and offset == 0
        return Pointer(self, None if is_whole else as_expr(offset), _MODES[access_mask])


class BufferRegion(NamedTuple):
    """What slices of a buffer give. It is no value: `T.match_buffer` gives it a name."""

    buffer: ScriptBuffer
    starts: tuple[PrimExpr, ...]
    items: Sequence[Any] = ()


class Pointer(NamedTuple):
    buffer: ScriptBuffer
    #: In elements. With one, the callee may use any of those that follow, and need not write all.
    offset: PrimExpr | None
    mode: str


class SubBuffer(ScriptBuffer):
    """Another name for a region. It has no memory: indexing it indexes its source."""

    def __init__(self, region: BufferRegion, like: ScriptBuffer) -> None:
        super().__init__(like.shape, like.dtype, "")
        source, skipped = region.buffer, region.buffer.ndim - like.ndim
        if skipped < 0 or like.dtype != source.dtype:
            raise located_error(f"a region of '{source.name}' has its dtype, and no more axes")
        items = region.items or [None] * source.ndim
        for item, start, size, wanted in zip(
            items, region.starts, source.shape, [1] * skipped + list(like.shape), strict=True
        ):
            length = (
                1
                if not isinstance(item, slice)
                else (size if item.stop is None else item.stop) - start
            )
            if (
                isinstance(known := _constant(length), int)
                and isinstance(wanted, int)
                and known != wanted
            ):
                raise located_error(f"the region has {known} elements along an axis, not {wanted}")
        self._source, self._starts = source, region.starts

    @property
    def strides(self) -> list[Size]:
        return self._source.strides[self._source.ndim - self.ndim :]

    @property
    def elem_offset(self) -> Any:
        steps = zip(self._starts, self._source.strides, strict=True)
        return sum((start * stride for start, stride in steps), self._source.elem_offset)

    def _in_source(self, index: Any, start: PrimExpr) -> Any:
        if isinstance(index, slice):
            stop = None if index.stop is None else start + index.stop
            return slice(start if index.start is None else start + index.start, stop, index.step)
        return index if start.op == "const" and start.value == 0 else start + index

    def __getitem__(self, indices: Any) -> Any:
        items = indices if isinstance(indices, tuple) else (indices,)
        self._indices([0] * len(items))
        skipped = self._source.ndim - self.ndim
        return self._source[
            *self._starts[:skipped], *map(self._in_source, items, self._starts[skipped:])
        ]

    def access_ptr(
        self, access_mask: str | int, *_: object, offset: Any = 0, **__: object
    ) -> Pointer:
        root = self._source.access_ptr(access_mask)
        return root._replace(offset=as_expr(self.elem_offset + offset))


def _constant(size: Any) -> Any:
    return simplify(size) if getattr(size, "is_size", False) else size
