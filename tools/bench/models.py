"""Whole models in float32 beside the peers. Arguments pick workloads by a part of their names."""

import json
import statistics
import sys
from functools import partial
from typing import Any

import engines
import machine
import numpy as np
import torch
from timing import sample_seconds, seconds, spread
from torch.utils.flop_counter import FlopCounterMode
from workloads import RESULTS, WORKLOADS, Model

HEADLINE = ("minilm-1x16", "minilm-1x128", "minilm-8x128", "resnet-50", "vit-base")


def share_of_limit(name: str, model: Model, inputs: list[Any], threads: int, time: float) -> str:
    if "decode" in name:
        weights = sum(p.numel() * p.element_size() for p in model.module.parameters())
        return f"{weights / time / machine.bytes_per_second(threads):.0%} of bandwidth"
    # The counter knows attention only as separate products.
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH), torch.no_grad():
        with FlopCounterMode(display=False) as counter:
            model.module(*map(torch.from_numpy, inputs))
    return f"{counter.get_total_flops() / time / machine.peak_flops(threads):.0%} of FMA peak"


def measure(name: str, threads: int, runs: dict[str, engines.Run]) -> dict[str, float]:
    model, batch, length = WORKLOADS[name]
    inputs = [tensor.numpy() for tensor in model.inputs(batch, length)]
    expected = runs["ONNX Runtime"](inputs)
    for engine, run in runs.items():
        error = np.abs(run(inputs) - expected).max() / np.abs(expected).max()
        assert error < 1e-3, f"{engine} is off by {error} on {name}"
    samples = sample_seconds([partial(run, inputs) for run in runs.values()], rounds=3)
    medians = dict(zip(runs, map(statistics.median, samples), strict=True))
    ours, *theirs = medians.values()
    cells = [f"{statistics.median(s) * 1e3:.2f} ±{spread(s):.0%}" for s in samples]
    cells += [f"{theirs[0] / ours:.2f}x", f"{min(theirs) / ours:.2f}x"]
    cells += [share_of_limit(name, model, inputs, threads, ours)]
    print(f"| {name} | {threads} | {' | '.join(cells)} |", flush=True)
    return medians


def main() -> None:
    names = [name for name in WORKLOADS if any(part in name for part in sys.argv[1:] or [""])]
    peers = engines.onnx_peers()
    for threads in (1, 2):
        flops, bandwidth = machine.peak_flops(threads), machine.bytes_per_second(threads)
        print(f"{threads} threads: {flops / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.1f} GB/s")
    columns = ["relax-mlir", *peers, "PyTorch", "To ONNX Runtime", "To the fastest", "Share"]
    print(f"| Workload | Threads | {' | '.join(columns)} |", flush=True)
    results: dict[int, dict[str, dict[str, float]]] = {1: {}, 2: {}}
    compile_times = {}
    for model in {WORKLOADS[name][0].name: WORKLOADS[name][0] for name in names}.values():
        path = model.path()
        for threads, row in results.items():
            runs: dict[str, engines.Run] = {}
            load = partial(engines.relax_mlir, path, threads)
            compile_times[model.name] = seconds(lambda: runs.update({"relax-mlir": load()}))  # noqa: B023
            runs |= {engine: make(path, threads) for engine, make in peers.items()}
            runs["PyTorch"] = engines.pytorch(model.module, threads)
            row |= {n: measure(n, threads, runs) for n in names if WORKLOADS[n][0] is model}
    for threads, row in results.items():
        if ratios := [t["ONNX Runtime"] / t["relax-mlir"] for n, t in row.items() if n in HEADLINE]:
            mean = statistics.geometric_mean(ratios)
            print(f"{threads} threads: {mean:.2f}x ONNX Runtime over {len(ratios)} headline rows")
    print("Import and compile:", ", ".join(f"{n} {t:.1f} s" for n, t in compile_times.items()))
    RESULTS.write_text(json.dumps(results))


main()
