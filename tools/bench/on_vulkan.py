"""Whole models on the first Vulkan device. A software driver's times say nothing about a GPU."""

import functools
import statistics

from timing import seconds
from workloads import WORKLOADS

import relax_mlir as rx
from relax_mlir.frontend.onnx import from_onnx


def main() -> None:
    if len(rx.devices()) < 2:
        print("Vulkan: no device")
        return
    device = rx.devices()[1]
    print(f"Vulkan on {device.name}, {device.driver}")
    print("| Model | ms | Dispatches | Barriers | Bytes up | Bytes down | Weights, once |")
    print("|---|---|---|---|---|---|---|")
    for name in "minilm-1x128", "resnet-50":
        model, batch, length = WORKLOADS[name]
        exe = rx.compile(from_onnx(model.path()), "vulkan")
        call = functools.partial(exe, *(x.numpy() for x in model.inputs(batch, length)))
        call()
        weights = rx.vulkan.last_call(exe).weight_bytes
        median = statistics.median(seconds(call) for _ in range(3))
        last = rx.vulkan.last_call(exe)
        counts = last.dispatches, last.barriers, last.uploaded_bytes, last.downloaded_bytes, weights
        print(
            f"| {name} | {median * 1e3:.0f} | {' | '.join(f'{c:,}' for c in counts)} |", flush=True
        )


main()
