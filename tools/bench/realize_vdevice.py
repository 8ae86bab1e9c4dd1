"""How device inference scales with the size of a function."""

from functools import partial

from timing import median_seconds

import relax_mlir as rx
from relax_mlir import relax


def chain(ops: int) -> rx.IRModule:
    """Additions, with a hint on every hundredth that moves them to the other device."""
    bb = relax.BlockBuilder(vdevices=[rx.VDevice("cpu"), rx.VDevice("cuda")])
    x = relax.Var("x", relax.TensorStructInfo([4], "float32"))
    with bb.function("main", [x]):
        for index in range(ops):
            device = ("cpu", "cuda")[index // 100 % 2]
            x = bb.emit(relax.op.add(x, x) if index % 100 else relax.op.hint_on_device(x, device))
        bb.emit_func_output(x)
    return bb.get()


realize = relax.transform.RealizeVDevice()
calls = [partial(realize, chain(ops)) for ops in (10_000, 100_000)]
# Many rounds, since the machine's speed drifts by more than the ratio's margin.
small, large = median_seconds(calls, rounds=15, round_seconds=0.1)
print("RealizeVDevice, with cloning and verifying the module")
print(f"10,000 ops {small:.3f} s, 100,000 ops {large:.3f} s: {large / small:.1f}x the time")
