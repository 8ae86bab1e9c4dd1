"""Describing a model as ONNX Runtime does."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

import onnx
import onnx.shape_inference

from ..signature import declared_shape, meant_shape
from ..walking import all_nodes, as_text, in_order, initializer_names, subgraphs
from .description import Description, Port, Shape
from .source import Source

#: ONNX's inference of shapes needs the elements of no larger tensor.
_MOST_ELEMENTS = 1024


def fix_sizes(graph: onnx.GraphProto, sizes: Mapping[tuple[str, str], int]) -> None:
    for dim in (dim for value in graph.input for dim in value.type.tensor_type.shape.dim):
        for (field, name), size in sizes.items():
            if getattr(dim, field) == name:
                dim.dim_value = size


def _element_name(code: int) -> str:
    is_known = code in onnx.TensorProto.DataType.values()
    return onnx.TensorProto.DataType.Name(code).lower() if is_known else "undefined"


def _type_name(type_: onnx.TypeProto) -> str:
    match type_.WhichOneof("value"):
        case "sequence_type":
            return f"seq({_type_name(type_.sequence_type.elem_type)})"
        case "optional_type":
            return f"optional({_type_name(type_.optional_type.elem_type)})"
        case "map_type":
            key, value = type_.map_type.key_type, type_.map_type.value_type
            return f"map({_element_name(key)},{_type_name(value)})"
    return f"tensor({_element_name(type_.tensor_type.elem_type)})"


def _input(value: onnx.ValueInfoProto) -> Port:
    dtype, type_ = "", value.type
    with contextlib.suppress(KeyError):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(type_.tensor_type.elem_type).name
    return Port(
        as_text(value.name),
        _type_name(type_),
        declared_shape(type_) or [],
        dtype,
        meant_shape(type_),
    )


def _without_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    graph, listed = model.graph, {value.name for value in model.graph.input}
    light = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    light.graph.input.extend(graph.input)
    results = {value.name for value in graph.output}
    light.graph.value_info.extend(v for v in graph.value_info if v.name not in results)
    light.graph.output.extend(onnx.ValueInfoProto(name=value.name) for value in graph.output)
    light.graph.node.extend(task.proto for task in in_order(graph))
    for tensor in graph.initializer:
        if math.prod(tensor.dims) <= _MOST_ELEMENTS and not tensor.external_data:
            light.graph.initializer.append(tensor)
        elif tensor.name not in listed:
            value = onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            light.graph.input.append(value)
    return light


def _inferred_types(model: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    # They only add to what the file says, so a model that ONNX cannot follow is still described.
    with contextlib.suppress(onnx.shape_inference.InferenceError, ValueError, RuntimeError):
        inferred = onnx.shape_inference.infer_shapes(_without_weights(model)).graph.output
        return {value.name: value.type for value in inferred}
    return {}


def _merged(declared: Shape | None, inferred: Shape | None) -> Shape:
    """A number wins over a name, and the file's name over an inferred one."""
    if declared is None or inferred is None or len(declared) != len(inferred):
        return inferred or [] if declared is None else declared
    return [
        found if given is None or (isinstance(found, int) and isinstance(given, str)) else given
        for given, found in zip(declared, inferred, strict=True)
    ]


def _map_keys(makers: Mapping[str, onnx.NodeProto], name: str) -> list[Any] | None:
    while (node := makers.get(name)) and node.op_type == "Identity" and node.input:
        name = node.input[0]
    if not node or node.op_type != "ZipMap":
        return None
    strings = [s.decode(errors="replace") for a in node.attribute for s in a.strings]
    return strings or [key for attribute in node.attribute for key in attribute.ints]


def describe_outputs(model: onnx.ModelProto) -> Iterator[Port]:
    """ONNX's inference trusts the nodes, so the importer should have checked them first."""
    graph, types = model.graph, _inferred_types(model)
    makers = {name: node for node in graph.node for name in node.output}
    names = {n for v in (*graph.input, *graph.value_info) for n in declared_shape(v.type) or ()}
    for value in graph.output:
        inferred = types.get(value.name, value.type)
        # The inference invents names for the sizes that it does not know.
        if found := declared_shape(inferred):
            found = [None if str(n).startswith("unk__") and n not in names else n for n in found]
        shape = _merged(declared_shape(value.type), found)
        type_name = _type_name(value.type if value.type.WhichOneof("value") else inferred)
        yield Port(as_text(value.name), type_name, shape, keys=_map_keys(makers, value.name))


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    nodes = [node for _, node in all_nodes(graph)]
    attributes = [attribute for node in nodes for attribute in node.attribute]
    sparse = [a.sparse_tensor for a in attributes if a.HasField("sparse_tensor")]
    yield from (attribute.t for attribute in attributes if attribute.HasField("t"))
    for each in (graph, *(subgraph for node in nodes for subgraph in subgraphs(node))):
        yield from each.initializer
        sparse += each.sparse_initializer
    yield from (part for tensor in sparse for part in (tensor.values, tensor.indices))


def _plain(text: str | bytes) -> str:
    return text.decode(errors="replace") if isinstance(text, bytes) else text


def describe(model: onnx.ModelProto, source: Source) -> Description:
    """All but the outputs."""
    graph, weights = model.graph, initializer_names(model.graph)
    metadata = {
        "producer_name": _plain(model.producer_name),
        "graph_name": _plain(graph.name),
        "domain": _plain(model.domain),
        "description": _plain(model.doc_string),
        "graph_description": _plain(graph.doc_string),
        "version": model.model_version if model.HasField("model_version") else 2**63 - 1,
        "custom_metadata_map": {_plain(e.key): _plain(e.value) for e in model.metadata_props},
    }
    entries = (entry for tensor in _tensors(graph) for entry in tensor.external_data)
    locations = {_plain(entry.value) for entry in entries if entry.key == "location"}
    return Description(
        [_input(value) for value in graph.input if value.name not in weights],
        # Before version 4 of the format, every initializer had to be an input too.
        [_input(value) for value in graph.input if value.name in weights and model.ir_version > 3],
        [],
        metadata,
        {location: source.version_of(location) for location in locations},
    )
