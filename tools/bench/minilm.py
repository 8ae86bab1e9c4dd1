"""MiniLM's latency beside ONNX Runtime's."""

from functools import partial

import numpy as np
import onnxruntime
from model import minilm_inputs, minilm_path
from timing import median_seconds

import relax_mlir as rx
from relax_mlir.frontend.onnx import from_onnx

path = minilm_path()
mod = from_onnx(path)
print(f"all-MiniLM-L6-v2, float32, beside ONNX Runtime {onnxruntime.__version__}")
print("threads  shape   relax-mlir  ONNX Runtime  speed  largest difference")
for threads in (1, 2):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    exe = rx.compile(mod, threads=threads)
    for batch, length in ((1, 1), (1, 16), (1, 128), (8, 128), (1, 512)):
        inputs = minilm_inputs(batch, length)
        difference = np.abs(exe(**inputs) - session.run(None, inputs)[0]).max()
        ours, theirs = median_seconds([partial(exe, **inputs), partial(session.run, None, inputs)])
        print(
            f"{threads:7}  {f'{batch}x{length}':6}  {ours * 1e3:7.2f} ms  {theirs * 1e3:9.2f} ms"
            f"  {theirs / ours:4.2f}x  {difference:.1e}",
            flush=True,
        )
