"""Complex tensors enter and leave a graph as real ones, with a last axis for the two parts."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from ...errors import Error
from .examples import example_of, is_complex
from .expanding import faking
from .fallback import Runner

aten = torch.ops.aten


def _as_pairs(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor.resolve_conj())


def _paired_example(node: fx.Node) -> torch.Tensor:
    with faking(node):
        return _as_pairs(example_of(node))


def _paired(node: Any, user: fx.Node) -> Any:
    if not is_complex(node):
        return node
    with node.graph.inserting_before(user):
        pairs = node.graph.call_function(aten.view_as_real.default, (node,))
    pairs.meta["val"] = _paired_example(node)
    return pairs


def pair_up(graph: fx.Graph) -> None:
    """Changes the inputs, the outputs, and the `copy_` with which AOTAutograd writes an input."""
    inputs, output = graph.find_nodes(op="placeholder"), graph.output_node()
    writes = graph.find_nodes(op="call_function", target=aten.copy_.default)
    for write in filter(is_complex, writes):
        target, value = write.args[:2]
        if example_of(target).is_conj():
            raise Error("writing to an input that is a conjugate view is not supported")
        write.replace_all_uses_with(value)
        write.args, write.meta = (target, _paired(value, write)), {"val": _paired_example(target)}
    output.args = fx.map_arg(output.args, lambda node: _paired(node, output))
    for node in [node for node in inputs if is_complex(node)]:
        with graph.inserting_after(inputs[-1]):
            whole = graph.call_function(aten.view_as_complex.default, (node,))
        # A forward and a backward graph share these dictionaries, so none is changed.
        whole.meta, node.meta = node.meta, {"val": _paired_example(node)}
        for user in node.users.keys() - {whole, *writes}:
            user.replace_input_with(node, whole)
        if not whole.users:
            graph.erase_node(whole)


def through_pairs(module: fx.GraphModule) -> Callable[[Runner], Runner]:
    """Pairs the graph up. The result makes a runner of that one a runner of the original."""
    nodes: Any = module.graph.find_nodes(op="placeholder"), module.graph.output_node().args[0]
    taken, given = ([is_complex(node) for node in each] for each in nodes)
    if not any(taken + given):
        return lambda run: run
    pair_up(module.graph)

    def run_paired(run: Runner, args: list[Any]) -> list[Any]:
        results = run(
            [_as_pairs(x.detach()) if flag else x for x, flag in zip(args, taken, strict=True)]
        )
        pairs = zip(results, given, strict=True)
        return [torch.complex(*x.unbind(-1)) if flag else x for x, flag in pairs]

    return lambda run: lambda args: run_paired(run, args)
