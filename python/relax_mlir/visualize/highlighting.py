"""Script in colour, for a terminal or a notebook."""

import os
import sys

from pygments import highlight
from pygments.formatters import HtmlFormatter, Terminal256Formatter, TerminalFormatter
from pygments.lexers import PythonLexer
from pygments.styles import get_all_styles

from ..errors import Error

_TVM_STYLES = {"light": "default", "dark": "monokai", "ansi": None}


def _style_named(style: str | None) -> str | None:
    if style is None or style in _TVM_STYLES:
        return style and _TVM_STYLES[style]
    if style not in get_all_styles():
        raise Error(f"unknown style {style!r}; use 'light', 'dark', 'ansi' or one of Pygments'")
    return style


def to_html(script: str, style: str | None = None) -> str:
    formatter = HtmlFormatter(style=_style_named(style) or "default", noclasses=True)
    return str(highlight(script, PythonLexer(), formatter))


def show(script: str, style: str | None = None) -> None:
    """Colours go to a notebook or a terminal, and elsewhere only if a style is asked for."""
    name, ipython = _style_named(style), sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        ipython.display.display(ipython.display.HTML(to_html(script, style)))
    elif style or (sys.stdout.isatty() and not os.environ.get("NO_COLOR")):
        formatter = Terminal256Formatter(style=name) if name else TerminalFormatter()
        print(highlight(script, PythonLexer(), formatter), end="")
    else:
        print(script, end="")
