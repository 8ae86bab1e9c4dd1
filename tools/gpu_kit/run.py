"""Checks and times relax-mlir's compiled models on this machine's Vulkan device."""

import argparse
import concurrent.futures
import copy
import lzma
import multiprocessing
import pickle
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import timing
from records import Call, Case, Sample, find_difference, made

import relax_mlir as rx

_KIT = Path(__file__).parent


class Outcome(NamedTuple):
    failures: list[str]
    #: For each call that was timed: its error, its times and its profile.
    timed: list[tuple[float, timing.Times, str]]


def _read(name: str) -> Case:
    with zipfile.ZipFile(_KIT) as archive:
        return pickle.loads(lzma.decompress(archive.read(f"cases/{name}")))


def _check(executable: Any, call: Call) -> tuple[Any, str | None]:
    arguments = tuple(map(made, copy.deepcopy(call.arguments)))
    try:
        result = executable[call.function](*arguments)
    except rx.Error as error:
        return None, str(error)
    difference = find_difference(result, call.result, call.tolerance)
    if call.afterwards and not difference:
        difference = find_difference(arguments, call.afterwards, call.tolerance)
    return result, difference


def _run(name: str, is_timed: bool) -> Outcome:
    case, outcome = _read(name), Outcome([], [])
    executable = case.load()
    for call in case.calls:
        result, difference = _check(executable, call)
        if difference:
            outcome.failures.append(f"{name}, {call.label or call.function}: {difference}")
        if is_timed and isinstance(call.result, Sample) and result is not None:
            times, profile = timing.time_ours(executable, call)
            outcome.timed.append((call.result.error_of(result), times, str(profile)))
    return outcome


def _apart(work: Callable[..., Any], *arguments: Any) -> Any:
    """In a process of its own, since a driver may crash. Gives the result or the exception."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        future = pool.submit(work, *arguments)
        return future.exception() or future.result()


def _time_peers(names: list[str]) -> dict[str, list[timing.Times]]:
    peers = {}
    for name in names if timing.has_peer() else ():
        try:
            peers[name] = timing.time_peer(name)
        except (ImportError, RuntimeError) as error:
            print(f"PyTorch cannot run {name}: {error}", file=sys.stderr)
    return peers


def _table(outcomes: dict[str, Outcome], peers: dict[str, list[timing.Times]]) -> list[str]:
    lines = [
        "| Program | Error | Call, ms | PyTorch's | Kernels, ms | PyTorch's |",
        "|---|---|---|---|---|---|",
    ]
    for name, outcome in outcomes.items():
        calls = _read(name).calls
        for index, (error, ours, _) in enumerate(outcome.timed):
            theirs = [f"{t * 1e3:.3f}" for t in peers[name][index]] if peers.get(name) else ["", ""]
            cells = f"{name} {calls[index].label}", f"{error:.0e}"
            cells += f"{ours.call * 1e3:.3f}", theirs[0], f"{ours.kernels * 1e3:.3f}", theirs[1]
            lines.append(f"| {' | '.join(cells)} |")
    return lines


def main() -> int:
    with zipfile.ZipFile(_KIT) as archive:
        known = [Path(each).name for each in archive.namelist() if each.startswith("cases/")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default, all of: {', '.join(known)}")
    parser.add_argument("--report", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--no-times", action="store_true", help="only check the results")
    parser.add_argument("--no-peer", action="store_true", help="leave out PyTorch")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"the kit has no {', '.join(sorted(unknown))}")

    outcomes, count = {}, 0
    for name in options.names or known:
        outcome = _apart(_run, name, not options.no_times)
        if isinstance(outcome, BaseException):
            outcome = Outcome([f"{name}: {outcome!r}"], [])
        outcomes[name], count = outcome, count + len(_read(name).calls)
        print(f"{name}: {len(outcome.failures) or 'none'} wrong", flush=True)
    timed = {name: outcome for name, outcome in outcomes.items() if outcome.timed}
    peers = {} if options.no_peer else _time_peers([*timed])

    failures = [failure for outcome in outcomes.values() for failure in outcome.failures]
    lines = [f"{len(failures) or 'None'} of {count} calls gave a wrong result.", ""]
    lines += [*(f"- {failure}" for failure in failures), "", *_table(timed, peers)]
    print(*lines, sep="\n")
    for name, outcome in timed.items():
        for call, (_, _, profile) in zip(_read(name).calls, outcome.timed, strict=False):
            lines += ["", f"## {name} {call.label}", "", "```", profile, "```"]
    options.report.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
