"""Products in AMX's tiles, under an emulator of those, and where the system refuses them."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import guarded
import relax_mlir as rx
from building import assert_same, normal
from compiling import module_of, scheduled_for
from relax_mlir import relax, te
from relax_mlir.relax import op

CPU = "sapphirerapids"
HAS_AMX = " amx_tile " in Path("/proc/cpuinfo").read_text()
SUPPORT = Path(guarded.__file__).parent

# Gives the result of each call, and how many products of tiles it took.
CHILD = """
import ctypes, pickle, sys
from guarded import guarded
products, held = (ctypes.c_long.in_dll(ctypes.CDLL(None), n) for n in ("products", "configured"))
results = []
for exe, inputs in pickle.load(sys.stdin.buffer):
    products.value = 0
    results.append((exe(*(guarded(x, True) for x in inputs)), products.value))
    assert not held.value
pickle.dump(results, sys.stdout.buffer)
"""


def random_bytes(dtype, *shape):
    return np.random.default_rng(sum(shape)).integers(256, size=shape).astype(dtype)


def rounded(array):
    return array.astype("bfloat16").astype("float64")


def in_te(x_dtype, w):
    def product(x, w):
        k = te.reduce_axis((0, w.shape[0]))
        return te.compute(
            (x.shape[0], w.shape[1]),
            lambda i, j: te.sum(x[i, k].astype("int32") * w[k, j].astype("int32"), axis=k) + 7,
        )

    return module_of(lambda bb, x: bb.emit_te(product, x, relax.const(w)), x_dtype, x=["n", len(w)])


def cases():
    """Each has an executable, its inputs, their result, and whether that takes tiles."""
    optimize = f"relax-optimize{{cpu={CPU} precision=%s}}"
    for dtypes, depth, width in [(("uint8", "int8"), 4480, 200), (("int8", "uint8"), 128, 48)]:
        w = random_bytes(dtypes[1], depth, width)
        exe = scheduled_for(CPU, in_te(dtypes[0], w), optimize % "f32", threads=3)
        for n in 0, 1, 15, 16, 47, *[150] * (depth < 1000):
            x = random_bytes(dtypes[0], n, depth)
            yield exe, [x], x.astype("i") @ w.astype("i") + 7, n >= 16

    w = random_bytes("int8", 70, 64, 3, 3)

    def convolve(bb, x):
        factors = x.astype("int16"), relax.const(w).astype("int16")
        return op.nn.conv(*factors, strides=2, padding=1, channels_last=True, out_dtype="int32")

    exe = scheduled_for(CPU, module_of(convolve, "uint8", x=[2, "h", "w", 64]), optimize % "f32")
    for sides in (3, 3), (19, 17):
        x = random_bytes("uint8", 2, *sides, 64)
        padded = np.pad(x.astype("i"), [(0, 0), (1, 1), (1, 1), (0, 0)])
        windows = sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2]
        yield exe, [x], np.tensordot(windows, np.moveaxis(w, 0, 3).astype("i"), 3), sides != (3, 3)

    w = normal(2112, 65) / 46
    mod = module_of(lambda _, x: op.nn.relu(x @ relax.const(w)), x=["n", 2112])
    exe = scheduled_for(CPU, mod, optimize % "bf16", threads=2)
    for n in 1, 3, 4, 33:
        x = normal(n, 2112, seed=1)
        yield exe, [x], np.maximum(rounded(x) @ rounded(w), 0).astype("f"), n >= 4

    mod = module_of(
        lambda _, x, y: op.matmul(x, y, "float32"), "bfloat16", x=[2, 20, 96], y=[2, 96, "m"]
    )
    xs = [normal(2, 20, 96).astype("bfloat16"), normal(2, 96, 71, seed=1).astype("bfloat16")]
    product = rounded(xs[0]) @ rounded(xs[1])
    yield scheduled_for(CPU, mod, optimize % "f32"), xs, product.astype("f"), True


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    library, listed = tmp_path_factory.mktemp("amx") / "tiles.so", list(cases())
    source = SUPPORT / "tile_emulator.c"
    subprocess.run(
        [os.environ["CC"], "-O2", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True
    )
    own = {"LD_PRELOAD": str(library), "RELAX_GUARD_PAGES": "1"}
    own["PYTHONPATH"] = os.pathsep.join([str(SUPPORT), *sys.path])

    def run(**environment):
        """Whether each case took tiles, and whether it should if it may."""
        request = pickle.dumps([case[:2] for case in listed])
        command = [sys.executable, "-c", CHILD]
        answer = subprocess.check_output(command, input=request, env=os.environ | own | environment)
        for (result, products), (*_, expected, wanted) in zip(
            pickle.loads(answer), listed, strict=True
        ):
            assert_same(result, expected, 2e-5 * (expected.dtype.kind == "f"))
            yield products > 0, wanted

    return run


def test_products_take_tiles_where_they_have_enough_rows(emulated):
    taken, wanted = zip(*emulated(), strict=True)
    # Real tiles are not counted.
    assert HAS_AMX or taken == wanted


@pytest.mark.parametrize(
    "environment", [{"REFUSE_TILES": "1"}, {"RELAX_DISABLE_CPU_FEATURES": "amx-tile"}]
)
def test_vectors_take_over_where_tiles_are_refused(emulated, environment):
    assert not any(taken for taken, _ in emulated(**environment))


@pytest.mark.parametrize(
    ("cpu", "rows", "weight", "expected"),
    [
        (CPU, 16, (128, 32), True),
        (CPU, 15, (128, 32), False),
        (CPU, 16, (128, 31), False),
        (CPU, 16, (64, 32), False),
        (CPU, 16, (160, 32), False),
        ("icelake-server", 16, (128, 32), False),
    ],
)
def test_small_products_stay_in_vectors(cpu, rows, weight, expected):
    w = relax.const(random_bytes("int8", *weight))

    def body(bb, x):
        return op.matmul(x.astype("int16"), w.astype("int16"), "int32")

    mod = module_of(body, "uint8", x=[rows, weight[0]])
    assert (
        "rx_multiply_matrices" in str(rx.run_pipeline(mod, f"relax-compile{{cpu={cpu}}}"))
    ) == expected
