"""Passes and pipelines. Each takes a module and returns a new one."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, overload

from _relax_mlir import native

from .errors import Error
from .ir.arguments import as_instance, as_list, as_text, kind_of
from .ir.function import BaseFunc
from .ir.module import IRModule, as_module

__all__ = [
    "EditableModule",
    "Pass",
    "PassContext",
    "PassInfo",
    "Sequential",
    "module_pass",
    "registered_passes",
    "run_pipeline",
]


def run_pipeline(mod: IRModule, pipeline: str, *, remarks: list[str] | None = None) -> IRModule:
    """Runs passes such as "relax-legalize-ops,cse" on a clone, without holding the GIL.

    Remarks and warnings are appended to `remarks`, or else written to standard error.
    """
    contents, reported = as_module(mod)._contents, list[str]()
    result = native.run_pipeline(contents.module, as_text(pipeline, "a pipeline"), reported)
    if remarks is None:
        sys.stderr.writelines(remark + "\n" for remark in reported)
    else:
        remarks += reported
    return IRModule._of(contents.derive(result))


class PassInfo(NamedTuple):
    name: str
    summary: str
    is_pipeline: bool


@functools.cache
def registered_passes() -> tuple[PassInfo, ...]:
    """Every pass and named pipeline that `run_pipeline` and `relax-opt` know."""
    return tuple(PassInfo(*entry) for entry in native.registered_passes())


@dataclass(frozen=True)
class Pass:
    """Call it on a module."""

    name: str
    _run: Callable[[IRModule, list[str] | None], IRModule]

    def __call__(self, mod: IRModule, *, remarks: list[str] | None = None) -> IRModule:
        return self._run(as_module(mod), remarks)

    def __repr__(self) -> str:
        return f"Pass({self.name!r})"


def Sequential(passes: Iterable[Pass], opt_level: int = 0, name: str = "sequential") -> Pass:
    """One pass after another. All of them run, whatever `opt_level` is."""
    steps = [as_instance(step, Pass, "a pass") for step in as_list(passes, "passes")]

    def run(mod: IRModule, remarks: list[str] | None) -> IRModule:
        for step in steps:
            mod = step(mod, remarks=remarks)
        return mod

    return Pass(name, run)


def _option_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return ",".join(map(_option_text, value))
    text = str(value)
    if re.fullmatch(r"[\w.:=+\\-]+", text):
        return text
    if "'" in text and '"' in text:
        raise Error(f"a pass option cannot hold both kinds of quotes: {text}")
    return f"'{text}'" if '"' in text else f'"{text}"'


def native_pass(name: str, /, **options: object) -> Pass:
    """A registered pass. Options that are None keep their defaults."""
    settings = " ".join(
        f"{key.replace('_', '-')}={_option_text(value)}"
        for key, value in options.items()
        if value is not None
    )
    pipeline = f"{name}{{{settings}}}" if settings else name
    return Pass(name, lambda mod, remarks: run_pipeline(mod, pipeline, remarks=remarks))


def pass_factories(prefix: str) -> dict[str, Callable[..., Pass]]:
    """`FooBar` for each registered `<prefix>-foo-bar`."""
    capitals = {"tir": "TIR", "vdevice": "VDevice", "llvm": "LLVM"}
    factories: dict[str, Callable[..., Pass]] = {}
    for info in registered_passes():
        first, *words = info.name.split("-")
        if first == prefix:
            factory = functools.partial(native_pass, info.name)
            factory.__doc__ = info.summary
            factories["".join(capitals.get(word, word.title()) for word in words)] = factory
    return factories


def pass_factory(prefix: str, name: str) -> Callable[..., Pass]:
    """The attribute `name` of `<prefix>.transform`."""
    factories = {} if name.startswith("_") else pass_factories(prefix)
    if name not in factories:
        raise AttributeError(f"module '{__package__}.{prefix}.transform' has no attribute {name!r}")
    return factories[name]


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
        contents = base.derive(native.import_copy(live, base.context))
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


@dataclass(frozen=True)
class PassContext:
    """The second argument of a pass written in Python."""

    remarks: list[str] | None = None


type _Transform = Callable[[EditableModule, PassContext], IRModule | None]


def _python_pass(transform: _Transform, name: str) -> Pass:
    def run(mod: IRModule, remarks: list[str] | None) -> IRModule:
        copy = EditableModule(mod)
        result = transform(copy, PassContext(remarks))
        if result is not None and not isinstance(result, IRModule):
            raise Error(f"the pass '{name}' must return an IRModule or None, not {kind_of(result)}")
        try:
            return IRModule._of((copy if result is None else result)._contents)
        except Error as error:
            raise Error(f"the pass '{name}' made an invalid module:\n{error}") from None

    return Pass(name, run)


@overload
def module_pass(pass_func: _Transform, opt_level: int = 0, name: str | None = None) -> Pass: ...
@overload
def module_pass(
    pass_func: None = None, opt_level: int = 0, name: str | None = None
) -> Callable[[Any], Any]: ...
def module_pass(pass_func: Any = None, opt_level: int = 0, name: str | None = None) -> Any:
    """Makes a pass of `f(mod, context)`, which edits its private `mod` or returns another module.

    On a class with such a `transform_module` method, it gives a function that makes the pass.
    """
    if pass_func is None:
        return functools.partial(module_pass, name=name)
    label = name or getattr(pass_func, "__name__", "module_pass")
    if isinstance(pass_func, type):
        return lambda *args, **kw: _python_pass(pass_func(*args, **kw).transform_module, label)
    return _python_pass(pass_func, label)
