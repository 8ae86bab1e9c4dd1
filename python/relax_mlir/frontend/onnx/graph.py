"""Walking a model's graphs, and converting each node."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import onnx

from ... import tir
from ...errors import Error
from ...ir import IRModule, origin
from ...ir.arguments import INTEGERS, as_list, as_mapping
from ...ir.origin import located_error, originating_from
from ...ir.prim_expr import Size
from ...ir.weights import Weight
from ...relax import BlockBuilder, Constant, Expr, TensorStructInfo, Tuple, Var
from ...transform import run_pipeline
from ..unsupported import refuse_operators
from .definitions import by_definition, schema_with_body
from .loading import ModelLike, load_model
from .narrow import NARROW_TYPES, NarrowType
from .node import CONVERTERS, Node, is_straight, operator_name
from .tensors import holder_type, read_narrow, read_tensor


@dataclass
class Model:
    builder: BlockBuilder
    #: By domain; the default one is "".
    opsets: Mapping[str, int]
    path: Path | None

    def version_of(self, domain: str) -> int:
        return self.opsets.get("" if domain == "ai.onnx" else domain, 1)

    @cached_property
    def checker(self) -> onnx.checker.C.CheckerContext:
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = onnx.IR_VERSION, dict(self.opsets)
        return context


class Scope:
    """The values of one graph, and of those around it."""

    def __init__(self, model: Model, outer: Scope | None = None) -> None:
        self.model = model
        self._values: ChainMap[str, Expr] = outer._values.new_child() if outer else ChainMap()
        self._emitted: ChainMap[str, Var] = outer._emitted.new_child() if outer else ChainMap()
        #: The types of the values that only stand for narrow ones.
        self.narrow: dict[str, NarrowType | None] = dict(outer.narrow) if outer else {}

    def nested(self) -> Scope:
        return Scope(self.model, self)

    def apart(self, imports: Iterable[onnx.OperatorSetIdProto]) -> Scope:
        """For the body of a function, which sees no outer values and has opsets of its own."""
        return Scope(replace(self.model, opsets={**self.model.opsets, **_opsets(imports)}))

    def define(self, name: str, value: Expr) -> None:
        if name in self._values.maps[0]:
            raise located_error(f"the value '{name}' is defined twice")
        self._values[name] = value
        if isinstance(value, Var):
            self._emitted[name] = value
        elif name in self._emitted:
            self._emitted[name] = self.model.builder.emit(value, name)

    def lookup(self, name: str) -> Expr:
        if name not in self._values:
            raise located_error(f"the value '{name}' is used before anything defines it")
        return self._values[name]

    def variable(self, name: str) -> Var:
        """Constants are emitted when they are first needed as values."""
        if name not in self._emitted:
            self._emitted[name] = self.model.builder.emit(self.lookup(name), name)
        return self._emitted[name]

    def constant(self, tensor: onnx.TensorProto | Weight, name: str) -> Expr:
        """Scalars and small integer tensors stay in the IR. The rest are weights of this name."""
        if not isinstance(tensor, Weight) and tensor.data_type in NARROW_TYPES:
            self.narrow[name] = NARROW_TYPES[tensor.data_type]
            return read_narrow(tensor, self.model.path, name)
        weight = tensor if isinstance(tensor, Weight) else read_tensor(tensor, self.model.path)
        is_index = weight.dtype in ("bool", *INTEGERS) and weight.is_small
        return Constant(weight, None if is_index or weight.array.size == 1 else name or None)

    def run(self, graph: onnx.GraphProto, inputs: Mapping[str, Var]) -> list[Var]:
        """Emits the graph, and returns its outputs."""
        for sparse in graph.sparse_initializer:
            raise Error(f"the sparse initializer '{sparse.values.name}' is not supported")
        for name, value in inputs.items():
            self.define(name, value)
        for given in graph.input:
            self.narrow[given.name] = NARROW_TYPES.get(given.type.tensor_type.elem_type)
        for tensor in graph.initializer:
            with originating_from(origin.Node(_text(tensor.name))):
                self.define(tensor.name, self.constant(tensor, tensor.name))
        for position, proto in enumerate(graph.node):
            with originating_from(origin.Node(_name_of(proto, position))):
                self.convert(proto)
        return [self.variable(output.name) for output in graph.output]

    def convert(self, proto: onnx.NodeProto) -> None:
        node = Node(proto, self)
        if onnx.defs.has(proto.op_type, _domain(proto.domain)):
            self._validate(proto, node)
        results = CONVERTERS.get(operator_name(proto.domain, proto.op_type), by_definition)(node)
        if node.unread:
            raise node.error(f"the attribute '{min(node.unread)}' is not supported")
        values = (
            [results] if isinstance(results, Expr) else as_list(results, "a converter's result")
        )
        for position, name in enumerate(proto.output):
            if not name:
                continue
            if position >= len(values):
                raise node.error(f"output {position}, '{name}', is not supported")
            value, builder = values[position], self.model.builder
            if not isinstance(value, Constant | Tuple):
                value = builder._emitter.with_known_sizes(builder.emit(value, name))
            self.define(name, value)
            if (narrow := node._narrow_result(position)) or name in self.narrow:
                self.narrow[name] = narrow

    def _validate(self, proto: onnx.NodeProto, node: Node) -> None:
        """By ONNX's schemas. Its checker cannot see a subgraph's scope, or a tensor's directory."""
        bare = onnx.NodeProto(op_type=proto.op_type, input=proto.input, output=proto.output)
        bare.domain = _domain(proto.domain)
        for attribute in proto.attribute:
            copy = bare.attribute.add(name=attribute.name, type=attribute.type)
            if attribute.type == onnx.AttributeProto.GRAPH:
                copy.g.name = "subgraph"
            elif attribute.type == onnx.AttributeProto.TENSOR:
                copy.t.CopyFrom(onnx.TensorProto(data_type=onnx.TensorProto.FLOAT, dims=[0]))
            else:
                copy.CopyFrom(attribute)
        try:
            onnx.checker.check_node(bare, self.model.checker)
        except onnx.checker.ValidationError as error:
            raise node.error(
                f"invalid in opset {node.opset}: {str(error).splitlines()[0]}"
            ) from None


