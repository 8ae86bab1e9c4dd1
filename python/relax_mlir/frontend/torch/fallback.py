"""Under `torch.compile`, PyTorch runs the operators that have no converter.

The graph is cut into runs of nodes, which are compiled or left to PyTorch in turn.
"""

import operator
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from ...ir.arguments import DTYPES
from ..unsupported import refuse_operators
from .call import name_of
from .crossing import is_dense
from .graph import is_mutable, unsupported_calls
from .symbols import SYMBOLIC

#: Takes a list of the graph's inputs, and gives one of its outputs.
type Runner = Callable[[list[Any]], list[Any]]

_OWN_NAMESPACES = ("aten.", "prims.", "higher_order.")


def _has_foreign_type(node: fx.Node) -> bool:
    """Such as an 8-bit float, among its operands or results."""
    examples = tree_leaves([each.meta.get("val") for each in (node, *node.all_input_nodes)])
    tensors = (each for each in examples if isinstance(each, torch.Tensor))
    return any(str(each.dtype.to_real()).removeprefix("torch.") not in DTYPES for each in tensors)


def _writes_dense(node: fx.Node) -> bool:
    is_copy = node.target is torch.ops.aten.copy_.default and not _has_foreign_type(node)
    return is_copy and is_dense(node.all_input_nodes[0].meta["val"])


def is_wholly_compiled(module: fx.GraphModule) -> bool:
    return all(map(_writes_dense, _find_foreign(module)))


def _find_foreign(module: fx.GraphModule) -> list[fx.Node]:
    """A branch or a loop goes whole."""
    inner = {node.graph for node in unsupported_calls(module, {})} - {module.graph}

    def holds_unsupported(node: fx.Node) -> bool:
        names = (each.target for each in node.all_input_nodes if each.op == "get_attr")
        parts = (operator.attrgetter(str(name))(module) for name in names)
        graphs = (m for part in parts if isinstance(part, fx.GraphModule) for m in part.modules())
        return any(getattr(each, "graph", None) in inner for each in graphs)

    lacking = set(unsupported_calls(module, {}))
    return [
        node
        for node in module.graph.nodes
        if node.op.startswith("call_")
        and node.target is not operator.getitem
        and (node in lacking or _has_foreign_type(node) or holds_unsupported(node))
    ]


def _cut(module: fx.GraphModule, foreign: set[fx.Node]) -> list[list[fx.Node]]:
    """Each run is all foreign but for its items and numbers, or not at all."""
    runs: list[list[fx.Node]] = []
    run_of: dict[Any, list[fx.Node]] = {}
    for node in (each for each in module.graph.nodes if each.op.startswith("call_")):
        is_number = isinstance(node.meta.get("val"), SYMBOLIC) and node not in foreign
        if node.target is operator.getitem and node.args[0] in run_of:
            run = run_of[node.args[0]]
        elif runs and (is_number or (node in foreign) == (runs[-1][0] in foreign)):
            run = runs[-1]
        else:
            runs.append(run := [])
        run_of[node] = run
        run.append(node)
    return runs


def _extract(
    module: fx.GraphModule, run: list[fx.Node], numbers: list[fx.Node]
) -> tuple[fx.GraphModule, list[fx.Node], list[fx.Node]]:
    """The run as a module, with the nodes that it takes and those that it gives."""
    members, graph, copies = set(run), fx.Graph(), {}
    used = dict.fromkeys([*numbers, *(each for node in run for each in node.all_input_nodes)])
    inputs = [node for node in used if node not in members and node.op != "get_attr"]
    for node in inputs:
        copies[node] = graph.placeholder(node.name)
        copies[node].meta = node.meta
    for node in [*(node for node in used if node.op == "get_attr"), *run]:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    outputs = [node for node in run if node.users.keys() - members]
    graph.output(tuple(copies[node] for node in outputs))
    return fx.GraphModule(module, graph), inputs, outputs


def compile_around_foreign(
    module: fx.GraphModule, compile: Callable[[fx.GraphModule], Runner], allows_own: bool
) -> Runner:
    """`allows_own` says whether PyTorch's own operators may be among them, as a user's may."""
    if all(map(_writes_dense, foreign := _find_foreign(module))):
        return compile(module)
    # AOTAutograd leaves some changes of inputs at the end of a graph.
    named = [(name_of(node.target), node.name) for node in foreign if not is_mutable(node.target)]
    own = [(name, place) for name, place in named if name.startswith(_OWN_NAMESPACES)]
    if not allows_own:
        refuse_operators(own)
    elif own:
        names = ", ".join(dict(own))
        warnings.warn(f"the back end 'relax' leaves to PyTorch: {names}", stacklevel=1)

    graph, parts = fx.Graph(), {}
    arguments, places = graph.placeholder("arguments"), {}
    placeholders = module.graph.find_nodes(op="placeholder")
    for position, node in enumerate(placeholders):
        places[node] = graph.call_function(operator.getitem, (arguments, position))
    # A run may need any symbol, whether or not its own inputs show it.
    numbers = [node for node in placeholders if isinstance(node.meta.get("val"), SYMBOLIC)]
    for index, run in enumerate(_cut(module, set(foreign))):
        part, inputs, outputs = _extract(module, run, numbers)
        parts[name := f"run_{index}"] = (
            (lambda values, part=part: part(*values)) if run[0] in foreign else compile(part)
        )
        results = graph.call_module(name, ([places[node] for node in inputs],))
        for position, node in enumerate(outputs):
            places[node] = graph.call_function(operator.getitem, (results, position))
    for node in module.graph.find_nodes(op="get_attr"):
        if module.graph.output_node() in node.users:
            parts[node.name] = operator.attrgetter(node.target)(module)
            places[node] = graph.get_attr(node.name)
    returned: Any = module.graph.output_node().args[0]
    graph.output(fx.map_arg([*returned], places.__getitem__))
    whole = fx.GraphModule(parts, graph)
    return lambda values: list(whole.forward(values))
