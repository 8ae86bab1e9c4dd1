"""Connects `hooks` to the layers that implement them, each of which is loaded on first use."""

from collections.abc import Sequence
from typing import Any

from . import hooks


def _to_script(contents: Any, name: str | None, show_meta: bool) -> str:
    from .script.printing.modules import to_script

    return to_script(contents, name, show_meta=show_meta)


def _show(script: str, style: str | None) -> None:
    from .visualize.highlighting import show

    show(script, style)


def _to_html(script: str) -> str:
    from .visualize.highlighting import to_html

    return to_html(script)


def _variable(name: str, struct_info: Any) -> Any:
    from .relax.expr import Var

    return Var(name, struct_info)


def _call(callee: Any, args: Sequence[Any]) -> Any:
    from .relax.calls import Call

    return Call(callee, args)


def connect() -> None:
    hooks.to_script, hooks.show, hooks.to_html = _to_script, _show, _to_html
    hooks.variable, hooks.call = _variable, _call
