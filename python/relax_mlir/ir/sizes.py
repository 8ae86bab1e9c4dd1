"""Sizes as attributes of the sym dialect, which owns their canonical form and the prover."""

import functools
from collections.abc import Mapping

from _relax_mlir import native

from .canonical import scratch_context, scratch_name, write_operation
from .prim_expr import PrimExpr, Size, Var, as_size, binary, variables_in
from .traversal import fold


class Symbols:
    """Translates sizes for one function, giving each `Var` a name of its own there."""

    def __init__(self, context: native.Context, by_name: dict[str, Var] | None = None) -> None:
        self.context = context
        self.by_name = {} if by_name is None else by_name
        self._names = {var: name for name, var in self.by_name.items()}
        self._last_suffix: dict[str, int] = {}
        self._sizes: dict[int, Size | None] = {}

    def name_of(self, var: Var) -> str:
        name = self._names.get(var)
        if name is None:
            name = var.name
            while name in self.by_name:
                suffix = self._last_suffix[var.name] = self._last_suffix.get(var.name, 0) + 1
                name = f"{var.name}_{suffix}"
            self.by_name[name], self._names[var] = var, name
        return name

    def write(self, size: Size | None) -> native.Attribute:
        if size is None:
            return self.context.unknown()
        if isinstance(size, int):
            return self.context.constant(size)
        return fold(size, lambda node: node.operands, self.write_node)

    def write_node(self, node: PrimExpr, operands: list[native.Attribute]) -> native.Attribute:
        if isinstance(node, Var):
            return self.context.symbol(self.name_of(node))
        return write_operation(self.context, node, operands)

    def read(self, attribute: native.Attribute) -> Size | None:
        return fold(
            attribute,
            lambda node: node.describe_expr()[3],
            self._read_node,
            self._sizes,
            key=lambda node: node.id,
        )

    def _read_node(self, node: native.Attribute, operands: list[Size | None]) -> Size | None:
        kind, value, name, _ = node.describe_expr()
        if kind == "unknown":
            return None
        if kind == "const":
            return value
        if kind == "symbol":
            if name not in self.by_name:
                self._names[self.by_name.setdefault(name, Var(name))] = name
            return self.by_name[name]
        if kind == "mul" and value != 1:
            operands = [value, *operands]
        if kind == "add" and value != 0:
            operands = [*operands, value]
        return functools.reduce(functools.partial(binary, kind), operands)


def _scratch_symbols(*sizes: Size) -> Symbols:
    variables = sorted(variables_in(*sizes), key=lambda var: vars(var)["_serial"])
    return Symbols(scratch_context(), {scratch_name(i): var for i, var in enumerate(variables)})


def simplify(size: Size) -> Size:
    """The canonical form: an int if it is constant."""
    size = as_size(size, "a size")
    if isinstance(size, int | Var):
        return size
    symbols = _scratch_symbols(size)
    result = symbols.read(symbols.write(size))
    assert result is not None
    return result


def evaluate(size: Size, values: Mapping[Var, int]) -> int:
    """The value of a size, given those of its symbols."""
    symbols = _scratch_symbols(size)

    def combine(node: PrimExpr, operands: list[native.Attribute]) -> native.Attribute:
        known = values[node] if isinstance(node, Var) else None
        return symbols.write_node(node, operands) if known is None else symbols.write(known)

    if isinstance(size, int):
        return size
    return fold(size, lambda node: node.operands, combine).describe_expr()[1]


def decide(lhs: Size, rhs: Size, *, at_most: bool = False) -> bool | None:
    """Whether `lhs == rhs`, or `lhs <= rhs`, for all values of the symbols; None if unknown."""
    lhs, rhs = as_size(lhs, "a size"), as_size(rhs, "a size")
    symbols = _scratch_symbols(lhs, rhs)
    return native.decide(symbols.write(lhs), at_most, symbols.write(rhs))
