"""Taking the mutation out of an exported program, where nothing else sees what is written.

That covers `relu_`, `x += y` and the update of a cache. PyTorch's own way covers the rest, but it
traces the whole program again, which takes many times as long.
"""

import copy
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import fx
from torch._prims_common import is_contiguous_or_false
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind, OutputSpec, TensorArgument

from .examples import example_of, is_plain, strided_calls
from .expanding import Expander, faking
from .graph import is_arithmetic, is_mutable

aten, higher_order = torch.ops.aten, torch.ops.higher_order

_MUTATIONS = {
    InputKind.BUFFER: OutputKind.BUFFER_MUTATION,
    InputKind.CONSTANT_TENSOR: OutputKind.BUFFER_MUTATION,
    InputKind.USER_INPUT: OutputKind.USER_INPUT_MUTATION,
}


def _wrapped(node: fx.Node) -> Sequence[Any]:
    """The graph and the operands of a call that only sets a mode without bearing on values."""
    if node.target is higher_order.wrap_with_set_grad_enabled:
        return node.args[1:]
    ends_autocast = node.target is higher_order.wrap_with_autocast and not node.args[2]
    return node.args[4:] if ends_autocast else ()


def _inline(graph: fx.Graph, module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
    """Copies a module's calls, and gives its outputs."""
    copies = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=False))
    for node in module.graph.nodes:
        if node.op == "output":
            return fx.map_arg(node.args[0], copies.__getitem__)
        if node.op == "get_attr":
            copies[node] = operator.attrgetter(node.target)(module)
        elif wrapped := _wrapped(node):
            inner, *operands = fx.map_arg(wrapped, copies.__getitem__)
            copies[node] = _inline(graph, inner, operands)
        elif node.target is operator.getitem and _wrapped(node.args[0]):
            copies[node] = copies[node.args[0]][node.args[1]]
        elif node not in copies:
            copies[node] = graph.node_copy(node, copies.__getitem__)


def _is_simple(node: fx.Node) -> bool:
    if node.op == "placeholder":
        return is_plain(example_of(node)) or not isinstance(example_of(node), torch.Tensor)
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        return bool(_wrapped(node))
    # Whether this copies depends on the strides, which an expansion does not know.
    if getattr(node.target, "is_view", False) and "channels_last" in str((node.args, node.kwargs)):
        return False
    # Such as `torch.equal`: a number whose symbol only a new trace would define.
    return not is_arithmetic(node) or not node.meta.get("unbacked_bindings")


def _viewed(node: fx.Node) -> list[fx.Node]:
    """The operand that it shares memory with, if any."""
    if isinstance(node.target, torch._ops.OpOverload):
        is_view = node.target.is_view or node.target is aten._unsafe_view.default
    else:
        is_view = node.target is operator.getitem
    return node.all_input_nodes[: int(is_view)]


def base_of(node: fx.Node) -> fx.Node:
    return base_of(*viewed) if (viewed := _viewed(node)) else node


def _is_same(node: Any, base: fx.Node) -> bool:
    """As after a `to` that had nothing to do. An expansion takes its operands to be contiguous."""
    if node.target is not aten.alias.default:
        return node is base
    return bool(is_contiguous_or_false(example_of(base))) and _is_same(node.args[0], base)


def _readers(node: fx.Node) -> Iterator[fx.Node]:
    """Those of its memory, through any views."""
    for user in node.users:
        if not is_arithmetic(user):
            yield user
        if node in _viewed(user):
            yield from _readers(user)


def _out_of_place(node: fx.Node) -> Any:
    """Such as `add` for `add_`, if it takes the same arguments and gives the same dtype."""
    target: Any = node.target
    name = target._opname
    name = name.replace("__i", "__") if name.startswith("__i") else name.removesuffix("_")
    twin: Any = getattr(getattr(aten, name, None), target._overloadname, None)
    if target.namespace != "aten" or twin is None or is_mutable(twin):
        return None
    own, others = ([formal.name for formal in each._schema.arguments] for each in (target, twin))
    if own != others:
        return None
    with faking(node):
        args, kwargs = fx.map_arg((node.args, node.kwargs), example_of)
        return twin if twin(*args, **kwargs).dtype == example_of(node).dtype else None


def _remove_writes(graph: fx.Graph) -> dict[fx.Node, fx.Node] | None:
    """Gives the last value of each input that is written. What follows a write reads its result."""
    inputs = {node: node for node in graph.find_nodes(op="placeholder")}
    for node in [node for node in graph.nodes if is_mutable(node.target)]:
        written: Any = node.args[0]
        if not (twin := _out_of_place(node)):
            return None
        base = base_of(written)
        if any(reader > node for reader in _readers(base)):
            return None
        if base in inputs:
            if not _is_same(written, base) or torch.Tag.inplace_view in node.target.tags:
                return None
            inputs[node] = inputs.pop(base)
        node.target = twin
    return {source: value for value, source in inputs.items() if source is not value}


def _is_only_overwritten(node: fx.Node) -> bool:
    """A module's plain attribute then holds no state that a caller would have to keep."""
    return all(user.target is aten.copy.default and user.args[1] is not node for user in node.users)


def without_mutation(program: ExportedProgram, expander: Expander) -> ExportedProgram | None:
    """In the form that `run_decompositions` gives, if all its calls can then be converted."""
    graphs = [each.graph for each in program.graph_module.modules()]
    if any(strided_calls(graph) or not all(map(_is_simple, graph.nodes)) for graph in graphs):
        return None
    graph = fx.Graph()
    output = graph.output(outputs := tuple(_inline(graph, program.graph_module, [])))
    module = fx.GraphModule({}, graph)
    expander.expand(module)
    if (written := _remove_writes(graph)) is None or not expander.expand(module):
        return None

    specs = dict(zip(graph.nodes, program.graph_signature.input_specs, strict=False))
    for source in [each for each in written if specs[each].kind == InputKind.CONSTANT_TENSOR]:
        if _is_only_overwritten(source):
            del written[source]
    if any(specs[source].kind not in _MUTATIONS for source in written):
        return None
    signature = copy.copy(program.graph_signature)
    signature.output_specs = [
        OutputSpec(
            _MUTATIONS[spec.kind],
            TensorArgument(written[source].name),
            spec.target or spec.arg.name,
        )
        for source, spec in specs.items()
        if source in written
    ] + signature.output_specs
    output.args = ((*(written[source] for source in specs if source in written), *outputs),)
    program = copy.copy(program)
    program._graph_module, program._graph_signature = module, signature
    return program
