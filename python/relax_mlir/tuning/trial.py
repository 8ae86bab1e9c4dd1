"""Running one candidate: its results, and the time of each kernel."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import Error
from ..runtime import Executable

#: A schedule regroups sums, so results differ by this share of their range, in units of `eps`.
_TOLERANCE = 1000
_LEAST_SECONDS, _FEWEST_CALLS = 0.03, 3


def _arrays_in(result: Any) -> Iterator[Any]:
    if isinstance(result, tuple):
        for item in result:
            yield from _arrays_in(item)
    elif result is not None:
        yield np.asarray(result)


class Workload:
    """One call. Each run gets its own copy of the buffers that it may write."""

    def __init__(self, inputs: Sequence[Any] | Mapping[str, Any], function: str | None) -> None:
        if not isinstance(inputs, list | tuple | Mapping):
            raise Error(
                f"inputs must be a list or a dict of arguments, not {type(inputs).__name__}"
            )
        self._inputs, self._function = inputs, function

    def _prepare(self, executable: Executable) -> tuple[Any, list[Any], list[Any]]:
        function = executable._chosen(self._function)
        given = self._inputs
        arguments = list(
            function._arrange((), dict(given))
            if isinstance(given, Mapping)
            else function._arrange(tuple(given), {})
        )
        written = []
        for index, parameter in enumerate(function.parameters):
            if parameter.access != "read":
                arguments[index] = np.from_dlpack(arguments[index]).copy()
                written.append(arguments[index])
        return function, arguments, written

    def results(self, executable: Executable) -> list[Any]:
        function, arguments, written = self._prepare(executable)
        executable.seed(0)
        return [*_arrays_in(function(*arguments)), *written]

    def race(self, *executables: Executable) -> list[dict[str, float]]:
        """For each, the least seconds of its kernels, and under "" of the call. They take turns."""
        prepared = [self._prepare(executable) for executable in executables]
        times: list[dict[str, float]] = [{} for _ in executables]
        end, calls = time.monotonic() + _LEAST_SECONDS, 0
        while calls < _FEWEST_CALLS or time.monotonic() < end:
            calls += 1
            for (function, arguments, _), least in zip(prepared, times, strict=True):
                start = time.perf_counter()
                profile = function.profile(*arguments)
                found = {"": time.perf_counter() - start}
                found |= {entry.kernel: entry.seconds for entry in profile.by_kernel()}
                # A kernel that is called from outside is no call in the program.
                found.setdefault(function.name, found[""])
                least.update({k: min(t, least.get(k, t)) for k, t in found.items()})
        return times


def agree(results: list[Any], expected: list[Any]) -> bool:
    def is_close(x: Any, y: Any) -> bool:
        if x.shape != y.shape or y.dtype.kind in "biu":
            return bool(np.array_equal(x, y))
        share = 0.02 if y.itemsize == 2 else _TOLERANCE * np.finfo(y.dtype).eps
        x, y = x.astype(np.float64), y.astype(np.float64)
        limit = share * np.abs(y).max(initial=0, where=np.isfinite(y))
        return bool(np.allclose(x, y, 0, limit, equal_nan=True))

    return all(is_close(*pair) for pair in zip(results, expected, strict=True))
