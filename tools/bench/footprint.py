"""The time and memory that it takes to compile, load and run MiniLM, each in a new process."""

import os
import subprocess
import sys
import tempfile
import time

from model import minilm_inputs, minilm_path
from timing import peak_megabytes


def compile_model(source: str, output: str) -> str:
    import relax_mlir as rx
    from relax_mlir.frontend.onnx import from_onnx

    compile_, start = rx.compile, time.perf_counter()
    mod = from_onnx(source)
    imported = time.perf_counter()
    exe = compile_(mod)
    compiled = time.perf_counter()
    exe.save(output)
    return f"import {imported - start:.2f} s, compile {compiled - imported:.2f} s"


def run_model(path: str) -> str:
    if path.endswith(".so"):
        import relax_mlir.runtime

        start = time.perf_counter()
        run = relax_mlir.runtime.load(path)
    else:
        import onnxruntime

        start = time.perf_counter()
        session = onnxruntime.InferenceSession(path)
        run = lambda **inputs: session.run(None, inputs)  # noqa: E731
    run(**minilm_inputs(1, 16))
    ready = time.perf_counter() - start
    for _ in range(3):
        run(**minilm_inputs(8, 128))
    return f"load and first call {ready:.2f} s, then calls at 8x128"


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        source, output = minilm_path(), os.path.join(directory, "model.so")
        for label, arguments in {
            "cold": [source, output],
            "cached": [source, output],
            "rx.load": [output],
            "ONNX Runtime": [source],
        }.items():
            print(f"MiniLM, {label}: ", end="", flush=True)
            environment = os.environ | {"RELAX_CACHE_DIR": directory}
            subprocess.run([sys.executable, __file__, *arguments], env=environment, check=True)


if len(sys.argv) > 1:
    report = compile_model(*sys.argv[1:]) if len(sys.argv) > 2 else run_model(sys.argv[1])
    print(f"{report}; peak memory {peak_megabytes():.0f} MB")
else:
    main()
