"""From a graph of ATen operators without mutation to a function of PyTorch's tensors."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._python_dispatch import _disable_current_modes

from ... import tir
from ...compiler import compile
from ...ir import origin
from ...ir.origin import originating_from
from ...ir.prim_expr import Size
from ...relax import BlockBuilder, Expr, TensorStructInfo, Var
from .graph import Scope
from .randomness import draws
from .symbols import Symbols, expression_of, integer_of
from .tensors import dtype_name, inverse, memory_order, permuted, to_array, to_tensor

_NUMBERS = {torch.SymInt: "int64", torch.SymFloat: "float64", torch.SymBool: "bool"}


def _parameter(node: fx.Node, symbols: Symbols) -> Var:
    """A tensor has its axes in the order of its memory, and a number is a tensor without axes."""
    example = node.meta["val"]
    if not isinstance(example, torch.Tensor):
        return Var(node.name, TensorStructInfo([], _NUMBERS[type(example)]))

    def size(axis: int) -> Size:
        expr, fresh = expression_of(example.shape[axis]), tir.Var(f"{node.name}_{axis}")
        if expr.is_Symbol:
            return symbols.values.setdefault(expr, fresh)  # type: ignore[return-value]
        return int(expr) if expr.is_Integer else fresh

    sizes = list(map(size, memory_order(example)))
    return Var(node.name, TensorStructInfo(sizes, dtype_name(example.dtype)))


def _bind_number(scope: Scope, node: fx.Node, var: Var) -> None:
    number = node.meta["val"]
    value: Size | Expr = var
    if isinstance(number, torch.SymInt):
        is_signed = not statically_known_true(number >= 0)
        value = integer_of(scope.steps(node.name), var, signed=is_signed)
    scope.symbols.values.setdefault(expression_of(number), value)


def _encoder(example: Any) -> Callable[[Any], Any]:
    if not isinstance(example, torch.Tensor):
        dtype = np.dtype(_NUMBERS[type(example)])
        return lambda number: np.array(number, dtype)
    order = memory_order(example)
    return to_array if order == sorted(order) else lambda x: to_array(x).transpose(order)


def _decoder(example: Any) -> Callable[[Any], Any]:
    """A tensor is copied, since PyTorch can resize only the memory that it allocated."""
    if not isinstance(example, torch.Tensor):
        return lambda number: number.item() if isinstance(number, np.ndarray) else number
    if (order := memory_order(example)) == sorted(order):
        return lambda array: to_tensor(array).clone()
    axes = inverse(order)
    return lambda array: to_tensor(array.transpose(axes)).clone()


def _emit(
    module: fx.GraphModule,
    builder: BlockBuilder,
    computed: list[fx.Node],
    frozen: Mapping[int, torch.Tensor],
) -> dict[int, fx.Node]:
    """Gives the inputs that `main` takes, by position."""
    nodes, symbols = dict(enumerate(module.graph.find_nodes(op="placeholder"))), Symbols()
    examples = {k: node.meta.get("val") for k, node in nodes.items()}
    tensors = [k for k, x in examples.items() if isinstance(x, torch.Tensor) and k not in frozen]
    params = {k: _parameter(nodes[k], symbols) for k in tensors}
    numbers = [k for k, x in examples.items() if type(x) in _NUMBERS]
    numbers = [k for k in numbers if not symbols.knows(expression_of(examples[k]))]
    params |= {k: _parameter(nodes[k], symbols) for k in numbers}
    with builder.function("main", params.values()):
        scope = Scope(builder, symbols, {})
        for k in numbers:
            _bind_number(scope, nodes[k], params[k])
        inputs = {
            k: scope.conform(nodes[k], permuted(params[k], inverse(memory_order(examples[k]))))
            for k in tensors
        }
        inputs |= {k: scope.weight(x, nodes[k].name) for k, x in frozen.items() if nodes[k].users}
        scope.run(module, [inputs.get(k) for k in nodes])
        results = []
        for node in computed:
            value, example = scope.lookup(node), node.meta["val"]
            is_tensor = isinstance(example, torch.Tensor)
            results.append(permuted(value, memory_order(example)) if is_tensor else value)
        builder.emit_func_output(results[0] if len(results) == 1 else results)
    return {k: nodes[k] for k in params}


def compile_graph(
    module: fx.GraphModule, options: Mapping[str, Any], frozen: Mapping[str, torch.Tensor]
) -> Callable[[list[Any]], list[Any]]:
    """Each tensor that it computes is dense, and has memory of its own.

    The inputs that `frozen` names become constants.
    """
    placeholders = module.graph.find_nodes(op="placeholder")
    outputs: Any = module.graph.output_node().args[0]
    computed = [x for x in outputs if isinstance(x, fx.Node) and x.op != "placeholder"]
    constants = {k: frozen[x.name] for k, x in enumerate(placeholders) if x.name in frozen}
    builder = BlockBuilder()
    # The constants of the graph are real tensors, but PyTorch is still tracing with fake ones.
    with _disable_current_modes(), originating_from(origin.Node("main")):
        taken = _emit(module, builder, computed, constants)
    executable = compile(builder.get(), **{"threads": torch.get_num_threads(), **options})
    main = executable["main"]
    is_random = any(
        draws(each.graph) for each in module.modules() if isinstance(each, fx.GraphModule)
    )

    encoders = [(k, _encoder(node.meta["val"])) for k, node in taken.items()]
    decoders = [_decoder(node.meta["val"]) for node in computed]
    passed = [
        (k, operator.itemgetter(placeholders.index(x)) if x in placeholders else lambda _, x=x: x)
        for k, x in enumerate(outputs)
        if x not in computed
    ]

    def run(args: list[Any]) -> list[Any]:
        if is_random:
            executable.seed(int(torch.randint(1 << 62, (), device="cpu")))
        arrays = main(*[encode(args[k]) for k, encode in encoders])
        results = list(map(operator.call, decoders, [arrays] if len(decoders) == 1 else arrays))
        for position, fetch in passed:
            results.insert(position, fetch(args))
        return results

    return run
