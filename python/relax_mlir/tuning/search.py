"""The two searches: over the hints of a module's kernels, and over a user's own decisions."""

import contextlib
import functools
import hashlib
import io
import numbers
import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..compiler import compile
from ..errors import Error
from ..ir import IRModule
from ..ir.function import PrimFunc
from ..ir.module import as_module
from ..runtime import Executable
from ..runtime.processor import describe_host, thread_count
from ..target import TargetLike
from ..tir import Schedule
from .database import Database
from .hints import Hint, Loop, neighbours
from .trial import Workload, agree

_ATTRIBUTE = "tir.schedules"
#: A candidate must win by this much, twice, since timing is noisy.
_MARGIN = 0.97
#: Kernels that take less of the time are left alone.
_LEAST_SHARE = 0.02
#: A space in which so many draws in a row were tried before is used up.
_MOST_REPEATS = 200


class TuningProgress(NamedTuple):
    seconds: float
    trials: int
    #: Of those, how many failed or gave other results.
    rejected: int
    #: Of the best so far, against the start.
    speedup: float


class _Search:
    """Compiles candidates until the time is up, and checks each against the module as it came."""

    def __init__(
        self,
        mod: IRModule,
        workload: Workload,
        compiler: Callable[[IRModule], Executable],
        seconds: float,
        progress: Callable[[TuningProgress], object] | None,
    ) -> None:
        self._start, self._seconds, self._progress = time.monotonic(), seconds, progress
        self.workload, self.compile = workload, compiler
        self.reference = compiler(mod)
        self._expected = workload.results(self.reference)
        self._trials, self._rejected, self.speedup = 0, 0, 1.0

    def goes_on(self) -> bool:
        spent = time.monotonic() - self._start
        if self._progress:
            self._progress(TuningProgress(spent, self._trials, self._rejected, self.speedup))
        # One more trial must fit.
        return spent + spent / (self._trials + 1) < self._seconds

    def attempt(self, make: Callable[[], IRModule]) -> Executable | None:
        self._trials += 1
        try:
            # The compiler remarks on each hint that it drops.
            with contextlib.redirect_stderr(io.StringIO()):
                candidate = self.compile(make())
            if agree(self.workload.results(candidate), self._expected):
                return candidate
        except Error:
            pass
        self._rejected += 1
        return None

    def wins(self, candidate: Executable, best: Executable, names: list[str]) -> dict[str, float]:
        """Those kernels that are faster in the candidate, each with its share of the time saved."""
        saved = {}
        for _ in range(2):
            new, old = self.workload.race(candidate, best)
            names = [name for name in names if new[name] < _MARGIN * old[name]]
            if not (saved := {name: (old[name] - new[name]) / old[""] for name in names}):
                break
        self.speedup /= max(1 - sum(saved.values()), 1e-6)
        return saved


@dataclass
class _Kernel:
    name: str
    key: str
    loops: list[Loop]
    best: list[Hint]
    tried: list[list[Hint]] = field(default_factory=list)

    def next_candidate(self) -> list[Hint] | None:
        fresh = (x for x in neighbours(self.loops, self.best) if x not in (self.best, *self.tried))
        if found := next(fresh, None):
            self.tried.append(found)
        return found


def _search_hints(search: _Search, mod: IRModule, database: Database, bare: bool) -> IRModule:
    """Each trial changes all the slow kernels at once, since the profile tells them apart."""
    hints = dict(mod.get_attr(_ATTRIBUTE) or {})
    kernels = []
    for name, facts in search.reference.explain()._tunable.items():
        key, loops = facts["key"], list(map(Loop.read, facts["loops"]))
        if key in database.winners:
            hints[key] = database.winners[key]
        elif bare:
            hints[key] = [loop.bare() for loop in loops]
        kernels.append(_Kernel(name, key, loops, hints.get(key, [loop.default for loop in loops])))

    def hinted(changes: Mapping[str, list[Hint]]) -> IRModule:
        return mod.with_attr(_ATTRIBUTE, hints | dict(changes))

    best = search.attempt(lambda: hinted({})) if hints else search.reference
    if not best:
        raise Error("the hints in the tuning database change the results, or are damaged")
    [times] = search.workload.race(best)
    total = sum(times.get(kernel.name, 0) for kernel in kernels)
    slow = [kernel for kernel in kernels if times.get(kernel.name, 0) > _LEAST_SHARE * total]
    while search.goes_on():
        changes = {k.key: hint for k in slow if (hint := k.next_candidate())}
        if not changes:
            break
        if not (candidate := search.attempt(functools.partial(hinted, changes))):
            continue
        winners = search.wins(candidate, best, [k.name for k in slow if k.key in changes])
        for kernel in (kernel for kernel in slow if kernel.name in winners):
            kernel.tried.append(kernel.best)
            kernel.best = hints[kernel.key] = changes[kernel.key]
            database.keep(kernel.key, kernel.best)
        if winners:
            best = candidate if len(winners) == len(changes) else search.compile(hinted({}))
    return hinted({})


