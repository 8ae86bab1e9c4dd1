"""Every registered pass on random modules: `python -m relax_mlir.testing.fuzzing`."""

import argparse
import faulthandler
import multiprocessing
import random
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field

from ..errors import Error
from ..ir.module import IRModule
from ..ir.prim_expr import variables_in
from ..relax import transform
from ..transform import registered_passes
from .behaviour import random_inputs
from .checking import Baseline, BrokenPromiseError, PassLike
from .generation import random_module

#: They refuse a module that is at too early a stage.
GUARDS = ("relax-check-lowerable",)
#: On one module, so many passes are run alone and so many in a row.
_ALONE, _IN_A_ROW = 10, 10


@dataclass
class Report:
    pairs: int = 0
    #: The passes that changed a module.
    active: set[str] = field(default_factory=set)
    faults: list[str] = field(default_factory=list)


def _configured(name: str, mod: IRModule) -> PassLike | None:
    if name == "relax-update-vdevice":
        return transform.UpdateVDevice(f"cpu:{9 + len(str(mod))}", 0) if mod.vdevices else None
    return name


def _check(baseline: Baseline, name: str, mod: IRModule, report: Report) -> IRModule:
    if (pass_ := _configured(name, mod)) is None:
        return mod
    report.pairs += 1
    try:
        result = baseline.check(pass_, mod)
    except BrokenPromiseError as error:
        if name in GUARDS and isinstance(error.__cause__, Error):
            return mod
        raise
    if str(result) != str(mod):
        report.active.add(name)
    return result


def _check_binding(mod: IRModule, report: Report) -> None:
    """This pass narrows what `main` takes, so it is tried on inputs that still fit."""
    main = mod["main"]
    for symbol in variables_in(*main.struct_info.params[0].sizes())[:1]:
        report.pairs += 1
        bind = transform.BindSymbolicVars({symbol.name: 2}, "main")
        Baseline(mod, random_inputs(main, 0, [2])).check(bind, mod)
        report.active.add(bind.name)


def _trials(seed: int, names: list[str]) -> Iterator[list[str]]:
    choose = random.Random(seed)
    yield from ([names[(seed * _ALONE + i) % len(names)]] for i in range(_ALONE))
    yield choose.choices(names, k=_IN_A_ROW)


def fuzz(seed: int, names: list[str] | None = None) -> Report:
    """Checks some passes alone, and a random sequence, on one module."""
    names = names or [info.name for info in registered_passes()]
    report, original = Report(), random_module(seed)
    baseline = Baseline(original)
    if difference := baseline.find_difference(original):
        return Report(faults=[f"module {seed}, before any pass: {difference}"])
    for trial in _trials(seed, names):
        mod, done = original, []
        try:
            for name in trial:
                mod = _check(baseline, name, mod, report)
                done.append(name)
            if trial == ["relax-bind-symbolic-vars"]:
                _check_binding(original, report)
        except BrokenPromiseError as error:
            report.faults.append(f"module {seed}, after [{','.join(done)}]: {error}")
    return report


def _fuzz_in_worker(seed: int) -> Report:
    faulthandler.dump_traceback_later(300, exit=True)
    return fuzz(seed)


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
            total.faults += report.faults
            sys.stdout.writelines(f"{fault}\n" for fault in report.faults)
            if count % 100 == 0 or total.pairs >= options.pairs:
                faults, seconds = len(total.faults), time.monotonic() - start
                print(f"{count} modules, {total.pairs} pairs, {faults} faults, {seconds:.0f} s")
            sys.stdout.flush()
            if total.pairs >= options.pairs:
                break
        pool.shutdown(cancel_futures=True)
    return bool(total.faults)


if __name__ == "__main__":
    sys.exit(main())
