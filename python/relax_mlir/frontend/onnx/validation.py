"""Opsets, and checking a node against ONNX's schema for it."""

import functools
from collections.abc import Iterable

import onnx

from ...errors import Error
from .node import Node
from .walking import as_text

#: ONNX Runtime has these in every opset, and its tools write them so. ONNX has them from this one.
_ADOPTED = {"LayerNormalization": 17, "ThresholdedRelu": 10}


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else as_text(name)


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(entry.domain): min(max(entry.version, 0), 2**31 - 1) for entry in imports}


def model_opsets(model: onnx.ModelProto) -> dict[str, int]:
    opsets, newest = opsets_of(model.opset_import), onnx.defs.onnx_opset_version()
    if not 1 <= opsets.setdefault("", newest) <= newest:
        raise Error(f"the model imports opset {opsets['']}; opsets 1 to {newest} are supported")
    is_imported = any(domain_of(entry.domain) == "" for entry in model.opset_import)
    if not is_imported and any(domain_of(node.domain) == "" for node in model.graph.node):
        raise Error("the model imports no opset of the default domain")
    return opsets


@functools.lru_cache
def _checker(domain: str, version: int) -> onnx.checker.C.CheckerContext:
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {domain: version}
    return context


def validate(node: Node) -> None:
    """ONNX's checker cannot see a subgraph's scope, or a tensor's directory, so it gets neither."""
    proto, domain = node.proto, domain_of(node.proto.domain)
    if not onnx.defs.has(proto.op_type, domain):
        return
    bare = onnx.NodeProto(op_type=proto.op_type, input=proto.input, output=proto.output)
    bare.domain = domain
    for attribute in proto.attribute:
        copy = bare.attribute.add(name=attribute.name, type=attribute.type)
        if attribute.type == onnx.AttributeProto.GRAPH:
            copy.g.name = "subgraph"
        elif attribute.type == onnx.AttributeProto.TENSOR:
            copy.t.CopyFrom(onnx.TensorProto(data_type=onnx.TensorProto.FLOAT, dims=[0]))
        else:
            copy.CopyFrom(attribute)
    try:
        version = max(node.opset, _ADOPTED.get(proto.op_type, 0))
        onnx.checker.check_node(bare, _checker(domain, version))
    except onnx.checker.ValidationError as error:
        raise node.error(f"invalid in opset {node.opset}: {str(error).splitlines()[0]}") from None
