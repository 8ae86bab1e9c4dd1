"""Draws the latest run of `models` on one thread: `python tools/bench/chart.py OUTPUT.svg`."""

import json
import sys

import matplotlib.pyplot as plt
import numpy as np
from workloads import RESULTS

times = json.loads(RESULTS.read_text())["1"]
engines = [engine for engine in next(iter(times.values())) if engine != "ONNX Runtime"]
plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "relax-mlir"}
figure, axes = plt.subplots(figsize=(7, 6.5), layout="constrained")
rows, height = np.arange(len(times)), 0.8 / len(engines)
for index, (engine, colour) in enumerate(
    zip(engines, ("#0072b2", "#e69f00", "#999999"), strict=False)
):
    speeds = [row["ONNX Runtime"] / row[engine] for row in times.values()]
    bars = axes.barh(
        rows + (index + 0.5) * height - 0.4, speeds, height, label=engine, color=colour
    )
    axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=7)
axes.axvline(1, color="black", linewidth=0.8)
axes.set_yticks(rows, list(times))
axes.set_xlabel("Speed as a multiple of ONNX Runtime's, float32, one thread")
axes.invert_yaxis()
axes.legend(loc="lower right")
figure.savefig(sys.argv[1], metadata={"Date": None})
