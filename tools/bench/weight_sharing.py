"""A pass on a module with 1 GB of weights: it must copy none of them."""

import time

import numpy as np
from timing import peak_megabytes

import relax_mlir as rx
from relax_mlir import relax

COUNT, LENGTH = 64, 1 << 22

bb = relax.BlockBuilder(vdevices=[rx.VDevice("cpu")])
x = relax.Var("x", relax.TensorStructInfo([LENGTH], "float32", vdevice="cpu"))
with bb.function("main", [x]):
    for index in range(COUNT):
        x = bb.emit(
            relax.op.add(x, relax.const(np.full(LENGTH, index, np.float32), name=f"w{index}"))
        )
    bb.emit_func_output(x)
mod = bb.get()

before, start = peak_megabytes(), time.perf_counter()
result = relax.transform.RealizeVDevice()(mod)
elapsed, growth = time.perf_counter() - start, peak_megabytes() - before
copied = sum(not np.shares_memory(array, result.params[name]) for name, array in mod.params.items())
size = sum(array.nbytes for array in mod.params.values()) / 1e9
print(f"RealizeVDevice on {size:.2f} GB of weights")
print(f"{elapsed * 1e3:.1f} ms, {copied} of {COUNT} weights copied, peak memory up {growth:.0f} MB")
