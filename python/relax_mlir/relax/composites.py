"""Operators that are made of others, and keep their name in the IR.

The tensors that a function is given become the operands of a `relax.composite`, its other
arguments the options, and the ops that it emits the body. So the function can be called again.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from _relax_mlir import native

from ..errors import Error
from ..ir import prim_expr
from ..ir.arguments import as_dtype, kind_of
from ..ir.origin import located_error
from ..ir.prim_expr import NUMBERS, PrimExpr
from ..ir.types import Types
from .emitter import Emitter
from .expr import Expr, OpCall, PrimValue, Tuple, Var, as_expr

#: Among the options, this holds the place of an operand in a list.
_OPERAND: Mapping[str, Any] = {}

type Arguments = Mapping[str, Any]


@dataclass(frozen=True)
class Composite:
    function: Callable[..., Expr]
    signature: inspect.Signature
    #: The function's place in `relax.op`, such as "nn.pad".
    path: str

    def takes_number_as_operand(self, key: str) -> bool:
        annotation = self.signature.parameters[key].annotation
        return str(annotation) == "Operand"

    def arguments(self, operands: Sequence[Any], options: Arguments) -> dict[str, Any]:
        """By parameter, what the function was given."""
        rest, given = list(operands), dict[str, Any]()
        for key in options.keys() - self.signature.parameters.keys():
            raise located_error(f"{self.path} has no option named '{key}'")

        def fill(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(fill, value))
            return rest.pop(0) if isinstance(value, dict) and rest else value

        for key in self.signature.parameters:
            if key in options:
                given[key] = fill(options[key])
            elif rest:
                given[key] = rest.pop(0)
        if rest:
            raise located_error(f"{self.path} is given {len(rest)} operands too many")
        return given

    def all_options(self, operands: Sequence[Any], options: Arguments) -> dict[str, Any]:
        """With the defaults, which the IR leaves out."""
        given = self.arguments(operands, options)
        defaults = {
            key: x.default for key, x in self.signature.parameters.items() if key not in given
        }
        return {key: x for key, x in defaults.items() if x is not None} | dict(options)

    def call_arguments(self, operands: Sequence[Expr], options: Arguments) -> list[Expr]:
        """As TVM lays them out: a number in place of a tensor is a `PrimValue`."""
        given = self.arguments(operands, options)
        return [
            part
            for key, value in given.items()
            for part in (
                [_as_prim_value(value)]
                if self.takes_number_as_operand(key) and isinstance(value, NUMBERS)
                else _exprs_in(value)
            )
        ]

    def call_again(self, args: Sequence[Any], options: Arguments) -> Expr:
        """From what `call_arguments` gives. The last numbers may be among the options instead."""
        numbers = [key for key in self.signature.parameters if self.takes_number_as_operand(key)]
        for count in range(len(numbers), -1, -1):
            kept = {key: value for key, value in options.items() if key not in numbers[:count]}
            given = self.arguments(args, kept)
            if all(key in given for key in numbers if key in options):
                break
        for key in numbers:
            if isinstance(value := given.get(key), PrimValue) and value.value.op == "const":
                given[key] = value.value.value
        try:
            self.signature.bind(**given)
        except TypeError as error:
            raise located_error(f"{self.path}: {error}") from None
        return self.function(**given)


#: By the operator's name, which is TVM's where TVM has one.
COMPOSITES: dict[str, Composite] = {}


def _as_prim_value(number: Any) -> PrimValue:
    return PrimValue(prim_expr.const(number, "float64" if isinstance(number, float) else None))


def map_exprs(value: Any, change: Callable[[Expr], object]) -> Any:
    if isinstance(value, Expr):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(map_exprs(item, change) for item in value)
    if type(value) is dict:
        return {key: map_exprs(item, change) for key, item in value.items()}
    return value


def _exprs_in(value: Any) -> list[Any]:
    found: list[Expr] = []
    map_exprs(value, found.append)
    return found


def _encode(emitter: Emitter, value: Any) -> Any:
    """What the builder takes as an attribute."""
    if isinstance(value, PrimExpr):
        size = prim_expr.as_size(value, "an option")
        emitter.require_bound(size)
        return size if isinstance(size, int) else emitter.types.dims([size])[0]
    value = value.item() if isinstance(value, np.generic) else value
    match value:
        case None:
            return emitter.context.parse_type("none")
        case Expr():
            return dict(_OPERAND)
        case int() if not -(2**63) <= value < 2**63:
            raise Error(f"{value} is too large for an option")
        case bool() | int() | float() | str():
            return value
        case np.dtype() | type():
            return as_dtype(value)
        case np.ndarray() if value.ndim == 0:
            return _encode(emitter, value.item())
        case list() | tuple() | range() | np.ndarray():
            items = [_encode(emitter, item) for item in value]
            return tuple(items) if all(type(item) is int for item in items) else items
    raise Error(f"an option cannot be a {kind_of(value)}")


def is_default(parameter: inspect.Parameter, value: Any) -> bool:
    return type(value) is type(parameter.default) and bool(value == parameter.default)


def _options(emitter: Emitter, signature: inspect.Signature, given: Arguments) -> dict[str, Any]:
    options, has_later_operand = {}, False
    for key, value in reversed(list(given.items())):
        is_implied = is_default(signature.parameters[key], value)
        if not isinstance(value, Expr) and (has_later_operand or not is_implied):
            options[key] = _encode(emitter, value)
        has_later_operand |= bool(_exprs_in(value))
    return options


def options_of(operation: native.Operation, types: Types) -> dict[str, Any]:
    """Those of a `relax.composite`, as its function takes them."""

    def decode(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(decode, value))
        if isinstance(value, native.Attribute):
            return types.symbols.read(value) if value.is_size else value
        return None if isinstance(value, native.Type) else value

    options = native.decode(operation.attributes["options"])
    return {key: decode(value) for key, value in options.items()}


def composite_of(operation: native.Operation, types: Types) -> Composite | None:
    """None for any other op, and for a composite that no function of `relax.op` makes."""
    if operation.name != "relax.composite":
        return None
    found = COMPOSITES.get(native.decode(operation.attributes["name"]))
    try:
        if found:
            found.signature.bind(
                **found.arguments(operation.operands, options_of(operation, types))
            )
    except (Error, TypeError):
        return None
    return found


def enclosing(operation: native.Operation) -> Iterator[native.Operation]:
    """The composites that an op is a part of, from the innermost."""
    while (parent := operation.parent) and parent.name == "relax.composite":
        yield (operation := parent)


def region_of(operation: native.Operation) -> str:
    """The kind of the region that holds an op, such as "dataflow". Composites do not count."""
    parent = [operation, *enclosing(operation)][-1].parent
    return parent.name.removeprefix("relax.") if parent else ""


def yielded_for(value: native.Value) -> native.Value:
    """For a result of a composite or a dataflow region, the value inside."""
    producer = value.producer
    assert producer
    position = [result.id for result in producer.results].index(value.id)
    return producer.regions[0][0].operations()[-1].operands[position]


def _emit_whole(
    emitter: Emitter, name: str, signature: inspect.Signature, given: Arguments, body: Any
) -> Expr:
    operands: list[Var] = _exprs_in(dict(given))
    start = emitter.mark()
    result = as_expr(body())
    several = isinstance(result, Tuple)
    results = emitter.evaluate_all(result.args if several else [result])
    plain = Tuple(results) if several else results[0]
    if several != (len(results) > 1) or any(map(emitter.is_group, [*operands, *results])):
        return plain
    try:
        options = _options(emitter, signature, given)
    except Error:
        return plain
    wrapped = emitter.wrap_in_composite(start, name, operands, options, results)
    return plain if not wrapped else emitter.group(wrapped) if several else wrapped[0]


def lazy_operator(
    function: Callable[..., Expr],
    signature: inspect.Signature,
    expand: Callable[[Emitter, Arguments], Expr],
    prepare: Callable[[Emitter, Var], Var] = lambda _, var: var,
    variants: Mapping[str, Callable[[Arguments], bool]] | None = None,
    *,
    is_whole: bool = True,
) -> Callable[..., Expr]:
    """Gives `function` a body that runs once its tensors are emitted, and have passed `prepare`.

    `variants` are other names for the composite, each with when it applies.
    """
    short = function.__name__.lstrip("_")
    group = function.__module__.partition(".op.")[2].split(".")[0]
    prefix = f"{group}." if group in ("nn", "image", "vision", "grad", "memory") else ""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Expr:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        snapshot = map_exprs(dict(bound.arguments), lambda x: x)

        def emit(emitter: Emitter, emitted: list[Var]) -> Expr:
            prepared = {var: prepare(emitter, var) for var in dict.fromkeys(emitted)}
            values = iter(emitted)
            given = map_exprs(snapshot, lambda _: prepared[next(values)])
            if not is_whole:
                return expand(emitter, given)
            name = next((x for x, applies in (variants or {}).items() if applies(given)), short)
            body = functools.partial(expand, emitter, given)
            return _emit_whole(emitter, f"relax.{prefix}{name}", signature, given, body)

        return OpCall(short, _exprs_in(snapshot), emit)

    vars(call)["__signature__"] = signature
    for name in [short, *(variants or ())] if is_whole else ():
        COMPOSITES[f"relax.{prefix}{name}"] = Composite(call, signature, prefix + short)
    return call


def composite[**P](function: Callable[P, Expr]) -> Callable[P, Expr]:
    """Makes a composite of a function whose tensors have struct info by the time that it runs."""
    body: Callable[..., Expr] = function
    return lazy_operator(function, inspect.signature(function), lambda _, given: body(**given))
