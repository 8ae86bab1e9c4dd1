"""Scalar operations as ops of the arith and math dialects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from _relax_mlir import native

from ..ir.arguments import DTYPES, FLOATS, SIGNED
from ..ir.origin import Origin, located_error
from ..ir.types import Types
from ..ir.writer import ModuleWriter

INDEX = "index"

# For floats, signed integers and unsigned integers.
_BINARY = {
    "add": ("addf", "addi", "addi"),
    "sub": ("subf", "subi", "subi"),
    "mul": ("mulf", "muli", "muli"),
    "div": ("divf", "", ""),
    "truncdiv": ("", "divsi", "divui"),
    "floordiv": ("", "floordivsi", "divui"),
    "min": ("minimumf", "minsi", "minui"),
    "max": ("maximumf", "maxsi", "maxui"),
    "and": ("", "andi", "andi"),
    "or": ("", "ori", "ori"),
    "xor": ("", "xori", "xori"),
    "shift_left": ("", "shli", "shli"),
    "shift_right": ("", "shrsi", "shrui"),
}
# The values of arith's CmpFPredicate and CmpIPredicate. Only `!=` holds of a NaN.
_PREDICATES = {
    "eq": (1, 0, 0),
    "ne": (13, 1, 1),
    "lt": (4, 2, 6),
    "le": (5, 3, 7),
    "gt": (2, 4, 8),
    "ge": (3, 5, 9),
}
_UNARY = {"neg": "arith.negf", "abs": "math.absf", "round": "math.roundeven"}


class Scalar(NamedTuple):
    """A value in a kernel. An int64 that does not depend on data has the dtype `INDEX`."""

    value: native.Value
    dtype: str


def _family(dtype: str) -> int:
    return 0 if dtype in FLOATS else 1 if dtype == INDEX or dtype in SIGNED else 2


def _bits(dtype: str) -> int:
    return 1 if dtype == "bool" else 8 * np.dtype(dtype).itemsize


class Arithmetic:
    """Appends to whichever block `block` names, at `origin`."""

    def __init__(
        self, module: ModuleWriter, types: Types, block: Callable[[], native.Block], origin: Origin
    ) -> None:
        self._module, self._types, self._block, self.origin = module, types, block, origin

    def type_of(self, dtype: str) -> native.Type:
        if dtype != INDEX and dtype not in DTYPES:
            return self._module.context.parse_type(dtype)
        return self._types.element(dtype).for_computing()

    def op(self, name: str, operands: Sequence[Scalar], dtype: str, **attributes: Any) -> Scalar:
        values, types = [operand.value for operand in operands], [self.type_of(dtype)]
        [result] = self._module.create(self._block(), name, self.origin, values, attributes, types)
        return Scalar(result, dtype)

    def constant(self, value: float, dtype: str) -> Scalar:
        return self.op("arith.constant", [], dtype, value=native.number(self.type_of(dtype), value))

    def select(self, condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
        return self.op("arith.select", [condition, a, b], a.dtype)

    def unary(self, op: str, x: Scalar) -> Scalar:
        return self.op(_UNARY.get(op, f"math.{op}"), [x], x.dtype)

    def compare(self, op: str, a: Scalar, b: Scalar) -> Scalar:
        name = "arith.cmpf" if a.dtype in FLOATS else "arith.cmpi"
        return self.op(name, [a, b], "bool", predicate=_PREDICATES[op][_family(a.dtype)])

    def binary(self, op: str, a: Scalar, b: Scalar, *, safe_divisor: bool = False) -> Scalar:
        if op == "pow":
            return self.op("math.powf", [a, b], a.dtype)
        if op == "floormod":
            quotient = self.binary("floordiv", a, b, safe_divisor=safe_divisor)
            return self.binary("sub", a, self.binary("mul", quotient, b))
        if op == "floordiv" and a.dtype in FLOATS:
            return self.unary("floor", self.binary("div", a, b))
        if op in ("floordiv", "truncdiv") and not safe_divisor:
            return self._guarded_division(op, a, b)
        return self.op(f"arith.{_BINARY[op][_family(a.dtype)]}", [a, b], a.dtype)

    def _guarded_division(self, op: str, a: Scalar, b: Scalar) -> Scalar:
        """Dividing by 0, or the least integer by -1, traps. Both give `a * b` here."""
        special = self.compare("eq", b, self.constant(0, b.dtype))
        if _family(b.dtype) == 1:
            special = self.binary("or", special, self.compare("eq", b, self.constant(-1, b.dtype)))
        divisor = self.select(special, self.constant(1, b.dtype), b)
        quotient = self.binary(op, a, divisor, safe_divisor=True)
        return self.select(special, self.binary("mul", a, b), quotient)

    def convert(self, x: Scalar, dtype: str) -> Scalar:
        source = x.dtype
        if source == dtype:
            return x
        for side in {source, dtype} - {INDEX, *DTYPES}:
            message = f"a {source} cannot become a {dtype}; only T.op computes with a {side}"
            raise located_error(message, self.origin)
        if dtype == "bool":
            return self.compare("ne", x, self.constant(0, source))
        if INDEX in (source, dtype):
            if "int64" in (source, dtype):
                return self.op("arith.index_cast", [x], dtype)
            return self.convert(self.convert(x, "int64"), dtype)
        if source in FLOATS and dtype in FLOATS:
            if _bits(source) == _bits(dtype):
                return self.convert(self.convert(x, "float32"), dtype)
            return self.op(
                "arith.extf" if _bits(dtype) > _bits(source) else "arith.truncf", [x], dtype
            )
        if source in FLOATS:
            return self._float_to_integer(x, dtype)
        if dtype in FLOATS:
            return self.op("arith.sitofp" if source in SIGNED else "arith.uitofp", [x], dtype)
        if _bits(dtype) == _bits(source):
            return Scalar(x.value, dtype)
        if _bits(dtype) < _bits(source):
            return self.op("arith.trunci", [x], dtype)
        return self.op("arith.extsi" if source in SIGNED else "arith.extui", [x], dtype)

    def _float_to_integer(self, x: Scalar, dtype: str) -> Scalar:
        """Saturates, and gives 0 for NaN, as `relax.astype` does. arith leaves those undefined."""
        x = x if x.dtype == "float64" else self.convert(x, "float32")
        low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        result = self.op("arith.fptosi" if dtype in SIGNED else "arith.fptoui", [x], dtype)
        for op, bound, value in (("le", low, low), ("ge", high + 1, high)):
            beyond = self.compare(op, x, self.constant(float(bound), x.dtype))
            result = self.select(beyond, self.constant(value, dtype), result)
        return self.select(self.compare("ne", x, x), self.constant(0, dtype), result)
