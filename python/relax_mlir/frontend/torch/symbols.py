"""PyTorch's symbolic numbers, which are SymPy expressions, as sizes or tensors without axes."""

import functools
import operator
from collections import ChainMap
from collections.abc import Callable
from typing import Any

import sympy
import torch

from ... import tir
from ...ir.prim_expr import Size
from ...ir.sizes import simplify
from ...relax import Expr, const, op
from ...relax.op.creation import size_as_tensor
from ...relax.op.definition import Steps

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

#: By the name of the expression's class.
_SIZES: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Max": tir.max,
    "Min": tir.min,
}
_REALS: dict[str, Callable[..., Expr]] = {
    "Add": op.add,
    "Mul": op.multiply,
    "Max": op.maximum,
    "Min": op.minimum,
    "Abs": op.abs,
    **dict.fromkeys(["FloorDiv", "CleanDiv"], op.floor_divide),
    **dict.fromkeys(["Mod", "PythonMod"], op.floor_mod),
    **dict.fromkeys(["FloatTrueDiv", "IntTrueDiv"], op.divide),
    **dict.fromkeys(["Pow", "FloatPow", "PowByNatural"], op.power),
    **dict.fromkeys(["ToFloat", "Identity"], lambda x: x),
    **dict.fromkeys(["TruncToInt", "TruncToFloat"], op.trunc),
    **dict.fromkeys(["FloorToInt", "floor"], op.floor),
    **dict.fromkeys(["CeilToInt", "ceiling"], op.ceil),
    "RoundToInt": op.round,
    **{f"OpaqueUnaryFn_{name}": getattr(op, name) for name in ("sqrt", "exp", "log", "sin", "cos")},
    "Equality": op.equal,
    "Unequality": op.not_equal,
    "LessThan": op.less_equal,
    "StrictLessThan": op.less,
    "GreaterThan": op.greater_equal,
    "StrictGreaterThan": op.greater,
    "And": op.logical_and,
    "Or": op.logical_or,
    "Not": op.logical_not,
}


def expression_of(number: Any) -> Any:
    return number.node.expr if isinstance(number, SYMBOLIC) else sympy.sympify(number)


def integer_of(s: Steps, scalar: Expr, *, signed: bool) -> Size:
    """A symbol is never negative, so an integer that may be is a difference of symbols."""
    if not signed:
        return s.name_sizes(scalar)[0]
    wide = s.cast(scalar, "int64")
    # The least integer has no negation.
    parts = op.maximum(wide, 0), op.maximum(-1 - wide, 0), wide < 0
    above, below, sign = (s.name_sizes(part)[0] for part in parts)
    return above - below - sign


class Symbols:
    """What each symbol stands for in one scope. A real number is a float64 tensor."""

    def __init__(self, outer: "Symbols | None" = None) -> None:
        self.values: ChainMap[Any, Size | Expr] = outer.values.new_child() if outer else ChainMap()

    def knows(self, expr: Any) -> bool:
        return all(symbol in self.values for symbol in expr.free_symbols)

    def describe(self, expr: Any) -> str:
        return str(expr.xreplace({s: sympy.Symbol(str(self.values[s])) for s in expr.free_symbols}))

    def as_formula(self, expr: Any) -> Size | None:
        """The expression as a size, if it is built from operations that sizes have."""
        known = self.values.get(expr)
        if known is not None or isinstance(expr, sympy.Integer):
            return None if isinstance(known, Expr) else int(expr) if known is None else known
        kind = type(expr).__name__
        operands: list[Any] = [self.as_formula(x) for x in expr.args]
        if not operands or any(operand is None for operand in operands):
            return None
        if kind in ("Pow", "PowByNatural") and isinstance(operands[1], int) and 0 < operands[1] < 9:
            kind, operands = "Mul", operands[:1] * operands[1]
        return simplify(functools.reduce(_SIZES[kind], operands)) if kind in _SIZES else None

    def size(self, s: Steps, expr: Any) -> Size:
        if (size := self.as_formula(expr)) is None:
            [size] = s.name_sizes(self.tensor(s, expr), signed=not expr.is_nonnegative)
            self.values[expr] = size
        return size

    def tensor(self, s: Steps, expr: Any) -> Expr:
        """Bool for a condition, and float64 otherwise."""
        if (size := self.as_formula(expr)) is not None:
            return size_as_tensor(size).astype("float64")
        if isinstance(known := self.values.get(expr), Expr):
            return known
        if isinstance(expr, sympy.logic.boolalg.BooleanAtom):
            return const(bool(expr))
        if isinstance(expr, sympy.Number):
            return const(float(expr), "float64")
        if isinstance(expr, sympy.Piecewise):
            *cases, (result, _) = ([self.tensor(s, x) for x in case.args] for case in expr.args)
            for value, condition in reversed(cases):
                result = op.where(condition, value, result)
            return result
        if (function := _REALS.get(type(expr).__name__)) is None:
            raise s.error(f"the symbolic expression '{expr}' is not supported")
        first, *rest = (self.tensor(s, x) for x in expr.args)
        return functools.reduce(function, rest, first) if rest else function(first)

    def value(self, s: Steps, number: Any) -> Size | Expr:
        expr = expression_of(number)
        return self.size(s, expr) if isinstance(number, torch.SymInt) else self.tensor(s, expr)

    def as_relation(self, condition: Any) -> tuple[Size, Size, bool] | None:
        """Two sizes, and whether the first is at most the second rather than equal to it."""
        if (sign := getattr(condition, "rel_op", "!=")) == "!=":
            return None
        low, high = map(self.as_formula, condition.args[:: -1 if ">" in sign else 1])
        if low is None or high is None:
            return None
        return low + int("=" not in sign), high, sign != "=="

    def require(self, s: Steps, condition: Any, message: str) -> None:
        if relation := self.as_relation(condition):
            s.check(*relation[:2], message, at_most=relation[2])
        elif condition is not sympy.true:
            s.require(self.tensor(s, condition), message)
