"""ONNX's Loop, which ends by a count or a condition, and may carry sequences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import onnx

from ... import tir
from ...ir.prim_expr import Size
from ...ir.sizes import simplify
from ...relax import Expr, TensorStructInfo, Tuple, Var, const, op
from ...relax.expr import tensor_info
from ...relax.op.definition import sizes_of
from .branches import Condition, as_condition
from .loops import Layout, run_loop
from .node import Node, converts
from .packed import Packed, common_item, pack
from .subgraphs import run_subgraph
from .walking import captured_by

if TYPE_CHECKING:
    from .scope import Scope


class _RankChanged(Exception):
    """As that of a sum does that starts from a scalar."""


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

    def is_true(name: str) -> bool:
        scope, known_elements = node.scope, node.builder._emitter.known_elements
        return scope.has(name) and known_elements(scope.variable(name)) == [1]

    if (
        len(graph.input) < 2
        or not graph.output
        or (node.has(1) and not is_true(node.proto.input[1]))
    ):
        return False
    copies = {
        n.output[0]: n.input[0]
        for n in graph.node
        if n.op_type == "Identity" and n.input and n.output
    }
    name = graph.output[0].name
    while name in copies:
        name = copies.pop(name)
    return name == graph.input[1].name or (name in captured_by(graph) and is_true(name))


class _Loop:
    def __init__(self, node: Node) -> None:
        self.node, self.graph = node, node.attribute("body")
        self.count = max(node.input_count - 2, 0)
        self._scope = _scope_of_body(node, self.graph)
        self._limit = node.scalar(0) if node.has(0) else None

    def goes_on(self, iteration: Expr, flag: Expr) -> Expr:
        return flag if self._limit is None else op.logical_and(flag, iteration < self._limit)

    def body(self, iteration: Expr, flag: Expr, values: Sequence[Expr]) -> list[Expr]:
        """The next flag, the next values, and those to stack."""
        inputs, outputs = [iteration, flag, *values], max(len(self.graph.output), 1 + self.count)
        again, *results = run_subgraph(self._scope, self.node, self.graph, inputs, outputs)
        return [self.node.emit(op.reshape(again, [])), *results]

    def _iterations(self, first: int) -> Size | None:
        is_counted = self.node.has(0) and _always_goes_on(self.node, self.graph)
        known = self.node.known(0) if is_counted else None
        return simplify(tir.max(known[0] - first, 0)) if known else None

    def _of_rank(self, value: Expr, like: Expr, may_change: bool) -> Expr:
        if not isinstance(value, Var) or not isinstance(like, Var):
            return value
        info, rank = tensor_info(value, "Loop"), len(sizes_of(like))
        if may_change and info.ndim not in (-1, rank):
            raise _RankChanged
        if info.ndim >= 0:
            return value
        # The other rank is that of TorchScript's stand-in for a value that `break` leaves unset.
        return self.node.builder.match_cast(value, TensorStructInfo([None] * rank, info.dtype))

    def run(self, first: int, flag: Expr, inits: Sequence[Expr]) -> list[Expr]:
        """The iterations from number `first` on."""
        carried = _Carried(self.node, inits)
        may_change = not first and len(self.graph.output) == 1 + self.count

        def step(index: Var, tensors: list[Var]) -> tuple[Expr, list[Expr], list[Expr]]:
            iteration, values = index + first if first else index, carried.values(tensors[1:])
            again, *results = self.body(iteration, tensors[0], values)
            nexts = [
                self._of_rank(x, old, may_change) for x, old in zip(results, values, strict=False)
            ]
            updated = [again, *carried.tensors(nexts)]
            return self.goes_on(iteration + 1, again), updated, results[self.count :]

        enters, tensors = self.goes_on(const(first, "int64"), flag), [flag, *carried.tensors()]
        while True:
            try:
                finals, stacks = run_loop(self.node, enters, tensors, step, self._iterations(first))
                return [*carried.values(finals[1:]), *stacks]
            except _Widened:
                carried.leave_body()

    def is_entered(self, flag: Expr) -> Condition:
        """The same value each time that the node is converted, so that a scope can decide it."""
        scope, name = self.node.scope, f"{self.node.output_names} is entered"
        if not scope.has(name):
            scope.define(name, self.node.emit(self.goes_on(const(0, "int64"), flag)))
        return as_condition(self.node, scope.variable(name))


@converts("Loop", loops=True)
def _loop(node: Node) -> list[Expr]:
    loop = _Loop(node)
    flag: Expr = node.scalar(1) if node.has(1) else const(True)
    inits = [node.unchanged(2 + index) for index in range(loop.count)]
    try:
        return loop.run(0, flag, inits)
    except _RankChanged:
        if not node.scope.decide(node, loop.is_entered(flag), otherwise=True):
            return inits
    # The first iteration runs by itself.
    flag, *values = loop.body(const(0, "int64"), flag, inits)
    return loop.run(1, flag, values)
