"""Calls that would never end, or not for years. Each test hangs if its way to stop them fails."""

import concurrent.futures
import ctypes
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import c_api
import relax_mlir as rx
from relax_mlir import relax, te, tir
from relax_mlir.relax import op

n = tir.Var("n", "int64")
#: With 2^20 elements a call is endless, and with two it is short.
ENDLESS, SHORT = np.ones(1 << 20, "float32"), np.ones(2, "float32")


def graph_loop(bb, x):
    def step(total):
        return op.sum(x) > 2, [total + 1]

    return bb.emit_loop(True, [op.sum(x)], step)[0]


def nested_sums(bb, x):
    def compute(x):
        j, k, r = (te.reduce_axis((0, n)) for _ in range(3))
        return te.compute([n], lambda i: te.max(x[j] * x[k] + x[r] + x[i], axis=[j, k, r]))

    return op.sum(bb.emit_te(compute, x))


def one_scalar_loop(bb, x):
    def compute(x):
        k = te.reduce_axis((0, n * n))
        return te.compute([], lambda: te.max(x[k * k % n], axis=k))

    return bb.emit_te(compute, x)


def product(bb, x):
    def compute(x):
        k = te.reduce_axis((0, n * n))
        return te.compute([64, 64], lambda i, j: te.sum(x[(i + k) % n] * x[(j + k) % n], axis=k))

    return op.max(bb.emit_te(compute, x))


def compiled(body, **options):
    x, bb = relax.Var("x", relax.TensorStructInfo([n], "float32")), relax.BlockBuilder()
    with bb.function("main", [x]):
        bb.emit_func_output(body(bb, x))
    return rx.compile(bb.get(), **options)


@pytest.mark.parametrize("options", [{"threads": 2}, {"threads": 1}, {"schedule": False}])
@pytest.mark.parametrize(
    ("body", "result"), [(graph_loop, 3), (nested_sums, 6), (one_scalar_loop, 1), (product, 4)]
)
def test_a_time_limit(body, result, options):
    exe = compiled(body, **options)
    exe.time_limit = 0.02
    with pytest.raises(rx.Error, match="^the call passed its time limit of 0.02 s$"):
        exe(ENDLESS)
    for limit in 1000, None:
        exe.time_limit = limit
        assert exe(SHORT) == result and exe.time_limit == limit


@pytest.mark.parametrize("limit", [0, -1, float("nan"), "1"])
def test_what_is_no_time_limit(limit):
    with pytest.raises(rx.Error, match="a time limit is None or a positive number"):
        compiled(graph_loop).time_limit = limit


def stop_until_done(stop, *calls):
    """The errors of the calls, each in a thread."""
    with concurrent.futures.ThreadPoolExecutor(len(calls)) as pool:
        futures = [pool.submit(call) for call in calls]
        while not all(future.done() for future in futures):
            time.sleep(0.01)
            stop()
    return [str(future.exception()) for future in futures]


def test_another_thread_stops_all_calls():
    exe = compiled(nested_sums, threads=2)
    assert stop_until_done(exe.stop, *[lambda: exe(ENDLESS)] * 3) == ["the call was stopped"] * 3
    exe.stop()
    assert exe(SHORT) == 6


def test_from_c(tmp_path):
    compiled(graph_loop).save(tmp_path / "model.so")
    with c_api.Model(tmp_path / "model.so") as model:
        library = model.library
        errors = stop_until_done(
            lambda: library.rx_model_stop(model.handle), lambda: model(ENDLESS)
        )
        assert errors == ["the call was stopped"]
        library.rx_model_limit_time(model.handle, ctypes.c_double(0.01))
        with pytest.raises(c_api.Refused, match="its time limit of 0.01 s"):
            model(ENDLESS)
        library.rx_model_limit_time(model.handle, ctypes.c_double(0))
        assert model(SHORT) == [3]


CTRL_C = """
import signal, sys, time, numpy as np, relax_mlir as rx
exe, x = rx.load(sys.argv[1]), np.ones(1 << 20, "float32")
# The second goes by the general path, and follows a new handler as a notebook's cell does.
for call in exe, exe.profile:
    try:
        print("calling", flush=True)
        call(x)
    except KeyboardInterrupt:
        print(exe(x[:2]), flush=True)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    time.sleep(0.02)
signal.signal(signal.SIGINT, lambda *_: print("handled"))
exe.time_limit = 1
try:
    print("calling", flush=True)
    exe(x)
except rx.Error as error:
    print(error)
"""


def test_ctrl_c(tmp_path):
    compiled(nested_sums).save(tmp_path / "model.so")
    command = [sys.executable, "-c", CTRL_C, tmp_path / "model.so"]
    lines = []

    def count_ticks():
        return int(Path(f"/proc/{child.pid}/stat").read_text().split()[13])

    # A shell ignores the signal in what it starts in the background.
    usual = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **usual) as child:
        for line in child.stdout:
            if line != "calling\n":
                lines.append(line.strip())
                continue
            start = count_ticks()
            while count_ticks() < start + 3 and child.poll() is None:
                time.sleep(0.005)
            child.send_signal(signal.SIGINT)
    assert lines == ["6.0", "6.0", "handled", "the call passed its time limit of 1 s"]


def test_a_model_of_the_first_release_cannot_be_stopped(root):
    exe = rx.load(root / "test" / "python" / "stored" / "version-1.so")
    with pytest.raises(rx.Error, match="compiled before calls could be stopped"):
        exe.time_limit = 1
