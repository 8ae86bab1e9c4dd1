"""A kernel's arithmetic as Python expressions, wherever those parse back to the same ops."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from _relax_mlir import native

from ...ir.arguments import DTYPES, FLOATS, SIGNED, UNSIGNED
from ...tir.arithmetic import INDEX
from .text import (
    AND,
    ATOM,
    COMPARISON,
    OR,
    PRODUCT,
    SHIFT,
    SUM,
    UNARY,
    XOR,
    Code,
    call,
    infix,
    quoted,
)

# The op that each operation is, for floats, signed integers and unsigned integers.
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
_INFIX = {
    **{"shift_left": ("<<", SHIFT), "shift_right": (">>", SHIFT)},
    **{"add": ("+", SUM), "sub": ("-", SUM), "mul": ("*", PRODUCT), "div": ("/", PRODUCT)},
    **{"floordiv": ("//", PRODUCT), "and": ("&", AND), "or": ("|", OR), "xor": ("^", XOR)},
}
_SIGNS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_MATH = "exp log sqrt rsqrt sin cos tanh erf floor ceil trunc exp2 log2 log10 log1p tan atan"
_FUNCTIONS = {f"math.{name}": name for name in _MATH.split()} | {
    "math.absf": "abs",
    "math.roundeven": "round",
    "math.powf": "pow",
}
_DEFAULT_FLAGS = ("#arith.fastmath<none>", "#arith.overflow<none>")


@dataclass(frozen=True)
class Scalar:
    """An expression, and what the parser will make of it."""

    code: Code
    #: With the sign that the parser gives it; or "index", or the text of a type.
    dtype: str
    #: Whether the parser takes it for a size, which it folds with others.
    is_size: bool = False
    constant: float | None = None
    #: What this is an `index_cast` of.
    source: Scalar | None = None
    depth: int = 0

    def typed(self) -> str:
        """For a place that gives a number no type."""
        is_bare = self.dtype == INDEX and self.constant is not None
        return call("T.index", self.code.text) if is_bare else self.code.text

    def as_index(self) -> str:
        return self.source.code.text if self.source and self.dtype == INDEX else self.code.text

    def in_dtype(self, dtype: str) -> Scalar:
        """The same bits."""
        if dtype == self.dtype:
            return self
        if self.constant is not None:
            return number(np.array(self.constant, self.dtype).astype(dtype).item(), dtype)
        return Scalar(Code(call("T.Cast", quoted(dtype), self.code.text)), dtype, depth=self.depth)


def dtype_of(type_: native.Type) -> str:
    """Or "index", or the text of any other type."""
    text = native.type_text(type_)
    name = "bool" if text == "i1" else text.replace("i", "int").replace("f", "float")
    return name if name in DTYPES else text


def own_attributes(op: native.Operation) -> dict[str, native.Attribute]:
    return {
        key: value
        for key, value in op.attributes.items()
        if key not in ("fastmath", "overflowFlags") or value.text() not in _DEFAULT_FLAGS
    }


def number(value: float, dtype: str) -> Scalar:
    if dtype == INDEX:
        return Scalar(Code(str(value), ATOM if value >= 0 else UNARY), dtype, True, value)
    text = repr(bool(value) if dtype == "bool" else value)
    if dtype in FLOATS:
        text = str(np.float32(value)) if dtype == "float32" else text
        text = text if math.isfinite(value) else quoted(text)
    return Scalar(Code(f"T.{dtype}({text})"), dtype, dtype == "int64", value)


def constant(attribute: native.Attribute, type_: native.Type) -> Scalar | None:
    dtype, value = dtype_of(type_), native.decode(attribute)
    if dtype not in (*DTYPES, INDEX) or not isinstance(value, int | float):
        return None
    # A NaN may have a payload.
    is_exact = native.number(type_, math.nan if value != value else value).id == attribute.id
    return number(value, dtype) if is_exact else None


def _with_sign(dtype: str, family: int) -> str | None:
    """`family` is 0 for floats, 1 for signed integers, and 2 for unsigned ones and bools."""
    if dtype in FLOATS or dtype in (INDEX, "bool"):
        return dtype if family == (0 if dtype in FLOATS else 1 if dtype == INDEX else 2) else None
    if dtype not in SIGNED + UNSIGNED or family == 0:
        return None
    return "u" * (family == 2) + dtype.removeprefix("u")


def _pair(operands: Sequence[Scalar], families: Sequence[int]) -> tuple[Scalar, Scalar] | None:
    """Both in one dtype, of one of the families."""
    natural = next((x.dtype for x in operands if x.constant is None), operands[0].dtype)
    dtypes = [dtype for family in families if (dtype := _with_sign(natural, family))]
    if not dtypes:
        return None
    a, b = (x.in_dtype(natural if natural in dtypes else dtypes[0]) for x in operands)
    if a.is_size and b.is_size:
        if a.dtype != INDEX:
            return None
        a = Scalar(Code(call("T.index", a.code.text)), INDEX)
    return a, b


def _binary(name: str, operands: Sequence[Scalar]) -> Scalar | None:
    for op, names in _BINARY.items():
        families = [family for family, other in enumerate(names) if f"arith.{other}" == name]
        if not families or not (pair := _pair(operands, families)):
            continue
        a, b = pair
        if a.dtype == "bool" and op not in ("and", "or", "xor"):
            return None
        if op not in _INFIX:
            return Scalar(Code(call(f"T.{op}", a.code.text, b.code.text)), a.dtype)
        sign, precedence = _INFIX[op]
        return Scalar(infix(a.code, sign, b.code, precedence), a.dtype)
    return None


def _comparison(is_float: bool, predicate: int, operands: Sequence[Scalar]) -> Scalar | None:
    for op, predicates in _PREDICATES.items():
        families = [f for f in ([0] if is_float else [1, 2]) if predicates[f] == predicate]
        if families and (pair := _pair(operands, families)):
            return Scalar(infix(pair[0].code, _SIGNS[op], pair[1].code, COMPARISON), "bool")
    return None


def _cast(name: str, x: Scalar, dtype: str) -> Scalar | None:
    if name == "index_cast" and {x.dtype, dtype} == {INDEX, "int64"}:
        if x.constant is not None:
            return None
        word = "T.index" if dtype == INDEX else "T.from_index"
        return Scalar(Code(call(word, x.code.text)), dtype, source=x)
    families = {"extf": 0, "truncf": 0, "sitofp": 1, "extsi": 1, "uitofp": 2, "extui": 2}
    family = families.get(name, 1 + (x.dtype in UNSIGNED) if name == "trunci" else None)
    source = None if family is None else _with_sign(x.dtype, family)
    if not source or source == INDEX or dtype not in DTYPES or dtype == "bool":
        return None
    inner = x.source if x.source and source == x.dtype else x.in_dtype(source)
    return Scalar(Code(call("T.Cast", quoted(dtype), inner.code.text)), dtype)


def arithmetic(op: native.Operation, operands: Sequence[Scalar]) -> Scalar | None:
    """None if only `T.op` says exactly this."""
    name, attributes, dtype = op.name, own_attributes(op), dtype_of(op.results[0].type)
    result = None
    if name in ("arith.cmpf", "arith.cmpi") and len(attributes) == 1:
        result = _comparison(name[-1] == "f", native.decode(attributes["predicate"]), operands)
    elif attributes or dtype not in (*DTYPES, INDEX):
        return None
    elif name == "arith.select":
        if pair := _pair(operands[1:], (0, 1, 2)):
            texts = (x.code.text for x in (operands[0], *pair))
            result = Scalar(Code(call("T.Select", *texts)), pair[0].dtype)
    elif name == "arith.negf":
        result = Scalar(Code(f"-{operands[0].code.at_least(ATOM)}", UNARY), dtype)
    elif name in _FUNCTIONS:
        result = Scalar(
            Code(call(f"T.{_FUNCTIONS[name]}", *(x.code.text for x in operands))), dtype
        )
    elif len(operands) == 1 and name.startswith("arith."):
        result = _cast(name.removeprefix("arith."), operands[0], dtype)
    elif len(operands) == 2:
        result = _binary(name, operands)
    return result and replace(result, depth=1 + max(x.depth for x in operands))
