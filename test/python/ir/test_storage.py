"""Modules are stored exactly, and what is damaged is refused."""

import hashlib
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import c_api
import relax_mlir as rx
from building import assert_same, build, normal, tensor
from relax_mlir import relax, testing, tir
from relax_mlir.ir import storage
from relax_mlir.relax import op

SUPPORT = Path(__file__).parents[1] / "support"
STORED = SUPPORT.with_name("stored")


def copies(mod, tmp_path):
    mod.save(tmp_path / "module")
    return [
        rx.IRModule.parse(mod.text(locations=True), mod.params),
        rx.IRModule.parse(mod.bytecode(), mod.params),
        rx.IRModule.load(tmp_path / "module"),
        pickle.loads(pickle.dumps(mod)),
    ]


def test_m3_constants_round_trip_bit_for_bit(tmp_path):
    payload = np.array([0x7FC01234, 0xFF800001], np.uint32).view(np.float32)
    special = np.array([np.inf, -np.inf, np.nan, -0.0, 1e-45])
    arrays = [
        payload,
        normal(1000, 1000),
        *(special.astype(t) for t in ("e", "f", "d", "bfloat16")),
    ]
    mod = build([], lambda bb: [relax.const(array) for array in arrays])
    for copy in copies(mod, tmp_path):
        rx.assert_structural_equal(copy, mod)
        assert [x.tobytes() for x in rx.compile(copy)()] == [x.tobytes() for x in arrays]


def test_every_stage_round_trips(tmp_path):
    class Checker:
        stages = 0

        def run_after_pass(self, mod, info):
            self.stages += 1
            for copy in copies(mod, tmp_path):
                assert copy.text(locations=True) == mod.text(locations=True)
                assert rx.structural_hash(copy) == rx.structural_hash(mod)
                assert list(copy.params) == list(mod.params)

    with rx.PassContext(instruments=[checker := Checker()]):
        rx.compile(rx.IRModule.load(STORED / "version-1.module"), allow_external_code=True)
    assert checker.stages > 20


def test_what_a_loop_carries_keeps_its_location(tmp_path):
    def step(bb, y, z):
        return False, [bb.emit(bb.emit(y + z, "sum") + z, "sum"), z]

    x = tensor("x", [2])
    mod = build([x], lambda bb, x: bb.emit_loop(True, [x, x], lambda y, z: step(bb, y, z)))
    assert {c.text(locations=True) for c in copies(mod, tmp_path)} == {mod.text(locations=True)}
    assert "loc" not in str(mod)


def test_the_hash_ignores_names_and_sees_structure():
    def make(name, symbol, scale=2.0, dtype="float32", size=4):
        x = tensor(name, [tir.Var(symbol), size], dtype)
        return build([x], lambda bb, x: bb.emit(op.flatten(x * scale), name + "!"))

    assert rx.structural_hash(make("a", "n")) == rx.structural_hash(make("b", "m"))
    assert rx.structural_hash(make("a", "n")["main"]) == rx.structural_hash(make("b", "m")["main"])
    others = [
        make("a", "n", **change)
        for change in ({}, {"scale": 3.0}, {"dtype": "float64"}, {"size": 5})
    ]
    others.append(others[0].with_attr("key", 1))
    assert len(set(map(rx.structural_hash, others))) == len(others)


@pytest.mark.parametrize("form", ["module", "mlir", "mlirbc"])
def test_version_1_still_opens(form):
    saved = rx.IRModule.load(STORED / "version-1.module")
    path = STORED / f"version-1.{form}"
    mod = saved if form == "module" else rx.IRModule.parse(path.read_bytes(), saved.params)
    rx.assert_structural_equal(mod, saved)
    x, state = normal(3, 8), np.ones((3, 8), np.float32)
    result = rx.compile(mod, allow_external_code=True)(x, state)
    assert_same(
        [result, state], [-np.maximum(x @ np.arange(80).reshape(8, 10), 0).astype("f") * 4, x + 1]
    )
    assert (mod.attrs["note"], mod["main"].attrs["größe"]) == ("kept", [1, -0.0])


def unpickled(name):
    return pickle.loads((STORED / f"version-1.{name}.pickle").read_bytes())


def test_compiled_models_and_pickles_of_version_1_still_run():
    models = [rx.load(STORED / "version-1.so"), unpickled("executable")]
    with c_api.Model(STORED / "version-1.so") as in_c:
        for model in [*models, rx.compile(unpickled("module")), lambda x: in_c(x)[0]]:
            x = normal(3, 8)
            assert_same(model(x), np.maximum(x @ np.arange(80, dtype="f").reshape(8, 10), 0), 1e-4)


PRODUCT = """
@T.prim_func
def main(A: T.Buffer((8, 32)), B: T.Buffer((32, 16)), C: T.Buffer((8, 16))):
    for i, k, j in T.grid(8, 32, 16):
        with T.block("C"):
            vi, vk, vj = T.axis.remap("SRS", [i, k, j])
            with T.init():
                C[vi, vj] = T.float32(0)
            C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]
"""


def test_traces_of_version_1_replay_as_they_did():
    """Their `get_loops` gave a block's axes first, however its loops were written."""
    expected = rx.IRModule.parse((STORED / "version-1.scheduled.mlir").read_text())
    sch = tir.Schedule(mod := rx.IRModule({"main": rx.script.from_source(PRODUCT)}))
    unpickled("trace").apply_to_schedule(sch)
    rx.assert_structural_equal(sch.mod, expected)
    replay = tir.transform.ReplayTrace(trace=str(STORED / "version-1.trace.mlir"))
    rx.assert_structural_equal(replay(mod), expected)


def test_newer_versions_say_so(tmp_path, monkeypatch):
    mod = testing.random_module(0)
    body = mod.bytecode()[:-33] + b"\x02"
    with pytest.raises(rx.Error, match="version 2, which needs a newer relax-mlir"):
        rx.IRModule.parse(body + hashlib.sha256(body).digest())
    # The section of a dialect's version, of one byte. MLIR stores the number n as 2n + 1.
    body = mod.bytecode()[:-32].replace(b"\x07\x03\x03", b"\x07\x03\x05", 1)
    with pytest.raises(rx.Error, match="version 2 of the relax dialect; this release reads up to"):
        rx.IRModule.parse(body + hashlib.sha256(body).digest())
    with monkeypatch.context() as patch:
        patch.setattr(storage, "_VERSION", 2)
        mod.save(tmp_path / "module")
    with pytest.raises(rx.Error, match="version 2, which needs a newer relax-mlir"):
        rx.IRModule.load(tmp_path / "module")


@pytest.mark.parametrize("kind", ["saved", "bytecode", "text"])
def test_3000_damaged_files_under_a_memory_cap(kind):
    command = [sys.executable, SUPPORT / "damage.py", kind, "3000"]
    refused, accepted = map(int, subprocess.check_output(command, timeout=600).split())
    assert refused + accepted == 3000
    assert accepted < 1500 if kind == "text" else accepted == 0
