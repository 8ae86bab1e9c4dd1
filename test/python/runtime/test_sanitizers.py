"""The runtime under ASan, UBSan and TSan. `make test-sanitize` sets RELAX_SOAK, for all of it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import relax_mlir as rx
import sanitized
from relax_mlir import linker, relax, te, tir
from relax_mlir.relax import op
from relax_mlir.runtime import storage

SOAK = bool(os.environ.get("RELAX_SOAK"))
soak_only = pytest.mark.skipif(not SOAK, reason="part of make test-sanitize")
SUPPORT = Path(__file__).parents[1] / "support"


def stressed_module():
    n = tir.Var("n", "int64")
    x, empty = (relax.Var("x", relax.TensorStructInfo([n, k], "float32")) for k in (64, 0))
    row = relax.Var("row", relax.TensorStructInfo([1], "int64"))
    bb = relax.BlockBuilder()
    with bb.function("main", [x, row]):
        y = bb.emit(op.nn.softmax(x @ relax.const(np.full((64, 64), 0.5, "float32"))))
        bb.emit_func_output([y, op.take(y, row, 0)])
    with bb.function("huge", [empty]):
        bb.emit_func_output(bb.emit_te(lambda _: te.compute((n * n,), lambda i: i), empty))
    with bb.function("say", [x], pure=False):
        bb.emit(op.assert_op(op.sum(x) < 0.0, [x], format="{}"))
        bb.emit_func_output(x)
    endless = rx.IRModule.parse("""
        relax.func @endless(%k: i64) -> i64 {
          %y = relax.call @endless(%k) : (i64) -> i64
          relax.return %y : i64
        }""")
    return bb.get().with_function("endless", endless["endless"])


@pytest.mark.parametrize(
    "sanitizers", ["address,undefined", pytest.param("thread", marks=soak_only)]
)
def test_threads_and_failures_from_c(sanitizers, tmp_path, monkeypatch):
    code = rx.generate_code(stressed_module(), threads=4)
    artifact = rx.link(code)._packed()
    sanitized.use_sanitizers(sanitizers, tmp_path, monkeypatch)
    # This process cannot load that library, so the ordinary one sums the file for it.
    monkeypatch.setattr(
        artifact.library, "image", linker._link_in(tmp_path, code, []).library.image
    )
    storage.save(artifact, tmp_path / "model.so")

    command = [
        os.environ["CC"],
        *sanitized.flags(sanitizers),
        SUPPORT / "stress.c",
        "-I.",
        "-pthread",
    ]
    command += ["./model.so", "-Wl,--allow-shlib-undefined", "-o", "stress"]
    subprocess.run(command, cwd=tmp_path, check=True)
    options = dict.fromkeys(("ASAN_OPTIONS", "TSAN_OPTIONS"), "allocator_may_return_null=1")
    # TSan cannot place its shadow among all the addresses that recent kernels choose from.
    command = ["setarch", "-R", "./stress", "500" if SOAK else "10"]
    environment = options | {"PATH": os.environ["PATH"]}
    assert subprocess.check_output(command, cwd=tmp_path, env=environment) == b"done\n"


@soak_only
def test_the_runtimes_own_tests():
    names = ("runtime", "foreign_calls", "c_api", "kernel_calls", "arithmetic", "saved_models")
    command = [sys.executable, "-m", "pytest", "-p", "sanitized", "--capture=sys", "-x"]
    command += [next(SUPPORT.parent.glob(f"*/test_{name}.py")) for name in names]
    # These start other programs on a model, or measure memory, which ASan holds back.
    command += ["-k", "not (emulation or header or no_compiler or bounded or stored_once)"]
    environment = os.environ | {
        # ASan can wrap `throw` only if the C++ library is there from the start.
        "LD_PRELOAD": f"{sanitized.library('address')}:libstdc++.so.6",
        "PYTHONPATH": f"{SUPPORT}:{os.environ['PYTHONPATH']}",
        # Python keeps memory until it exits, so leaks are left to the C program.
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
    }
    assert subprocess.run(command, env=environment).returncode == 0
