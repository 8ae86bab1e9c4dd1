"""Lower precisions: their speed beside ONNX Runtime's, and their error."""

from functools import partial
from typing import Any

import engines
import numpy as np
import torch
from quantised import half_path, quantised_path
from timing import median_seconds
from workloads import WORKLOADS


def cosine(a: Any, b: Any) -> float:
    a, b = (x.ravel().astype(np.float64) for x in (a, b))
    return float(a @ b / np.linalg.norm(a) / np.linalg.norm(b))


print("| Workload, one thread | Precision | ms | ONNX Runtime | Speed | Cosine | Error, of range |")
for name, precision in [
    ("minilm-1x128", "bf16"),
    ("resnet-50", "bf16"),
    ("vit-base", "bf16"),
    ("whisper-tiny-encoder", "bf16"),
    ("distilgpt2-decode-128", "bf16"),
    ("distilgpt2-decode-128", "int8-weights"),
    ("minilm-1x16", "int8"),
    ("minilm-1x128", "int8"),
    ("vit-base", "int8"),
    ("minilm-1x128", "int4"),
    ("minilm-1x128", "float16"),
    ("resnet-50", "float16"),
    ("minilm-1x16", "dynamic int8"),
    ("minilm-1x128", "dynamic int8"),
    ("minilm-1x128", "static int8"),
    ("resnet-50", "dynamic int8"),
    ("resnet-50", "static int8"),
]:
    model, batch, length = WORKLOADS[name]
    torch.manual_seed(0)
    inputs = [tensor.numpy() for tensor in model.inputs(batch, length)]
    if precision.endswith(" int8"):
        path = quantised_path(model, inputs, static=precision == "static int8")
        ours = engines.relax_mlir(path, 1)
    elif precision == "float16":
        ours = engines.relax_mlir(path := half_path(model), 1)
    else:
        path = model.path()
        ours = engines.relax_mlir(path, 1, precision=precision)
    theirs = engines.onnx_runtime(path, 1)
    result, exact = ours(inputs), theirs(inputs)
    # Logits share an offset, which alone makes their cosine nearly one.
    errors = f"{cosine(result, exact):.5f} | {np.abs(result - exact).max() / np.ptp(exact):.2%}"
    a, b = median_seconds([partial(ours, inputs), partial(theirs, inputs)], rounds=3)
    cells = f"{a * 1e3:.2f} | {b * 1e3:.2f} | {b / a:.2f}x | {errors}"
    print(f"| {name} | {precision} | {cells} |", flush=True)
