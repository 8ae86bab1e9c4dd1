"""An operation means the same in `relax.op` and in TE, and that is what NumPy means."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import relax_mlir as rx
from building import run
from compiling import both_paths
from relax_mlir import relax, te, tir, topi

INTEGERS = ["int8", "uint8", "int32", "uint32", "int64", "uint64"]
DIVISIONS = {"floor_divide": operator.floordiv, "floor_mod": operator.mod, "mod": np.fmod}
BITS = {
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
}


def pairs(dtype):
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        numbers = [0, 1, 2, 7, -1, -7, limits.bits - 1, limits.bits, 100, limits.min, limits.max]
        numbers = [number for number in numbers if number >= limits.min]
    else:
        numbers = [0.0, -0.0, 0.1, -0.1, 1, 3, 6, -6, 1e4, 6e4, np.inf, -np.inf, np.nan]
    return [grid.ravel() for grid in np.meshgrid(*[np.array(numbers, dtype)] * 2)]


def in_te(formula):
    return lambda a, b: te.compute(a.shape, lambda i: formula(a[i], b[i]))


@both_paths
@pytest.mark.parametrize("dtype", [*INTEGERS, "float16", "float32", "float64"])
def test_operators_topi_and_te_agree_with_numpy(dtype, options):
    operations = DIVISIONS | (BITS if dtype in INTEGERS else {})

    def body(bb, a, b):
        for name, python in operations.items():
            yield getattr(relax.op, name)(a, b)
            yield bb.emit_te(getattr(topi, name), a, b)
            yield bb.emit_te(in_te(te.fmod if name == "mod" else python), a, b)

    a, b = pairs(dtype)
    results = iter(run(lambda *args: list(body(*args)), a, b, **options))
    for name, python in operations.items():
        with np.errstate(all="ignore"):
            expected = python(a, b)
        for _ in range(3):
            assert_array_equal(actual := next(results), expected, name, strict=True)
            assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all(), name


@pytest.mark.parametrize("dtype", INTEGERS)
def test_constants_and_counts_of_another_dtype(dtype):
    a, _ = pairs(dtype)
    counts = np.resize(np.array([0, 3, 256, 2**32 + 1, -1]), a.shape)
    is_in_range = (counts >= 0) & (counts < 8)
    formulas = [
        (lambda x, k: x % 3, a % 3),
        (lambda x, k: x // 4, a // 4),
        (lambda x, k: ~x >> 2 & 15, ~a >> 2 & 15),
        (lambda x, k: x << k, np.where(is_in_range, a << counts.astype(dtype), 0)),
        (lambda x, k: te.popcount(x), np.bitwise_count(a.view("u" + dtype.lstrip("u")))),
    ]
    results = run(lambda bb, *xs: [bb.emit_te(in_te(f), *xs) for f, _ in formulas], a, counts)
    for actual, (_, expected) in zip(results, formulas, strict=True):
        assert_array_equal(actual, expected.astype(dtype), strict=True)


def test_reinterpret():
    x = np.array([1, -0.0, np.inf], "float32")
    assert_array_equal(run(lambda bb, x: bb.emit_te(topi.reinterpret, x, "uint32"), x), x.view("I"))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda x: x << 1, "needs integers"),
        (lambda x: ~x, "needs a bool or an integer"),
        (lambda x: tir.reinterpret("int8", x), "differ in width"),
    ],
)
def test_bits_of_floats_are_refused(formula, message):
    with pytest.raises(rx.Error, match=message):
        formula(tir.const(1, "float32"))
