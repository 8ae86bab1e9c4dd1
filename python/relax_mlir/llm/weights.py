"""Weights as they lie in their files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import Error
from .config import Config

#: The dtype of each format of plain floats.
FLOAT_FORMATS = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}
#: The elements and the bytes of one block of each other format.
BLOCK_FORMATS = {
    "Q8_0": (32, 34),
    "Q4_0": (32, 18),
    "Q4_1": (32, 20),
    "Q5_0": (32, 22),
    "Q5_1": (32, 24),
    "Q4_K": (256, 144),
    "Q5_K": (256, 176),
    "Q6_K": (256, 210),
}


@dataclass(frozen=True, eq=False)
class Stored:
    format: str
    #: Read-only: the floats themselves, or for blocks the bytes of each row.
    data: NDArray[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        """In elements."""
        elements, size = BLOCK_FORMATS.get(self.format, (1, 1))
        return *self.data.shape[:-1], self.data.shape[-1] // size * elements

    def rows(self, start: int, stop: int) -> Stored:
        return Stored(self.format, self.data[start:stop])


#: What `Config.shapes` lists. Norms and biases are F32, and a norm multiplies by just its weight.
type Weights = Mapping[str, Stored]


def unsupported_format(name: str, format_: str, where: object) -> Error:
    known = ", ".join([*FLOAT_FORMATS, *BLOCK_FORMATS])
    return Error(f"'{name}' in '{where}' has the type {format_}; the supported ones are {known}")


def checked(stored: Stored | None, name: str, shape: tuple[int, ...], where: object) -> Stored:
    if stored is None:
        raise Error(f"'{where}' lacks the tensor '{name}'")
    if stored.shape != shape:
        raise Error(
            f"'{name}' in '{where}' has the shape {list(stored.shape)}, "
            f"but the model's sizes give {list(shape)}"
        )
    if len(shape) > 1 or stored.format == "F32":
        return stored
    if stored.format not in FLOAT_FORMATS:
        raise Error(f"'{name}' in '{where}' has the type {stored.format}, which is for matrices")
    return Stored("F32", stored.data.astype(np.float32))


def gathered(
    config: Config, tensors: Mapping[str, Stored], names: Mapping[str, str], where: object
) -> dict[str, Stored]:
    """The model's weights. `names` has the file's name for each, which neighbours may share.

    A tensor that is left over would change the model's meaning, so it is an error.
    """
    parts: dict[str, list[tuple[str, tuple[int, ...]]]] = {}
    for name, shape in config.shapes().items():
        parts.setdefault(names[name], []).append((name, shape))
    weights = {}
    for source, listed in parts.items():
        whole = sum(shape[0] for _, shape in listed), *listed[0][1][1:]
        stored, start = checked(tensors.get(source), source, whole, where), 0
        for name, shape in listed:
            weights[name] = stored.rows(start, start := start + shape[0])
    if unused := sorted(tensors.keys() - parts.keys()):
        raise Error(f"'{where}' has the tensor '{unused[0]}', which {config.architecture} does not")
    return weights
