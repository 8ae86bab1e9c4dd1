"""`Executable.save` and `load`."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import relax_mlir as rx
from building import normal
from compiling import module_of
from relax_mlir import relax
from relax_mlir.relax import op

WEIGHT, X = normal(40, 70), normal(5, 40)


def dense(weight):
    return module_of(lambda _, x: op.matmul(x, relax.const(weight)), x=["n", 40])


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "un modèle.so"
    rx.compile(dense(WEIGHT)).save(path)
    return path


def test_loading_needs_no_compiler(saved):
    script = """if True:
        import sys, numpy as np, relax_mlir as rx
        sys.modules["mlir"] = sys.modules["_relax_mlir"] = None
        print(*rx.load(sys.argv[1], threads=1)(np.ones((1, 40), "f"))[0])"""
    output = subprocess.check_output([sys.executable, "-c", script, saved], text=True)
    assert_allclose(np.array(output.split(), float), WEIGHT.sum(0), atol=1e-5)


def test_saving_over_a_loaded_model(saved):
    first = rx.load(saved)
    rx.compile(dense(-WEIGHT)).save(saved)
    second = rx.load(saved)
    saved.write_bytes(b"")
    assert_allclose(first(X), X @ WEIGHT, atol=1e-5)
    assert_array_equal(second(X), -first(X))
    first.save(saved)
    assert_array_equal(rx.load(saved)(X), first(X))
    assert [path.name for path in saved.parent.iterdir()] == [saved.name]


def test_pickling(saved):
    exe = rx.load(saved)
    assert_array_equal(pickle.loads(pickle.dumps(exe))(X), exe(X))


def test_any_damage_is_refused(saved):
    whole = saved.read_bytes()
    for position in [*range(0, len(whole), len(whole) // 40), *range(len(whole) - 60, len(whole))]:
        flipped = whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :]
        for damaged in (flipped, whole[:position]):
            saved.write_bytes(damaged)
            with pytest.raises(rx.Error, match="modèle.so' is (damaged|not a compiled model)"):
                rx.load(saved)


def test_bad_paths(saved):
    for path in (saved.parent, saved.parent / "missing" / "model.so"):
        with pytest.raises(rx.Error, match="cannot load"):
            rx.load(path)
        with pytest.raises(rx.Error, match="cannot save"):
            rx.load(saved).save(path)


def test_a_model_for_another_cpu_is_saved_but_not_run(tmp_path):
    if "fma4" in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU has FMA4")
    exe = rx.compile(dense(WEIGHT), "cpu -mcpu=bdver2")
    exe.save(tmp_path / "model.so")
    with pytest.raises(rx.Error, match="this CPU lacks .*fma4"):
        exe(X)
    with pytest.raises(rx.Error, match="this CPU lacks .*fma4"):
        rx.load(tmp_path / "model.so")
