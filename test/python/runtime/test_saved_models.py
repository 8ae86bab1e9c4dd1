"""`Executable.save` and `load`."""

import pickle
import resource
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
    saved.unlink()
    assert_allclose(first(X), X @ WEIGHT, atol=1e-5)
    assert_array_equal(second(X), -first(X))
    first.save(saved)
    assert_array_equal(rx.load(saved)(X), first(X))
    assert {path.name for path in saved.parent.iterdir()} == {saved.name, "relax_model.h"}


@pytest.mark.parametrize("target", ["cpu", "cpu -mcpu=x86-64,x86-64-v2"])
def test_pickling(saved, target):
    compiled = rx.compile(dense(WEIGHT), target)
    compiled.save(saved)
    for exe in (compiled, rx.load(saved)):
        buffers = []
        apart = pickle.dumps(exe, 5, buffer_callback=buffers.append)
        for copy in (pickle.loads(pickle.dumps(exe)), pickle.loads(apart, buffers=buffers)):
            assert_allclose(copy(X), X @ WEIGHT, atol=1e-5)


def test_weights_are_stored_once_and_mapped(tmp_path):
    packed, both, x = normal(512, 512), normal(512, 512, seed=1), normal(512, 512, seed=2)

    def body(bb, x):
        shared = bb.emit(relax.const(both))
        return [x @ relax.const(packed), x @ shared, x * shared]

    path = tmp_path / "model.so"
    rx.compile(module_of(body, x=[512, 512])).save(path)
    # Only the weight that is also used as it came is there twice.
    assert 3 < path.stat().st_size / packed.nbytes < 3.5
    exe = rx.load(path)
    assert_allclose(exe(x), [x @ packed, x @ both, x * both], atol=1e-3)
    assert str(path) in Path("/proc/self/maps").read_text()
    del exe
    assert str(path) not in Path("/proc/self/maps").read_text()


def test_saving_needs_no_system_tools(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CC", "absent")
    rx.compile(dense(WEIGHT)).save(tmp_path / "model.so")
    assert_allclose(rx.load(tmp_path / "model.so")(X), X @ WEIGHT, atol=1e-5)


def test_a_failed_save_leaves_the_old_model(saved):
    whole, other = saved.read_bytes(), rx.compile(dense(-WEIGHT))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) // 2, limits[1]))
    try:
        with pytest.raises(rx.Error, match="cannot save to .*too large"):
            other.save(saved)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert saved.read_bytes() == whole
    assert len(list(saved.parent.iterdir())) == 2


def test_other_and_newer_weights_are_refused(saved):
    whole = saved.read_bytes()
    rx.compile(dense(-WEIGHT)).save(saved)
    weights = len(whole) - 2 * WEIGHT.nbytes
    for contents, message in [
        (whole[:weights] + saved.read_bytes()[weights:], "holds the weights of another model"),
        (whole[:-16] + b"\2" + whole[-15:], "has format 2, not 1"),
    ]:
        saved.write_bytes(contents)
        with pytest.raises(rx.Error, match=message):
            rx.load(saved)


def test_any_damage_is_refused(saved):
    whole = saved.read_bytes()
    for position in [
        *range(0, len(whole), len(whole) // 40),
        *range(len(whole) - 180, len(whole), 3),
    ]:
        flipped = whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :]
        for damaged in (flipped, whole[:position]):
            saved.write_bytes(damaged)
            with pytest.raises(
                rx.Error, match="modèle.so' (is damaged|is not a compiled|has format)"
            ):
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
