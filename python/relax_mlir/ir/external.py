"""Code from outside the compiler, as a module holds it."""

from __future__ import annotations

import os
from dataclasses import dataclass

from ..errors import Error
from ..files import as_path
from .arguments import as_name, kind_of

EXTERNAL_CODE_ATTRIBUTE = "relax.external_code"
_SUFFIXES = {".c": "c", ".o": "object", ".a": "library", ".so": "library"}


@dataclass(frozen=True, repr=False)
class ExternalCode:
    """C source, an object file, or a static or shared library. `name` is for messages."""

    #: "c", "object" or "library".
    kind: str
    contents: bytes
    name: str

    def __post_init__(self) -> None:
        as_name(self.name, "the name of external code")
        if self.kind not in _SUFFIXES.values():
            raise Error(f"external code is 'c', 'object' or 'library', not {self.kind!r}")
        if not isinstance(self.contents, bytes):
            raise Error(f"external code is held as bytes, not as {kind_of(self.contents)}")

    @staticmethod
    def c_source(text: str | bytes, name: str = "external.c") -> ExternalCode:
        return ExternalCode("c", text.encode() if isinstance(text, str) else text, name)

    @staticmethod
    def from_file(path: str | os.PathLike[str]) -> ExternalCode:
        """Reads a `.c`, `.o`, `.a` or `.so` file now. The module keeps its bytes, not its path."""
        file = as_path(path)
        suffix = next((s for s in reversed(file.suffixes) if s in _SUFFIXES), None)
        if suffix is None:
            raise Error(f"'{file}' is not external code: that ends in .c, .o, .a or .so")
        try:
            return ExternalCode(_SUFFIXES[suffix], file.read_bytes(), file.name)
        except OSError as error:
            raise Error(f"cannot read '{file}': {error.strerror or error}") from None

    def __repr__(self) -> str:
        return f"<ExternalCode {self.name!r}: {self.kind}, {len(self.contents)} bytes>"


def from_attribute(entries: object) -> tuple[ExternalCode, ...]:
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and entry.keys() == {"kind", "contents", "name"}
        for entry in entries
    ):
        raise Error(f"'{EXTERNAL_CODE_ATTRIBUTE}' must be a list of {{kind, contents, name}}")
    pieces = []
    for entry in entries:
        contents = entry["contents"]
        contents = contents.encode() if isinstance(contents, str) else contents
        pieces.append(ExternalCode(entry["kind"], contents, entry["name"]))
    return tuple(pieces)
