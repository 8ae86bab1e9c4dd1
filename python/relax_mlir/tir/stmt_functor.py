"""Going through the statements and expressions of `kernel.body`, to read or to replace them."""

from __future__ import annotations

import dataclasses
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..ir.prim_expr import NUMBERS, SIZE_OPS, PrimExpr, as_expr, binary
from ..ir.struct_info import Items
from . import statements as s
from .nodes import KINDS, kind_name

__all__ = [
    "StmtExprMutator",
    "StmtExprVisitor",
    "ir_transform",
    "post_order_visit",
    "pre_order_visit",
    "substitute",
]


def _map_parts(node: Any, change: Callable[[Any], Any]) -> Any:
    """A statement or an expression with `change` of each of its own; itself if none changes."""

    def within(value: Any) -> Any:
        if isinstance(value, s.Statement | PrimExpr):
            return change(value)
        if isinstance(value, s.Carried):
            return _map_parts(value, change)
        if not isinstance(value, list | tuple):
            return value
        items = list(map(within, value))
        if all(map(operator.is_, items, value)):
            return value
        if not any(isinstance(item, s.Statement) for item in value):
            return tuple(items)
        # A statement may be replaced by several, or by none.
        return Items(
            x for item in items for x in (item if isinstance(item, list | tuple) else [item])
        )

    if isinstance(node, list | tuple):
        return within(node)
    if isinstance(node, PrimExpr):
        operands = within(node.operands)
        if operands is node.operands:
            return node
        if node.op in SIZE_OPS:
            return binary(node.op, *operands)
        return dataclasses.replace(node, operands=tuple(map(as_expr, operands)))
    parts = {x.name: getattr(node, x.name) for x in dataclasses.fields(node) if x.name != "origin"}
    changed = {key: new for key, old in parts.items() if (new := within(old)) is not old}
    changed |= {k: as_expr(x) for k, x in changed.items() if isinstance(x, NUMBERS)}
    return dataclasses.replace(node, **changed) if changed else node


def ir_transform(
    stmt: Any,
    preorder: Callable[[Any], Any] | None,
    postorder: Callable[[Any], Any] | None,
    only_enable: Iterable[str] | None = None,
) -> Any:
    """Each function returns a replacement for a node, or None. That of `preorder` is final.

    `only_enable` names the kinds of nodes that they are called for, such as "tir.For".
    """
    kinds = None if only_enable is None else {name.removeprefix("tir.") for name in only_enable}
    # What is used twice stays one expression, and a variable one variable.
    done: dict[int, tuple[Any, Any]] = {}

    def visit(node: Any) -> Any:
        if id(node) not in done:
            is_enabled = kinds is None or kind_name(node) in kinds
            result = preorder(node) if preorder and is_enabled else None
            if result is None:
                inner = _map_parts(node, visit)
                result = postorder(inner) if postorder and is_enabled else None
                result = inner if result is None else result
            done[id(node)] = node, result
        return done[id(node)][1]

    return _map_parts(stmt, visit) if isinstance(stmt, list | tuple) else visit(stmt)


def post_order_visit(stmt: Any, fvisit: Callable[[Any], object]) -> None:
    """Calls `fvisit` once on each statement and expression, after its parts."""

    def visit(node: Any) -> None:
        fvisit(node)

    ir_transform(stmt, None, visit)


def pre_order_visit(stmt: Any, fvisit: Callable[[Any], object]) -> None:
    """The same before its parts, which are left out if `fvisit` returns False."""
    ir_transform(stmt, lambda node: node if fvisit(node) is False else None, None)


def substitute(node: Any, vmap: Mapping[Any, Any]) -> Any:
    """With variables, and buffers, replaced all at once."""
    by_identity = {id(key): value for key, value in vmap.items()}

    def with_buffers(part: Any) -> Any:
        if isinstance(part, PrimExpr) and part.op != "load":
            return None
        fields = {x.name: getattr(part, x.name) for x in dataclasses.fields(part)}
        changed = {
            key: tuple(by_identity.get(id(x), x) for x in value)
            if key == "arguments"
            else by_identity[id(value)]
            for key, value in fields.items()
            if key == "arguments" or (isinstance(value, s.Array) and id(value) in by_identity)
        }
        return dataclasses.replace(part, **changed) if changed else None

    return ir_transform(node, lambda part: by_identity.get(id(part)), with_buffers)


class StmtExprMutator:
    """Override `visit_for_`, `visit_buffer_store_`, `visit_add_` and so on, to return replacements.

    Each is named after its kind of node. `visit_parts` is what it does by default.
    """

    def visit_stmt(self, node: Any) -> Any:
        """Also for an expression, or for several statements."""
        if isinstance(node, list | tuple):
            return self.visit_parts(node)
        return getattr(self, f"visit_{_snake_case(kind_name(node))}_")(node)

    def visit_expr(self, node: Any) -> Any:
        return self.visit_stmt(node)

    def visit_parts(self, node: Any) -> Any:
        return _map_parts(node, self.visit_stmt)


class StmtExprVisitor(StmtExprMutator):
    """Like a mutator, whose methods return nothing."""

    def visit_parts(self, node: Any) -> None:
        def visit(part: Any) -> Any:
            self.visit_stmt(part)
            return part

        _map_parts(node, visit)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


for _kind in KINDS:
    setattr(StmtExprMutator, f"visit_{_snake_case(_kind)}_", lambda self, op: self.visit_parts(op))
