"""Scalar expressions: the sizes in shapes, and the arithmetic in kernels."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .arguments import (
    FLOATS,
    INTEGERS,
    UNSIGNED,
    DTypeLike,
    as_dtype,
    as_float,
    as_int,
    as_name,
    kind_of,
)
from .canonical import canonical_key
from .origin import Origin, current_origin, located_error
from .traversal import fold

type Number = int | float | np.number[Any] | np.bool_
type PrimLike = PrimExpr | Number
#: A dimension.
type Size = int | PrimExpr

SIZE_OPS = ("add", "sub", "mul", "floordiv", "floormod", "min", "max", "broadcast")
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
NUMBERS = (int, float, np.number, np.bool_)

_INFIX = {
    **{"add": ("+", 3), "sub": ("-", 3), "mul": ("*", 4), "div": ("/", 4)},
    **{"floordiv": ("//", 4), "floormod": ("%", 4), "and": ("&", 2), "or": ("|", 1)},
    **{
        op: (sign, 0)
        for op, sign in zip(COMPARISONS, ["==", "!=", "<", "<=", ">", ">="], strict=True)
    },
}
_ATOM_PRECEDENCE = 5
_LONGEST_TEXT = 2000
_serial_numbers = itertools.count()


@dataclass(frozen=True, eq=False, repr=False)
class PrimExpr:
    """An immutable scalar expression, built with Python's operators.

    Sizes, which are integer expressions over `Var`s, compare and hash by their canonical form:
    `2 * (n + 1) == 2 * n + 2` is true.
    """

    op: str
    dtype: str
    operands: tuple[PrimExpr, ...] = ()
    #: A constant's number, a variable's name, or what a load or reduction refers to.
    value: Any = None
    origin: Origin = field(default_factory=current_origin)
    is_size: bool = False

    # NumPy's scalars then leave arithmetic with an expression to the expression.
    __array_ufunc__ = None

    @cached_property
    def _canonical_key(self) -> object:
        return canonical_key(self)

    def __hash__(self) -> int:
        return hash(self._canonical_key) if self.is_size else id(self)

    def __bool__(self) -> bool:
        if self.op == "const":
            return bool(self.value)
        if self.op in ("eq", "ne"):
            lhs, rhs = self.operands
            if lhs.is_size and rhs.is_size:
                return (lhs._canonical_key == rhs._canonical_key) == (self.op == "eq")
        raise located_error(
            f"'{self}' has no truth value until it runs; use if_then_else, & and | "
            "in place of Python's if, and and or"
        )

    def __int__(self) -> int:
        if self.is_size and isinstance(self._canonical_key, int):
            return self._canonical_key
        raise located_error(f"'{self}' is not a constant")

    def __index__(self) -> int:
        if self.op != "const" or self.dtype not in INTEGERS:
            raise TypeError(f"'{self}' is not an integer constant")
        return int(self.value)

    def __repr__(self) -> str:
        return fold(self, lambda node: node.operands, _format)[0]

    #: The operands of a binary operation, and the parts of a load.
    a, b = property(lambda self: self.operands[0]), property(lambda self: self.operands[1])
    buffer, indices = property(lambda self: self.value), property(lambda self: self.operands)

    def same_as(self, other: object) -> bool:
        return self is other

    def astype(self, dtype: DTypeLike) -> PrimExpr:
        name = as_dtype(dtype)
        return self if name == self.dtype else PrimExpr("cast", name, (self,))

    def __eq__(self, other: object) -> PrimExpr:  # type: ignore[override]
        return _operator("eq", self, other)

    def __ne__(self, other: object) -> PrimExpr:  # type: ignore[override]
        return _operator("ne", self, other)

    def __lt__(self, other: PrimLike) -> PrimExpr:
        return _operator("lt", self, other)

    def __le__(self, other: PrimLike) -> PrimExpr:
        return _operator("le", self, other)

    def __gt__(self, other: PrimLike) -> PrimExpr:
        return _operator("gt", self, other)

    def __ge__(self, other: PrimLike) -> PrimExpr:
        return _operator("ge", self, other)

    def __add__(self, other: PrimLike) -> PrimExpr:
        return _operator("add", self, other)

    def __radd__(self, other: PrimLike) -> PrimExpr:
        return _operator("add", other, self)

    def __sub__(self, other: PrimLike) -> PrimExpr:
        return _operator("sub", self, other)

    def __rsub__(self, other: PrimLike) -> PrimExpr:
        return _operator("sub", other, self)

    def __mul__(self, other: PrimLike) -> PrimExpr:
        return _operator("mul", self, other)

    def __rmul__(self, other: PrimLike) -> PrimExpr:
        return _operator("mul", other, self)

    def __truediv__(self, other: PrimLike) -> PrimExpr:
        return _operator("div", self, other)

    def __rtruediv__(self, other: PrimLike) -> PrimExpr:
        return _operator("div", other, self)

    def __floordiv__(self, other: PrimLike) -> PrimExpr:
        return _operator("floordiv", self, other)

    def __rfloordiv__(self, other: PrimLike) -> PrimExpr:
        return _operator("floordiv", other, self)

    def __mod__(self, other: PrimLike) -> PrimExpr:
        return _operator("floormod", self, other)

    def __rmod__(self, other: PrimLike) -> PrimExpr:
        return _operator("floormod", other, self)

    def __pow__(self, other: PrimLike) -> PrimExpr:
        return _operator("pow", self, other)

    def __rpow__(self, other: PrimLike) -> PrimExpr:
        return _operator("pow", other, self)

    def __lshift__(self, other: PrimLike) -> PrimExpr:
        return _operator("shift_left", self, other)

    def __rlshift__(self, other: PrimLike) -> PrimExpr:
        return _operator("shift_left", other, self)

    def __rshift__(self, other: PrimLike) -> PrimExpr:
        return _operator("shift_right", self, other)

    def __rrshift__(self, other: PrimLike) -> PrimExpr:
        return _operator("shift_right", other, self)

    def __and__(self, other: PrimLike) -> PrimExpr:
        return _operator("and", self, other)

    def __or__(self, other: PrimLike) -> PrimExpr:
        return _operator("or", self, other)

    def __xor__(self, other: PrimLike) -> PrimExpr:
        return _operator("xor", self, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __invert__(self) -> PrimExpr:
        if self.dtype in FLOATS:
            raise located_error(f"'~' needs a bool or an integer, not {self.dtype}")
        ones = np.iinfo(self.dtype).max if self.dtype in UNSIGNED else -1
        return self ^ (True if self.dtype == "bool" else ones)

    def __neg__(self) -> PrimExpr:
        return PrimExpr("neg", self.dtype, (self,)) if self.dtype in FLOATS else 0 - self

    def __abs__(self) -> PrimExpr:
        if self.dtype in FLOATS:
            return PrimExpr("abs", self.dtype, (self,))
        return self if self.dtype in ("bool", *UNSIGNED) else binary("max", self, -self)


class Var(PrimExpr):
    """A symbolic size, or a scalar parameter of a kernel. Two of one name are two variables."""

    def __init__(self, name: str, dtype: DTypeLike = "int64") -> None:
        dtype = as_dtype(dtype)
        name = as_name(name, "a variable's name")
        super().__init__("var", dtype, value=name, is_size=dtype in INTEGERS)
        vars(self)["_serial"] = next(_serial_numbers)

    @property
    def name(self) -> str:
        return str(self.value)

    @property
    def _canonical_key(self) -> object:
        return "var", vars(self)["_serial"]


def _format(node: PrimExpr, operands: list[tuple[str, int]]) -> tuple[str, int]:
    precedence = _ATOM_PRECEDENCE
    if node.op in _INFIX:
        sign, precedence = _INFIX[node.op]
        (lhs, left), (rhs, right) = operands
        lhs = lhs if left >= precedence else f"({lhs})"
        text = f"{lhs} {sign} {rhs if right > precedence else f'({rhs})'}"
    elif node.op == "load":
        text = f"{node.value.name}[{', '.join(text for text, _ in operands)}]"
    elif operands or node.op == "reduce":
        name = node.dtype if node.op == "cast" else node.op
        text = f"{name}({', '.join(text for text, _ in operands)})"
    else:
        text = str(node.value)
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "...", precedence


def const(value: Number, dtype: DTypeLike | None = None) -> PrimExpr:
    """A constant. Without a dtype, a Python int is int64 and a float is float32."""
    if not isinstance(value, NUMBERS):
        raise located_error(f"expected a number or a scalar expression, not {kind_of(value)}")
    if dtype is None:
        dtype = "float32" if type(value) is float else np.asarray(value).dtype
    name = as_dtype(dtype)
    if name in FLOATS:
        number = int(value) if isinstance(value, np.bool_) else value
        return PrimExpr("const", name, value=as_float(number, "a constant"))
    low, high = (0, 1) if name == "bool" else (np.iinfo(name).min, np.iinfo(name).max)
    if not low <= value <= high or value != int(value):
        raise located_error(f"{value} is not a value of {name}")
    return PrimExpr("const", name, value=int(value), is_size=name == "int64")


def as_expr(value: object) -> PrimExpr:
    return value if isinstance(value, PrimExpr) else const(value)  # type: ignore[arg-type]


def as_size(value: object, what: str) -> Size:
    if not isinstance(value, PrimExpr):
        return as_int(value, what)
    if value.op == "const" and value.dtype in INTEGERS:
        return as_int(value.value, what)
    if not value.is_size:
        raise located_error(f"{what} must be an integer expression over symbols, not '{value}'")
    return value


def _common_dtype(a: str, b: str) -> str:
    if (a in FLOATS) != (b in FLOATS):
        return a if a in FLOATS else b
    if a == b or "bool" in (a, b):
        return b if a == "bool" else a
    if a in FLOATS and np.dtype(a).itemsize == np.dtype(b).itemsize:
        return "float32"
    return max(a, b, key=lambda name: (np.dtype(name).itemsize, name in UNSIGNED))


def unify(lhs: object, rhs: object) -> tuple[PrimExpr, PrimExpr, str]:
    """Both as expressions, and the dtype to compute in. A number takes the other side's."""

    def beside(value: object, other: object) -> PrimExpr:
        if isinstance(value, NUMBERS) and isinstance(other, PrimExpr):
            if other.dtype in FLOATS:
                return const(value, other.dtype)
            if other.dtype != "bool" and isinstance(value, int | np.integer):
                return const(value, "int64" if other.is_size else other.dtype)
        return as_expr(value)

    a, b = beside(lhs, rhs), beside(rhs, lhs)
    return a, b, "int64" if a.is_size and b.is_size else _common_dtype(a.dtype, b.dtype)


