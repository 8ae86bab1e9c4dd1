"""The canonical form of a size, which the sym dialect computes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Protocol

from _relax_mlir import native

from ..errors import Error
from .origin import Origin, located_error
from .traversal import fold


class Node(Protocol):
    """What is read of a `PrimExpr`."""

    @property
    def op(self) -> str: ...
    @property
    def operands(self) -> Sequence[Node]: ...
    @property
    def value(self) -> Any: ...
    @property
    def origin(self) -> Origin: ...
    @property
    def _canonical_key(self) -> Any: ...


@functools.cache
def scratch_context() -> native.Context:
    return native.Context()


def scratch_name(age: int) -> str:
    """Numbered by age, so that equal sizes are sorted alike whatever else they mention."""
    return f"{age:08}"


def write_operation(
    context: native.Context, node: Node, operands: list[native.Attribute]
) -> native.Attribute:
    """A node that is no variable."""
    if node.op == "const":
        return context.constant(node.value)
    try:
        return native.combine(node.op, *operands)
    except Error as error:
        raise located_error(str(error), node.origin) from None


def canonical_key(size: Node) -> object:
    """Equal exactly for sizes of one canonical form; for a constant, the number itself."""
    if size.op == "const":
        return size.value
    context, found = scratch_context(), set()

    def collect(node: Node, _: object) -> None:
        if node.op == "var":
            found.add(node._canonical_key)

    def write(node: Node, operands: list[native.Attribute]) -> native.Attribute:
        if node.op == "var":
            return context.symbol(names[node._canonical_key])
        return write_operation(context, node, operands)

    def record(node: native.Attribute, operands: list[int]) -> int:
        kind, value, name, _ = node.describe_expr()
        steps.append(variables[int(name)] if kind == "symbol" else (kind, value, *operands))
        return len(steps)

    fold(size, lambda node: node.operands, collect)
    variables, steps = sorted(found), list[Any]()
    names = {key: scratch_name(age) for age, key in enumerate(variables)}
    form = fold(size, lambda node: node.operands, write)
    fold(form, lambda node: node.describe_expr()[3], record, key=lambda node: node.id)
    if len(steps) > 1:
        return tuple(steps)
    return steps[0][1] if steps[0][0] == "const" else steps[0]
