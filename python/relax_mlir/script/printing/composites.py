"""Finding the call of `relax.op` that makes a composite, by trying it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from _relax_mlir import native

from ...errors import Error
from ...ir.contents import Contents
from ...ir.prim_expr import PrimExpr
from ...ir.types import Types
from ...ir.writer import ModuleWriter
from ...relax import Var, op
from ...relax.composites import Composite, composite_of, is_default, options_of
from ...relax.function_frame import FunctionFrame
from ...relax.globals import Globals
from .text import Code, call, literal, size_code

#: Gives the text of the call from those of the operands.
type Spelling = Callable[[Sequence[str]], str]


class _Trial(NamedTuple):
    path: str
    #: The run-time checks that the call puts before the composite.
    checks: list[object]


def _outline(check: native.Operation) -> object:
    return check.name, {key: value.id for key, value in check.attributes.items()}


def _split(whole: Composite, given: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """By position while they are operands, then by keyword unless they are the defaults."""
    positional: list[Any] = []
    keywords: dict[str, Any] = {}
    for index, (key, parameter) in enumerate(whole.signature.parameters.items()):
        value = given.get(key, parameter.default)
        if isinstance(value, Var | Code) and index == len(positional):
            positional.append(value)
        elif not is_default(parameter, value):
            keywords[key] = value
    return positional, keywords


class CompositeCalls:
    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._trials: dict[int, _Trial | None] = {}

    @functools.cached_property
    def _functions(self) -> Globals:
        """A copy of the module, since a call finds its kernels there, as it does when parsed."""
        writer = ModuleWriter(self._contents)
        writer.builder.share_private_kernels()
        return Globals(writer)

    def find(self, ops: Sequence[native.Operation]) -> tuple[dict[int, Spelling], set[int]]:
        """By id, the composites of a block that a call makes, and the checks that those imply."""
        calls, implied = dict[int, Spelling](), set[int]()
        for position, operation in enumerate(ops):
            if operation.name != "relax.composite":
                continue
            types = Types(self._contents.context, self._functions.module.devices)
            if not (whole := composite_of(operation, types)):
                continue
            if (key := operation.composite_hash()) not in self._trials:
                self._trials[key] = self._try(whole, operation, types)
            if trial := self._trials[key]:
                checks = ops[max(position - len(trial.checks), 0) : position]
                if list(map(_outline, checks)) == trial.checks:
                    implied.update(check.id for check in checks)
                    calls[operation.id] = functools.partial(
                        self._text, whole, trial.path, options_of(operation, types), types
                    )
        return calls, implied

    @staticmethod
    def _text(
        whole: Composite, path: str, options: dict[str, Any], types: Types, operands: Sequence[str]
    ) -> str:
        def as_code(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(as_code, value))
            return size_code(types.dims([value])[0]) if isinstance(value, PrimExpr) else value

        coded = {key: as_code(value) for key, value in options.items()}
        positional, keywords = _split(whole, whole.arguments(list(map(Code, operands)), coded))
        named = {key: literal(value) for key, value in keywords.items()}
        return call(f"R.{path}", *map(literal, positional), **named)

    def _try(self, whole: Composite, operation: native.Operation, types: Types) -> _Trial | None:
        own = native.decode(operation.attributes["name"]).removeprefix("relax.")
        for path in dict.fromkeys([own, whole.path]):
            if (checks := self._checks_of_call(whole, path, operation, types)) is not None:
                return _Trial(path, checks)
        return None

    def _checks_of_call(
        self, whole: Composite, path: str, operation: native.Operation, types: Types
    ) -> list[object] | None:
        """None unless the function at `path` makes exactly this composite."""
        module = self._functions.module
        name = module.free_name("trial")
        params = {value.id: Var("", types.read(value.type)) for value in operation.operands}
        operands = [params[value.id] for value in operation.operands]
        try:
            emitter = FunctionFrame(
                self._functions, name, list(params.values()), None, None
            ).emitter
            for symbol in map(types.symbols.read, operation.own_symbols()):
                emitter.bind_symbol(symbol)  # type: ignore[arg-type]
            function: Any = functools.reduce(getattr, path.split("."), op)
            given = whole.arguments(operands, options_of(operation, types))
            positional, keywords = _split(whole, given)
            emitter.evaluate(function(*positional, **keywords))
            *checks, made = emitter.region.block.operations()
            is_same = made.regions and made.composite_hash() == operation.composite_hash()
            are_checks = all(check.name == "sym.check" for check in checks)
            return list(map(_outline, checks)) if is_same and are_checks else None
        except (Error, AttributeError, TypeError, ValueError):
            return None
        finally:
            if module.builder.contains(name):
                module.builder.erase(name)
