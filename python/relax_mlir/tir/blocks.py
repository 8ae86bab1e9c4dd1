"""From TVM's blocks, which stand in loops and update memory, to `tir.block` and `tir.reduce`.

The loops around a block become its axes where its points are evidently independent. Otherwise they
stay loops in order, which is what they mean in TVM too.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..ir.prim_expr import PrimExpr, Size, as_size, binary
from ..ir.traversal import fold
from . import intrinsics
from . import statements as s
from .injectivity import tells_apart

VECTORIZE, UNROLL = "tir.schedule.vectorize", "tir.schedule.unroll"
#: The kinds of a block's loops as they were written, for `get_loops`.
_ORDER = "tir.schedule.order"


@dataclass(frozen=True, eq=False)
class ScriptBlock(s.Statement):
    name: str
    body: list[s.Statement] = field(default_factory=list)
    init: list[s.Statement] = field(default_factory=list)
    #: The value of each reduction axis, and its first one.
    reduction_axes: list[tuple[PrimExpr, Any]] = field(default_factory=list)
    conditions: list[PrimExpr] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    #: Whether what follows it uses its values, so that it cannot be a region of its own.
    hands_on: bool = False

    name_hint = property(lambda self: self.name)


def is_size(extent: PrimExpr) -> bool:
    return extent.is_size or extent.op == "const"


def _nodes(*exprs: PrimExpr) -> list[PrimExpr]:
    found: list[PrimExpr] = []
    visited: dict[int, None] = {}
    for expr in exprs:
        fold(expr, lambda node: node.operands, lambda node, _: found.append(node), visited)
    return found


def unordered_index_in(value: PrimExpr) -> PrimExpr | None:
    """The index of a loop whose iterations were promised to be independent, if there is one."""
    return next((node for node in _nodes(value) if vars(node).get("_is_unordered")), None)


def _key(indices: Sequence[PrimExpr]) -> Hashable:
    """Equal for indices that are written alike."""

    def combine(node: PrimExpr, operands: list[Hashable]) -> Hashable:
        if node.op == "const":
            return node.value  # type: ignore[no-any-return]
        return (node.op, id(node.value), *operands) if operands else id(node)

    return tuple(fold(index, lambda node: node.operands, combine) for index in indices)


def _parts(value: Any) -> Iterator[Any]:
    """The statements, expressions and arrays in something, but not those inside expressions."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item)
    elif isinstance(value, s.Statement | s.Carried):
        yield value
        yield from _parts(list(vars(value).values()))
    elif isinstance(value, PrimExpr | s.Array):
        yield value


def _root(array: s.Array) -> int:
    return id(vars(array).get("_root", array))


def _is_independent(body: list[s.Statement], spatial: list[s.For], reducing: list[s.For]) -> bool:
    """Whether each point keeps to one element, its own, of every buffer that is written."""
    parts = list(_parts(body))
    if any(
        isinstance(part, s.Call | s.View)
        or (isinstance(part, s.Operation) and any(isinstance(x, s.Array) for x in part.operands))
        for part in parts
    ):
        return False
    own = {id(part.array) for part in parts if isinstance(part, s.Alloc)}
    stores = [x for x in parts if isinstance(x, s.Store) and id(x.array) not in own]
    loads = [x for x in _nodes(*(p for p in parts if isinstance(p, PrimExpr))) if x.op == "load"]
    elements = {_root(store.array): (id(store.array), _key(store.indices)) for store in stores}
    accesses = [(x.array, x.indices) for x in stores] + [(x.value, x.operands) for x in loads]
    for array, indices in accesses:
        if _root(array) in elements and elements[_root(array)] != (id(array), _key(indices)):
            return False
    forbidden = {id(loop.index) for loop in reducing}
    for store in stores:
        used = _nodes(*store.indices)
        if not tells_apart(store.indices, spatial) or forbidden & set(map(id, used)):
            return False
        if reducing and any(node.op in ("load", "scalar") for node in used):
            return False
    return True


def _in_values(
    body: list[s.Statement], current: dict[int, PrimExpr]
) -> tuple[list[s.Statement], dict[int, PrimExpr]]:
    """Lets in place of the stores. `current` holds the one element of each written buffer."""
    current, lets = dict(current), list[s.Statement]()

    def substitute(node: PrimExpr, operands: list[PrimExpr]) -> PrimExpr:
        if node.op == "load" and id(node.value) in current:
            return current[id(node.value)]
        is_same = all(a is b for a, b in zip(operands, node.operands, strict=True))
        return node if is_same else replace(node, operands=tuple(operands))

    for statement in body:
        assert isinstance(statement, s.Store | s.Let)
        value = fold(statement.value, lambda node: node.operands, substitute)
        if isinstance(statement, s.Store):
            variable = current[id(statement.array)] = _variable(statement.array)
        else:
            variable = statement.variable
        lets.append(s.Let(variable, value, origin=statement.origin))
    return lets, current


def _variable(array: s.Array) -> PrimExpr:
    return PrimExpr("scalar", array.dtype, value="acc")