def _text(name: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    if isinstance(name, bytes):
        raise Error(f"the model is damaged: the name {name!r} is not UTF-8")
    return name


def _name_of(node: onnx.NodeProto, position: int) -> str:
    return _text(node.name) or f"{node.op_type}_{position}"


def _all_nodes(graph: onnx.GraphProto) -> Iterator[tuple[str, onnx.NodeProto]]:
    for position, node in enumerate(graph.node):
        for name in (
            *node.input,
            *node.output,
            node.op_type,
            node.domain,
            *(a.name for a in node.attribute),
        ):
            _text(name)
        yield _name_of(node, position), node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _all_nodes(attribute.g)


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else _text(name)


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(entry.domain): min(max(entry.version, 0), 2**31 - 1) for entry in imports}


def _unsupported(graph: onnx.GraphProto, model: Model) -> Iterator[tuple[str, str]]:
    for name, node in _all_nodes(graph):
        operator = operator_name(node.domain, node.op_type)
        if operator not in CONVERTERS and not schema_with_body(node, model.version_of(node.domain)):
            yield operator, name


def _model_opsets(model: onnx.ModelProto) -> dict[str, int]:
    opsets, newest = _opsets(model.opset_import), onnx.defs.onnx_opset_version()
    if not 1 <= opsets.setdefault("", newest) <= newest:
        raise Error(f"the model imports opset {opsets['']}; opsets 1 to {newest} are supported")
    is_imported = any(_domain(entry.domain) == "" for entry in model.opset_import)
    if not is_imported and any(_domain(node.domain) == "" for node in model.graph.node):
        raise Error("the model imports no opset of the default domain")
    return opsets


def _parameters(
    graph: onnx.GraphProto, shapes: Mapping[str, Sequence[Size | str]]
) -> dict[str, Var]:
    symbols: dict[str, tir.Var] = {}

    def size_of(size: Size | str) -> Size:
        return symbols.setdefault(size, tir.Var(size)) if isinstance(size, str) else size

    weights = {tensor.name for tensor in graph.initializer}
    parameters: dict[str, Var] = {}
    for value in (value for value in graph.input if value.name not in weights):
        name, tensor = _text(value.name), value.type.tensor_type
        with originating_from(origin.Node(name)):
            if name in parameters:
                raise located_error(f"the input '{name}' is listed twice")
            if (kind := value.type.WhichOneof("value")) != "tensor_type":
                raise located_error(f"the input '{name}' is not a tensor, but has {kind}")
            if name in shapes:
                sizes = as_list(shapes[name], f"the shape of '{name}'")
            elif tensor.HasField("shape"):
                sizes = [
                    dim.dim_value
                    if dim.HasField("dim_value") and dim.dim_value >= 0
                    else _text(dim.dim_param) or tir.Var(f"{name}_{axis}")
                    for axis, dim in enumerate(tensor.shape.dim)
                ]
            else:
                raise located_error(f"the input '{name}' has no rank; give one in shape_dict")
            dtype = holder_type(tensor.elem_type, f"the input '{name}'")
            parameters[name] = Var(name, TensorStructInfo(list(map(size_of, sizes)), dtype))
    for name in set(shapes) - set(parameters):
        raise Error(f"shape_dict names '{name}', but the inputs are {', '.join(parameters)}")
    return parameters


def from_onnx(
    model: ModelLike, shape_dict: Mapping[str, Sequence[Size | str]] | None = None
) -> IRModule:
    """Imports a model, from its path or an `onnx.ModelProto`, as the function `main`.

    Initializers become weights, and dimensions of one name become one symbol. `shape_dict` replaces
    the shapes of some inputs; a string in it names a symbol.
    """
    proto, path = load_model(model)
    graph, builder = proto.graph, BlockBuilder()
    scope = Scope(Model(builder, _model_opsets(proto), path))
    refuse_operators(_unsupported(graph, scope.model))
    if not graph.output:
        raise Error("the model has no outputs")
    parameters = _parameters(graph, as_mapping(shape_dict or {}, "shape_dict"))

    has_regions = not all(map(is_straight, graph.node))
    with originating_from(origin.Node(_text(graph.name) or "graph")):
        with builder.function("main", parameters.values()):
            with nullcontext() if has_regions else builder.dataflow():
                outputs = scope.run(graph, parameters)
                outputs = outputs if has_regions else list(map(builder.emit_output, outputs))
            builder.emit_func_output(outputs[0] if len(outputs) == 1 else outputs)
    # What computed a shape is unused wherever that shape became symbolic.
    return run_pipeline(builder.get(), "relax-dead-code-elimination")
