"""The parameters of a module's exported methods. A string in a shape names a symbolic size."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..ir.arguments import DTypeLike

__all__ = ["Int", "ModuleSpec", "Object", "Tensor"]


@dataclass(frozen=True)
class Tensor:
    shape: Iterable[int | str]
    dtype: DTypeLike = "float32"


@dataclass(frozen=True)
class Int:
    """A size, which is the symbol of the parameter's name. `int` says the same."""


@dataclass(frozen=True)
class Object:
    """An `R.Object`. The method gets `object_type(_expr=variable, _name=name)`."""

    object_type: Any


class ModuleSpec:
    @staticmethod
    def from_raw(spec: Mapping[str, Any], module: object) -> Mapping[str, Any]:
        """A dict is a spec already."""
        return spec
