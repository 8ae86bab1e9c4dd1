"""Finding the pass that changes a result."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import Error
from ..ir.module import IRModule
from ..transform import Pass, PassContext, PassInfo, Sequential
from .checking import Baseline, PassLike, as_callable


@dataclass(frozen=True)
class Culprit:
    name: str
    #: How many passes ran before it.
    index: int
    difference: str
    before: IRModule = field(repr=False)
    after: IRModule = field(repr=False)

    def __str__(self) -> str:
        return f"pass {self.index}, '{self.name}': {self.difference}"


class _FoundError(Exception):
    pass


class _Watcher:
    def __init__(self, baseline: Baseline) -> None:
        self._baseline, self._index, self._before = baseline, 0, baseline.mod

    def run_before_pass(self, mod: IRModule, info: PassInfo) -> None:
        self._before = mod

    def run_after_pass(self, mod: IRModule, info: PassInfo) -> None:
        if info.is_pipeline:
            return
        with PassContext():
            difference = self._baseline.find_difference(mod)
        if difference:
            raise _FoundError(Culprit(info.name, self._index, difference, self._before, mod))
        self._index += 1


def _as_pass(step: PassLike) -> Pass:
    if isinstance(step, Pass):
        return step
    run, name = as_callable(step), getattr(step, "__name__", str(step))
    return Pass(name, lambda mod, _: run(mod), _is_pipeline=isinstance(step, str))


def bisect(
    mod: IRModule,
    passes: PassLike | Iterable[PassLike] = "relax-compile",
    inputs: Sequence[Any] | None = None,
    *,
    function: str = "main",
    tolerance: float = 1e-4,
) -> Culprit | None:
    """The first pass after which `mod` gives other results or effects, or None.

    Sequences and pipelines are looked into. The module is compiled to plain loops after each pass,
    since a later pass may hide what an earlier one did.
    """
    if not isinstance(passes, str | Iterable) and not callable(passes):
        raise Error(f"expected passes, not {type(passes).__name__}")
    steps = [passes] if isinstance(passes, str) or callable(passes) else passes
    outer = PassContext.current()
    with PassContext():
        watcher = _Watcher(Baseline(mod, inputs, function, tolerance, interpreted=False))
    settings = outer.opt_level, outer.required_pass, outer.disabled_pass, [watcher], outer.config
    try:
        with PassContext(*settings):
            Sequential(map(_as_pass, steps))(mod)
    except _FoundError as found:
        culprit: Culprit = found.args[0]
        return culprit
    return None
