"""Where an op came from: a line of the user's Python, or a node of an imported model."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import CodeType
from typing import NamedTuple

from ..errors import Error


class SourceLine(NamedTuple):
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class Node(NamedTuple):
    name: str

    def __str__(self) -> str:
        return f"node '{self.name}'"


type Origin = SourceLine | Node

_PLUMBING = ("relax_mlir.", "contextlib", "functools")
_CACHED_CODE_OBJECTS = 256

_imposed: ContextVar[Origin | None] = ContextVar("origin", default=None)
_columns: dict[int, tuple[CodeType, list[int]]] = {}


def _column(code: CodeType, instruction: int) -> int:
    # Hashing a code object and listing its positions both take time in proportion to its size.
    entry = _columns.get(id(code))
    if entry is None:
        if len(_columns) >= _CACHED_CODE_OBJECTS:
            _columns.clear()
        entry = _columns[id(code)] = code, [(at[2] or 0) + 1 for at in code.co_positions()]
    return entry[1][instruction // 2]


def current_origin() -> Origin:
    """The innermost line outside this package, unless `originating_from` says otherwise."""
    if imposed := _imposed.get():
        return imposed
    frame = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(_PLUMBING):
        frame = frame.f_back
    code = frame.f_code
    file = code.co_filename.encode(errors="replace").decode()
    return SourceLine(file, frame.f_lineno, _column(code, frame.f_lasti))


@contextmanager
def originating_from(origin: Origin | None) -> Iterator[None]:
    token = _imposed.set(origin)
    try:
        yield
    finally:
        _imposed.reset(token)


def located_error(message: str, origin: Origin | None = None) -> Error:
    """An error in the compiler's format, at the user's current line unless told where."""
    return Error(f"{origin or current_origin()}: error: {message}")