def _shift(op: str, value: PrimExpr, count: PrimExpr) -> PrimExpr:
    """It has the dtype of what is shifted, whatever that of the count."""
    for side in (value, count):
        if side.dtype not in INTEGERS:
            raise located_error(f"{op} needs integers, not {side.dtype}")
    bits = 8 * np.dtype(value.dtype).itemsize
    if count.op == "const" and count.dtype != value.dtype:
        count = const(count.value if 0 <= count.value < bits else bits, value.dtype)
    elif 8 * np.dtype(count.dtype).itemsize > bits:
        # Narrowing must not bring a count back into range.
        is_in_range, most = (count >= 0) & (count < bits), const(bits, count.dtype)
        count = PrimExpr("select", count.dtype, (is_in_range, count, most))
    return PrimExpr(op, value.dtype, (value, count.astype(value.dtype)))


def binary(op: str, lhs: object, rhs: object) -> PrimExpr:
    if op in ("shift_left", "shift_right"):
        return _shift(op, as_expr(lhs), as_expr(rhs))
    a, b, dtype = unify(lhs, rhs)
    if op in COMPARISONS:
        return PrimExpr(op, "bool", (a, b), value=dtype)
    if op == "div" and dtype not in FLOATS:
        raise located_error("'/' is ambiguous for integers; use '//', truncdiv or astype")
    if op in ("and", "or", "xor"):
        if dtype in FLOATS:
            raise located_error(f"'{op}' needs bools or integers, not {dtype}")
    elif dtype == "bool" and op not in ("min", "max"):
        raise located_error(f"'{op}' needs numbers, not bools; use astype")
    return PrimExpr(op, dtype, (a, b), is_size=op in SIZE_OPS and a.is_size and b.is_size)


