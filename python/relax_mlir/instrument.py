"""Objects that watch passes run: `PassContext(instruments=[...])`.

An instrument has any of `enter_pass_ctx()`, `exit_pass_ctx()`, `should_run(mod, info)`,
`run_before_pass(mod, info)` and `run_after_pass(mod, info)`.
"""

import sys
import time
from typing import NamedTuple, TextIO

from .ir.module import IRModule
from .transform import PassInfo

__all__ = ["PassTime", "PassTimingInstrument", "PrintAfterAll", "PrintBeforeAll", "pass_instrument"]


def pass_instrument[T](cls: T) -> T:
    """Marks a class as an instrument, as TVM's users do. Its methods are all that it needs."""
    return cls


class PassTime(NamedTuple):
    name: str
    #: How many sequences the pass ran inside.
    depth: int
    seconds: float


class PassTimingInstrument:
    """Times each pass."""

    def __init__(self) -> None:
        #: In the order in which the passes started. One that failed has NaN seconds.
        self.times: list[PassTime] = []
        self._running: list[tuple[int, float]] = []

    def run_before_pass(self, mod: IRModule, info: PassInfo) -> None:
        self.times.append(PassTime(info.name, len(self._running), float("nan")))
        self._running.append((len(self.times) - 1, time.perf_counter()))

    def run_after_pass(self, mod: IRModule, info: PassInfo) -> None:
        while self.times[self._running[-1][0]].name != info.name:
            self._running.pop()
        index, start = self._running.pop()
        self.times[index] = self.times[index]._replace(seconds=time.perf_counter() - start)

    def render(self) -> str:
        return "\n".join(f"{t.seconds * 1e3:9.2f} ms  {'  ' * t.depth}{t.name}" for t in self.times)


class _Printer:
    def __init__(self, file: TextIO | None = None) -> None:
        self._file = file

    def _print(self, when: str, mod: IRModule, info: PassInfo) -> None:
        if not info.is_pipeline:
            print(f"// {when} {info.name}\n{mod}", file=self._file or sys.stdout)


class PrintBeforeAll(_Printer):
    """Prints the module that each pass is given."""

    def run_before_pass(self, mod: IRModule, info: PassInfo) -> None:
        self._print("Before", mod, info)


class PrintAfterAll(_Printer):
    """Prints the module that each pass makes."""

    def run_after_pass(self, mod: IRModule, info: PassInfo) -> None:
        self._print("After", mod, info)
