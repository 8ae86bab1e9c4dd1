"""The nodes of a graph: all of them, what each reads, and an order in which they can run."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import onnx

from ...errors import Error
from ...ir import origin
from ...ir.origin import located_error


def as_text(name: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    if isinstance(name, bytes):
        raise Error(f"the model is damaged: the name {name!r} is not UTF-8")
    return name


def _name_of(node: onnx.NodeProto, position: int) -> str:
    return as_text(node.name) or f"{node.op_type}_{position}"


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def all_nodes(graph: onnx.GraphProto) -> Iterator[tuple[str, onnx.NodeProto]]:
    """With their names, and those of subgraphs too."""
    for position, node in enumerate(graph.node):
        attributes = (attribute.name for attribute in node.attribute)
        for name in (*node.input, *node.output, node.op_type, node.domain, *attributes):
            as_text(name)
        yield _name_of(node, position), node
        for subgraph in subgraphs(node):
            yield from all_nodes(subgraph)


def initializer_names(graph: onnx.GraphProto) -> set[str]:
    sparse = (tensor.values for tensor in graph.sparse_initializer)
    return {tensor.name for tensor in (*graph.initializer, *sparse)}


def captured_by(graph: onnx.GraphProto) -> set[str]:
    """The values that it takes from the graphs around it."""
    used = {value.name for value in graph.output}.union(*map(_read_by, graph.node))
    defined = initializer_names(graph).union(*(node.output for node in graph.node))
    return used - defined - {value.name for value in graph.input}


def _read_by(node: onnx.NodeProto) -> set[str]:
    return set(node.input).union(*map(captured_by, subgraphs(node))) - {""}


class Task(NamedTuple):
    """A node that is to be converted."""

    name: str
    proto: onnx.NodeProto
    #: Its inputs, and what its subgraphs capture.
    reads: set[str]


def in_order(graph: onnx.GraphProto) -> list[Task]:
    """Each node after those that it reads from, and otherwise as the file has them."""
    tasks = [Task(_name_of(node, k), node, _read_by(node)) for k, node in enumerate(graph.node)]
    given = initializer_names(graph) | {value.name for value in graph.input}
    makers = {name: k for k, task in enumerate(tasks) for name in task.proto.output}
    waits = [{makers[name] for name in task.reads - given if name in makers} for task in tasks]
    readers: list[list[int]] = [[] for _ in tasks]
    for position, sources in enumerate(waits):
        for source in sources:
            readers[source].append(position)

    ready, order = [k for k, sources in enumerate(waits) if not sources], []
    while ready:
        order.append(position := heapq.heappop(ready))
        for reader in readers[position]:
            waits[reader].remove(position)
            if not waits[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(tasks):
        # What still waits leads back to a cycle.
        position, seen = next(k for k, sources in enumerate(waits) if sources), set()
        while position not in seen:
            seen.add(position)
            position = min(waits[position])
        raise located_error("it depends on its own result", origin.Node(tasks[position].name))
    return [tasks[position] for position in order]
