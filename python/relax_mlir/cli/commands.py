"""What each command of `relax` does. The compiler is loaded only by those that need it."""

from __future__ import annotations

import dataclasses
import statistics
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import relax_mlir as rx

from ..runtime.signature import ValueType
from . import arrays, language
from .models import is_compiled, is_language_model, read_module
from .output import Report
from .progress import Progress

Command: TypeAlias = Callable[[Namespace, Progress], Report]

_WARM_UP_CALLS, _TIMED_CALLS = 3, 50


def _read(options: Namespace, progress: Progress) -> rx.IRModule:
    with progress.stage("read", "reading the model"):
        return read_module(options.model, options.params)


def _settings(options: Namespace) -> dict[str, Any]:
    return {
        "target": options.target,
        "threads": options.threads,
        "precision": options.precision or "f32",
        "allow_external_code": options.allow_external_code,
    }


def _compile(
    options: Namespace, progress: Progress, mod: rx.IRModule | None = None, *, schedule: bool = True
) -> rx.Executable:
    mod = _read(options, progress) if mod is None else mod
    with progress.stage("compile", "compiling"):
        return rx.compile(mod, schedule=schedule, **_settings(options))


def _load(options: Namespace, progress: Progress) -> rx.Executable:
    for flag in "precision", "target", "params", "pipeline", "locations":
        if getattr(options, flag, None):
            raise rx.Error(f"'{options.model}' is compiled already, so --{flag} cannot apply")
    with progress.stage("load", "loading the model"):
        return rx.load(options.model, getattr(options, "threads", None))


def _function(options: Namespace, progress: Progress) -> Any:
    is_loaded = is_compiled(options.model)
    return (_load if is_loaded else _compile)(options, progress)._chosen(options.function)


def _refuse_overwriting(output: str | None, sources: list[str]) -> None:
    for source in sources:
        if output and source and Path(output).resolve() == Path(source).resolve():
            raise rx.Error(f"the output '{output}' is also an input")


def _check_output(options: Namespace) -> None:
    _refuse_overwriting(options.output, [options.model, options.params])
    if not Path(options.output).resolve().parent.is_dir():
        raise rx.Error(f"cannot save to '{options.output}': its folder does not exist")


def _read_inputs(options: Namespace) -> tuple[list[Any], dict[str, Any]]:
    if options.inputs and options.size:
        raise rx.Error("--size is for made-up inputs, so it cannot go with input files")
    return arrays.read_inputs(options.inputs)


def _type_facts(value: ValueType) -> dict[str, Any]:
    if value.kind == "tuple":
        return {"kind": "tuple", "items": [*map(_type_facts, value.items)]}
    return {"kind": value.kind, "dtype": value.dtype, "shape": value.shape}


def _type_text(value: ValueType) -> str:
    if value.kind == "tuple":
        return f"({', '.join(map(_type_text, value.items))})"
    sizes = "..." if value.shape is None else ", ".join(map(str, value.shape))
    return str(value.dtype) if value.kind == "scalar" else f"{value.dtype or 'shape'}[{sizes}]"


def _interface(executable: rx.Executable) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "parameters": [
                {"name": p.name, "access": p.access, **_type_facts(p)} for p in function.parameters
            ],
        }
        for name, function in executable.functions.items()
    ]


def compile_model(options: Namespace, progress: Progress) -> Report:
    """Compiles a model, with its weights, for all the sizes that it accepts."""
    _check_output(options)
    executable = _compile(options, progress)
    with progress.stage("save", "saving"):
        executable.save(options.output)
    if not options.explain:
        return Report("", lambda: {"output": options.output, "functions": _interface(executable)})
    explanation = executable.explain()
    return Report(
        f"{explanation}\n",
        lambda: {
            "output": options.output,
            "functions": _interface(executable),
            "kernels": [dataclasses.asdict(kernel) for kernel in explanation],
        },
    )


def run(options: Namespace, progress: Progress) -> Report:
    """Calls a model on arrays from files."""
    _refuse_overwriting(
        options.output,
        [options.model, options.params, *(arrays.split_input(spec)[1] for spec in options.inputs)],
    )
    positional, named = arrays.read_inputs(options.inputs)
    function = _function(options, progress)
    with progress.stage("run", "running"):
        returned = arrays.flatten(function(*positional, **named))
    results = {f"output_{index}": array for index, array in enumerate(returned)}
    for index, parameter in enumerate(function.parameters):
        if parameter.access != "read":
            given = positional[index] if index < len(positional) else named[parameter.name]
            results[parameter.name] = given
    if options.output:
        arrays.write_results(options.output, results)
    text = "".join(
        f"{name}: {array.dtype}{list(array.shape)}\n" + ("" if options.output else f"{array}\n")
        for name, array in results.items()
    )
    return Report(
        text,
        lambda: {
            "function": function.name,
            "output": options.output,
            "results": [
                {"name": name, "dtype": array.dtype.name, "shape": array.shape}
                | ({} if options.output else {"values": arrays.as_json(array)})
                for name, array in results.items()
            ],
        },
    )


