"""Timing whole calls."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..errors import Error


@dataclass(frozen=True, repr=False)
class Timing:
    """Seconds for a call, once for each repetition."""

    results: tuple[float, ...]

    mean = property(lambda self: statistics.fmean(self.results))
    median = property(lambda self: statistics.median(self.results))
    std = property(lambda self: statistics.pstdev(self.results))
    min = property(lambda self: min(self.results))
    max = property(lambda self: max(self.results))

    def __repr__(self) -> str:
        keys = ("mean", "median", "min", "max", "std")
        return ", ".join(f"{key} {getattr(self, key) * 1e3:.4f} ms" for key in keys)


def time_evaluator(
    function: Callable[..., Any], number: int, repeat: int, min_repeat_ms: float
) -> Callable[..., Timing]:
    if not all(isinstance(count, int) and count > 0 for count in (number, repeat)):
        raise Error(f"number and repeat must be positive integers, not {number!r} and {repeat!r}")

    def measure(*args: Any) -> Timing:
        function(*args)
        count, results = number, list[float]()
        while len(results) < repeat:
            start = time.perf_counter()
            for _ in range(count):
                function(*args)
            if (seconds := time.perf_counter() - start) * 1e3 < min_repeat_ms:
                count *= 2
            else:
                results.append(seconds / count)
        return Timing(tuple(results))

    return measure
