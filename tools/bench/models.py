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


def work_of(name: str, model: Model, inputs: list[Any]) -> float:
    """The bytes of a decoding step, or else the operations of its products."""
    if "decode" in name:
        return sum(p.numel() * p.element_size() for p in model.module.parameters())
    # The counter knows attention only as separate products.
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH), torch.no_grad():
        with FlopCounterMode(display=False) as counter:
            model.module(*map(torch.from_numpy, inputs))
    return counter.get_total_flops()


def measure(name: str, threads: int, runs: dict[str, engines.Run]) -> dict[str, float]:
    model, batch, length = WORKLOADS[name]
    inputs = [tensor.numpy() for tensor in model.inputs(batch, length)]
    expected = runs["ONNX Runtime"](inputs)
    for engine, run in runs.items():
        error = np.abs(run(inputs) - expected).max() / np.abs(expected).max()
        assert error < 1e-3, f"{engine} is off by {error} on {name}"
    limit = machine.bytes_read(threads) if "decode" in name else machine.flops(threads)
    calls = [partial(run, inputs) for run in runs.values()]
    probe, *samples = sample_seconds([limit.call, *calls], rounds=3)
    medians = dict(zip(runs, map(statistics.median, samples), strict=True))
    ours, *theirs = medians.values()
    cells = [f"{statistics.median(s) * 1e3:.2f} ±{spread(s):.0%}" for s in samples]
    cells += [f"{theirs[0] / ours:.2f}x", f"{min(theirs) / ours:.2f}x"]
    share = work_of(name, model, inputs) / ours / (limit.work / statistics.median(probe))
    cells += [f"{share:.0%} of {'bandwidth' if 'decode' in name else 'FMA peak'}"]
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
        mean = statistics.geometric_mean(t["ONNX Runtime"] / t["relax-mlir"] for t in row.values())
        print(f"{threads} threads: {mean:.2f}x ONNX Runtime, as the geometric mean")
    print("Import and compile:", ", ".join(f"{n} {t:.1f} s" for n, t in compile_times.items()))
    RESULTS.write_text(json.dumps(results))


main()