def bench(options: Namespace, progress: Progress) -> Report:
    """Measures the latency of a model, or the tokens a second of a language model."""
    if is_language_model(options.model):
        return language.bench(options, progress)
    for flag in (flag for flag in language.BENCH_FLAGS if getattr(options, flag) is not None):
        raise rx.Error(f"--{flag} is for language models, and '{options.model}' is not one")
    if (repeat := _TIMED_CALLS if options.repeat is None else options.repeat) < 1:
        raise rx.Error(f"--repeat must be at least 1, not {repeat}")
    positional, named = _read_inputs(options)
    function = _function(options, progress)
    if not options.inputs:
        positional, named = arrays.make_inputs(function.parameters, options.size)

    times, calls = [], _WARM_UP_CALLS + repeat
    with progress.stage("run", "timing"):
        for call in range(calls):
            progress.detail = f" call {call + 1} of {calls}"
            start = time.perf_counter()
            function(*positional, **named)
            times.append((time.perf_counter() - start) * 1000)
    times = times[_WARM_UP_CALLS:]
    shapes = [list(array.shape) for array in (*positional, *named.values())]
    median, best = statistics.median(times), min(times)
    return Report(
        f"{function.name}({', '.join(map(str, shapes))}): median {median:.3f} ms, "
        f"best {best:.3f} ms, of {len(times)} calls\n",
        lambda: {
            "function": function.name,
            "shapes": shapes,
            "median_ms": median,
            "best_ms": best,
            "times_ms": times,
        },
    )


def tune(options: Namespace, progress: Progress) -> Report:
    """Searches for faster schedules of a model's slowest kernels, on this machine."""
    if not options.output and not options.database:
        raise rx.Error("name an --output or a --database, or the search would be lost")
    if options.output:
        _check_output(options)
        _refuse_overwriting(options.output, [options.database])
    positional, named = _read_inputs(options)
    mod = _read(options, progress)
    # The signature needs no schedule.
    function = _compile(options, progress, mod, schedule=False)._chosen(options.function)
    if not options.inputs:
        positional, named = arrays.make_inputs(function.parameters, options.size)
    states = []

    def show(state: Any) -> None:
        states.append(state)
        progress.detail = f", {state.speedup:.2f}x after {state.trials} trials"

    with progress.stage("tune", "tuning"):
        inputs = function._arrange(tuple(positional), named)
        settings = _settings(options)
        settings.update(function=function.name, progress=show)
        mod = rx.tune(mod, inputs, options.seconds, options.database, **settings)
    if options.output:
        (_compile(options, progress, mod) if options.output.endswith(".so") else mod).save(
            options.output
        )
    _, trials, rejected, speedup = states[-1]
    return Report(
        f"{speedup:.2f}x the speed, after {trials} trials of which {rejected} were rejected\n",
        lambda: {
            "output": options.output,
            "speedup": speedup,
            "trials": trials,
            "rejected": rejected,
        },
    )


def _show_compiled(executable: rx.Executable) -> Report:
    lines = []
    for name, function in executable.functions.items():
        parameters = (
            f"{p.name}: {'' if p.access == 'read' else p.access + ' '}{_type_text(p)}"
            for p in function.parameters
        )
        lines.append(f"{name}({', '.join(parameters)})\n")
    return Report("".join(lines), lambda: {"functions": _interface(executable)})


def show(options: Namespace, progress: Progress) -> Report:
    """Prints a model's IR, or the functions of a compiled one."""
    if is_compiled(options.model):
        return _show_compiled(_load(options, progress))
    mod = _read(options, progress)
    if options.pipeline:
        with progress.stage("passes", "running passes"):
            mod = rx.run_pipeline(mod, options.pipeline)
    text = mod.text(locations=options.locations)
    return Report(
        text,
        lambda: {
            "functions": [
                {"name": name, "type": str(function.struct_info)}
                for name, function in mod.functions.items()
            ],
            "weights": [
                {"name": name, "dtype": array.dtype.name, "shape": array.shape}
                for name, array in mod.params.items()
            ],
            "text": text,
        },
    )
