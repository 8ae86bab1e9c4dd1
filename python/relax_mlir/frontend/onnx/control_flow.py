"""Operators that hold graphs."""

import onnx

from ...relax import Expr, TensorStructInfo, Var, const, op
from .graph import Scope
from .node import Node, converts, dtype, shape


def _run(node: Node, graph: onnx.GraphProto, inputs: list[Var], outputs: int) -> list[Var]:
    if len(graph.input) != len(inputs) or len(graph.output) != outputs:
        raise node.error(f"'{graph.name}' must have {len(inputs)} inputs and {outputs} outputs")
    named = {value.name: var for value, var in zip(graph.input, inputs, strict=True)}
    return Scope(node.scope.model, node.scope).run(graph, named)


@converts("If")
def _if(node: Node) -> list[Expr]:
    graphs, count = (
        [node.attribute(n) for n in ("then_branch", "else_branch")],
        len(node.output_names),
    )
    # Exporters test shapes this way, often with branches of different ranks.
    match node.builder._emitter.known_elements(node[0]):
        case [int(holds)]:
            return [*_run(node, graphs[0 if holds else 1], [], count)]
    first, second = (lambda graph=graph: _run(node, graph, [], count) for graph in graphs)
    return list(node.builder.emit_if(node[0], first, second))


@converts("Loop")
def _loop(node: Node) -> list[Expr]:
    graph = node.attribute("body")
    inits = [node[index] for index in range(2, node.input_count)]
    if len(graph.output) > len(inits) + 1:
        raise node.error("scan outputs are not supported")
    limit = node.emit(op.reshape(node[0], [])) if node.has(0) else None
    start = node.emit(op.reshape(node[1], []) if node.has(1) else const(True))

    def goes_on(iteration: Expr, condition: Expr) -> Expr:
        asked = condition if node.has(1) else const(True)
        return asked if limit is None else op.logical_and(asked, iteration < limit)

    def body(iteration: Var, condition: Var, *carried: Var) -> tuple[Expr, list[Expr]]:
        inputs = [iteration, condition, *map(node.emit, carried)]
        again, *updated = _run(node, graph, inputs, len(inits) + 1)
        following, flag = node.emit(iteration + 1), node.emit(op.reshape(again, []))
        return goes_on(following, flag), [following, flag, *updated]

    # A carried value may change its sizes, though not its rank.
    zero = node.emit(const(0, "int64"))
    infos = [TensorStructInfo(dtype=dtype(x), ndim=len(shape(x))) for x in (zero, start, *inits)]
    return list(node.builder.emit_loop(goes_on(zero, start), [zero, start, *inits], body, infos))[
        2:
    ]
