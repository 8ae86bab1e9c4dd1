"""Checks of the plain Python values that users pass in, before they reach native code."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import ml_dtypes  # noqa: F401 (importing it teaches NumPy the name "bfloat16")
import numpy as np

from .origin import located_error

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
#: The deepest nesting of regions, and of attribute values.
MAX_NESTING = 64

FLOATS = ("float16", "bfloat16", "float32", "float64")
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
DTYPES = ("bool", *INTEGERS, *FLOATS)

#: A name such as "float32", or what NumPy accepts in its place.
type DTypeLike = str | np.dtype[Any] | type


def kind_of(value: object) -> str:
    return type(value).__name__


def as_dtype(dtype: object) -> str:
    name = dtype
    if isinstance(dtype, np.dtype | type):
        name = np.dtype(dtype).name
    if not isinstance(name, str) or name not in DTYPES:
        raise located_error(f"unsupported dtype {name!r}; the dtypes are {', '.join(DTYPES)}")
    return name


def as_text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise located_error(f"{what} must be a string, not {kind_of(value)}")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise located_error(f"{what} is not valid Unicode: {value!r}") from None
    return value


def as_name(value: object, what: str) -> str:
    if not (name := as_text(value, what)):
        raise located_error(f"{what} must not be empty")
    return name


def _plain(value: Any) -> Any:
    """The number in a constant such as `T.int64(2)` or `R.prim_value(2)`."""
    value = value.value if kind_of(value) == "PrimValue" else value
    if kind_of(value) != "PrimExpr" or value.op != "const":
        return value
    return bool(value.value) if value.dtype == "bool" else value.value


def as_int(value: object, what: str) -> int:
    value = _plain(value)
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise located_error(f"{what} must be an integer, not {kind_of(value)}")
    if not INT64_MIN <= int(value) <= INT64_MAX:
        raise located_error(f"{what} does not fit in 64 bits")
    return int(value)


def as_float(value: object, what: str) -> float:
    value = _plain(value)
    if not isinstance(value, int | float | np.integer | np.floating):
        raise located_error(f"{what} must be a number, not {kind_of(value)}")
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def as_list(values: object, what: str) -> list[Any]:
    if isinstance(values, np.ndarray):
        values = values.tolist()
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise located_error(f"{what} must be a list, not {kind_of(values)}")
    return list(values)


def as_ints(values: object, what: str) -> tuple[int, ...]:
    """One integer, or several."""
    items = [values] if isinstance(_plain(values), int | np.integer) else as_list(values, what)
    return tuple(as_int(item, what) for item in items)


def as_mapping(value: object, what: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise located_error(f"{what} must be a dict, not {kind_of(value)}")
    return value


def as_instance[T](value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise located_error(f"{what} must be of type {kind.__name__}, not {kind_of(value)}")
    return value


def as_attribute(value: object, what: str, depth: int = 0) -> Any:
    """A copy of a number or string, or of lists and dicts of them."""
    if depth > MAX_NESTING:
        raise located_error(f"{what} is nested deeper than the limit of {MAX_NESTING}")
    value = _plain(value)
    match value:
        case bool() | np.bool_():
            return bool(value)
        case int() | np.integer():
            return as_int(value, what)
        case float() | np.floating():
            return float(value)
        case str():
            return as_text(value, what)
        case list() | tuple():
            return [as_attribute(item, what, depth + 1) for item in value]
        case Mapping():
            return {
                as_name(key, f"a key of {what}"): as_attribute(item, what, depth + 1)
                for key, item in value.items()
            }
    raise located_error(f"{what} must be a number, string, list or dict, not {kind_of(value)}")


def unique_names(hints: list[str]) -> list[str]:
    """Names for parameters. A hint that is empty, or was used before, gets a number."""
    taken, names = set(hints), dict[str, None]()
    for position, hint in enumerate(hints):
        name = hint
        while not name or name in names or (name != hint and name in taken):
            name = f"{name or 'arg'}_{position}"
        names[name] = None
    return list(names)
