"""Dividing a training graph into a forward and a backward one, and what passes between them."""

import operator
from typing import Any

import torch
from torch import fx
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.utils._pytree import tree_leaves

from .crossing import IS_PRIVATE, ORDER
from .examples import is_complex, is_plain
from .expanding import Expander
from .fallback import is_wholly_compiled
from .functional import base_of
from .randomness import is_seeded

aten = torch.ops.aten


def _rank(node: fx.Node) -> int:
    example = node.meta.get("val")
    return getattr(example[0] if isinstance(example, tuple | list) else example, "ndim", 0)


def _images(graph: fx.Graph) -> set[fx.Node]:
    """What follows from a convolution with the same axes, and so has its channels last."""
    images = set()
    for node in graph.nodes:
        follows = any(x in images and _rank(x) == _rank(node) for x in node.all_input_nodes)
        follows &= not getattr(node.target, "is_view", False) and not is_complex(node)
        if _rank(node) >= 4 and (follows or node.target is aten.convolution.default):
            images.add(node)
    return images


def _saved_by_eager(joint: fx.Graph) -> set[str]:
    """The names of what owns the memory that the gradients' formulas read, and that stays."""
    formulas = (node for node in joint.nodes if node.meta.get("partitioner_tag") == "is_backward")
    read = {base_of(source).name for node in formulas for source in node.all_input_nodes}
    outputs = tree_leaves(joint.output_node().meta.get("desc"))
    written = [each.mutated_input for each in outputs if isinstance(each, InputMutationAOTOutput)]
    inputs = joint.find_nodes(op="placeholder")
    return read - {node.name for node in inputs if node.meta.get("desc") in written}


def _save_copies(forward: fx.Graph, count: int, shareable: set[str]) -> None:
    """Before the backward pass, a user may write any input or result that eager mode lets be."""
    output = forward.output_node()
    outputs = tree_leaves(output.args)
    for position, node in enumerate(outputs[count:], count):
        is_seen = node.op == "placeholder" or node in outputs[:count]
        if is_seen and is_plain(node.meta.get("val")) and node.name not in shareable:
            with forward.inserting_before(output):
                outputs[position] = forward.call_function(aten.clone.default, (node,))
            outputs[position].meta["val"] = node.meta["val"]
    output.args = (tuple(outputs),)


def partition(
    joint: fx.GraphModule, inputs: Any, *, num_fwd_outputs: int, **options: Any
) -> tuple[fx.GraphModule, fx.GraphModule]:
    """What is cheap is computed again rather than saved, and what is saved stays as it lies."""
    shareable = _saved_by_eager(joint.graph)
    for node in joint.graph.nodes:
        # Even under `checkpoint`, what is drawn is saved: our stream cannot be rewound.
        if is_seeded(node.args[0] if node.target is operator.getitem else node):
            node.meta.pop("recompute", None)
    forward, backward = min_cut_rematerialization_partition(
        joint, inputs, num_fwd_outputs=num_fwd_outputs, **options
    )
    outputs: Any = forward.graph.output_node().args[0]
    taken = {node.name: node for node in backward.graph.find_nodes(op="placeholder")}
    receivers = [taken.get(node.name) for node in outputs[num_fwd_outputs:]]
    _save_copies(forward.graph, num_fwd_outputs, shareable)
    for each in forward, backward:
        Expander({}).expand(each)
        each.recompile()
    # PyTorch's operators would expect the strides of the trace.
    is_ours = is_wholly_compiled(forward) and is_wholly_compiled(backward)
    images = _images(forward.graph) if is_ours else set()
    outputs = forward.graph.output_node().args[0]
    for node, receiver in zip(outputs[num_fwd_outputs:], receivers, strict=True):
        if receiver and node not in outputs[:num_fwd_outputs]:
            order = {ORDER: [0, *range(2, _rank(node)), 1]} if node in images else {}
            node.meta, receiver.meta = node.meta | order | {IS_PRIVATE: True}, receiver.meta | order
    return forward, backward
