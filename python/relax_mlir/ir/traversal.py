"""Evaluating a graph of expressions from its leaves, without recursion."""

from collections.abc import Callable, Hashable, MutableMapping, Sequence
from typing import Any


def fold[N, R](
    root: N,
    children: Callable[[N], Sequence[N]],
    combine: Callable[[N, list[R]], R],
    results: MutableMapping[Any, R] | None = None,
    key: Callable[[N], Hashable] = id,
) -> R:
    """Calls `combine` once for each node that `results` lacks, children first, left to right."""
    results = {} if results is None else results
    pending: list[tuple[N, Sequence[N] | None]] = [(root, None)]
    while pending:
        node, operands = pending.pop()
        if operands is not None:
            results[key(node)] = combine(node, [results[key(operand)] for operand in operands])
        elif key(node) not in results:
            operands = children(node)
            pending.append((node, operands))
            pending.extend((operand, None) for operand in reversed(operands))
    return results[key(root)]
