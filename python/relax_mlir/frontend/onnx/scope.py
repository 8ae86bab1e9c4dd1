"""The values of a graph, and converting its nodes one by one."""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import onnx

from ...ir import origin
from ...ir.arguments import INTEGERS, as_list
from ...ir.origin import located_error, originating_from
from ...ir.prim_expr import Var as Symbol
from ...ir.prim_expr import variables_in
from ...ir.weights import Weight
from ...relax import BlockBuilder, Constant, Expr, Tuple, Var, op
from . import branches
from .branches import Condition, Disagreement, Undecided
from .definitions import by_definition
from .narrow import NARROW_TYPES, NarrowType
from .node import CONVERTERS, Node, operator_name
from .packed import Packed
from .tensors import read_narrow, read_sparse, read_tensor
from .text import Text
from .validation import domain_of, opsets_of, validate
from .walking import Task, as_text, in_order


@dataclass
class Model:
    builder: BlockBuilder
    path: Path | None
    #: How many more nodes may be imported in vain or twice, for conditions that decide a rank.
    spare_nodes: int
    #: The symbols of the inputs.
    symbols: set[Symbol] = field(default_factory=set)
    text: Text = field(default_factory=Text)
    #: The names of the scales that DynamicQuantizeLinear computes.
    dynamic_scales: set[str] = field(default_factory=set)
    #: Those that were converted.
    operators: set[str] = field(default_factory=set)


