"""What the kit holds. This needs only NumPy and the runtime."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relax_mlir.runtime import Executable
from relax_mlir.runtime.artifact import Artifact


@dataclass(frozen=True)
class Seeded:
    """An array that is uniform between two bounds, and is made where it is needed."""

    seed: int
    dtype: str
    shape: tuple[int, ...]
    low: float
    high: float

    def array(self) -> NDArray[Any]:
        # NumPy keeps the raw stream the same in every version, but not its distributions.
        size = math.prod(self.shape)
        bits = np.random.PCG64(self.seed).random_raw(size // 4 + 1).view("<u2")[:size]
        values = bits * np.float32((self.high - self.low) / 2**16) + np.float32(self.low)
        return values.astype(self.dtype).reshape(self.shape)


def made(value: Any) -> Any:
    return value.array() if isinstance(value, Seeded) else value


@dataclass(frozen=True)
class Sample:
    """Some elements of a large result, from all over it."""

    shape: tuple[int, ...]
    values: NDArray[np.float64]

    @staticmethod
    def of(array: NDArray[Any]) -> Sample:
        places = np.random.PCG64(0).random_raw(4096) % np.uint64(array.size)
        return Sample(array.shape, array.reshape(-1)[places].astype(np.float64))

    def error_of(self, array: NDArray[Any]) -> float:
        """Relative to the norm of the values."""
        if array.shape != self.shape or not np.isfinite(array).all():
            return math.inf
        difference = Sample.of(array).values - self.values
        return float(np.linalg.norm(difference) / np.linalg.norm(self.values))


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple[Any, ...]
    #: Arrays, numbers and tuples of them, or a `Sample`.
    result: Any
    #: Relative, and absolute.
    tolerance: tuple[float, float] = (0, 0)
    #: The arguments as it leaves them, if it may write any.
    afterwards: tuple[Any, ...] | None = None
    label: str = ""


@dataclass(frozen=True)
class Case:
    name: str
    #: Without the weights that are seeded.
    artifact: Artifact
    calls: list[Call]
    seeded: dict[str, Seeded] = field(default_factory=dict)

    @staticmethod
    def of(name: str, executable: Executable, calls: list[Call], seeded: dict[str, Seeded]) -> Case:
        weights = executable._artifact.weights
        kept = {key: np.array(data) for key, data in weights.items() if key not in seeded}
        used = {key: each for key, each in seeded.items() if key in weights}
        return Case(name, replace(executable._artifact, weights=kept), calls, used)

    def load(self) -> Executable:
        weights = {
            key: each.array().reshape(-1).view(np.uint8) for key, each in self.seeded.items()
        }
        return Executable(replace(self.artifact, weights=self.artifact.weights | weights), None)


def find_difference(actual: Any, expected: Any, tolerance: tuple[float, float]) -> str | None:
    if isinstance(expected, tuple | list):
        pairs = zip(actual, expected, strict=True)
        return next(filter(None, (find_difference(a, b, tolerance) for a, b in pairs)), None)
    if isinstance(expected, Sample):
        error = expected.error_of(actual)
        return None if error <= tolerance[0] else f"a relative error of {error:.2g}"
    ours, theirs = np.asarray(actual), np.asarray(expected)
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return f"{ours.dtype}{list(ours.shape)} instead of {theirs.dtype}{list(theirs.shape)}"
    if theirs.dtype.kind == "f":
        wrong = ~np.isclose(ours.astype(float), theirs.astype(float), *tolerance, equal_nan=True)
    else:
        wrong = np.asarray(ours != theirs)
    if not wrong.any():
        return None
    at = tuple(np.argwhere(wrong)[0].tolist()) if wrong.ndim else ()
    return f"{wrong.sum()} of {wrong.size} differ: {ours[at]} at {list(at)} should be {theirs[at]}"
