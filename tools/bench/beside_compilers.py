"""Two models beside IREE and untuned TVM, which are too slow to join every row of `models`."""

from functools import partial

import engines
import numpy as np
from timing import median_seconds
from workloads import WORKLOADS

print("| Workload | Threads | Compiler | Its ms | Our ms | Speed |")
for name in "minilm-1x128", "resnet-50":
    model, batch, length = WORKLOADS[name]
    inputs = [tensor.numpy() for tensor in model.inputs(batch, length)]
    for threads in 1, 2:
        ours = engines.relax_mlir(model.path(), threads)
        expected = ours(inputs)
        for engine in "IREE", "TVM":
            with engines.compiler(engine, model.path(), threads, inputs) as theirs:
                if not theirs:
                    cells = "does not run | |"
                elif not (error := np.abs(theirs(inputs) - expected).max()) < 1e-3:
                    cells = f"differs by {error:.1g} | |"
                else:
                    a, b = median_seconds(
                        [partial(run, inputs) for run in (theirs, ours)], rounds=2
                    )
                    cells = f"{a * 1e3:.0f} | {b * 1e3:.1f} | {a / b:.1f}x"
            print(f"| {name} | {threads} | {engine} | {cells} |", flush=True)
