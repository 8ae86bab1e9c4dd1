"""Operators that are imported through the function by which ONNX defines them."""

import dataclasses
from typing import Any

import numpy as np
import onnx

from ...relax import Expr, Tuple
from .graph import Scope
from .node import CONVERTERS, Node, converts, dtype, shape


def _type_of(node: Node, index: int) -> bytes:
    if not node.has(index):
        return b""
    element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype(node[index])))
    sizes = [size if isinstance(size, int) else None for size in shape(node[index])]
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


def _resolve_attributes(step: onnx.NodeProto, values: dict[str, onnx.AttributeProto]) -> None:
    for attribute in [a for a in step.attribute if a.ref_attr_name]:
        step.attribute.remove(attribute)
        if attribute.ref_attr_name in values:
            step.attribute.append(values[attribute.ref_attr_name])
            step.attribute[-1].name = attribute.name


@converts(
    "Attention",
    "CenterCropPad",
    "GeGLU",
    "GroupNormalization",
    "MeanVarianceNormalization",
    "NegativeLogLikelihoodLoss",
    "RotaryEmbedding",
    "Shrink",
    "SoftmaxCrossEntropyLoss",
    "SwiGLU",
)
def _by_definition(node: Node) -> list[Expr]:
    schema = onnx.defs.get_schema(node.op_type, node.opset)
    function = _definition(node, schema)
    values = {
        name: a.default_value for name, a in schema.attributes.items() if a.default_value.type
    }
    values |= {attribute.name: attribute for attribute in node.proto.attribute}
    node.unread.clear()

    opset = next(entry.version for entry in function.opset_import if not entry.domain)
    scope = Scope(dataclasses.replace(node.scope.model, opset=opset))
    for index, name in enumerate(function.input):
        if node.has(index):
            scope.define(name, node.unchanged(index))
    absent = {name for index, name in enumerate(function.input) if not node.has(index)}
    for step in function.node:
        if step.op_type not in CONVERTERS:
            raise node.error(
                f"with these attributes it needs {step.op_type}, which is not supported"
            )
        step.input[:] = ["" if name in absent else name for name in step.input]
        _resolve_attributes(step, values)
        scope.convert(step)
    return [
        scope.lookup(name) if node.wants(i) else Tuple([]) for i, name in enumerate(function.output)
    ]
