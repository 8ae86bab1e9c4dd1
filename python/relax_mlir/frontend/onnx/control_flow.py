"""Operators that hold graphs."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import onnx

from ... import tir
from ...ir.sizes import simplify
from ...relax import Expr, Tuple, Var, const, op
from ...relax.op.creation import size_as_tensor
from ...relax.op.definition import dtype_of, sizes_of
from ...relax.op.search import moved
from .branches import Disagreement, either, in_rank
from .loops import Layout, run_loop, run_steps
from .node import Node, converts
from .packed import Packed, common_item, pack
from .walking import captured_by, initializer_names

if TYPE_CHECKING:
    from .scope import Scope


def _run(
    scope: Scope, node: Node, graph: onnx.GraphProto, inputs: Sequence[Expr], outputs: int
) -> list[Expr]:
    names = [value.name for value in graph.input]
    if len(names) > len(inputs):
        # Before version 4 of the format, every initializer had to be an input too.
        weights = initializer_names(graph)
        names = [name for name in names if name not in weights]
    if len(names) != len(inputs) or len(graph.output) != outputs:
        raise node.error(f"'{graph.name}' must have {len(inputs)} inputs and {outputs} outputs")
    if not scope.model.text.names.isdisjoint(value.name for value in graph.output):
        raise node.error("strings are not supported")
    values = (x if isinstance(x, Packed) else node.emit(x) for x in inputs)
    return scope.nested().run(graph, dict(zip(names, values, strict=True)))


@converts("If", loops=True)
def _if(node: Node) -> list[Expr]:
    graphs = {True: node.attribute("then_branch"), False: node.attribute("else_branch")}
    if dtype_of(node[0]) != "bool":
        raise node.error(f"the condition must be bool, not {dtype_of(node[0])}")
    # Exporters test shapes this way.
    known = node.builder._emitter.known_elements(node[0])
    condition = known[0] if known and len(known) == 1 else node[0]

    def run(holds: bool) -> list[Expr]:
        scope = node.scope.given(condition, holds)
        return _run(scope, node, graphs[holds], [], len(node.output_names))

    if (holds := node.scope.outcome_of(condition)) is None:
        with contextlib.suppress(Disagreement):
            return either(node.builder._emitter, node[0], run, in_rank)
        holds = node.scope.decide(node, condition, otherwise=True)
    return run(holds)


class _Widened(Exception):
    """The body puts other items in a sequence than it was emitted for."""


class _Carried:
    """The values that a Loop carries, as tensors."""

    def __init__(self, node: Node, values: Sequence[Expr]) -> None:
        self._node = node
        self._values = [pack(node, x) if isinstance(x, Tuple) else x for x in values]
        self._items = {k: x.item for k, x in enumerate(self._values) if isinstance(x, Packed)}

    def tensors(self, values: Sequence[Expr] | None = None) -> list[Expr]:
        """Of the initial values, or of the next ones."""
        tensors, before = list[Expr](), dict(self._items)
        for position, value in enumerate(self._values if values is None else values):
            if position in self._items:
                sequence = pack(self._node, value)
                self._items[position] = common_item(self._node, before[position], sequence.item)
                tensors += sequence.parts
            else:
                tensors.append(value)
        if self._items != before:
            raise _Widened
        return tensors

    def values(self, tensors: Sequence[Expr]) -> list[Expr]:
        rest = iter(tensors)
        return [
            Packed([self._node.emit(next(rest)) for _ in x.parts], x.dtype, self._items[position])
            if isinstance(x, Packed)
            else next(rest)
            for position, x in enumerate(self._values)
        ]

    def leave_body(self) -> None:
        self._items = {k: item and item.in_scope(self._node) for k, item in self._items.items()}


def _scope_of_body(node: Node, graph: onnx.GraphProto) -> Scope:
    """A body picks from a list by the iteration's number, so even ones are packed just once."""
    scope = node.scope.nested()
    for name in sorted(captured_by(graph)):
        items = scope.lookup(name)
        if isinstance(items, Tuple) and len({Layout.of(node.emit(x)) for x in items}) == 1:
            scope.define(name, pack(node, items))
    return scope


def _always_goes_on(node: Node, graph: onnx.GraphProto) -> bool:
    """Whether only the limit ends the loop, as in a `for` loop."""
    if not node.has(1):
        return True
    if len(graph.input) < 2 or not graph.output:
        return False
    makers, name = {out: n for n in graph.node for out in n.output}, graph.output[0].name
    while (
        (maker := makers.pop(name, None)) and maker.op_type in ("Identity", "Cast") and maker.input
    ):
        name = maker.input[0]
    is_passed_on = maker is None and name in (graph.input[1].name, node.proto.input[1])
    return is_passed_on and node.builder._emitter.known_elements(node[1]) == [1]


@converts("Loop", loops=True)
def _loop(node: Node) -> list[Expr]:
    graph, count = node.attribute("body"), max(node.input_count - 2, 0)
    inits = [node.unchanged(2 + index) for index in range(count)]
    carried, scope = _Carried(node, inits), _scope_of_body(node, graph)
    limit = node.scalar(0) if node.has(0) else None
    start = node.scalar(1) if node.has(1) else const(True)
    known = node.known(0) if limit is not None and _always_goes_on(node, graph) else None
    iterations = simplify(tir.max(known[0], 0)) if known else None

    def goes_on(iteration: Expr, condition: Expr) -> Expr:
        asked = condition if node.has(1) else const(True)
        return asked if limit is None else op.logical_and(asked, iteration < limit)

    def step(iteration: Var, tensors: list[Var]) -> tuple[Expr, list[Expr], list[Expr]]:
        inputs = [iteration, tensors[0], *carried.values(tensors[1:])]
        again, *results = _run(scope, node, graph, inputs, max(len(graph.output), 1 + count))
        flag = node.emit(op.reshape(again, []))
        return (
            goes_on(iteration + 1, flag),
            [flag, *carried.tensors(results[:count])],
            results[count:],
        )

    enters, tensors = goes_on(const(0, "int64"), start), [start, *carried.tensors()]
    while True:
        try:
            finals, stacks = run_loop(node, enters, tensors, step, iterations)
            return [*carried.values(finals[1:]), *stacks]
        except _Widened:
            carried.leave_body()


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
        results = _run(node.scope, node, graph, [*carried, *items], len(graph.output))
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
