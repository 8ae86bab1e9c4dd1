"""Operators that hold graphs."""

from collections.abc import Sequence

import onnx

from ...relax import Expr, Var, const, op
from ...relax.op.creation import size_as_tensor
from ...relax.op.definition import sizes_of
from ...relax.op.search import moved
from .loops import run_loop, run_steps
from .node import Node, converts


def _run(node: Node, graph: onnx.GraphProto, inputs: Sequence[Expr], outputs: int) -> list[Var]:
    if len(graph.input) != len(inputs) or len(graph.output) != outputs:
        raise node.error(f"'{graph.name}' must have {len(inputs)} inputs and {outputs} outputs")
    named = {value.name: node.emit(x) for value, x in zip(graph.input, inputs, strict=True)}
    return node.scope.nested().run(graph, named)


@converts("If", loops=True)
def _if(node: Node) -> list[Expr]:
    graphs = [node.attribute(name) for name in ("then_branch", "else_branch")]
    count = len(node.output_names)
    # Exporters test shapes this way, often with branches of different ranks.
    match node.builder._emitter.known_elements(node[0]):
        case [int(holds)]:
            return [*_run(node, graphs[0 if holds else 1], [], count)]
    first, second = (lambda graph=graph: _run(node, graph, [], count) for graph in graphs)
    return list(node.builder.emit_if(node[0], first, second))


@converts("Loop", loops=True)
def _loop(node: Node) -> list[Expr]:
    graph, inits = node.attribute("body"), [node[index] for index in range(2, node.input_count)]
    limit = node.scalar(0) if node.has(0) else None
    start = node.scalar(1) if node.has(1) else const(True)

    def goes_on(iteration: Expr, condition: Expr) -> Expr:
        asked = condition if node.has(1) else const(True)
        return asked if limit is None else op.logical_and(asked, iteration < limit)

    def step(iteration: Var, carried: list[Var]) -> tuple[Expr, list[Expr], list[Var]]:
        count = max(len(graph.output), len(carried))
        again, *results = _run(node, graph, [iteration, *carried], count)
        flag = node.emit(op.reshape(again, []))
        return goes_on(iteration + 1, flag), [flag, *results[: len(inits)]], results[len(inits) :]

    finals, stacks = run_loop(node, goes_on(const(0, "int64"), start), [start, *inits], step)
    return [*finals[1:], *stacks]


def _listed(node: Node, name: str, count: int) -> list[int]:
    values: list[int] = node.attribute(name) or [0] * count
    if len(values) != count:
        raise node.error(f"{name} needs {count} entries, not {len(values)}")
    return values


def _scan_over(node: Node, inputs: Sequence[Expr]) -> list[Expr]:
    graph, scanned = node.attribute("body"), node.attribute("num_scan_inputs")
    states = len(inputs) - scanned
    if scanned < 1 or not 0 <= states <= len(graph.output):
        raise node.error(f"num_scan_inputs={scanned} does not fit the inputs and the body")
    sequences, stacked = inputs[states:], len(graph.output) - states
    axes = _listed(node, "scan_input_axes", scanned)
    backward = _listed(node, "scan_input_directions" if node.opset > 8 else "directions", scanned)
    lengths = [
        sizes_of(x)[node.axis(k, len(sizes_of(x)))] for x, k in zip(sequences, axes, strict=True)
    ]
    for length in lengths:
        node.check(length, lengths[0], "the scanned inputs differ in length")

    def step(index: Var, carried: list[Var]) -> tuple[list[Var], list[Var]]:
        positions = index, size_as_tensor(lengths[0] - 1) - index
        items = [
            op.take(x, positions[bool(b)], k)
            for x, k, b in zip(sequences, axes, backward, strict=True)
        ]
        results = _run(node, graph, [*carried, *items], len(graph.output))
        return results[:states], results[states:]

    finals, stacks = run_steps(node, lengths[0], inputs[:states], step)
    targets = _listed(node, "scan_output_axes", stacked)
    for x, axis, reverse in zip(
        stacks, targets, _listed(node, "scan_output_directions", stacked), strict=True
    ):
        x = node.emit(op.flip(x, 0) if reverse else x)
        rank = len(sizes_of(x))
        finals.append(op.permute_dims(x, moved(rank, 0, node.axis(axis, rank))) if axis else x)
    return finals


@converts("Scan", loops=True)
def _scan(node: Node) -> list[Expr]:
    if node.opset > 8:
        return _scan_over(node, node.inputs)
    # In opset 8, every input has a batch axis in front.
    if node.has(0):
        raise node.error("sequence_lens is not supported")
    inputs = [node[index] for index in range(1, node.input_count)]

    def step(index: Var, _: object) -> tuple[list[Expr], list[Expr]]:
        return [], _scan_over(node, [node.emit(op.take(x, index, 0)) for x in inputs])

    return run_steps(node, node.ranked(inputs[0], 1, "an input", or_more=True)[0], [], step)[1]
