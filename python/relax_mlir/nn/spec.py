"""The parameters of a module's exported methods. A string in a shape names a symbolic size."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..ir.arguments import DTypeLike

__all__ = ["Int", "Tensor"]


@dataclass(frozen=True)
class Tensor:
    shape: Iterable[int | str]
    dtype: DTypeLike = "float32"


@dataclass(frozen=True)
class Int:
    """A size, which is the symbol of the parameter's name. `int` says the same."""
