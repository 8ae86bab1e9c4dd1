"""Whole models on the first Vulkan device. A software driver's times say nothing about a GPU."""

import functools
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from engines import peers_command
from timing import seconds
from workloads import WORKLOADS

import relax_mlir as rx
from relax_mlir.frontend.onnx import from_onnx


def time_iree(path: str, inputs: list[np.ndarray], expected: np.ndarray) -> str:
    """Its median in ms, on the same driver, or why there is none."""
    with tempfile.TemporaryDirectory() as scratch:
        given, returned = Path(scratch, "inputs.npz"), Path(scratch, "result.npz")
        if not (command := peers_command("iree_vulkan.py", path, given, returned)):
            return "not installed"
        np.savez(given, *inputs)
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        if run.returncode:
            print(f"IREE failed: {run.stderr[:300]}", file=sys.stderr)
            return "fails"
        with np.load(returned) as outcome:
            error, times = np.abs(outcome["result"] - expected).max(), outcome["seconds"]
    return f"{np.median(times) * 1e3:.0f}" if error < 1e-3 else f"wrong by {error:.1g}"


def main() -> None:
    if len(rx.devices()) < 2:
        print("Vulkan: no device")
        return
    device = rx.devices()[1]
    print(f"Vulkan on {device.name}, {device.driver}")
    print(
        "| Model | ms | IREE, ms | Dispatches | Barriers | Bytes up | Bytes down | Weights, once |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for name in "minilm-1x128", "resnet-50":
        model, batch, length = WORKLOADS[name]
        exe = rx.compile(from_onnx(model.path()), "vulkan")
        inputs = [x.numpy() for x in model.inputs(batch, length)]
        call = functools.partial(exe, *inputs)
        result = call()
        weights = rx.vulkan.last_call(exe).weight_bytes
        median = statistics.median(seconds(call) for _ in range(3))
        last = rx.vulkan.last_call(exe)
        counts = last.dispatches, last.barriers, last.uploaded_bytes, last.downloaded_bytes, weights
        iree = time_iree(model.path(), inputs, result)
        cells = name, f"{median * 1e3:.0f}", iree, *(f"{count:,}" for count in counts)
        print(f"| {' | '.join(cells)} |", flush=True)


main()
