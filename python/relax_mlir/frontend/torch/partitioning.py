"""Dividing a training graph into a forward and a backward one, and what passes between them."""

from typing import Any

import torch
from torch import fx
from torch._functorch.partitioners import min_cut_rematerialization_partition

from .crossing import IS_PRIVATE, ORDER
from .examples import is_complex
from .expanding import Expander
from .fallback import is_wholly_compiled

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


def partition(
    joint: fx.GraphModule, inputs: Any, *, num_fwd_outputs: int, **options: Any
) -> tuple[fx.GraphModule, fx.GraphModule]:
    """What is cheap is computed again rather than saved, and what is saved stays as it lies."""
    forward, backward = min_cut_rematerialization_partition(
        joint, inputs, num_fwd_outputs=num_fwd_outputs, **options
    )
    outputs: Any = forward.graph.output_node().args[0]
    taken = {node.name: node for node in backward.graph.find_nodes(op="placeholder")}
    receivers = [taken.get(node.name) for node in outputs[num_fwd_outputs:]]
    for each in forward, backward:
        Expander({}).expand(each)
    # PyTorch's operators would expect the strides of the trace.
    is_ours = is_wholly_compiled(forward) and is_wholly_compiled(backward)
    images = _images(forward.graph) if is_ours else set()
    outputs = forward.graph.output_node().args[0]
    for node, receiver in zip(outputs[num_fwd_outputs:], receivers, strict=True):
        if receiver and node not in outputs[:num_fwd_outputs]:
            order = {ORDER: [0, *range(2, _rank(node)), 1]} if node in images else {}
            node.meta, receiver.meta = node.meta | order | {IS_PRIVATE: True}, receiver.meta | order
    return forward, backward
