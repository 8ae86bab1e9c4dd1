"""Long and rough use. `make test-soak` sets RELAX_SOAK, for the full sizes."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import relax_mlir as rx
from building import normal
from compiling import module_of
from long_graph import layers, layers_in_numpy, long_graph, weights_for
from relax_mlir import relax, te
from relax_mlir.relax import op

SOAK = bool(os.environ.get("RELAX_SOAK"))
soak_only = pytest.mark.skipif(not SOAK, reason="part of make test-soak")
SUPPORT = Path(__file__).parents[1] / "support"


def usage():
    """Megabytes resident, and then the counts of mappings, files and threads."""
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    mappings = Path("/proc/self/maps").read_text().count("\n")
    counts = (len(os.listdir(f"/proc/self/{kind}")) for kind in ("fd", "task"))
    return np.array([pages * os.sysconf("SC_PAGE_SIZE") / 1e6, mappings, *counts])


def dense(weight):
    return module_of(lambda _, x: op.tanh(x @ relax.const(weight)), x=["n", len(weight)])


def test_threads_call_with_changing_shapes():
    weight, x = normal(64, 96) / 8, normal(700, 64)
    exe, expected = rx.compile(dense(weight), threads=2), np.tanh(x @ weight)

    def work(seed, calls):
        bounds = np.sort(np.random.default_rng([seed, calls]).integers(len(x), size=(calls, 2)))
        return sum(np.allclose(exe(x[a:b]), expected[a:b], atol=1e-5) for a, b in bounds)

    with ThreadPoolExecutor(8) as pool:
        calls = 10_000 if SOAK else 300
        list(pool.map(work, range(8), [calls // 10 + 100] * 8))
        before = usage()
        assert list(pool.map(work, range(8), [calls] * 8)) == [calls] * 8
        growth = usage()[0] - before[0]
    print(f"8 threads x {calls} calls: {before[0]:.0f} MB, then {growth:+.1f} MB")
    assert growth < 16


def test_a_call_releases_the_gil():
    def body(bb, flag):
        # It ends only when Python, on another thread, has written to the array.
        return bb.emit_loop(relax.const(True), flag, lambda seen: (seen < 1.0, flag + seen * 0.0))

    exe, flag = rx.compile(module_of(body, flag=[])), np.zeros((), "float32")
    threading.Timer(0.05, flag.fill, [1]).start()
    assert exe(flag) == 1


def test_compiling_and_dropping_leaves_nothing(tmp_path):
    x = normal(3, 512)

    def cycle(seed):
        weight = normal(512, 512, seed=seed) / 23
        rx.compile(dense(weight), threads=2).save(tmp_path / "model.so")
        assert_allclose(rx.load(tmp_path / "model.so")(x), np.tanh(x @ weight), atol=1e-4)

    cycles = 200 if SOAK else 6
    for seed in range(cycles // 10 + 2):
        cycle(seed)
    before = usage()
    for seed in range(cycles):
        cycle(seed)
    growth = usage() - before
    print(f"{cycles} cycles: {before[0]:.0f} MB, then {growth[0]:+.1f} MB")
    # Each cycle handles 3 MB of weights.
    assert (growth <= [10, 10, 0, 0]).all()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_compiles_and_calls():
    weight, x = normal(16, 64), normal(20_000, 16)
    exe, done = rx.compile(dense(weight), threads=2), threading.Event()

    def keep_calling():
        while not done.is_set():
            exe(x)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(keep_calling)
        if not (child := os.fork()):
            try:
                signal.alarm(60)
                assert_allclose(exe(x), np.tanh(x @ weight), atol=1e-4)
                actual = rx.compile(long_graph(300), threads=2)(x[:99])
                assert_allclose(actual, layers_in_numpy(x[:99], weights_for(300)), atol=1e-4)
                os._exit(0)
            finally:
                os._exit(1)
        done.set()
    assert os.waitpid(child, 0)[1] == 0


@pytest.fixture
def ctrl_c():
    """A background job starts with it ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("step", ["run_pipeline", "emit_objects"])
def test_ctrl_c_stops_a_compile(step, monkeypatch):
    mod, native = long_graph(10_000 if SOAK else 1000), rx.codegen.native
    original, times = getattr(native, step), []

    def timed(*arguments):
        start = time.process_time()
        try:
            if times:
                threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
            return original(*arguments)
        finally:
            times.append(time.process_time() - start)

    monkeypatch.setattr(native, step, timed)
    rx.generate_code(mod)
    with pytest.raises(KeyboardInterrupt):
        rx.generate_code(mod)
    print(f"{step} takes {times[0]:.2f} s of CPU, and {times[1]:.2f} s if interrupted")
    assert not SOAK or times[1] < times[0] * 0.6


def test_values_cross_the_parts_of_a_long_graph():
    weights = weights_for(250)

    def body(bb, x, limit):
        def step(count, y):
            y = bb.emit_if(count > 0.0, lambda: layers(bb, y, weights), lambda: y + first)
            return count + 1.0 < limit, [count + 1.0, y]

        first = layers(bb, x, weights)
        looped = bb.emit_loop(relax.const(True), [relax.const(0.0), first], step)
        return [layers(bb, looped[1], weights), first, op.take(x, op.astype(limit, "int64"), 0)]

    exe, x = rx.compile(module_of(body, x=["n", 16], limit=[]), schedule=False), normal(5, 16)
    y = 2 * (first := layers_in_numpy(x, weights))
    for _ in range(3):
        y = layers_in_numpy(y, weights)
    for actual, expected in zip(exe(x, np.float32(3)), (y, first, x[3]), strict=True):
        assert_allclose(actual, expected, atol=1e-4)
    with pytest.raises(rx.Error, match="out of range"):
        exe(x, np.float32(5))


def test_a_size_that_linux_would_grant_but_cannot_hold_is_an_error():
    def iota(x):
        return te.compute((x.shape[0],), lambda i: i.astype("int8"))

    exe = rx.compile(module_of(lambda bb, x: bb.emit_te(iota, x), "int8", x=["n", 0]))
    lines = Path("/proc/meminfo").read_text().splitlines()
    sizes = {name: int(size) << 10 for name, size, *_ in map(str.split, lines)}
    with pytest.raises(rx.Error, match="not enough memory"):
        exe(np.empty((sizes["MemTotal:"] + sizes["SwapTotal:"] - (1 << 20), 0), np.int8))


@pytest.mark.parametrize("kind", ["compiled", "checkpoint", "onnx", "text", "saved", "bytecode"])
def test_damaged_files(kind):
    if not SOAK and kind not in ("compiled", "checkpoint"):
        pytest.skip("part of make test-soak")
    count = 5000 if SOAK else 200
    command = [sys.executable, SUPPORT / "damage.py", kind, str(count), "1"]
    refused, accepted = map(int, subprocess.check_output(command).split())
    print(f"{kind}: {refused} refused, {accepted} still valid")
    # Only our own formats have checksums.
    assert refused == count if kind in ("compiled", "saved", "bytecode") else refused > count / 3


@soak_only
def test_cost_grows_with_the_graph_and_no_faster():
    (small_time, small_bytes), (time_, bytes_) = (
        map(
            float, subprocess.check_output([sys.executable, SUPPORT / "long_graph.py", ops]).split()
        )
        for ops in ("10000", "100000")
    )
    print(f"10,000 ops: {small_time:.1f} s, {small_bytes / 1e6:.0f} MB")
    print(f"100,000 ops: {time_:.1f} s, {bytes_ / 1e6:.0f} MB")
    assert time_ <= 12 * small_time
    assert bytes_ <= 12 * small_bytes
