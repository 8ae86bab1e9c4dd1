"""What a call gives and does, and whether two calls agree."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import Error
from ..ir.function import BaseFunc
from ..ir.prim_expr import Var, variables_in
from ..ir.sizes import evaluate
from ..ir.struct_info import (
    BufferStructInfo,
    PrimStructInfo,
    ShapeStructInfo,
    StructInfo,
    TensorStructInfo,
    TupleStructInfo,
)
from ..runtime.foreign import Effect, listening


@dataclass(frozen=True)
class Outcome:
    result: Any
    #: As the call left them.
    arguments: tuple[Any, ...]
    effects: tuple[Effect, ...]
    failure: Error | None

    @property
    def is_binding(self) -> bool:
        """A failed assertion is an effect. Any other failure may go with an unused op."""
        return self.failure is None or "assertion failed" in str(self.failure)


def observe(
    function: Callable[..., Any], arguments: Sequence[Any], catching: Any = Error
) -> Outcome:
    """Calls it on copies of the arguments. Its prints are recorded instead of written."""
    effects, given = list[Effect](), copy.deepcopy(tuple(arguments))

    def record(effect: Effect) -> bool:
        effects.append(effect)
        return True

    result = failure = None
    with listening(record):
        try:
            result = function(*given)
        except catching as error:
            failure = error
    return Outcome(result, given, tuple(effects), failure)


def _value_difference(actual: Any, expected: Any, what: str, tolerance: float) -> str | None:
    if isinstance(expected, tuple | list):
        if not isinstance(actual, tuple | list) or len(actual) != len(expected):
            return f"{what} is {actual!r} instead of {expected!r}"
        pairs = enumerate(zip(actual, expected, strict=True))
        found = (_value_difference(a, b, f"{what}[{i}]", tolerance) for i, (a, b) in pairs)
        return next(filter(None, found), None)
    if expected is None or isinstance(expected, str):
        return None if actual == expected else f"{what} is {actual!r} instead of {expected!r}"
    a, b = np.asarray(actual), np.asarray(expected)
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return f"{what} is {a.dtype}{list(a.shape)} instead of {b.dtype}{list(b.shape)}"
    if "float" in b.dtype.name:
        slack = max(tolerance, {"float16": 2**-9, "bfloat16": 2**-6}.get(b.dtype.name, 0))
        agrees = np.isclose(a.astype(float), b.astype(float), slack, slack, equal_nan=True)
    else:
        agrees = a == b
    if np.all(agrees):
        return None
    index = tuple(np.argwhere(~agrees)[0].tolist()) if b.ndim else ()
    return f"{what} at {list(index)} is {a[index]} instead of {b[index]}"


def find_difference(actual: Outcome, expected: Outcome, tolerance: float) -> str | None:
    if not expected.is_binding:
        return None
    if actual.failure and not expected.failure:
        return f"the call fails: {actual.failure}"
    if expected.failure and not actual.failure:
        return f"the call no longer fails with: {expected.failure}"
    ours, theirs = ([f"{e.kind} {e.text!r}" for e in side.effects] for side in (actual, expected))
    if ours != theirs:
        return f"the effects are {ours} instead of {theirs}"
    parts = [("the effects", actual.effects, expected.effects)]
    if not expected.failure:
        parts += [("the result", actual.result, expected.result)]
        parts += [("the arguments", actual.arguments, expected.arguments)]
    found = (_value_difference(a, b, what, tolerance) for what, a, b in parts)
    return next(filter(None, found), None)


def random_inputs(function: BaseFunc, seed: int, sizes: Sequence[int] = (1, 2, 3)) -> list[Any]:
    """Arguments of small whole numbers, with one of `sizes` for each symbol."""
    generator = np.random.default_rng(seed)
    params = function.struct_info.params
    symbols = variables_in(*(s for info in params for s in info.sizes() if s is not None))
    chosen: dict[Var, int] = {symbol: int(generator.choice(sizes)) for symbol in symbols}

    def shape(info: StructInfo) -> tuple[int, ...]:
        return tuple(sizes[-1] if s is None else evaluate(s, chosen) for s in info.sizes())

    def elements(dtype: str, of: tuple[int, ...]) -> Any:
        # Integers are often indices.
        bounds = (-3, 4) if "float" in dtype else (0, 2)
        return np.asarray(generator.integers(*bounds, of)).astype(dtype)

    def make(info: StructInfo) -> Any:
        match info:
            case TensorStructInfo() | BufferStructInfo():
                return elements(info.dtype, shape(info))
            case ShapeStructInfo():
                return shape(info)
            case PrimStructInfo():
                return elements(info.dtype, ()).item() if info.value is None else shape(info)[0]
            case TupleStructInfo():
                return tuple(map(make, info.fields))
        raise Error(f"cannot make up a value of {info}")

    return list(map(make, params))
