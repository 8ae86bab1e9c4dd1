"""Compiling for AArch64 on this machine, and running the saved file under emulation."""

import pickle

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, normal
from compiling import module_of
from emulation import CPUS, Emulated, needs_qemu, target_for
from relax_mlir import relax
from relax_mlir.relax import op

# Larger than a piece of the checksum.
TABLE = normal(33_000, 64)
WEIGHT = np.random.default_rng(0).integers(-128, 128, (64, 40), "int8")


def layer(bb, x):
    sums = op.matmul(x.astype("int16"), relax.const(WEIGHT).astype("int16"), "int32")
    rows = op.take(relax.const(TABLE), op.sum(x.astype("int64"), 1), 0)
    return [sums.astype("float32"), op.nn.softmax(rows)]


@pytest.fixture(scope="module")
def for_three():
    return rx.compile(module_of(layer, "uint8", x=["n", 64]), target_for(*CPUS))


@needs_qemu
def test_each_processor_picks_its_own_code(for_three, tmp_path):
    model = Emulated(pickle.loads(pickle.dumps(for_three)), tmp_path)
    x = np.random.default_rng(1).integers(256, size=(301, 64), dtype="uint8")
    powers = np.exp(TABLE[x.sum(1)])
    expected = x.astype("f") @ WEIGHT, powers / powers.sum(1, keepdims=True)
    for cpu in CPUS:
        level, elements = model(cpu, x)
        assert level == cpu
        assert_same(elements, np.concatenate([each.ravel() for each in expected]), 1e-6)


@needs_qemu
def test_an_older_processor_is_told_what_it_lacks(tmp_path):
    exe = rx.compile(module_of(lambda _, x: x + x, x=[4]), target_for("neoverse-n1"))
    with pytest.raises(RuntimeError, match="this CPU lacks .*dotprod"):
        Emulated(exe, tmp_path)("cortex-a72", normal(4))


def test_it_does_not_run_here(for_three, tmp_path):
    assert for_three.cpu is None
    with pytest.raises(rx.Error, match="lacks what the model was compiled for: aarch64"):
        for_three(np.zeros((1, 64), "uint8"))
    for_three.save(tmp_path / "model.so")
    with pytest.raises(rx.Error, match="it is compiled for aarch64"):
        rx.load(tmp_path / "model.so")


def test_external_code_is_refused():
    code = rx.generate_code(module_of(lambda _, x: x + x, x=[4]), target_for("generic"))
    with pytest.raises(rx.Error, match="cannot be linked for AArch64"):
        rx.link(code, rx.ExternalCode.c_source("int f(void) { return 0; }"))
