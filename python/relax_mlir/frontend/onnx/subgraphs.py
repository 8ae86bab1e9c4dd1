"""Emitting the graph that an attribute holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import onnx

from ...relax import Expr, Tuple
from .node import Node
from .packed import Packed
from .walking import initializer_names

if TYPE_CHECKING:
    from .scope import Scope


def run_subgraph(
    scope: Scope, node: Node, graph: onnx.GraphProto, inputs: Sequence[Expr], outputs: int
) -> list[Expr]:
    names = [value.name for value in graph.input]
    if len(names) > len(inputs):
        # Before version 4 of the format, every initializer had to be an input too.
        weights = initializer_names(graph)
        names = [name for name in names if name not in weights]
    if len(names) != len(inputs) or len(graph.output) != outputs:
        raise node.error(f"'{graph.name}' must have {len(inputs)} inputs and {outputs} outputs")
    if not scope.model.text.names.isdisjoint(value.name for value in graph.output):
        raise node.error("strings are not supported")
    values = (x if isinstance(x, Packed | Tuple) else node.emit(x) for x in inputs)
    return scope.nested().run(graph, dict(zip(names, values, strict=True)))
