"""Language models beside llama.cpp at its best settings, on the same files.

Parts run alone: `tools/env python tools/bench/llm.py 135M generate depth --threads 1`.
"""

import argparse
import functools
import itertools
import math
import operator
import statistics
from pathlib import Path
from typing import NamedTuple

import llama_cpp
import llm_files
import machine
import numpy as np
from timing import seconds

from relax_mlir import llm

PROMPT, DEPTH, TOGETHER = 512, 2048, 8
#: How often each model's prompt is timed, and how many steps are timed together.
EFFORTS = {"135M": (3, 32), "1B": (1, 8)}
ROUNDS = 5

type Case = tuple[Path, int]


class Task(NamedTuple):
    label: str
    sequences: int
    #: The tokens of each sequence before the clock starts, and in each timed step.
    depth: int
    length: int


TASKS = {
    "prompt": Task(f"Prompt of {PROMPT}", 1, 0, PROMPT),
    "generate": Task("Generating", 1, 0, 1),
    "depth": Task(f"At depth {DEPTH:,}", 1, DEPTH, 1),
    "together": Task(f"{TOGETHER} sequences", TOGETHER, 0, 1),
}


def at_depth(model: llm.Model, depth: int) -> llm.Sequence:
    """Its cache is filled with noise, which takes no time. `llama-bench` too restores a cache."""
    engine, sequence = model._engine, model.start()
    engine._reserve(sequence, depth)
    sequence._tokens, sequence._cached = [0] * depth, depth
    pool = engine._pool.array
    pool[sequence._pages] = np.random.default_rng(0).standard_normal(pool.shape[1:], np.float32)
    return sequence


def our_speed(model: llm.Model, task: Task, rounds: int, steps: int) -> float:
    """Of random tokens, with no sampling, as in `llama-bench`."""
    sequences = [at_depth(model, task.depth) for _ in range(task.sequences)]
    shape = steps, task.sequences, task.length
    tokens = np.random.default_rng(0).integers(0, model.vocabulary_size, shape).tolist()

    def run() -> None:
        for lists in tokens:
            model.feed(sequences, lists)

    model.feed(sequences, [[0]] * task.sequences)
    times = []
    for _ in range(rounds):
        for sequence in sequences:
            sequence.truncate(task.depth)
        times.append(seconds(run))
    return math.prod(shape) / statistics.median(times)


def peer_speeds(
    task: Task, files: list[Path], threads: list[int], rounds: int, steps: int
) -> dict[str, dict[Case, float]]:
    """By a name for each of the settings that may be best."""
    bench = functools.partial(llama_cpp.speeds, files, repetitions=rounds)
    if task.length > 1:
        # Flash attention is faster on prompts, and weights that are not mapped need no warming up.
        options = {"n_prompt": task.length, "n_gen": 0, "flash_attn": "on"}
        prompts = functools.partial(bench, load_mode="none", no_warmup=True, **options)
        blas = (prompts([count], blas=True) for count in threads)
        return {"flash on": prompts(threads), "BLAS": functools.reduce(operator.or_, blas)}
    if task.sequences > 1:
        cases, sizes = itertools.product(files, threads), (task.sequences, steps)
        return {"flash on": {case: llama_cpp.speed_together(*case, *sizes) for case in cases}}
    # The cache at a depth is computed once for all the cases, so the fastest comes first.
    options = {"n_prompt": 0, "n_gen": steps, "n_depth": task.depth}
    generate = functools.partial(bench, sorted(threads, reverse=True), **options)
    return {f"flash {flash}": generate(flash_attn=flash) for flash in ("on", "off")}


def bytes_of_step(file: Path, model: llm.Model, task: Task, steps: int) -> float:
    """The file's weights, and on average what the caches hold."""
    config, cached = model._engine.config, task.sequences * (task.depth + steps * task.length / 2)
    row = 2 * len(config.layers) * config.key_heads * config.head_width * 2
    return llm_files.weight_bytes(file) + cached * row


def measure_speed(name: str, tasks: list[str], formats: list[str], threads: list[int]) -> None:
    files = {key: file for key, file in llm_files.files_of(name).items() if key in formats}
    cases = list(itertools.product(files, threads))
    models = {case: llm.load(files[case[0]], threads=case[1]) for case in cases}
    print(
        f"| {name} | File | Threads | Tokens/s | llama.cpp | Ratio | Of bandwidth | llama.cpp's |"
    )
    print("|---|---|---|---|---|---|---|---|")
    found = {}
    for key in tasks:
        task = TASKS[key]
        rounds, steps = (EFFORTS[name][0], 1) if task.length > 1 else (ROUNDS, EFFORTS[name][1])
        theirs = peer_speeds(task, list(files.values()), threads, rounds, steps)
        machine.bytes_per_second.cache_clear()
        for (format_, count), model in models.items():
            case = files[format_], count
            peer, setting = max((each[case], setting) for setting, each in theirs.items())
            own = found[key, format_, count] = our_speed(model, task, rounds, steps)
            per_token = bytes_of_step(case[0], model, task, steps) / task.sequences / task.length
            shares = (x * per_token / machine.bytes_per_second(count) for x in (own, peer))
            alone = key == "together" and found.get(("generate", format_, count))
            cells = [
                f"{task.label} | {format_} | {count}",
                f"{own:.1f}" + (f" ({own / alone:.2f}x one)" if alone else ""),
                f"{peer:.1f} ({setting}) | {own / peer:.2f}x",
                *(f"{share:.0%}" for share in shares),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
    rates = (f"{machine.bytes_per_second(count) / 1e9:.1f} GB/s on {count}" for count in threads)
    print(f"\nMemory last gave {' and '.join(rates)} threads.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [*EFFORTS, *TASKS, *llm_files.FORMATS, "quality"]
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no part is named {', '.join(sorted(unknown))}")

    def chosen(*names: str) -> list[str]:
        return [name for name in names if name in arguments.parts] or list(names)

    wanted = chosen(*TASKS, "quality")
    if tasks := [name for name in wanted if name in TASKS]:
        for name in chosen(*EFFORTS):
            measure_speed(name, tasks, chosen(*llm_files.FORMATS), arguments.threads)
    if "quality" in wanted:
        # Only now, since it starts PyTorch's threads.
        from llm_quality import measure_quality

        measure_quality()


main()
