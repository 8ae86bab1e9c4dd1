"""If and Scan."""

import contextlib
from collections.abc import Sequence

from ...relax import Expr, Var, op
from ...relax.op.creation import size_as_tensor
from ...relax.op.definition import dtype_of, sizes_of
from ...relax.op.search import moved
from .branches import Disagreement, as_condition, either, in_rank
from .loops import run_steps
from .node import Node, converts
from .subgraphs import run_subgraph


@converts("If", loops=True)
def _if(node: Node) -> list[Expr]:
    graphs = {True: node.attribute("then_branch"), False: node.attribute("else_branch")}
    if dtype_of(node[0]) != "bool":
        raise node.error(f"the condition must be bool, not {dtype_of(node[0])}")
    condition = as_condition(node, node[0])

    def run(holds: bool) -> list[Expr]:
        scope = node.scope.given(condition, holds)
        return run_subgraph(scope, node, graphs[holds], [], len(node.output_names))

    if (holds := node.scope.outcome_of(condition)) is None:
        with contextlib.suppress(Disagreement):
            return either(node.builder._emitter, node[0], run, in_rank)
        holds = node.scope.decide(node, condition, otherwise=True)
    return run(holds)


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

    def step(index: Var, carried: list[Var]) -> tuple[list[Expr], list[Expr]]:
        positions = index, size_as_tensor(lengths[0] - 1) - index
        items = [
            op.take(x, positions[bool(b)], k)
            for x, k, b in zip(sequences, axes, backward, strict=True)
        ]
        results = run_subgraph(node.scope, node, graph, [*carried, *items], len(graph.output))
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
