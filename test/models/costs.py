"""The time and memory that it takes to import and compile each published model, in a new process.

With a model's file, it measures that one. The time leaves out Python's imports, and PyTorch's own
reading of a program. The memory is the peak of the whole process, which drops the program once
it is imported.
"""

import gc
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import relax_mlir as rx


def measure(path):
    if path.suffix == ".onnx":
        from relax_mlir.frontend.onnx import from_onnx

        start = time.perf_counter()
        mod = from_onnx(path)
    else:
        import torch

        from relax_mlir.frontend.torch import from_exported_program

        program = torch.export.load(path)
        start = time.perf_counter()
        mod = from_exported_program(program)
        del program
        gc.collect()
    imported = time.perf_counter()
    rx.compile(mod)
    compiled = time.perf_counter()
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6
    weights = sum(array.nbytes for array in mod.params.values()) / 1e6
    print(
        f"{path.name:28} import {imported - start:4.1f} s, compile {compiled - imported:4.1f} s, "
        f"peak {peak:5.0f} MB; 3 x weights + 500 MB is {3 * weights + 500:5.0f} MB"
    )


def measure_all():
    from huggingface_hub import hf_hub_download
    from zoo import MODELS

    paths = [model.path(suffix) for model in MODELS.values() for suffix in (".onnx", ".pt2")]
    for path in [*paths, hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")]:
        uncached = os.environ | {"RELAX_CACHE_DIR": ""}
        subprocess.run([sys.executable, __file__, path], env=uncached, check=True)


if __name__ == "__main__":
    measure(Path(sys.argv[1])) if sys.argv[1:] else measure_all()
