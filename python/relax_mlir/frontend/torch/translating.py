"""From a graph of ATen operators to a module, and to how values pass in and out of that."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from ... import tir
from ...ir import IRModule, origin
from ...ir.origin import originating_from
from ...ir.prim_expr import Size
from ...relax import BlockBuilder, BufferStructInfo, Expr, TensorStructInfo, Var
from .crossing import NUMBERS, Passage, order_of, passage_of
from .graph import Scope
from .randomness import draws
from .state import State
from .symbols import Symbols, expression_of, integer_of
from .tensors import dtype_name, inverse, permuted

#: The name of the graph's function, which is private.
GRAPH = "graph"


class Translation(NamedTuple):
    """Plain data, which outlives the trace."""

    module: IRModule
    #: What the function takes, by position among the graph's inputs.
    inputs: dict[int, Passage]
    results: list[Passage]
    #: The numbers and Nones among the graph's outputs.
    literals: list[Any]
    #: The place of each output among the results, the literals and the graph's inputs.
    picks: list[int]
    #: The positions of the inputs that it writes.
    written: list[int]
    is_random: bool


def _parameter(node: fx.Node, symbols: Symbols, is_written: bool = False) -> Var:
    """A tensor has its axes in the order of its memory, and a number is a tensor without axes."""
    example = node.meta["val"]
    if not isinstance(example, torch.Tensor):
        return Var(node.name, TensorStructInfo([], NUMBERS[type(example)]))

    def size(axis: int) -> Size:
        expr, fresh = expression_of(example.shape[axis]), tir.Var(f"{node.name}_{axis}")
        if expr.is_Symbol:
            return symbols.values.setdefault(expr, fresh)  # type: ignore[return-value]
        return int(expr) if expr.is_Integer else fresh

    sizes, dtype = list(map(size, order_of(node))), dtype_name(example.dtype)
    if is_written:
        return Var(node.name, BufferStructInfo(sizes, dtype, access="inout"))
    return Var(node.name, TensorStructInfo(sizes, dtype))


def _bind_number(scope: Scope, node: fx.Node, var: Var) -> None:
    number = node.meta["val"]
    value: Size | Expr = var
    if isinstance(number, torch.SymInt):
        is_signed = not statically_known_true(number >= 0)
        value = integer_of(scope.steps(node.name), var, signed=is_signed)
    scope.symbols.values.setdefault(expression_of(number), value)


def _without_writes(module: fx.GraphModule) -> tuple[fx.GraphModule, dict[Any, Any]]:
    """AOTAutograd ends a graph with a `copy_` to each input that it writes.

    Their values become further outputs, and are given by their inputs too.
    """
    if not module.graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default):
        return module, {}
    graph, written = fx.Graph(), {}
    output = graph.output(graph.graph_copy(module.graph, {}))
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default):
        target, written[target] = node.args[:2]
        node.replace_all_uses_with(written[target])
        graph.erase_node(node)
    output.args = ([*tree_leaves(output.args), *written.values()],)
    return fx.GraphModule(module, graph), written


def _emit(
    module: fx.GraphModule,
    builder: BlockBuilder,
    computed: list[fx.Node],
    written: Mapping[fx.Node, fx.Node],
) -> dict[int, fx.Node]:
    """Gives the inputs that the function takes, by position."""
    nodes, symbols = dict(enumerate(module.graph.find_nodes(op="placeholder"))), Symbols()
    examples = {k: node.meta.get("val") for k, node in nodes.items()}
    tensors = [k for k, x in examples.items() if isinstance(x, torch.Tensor)]
    params = {k: _parameter(nodes[k], symbols, nodes[k] in written) for k in tensors}
    numbers = [k for k, x in examples.items() if type(x) in NUMBERS]
    numbers = [k for k in numbers if not symbols.knows(expression_of(examples[k]))]
    params |= {k: _parameter(nodes[k], symbols) for k in numbers}
    with builder.function(GRAPH, params.values(), private=True):
        scope = Scope(builder, symbols, {})
        for k in numbers:
            _bind_number(scope, nodes[k], params[k])
        inputs = {}
        for k in tensors:
            order = order_of(node := nodes[k])
            if node in written:
                state = State(scope, params[k], order)
                state.follow(node, written[node])
                value = state.read()
            else:
                value = permuted(params[k], inverse(order))
            inputs[k] = scope.conform(node, value)
        scope.run(module, [inputs.get(k) for k in nodes])
        results = []
        for node in computed:
            value, is_tensor = scope.lookup(node), isinstance(node.meta["val"], torch.Tensor)
            results.append(permuted(value, order_of(node)) if is_tensor else value)
        builder.emit_func_output(results[0] if len(results) == 1 else results)
    return {k: nodes[k] for k in params}


def translate(module: fx.GraphModule) -> Translation:
    module, written = _without_writes(module)
    placeholders = module.graph.find_nodes(op="placeholder")
    outputs: Any = module.graph.output_node().args[0]
    outputs = outputs[: len(outputs) - len(written)]
    nodes = dict.fromkeys(x for x in outputs if isinstance(x, fx.Node))
    computed, builder = [node for node in nodes if node.op != "placeholder"], BlockBuilder()
    # The constants of the graph are real tensors, but PyTorch is still tracing with fake ones.
    with _disable_current_modes(), originating_from(origin.Node("main")):
        taken = _emit(module, builder, computed, written)
    literals = [x for x in outputs if not isinstance(x, fx.Node)]
    places = {node: k for k, node in enumerate(computed)}
    places |= {node: k for k, node in enumerate(placeholders, len(computed) + len(literals))}
    spare = itertools.count(len(computed))
    graphs = (each.graph for each in module.modules() if isinstance(each, fx.GraphModule))
    return Translation(
        builder.get(),
        {position: passage_of(node) for position, node in taken.items()},
        list(map(passage_of, computed)),
        literals,
        [places[x] if isinstance(x, fx.Node) else next(spare) for x in outputs],
        [position for position, node in taken.items() if node in written],
        any(map(draws, graphs)),
    )
