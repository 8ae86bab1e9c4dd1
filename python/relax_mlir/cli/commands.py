"""What each command of `relax` does. The compiler is loaded only by those that need it."""

from __future__ import annotations

import statistics
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import relax_mlir as rx

from . import arrays

type Command = Callable[[Namespace], None]

_WARM_UP_CALLS = 3


def _is_compiled(path: str) -> bool:
    return Path(path).suffix.lower() == ".so"


def _read_module(path: str, weights_from: str | None = None) -> rx.IRModule:
    suffix = Path(path).suffix.lower()
    if _is_compiled(path):
        raise rx.Error(f"'{path}' is compiled already; give the model that it came from")
    if weights_from and suffix != ".mlir":
        raise rx.Error(f"--params is for .mlir texts, and '{path}' has its own weights")
    if suffix == ".onnx":
        from ..frontend.onnx import from_onnx

        return from_onnx(path)
    if suffix != ".mlir":
        return rx.IRModule.load(path)
    try:
        text = Path(path).read_bytes()
    except OSError as error:
        raise rx.Error(f"cannot read '{path}': {error.strerror}") from None
    params = _read_module(weights_from).params if weights_from else None
    return rx.IRModule.parse(text, params, name=path.encode(errors="replace").decode())


def _compile(options: Namespace) -> rx.Executable:
    return rx.compile(
        _read_module(options.model, options.params),
        getattr(options, "target", None),
        options.threads,
        precision=options.precision,
        allow_external_code=options.allow_external_code,
    )


def _function(options: Namespace) -> Any:
    if _is_compiled(options.model):
        if options.precision != "f32":
            raise rx.Error(f"'{options.model}' is compiled already, so its precision is fixed")
        executable = rx.load(options.model, options.threads)
    else:
        executable = _compile(options)
    only = next(iter(executable.functions)) if len(executable.functions) == 1 else "main"
    return executable[options.function or only]


def _refuse_overwriting(output: str | None, sources: list[str]) -> None:
    for source in sources:
        if output and source and Path(output).resolve() == Path(source).resolve():
            raise rx.Error(f"the output '{output}' is also an input")


def compile_model(options: Namespace) -> None:
    """Compiles a model, with its weights, into one file."""
    _refuse_overwriting(options.output, [options.model, options.params])
    _compile(options).save(options.output)


def run(options: Namespace) -> None:
    """Calls a model on arrays from files."""
    _refuse_overwriting(
        options.output,
        [options.model, options.params, *(arrays.split_input(spec)[1] for spec in options.inputs)],
    )
    positional, named = arrays.read_inputs(options.inputs)
    results = arrays.flatten(_function(options)(*positional, **named))
    if options.output:
        arrays.write_results(options.output, results)
    for index, result in enumerate(results):
        print(f"output_{index}: {result.dtype}{list(result.shape)}")
        if not options.output:
            print(result)


def bench(options: Namespace) -> None:
    """Measures the latency of a model."""
    if options.repeat < 1:
        raise rx.Error(f"--repeat must be at least 1, not {options.repeat}")
    if options.inputs and options.size:
        raise rx.Error("--size is for made-up inputs, so it cannot go with input files")
    function = _function(options)
    if options.inputs:
        positional, named = arrays.read_inputs(options.inputs)
    else:
        positional, named = arrays.make_inputs(function.parameters, options.size)

    times = []
    for _ in range(_WARM_UP_CALLS + options.repeat):
        start = time.perf_counter()
        function(*positional, **named)
        times.append((time.perf_counter() - start) * 1000)
    times = times[_WARM_UP_CALLS:]
    shapes = ", ".join(str(list(array.shape)) for array in (*positional, *named.values()))
    print(
        f"{function.name}({shapes}): median {statistics.median(times):.3f} ms, "
        f"best {min(times):.3f} ms, of {len(times)} calls"
    )


def show(options: Namespace) -> None:
    """Prints a model's IR."""
    mod = _read_module(options.model, options.params)
    if options.pipeline:
        mod = rx.run_pipeline(mod, options.pipeline)
    print(mod.text(locations=options.locations), end="")
