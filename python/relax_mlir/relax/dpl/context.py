"""Patterns with several roots, such as three products of one input."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...ir.arguments import as_instance, as_mapping
from ...ir.function import BaseFunc, Function
from ...ir.origin import located_error
from ...ir.traversal import fold
from ..control_flow import BindingBlock, DataflowBlock, SeqExpr, VarBinding
from ..expr import Expr, ExprLike, Tuple, Var, as_expr
from ..views import variables_of, with_body
from .pattern import DFPattern, Graph, Match, Use, WildcardPattern, current_graph

type Matching = dict[DFPattern, Any]

#: A rewriter that keeps making what it matches would never end.
_MOST_ROUNDS = 64
#: A rewriter that matches its own results may multiply them in each round.
_MOST_GROWTH, _FEW_BINDINGS = 64, 1024


def _arguments(value: Expr) -> Sequence[Expr]:
    """Those of `call_tir` and its kin are the items of their tuple."""
    return next((x.args for x in value.args[1:2] if isinstance(x, Tuple)), value.args)


class _Search:
    def __init__(self, graph: Graph, block: BindingBlock) -> None:
        self._graph, self._values = graph, {x.var: x.value for x in block.bindings}
        self._users: dict[Var, set[Var]] = {}
        for var, value in self._values.items():
            for used in variables_of(value):
                self._users.setdefault(used, set()).add(var)
        inner = {part for pattern in graph.patterns for part in pattern.parts()}
        roots = [x for x in graph.patterns if x not in inner and x.parts()]
        tied = [x for use in graph.uses for x in (use.consumer, use.producer)]
        self.nodes = sorted(dict.fromkeys(roots + tied), key=lambda x: not x.parts())
        variables = list(dict.fromkeys([*self._values, *self._users]))
        self._candidates = {
            node: [var for var in variables if next(self._ways(node, var, Match(None, None)), None)]
            for node in self.nodes
        }

    @staticmethod
    def _ways(node: DFPattern, var: Var, match: Match) -> Iterator[Match]:
        bindings = vars(var).get("_described_by")
        value = bindings and bindings.value_of(var)
        return node.ways(var, replace(match, bindings=bindings, root=value and value.producer))

    def _holds(self, use: Use, given: Mapping[DFPattern, Any]) -> bool:
        producer, consumer = given.get(use.producer), given.get(use.consumer)
        if producer is None or consumer is None:
            return True
        users = self._users.get(producer, set())
        if consumer not in users or (use.is_only and len(users) > 1):
            return False
        at = _arguments(self._values[consumer])[use.position : use.position + 1]
        return use.position < 0 or any(argument is producer for argument in at)

    def matches(
        self, taken: set[Var], match: Match | None = None, done: int = 0
    ) -> Iterator[Matching]:
        """No binding serves two patterns, and none is in `taken`."""
        match = match or Match(None, None)
        if done == len(self.nodes):
            shapes = (
                [match.given[x].struct_info.shape for x in group]
                for group in self._graph.same_shapes
            )
            if done and all(
                x[0] is not None and None not in x[0] and x.count(x[0]) == len(x) for x in shapes
            ):
                yield {key: x for key, x in match.given.items() if isinstance(x, Expr)}
            return
        node = self.nodes[done]
        others = taken | {
            match.given[x] for x in self.nodes[:done] if not isinstance(x, WildcardPattern)
        }
        for var in [match.given[node]] if node in match.given else self._candidates[node]:
            for way in (
                self._ways(node, var, match) if var not in others or not node.parts() else ()
            ):
                if all(self._holds(use, way.given) for use in self._graph.uses):
                    yield from self.matches(taken, way, done + 1)


class PatternContext:
    """The patterns made inside it must all match, and may be tied by `used_by` and its kin."""

    def __init__(self, incremental: bool = False) -> None:
        self._graph, self._is_incremental = Graph(), incremental

    def __enter__(self) -> PatternContext:
        if self._is_incremental and (outer := current_graph.get()):
            self._graph = Graph(*map(list, vars(outer).values()))
        self._token = current_graph.set(self._graph)
        return self

    def __exit__(self, *exception: object) -> None:
        current_graph.reset(self._token)

    def match_dfb(self, dfb: BindingBlock) -> Matching | None:
        """For the first match in a block of `function.body`, the variable of each pattern."""
        return next(
            _Search(self._graph, as_instance(dfb, BindingBlock, "the block")).matches(set()), None
        )


def _in_order(block: BindingBlock, values: Mapping[Var, Expr]) -> BindingBlock:
    """With other values, and each binding after those that it now uses."""
    bindings = {
        x.var: VarBinding(x.var, values[x.var]) if x.var in values else x for x in block.bindings
    }
    ordered: dict[int, VarBinding] = {}
    started: set[Var] = set()

    def needs(var: Var) -> list[Var]:
        if var in started:
            raise located_error("the replacements depend on each other in a cycle")
        started.add(var)
        return [x for x in variables_of(bindings[var].value) if x in bindings]

    for var in bindings:
        fold(var, needs, lambda var, _: bindings[var], ordered)
    return type(block)(ordered.values())


def _count_bindings(func: BaseFunc) -> int:
    return sum(len(block.bindings) for block in func.body.blocks)


def rewrite_bindings(
    ctx: PatternContext,
    rewriter: Callable[[Matching, Mapping[Var, Expr]], Mapping[Var, ExprLike]],
    func: BaseFunc,
) -> BaseFunc:
    """`rewriter(matching, bindings)` gives new values to variables of a match in a dataflow block.

    It is repeated until nothing changes. What is then equal is merged, and what is unused goes.
    """
    as_instance(ctx, PatternContext, "ctx"), as_instance(func, Function, "the function")
    most = max(_MOST_GROWTH * _count_bindings(func), _FEW_BINDINGS)
    for _ in range(_MOST_ROUNDS):
        blocks, changed = list(func.body.blocks), False
        for position, block in enumerate(blocks):
            if not isinstance(block, DataflowBlock):
                continue
            bound = {x.var: x.value for x in block.bindings}
            search, values, taken = _Search(ctx._graph, block), dict[Var, Expr](), set[Var]()
            for matching in search.matches(taken):
                matched = {matching[x] for x in search.nodes if x.parts()}
                if taken.isdisjoint(matched):
                    new = as_mapping(rewriter(matching, bound), "what a rewriter returns")
                    new = {
                        x: as_expr(y)
                        for x, y in new.items()
                        if y is not x and y is not bound.get(x)
                    }
                    values |= new
                    taken |= matched | new.keys() if new else set()
            blocks[position], changed = _in_order(block, values), changed or bool(values)
        if not changed:
            return func
        if _count_bindings(func) > most:
            raise located_error(f"the rewriter still finds matches after making {most} bindings")
        func = with_body(func, SeqExpr(blocks, func.body.body), "relax-eliminate-common-subexpr")
    raise located_error(f"the rewriter still finds matches after {_MOST_ROUNDS} rounds")
