"""Finding the text of a decorated function and the names around it, and showing errors in it."""

from __future__ import annotations

import ast
import inspect
import itertools
import linecache
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType, FunctionType
from typing import Any

from numpy.typing import ArrayLike

from ...errors import Error
from ...ir.arguments import kind_of
from ...ir.origin import SourceLine, located_error

_PLACE = re.compile(r"(.+?):(\d+):(\d+): (?:error|note): ")

#: The weights that the text being read may name.
given_params: ContextVar[Mapping[str, ArrayLike]] = ContextVar("params")


class ScriptError(Error):
    """A mistake in a script. The message shows the line, with a caret."""


@dataclass(frozen=True)
class Source:
    tree: ast.FunctionDef
    file: str
    #: What the function's names meant when it was decorated.
    names: dict[str, Any]

    def place(self, node: ast.AST) -> SourceLine:
        return SourceLine(self.file, getattr(node, "lineno", 1), getattr(node, "col_offset", 0) + 1)


def is_class_body(frame: FrameType) -> bool:
    return not frame.f_code.co_flags & inspect.CO_OPTIMIZED and "__qualname__" in frame.f_locals


def _names_around(function: FunctionType, frame: FrameType) -> dict[str, Any]:
    # An annotation is evaluated outside its function, so the closure lacks what only that names.
    frames = [frame]
    while is_class_body(frames[-1]) and frames[-1].f_back:
        frames.append(frames[-1].f_back)
    names = dict(function.__globals__)
    for outer in reversed(frames):
        if outer.f_globals is function.__globals__:
            names.update((k, v) for k, v in outer.f_locals.items() if not _is_method(v, outer))
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            names[name] = cell.cell_contents
        except ValueError:  # Not assigned yet, as the module's own class is.
            names.pop(name, None)
    return names


def _is_method(value: object, frame: FrameType) -> bool:
    """A function of the module must not hide a builtin such as `range` or `max`."""
    return hasattr(value, "source") and is_class_body(frame)


def source_of(function: object, frame: FrameType) -> Source:
    """`frame` is the one that decorates the function."""
    if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
        raise located_error(f"a script is a function made with def, not a {kind_of(function)}")
    code = function.__code__
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, function.__globals__)[code.co_firstlineno - 1 :]
    block = "".join(inspect.getblock(lines))
    # Under an `if`, an indented function keeps its columns.
    is_indented = block[:1].isspace()
    try:
        [statement] = ast.parse("if 1:\n" * is_indented + block).body
        tree = statement.body[0] if isinstance(statement, ast.If) else statement
    except (SyntaxError, ValueError):
        tree = None
    if not isinstance(tree, ast.FunctionDef) or tree.name != code.co_name:
        raise located_error(
            f"cannot find the source of '{code.co_name}'; keep it in a file, or give its text to "
            "relax_mlir.script.from_source"
        )
    ast.increment_lineno(tree, code.co_firstlineno - 1 - is_indented)
    return Source(tree, code.co_filename, _names_around(function, frame))


def _with_carets(message: str) -> str:
    shown = []
    for line in message.split("\n"):
        shown.append(line)
        place = _PLACE.match(line)
        if place and (text := linecache.getline(place[1], int(place[2])).rstrip()):
            # Python counts columns in bytes.
            before = text.encode()[: int(place[3]) - 1].decode(errors="ignore")
            shown += [text, re.sub(r"\S", " ", before) + "^"]
    return "\n".join(shown)


@contextmanager
def showing_lines() -> Iterator[None]:
    try:
        yield
    except ScriptError:
        raise
    except Error as error:
        raise ScriptError(_with_carets(str(error))) from error.__cause__


@contextmanager
def running_users_code(file: str) -> Iterator[None]:
    """Makes any exception an error at the last line of `file` that it passed through."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        place, entry = SourceLine(file, 1, 1), error.__traceback__
        while entry:
            code = entry.tb_frame.f_code
            if code.co_filename == file:
                positions = itertools.islice(code.co_positions(), entry.tb_lasti // 2, None)
                place = SourceLine(file, entry.tb_lineno, (next(positions)[2] or 0) + 1)
            entry = entry.tb_next
        raise located_error(f"{kind_of(error)}: {error}", place) from error
