"""The time and memory that it takes to compile MiniLM, cold and cached, each in a new process."""

import os
import subprocess
import sys
import tempfile
import time

from model import minilm_path
from timing import peak_megabytes


def measure(label: str) -> None:
    from relax_mlir import compile
    from relax_mlir.frontend.onnx import from_onnx

    path = minilm_path()
    start = time.perf_counter()
    mod = from_onnx(path)
    imported = time.perf_counter()
    compile(mod)
    times = f"import {imported - start:.2f} s, compile {time.perf_counter() - imported:.2f} s"
    print(f"MiniLM, {label}: {times}; peak memory {peak_megabytes():.0f} MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        environment = os.environ | {"RELAX_CACHE_DIR": directory}
        for label in "cold", "cached":
            subprocess.run([sys.executable, __file__, label], env=environment, check=True)


measure(sys.argv[1]) if len(sys.argv) > 1 else main()
