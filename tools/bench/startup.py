"""Loading MiniLM and calling it once, and the memory of running it, each time in a new process."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import peak_megabytes

ROUNDS = 7
TARGETS = {"one CPU": "cpu", "three CPUs": "cpu -mcpu=x86-64-v4,x86-64-v3,x86-64"}


def inputs(batch: int, length: int) -> dict[str, np.ndarray]:
    # Not those of `model`, whose imports would count as memory.
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


def measure(path: str) -> None:
    first = inputs(1, 16)
    if path.endswith(".so"):
        from relax_mlir.runtime import load

        start = time.perf_counter()
        run = load(path)
    else:
        from onnxruntime import InferenceSession

        start = time.perf_counter()
        session = InferenceSession(path)

        def run(**arrays: np.ndarray) -> object:
            return session.run(None, arrays)

    run(**first)
    ready, small = time.perf_counter() - start, peak_megabytes()
    for _ in range(3):
        run(**inputs(8, 128))
    print(ready * 1e3, small, peak_megabytes())


def main() -> None:
    from model import minilm_path

    import relax_mlir as rx
    from relax_mlir.frontend.onnx import from_onnx

    with tempfile.TemporaryDirectory() as directory:
        paths = {f"rx.load, {label}": f"{directory}/{label}.so" for label in TARGETS}
        for target, path in zip(TARGETS.values(), paths.values(), strict=True):
            rx.compile(from_onnx(minilm_path()), target).save(path)
        paths["ONNX Runtime"] = minilm_path()
        samples: dict[str, list[list[float]]] = {label: [] for label in paths}
        for _ in range(ROUNDS):
            for label, path in paths.items():
                output = subprocess.check_output([sys.executable, __file__, path])
                samples[label].append([float(word) for word in output.split()])
        print(f"MiniLM with its file in the page cache, median of {ROUNDS} processes")
        print(f"{'':20}{'file':>8}{'load + 1x16':>14}{'peak then':>12}{'after 8x128':>14}")
        for label, rows in samples.items():
            ready, small, large = map(statistics.median, zip(*rows, strict=True))
            size = Path(paths[label]).stat().st_size / 1e6
            print(f"{label:20}{size:5.0f} MB{ready:11.0f} ms{small:9.0f} MB{large:11.0f} MB")


measure(sys.argv[1]) if len(sys.argv) > 1 else main()
