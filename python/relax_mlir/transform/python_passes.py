"""Passes written in Python."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from _relax_mlir import native

from ..errors import Error
from ..ir.arguments import as_int, as_list, kind_of
from ..ir.function import BaseFunc, Function, PrimFunc
from ..ir.module import IRModule
from .context import PassContext
from .passes import Pass


class EditableModule(IRModule):
    """The private copy that a pass written in Python is given.

    `mod[name] = function` and `del mod[name]` work on it, and its `operation` is the live one.
    """

    def __init__(self, mod: IRModule) -> None:
        self._become(mod)

    def _become(self, mod: IRModule) -> None:
        vars(self).update(_base=mod._contents, _live=None)

    @property
    def _contents(self) -> Any:  # type: ignore[override]
        """A checked snapshot, so that no handle sees a later edit."""
        base, live = vars(self)["_base"], vars(self)["_live"]
        if live is None:
            return base
        edited = native.import_copy(live, base.context)
        native.dissolve_edited_composites(edited, base.module)
        contents = base.derive(edited)
        contents.check_weights()
        return contents

    @property
    def operation(self) -> Any:
        if vars(self)["_live"] is None:
            vars(self)["_live"] = super().operation
        return vars(self)["_live"]

    @property
    def functions(self) -> Any:
        return IRModule._of(self._contents).functions

    def __setitem__(self, key: Any, function: BaseFunc) -> None:
        self._become(self.with_function(key, function))

    def __delitem__(self, key: Any) -> None:
        self._become(self.without_function(key))

    update_func = __setitem__


type _Transform = Callable[[EditableModule, PassContext], object]


def _run(transform: _Transform, name: str, mod: IRModule, remarks: list[str] | None) -> IRModule:
    copy = EditableModule(mod)
    result = transform(copy, PassContext.current()._with_remarks(remarks))
    if result is not None and not isinstance(result, IRModule):
        raise Error(f"the pass '{name}' must return an IRModule or None, not {kind_of(result)}")
    try:
        return IRModule._of((copy if result is None else result)._contents)
    except Error as error:
        raise Error(f"the pass '{name}' made an invalid module:\n{error}") from None


def _for_each(kind: type[BaseFunc], transform: Callable[..., object], name: str) -> _Transform:
    def transform_module(copy: EditableModule, context: PassContext) -> IRModule:
        mod = result = IRModule._of(copy._contents)
        for key, function in mod.functions.items():
            if isinstance(function, kind):
                new = transform(function, mod, context)
                if not isinstance(new, kind):
                    wanted = kind.__name__
                    raise Error(f"the pass '{name}' must return a {wanted}, not {kind_of(new)}")
                result = result if new is function else result.with_function(key, new)
        return result

    return transform_module


def _decorator(kind: type[BaseFunc] | None, summary: str) -> Callable[..., Any]:
    def decorate(
        pass_func: Any = None,
        opt_level: int = 0,
        name: str | None = None,
        required: Iterable[str] | None = None,
    ) -> Any:
        if pass_func is None:
            return functools.partial(decorate, opt_level=opt_level, name=name, required=required)
        if not callable(pass_func):
            raise Error(f"a pass is made of a function or a class, not {kind_of(pass_func)}")
        label: str = name or getattr(pass_func, "__name__", "python_pass")
        level, needs = as_int(opt_level, "opt_level"), tuple(as_list(required or (), "required"))

        def make(transform: Callable[..., object]) -> Pass:
            whole = _for_each(kind, transform, label) if kind else transform
            return Pass(label, functools.partial(_run, whole, label), level, needs)

        if not isinstance(pass_func, type):
            return make(pass_func)
        method = "transform_function" if kind else "transform_module"
        return lambda *args, **keywords: make(getattr(pass_func(*args, **keywords), method))

    decorate.__doc__ = summary
    return decorate


module_pass = _decorator(
    None,
    """Makes a pass of `f(mod, context)`, which edits its private `mod` or returns another module.

    On a class with such a `transform_module` method, it gives a function that makes the pass.
    """,
)
function_pass = _decorator(
    Function,
    """Makes a pass of `f(function, mod, context)`, which returns each Relax function's successor.

    On a class, the method is `transform_function`.
    """,
)
prim_func_pass = _decorator(PrimFunc, "`function_pass`, for kernels.")
