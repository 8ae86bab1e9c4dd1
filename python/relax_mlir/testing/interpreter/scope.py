"""The values and symbols of one running function."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from _relax_mlir import native

from ...errors import Error
from ...ir.view import Value


class NotInterpretableError(Error):
    """The module is below TIR, or calls external code that has no model in Python."""


def _symbols_in(expr: native.Attribute) -> set[str]:
    kind, _, name, operands = expr.describe_expr()
    return {name} if kind == "symbol" else set().union(*map(_symbols_in, operands))


def _evaluate(expr: native.Attribute, sizes: dict[str, int]) -> int:
    kind, constant, name, operands = expr.describe_expr()
    values = [_evaluate(operand, sizes) for operand in operands]
    match kind:
        case "const":
            return constant
        case "symbol":
            return sizes[name]
        case "add":
            return constant + sum(values)
        case "mul":
            return constant * math.prod(values)
        case "floordiv":
            return values[0] // values[1] if values[1] else 0
        case "min":
            return min(values)
        case "max":
            return max(values)
        case "broadcast":
            return max(values) if min(values) > 0 else 0
    raise Error("a size is not known")


def _equations(type_: native.Type, value: Any) -> Iterator[tuple[native.Attribute, int]]:
    kind, dims, *rest = *type_.describe(), None
    if kind == "tensor" and not isinstance(value, np.ndarray | np.generic):
        raise Error(f"expected an array, got {type(value).__name__}")
    if kind == "tuple":
        for item_type, item in zip(dims, value, strict=True):
            yield from _equations(item_type, item)
        return
    if kind in ("tensor", "buffer") and rest[0] not in ("", value.dtype.name):
        raise Error(f"expected dtype {rest[0]}, got {value.dtype}")
    if kind in ("scalar", "func") or dims is None:
        return
    sizes = (value,) if kind == "dim" else value if kind == "shape" else value.shape
    if len(sizes) != len(dims):
        raise Error(f"expected rank {len(dims)}, got {len(sizes)}")
    for dim, size in zip(dims, sizes, strict=True):
        if dim.describe_expr()[0] != "unknown":
            yield dim, int(size)


class Scope:
    def __init__(self) -> None:
        self.values: dict[Value, Any] = {}
        self.sizes: dict[str, int] = {}

    def size(self, expr: native.Attribute) -> int:
        return _evaluate(expr, self.sizes)

    def shape(self, type_: native.Type) -> tuple[int, ...]:
        return tuple(map(self.size, type_.describe()[1]))

    def bind(self, names: Iterable[Value], values: Iterable[Any]) -> None:
        self.values.update(zip(names, values, strict=True))

    def match(self, types: Sequence[native.Type], values: Sequence[Any]) -> None:
        """Gives the unbound symbols of `types` their values, and checks every size."""
        pairs = zip(types, values, strict=True)
        self.solve([equation for pair in pairs for equation in _equations(*pair)])

    def solve(self, equations: list[tuple[native.Attribute, int]]) -> None:
        open_ = [(dim, size, _symbols_in(dim)) for dim, size in equations]
        while open_ := [(d, s, unknown) for d, s, u in open_ if (unknown := u - self.sizes.keys())]:
            for dim, size, unknown in open_:
                name = min(unknown)
                if len(unknown) > 1:
                    continue
                start, step = (_evaluate(dim, {**self.sizes, name: value}) for value in (0, 1))
                if step != start and _evaluate(dim, {**self.sizes, name: 64}) == start + 64 * (
                    step - start
                ):
                    self.sizes[name] = max(0, (size - start) // (step - start))
                    break
            else:
                # Only a factor of zero hides it, so any value fits.
                self.sizes[min(open_[0][2])] = 0
        for dim, size in equations:
            if self.size(dim) != size:
                raise Error(f"expected the size {self.size(dim)} for {dim.text()}, got {size}")


def dtype_of(type_: native.Type) -> np.dtype[Any]:
    kind, *rest = type_.describe()
    return np.dtype("int64" if kind == "dim" else rest[0] if kind == "scalar" else rest[1])


def allocate(shape: Sequence[int], dtype: np.dtype[Any], zeroed: bool) -> Any:
    """Unspecified contents are all ones, which is NaN, so that using them shows."""
    if min(shape, default=0) < 0:
        raise Error(f"cannot allocate the shape {list(shape)}")
    array = np.zeros(shape, dtype)
    if not zeroed:
        array.reshape(-1).view(np.uint8)[:] = 1 if dtype.kind == "b" else 255
    return array


def view(source: Any, offset: int, shape: Sequence[int]) -> Any:
    if offset < 0 or min(shape, default=0) < 0 or offset + math.prod(shape) > source.size:
        raise Error("a view reaches past its source")
    return source.reshape(-1)[offset : offset + math.prod(shape)].reshape(shape)
