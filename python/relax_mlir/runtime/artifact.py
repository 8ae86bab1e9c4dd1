"""A compiled model, and the one file that holds it.

    shared library | weights and external shared libraries, each aligned | metadata as JSON | footer

The footer gives the metadata's offset, the format's version, a SHA-256 of all that precedes it,
and a magic.
"""

from __future__ import annotations

import hashlib
import json
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import Error
from ..files import as_path, open_regular, replacing

_MAGIC = b"relaxexe"
_VERSION = 1
_FOOTER = struct.Struct("<QQ32s8s")
_CHECKED_FOOTER = struct.Struct("<QQ")
_ALIGNMENT = 64


def _read_aligned(path: Path) -> NDArray[np.uint8]:
    """Reads rather than maps, so that nothing done to the file later can reach a running model."""
    try:
        with open_regular(path) as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(max(0, size - len(_MAGIC)))
            if size < _FOOTER.size or file.read() != _MAGIC:
                raise Error(f"'{path}' is not a compiled model, or is truncated")
            memory = np.empty(size + _ALIGNMENT, np.uint8)
            contents = memory[-memory.ctypes.data % _ALIGNMENT :][:size]
            file.seek(0)
            file.readinto(contents.data)
            return contents
    except OSError as error:
        raise Error(f"cannot load '{path}': {error.strerror or error}") from error


@dataclass(frozen=True)
class Artifact:
    library: bytes
    interface: dict[str, Any]
    """What `relax-lower-to-llvm` says of the entry points, weights and foreign calls."""
    features: list[str]
    weights: list[NDArray[Any]]
    shared: list[tuple[bytes, dict[str, str]]]
    """External shared libraries, each with the symbol in it for some of the library's pointers."""

    def _sections(self) -> Iterator[Any]:
        yield self.library
        position, extents = len(self.library), []
        libraries = [np.frombuffer(image, np.uint8) for image, _ in self.shared]
        for weight in [*self.weights, *libraries]:
            padding = -position % _ALIGNMENT
            yield bytes(padding)
            yield weight.reshape(-1).view(np.uint8)
            extents.append((position + padding, weight.nbytes))
            position += padding + weight.nbytes
        metadata = {
            "library": len(self.library),
            "interface": self.interface,
            "features": self.features,
            "weights": extents[: len(self.weights)],
            "shared": list(
                zip(extents[len(self.weights) :], (s for _, s in self.shared), strict=True)
            ),
        }
        yield json.dumps(metadata).encode()
        yield _CHECKED_FOOTER.pack(position, _VERSION)

    def save(self, destination: str | os.PathLike[str]) -> None:
        digest = hashlib.sha256()
        with replacing(destination) as partial, open(partial, "wb") as file:
            for section in self._sections():
                digest.update(section)
                file.write(section)
            file.write(digest.digest() + _MAGIC)

    @staticmethod
    def load(source: str | os.PathLike[str]) -> Artifact:
        path = as_path(source)
        contents = _read_aligned(path)
        body = contents[: -_FOOTER.size]
        offset, version, digest, _ = _FOOTER.unpack(contents[-_FOOTER.size :].tobytes())
        if hashlib.sha256(contents[: len(body) + _CHECKED_FOOTER.size].data).digest() != digest:
            raise Error(f"'{path}' is damaged: its checksum does not match")
        if version != _VERSION:
            raise Error(f"'{path}' has format {version}, not {_VERSION}: compile the model again")
        metadata = json.loads(body[offset:].tobytes())
        return Artifact(
            body[: metadata["library"]].tobytes(),
            metadata["interface"],
            metadata["features"],
            [body[start : start + size] for start, size in metadata["weights"]],
            [(body[start:][:size].tobytes(), s) for (start, size), s in metadata["shared"]],
        )
