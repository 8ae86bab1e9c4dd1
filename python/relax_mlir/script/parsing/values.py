"""The values that script has beside expressions: symbols and weights by name, and attributes."""

from __future__ import annotations

import ast
import base64
import operator
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from _relax_mlir import native

from ...errors import Error
from ...ir.arguments import MAX_NESTING, as_attribute, as_list, as_name
from ...ir.attributes import stored_key
from ...ir.origin import located_error
from ...ir.prim_expr import PrimExpr, Var, binary
from ...ir.struct_info import StructInfo, TensorStructInfo
from ...ir.weights import Weight
from .source import given_params

_symbols: dict[str, Var] = {}
#: By digest, dtype and shape: the weights of the scripts that this process has printed.
printed_weights = weakref.WeakValueDictionary[tuple[str, str, tuple[int, ...]], Weight]()

_SIZE_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_SIZE_FUNCTIONS = ("min", "max", "floordiv", "floormod", "broadcast")


def symbol(name: str) -> Var:
    """The symbol of this name. Each function binds its own, so one variable serves them all."""
    return _symbols.setdefault(as_name(name, "a symbol's name"), Var(name))


class Undeclared(Var):
    """What `T.int64()` gives. Assigning it declares the symbol that has the variable's name."""


def declare(name: str, dtype: str = "int64") -> Var:
    """`T.Var`, which is the symbol that a string in a shape names."""
    return symbol(name) if dtype == "int64" else Var(name, dtype)


def _size_of(node: ast.expr) -> Any:
    match node:
        case ast.Name(name):
            return symbol(name)
        case ast.Constant(int(value)):
            return value
        case ast.UnaryOp(ast.USub(), operand):
            return -_size_of(operand)
        case ast.BinOp(lhs, op, rhs) if type(op) in _SIZE_OPERATORS:
            return _SIZE_OPERATORS[type(op)](_size_of(lhs), _size_of(rhs))
        case ast.Call(ast.Attribute(attr="int64" | "int32"), [operand]):
            return _size_of(operand)
        case ast.Call(ast.Attribute(attr="ceildiv"), [lhs, rhs]):
            return (_size_of(lhs) + _size_of(rhs) - 1) // _size_of(rhs)
        case ast.Call(ast.Attribute(attr=name) | ast.Name(name), [lhs, rhs]):
            if name in _SIZE_FUNCTIONS:
                return binary(name, _size_of(lhs), _size_of(rhs))
    raise ValueError


def as_script_size(size: object) -> Any:
    """A string is an expression over symbols, such as "2 * n"."""
    if not isinstance(size, str):
        return size
    try:
        return _size_of(ast.parse(size.strip(), mode="eval").body)
    except (SyntaxError, ValueError, ZeroDivisionError, RecursionError, MemoryError):
        raise located_error(f"{size!r} is not an integer expression over symbols") from None


def as_script_shape(shape: object) -> list[Any]:
    is_one = isinstance(shape, int | np.integer | str | PrimExpr)
    return [as_script_size(size) for size in ([shape] if is_one else as_list(shape, "a shape"))]


def find_weight(name: str, info: StructInfo, digest: str, data: str | None) -> Weight:
    if not isinstance(info, TensorStructInfo) or not all(isinstance(n, int) for n in info.sizes()):
        raise located_error("a weight is a tensor of constant shape")
    sizes: Any = tuple(info.sizes())
    params: Any = given_params.get({})
    found: Weight | None
    if data is not None:
        found = Weight.copy_of(np.frombuffer(base64.b64decode(data), info.dtype).reshape(sizes))
    elif name in params:
        found = getattr(params, "_weights", {}).get(name) or Weight.copy_of(params[name])
    else:
        found = printed_weights.get((digest, info.dtype, sizes))
    if found is None:
        raise located_error(
            f"the weight '{name}' is not at hand; pass params= to from_source, or print the "
            "script with show_meta=True"
        )
    if (found.digest, found.dtype, found.shape) != (digest, info.dtype, sizes):
        raise located_error(f"the weight '{name}' has another digest, dtype or shape than this")
    return found


@dataclass(frozen=True)
class Verbatim:
    """An attribute in MLIR's syntax."""

    text: str


@dataclass(frozen=True)
class DenseArray:
    """An attribute that is an array of i64, where a list is an array of attributes."""

    values: tuple[int, ...]


def to_attribute(context: native.Context, value: object, depth: int = 0) -> Any:
    """What the builder takes as an attribute."""
    if isinstance(value, Verbatim):
        try:
            return context.parse_attribute(value.text)
        except Error as error:
            raise located_error(f"invalid attribute: {str(error).split('error: ')[-1]}") from None
    if isinstance(value, DenseArray):
        return value.values
    if isinstance(value, PrimExpr) and value.op == "const":
        value = bool(value.value) if value.dtype == "bool" else value.value
    if isinstance(value, list | tuple) and depth < MAX_NESTING:
        return [to_attribute(context, item, depth + 1) for item in value]
    if isinstance(value, Mapping) and depth < MAX_NESTING:
        return {as_name(k, "a key"): to_attribute(context, v, depth + 1) for k, v in value.items()}
    return as_attribute(value, "an attribute", depth)


def owner_attributes(context: native.Context, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a function or a module. A key goes in unchanged if its value is verbatim."""
    return {
        key if isinstance(value, Verbatim) else stored_key(key): to_attribute(context, value)
        for key, value in attributes.items()
    }
