"""Sizes, struct info, devices and constants: the values that belong to no module."""

import numpy as np
import pytest

import relax_mlir as rx
from building import build, tensor
from relax_mlir import relax, tir

n, m = tir.Var("n"), tir.Var("m")


def test_sizes_compare_and_hash_by_canonical_form():
    assert 2 * (n + 1) == 2 * n + 2
    assert hash(2 * (n + 1)) == hash(n + 2 + n)
    assert n + m - m == n
    assert {n: 1}[n + 0] == 1
    assert (4 * n + 2) // 2 == 2 * n + 1
    assert n - n == 0
    assert n != tir.Var("n")
    assert n + 1 != n
    assert str(tir.Analyzer().simplify((n + 1) * 2 - 1)) == "2 * n + 1"


def test_an_undecided_comparison_has_no_truth_value():
    with pytest.raises(rx.Error, match="no truth value"):
        bool(n < m)


def test_analyzer():
    decide = tir.Analyzer().decide
    assert [decide(c) for c in (n <= n + m, n < n + 1, n >= 0, n + 1 != n)] == [True] * 4
    assert [decide(c) for c in (n > n + m, n < 0, n + 1 == n)] == [False] * 3
    assert [decide(c) for c in (n <= m, n == m, n > 0)] == [None] * 3


def test_a_long_chain_of_sizes_does_not_recurse():
    size = n
    for _ in range(20_000):
        size = size + 1
    assert relax.TensorStructInfo([size]).shape == [n + 20_000]


def test_degrees_of_knowledge():
    assert relax.TensorStructInfo([n, None]).shape == (n, None)
    rank_only, unknown = relax.TensorStructInfo(ndim=2), relax.TensorStructInfo()
    assert (rank_only.shape, rank_only.ndim, unknown.ndim) == (None, 2, -1)
    assert relax.TensorStructInfo([None, None]) == rank_only


@pytest.mark.parametrize(
    "info",
    [
        relax.TensorStructInfo([n, 2 * n + 1, n // 2, tir.min(n, 3)], "uint8"),
        relax.TensorStructInfo([], "bfloat16", vdevice="cuda:1"),
        relax.TensorStructInfo(ndim=3, dtype="bool"),
        relax.TensorStructInfo(dtype="float64"),
        relax.ShapeStructInfo([n, -1]),
        relax.PrimStructInfo("float32"),
        relax.PrimStructInfo(value=n),
        relax.BufferStructInfo([n, 4], "int32", access="read"),
        relax.TupleStructInfo([relax.TensorStructInfo([n]), relax.TupleStructInfo([])]),
    ],
)
def test_struct_info_is_read_back_from_a_module(info):
    mod = build([relax.Var("x", info)], lambda bb, x: ())
    assert mod["main"].struct_info.params == (info,)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: relax.TensorStructInfo([-1]), "negative size"),
        (lambda: relax.TensorStructInfo([1.5]), "must be an integer, not float"),
        (lambda: relax.TensorStructInfo(["n"]), "must be an integer, not str"),
        (lambda: relax.TensorStructInfo([2**63]), "64 bits"),
        (lambda: relax.TensorStructInfo([n * 2**62 * 4]), "overflows"),
        (lambda: relax.TensorStructInfo([1] * 65), "the limit is 64"),
        (lambda: relax.TensorStructInfo([1], "complex64"), "unsupported dtype 'complex64'"),
        (lambda: relax.TensorStructInfo([1], ndim=2), "ndim is 2"),
        (lambda: relax.TensorStructInfo([1], vdevice="cuda:x"), "not a device"),
        (lambda: relax.BufferStructInfo([1], access="write"), "'read', 'out' or 'inout'"),
        (lambda: relax.Var("x", [4]), "must be of type StructInfo"),
        (lambda: relax.const("text"), "cannot make a constant"),
        (lambda: relax.const([[1], [1, 2]]), "cannot make a constant"),
        (lambda: relax.const(300, "uint8"), "cannot make a constant"),
        (lambda: relax.const(2**40), "cannot make a constant"),
    ],
)
def test_bad_values_are_refused_at_the_users_line(make, message):
    with pytest.raises(rx.Error, match=rf"test_struct_info.py:\d+:\d+: error: .*{message}"):
        make()


def test_values_are_immutable():
    x = tensor("x", [n])
    for target, field in ((x, "name_hint"), (x.struct_info, "dtype"), (n, "dtype")):
        with pytest.raises(AttributeError):
            setattr(target, field, "other")


def test_devices():
    assert rx.VDevice("cuda", 1) == rx.VDevice("cuda:1") != rx.VDevice("cuda")
    assert rx.VDevice("llvm").kind == "cpu"
    device = rx.VDevice("cuda", 1, "shared", {"arch": "sm_90"})
    x = tensor("x", [1], vdevice="cuda:1")
    mod = build([x], lambda bb, x: x, vdevices=["cpu", device])
    assert mod.vdevices == (rx.VDevice("cpu"), device)
    assert mod["main"].struct_info.params[0].vdevice == device
    with pytest.raises(rx.Error, match="unknown device cuda:1; the module lists cpu:0"):
        build([x], lambda bb, x: x, vdevices=["cpu"])


@pytest.mark.parametrize("size", [3, 1000])
def test_a_constant_is_copied_and_cannot_be_written(size):
    array = np.ones(size, np.float32)
    constant = relax.const(array)
    array[:] = 7
    assert (constant.data == 1).all()
    with pytest.raises(ValueError, match="WRITEABLE"):
        constant.data.setflags(write=True)


def test_default_dtypes_of_constants():
    values = [1, 1.0, True, [1, 2], np.int64(1), np.ones(2)]
    expected = ["int32", "float32", "bool", "int32", "int64", "float64"]
    assert [relax.const(value).struct_info.dtype for value in values] == expected
