"""The one file that holds a compiled model.

    shared library | weights and external libraries | records for C | the same in JSON | footer

lib/Runtime/Model/Model.h declares the records and the footer.
"""

import contextlib
import hashlib
import io
import json
import mmap
import os
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from ..errors import Error
from ..files import as_path, open_regular, replacing
from . import abi
from .artifact import ALIGNMENT, Artifact, Bytes, Level, Shared, Stored
from .library import Library, ModelLibrary

HEADER_NAME = "relax_model.h"
_MAGIC = b"relaxexe"
_VERSION = 1
#: The footer, before its checksum and from there on.
_SUMMED = struct.Struct("<32s8q32s")
_END = struct.Struct("<32sQ8s")
#: Written at once, so that the page cache can hold the file in huge pages.
_PIECE_BYTES = 8 << 20
_KINDS = {"shape": abi.SHAPE, "scalar": abi.SCALAR, "tuple": abi.TUPLE}

_Span: TypeAlias = tuple[int, int]


class _Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def data(self, data: Bytes | bytes, alignment: int = ALIGNMENT) -> _Span:
        self._file.write(bytes(-self._file.tell() % alignment))
        start, view = self._file.tell(), memoryview(data)
        # Small pieces fill the buffer to its end, whatever the sizes of the weights.
        for offset in range(0, len(view), 1 << 20):
            self._file.write(view[offset : offset + (1 << 20)])
        return start, len(view)

    def text(self, text: str) -> _Span:
        start, size = self.data(text.encode() + b"\0", 1)
        return start, size - 1

    def records(self, records: Iterable[Iterable[int]]) -> _Span:
        rows = [list(record) for record in records]
        return self.data(np.array(rows, "<i8").tobytes(), 8)[0], len(rows)

    def formal(self, type_: dict[str, Any], what: str) -> list[int]:
        dtype = abi.DTYPE_NAMES.index(type_.get("dtype", "int64"))
        items = enumerate(type_.get("items", ()))
        nested = self.records(self.formal(item, f"item {i} of {what}") for i, item in items)
        return [_KINDS.get(type_["kind"], abi.ARRAY), dtype, *self.text(what), *nested]

    def entry(self, function: dict[str, Any], suffix: str) -> list[int]:
        name, parameters = function["name"], function["parameters"]
        items = self.records(
            self.formal(each["type"], f"parameter '{each['name']}' of '{name}'")
            for each in parameters
        )
        types = [each["type"] for each in parameters]
        for type_ in types:
            types += type_.get("items", ())
        return [
            *self.text(name),
            *self.text(function["symbol"] + suffix),
            *(abi.TUPLE, 0, 0, 0, *items),
            sum(type_["kind"] != "tuple" for type_ in types),
            len(types) + 1,
        ]

    def level(self, level: Level, weights: dict[str, _Span], stored: _Span) -> list[int]:
        interface = level.interface
        functions = [
            {"name": f["name"], "parameters": f["parameters"]} for f in interface["functions"]
        ]
        return [
            *self.text(level.cpu),
            *self.text(",".join(level.features)),
            *self.text("rx_initialize" + level.suffix),
            *self.text(json.dumps(functions)),
            *self.records(self.entry(each, level.suffix) for each in interface["functions"]),
            *self.records(
                (*self.text(site["kind"]), *self.text(site["text"]), *self.text(site["origin"]))
                for site in interface["sites"]
            ),
            *self.records(weights.get(each["name"], (0, 0)) for each in interface["weights"]),
            *stored,
            interface["loaded"],
        ]

    def bindings(self, symbols: dict[str, str]) -> _Span:
        return self.records((*self.text(a), *self.text(b)) for a, b in symbols.items())


