"""Short ways to build and run a one-function module."""

import numpy as np

import relax_mlir as rx
from relax_mlir import relax, tir


def symbols(names):
    return [tir.Var(name, "int64") for name in names.split()]


def tensor(name, shape, dtype="float32", **options):
    return relax.Var(name, relax.TensorStructInfo(shape, dtype, **options))


def build(params, body, vdevices=None, **options):
    """A module whose `main` returns `body(bb, *params)`."""
    bb = relax.BlockBuilder(vdevices=vdevices)
    with bb.function("main", params, **options):
        bb.emit_func_output(body(bb, *params))
    return bb.get()


def run(body, *arrays, **options):
    """Compiles `body` for the shapes of the arrays, and calls it on them."""
    params = [tensor(f"x{i}", array.shape, array.dtype) for i, array in enumerate(arrays)]
    return rx.compile(build(params, body), **options)(*arrays)


def both_ways(mod):
    """The tuned executable, and the one with plain loops."""
    return [rx.compile(mod), rx.compile(mod, schedule=False)]


def count(mod, op):
    return relax.analysis.count_ops(mod).get(op, 0)


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape, np.float32).astype(dtype)


def assert_same(actual, expected, tolerance=1e-5):
    """Also of one dtype and shape. Several results are compared in turn."""
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, tolerance)
        return
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
    else:
        np.testing.assert_allclose(
            actual.astype(float), expected.astype(float), tolerance, tolerance
        )


def assert_close(actual, expected, tolerance=1e-5):
    """Of one shape, whatever the dtypes."""
    assert_same(actual, np.asarray(expected, actual.dtype), tolerance)
