"""The time and memory that it takes to import, compile and run MiniLM."""

import time

from model import minilm_inputs, minilm_path
from timing import peak_megabytes

import relax_mlir as rx
from relax_mlir.frontend.onnx import from_onnx

path = minilm_path()
start = time.perf_counter()
mod = from_onnx(path)
imported = time.perf_counter()
exe = rx.compile(mod)
compiled = time.perf_counter()
exe(**minilm_inputs(8, 128))

weights = sum(array.nbytes for array in mod.params.values()) / 1e6
print(f"MiniLM: import {imported - start:.2f} s, compile and load {compiled - imported:.2f} s")
print(
    f"peak memory after a run at 8x128: {peak_megabytes():.0f} MB, with {weights:.0f} MB of weights"
)