def _write(artifact: Artifact, file: BinaryIO) -> None:
    writer = _Writer(file)
    library = writer.data(artifact.library.image)
    stored = [(each.dtype, each.shape, writer.data(each.data)) for each in artifact.stored]
    weights = {name: writer.data(data) for name, data in artifact.weights.items()}
    shared = [(writer.data(each.library.image), each.symbols) for each in artifact.shared]

    arrays = writer.records((t, *writer.records(zip(shape)), *span) for t, shape, span in stored)
    levels = writer.records(writer.level(level, weights, arrays) for level in artifact.levels)
    externals = writer.records((*span, *writer.bindings(symbols)) for span, symbols in shared)
    metadata = writer.text(json.dumps([artifact.header, artifact.levels, weights, shared, stored]))

    digest = hashlib.sha256(artifact.library.image).digest()
    spans = (*library, *metadata, *levels, *externals)
    writer.data(_SUMMED.pack(digest, *spans, artifact.identity), 8)
    file.flush()
    file.write(_END.pack(_checksum(artifact.library, file), _VERSION, _MAGIC))


def _checksum(library: ModelLibrary, file: BinaryIO) -> bytes:
    """Of all that is written. Where the library cannot run, NumPy takes the same four sums."""
    sums, size = np.zeros(4, np.uint64), file.tell()
    if library.foreign_architecture:
        for offset in range(0, size, _PIECE_BYTES):
            terms = np.frombuffer(os.pread(file.fileno(), _PIECE_BYTES, offset), "<u4")
            for index in range(4):
                terms = np.cumsum(terms, dtype=np.uint64) + sums[index]
                sums[index] = terms[-1]
    elif not library.functions.rx_checksum(file.fileno(), size, np.ctypeslib.as_ctypes(sums)):
        raise OSError("what was written cannot be read")
    return sums.tobytes()


def write(artifact: Artifact, empty: Path) -> None:
    with open(empty, "r+b", _PIECE_BYTES) as file:
        _write(artifact, file)


def save(artifact: Artifact, destination: str | os.PathLike[str]) -> None:
    with replacing(destination) as partial:
        write(artifact, partial)
        header, text = as_path(destination).with_name(HEADER_NAME), artifact.header.encode()
        # One that is up to date keeps its time, so that nothing is built again.
        with contextlib.suppress(OSError), open_regular(header) as old:
            if old.read(len(text) + 1) == text:
                return
        with replacing(header) as partial_header:
            partial_header.write_bytes(text)


def _read(file: io.BufferedReader, name: str) -> tuple[Artifact, mmap.mmap]:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - _SUMMED.size - _END.size))
    footer = file.read()
    if len(footer) != _SUMMED.size + _END.size or not footer.endswith(_MAGIC):
        raise Error(f"'{name}' is not a compiled model, or is truncated")
    if (version := _END.unpack_from(footer, _SUMMED.size)[1]) != _VERSION:
        raise Error(f"'{name}' has format {version}, not {_VERSION}: compile the model again")
    digest, _, library_size, start, length, *_, identity = _SUMMED.unpack_from(footer)

    # The library checks the rest, so it must be whole before any of it runs.
    file.seek(0)
    library = ModelLibrary(file.read(max(0, min(size, library_size))))
    if hashlib.sha256(library.image).digest() != digest:
        raise Error(f"'{name}' is damaged, or holds the weights of another model")
    if library.foreign_architecture:
        raise Error(f"cannot load '{name}': it is compiled for {library.foreign_architecture}")
    error = abi.RxError()
    if not library.functions.rx_verify(file.fileno(), os.fsencode(name), error):
        raise Error(str(error))

    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    contents = np.frombuffer(mapping, np.uint8)

    def at(span: _Span) -> Bytes:
        return contents[span[0] : span[0] + span[1]]

    header, levels, weights, shared, stored = json.loads(at((start, length)).tobytes())
    artifact = Artifact(
        library,
        identity,
        header,
        [Level(*level) for level in levels],
        {weight: at(span) for weight, span in weights.items()},
        [Shared(Library(at(span).tobytes()), symbols) for span, symbols in shared],
        [Stored(dtype, shape, at(span)) for dtype, shape, span in stored],
    )
    return artifact, mapping


def load(source: str | os.PathLike[str]) -> tuple[Artifact, mmap.mmap]:
    """The weights are views of the mapped file."""
    path = as_path(source)
    try:
        with open_regular(path) as file:
            return _read(file, str(path))
    except OSError as error:
        raise Error(f"cannot load '{path}': {error.strerror or error}") from error
