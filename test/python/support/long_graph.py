"""A graph of any length. `long_graph.py OPS` compiles one, and prints its seconds and bytes."""

import resource
import sys
import time

import numpy as np

import relax_mlir as rx
from compiling import module_of
from relax_mlir import relax
from relax_mlir.relax import op

OPS_PER_LAYER = 5


def weights_for(ops):
    return np.random.default_rng(0).standard_normal((ops // OPS_PER_LAYER, 16, 16), "f") / 8


def layers(bb, x, weights):
    y = x
    for weight in weights:
        hidden = bb.emit(op.tanh(y @ relax.const(weight)))
        y = bb.emit(op.nn.softmax(hidden + y) - x)
    return y


def layers_in_numpy(x, weights):
    y = x
    for weight in weights:
        powers = np.exp(np.tanh(y @ weight) + y)
        y = powers / powers.sum(-1, keepdims=True) - x
    return y


def long_graph(ops):
    return module_of(lambda bb, x: layers(bb, x, weights_for(ops)), x=["n", 16])


def main(ops):
    mod, start = long_graph(ops), time.process_time()
    exe = rx.compile(mod)
    seconds = time.process_time() - start
    x = np.random.default_rng(1).standard_normal((3, 16), "f")
    np.testing.assert_allclose(exe(x), layers_in_numpy(x, weights_for(ops)), atol=1e-4)
    print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)


if __name__ == "__main__":
    main(int(sys.argv[1]))
