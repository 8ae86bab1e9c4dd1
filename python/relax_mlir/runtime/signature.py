"""The types in a compiled library's interface."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class ValueType:
    kind: Literal["tensor", "buffer", "shape", "scalar", "tuple", "object"]
    dtype: str | None = None
    shape: tuple[int | str, ...] | None = None
    """Sizes as numbers or expressions; None if the rank is unknown."""
    items: tuple[ValueType, ...] = ()

    @staticmethod
    def from_json(description: dict[str, Any]) -> ValueType:
        shape = description.get("shape")
        return ValueType(
            description["kind"],
            description.get("dtype"),
            None if shape is None else tuple(shape),
            tuple(map(ValueType.from_json, description.get("items", ()))),
        )


@dataclass(frozen=True, kw_only=True)
class Parameter(ValueType):
    name: str
    access: Literal["read", "out", "inout"]


def parameter_from_json(description: dict[str, Any]) -> Parameter:
    fields = vars(ValueType.from_json(description["type"]))
    return Parameter(**fields, name=description["name"], access=description["access"])
