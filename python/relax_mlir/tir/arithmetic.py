"""Scalar operations in a kernel. lib/Legalize/Arithmetic.cpp defines them, for operators too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from _relax_mlir import native

from ..ir.arguments import DTYPES
from ..ir.origin import Origin, located_error
from ..ir.prim_expr import COMPARISONS
from ..ir.types import Types
from ..ir.writer import ModuleWriter

INDEX = "index"

#: The names that differ between expressions and operators.
_OPERATIONS = {
    **{"sub": "subtract", "mul": "multiply", "neg": "negative", "pow": "power"},
    **{"div": "divide", "truncdiv": "divide", "truncmod": "mod"},
    **{"floordiv": "floor_divide", "floormod": "floor_mod", "min": "minimum", "max": "maximum"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"},
    **{"shift_left": "left_shift", "shift_right": "right_shift"},
    **{"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal"},
    **{"gt": "greater", "ge": "greater_equal"},
}


class Scalar(NamedTuple):
    """A value in a kernel. An int64 that does not depend on data has the dtype `INDEX`."""

    value: native.Value
    dtype: str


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

    def _element(self, dtype: str) -> native.Type:
        if dtype != INDEX and dtype not in DTYPES:
            raise located_error(f"only T.op computes with a {dtype}", self.origin)
        return self._types.element(dtype)

    def compute(self, op: str, *operands: Scalar) -> Scalar:
        """The operands are of one dtype."""
        dtype, values = operands[0].dtype, [operand.value for operand in operands]
        element, at = self._element(dtype), self._module.location(self.origin)
        result = self._block().compute(_OPERATIONS.get(op, op), values, element, at)
        return Scalar(result, "bool" if op in COMPARISONS else dtype)

    def convert(self, x: Scalar, dtype: str) -> Scalar:
        if x.dtype == dtype:
            return x
        for side in {x.dtype, dtype} - {INDEX, *DTYPES}:
            message = f"a {x.dtype} cannot become a {dtype}; only T.op computes with a {side}"
            raise located_error(message, self.origin)
        source, target = self._element(x.dtype), self._element(dtype)
        at = self._module.location(self.origin)
        return Scalar(self._block().convert(x.value, source, target, at), dtype)
