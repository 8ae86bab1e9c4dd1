"""From a graph of ATen operators to a function of PyTorch's tensors."""

import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from ... import tir
from ...compiler import compile
from ...ir import origin
from ...ir.origin import originating_from
from ...ir.prim_expr import Size
from ...relax import BlockBuilder, BufferStructInfo, Expr, TensorStructInfo, Var
from .crossing import NUMBERS, decoder, encoder, order_of
from .freezing import frozen_weight
from .graph import Scope
from .randomness import draws
from .state import State
from .symbols import Symbols, expression_of, integer_of
from .tensors import dtype_name, inverse, permuted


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
    frozen: Mapping[int, torch.Tensor],
    written: Mapping[fx.Node, fx.Node],
) -> dict[int, fx.Node]:
    """Gives the inputs that `main` takes, by position."""
    nodes, symbols = dict(enumerate(module.graph.find_nodes(op="placeholder"))), Symbols()
    examples = {k: node.meta.get("val") for k, node in nodes.items()}
    tensors = [k for k, x in examples.items() if isinstance(x, torch.Tensor) and k not in frozen]
    params = {k: _parameter(nodes[k], symbols, nodes[k] in written) for k in tensors}
    numbers = [k for k, x in examples.items() if type(x) in NUMBERS]
    numbers = [k for k in numbers if not symbols.knows(expression_of(examples[k]))]
    params |= {k: _parameter(nodes[k], symbols) for k in numbers}
    with builder.function("main", params.values()):
        scope = Scope(builder, symbols, {})
        for k in numbers:
            _bind_number(scope, nodes[k], params[k])
        inputs = {
            k: builder.emit(frozen_weight(x, nodes[k].name))
            for k, x in frozen.items()
            if nodes[k].users
        }
        for k in tensors:
            order = order_of(node := nodes[k])
            if node in written:
                state = State(scope, params[k], order)
                state.follow(node, written[node])
            value = state.read() if node in written else permuted(params[k], inverse(order))
            inputs[k] = scope.conform(node, value)
        scope.run(module, [inputs.get(k) for k in nodes])
        results = []
        for node in computed:
            value, is_tensor = scope.lookup(node), isinstance(node.meta["val"], torch.Tensor)
            results.append(permuted(value, order_of(node)) if is_tensor else value)
        builder.emit_func_output(results[0] if len(results) == 1 else results)
    return {k: nodes[k] for k in params}


def compile_graph(
    module: fx.GraphModule, options: Mapping[str, Any], frozen: Mapping[str, torch.Tensor]
) -> Callable[[list[Any]], list[Any]]:
    """Each tensor that it computes is dense, and has memory of its own.

    The inputs that `frozen` names become constants.
    """
    module, written = _without_writes(module)
    placeholders = module.graph.find_nodes(op="placeholder")
    outputs: Any = module.graph.output_node().args[0]
    outputs = outputs[: len(outputs) - len(written)]
    computed = [
        x for x in dict.fromkeys(outputs) if isinstance(x, fx.Node) and x.op != "placeholder"
    ]
    constants = {k: frozen[x.name] for k, x in enumerate(placeholders) if x.name in frozen}
    builder, settings = BlockBuilder(), {"threads": torch.get_num_threads(), **options}
    # The constants of the graph are real tensors, but PyTorch is still tracing with fake ones.
    with _disable_current_modes(), originating_from(origin.Node("main")):
        taken = _emit(module, builder, computed, constants, written)
    executable = compile(builder.get(), **settings)
    if constants and executable._instance:
        executable._instance.copy_weights()
    main = executable["main"]
    is_random = any(
        draws(each.graph) for each in module.modules() if isinstance(each, fx.GraphModule)
    )

    encoders = [(k, encoder(node)) for k, node in taken.items()]
    decoders = list(map(decoder, computed))
    # Each output is one of the results, the arguments, or the graph's own numbers and Nones.
    places = {node: k for k, node in enumerate([*computed, *placeholders])}
    literals = [x for x in outputs if not isinstance(x, fx.Node)]
    spare = itertools.count(len(places))
    picks = [places[x] if isinstance(x, fx.Node) else next(spare) for x in outputs]

    def run(args: list[Any]) -> list[Any]:
        if is_random:
            executable.seed(int(torch.randint(1 << 62, (), device="cpu")))
        arrays = main(*[encode(args[k]) for k, encode in encoders])
        results = map(operator.call, decoders, [arrays] if len(decoders) == 1 else arrays)
        values = [*results, *args, *literals]
        return [values[k] for k in picks]

    return run
