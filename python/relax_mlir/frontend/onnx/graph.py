"""A model as a module."""

from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import onnx

from ...errors import Error
from ...ir import IRModule, origin
from ...ir.arguments import as_mapping
from ...ir.origin import originating_from
from ...ir.prim_expr import variables_in
from ...relax import BlockBuilder
from ...relax.op.definition import Steps, sizes_of
from ...relax.weight_inputs import keep_as_inputs
from ...transform import run_pipeline
from ..unsupported import refuse_operators

# Importing each of these adds its converters to the table.
from . import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    control_flow,
    images,
    indexing,
    matrices,
    microsoft,
    ml,
    normalization,
    quantization,
    randomness,
    recurrent,
    reductions,
    sequences,
    shapes,
    signals,
    while_loops,
    windows,
)
from .definitions import schema_with_body
from .loading import ModelLike, load_model
from .node import CONVERTERS, is_straight, operator_name
from .packed import Packed, as_result
from .scope import Model, Scope
from .signature import Shapes, parameters_of
from .validation import domain_of, model_opsets
from .walking import all_nodes, as_text


class Imported(NamedTuple):
    """A module, with what a session must know to call it."""

    module: IRModule
    #: The inputs that it takes, in order.
    parameters: list[str]
    #: The strings that the model knows, by their codes.
    words: list[str]
    #: The outputs that are packed sequences.
    packed: list[str]
    operators: list[str]


def refuse_unsupported(proto: onnx.ModelProto) -> None:
    opsets = model_opsets(proto)
    refuse_operators(
        (operator, name)
        for name, node in all_nodes(proto.graph)
        if (operator := operator_name(node.domain, node.op_type)) not in CONVERTERS
        and not schema_with_body(node, opsets.get(domain_of(node.domain), 1))
    )


def import_model(
    proto: onnx.ModelProto,
    path: Path | None,
    given: Shapes,
    *,
    share_symbols: bool,
    has_text: bool,
) -> Imported:
    """With `has_text`, inputs and outputs may be strings, for which the module has codes."""
    graph, builder = proto.graph, BlockBuilder()
    model = Model(builder, path, spare_nodes=8 * len(graph.node) + 2000)
    scope = Scope(model, model_opsets(proto))
    refuse_unsupported(proto)
    if not graph.output:
        raise Error("the model has no outputs")
    parameters = parameters_of(graph, given, share_symbols, has_text)
    model.symbols.update(variables_in(*(n for x in parameters.values() for n in sizes_of(x))))
    model.text.names.update(
        v.name for v in graph.input if v.type.tensor_type.elem_type == onnx.TensorProto.STRING
    )

    has_regions = not all(map(is_straight, graph.node))
    with originating_from(origin.Node(as_text(graph.name) or "graph")):
        with builder.function("main", parameters.values()):
            with nullcontext() if has_regions else builder.dataflow():
                values, steps = scope.run(graph, parameters), Steps(builder._emitter, "the result")
                emit = builder.emit if has_regions else builder.emit_output
                outputs = [
                    emit(as_result(steps, x) if isinstance(x, Packed) else x) for x in values
                ]
            builder.emit_func_output(outputs[0] if len(outputs) == 1 else outputs)
    for output in graph.output:
        if output.name in model.text.names and not has_text:
            raise Error(
                f"the output '{output.name}' holds strings, which only InferenceSession gives"
            )
    return Imported(
        # What computed a shape is unused wherever that shape became symbolic.
        run_pipeline(builder.get(), "relax-dead-code-elimination"),
        list(parameters),
        list(model.text.codes),
        [v.name for v, x in zip(graph.output, values, strict=True) if isinstance(x, Packed)],
        sorted(model.operators),
    )


def from_onnx(
    model: ModelLike,
    shape_dict: Shapes | None = None,
    *,
    share_symbols: bool = True,
    keep_params_in_input: bool = False,
) -> IRModule:
    """Imports a model, from its path or an `onnx.ModelProto`, as the function `main`.

    Initializers become weights, and dimensions of one name become one symbol. Without
    `share_symbols`, names are mere labels, and each dimension has a symbol of its own.

    `shape_dict` replaces the shapes of some inputs; a string in it names a symbol. An initializer
    that it names becomes a parameter. With `keep_params_in_input`, so do the weights: see
    `detach_params`.
    """
    given = as_mapping(shape_dict or {}, "shape_dict")
    mod = import_model(
        *load_model(model), given, share_symbols=share_symbols, has_text=False
    ).module
    return keep_as_inputs(mod, mod.params) if keep_params_in_input else mod
