"""From the start of a process to a language model's first token, and the peak of its memory.

Files are in the page cache. Ours is given a conversation where the model has a tokenizer, and
llama.cpp's `llama-bench`, which is its smallest program, makes one token from nothing.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = {"135M": 5, "1B": 3}
COLD_ROUNDS = {"135M": 3, "1B": 1}
#: A child inherits the peak of its parent, so a small process starts the one that is measured.
LAUNCHER = (
    "import os, sys; child = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]);"
    "_, status, usage = os.wait4(child, 0); print('\\n', usage.ru_maxrss); sys.exit(status != 0)"
)
IMPORTS = {"135M": "jinja2.sandbox, tokenizers, relax_mlir.llm", "1B": "relax_mlir.llm"}
FIRST_TEXT = """
import sys; from relax_mlir import llm
messages = [{"role": "user", "content": "Why is the sky blue?"}]
print(repr(next(llm.load(sys.argv[1]).generate(messages))), flush=True)"""
FIRST_TOKEN = """
import sys; from relax_mlir import llm
print(llm.load(sys.argv[1]).start().feed(range(16)).argmax(), flush=True)"""


def run(*command: object, cache: str = "") -> tuple[float, float]:
    """The seconds until its first line, and its peak in MB."""
    words = [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)]
    environment, start = os.environ | {"RELAX_CACHE_DIR": cache}, time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, env=environment, **pipes) as process:
        process.stdout.readline()
        seconds = time.perf_counter() - start
        output, errors = process.stdout.read(), process.stderr.read()
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{errors}")
    return seconds, int(output.split()[-1]) * 1024 / 1e6


def medians(samples: list[tuple[float, float]]) -> list[float]:
    return list(map(statistics.median, zip(*samples, strict=True)))


def compare(model: str, path: Path) -> str:
    import llama_cpp

    ours = sys.executable, "-c", FIRST_TOKEN if model == "1B" else FIRST_TEXT, path
    theirs = [llama_cpp.FOLDER / "bin" / "llama-bench", "-m", path, "-p", 0, "-n", 1, "-r", 1]
    theirs += "-t", len(os.sched_getaffinity(0)), "--no-warmup", "-o", "jsonl"
    peer = medians([run(*theirs) for _ in range(ROUNDS[model])])
    imports = run(sys.executable, "-c", f"import {IMPORTS[model]}; print()")[1]
    cold, cached = [], []
    for _ in range(COLD_ROUNDS[model]):
        with tempfile.TemporaryDirectory() as cache:
            cold.append(run(*ours, cache=cache))
            cached = [run(*ours, cache=cache) for _ in range(ROUNDS[model])]
    (first, compiling), (later, peak), size = medians(cold), medians(cached), path.stat().st_size
    return (
        f"{path.stem:10}{size / 1e6:7.0f}{first:8.1f} s{compiling:7.0f}{1.5e-6 * size + 400:9.0f}"
        f"{later:9.2f} s{peak - imports:7.0f}{peer[0]:9.2f} s{peer[1]:7.0f}"
    )


def main() -> None:
    from llm_files import files_of

    print("The first token of a new process, and peak MB; medians, on every core")
    print("A cached start's peak leaves out that of Python and its imports.")
    print("The bound is 1.5x the file plus 400 MB.")
    print(f"{'':10}{'file':>7}{'cold':>10}{'peak':>7}{'bound':>9}", end="")
    print(f"{'cached':>11}{'peak':>7}{'llama.cpp':>11}{'peak':>7}")
    for model in sys.argv[1:] or ROUNDS:
        for path in files_of(model).values():
            print(compare(model, path), flush=True)


main()
