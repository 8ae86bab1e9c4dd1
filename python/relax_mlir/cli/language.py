"""The commands of `relax` for language models."""

from __future__ import annotations

import io
import os
import statistics
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import Error
from ..extras import require_compiler
from .output import Report, write
from .progress import Progress

if TYPE_CHECKING:
    from ..llm import Model

#: The flags of `bench` that are for language models, with their defaults.
BENCH_FLAGS = {"prompt": 512, "tokens": 64, "depth": 0, "sequences": 1}
_REPEATS = 3


def _load(options: Namespace, progress: Progress) -> Model:
    from ..llm import Model
    from ..llm.compiled import executable_for
    from ..llm.sources import open_source

    if options.quiet:
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    with progress.stage("read", "reading the model"):
        source = open_source(options.model)
    with progress.stage("load", "loading the model, which is compiled the first time"):
        return Model(
            source, executable_for(source, options.precision, options.threads, options.target)
        )


def _questions() -> Iterator[str]:
    """The lines of standard input."""
    if sys.stdin is None:
        return
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    is_typed = sys.stdin.isatty()
    if is_typed:
        print("Type a message. Ctrl-C stops an answer, and Ctrl-D ends the chat.", file=sys.stderr)
    while True:
        if is_typed:
            print("\n> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            print(end="\n" * is_typed, file=sys.stderr)
            return
        if question := line.removeprefix("\ufeff").strip():
            yield question


def _streamed(pieces: Iterator[str], is_shown: bool, may_interrupt: bool) -> tuple[str, bool]:
    """The answer, and whether anything still reads the output."""
    answer = ""
    try:
        for piece in pieces:
            answer += piece
            if is_shown and not write(piece):
                return answer, False
    except KeyboardInterrupt:
        if not may_interrupt:
            raise
    finally:
        is_read = not is_shown or write("\n")
    return answer, is_read


def chat(options: Namespace, progress: Progress) -> Report:
    """Talks with a language model."""
    require_compiler("a language model")
    from ..llm.sampling import Sampler, as_count

    sampling = {name: getattr(options, name) for name in ("temperature", "top_k", "top_p", "seed")}
    # A wrong flag should not have to wait for the model.
    Sampler(**sampling)
    as_count(options.max_tokens or 0, "max_tokens")
    model = _load(options, progress)
    messages = [{"role": "system", "content": options.system}] if options.system else []
    is_typed = options.message is None and sys.stdin is not None and sys.stdin.isatty()
    for question in _questions() if options.message is None else [options.message]:
        messages.append({"role": "user", "content": question})
        pieces = model.generate(messages, options.max_tokens, stop=options.stop, **sampling)
        answer, is_read = _streamed(pieces, not options.json, is_typed)
        # Dropping it hands its cache to the next turn.
        del pieces
        messages.append({"role": "assistant", "content": answer})
        if not is_read:
            break
    return Report("", lambda: {"messages": messages})


def bench(options: Namespace, progress: Progress) -> Report:
    """Random tokens, since their values do not change the work."""
    for flag in "inputs", "size", "function", "params", "allow_external_code":
        if getattr(options, flag):
            what = "input files" if flag == "inputs" else f"--{flag.replace('_', '-')}"
            raise Error(f"'{options.model}' is a language model, so {what} cannot apply")
    sizes: dict[str, Any] = {}
    for flag, default in {**BENCH_FLAGS, "repeat": _REPEATS}.items():
        sizes[flag] = default if getattr(options, flag) is None else getattr(options, flag)
        if sizes[flag] < min(default, 1):
            raise Error(f"--{flag} must be at least {min(default, 1)}, not {sizes[flag]}")
    model = _load(options, progress)
    context, depth, count = model.context_length, sizes["depth"], sizes["sequences"]
    for flag in "prompt", "tokens":
        if getattr(options, flag) is None:
            sizes[flag] = max(min(sizes[flag], context - depth), 1)
        if depth + sizes[flag] > context:
            raise Error(f"--depth and --{flag} are together past the model's context of {context}")
    random, sequences = np.random.default_rng(0), [model.start() for _ in range(count)]

    def rate(steps: int, length: int) -> float:
        tokens = random.integers(model.vocabulary_size, size=(steps, count, length)).tolist()
        start = time.perf_counter()
        for step in tokens:
            model.feed(sequences, step)
        return float(steps * count * length) / (time.perf_counter() - start)

    rates: dict[str, list[float]] = {"prompt": [], "generated": []}
    with progress.stage("run", "timing"):
        rate(1, max(depth, 1))
        for run in range(sizes["repeat"]):
            progress.detail = f" run {run + 1} of {sizes['repeat']}"
            for name, shape in zip(
                rates, [(1, sizes["prompt"]), (sizes["tokens"], 1)], strict=True
            ):
                for sequence in sequences:
                    sequence.truncate(depth)
                rates[name].append(rate(*shape))
    prompt, generated = map(statistics.median, rates.values())
    return Report(
        f"a prompt of {sizes['prompt']}: {prompt:.1f} tokens/s\n"
        f"generating {sizes['tokens']}: {generated:.1f} tokens/s\n"
        f"(medians of {sizes['repeat']}, at depth {depth}, {count} at a time)\n",
        lambda: {
            **sizes,
            "prompt_tokens_per_second": prompt,
            "generated_tokens_per_second": generated,
        },
    )