class Scope:
    """The values of one graph, and of those around it."""

    def __init__(self, model: Model, opsets: Mapping[str, int]) -> None:
        self.model = model
        #: By domain; the default one is "".
        self.opsets = opsets
        #: The types of the values that only stand for narrow ones.
        self.narrow: dict[str, NarrowType | None] = {}
        self._values: ChainMap[str, Expr] = ChainMap()
        self._emitted: ChainMap[str, Var] = ChainMap()
        self._outcomes: dict[Condition, bool] = {}
        self._is_nested = self._can_fork = False

    def nested(self) -> Scope:
        scope = Scope(self.model, self.opsets)
        scope._values, scope._emitted = self._values.new_child(), self._emitted.new_child()
        scope.narrow, scope._outcomes = dict(self.narrow), dict(self._outcomes)
        scope._is_nested = True
        return scope

    def apart(self, imports: Iterable[onnx.OperatorSetIdProto]) -> Scope:
        """For the body of a function, which sees no outer values and has opsets of its own."""
        scope = Scope(self.model, {**self.opsets, **opsets_of(imports)})
        scope._outcomes = self._outcomes
        return scope

    def version_of(self, domain: str) -> int:
        return self.opsets.get(domain_of(domain), 1)

    def define(self, name: str, value: Expr) -> None:
        if name in self._values.maps[0]:
            raise located_error(f"the value '{name}' is defined twice")
        self._values[name] = value
        if isinstance(value, Var):
            self._emitted[name] = value
        elif name in self._emitted:
            self._emitted[name] = self.model.builder.emit(value, name)

    def has(self, name: str) -> bool:
        return name in self._values

    def lookup(self, name: str) -> Expr:
        if name not in self._values:
            raise located_error(f"the value '{name}' is used before anything defines it")
        return self._values[name]

    def variable(self, name: str) -> Var:
        """Constants are emitted when they are first needed as values."""
        if name not in self._emitted:
            self._emitted[name] = self.model.builder.emit(self.lookup(name), name)
        return self._emitted[name]

    def constant(
        self, tensor: onnx.TensorProto | onnx.SparseTensorProto | Weight, name: str
    ) -> Expr:
        """Scalars and small integer tensors stay in the IR. The rest are weights of this name."""
        if isinstance(tensor, onnx.SparseTensorProto):
            tensor = read_sparse(tensor, self.model.path)
        if not isinstance(tensor, Weight) and tensor.data_type in NARROW_TYPES:
            self.narrow[name] = NARROW_TYPES[tensor.data_type]
            return read_narrow(tensor, self.model.path, name)
        if not isinstance(tensor, Weight) and tensor.data_type == onnx.TensorProto.STRING:
            self.model.text.names.add(name)
            tensor = Weight.copy_of(self.model.text.read(tensor))
        weight = tensor if isinstance(tensor, Weight) else read_tensor(tensor, self.model.path)
        is_index = weight.dtype in ("bool", *INTEGERS) and weight.is_small
        return Constant(weight, None if is_index or weight.array.size == 1 else name or None)

    def run(self, graph: onnx.GraphProto, inputs: Mapping[str, Expr]) -> list[Expr]:
        """Emits the graph, and returns its outputs. An input overrides an initializer."""
        for name, value in inputs.items():
            self.define(name, value)
        for given in graph.input:
            self.narrow[given.name] = NARROW_TYPES.get(given.type.tensor_type.elem_type)
        # Of several with one name, the last counts.
        tensors = {tensor.name: tensor for tensor in graph.initializer}
        tensors |= {sparse.values.name: sparse for sparse in graph.sparse_initializer}
        for name, tensor in tensors.items():
            if name not in inputs:
                with originating_from(origin.Node(as_text(name))):
                    self.define(name, self.constant(tensor, name))
        names = [output.name for output in graph.output]
        self._convert_all(in_order(graph), set(names), self._is_nested)
        return list(map(self._result, names))

    def _result(self, name: str) -> Expr:
        value = self.lookup(name)
        return value if isinstance(value, Tuple | Packed) else self.variable(name)

    def given(self, condition: Condition, holds: bool) -> Scope:
        """A nested scope, for a branch."""
        scope = self.nested()
        scope._outcomes[condition] = holds
        return scope

    def outcome_of(self, condition: Condition) -> bool | None:
        return bool(condition) if isinstance(condition, int) else self._outcomes.get(condition)

    def decide(self, node: Node, condition: Condition, *, otherwise: bool) -> bool:
        """Whether the condition holds, for a node that must know. It is then converted for both."""
        if (holds := self.outcome_of(condition)) is not None:
            return holds
        if self._can_fork and self.model.spare_nodes > 0:
            raise Undecided(condition)
        message = "too many ranks depend on the inputs, so this call's were left out"
        node.require(op.equal(branches.as_tensor(condition), otherwise), message)
        return otherwise

    def _convert_all(self, tasks: list[Task], wanted: set[str], is_subgraph: bool) -> None:
        self._can_fork = True
        while tasks:
            conditions, held, missing = list[Condition](), list[Task](), set[str]()
            for task in tasks:
                try:
                    if missing.isdisjoint(task.reads):
                        with originating_from(origin.Node(task.name)):
                            self.convert(task.proto)
                        continue
                except Undecided as undecided:
                    conditions.append(undecided.condition)
                held.append(task)
                missing.update(task.proto.output)
            if not held:
                return
            with originating_from(origin.Node(held[0].name)):
                tasks = self._fork(conditions[0], held, wanted, is_subgraph)

    def _fork(
        self, condition: Condition, tasks: list[Task], wanted: set[str], is_subgraph: bool
    ) -> list[Task]:
        """Converts the first tasks for both outcomes, as few as it can, and returns the others."""
        # If a subgraph's results differ in rank, the graph around it forks, where it can tell how.
        is_outer = (
            not isinstance(condition, Var) and {*variables_in(condition)} <= self.model.symbols
        )
        at_the_end = branches.in_rank if is_subgraph and is_outer else branches.always
        length = 2
        while True:
            first, rest = tasks[:length], tasks[length:]
            needed = wanted.union(*(task.reads for task in rest))
            names = [name for task in first for name in task.proto.output if name in needed]
            self.model.spare_nodes -= 2 * len(first)
            try:
                values = branches.either(
                    self.model.builder._emitter,
                    branches.as_tensor(condition),
                    functools.partial(self._branch, condition, first, names),
                    branches.in_all_that_is_fixed if rest else at_the_end,
                )
            except Disagreement:
                if not rest:
                    raise Undecided(condition) from None
                length *= 4
                continue
            for name, value in zip(names, values, strict=True):
                self.define(name, value)
            return rest

    def _branch(
        self, condition: Condition, tasks: list[Task], names: list[str], holds: bool
    ) -> list[Expr]:
        scope = self.given(condition, holds)
        scope._convert_all(tasks, set(names), False)
        self.narrow |= {name: scope.narrow[name] for name in names if name in scope.narrow}
        return list(map(scope._result, names))

    def convert(self, proto: onnx.NodeProto) -> None:
        node = Node(proto := self.model.text.follow(proto), self)
        validate(node)
        self.model.operators.add(operator := operator_name(proto.domain, proto.op_type))
        results = CONVERTERS.get(operator, by_definition)(node)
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
            if not isinstance(value, Constant | Tuple | Packed):
                value = builder._emitter.with_known_sizes(builder.emit(value, name))
            self.define(name, value)
            if (narrow := node._narrow_result(position)) or name in self.narrow:
                self.narrow[name] = narrow
