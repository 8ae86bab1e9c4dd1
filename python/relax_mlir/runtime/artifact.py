"""A compiled model, as data."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .library import Library, ModelLibrary

#: Of weights, so that no vector straddles two cache lines.
ALIGNMENT = 64

Bytes: TypeAlias = NDArray[np.uint8]


class Level(NamedTuple):
    """The code for one CPU."""

    cpu: str
    features: list[str]
    #: What `relax-lower-to-llvm` says of the entry points, weights and foreign calls.
    interface: dict[str, Any]
    #: Ends each symbol that `interface` names.
    suffix: str


class Stored(NamedTuple):
    """The result of a load-time function, such as a packed weight."""

    dtype: int
    shape: list[int]
    data: Bytes


class Shared(NamedTuple):
    """An external shared library, with the symbol in it for some of the model's pointers."""

    library: Library
    symbols: dict[str, str]


def aligned(data: Bytes) -> Bytes:
    if not data.ctypes.data % ALIGNMENT:
        return data
    memory = np.empty(data.size + ALIGNMENT, np.uint8)
    copy = memory[-memory.ctypes.data % ALIGNMENT :][: data.size]
    copy[:] = data
    return copy


@dataclass(frozen=True)
class Artifact:
    library: ModelLibrary
    #: A digest of the code and the weights, which the library holds too.
    identity: bytes
    #: The text of relax_model.h.
    header: str
    #: The most demanding first.
    levels: list[Level]
    weights: dict[str, Bytes]
    shared: list[Shared]
    #: Empty, or what the only level computes at load time; `weights` then lacks its sources.
    stored: list[Stored] = field(default_factory=list)

    @functools.cached_property
    def level(self) -> Level | None:
        """The best for this CPU."""
        return next((each for each in self.levels if not self.library.lacking(each.features)), None)

    @property
    def lacking(self) -> str:
        """What this CPU would need to run any level."""
        return self.library.lacking(self.levels[-1].features)

    @property
    def interface(self) -> dict[str, Any]:
        return (self.level or self.levels[0]).interface

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "level"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored = [each._replace(data=aligned(each.data)) for each in state["stored"]]
        vars(self).update(state, stored=stored)