def _operator(op: str, lhs: object, rhs: object) -> PrimExpr:
    if isinstance(lhs, (PrimExpr, *NUMBERS)) and isinstance(rhs, (PrimExpr, *NUMBERS)):
        return binary(op, lhs, rhs)
    return NotImplemented  # type: ignore[no-any-return]


def variables_in(*exprs: Size | None) -> list[Var]:
    """In order of first appearance."""
    found: list[Var] = []
    visited: dict[int, None] = {}

    def visit(node: PrimExpr, _: object) -> None:
        if isinstance(node, Var):
            found.append(node)

    for expr in exprs:
        if isinstance(expr, PrimExpr):
            fold(expr, lambda node: node.operands, visit, visited)
    return found


def substitute(expr: Any, values: Mapping[Any, Any]) -> Any:
    """An expression, or a number, with variables replaced all at once."""

    def combine(node: PrimExpr, operands: list[Any]) -> Any:
        if not node.operands:
            return values.get(node, node) if node.op != "const" else node
        if all(a is b for a, b in zip(operands, node.operands, strict=True)):
            return node
        if node.op in SIZE_OPS:
            return binary(node.op, *operands)
        return replace(node, operands=tuple(map(as_expr, operands)))

    return fold(expr, lambda node: node.operands, combine) if isinstance(expr, PrimExpr) else expr
