"""Operators without a converter, imported through the function by which ONNX defines them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx

from ...relax import Expr, Tuple
from ...relax.op.definition import dtype_of, sizes_of
from .node import CONVERTERS, Node, operator_name
from .packed import Packed


def _has_body(schema: Any) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def schema_with_body(node: onnx.NodeProto, version: int) -> Any:
    """None unless ONNX defines the operator by a function."""
    try:
        domain = "" if node.domain == "ai.onnx" else node.domain
        schema = onnx.defs.get_schema(node.op_type, version, domain)
    except onnx.defs.SchemaError:
        return None
    return schema if _has_body(schema) else None


def supported_operators() -> list[str]:
    """The operators that `from_onnx` imports. One of another domain starts with that."""
    defined = (operator_name(s.domain, s.name) for s in onnx.defs.get_all_schemas() if _has_body(s))
    return sorted({*CONVERTERS, *defined})


def _type_of(node: Node, index: int) -> bytes:
    if not node.has(index):
        return b""
    if isinstance(node.unchanged(index), Tuple | Packed):
        # A definition asks only whether it is a sequence.
        return bytes(onnx.helper.make_sequence_type_proto(onnx.TypeProto()).SerializeToString())
    element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype_of(node[index])))
    sizes = [size if isinstance(size, int) else None for size in sizes_of(node[index])]
    return bytes(onnx.helper.make_tensor_type_proto(element, sizes).SerializeToString())


def _definition(node: Node, schema: Any) -> Any:
    if schema.has_function:
        return schema.function_body
    types = [_type_of(node, index) for index in range(node.input_count)]
    try:
        body = schema.get_context_dependent_function(node.proto.SerializeToString(), types)
    except (RuntimeError, ValueError, onnx.shape_inference.InferenceError) as error:
        raise node.error(f"invalid: {error}") from None
    if not body:
        raise node.error("ONNX defines no result for these attributes and inputs")
    return onnx.FunctionProto.FromString(body)


def _steps(body: Any) -> Iterator[onnx.NodeProto]:
    for step in body.node:
        yield step
        for attribute in step.attribute:
            yield from _steps(attribute.g)


def _resolve_attributes(step: onnx.NodeProto, values: dict[str, onnx.AttributeProto]) -> None:
    for attribute in [a for a in step.attribute if a.ref_attr_name]:
        step.attribute.remove(attribute)
        if attribute.ref_attr_name in values:
            step.attribute.append(values[attribute.ref_attr_name])
            step.attribute[-1].name = attribute.name


def by_definition(node: Node) -> list[Expr]:
    if (schema := schema_with_body(node.proto, node.opset)) is None:
        raise node.error(
            "the definition of another operator needs this one, which is not supported"
        )
    function = _definition(node, schema)
    values = {
        name: a.default_value for name, a in schema.attributes.items() if a.default_value.type
    }
    values |= {attribute.name: attribute for attribute in node.proto.attribute}
    # The schema has checked them, and the definition is what they mean.
    node.unread.clear()

    scope = node.scope.apart(function.opset_import)
    for index, name in enumerate(function.input):
        if node.has(index):
            scope.define(name, node.unchanged(index))
    absent = {name for index, name in enumerate(function.input) if not node.has(index)}
    for step in _steps(function):
        step.input[:] = ["" if name in absent else name for name in step.input]
        _resolve_attributes(step, values)
    for step in function.node:
        scope.convert(step)
    return [
        scope.lookup(name) if node.wants(i) else Tuple([]) for i, name in enumerate(function.output)
    ]
