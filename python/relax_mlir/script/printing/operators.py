"""Finding the call of `relax.op` that makes an op, by trying it."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from _relax_mlir import native

from ...errors import Error
from ...ir.contents import Contents
from ...ir.device import DeviceList
from ...ir.writer import ModuleWriter
from ...relax import Var, op
from ...relax.binding import attribute_value
from ...relax.function_frame import FunctionFrame
from ...relax.globals import Globals
from ...relax.op_names import tvm_name
from .composites import CompositeCalls
from .text import call, literal, tuple_of

#: Keywords that differ from the attribute's name.
_KEYWORDS = {"device": "dst_vdevice", "size": "pool_size"}

type _Spelling = tuple[str, bool, dict[str, Any]]


def _arrange(path: str, operands: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
    """By position and by keyword."""
    if path == "strided_slice":
        return operands[:1], {"begin": operands[1], "end": operands[2]}
    return operands, {}


class Operators:
    """So script spells whatever `relax.op` can make, without a list of it."""

    def __init__(self, contents: Contents) -> None:
        scratch = Contents(contents.context, native.empty_module(contents.context))
        self._functions = Globals(ModuleWriter(scratch, DeviceList(contents.devices)))
        self._found: dict[object, _Spelling | None] = {}
        self.composite_calls = CompositeCalls(contents)

    def spell(self, operation: native.Operation, operands: Sequence[str]) -> str | None:
        attributes = tuple((key, value.id) for key, value in operation.attributes.items())
        key = operation.name, attributes, tuple(value.type.id for value in operation.operands)
        if key not in self._found:
            makes = functools.partial(self._makes, operation)
            self._found[key] = next(filter(makes, self._candidates(operation)), None)
        if not (spelling := self._found[key]):
            return None
        path, takes_tuple, keywords = spelling
        positional, named = _arrange(path, [tuple_of(operands)] if takes_tuple else operands)
        named |= {key: literal(value) for key, value in keywords.items()}
        return call(f"R.{path}", *positional, **named)

    @staticmethod
    def _candidates(operation: native.Operation) -> Iterator[_Spelling]:
        values = {_KEYWORDS.get(k, k): attribute_value(v) for k, v in operation.attributes.items()}
        short = operation.name.removeprefix("relax.")
        for path in dict.fromkeys([tvm_name(operation).removeprefix("relax."), f"nn.{short}"]):
            yield path, short == "concat", values

    def _makes(self, operation: native.Operation, spelling: _Spelling) -> bool:
        path, takes_tuple, keywords = spelling
        module = self._functions.module
        types = module.new_types()
        params = [Var("", types.read(value.type)) for value in operation.operands]
        emitter = FunctionFrame(self._functions, "trial", params, None, None).emitter
        try:
            function: Any = functools.reduce(getattr, path.split("."), op)
            positional, named = _arrange(path, [params] if takes_tuple else params)
            emitter.evaluate(function(*positional, **named, **keywords))
            block = emitter.region.block
            return [_outline(made) for made in block.operations()] == [
                _outline(operation, block.arguments())
            ]
        except (Error, AttributeError, TypeError, ValueError):
            return False
        finally:
            module.builder.erase("trial")


def _outline(operation: native.Operation, operands: Sequence[native.Value] | None = None) -> object:
    values = operation.operands if operands is None else operands
    attributes = {key: value.id for key, value in operation.attributes.items()}
    return operation.name, attributes, [value.id for value in values]