def _search_decisions(
    search: _Search,
    mod: IRModule,
    database: Database,
    space: Callable[[Schedule], object],
    key: str,
) -> IRModule:
    """Draws afresh, or draws one of the best schedule's decisions again."""
    draws = random.Random(0)

    def scheduled(decisions: Sequence[Any]) -> Schedule:
        schedule = Schedule(mod, seed=draws.getrandbits(32))
        schedule._replay(decisions)
        space(schedule)
        return schedule

    best: tuple[Schedule, Executable] | None = None
    tried, repeats, failure = list[list[Any]](), 0, "its results differ from the module's"
    decisions: list[Any] = database.winners.get(key, [])
    while repeats < _MOST_REPEATS and (search.goes_on() or not tried):
        try:
            schedule = scheduled(decisions)
        except Error as error:
            schedule, failure = None, str(error)
        repeats = repeats + 1 if not schedule or schedule._decisions in tried else 0
        if schedule and not repeats:
            tried.append(schedule._decisions)
            candidate = search.attempt(functools.partial(getattr, schedule, "mod"))
            if candidate and (not best or search.wins(candidate, best[1], [""])):
                best = schedule, candidate
                database.keep(key, schedule._decisions)
        decisions = list(best[0]._decisions) if best and draws.random() < 0.75 else []
        if decisions:
            decisions[draws.randrange(len(decisions))] = None
    if not best:
        raise Error(f"no schedule of the space could be used: {failure}")
    return best[0].mod


def tune(
    mod: IRModule | PrimFunc,
    inputs: Sequence[Any] | Mapping[str, Any],
    seconds: float = 60,
    database: object = None,
    *,
    target: TargetLike | None = None,
    threads: int | None = None,
    precision: str = "f32",
    function: str | None = None,
    space: Callable[[Schedule], object] | None = None,
    from_scratch: bool = False,
    progress: Callable[[TuningProgress], object] | None = None,
    allow_external_code: bool = False,
) -> IRModule:
    """The module with the fastest hints that were found for a call on `inputs`.

    They count when it is compiled with the same `target`, `threads` and `precision`. Winners are
    written to the file `database` as they are found, and a later search starts from them.

    With `space`, a function that schedules a `tir.Schedule`, the search is over what that samples.
    `from_scratch` withholds the default schedule. `progress` is called before each trial.
    """
    mod = IRModule({"main": mod}) if isinstance(mod, PrimFunc) else as_module(mod)
    if not isinstance(seconds, numbers.Real) or not seconds >= 0:
        raise Error(f"seconds must be a number that is not negative, not {seconds!r}")
    for name, given in {"space": space, "progress": progress}.items():
        if given is not None and not callable(given):
            raise Error(f"{name} must be a function, not {type(given).__name__}")
    winners = Database(database)
    compiler = functools.partial(
        compile,
        target=target,
        threads=threads,
        precision=precision,
        allow_external_code=allow_external_code,
    )
    # With the attribute, the compiler reports what may be varied.
    asking = mod if space else mod.with_attr(_ATTRIBUTE, mod.get_attr(_ATTRIBUTE) or {})
    search = _Search(asking, Workload(inputs, function), compiler, seconds, progress)
    if not space:
        return _search_hints(search, mod, winners, from_scratch)
    name = getattr(space, "__qualname__", type(space).__name__)
    facts = repr((mod.text(), describe_host(), str(target), precision, function))
    digest = hashlib.sha256(facts.encode()).hexdigest()[:16]
    return _search_decisions(
        search, mod, winners, space, f"{name}/{thread_count(threads)}/{digest}"
    )
