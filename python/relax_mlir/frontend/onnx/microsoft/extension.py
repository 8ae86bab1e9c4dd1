"""Declaring an operator that ONNX has no schema for, and building it from ones that it has."""

import inspect
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any

import onnx

from ....relax import Expr, Var
from ..node import Node, converts

DOMAIN = "com.microsoft"
#: The meaning of what `standard` builds.
_OPSET = 21
_KINDS = {int: "an integer", float: "a float", str: "a string", bytes: "a string"}

type _Declared = Callable[..., Expr | Sequence[Expr]]


def _read(node: Node, parameter: inspect.Parameter) -> Any:
    name, kind = parameter.name, parameter.annotation
    if (value := node.attribute(name)) is None:
        if parameter.default is parameter.empty:
            raise node.error(f"the attribute '{name}' is missing")
        return parameter.default
    if isinstance(kind, types.UnionType):
        kind = typing.get_args(kind)[0]
    if typing.get_origin(kind) is Sequence:
        [item] = typing.get_args(kind)
        if not isinstance(value, list) or any(type(each) is not item for each in value):
            raise node.error(f"each item of the attribute '{name}' must be {_KINDS[item]}")
    elif type(value) is not kind:
        raise node.error(f"the attribute '{name}' must be {_KINDS[kind]}")
    return value


def extension(
    *op_types: str, inputs: int | None, domain: str = DOMAIN, loops: bool = False
) -> Callable[[_Declared], _Declared]:
    """Registers a converter that reads so many inputs. Its keywords are the node's attributes."""

    def register(function: _Declared) -> _Declared:
        attributes = list(inspect.signature(function).parameters.values())[1:]

        def convert(node: Node) -> Expr | Sequence[Expr]:
            refuse_inputs(node, *range(inputs or node.input_count, node.input_count))
            return function(node, **{each.name: _read(node, each) for each in attributes})

        names = [f"{domain}.{op_type}" if domain else op_type for op_type in op_types]
        converts(*names, loops=loops, weak=True)(convert)
        return function

    return register


def refuse_inputs(node: Node, *indices: int) -> None:
    for index in filter(node.has, indices):
        raise node.error(f"input {index}, '{node.proto.input[index]}', is not supported")


def require_positive(node: Node, **attributes: int) -> None:
    for name, value in attributes.items():
        if value <= 0:
            raise node.error(f"{name} must be positive, not {value}")


def standard_outputs(
    node: Node,
    op_type: str,
    inputs: Sequence[Expr | None],
    count: int,
    *,
    inherits: bool = False,
    opset: int = _OPSET,
    **attributes: Any,
) -> list[Var]:
    """Of one of ONNX's operators, which `inherits` what is unread of the node's attributes."""
    prefix = f"{next(iter(node.output_names), '')}/{op_type}"
    names = ["" if x is None else f"{prefix}/input{k}" for k, x in enumerate(inputs)]
    results = [f"{prefix}/output{k}" for k in range(count)]
    proto = onnx.helper.make_node(op_type, names, results, **attributes)
    if inherits:
        proto.attribute.extend(each for each in node.proto.attribute if each.name in node.unread)
        node.unread.clear()
    scope = node.scope.apart([onnx.helper.make_opsetid("", opset)])
    for name, x in zip(names, inputs, strict=True):
        if x is not None:
            scope.define(name, node.emit(x))
    scope.convert(proto)
    return list(map(scope.variable, results))


def standard(node: Node, op_type: str, *inputs: Expr | None, **options: Any) -> Var:
    """`standard_outputs`, for one."""
    return standard_outputs(node, op_type, inputs, 1, **options)[0]
