"""The fake tensors that PyTorch traced a graph with, which share memory as real ones would."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import fx
from torch._subclasses import FakeTensor
from torch.utils._pytree import tree_leaves


def example_of(node: Any) -> Any:
    """Dynamo and `torch.export` keep it under different names."""
    meta = node.meta if isinstance(node, fx.Node) else {}
    return meta.get("example_value", meta.get("val"))


def is_plain(example: Any) -> bool:
    return type(example) is FakeTensor and example.layout == torch.strided


def is_complex(node: Any) -> bool:
    return isinstance(example := example_of(node), torch.Tensor) and example.is_complex()


def storage_of(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _sharers(node: fx.Node) -> Iterator[fx.Node]:
    """The earlier tensors that it has its memory from."""
    storage, pending, seen = storage_of(example_of(node)), [node], {node}
    while pending:
        for source in pending.pop().all_input_nodes:
            examples = filter(is_plain, tree_leaves(example_of(source)))
            if source not in seen and storage in map(storage_of, examples):
                seen.add(source)
                pending.append(source)
                if is_plain(example_of(source)):
                    yield source
                # Any other operand that shares the storage is only read, as in `a.view_as(b)`.
                break


def is_view(node: fx.Node) -> bool:
    return any(_sharers(node))


def owner_of(node: fx.Node) -> fx.Node:
    """The input or the call whose memory a tensor is a view of."""
    return [node, *_sharers(node)][-1]


def strided_calls(graph: fx.Graph) -> list[tuple[fx.Node, fx.Node]]:
    """The calls of `as_strided` and its kin, each with the tensor whose memory it looks at."""
    return [
        (node, node.all_input_nodes[0])
        for node in graph.nodes
        if node.op.startswith("call_")
        and "as_strided" in str(node.target)
        and is_plain(example_of(node.all_input_nodes[0]))
    ]
