"""Script that is given as a text, and not as a decorated function."""

import __future__

import inspect
import itertools
import linecache
import re
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from ..errors import Error
from ..ir.arguments import as_mapping, kind_of
from ..ir.function import BaseFunc
from ..ir.module import IRModule
from ..ir.origin import SourceLine, located_error
from . import ir, relax, tir
from .parsing.source import ScriptError, given_params, running_users_code, showing_lines

_text_numbers = itertools.count(1)


def from_source(
    text: str,
    extra_vars: Mapping[str, Any] | None = None,
    *,
    params: Mapping[str, ArrayLike] | None = None,
) -> Any:
    """Runs a text, and returns the last module or function that it defines.

    `I`, `R` and `T` need no import. `params` holds the weights that it names. The text is Python,
    and can do whatever Python can: run only what you trust.
    """
    if not isinstance(text, str):
        raise Error(f"the text of a script must be a string, not {kind_of(text)}")
    file = f"<script {next(_text_numbers)}>"
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    if re.match(r"\s*[ \t]\S", text) and re.search(r"\A(?:[ \t]*\n)*[ \t]+\S", text):
        text = inspect.cleandoc("\n" + text)
    names = {"__name__": "__script__", "I": ir, "R": relax, "T": tir, "Tx": tir}
    given = names | dict(as_mapping(extra_vars or {}, "extra_vars"))
    names = dict(given)
    linecache.cache[file] = len(text), None, [line + "\n" for line in text.split("\n")], file
    token = given_params.set(as_mapping({} if params is None else params, "params"))
    try:
        with showing_lines():
            try:
                code = compile(text, file, "exec", __future__.annotations.compiler_flag)
            except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                line, column = (getattr(error, key, None) or 1 for key in ("lineno", "offset"))
                problem = getattr(error, "msg", None) or str(error) or "the text is too complex"
                raise located_error(problem, SourceLine(file, line, column)) from None
            with running_users_code(file):
                exec(code, names)
    finally:
        given_params.reset(token)
        linecache.cache.pop(file, None)
    for name, value in reversed(names.items()):
        if isinstance(value, IRModule | BaseFunc) and value is not given.get(name):
            return value
    raise ScriptError("the text defines no module or function")
