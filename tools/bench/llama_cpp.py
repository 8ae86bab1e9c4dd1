"""llama.cpp, the peer for language models: setting it up in a folder, and running its tools.

It is Debian unstable's build, which has kernels for each x86 level, unpacked with its own libc.
That takes `apt-get` and `dpkg-deb`, but installs nothing.
"""

import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FOLDER = Path(
    os.environ.get("RX_BENCH_LLAMA_CPP") or Path(__file__).parents[2] / "build" / "llama.cpp"
).resolve()
_ROOT, _TOOLS = FOLDER / "deb", FOLDER / "bin"
_LIBRARIES = _ROOT / "usr/lib/x86_64-linux-gnu"
_PACKAGES = (
    *("llama.cpp-tools", "llama.cpp-tools-extra", "libllama0", "libggml0", "python3-gguf"),
    *("libggml0-backend-blas", "libopenblas0-openmp", "libgfortran5", "libgomp1"),
    *("libc6", "libgcc-s1", "libstdc++6", "libssl3t64", "zlib1g", "libzstd1"),
)


def _run(*command: object, **options: Any) -> str:
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    if done.returncode:
        raise SystemExit(f"{shlex.join(words)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def _unpack_packages() -> None:
    """From the archive that this system's own packages come from."""
    archive = re.search(r"'(\S+)/dists/", _run("apt-get", "--print-uris", "update"))
    if not archive:
        raise SystemExit("apt has no archive; name a set-up llama.cpp in RX_BENCH_LLAMA_CPP")
    with tempfile.TemporaryDirectory() as name:
        scratch, keys = Path(name), "/usr/share/keyrings/debian-archive-keyring.gpg"
        (scratch / "lists/partial").mkdir(parents=True)
        (scratch / "status").touch()
        (scratch / "sources.list").write_text(f"deb [signed-by={keys}] {archive[1]} sid main\n")
        places = {
            "Etc::SourceList": "sources.list",
            "Etc::SourceParts": "nowhere",
            "State::Lists": "lists",
            "State::Status": "status",
            "Cache": ".",
        }
        apt = ["apt-get", *(f"-oDir::{key}={scratch / place}" for key, place in places.items())]
        _run(*apt, "update")
        _run(*apt, "download", *_PACKAGES, cwd=scratch)
        for package in scratch.glob("*.deb"):
            _run("dpkg-deb", "--extract", package, _ROOT)


def set_up() -> None:
    if _TOOLS.exists():
        return
    print(f"Setting llama.cpp up in {FOLDER}", file=sys.stderr)
    (launchers := FOLDER / "bin.partial").mkdir(parents=True, exist_ok=True)
    _unpack_packages()
    # ggml looks for its back ends beside the running program, which is the loader.
    for backend in _LIBRARIES.glob("ggml/backends0/libggml-cpu-*.so"):
        (_LIBRARIES / backend.name).unlink(missing_ok=True)
        (_LIBRARIES / backend.name).symlink_to(backend)
    search = ":".join(str(_LIBRARIES / name) for name in (".", "llama", "openblas-openmp"))
    for tool in _ROOT.glob("usr/bin/llama-*"):
        words = [str(_LIBRARIES / "ld-linux-x86-64.so.2"), "--library-path", search, str(tool)]
        (launchers / tool.name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (launchers / tool.name).chmod(0o755)
    _run(sys.executable, "-m", "pip", "install", "-t", FOLDER / "site", "sentencepiece", "requests")
    launchers.rename(_TOOLS)


def convert(source: Path, target: Path) -> None:
    """A folder of Hugging Face's to a GGUF file of float16."""
    modules = "usr/lib/python3/dist-packages", "usr/share/llama.cpp/llama.cpp-tools"
    search = ":".join(map(str, [FOLDER / "site", *(_ROOT / name for name in modules)]))
    script = _ROOT / "usr/share/doc/llama.cpp-tools/scripts/convert_hf_to_gguf.py"
    arguments = source, "--outtype", "f16", "--outfile", target
    _run(sys.executable, script, *arguments, env=os.environ | {"PYTHONPATH": search})


def quantize(source: Path, target: Path, format_: str) -> None:
    _run(_TOOLS / "llama-quantize", source, partial := target.with_suffix(".partial"), format_)
    partial.rename(target)


def speeds(
    files: Iterable[Path], threads: Sequence[int], *, blas: bool = False, **options: object
) -> dict[tuple[Path, int], float]:
    """Median tokens a second, from `llama-bench` with those options, as in `n_gen=32`."""
    options |= {"model": ",".join(map(str, files)), "threads": ",".join(map(str, threads))}
    environment = dict(os.environ)
    if blas:
        # OpenBLAS would ignore `--threads` and take every core, and cannot read repacked weights.
        [count], options["repack"] = threads, 0
        environment |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(count))
        environment["GGML_BACKEND_PATH"] = str(_LIBRARIES / "ggml/backends0/libggml-blas.so")
    words: list[object] = ["--output", "json"]
    for key, value in options.items():
        words += [f"--{key.replace('_', '-')}", *([] if value is True else [value])]
    output = _run(_TOOLS / "llama-bench", *words, env=environment)
    return {
        (Path(entry["model_filename"]), entry["n_threads"]): statistics.median(entry["samples_ts"])
        for entry in json.loads(output)
    }


def speed_together(file: Path, threads: int, sequences: int, steps: int) -> float:
    """Median tokens a second of several sequences, which start from one token each."""
    sizes = "-npp", 1, "-ntg", steps, "-npl", ",".join([str(sequences)] * 3), "-c", 256 * sequences
    options = "-m", file, "-t", threads, "-fa", "on", "--output-format", "jsonl"
    output = _run(_TOOLS / "llama-batched-bench", *sizes, *options)
    return statistics.median(json.loads(line)["speed_tg"] for line in re.findall("{.*}", output))


def log_probabilities(
    file: Path, text: str, length: int, count: int
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The text's first `count` runs of tokens, and what follows each in their second halves.

    The last of a run is left out. Values are rounded to 16 bits, and at most 16 below the highest.
    """
    with tempfile.TemporaryDirectory() as name:
        source, saved = Path(name, "text"), Path(name, "logits")
        source.write_text(text, encoding="utf-8")
        options = "-c", length, "-b", length, "--chunks", count, "--save-all-logits", saved
        _run(_TOOLS / "llama-perplexity", "-m", file, "-f", source, *options)
        data = saved.read_bytes()
    vocabulary = int(np.frombuffer(data, np.int32, 1, 12)[0])
    tokens = np.frombuffer(data, np.int32, count * length, 20)
    row = [("step", "f4", (1,)), ("least", "f4", (1,)), ("codes", "u2", (-(-vocabulary // 2) * 2,))]
    rows = np.frombuffer(data, np.dtype(row), offset=20 + tokens.nbytes)
    values = rows["codes"][:, :vocabulary] * rows["step"] + rows["least"]
    return tokens.reshape(count, length), values
