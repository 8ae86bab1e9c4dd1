"""The `arith` and `math` ops. A float is Python's; an integer is kept signed, so true is -1."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from _relax_mlir import native

from ...ir.view import Operation
from .operators import convert, erf, is_float
from .scope import NotInterpretableError

_FLOATS = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}


def scalar_dtype(type_: native.Type) -> np.dtype[Any]:
    text = native.type_text(type_)
    if text == "index" or text.startswith("!sym.dim"):
        return np.dtype("int64")
    return np.dtype(_FLOATS.get(text) or ("bool" if text == "i1" else "int" + text.lstrip("ui")))


def _width(dtype: np.dtype[Any]) -> int:
    return 1 if dtype.kind == "b" else dtype.itemsize * 8


@functools.cache
def normalizer(dtype: np.dtype[Any]) -> Callable[[Any], Any]:
    """Makes any number a value of this dtype, by rounding or wrapping."""
    if is_float(dtype):
        return lambda value: float(dtype.type(value))
    half = 1 << (_width(dtype) - 1)
    return lambda value: (int(value) + half) % (2 * half) - half


def to_element(value: Any, dtype: np.dtype[Any]) -> Any:
    return value % (1 << _width(dtype)) if dtype.kind in "bu" else value


def _truncating(x: int, y: int) -> int:
    return y and abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


def _integer_power(x: int, y: int) -> int:
    return pow(x, y, 1 << 64) if y >= 0 else x ** (y & 1) if abs(x) == 1 else 0


_ORDERS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_INTEGER_PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge"
_FLOAT_PREDICATES = "ono oeq ogt oge olt ole one oall ueq ugt uge ult ule une uno uall"

_RENAMED = {"absf": "abs", "roundeven": "rint", "powf": "power", "fpowi": "power", "remf": "fmod"}
_RENAMED |= {"divf": "divide", "maximumf": "maximum", "minimumf": "minimum", "maxnumf": "fmax"}
_RENAMED |= {"minnumf": "fmin", **{f"a{f}": f"arc{f}" for f in ("sin", "cos", "tan", "tan2")}}
_RENAMED |= {f"a{f}h": f"arc{f}h" for f in ("sin", "cos", "tan")}
_LIKE_NUMPY = "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh floor ceil"

_SIGNED: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in [*_LIKE_NUMPY.split(), "trunc", "copysign"]},
    **{name: getattr(np, numpy_name) for name, numpy_name in _RENAMED.items()},
    **{f"{name}{kind}": getattr(operator, name) for name in ("add", "sub", "mul") for kind in "if"},
    **dict.fromkeys(["extf", "truncf", "extsi", "trunci", "index_cast", "sitofp"], operator.pos),
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "negf": operator.neg,
    "absi": abs,
    "maxsi": max,
    "minsi": min,
    "erf": erf,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "round": lambda x: np.copysign(np.floor(abs(x) + 0.5), x),
    "fma": lambda x, y, z: x * y + z,
    "divsi": _truncating,
    "remsi": lambda x, y: y and x - _truncating(x, y) * y,
    "floordivsi": lambda x, y: y and x // y,
    "ceildivsi": lambda x, y: y and -(-x // y),
    "ipowi": _integer_power,
    "shrsi": lambda x, y: x >> (y if 0 <= y < 64 else 64),
    "select": lambda condition, x, y: x if condition else y,
}
_UNSIGNED: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["extui", "index_castui", "uitofp"], operator.pos),
    "maxui": max,
    "minui": min,
    "divui": lambda x, y: y and x // y,
    "remui": lambda x, y: y and x % y,
    "ceildivui": lambda x, y: y and -(-x // y),
    "shli": lambda x, y: x << min(y, 64),
    "shrui": lambda x, y: x >> min(y, 64),
}


def _compare_floats(predicate: str, x: float, y: float) -> bool:
    if x != x or y != y:
        return predicate[0] == "u"
    return predicate[1:] == "all" or (predicate[1:] != "no" and _ORDERS[predicate[1:]](x, y))


def _computation(op: Operation, result: np.dtype[Any]) -> Callable[..., Any]:
    name = op.name.partition(".")[2]
    if name == "constant":
        return lambda: op.decoded["value"]
    source = scalar_dtype(op.operands[0].type)

    def unsigned(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *values: function(*(value % (1 << _width(source)) for value in values))

    match name:
        case "cmpi":
            predicate = _INTEGER_PREDICATES.split()[op.decoded["predicate"]]
            order = _ORDERS[predicate[-2:]]
            return unsigned(order) if predicate[0] == "u" else order
        case "cmpf":
            predicate = _FLOAT_PREDICATES.split()[op.decoded["predicate"]]
            return functools.partial(_compare_floats, predicate)
        case "fptosi" | "fptoui":
            limited = np.dtype(f"{'u' * (name == 'fptoui')}int{max(8, _width(result))}")
            return lambda x: convert(np.array(x), limited)
        case "bitcast":
            return lambda x: np.array(x, source).view(result)
        case _ if name in _UNSIGNED:
            return unsigned(_UNSIGNED[name])
        case _ if name in _SIGNED:
            return _SIGNED[name]
    raise NotInterpretableError(f"the interpreter does not know '{op.name}'")


def scalar_function(op: Operation) -> Callable[..., Any]:
    result = scalar_dtype(op.results[0].type)
    compute, normalize = _computation(op, result), normalizer(result)
    return lambda *operands: normalize(compute(*operands))
