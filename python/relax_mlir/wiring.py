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


def _view(function: Any) -> tuple[Any, Any]:
    from .ir.function import PrimFunc
    from .relax.views import view_of
    from .script.kernel_views import read_kernel

    if not isinstance(function, PrimFunc):
        return view_of(function)
    return read_kernel(function)


def _build(kind: type, *args: Any) -> Any:
    from .ir.function import PrimFunc
    from .relax.views import build_function
    from .script.kernel_views import build_kernel

    return (build_kernel if kind is PrimFunc else build_function)(*args)


def _bind(function: Any, name: str, values: Any) -> Any:
    from .relax.transform import bind_in_function

    return bind_in_function(function, name, values)


def _call(callee: Any, args: Sequence[Any]) -> Any:
    from .relax.calls import Call

    return Call(callee, args)


def _topi(name: str) -> Any:
    from . import topi

    return getattr(topi, name)


def connect() -> None:
    hooks.topi = _topi
    hooks.to_script, hooks.show, hooks.to_html = _to_script, _show, _to_html
    hooks.view, hooks.build, hooks.bind, hooks.call = _view, _build, _bind, _call