def _as_reduction(block: ScriptBlock, loops: list[s.For]) -> list[s.Statement] | None:
    """The block's conditions on its points guard the whole, and the others each step."""
    statements = [*block.init, *block.body]
    if not all(isinstance(statement, s.Store | s.Let) for statement in statements):
        return None
    indices = {id(loop.index) for loop in loops}
    if indices & set(map(id, _nodes(*(x for x in _parts(block.init) if isinstance(x, PrimExpr))))):
        return None
    conditions = [part for condition in block.conditions for part in _conjuncts(condition)]
    on_steps = [x for x in conditions if indices & set(map(id, _nodes(x)))]
    if not all(_holds_at_first(condition, indices) for condition in on_steps):
        return None
    targets = {id(x.array): x for x in statements if isinstance(x, s.Store)}
    start, inits = _in_values(block.init, {key: x.array[x.indices] for key, x in targets.items()})
    variables = {key: _variable(store.array) for key, store in targets.items()}
    step, updates = _in_values(block.body, variables)
    results = tuple(_variable(store.array) for store in targets.values())
    names, starts, nexts = (tuple(x.values()) for x in (variables, inits, updates))
    if on_steps:
        taken = tuple(map(replace, names))
        step = [s.Branch(intrinsics.all(*on_steps), step, [], (nexts, names), taken)]
        nexts = taken
    carried = s.Carried(names, starts, nexts, results)
    reduce = s.Reduce(*_box(loops), step, carried, origin=block.origin)
    stores = (replace(x, value=result) for x, result in zip(targets.values(), results, strict=True))
    on_points = [x for x in conditions if not any(x is y for y in on_steps)]
    return _guarded(on_points, [*start, reduce, *stores], block)


def _conjuncts(condition: PrimExpr) -> list[PrimExpr]:
    if condition.op != "and":
        return [condition]
    return [part for operand in condition.operands for part in _conjuncts(operand)]


def _holds_at_first(condition: PrimExpr, indices: set[int]) -> bool:
    """Whether it only cuts the end off a reduction, as that of an uneven split does."""
    if condition.op != "lt" or condition.operands[1].op != "const":
        return False
    index, limit = condition.operands
    parts = _nodes(index)
    return (
        limit.value > 0
        and all(id(x) in indices or x.op in ("add", "mul", "const") for x in parts)
        and not any(x.op == "add" and "const" in (y.op for y in x.operands) for x in parts)
    )


def _box(loops: list[s.For]) -> tuple[tuple[PrimExpr, ...], tuple[Size, ...]]:
    extents = tuple(as_size(loop.extent, "an extent") for loop in loops)
    return tuple(loop.index for loop in loops), extents


def _guarded(
    conditions: list[PrimExpr], body: list[s.Statement], block: ScriptBlock
) -> list[s.Statement]:
    if not conditions or not body:
        return body
    return [s.Branch(intrinsics.all(*conditions), body, [], origin=block.origin)]


def _named(body: list[s.Statement], name: str) -> list[s.Statement]:
    """The stores carry the name of a block that may dissolve, so that a schedule still finds it."""
    return [replace(x, name=name) if isinstance(x, s.Store) and not x.name else x for x in body]


class BlockConverter:
    def __init__(self, keeps_order: bool) -> None:
        self._keeps_order = keeps_order

    def convert(self, body: list[s.Statement], depth: int = 0) -> list[s.Statement]:
        """`depth` counts the statements around the body."""
        return [result for statement in body for result in self._convert(statement, depth)]

    def _convert(self, statement: s.Statement, depth: int) -> list[s.Statement]:
        if isinstance(statement, s.For) and (block := self._absorb_loops(statement, depth)):
            return [block]
        if isinstance(statement, ScriptBlock):
            # Lanes cannot hold a block, so one without axes is made only outside all loops.
            body = self._in_order(statement, depth)
            if depth or statement.hands_on:
                return body
            return [
                s.Block((), (), body, statement.name, statement.attributes, origin=statement.origin)
            ]
        regions = {
            key: self.convert(vars(statement)[key], depth + 1)
            for key in ("test", "body", "otherwise")
            if key in vars(statement)
        }
        if isinstance(statement, s.For | s.Block):
            # The hints of a block that dissolves go to the loop around it.
            for inner in statement.body:
                if isinstance(inner, ScriptBlock):
                    statement.attributes.update(inner.attributes)
        return [replace(statement, **regions)]  # type: ignore[arg-type]

    def _in_order(self, block: ScriptBlock, depth: int) -> list[s.Statement]:
        is_first = [binary("eq", value, start) for value, start in block.reduction_axes]
        init = _guarded(is_first, self.convert(block.init, depth + 1), block)
        body = init + self.convert(block.body, depth + 1)
        return _guarded(block.conditions, _named(body, block.name), block)

    def _absorb_loops(self, outermost: s.For, depth: int) -> s.Block | None:
        loops: list[s.For] = []
        inner: s.Statement = outermost
        while isinstance(inner, s.For):
            is_plain = not (inner.parallel or inner.carried.inits or UNROLL in inner.attributes)
            if not is_plain or not is_size(inner.extent) or len(inner.body) != 1:
                return None
            loops.append(inner)
            inner = inner.body[0]
        if not isinstance(inner, ScriptBlock):
            return None

        bound = [x for x in _nodes(*(v for v, _ in inner.reduction_axes)) if x.op == "index"]
        reducing = [loop for loop in loops if any(loop.index is index for index in bound)]
        spatial = [loop for loop in loops if loop not in reducing]
        if (
            len(reducing) < len(bound)
            or (self._keeps_order and spatial + reducing != loops)
            or (depth and not spatial)
            or not _is_independent([*inner.init, *inner.body], spatial, reducing)
        ):
            return None
        if not reducing:
            body = self._in_order(inner, depth)
        elif reduction := _as_reduction(inner, reducing):
            body = reduction
        else:
            return None
        attributes = {k: v for loop in loops for k, v in loop.attributes.items()} | inner.attributes
        if spatial + reducing != loops:
            attributes[_ORDER] = "".join("R" if loop in reducing else "S" for loop in loops)
        return s.Block(*_box(spatial), body, inner.name, attributes, origin=inner.origin)
