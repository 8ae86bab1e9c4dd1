"""Every registered pass on random modules: `python -m relax_mlir.testing.fuzzing`."""

import argparse
import faulthandler
import multiprocessing
import random
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field

from ..errors import Error
from ..ir.module import IRModule
from ..transform import registered_passes
from .checking import Baseline, BrokenPromiseError, as_callable, check_repeatable
from .generation import random_module
from .trials import NARROWINGS, PRELUDES, configured

#: They refuse a module that is at too early a stage, which is how they fire.
GUARDS = ("relax-check-lowerable",)
#: They leave our dialects, or say what keeps them from it. Upstream's tools run what they make.
EXITS = ("relax-to-linalg", "relax-lower-to-linalg")
#: The generator's numbers are not exact in what these compute with.
_ROUNDING = ("relax-to-mixed-precision",)
#: On one module, so many passes are run alone and so many in a row.
_ALONE, _IN_A_ROW = 10, 10
#: A pass that has fired less often at the end is tried on further modules, up to so many.
_LEAST_FIRINGS, _MOST_SEARCHED = 5, 500


@dataclass
class Report:
    pairs: int = 0
    #: How many modules each pass changed.
    fired: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)


def _check(
    baseline: Baseline, name: str, mod: IRModule, choose: random.Random, report: Report
) -> IRModule:
    if (pass_ := configured(name, mod, choose)) is None:
        return mod
    report.pairs += 1
    try:
        if name in EXITS:
            result = check_repeatable(pass_, mod)
        else:
            result = baseline.check(pass_, mod, rounds=name in _ROUNDING)
    except BrokenPromiseError as error:
        if name in EXITS and "cannot express" in str(error):
            return mod
        if name not in GUARDS or not isinstance(error.__cause__, Error):
            raise
        report.fired[name] += 1
        return mod
    report.fired[name] += str(result) != str(mod)
    return mod if name in EXITS + _ROUNDING else result


def _check_narrowing(name: str, mod: IRModule, report: Report) -> None:
    if trial := NARROWINGS[name](mod):
        report.pairs += 1
        result = Baseline(trial.mod, trial.inputs).check(trial.pass_, trial.mod, trial.caller)
        report.fired[name] += str(result) != str(trial.mod)


def fires(name: str, mod: IRModule, seed: int) -> bool:
    """Whether the pass changes the module. Only then is it held to its promises."""
    report, choose = Report(), random.Random(seed)
    if name in NARROWINGS:
        _check_narrowing(name, mod, report)
        return bool(report.fired[name])
    ready = mod
    for step in PRELUDES.get(name, []):
        ready = as_callable(configured(step, ready, choose) or step)(ready)
    pass_ = configured(name, ready, random.Random(seed))
    if name in GUARDS + EXITS or (pass_ and str(as_callable(pass_)(ready)) != str(ready)):
        _check(Baseline(mod), name, ready, random.Random(seed), report)
    return bool(report.fired[name])


def _trials(seed: int, names: list[str]) -> Iterator[list[str]]:
    choose = random.Random(seed)
    for i in range(_ALONE):
        name = names[(seed * _ALONE + i) % len(names)]
        yield [*PRELUDES.get(name, []), name] if choose.random() < 0.5 else [name]
    yield choose.choices(names, k=_IN_A_ROW)


def fuzz(seed: int, names: list[str] | None = None) -> Report:
    """Checks some passes alone, and a random sequence, on one module."""
    names = names or [info.name for info in registered_passes()]
    report, original, choose = Report(), random_module(seed), random.Random(seed)
    baseline = Baseline(original)
    if difference := baseline.find_difference(original):
        return Report(faults=[f"module {seed}, before any pass: {difference}"])
    for trial in _trials(seed, names):
        mod, done = original, []
        try:
            for name in trial:
                mod = _check(baseline, name, mod, choose, report)
                done.append(name)
            if trial[0] in NARROWINGS:
                _check_narrowing(trial[0], original, report)
        except BrokenPromiseError as error:
            report.faults.append(f"module {seed}, after [{','.join(done)}]: {error}")
    return report


def _fuzz_in_worker(seed: int) -> Report:
    faulthandler.dump_traceback_later(300, exit=True)
    return fuzz(seed)


def _top_up(total: Report, names: list[str], first_seed: int) -> None:
    """Some passes match only one module in twenty, which a short run may never give them."""
    for seed in range(first_seed, first_seed + _MOST_SEARCHED):
        if not (rare := [name for name in names if total.fired[name] < _LEAST_FIRINGS]):
            return
        mod = random_module(seed)
        for name in rare:
            try:
                total.fired[name] += fires(name, mod, seed)
            except BrokenPromiseError as error:
                total.faults.append(f"module {seed}: {error}")
                print(total.faults[-1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=20_000, help="modules times passes")
    parser.add_argument("--seed", type=int, default=0, help="of the first module")
    parser.add_argument("--jobs", type=int, default=2)
    options, total, start = parser.parse_args(), Report(), time.monotonic()
    seeds = range(options.seed, options.seed + options.pairs)
    spawning = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(options.jobs, spawning, faulthandler.enable) as pool:
        for count, report in enumerate(pool.map(_fuzz_in_worker, seeds), 1):
            total.pairs += report.pairs
            total.fired += report.fired
            total.faults += report.faults
            sys.stdout.writelines(f"{fault}\n" for fault in report.faults)
            if count % 100 == 0 or total.pairs >= options.pairs:
                faults, seconds = len(total.faults), time.monotonic() - start
                print(f"{count} modules, {total.pairs} pairs, {faults} faults, {seconds:.0f} s")
            sys.stdout.flush()
            if total.pairs >= options.pairs:
                break
        pool.shutdown(cancel_futures=True)
    names = sorted(info.name for info in registered_passes())
    _top_up(total, names, seeds.stop)
    sys.stdout.writelines(f"{total.fired[name]:6} {name}\n" for name in names)
    if idle := [name for name in names if not total.fired[name]]:
        print(f"never fired: {', '.join(idle)}")
    return bool(total.faults or idle)


if __name__ == "__main__":
    sys.exit(main())
