"""Operators on each element. Operands broadcast as in NumPy; one of two may be a Python number."""

import math
from collections.abc import Callable

from ...ir.arguments import DTypeLike, as_dtype
from ...ir.prim_expr import NUMBERS
from ..composites import composite
from ..expr import (
    Expr,
    OpCall,
    Operand,
    as_expr,
    const,
    deferred,
    elementwise,
    number_like,
    operator,
    tensor_info,
)


def _unary(name: str, summary: str) -> Callable[[Expr], Expr]:
    def call(x: Expr) -> Expr:
        return operator(name, x)

    call.__name__, call.__qualname__, call.__doc__ = name, name, summary
    return call


def _binary(name: str, summary: str) -> Callable[[Operand, Operand], Expr]:
    def call(x1: Operand, x2: Operand) -> Expr:
        return elementwise(name, x1, x2)

    call.__name__, call.__qualname__, call.__doc__ = name, name, summary
    return call


abs = _unary("abs", "Absolute value.")
negative = _unary("negative", "Negation.")
sign = _unary("sign", "-1, 0 or 1.")
exp = _unary("exp", "Exponential.")
log = _unary("log", "Natural logarithm.")
sqrt = _unary("sqrt", "Square root.")
rsqrt = _unary("rsqrt", "Reciprocal of the square root.")
sin = _unary("sin", "Sine.")
cos = _unary("cos", "Cosine.")
tanh = _unary("tanh", "Hyperbolic tangent.")
erf = _unary("erf", "Error function.")
sigmoid = _unary("sigmoid", "`1 / (1 + exp(-x))`.")
floor = _unary("floor", "Rounds down.")
ceil = _unary("ceil", "Rounds up.")
round = _unary("round", "Rounds to the nearest integer, ties to even.")
isnan = _unary("isnan", "Whether an element is NaN.")
logical_not = _unary("logical_not", "Logical negation.")

add = _binary("add", "Sum; integers wrap.")
subtract = _binary("subtract", "Difference.")
multiply = _binary("multiply", "Product.")
divide = _binary("divide", "Quotient; integers truncate, and give 0 for a zero divisor.")
mod = _binary("mod", "Remainder with the dividend's sign.")
floor_divide = _binary("floor_divide", "Quotient, rounded down.")
floor_mod = _binary("floor_mod", "Remainder with the divisor's sign.")
power = _binary("power", "Power.")
maximum = _binary("maximum", "The larger; NaN if either is.")
minimum = _binary("minimum", "The smaller; NaN if either is.")
equal = _binary("equal", "`==`.")
not_equal = _binary("not_equal", "`!=`.")
less = _binary("less", "`<`.")
less_equal = _binary("less_equal", "`<=`.")
greater = _binary("greater", "`>`.")
greater_equal = _binary("greater_equal", "`>=`.")
logical_and = _binary("logical_and", "Conjunction.")
logical_or = _binary("logical_or", "Disjunction.")
logical_xor = _binary("logical_xor", "Exclusive or.")
atan2 = _binary("atan2", "The angle of the point `(x2, x1)`.")
left_shift = _binary("left_shift", "`<<`. A negative count, or the width or more, gives 0.")
right_shift = _binary("right_shift", "`>>`, which keeps the sign.")


def _bitwise(name: str) -> Callable[[Operand, Operand], Expr]:
    def call(x1: Operand, x2: Operand) -> Expr:
        tensors = [x for x in (x1, x2) if not isinstance(x, NUMBERS)]

        def expand(*emitted: Expr) -> Expr:
            values = iter(emitted)
            a, b = (x if isinstance(x, NUMBERS) else next(values) for x in (x1, x2))
            is_bool = tensor_info(emitted[0], f"bitwise_{name}").dtype == "bool"
            return elementwise(f"{'logical' if is_bool else 'bitwise'}_{name}", a, b)

        return deferred(f"bitwise_{name}", tensors or [x1], expand)

    call.__name__ = call.__qualname__ = f"bitwise_{name}"
    call.__doc__ = f"The `{name}` of each bit, of integers or bools."
    return call


bitwise_and, bitwise_or, bitwise_xor = map(_bitwise, ("and", "or", "xor"))


def bitwise_not(x: Expr) -> Expr:
    """Flips each bit, of integers or bools."""

    def expand(var: Expr) -> Expr:
        dtype = tensor_info(var, "bitwise_not").dtype
        return bitwise_xor(var, const(-1, "int64").astype(dtype))

    return deferred("bitwise_not", [x], expand)


def bitcast(x: Expr, dtype: DTypeLike) -> Expr:
    """The bits of each element as another numeric dtype of the same width."""
    name = as_dtype(dtype)
    return OpCall(
        "bitcast", [x], lambda e, xs: e.operator("bitcast", xs, {"dtype": e.types.element(name)})
    )


def astype(x: Expr, dtype: DTypeLike) -> Expr:
    """Converts the elements. A float becomes an integer by truncation, saturating."""
    return as_expr(x).astype(dtype)


def wrap_param(data: Expr, dtype: DTypeLike = "float32") -> Expr:
    """A constant in the dtype that a model computes in."""
    return astype(data, dtype)


def where(condition: Expr, x1: Operand, x2: Operand) -> Expr:
    """`x1` where the condition holds, and `x2` elsewhere."""
    if isinstance(x1, NUMBERS):
        return deferred("where", [condition, x2], lambda c, y: _select(c, x1, y, y))
    if isinstance(x2, NUMBERS):
        return deferred("where", [condition, x1], lambda c, x: _select(c, x, x2, x))
    return operator("where", condition, x1, x2)


def _select(condition: Expr, x1: Operand, x2: Operand, like: Expr) -> Expr:
    return operator("where", condition, *(number_like(x, like, "where") for x in (x1, x2)))


def square(x: Expr) -> Expr:
    return multiply(x, x)


@composite
def clip(x: Expr, min: Operand, max: Operand) -> Expr:
    """`minimum(maximum(x, min), max)`."""
    return minimum(maximum(x, min), max)


def isinf(x: Expr) -> Expr:
    return equal(abs(x), math.inf)


def isfinite(x: Expr) -> Expr:
    return less(abs(x), math.inf)


@composite
def ewise_fma(x1: Expr, x2: Expr, x3: Expr) -> Expr:
    """`x1 * x2 + x3`."""
    return add(multiply(x1, x2), x3)
