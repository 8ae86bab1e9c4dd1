"""The container of GGUF: keys with values, a list of tensors, and their bytes.

The `gguf` package's own reader takes seconds for a vocabulary, and believes any count.
"""

import contextlib
import itertools
import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Error
from .mapped import MappedFile
from .settings import Settings
from .weights import BLOCK_FORMATS, FLOAT_FORMATS, Stored, unsupported_format

MAGIC = b"GGUF"
_STRING, _ARRAY = 8, 9
#: By the number of a value's type, as `struct` and NumPy name it.
_SCALARS = {**dict(enumerate("BbHhIif?")), 10: "Q", 11: "q", 12: "d"}
_FORMATS = {
    **{0: "F32", 1: "F16", 30: "BF16", 2: "Q4_0", 3: "Q4_1", 6: "Q5_0", 7: "Q5_1", 8: "Q8_0"},
    **{12: "Q4_K", 13: "Q5_K", 14: "Q6_K"},
}
_LENGTH = struct.Struct("<Q")
_MOST_ITEMS = 1 << 22
_MOST_DEPTH = _MOST_AXES = 4


@dataclass(frozen=True, repr=False)
class Strings:
    """An array of strings, each after its length. Only text needs the large ones decoded."""

    data: bytes

    def decoded(self) -> list[str]:
        data, strings, end = self.data, [], 0
        while end < len(data):
            start = end + 8
            end = start + _LENGTH.unpack_from(data, end)[0]
            strings.append(data[start:end].decode(errors="replace"))
        return strings

    def __repr__(self) -> str:
        return "a list of strings"


class _Cursor:
    def __init__(self, file: MappedFile) -> None:
        self._file, self.position, self.subject = file, 0, "its header"

    def damaged(self, problem: str) -> Error:
        return Error(f"'{self._file.path}' is damaged or truncated: {self.subject} {problem}")

    def take(self, size: int) -> bytes:
        if size > len(self._file.bytes) - self.position:
            raise self.damaged("goes past the end of the file")
        self.position += size
        return self._file.bytes[self.position - size : self.position]

    def scalar(self, code: str) -> Any:
        return struct.unpack(f"<{code}", self.take(struct.calcsize(code)))[0]

    def count(self, most: int = _MOST_ITEMS, code: str = "Q") -> int:
        count: int = self.scalar(code)
        if count > most:
            raise self.damaged(f"has a count of {count}")
        return count

    def string(self, most: int = 1 << 28) -> str:
        return self.take(self.count(most)).decode(errors="replace")

    def strings(self, count: int) -> Strings:
        data, end, length_at = self._file.bytes, self.position, _LENGTH.unpack_from
        try:
            for _ in range(count):
                end += 8 + length_at(data, end)[0]
        except (struct.error, OverflowError):
            end = len(data) + 1
        return Strings(self.take(end - self.position))

    def value(self, kind: int, depth: int = 0) -> Any:
        if kind in _SCALARS:
            return self.scalar(_SCALARS[kind])
        if kind == _STRING:
            return self.string()
        if kind != _ARRAY or depth > _MOST_DEPTH:
            raise self.damaged(f"has a value of type {kind}")
        kind, count = self.scalar("I"), self.count()
        if kind in _SCALARS:
            dtype = np.dtype(_SCALARS[kind])
            return np.frombuffer(self.take(count * dtype.itemsize), dtype)
        if kind == _STRING:
            return self.strings(count)
        return [self.value(kind, depth + 1) for _ in range(count)]


def _format_name(number: int) -> str:
    with contextlib.suppress(ImportError, ValueError):
        import gguf

        return gguf.GGMLQuantizationType(number).name
    return f"number {number}"


class GgufFile:
    def __init__(self, path: Path) -> None:
        self.file = MappedFile(path)
        self._cursor = cursor = _Cursor(self.file)
        if self.file.bytes[:4] != MAGIC:
            raise Error(f"'{path}' is not a GGUF file")
        cursor.take(4)
        if (version := cursor.scalar("I")) not in (2, 3):
            found = f"version {version}" if version & 0xFFFF else "a big-endian version"
            raise Error(f"'{path}' has {found} of GGUF; little-endian 2 and 3 are supported")
        self._tensor_count, values = cursor.count(), {}
        for _ in range(cursor.count()):
            cursor.subject = "the name of a key"
            key = cursor.string(0xFFFF)
            cursor.subject = repr(key[:100])
            if key in values:
                raise cursor.damaged("comes twice")
            values[key] = cursor.value(cursor.scalar("I"))
        self.settings, self._list_start = Settings(values, path), cursor.position

    def tensors(self) -> dict[str, Stored]:
        cursor, listed = self._cursor, {}
        cursor.position = self._list_start
        for _ in range(self._tensor_count):
            cursor.subject = "the name of a tensor"
            name = cursor.string(0xFFFF)
            cursor.subject = f"the tensor {name[:100]!r}"
            shape = [cursor.count(2**31) for _ in range(cursor.count(_MOST_AXES, "I"))][::-1]
            if name in listed or not all(shape):
                raise cursor.damaged("comes twice" if name in listed else "is empty")
            listed[name] = shape or [1], cursor.scalar("I"), cursor.scalar("Q")
        alignment = self.settings.size("general.alignment", 32)
        base = cursor.position + -cursor.position % alignment

        tensors, spans = {}, []
        for name, (shape, number, offset) in listed.items():
            cursor.subject = f"the tensor {name[:100]!r}"
            if offset % alignment:
                raise cursor.damaged("is not aligned")
            tensors[name] = self._tensor(name, shape, number, base + offset)
            spans.append((offset, offset + tensors[name].data.nbytes, cursor.subject))
        for (_, end, cursor.subject), (start, _, other) in itertools.pairwise(sorted(spans)):
            if end > start:
                raise cursor.damaged(f"overlaps {other}")
        return tensors

    def _tensor(self, name: str, shape: list[int], number: int, start: int) -> Stored:
        if (format_ := _FORMATS.get(number)) is None:
            raise unsupported_format(name, _format_name(number), self.file.path)
        elements, size = BLOCK_FORMATS.get(format_, (1, 4 if format_ == "F32" else 2))
        if shape[-1] % elements:
            raise self._cursor.damaged(f"has rows of {shape[-1]}, but blocks of {elements}")
        if start + (size := math.prod(shape) // elements * size) > len(self.file.bytes):
            raise self._cursor.damaged("goes past the end of the file")
        data = self.file.array(start, size, FLOAT_FORMATS.get(format_, "uint8"))
        return Stored(format_, data.reshape(*shape[:-1], -1))
