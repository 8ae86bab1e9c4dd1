"""Calling compiled functions: arguments, results, errors, memory and threads."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import relax_mlir as rx
from building import normal
from compiling import both_paths, module_of
from relax_mlir import relax, te, tir
from relax_mlir.relax import op


@pytest.fixture(scope="module")
def add():
    return rx.compile(module_of(lambda _, x, y: x + y, x=["n", 4], y=["n", 4]), threads=2)


@pytest.fixture(scope="module")
def accumulate():
    n = tir.Var("n", "int64")
    kb = tir.KernelBuilder()
    state, term = kb.buffer("state", [n]), kb.buffer("term", [n])
    with kb.block(n) as (i,):
        state[i] = state[i] + term[i]
    return kb.get()


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


class Exported:
    """An array that offers only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_inputs_of_any_layout(add):
    x = normal(6, 4)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(6, 4)
    for same in (
        np.asfortranarray(x),
        x[::-1].copy()[::-1],
        unaligned,
        x.astype(">f4"),
        Exported(x),
    ):
        assert_array_equal(add(same, y=x), 2 * x, strict=True)
    assert_array_equal(add(y=np.broadcast_to(np.float32(1), (6, 4)), x=x), x + 1)


GOOD = np.zeros((2, 4), np.float32)


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((GOOD,), {}, "takes 2 arguments .* missing 'y'"),
        ((GOOD,) * 3, {}, "takes 2 arguments .* was given 3"),
        ((GOOD,), {"z": GOOD}, "no parameter 'z'"),
        ((GOOD,), {"x": GOOD}, "'x' of 'main' was given twice"),
        ((GOOD, GOOD.astype("d")), {}, "'y' of 'main': expected dtype float32, got float64"),
        ((GOOD, GOOD[0]), {}, r"'y' of 'main': expected rank 2, got rank 1 \(shape \[4\]\)"),
        ((GOOD, GOOD[:, :3]), {}, "axis 1 of parameter 'y' of 'main' is 3, but must be 4"),
        (
            (GOOD, GOOD[:1]),
            {},
            "'y' of 'main' is 1, but must be n = 2, like axis 0 of parameter 'x'",
        ),
        ((GOOD, None), {}, "'y' of 'main': expected a NumPy or DLPack array, got None"),
    ],
)
def test_bad_arguments_are_named(add, args, kwargs, message):
    with pytest.raises(rx.Error, match=message):
        add(*args, **kwargs)
    assert_array_equal(add(GOOD, GOOD), GOOD)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "cuda"}, "no back end for target kind 'cuda'"),
        ({"target": "cpu -mcpu=z80"}, "unknown CPU 'z80'"),
        ({"target": "cpu -fast"}, "unknown target option '-fast'"),
        ({"threads": 0}, "threads must be"),
        ({"threads": 1.5}, "threads must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(rx.Error, match=message):
        rx.compile(module_of(lambda _, x: x, x=[1]), **options)


def test_scalars_shapes_and_tuples_pass_through():
    pair = relax.TupleStructInfo(
        [relax.TensorStructInfo(None, "int8"), relax.ShapeStructInfo(ndim=2)]
    )
    mod = module_of(
        lambda _, t, k, f: [t[1], [op.shape_of(t[0]), t[0]], k, f],
        t=pair,
        k=relax.PrimStructInfo("uint8"),
        f=relax.PrimStructInfo("float64"),
    )
    exe, x = rx.compile(mod), np.ones((1, 2, 3), np.int8)
    shape, (sizes, same), k, f = exe((x, (-5, 2**62)), 200, 0.1)
    assert (shape, sizes, k, f) == ((-5, 2**62), (1, 2, 3), 200, 0.1)
    assert_array_equal(same, x, strict=True)
    with pytest.raises(rx.Error, match="'k' of 'main': the value does not fit in uint8"):
        exe((x, (1, 2)), 256, 0.1)
    with pytest.raises(
        rx.Error, match="item 1 of parameter 't' of 'main': expected 2 items, got 1"
    ):
        exe((x, (1,)), 1, 0.1)


@pytest.mark.parametrize("n", [3, 1 << 19])
def test_results_share_no_memory(n):
    weight = relax.const(normal(n), name="w")

    def body(bb, x):
        y = bb.emit(x + x)
        return [x, weight, y, y, op.reshape(y, [1, n]), x * x]

    mod, x = module_of(body, x=[n]), normal(n)
    exe = rx.compile(mod)
    arrays = [*exe(x), *exe(-x), x, mod.params["w"]]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])
    del exe
    assert all(array.flags.writeable for array in arrays[:12])
    assert_array_equal(arrays[3], 2 * x)
    assert_array_equal(arrays[5], x * x)


def test_written_buffers_are_the_callers(accumulate):
    exe = rx.compile(rx.IRModule({"accumulate": accumulate}))
    memory, term = np.ones(16, np.float32), normal(8)
    assert exe["accumulate"](memory[:8], term) is None
    assert_array_equal(memory[:8], term + 1)
    exe(memory[:8], memory[8:])
    for state, message in [
        (memory[4:12], "'state' of 'accumulate' is written, but overlaps parameter 'term'"),
        (np.ones(16, np.float32)[::2], "'state' of 'accumulate' .* must be C-contiguous"),
        (np.broadcast_to(term, (8,)), "'state' of 'accumulate' .* read-only"),
    ]:
        with pytest.raises(rx.Error, match=message):
            exe(state, memory[:8])


@both_paths
def test_views_are_checked(options, accumulate):
    kb = tir.KernelBuilder()
    memory, at = kb.buffer("memory", [tir.Var("n", "int64")]), kb.scalar("at", "int64")
    kb.call(accumulate, kb.view(memory, [4]), kb.view(memory, [4], at))
    exe, x = rx.compile(rx.IRModule({"main": kb.get()}), **options), np.arange(9, dtype=np.float32)
    exe(x, 5)
    assert x.tolist() == [5, 7, 9, 11, 4, 5, 6, 7, 8]
    for at, message in [(3, "overlaps"), (6, "at offset 6 lies outside"), (-(2**63), "outside")]:
        with pytest.raises(rx.Error, match=message):
            exe(x, at)


@both_paths
def test_loop_updates_in_place(options, accumulate):
    def body(bb, x, limit):
        kernel = bb.add_func(accumulate, "accumulate")

        def step(total):
            total = bb.emit(relax.call_tir_inplace(kernel, [total, x], 0))
            total = bb.emit_if(
                op.sum(total) > 0.0,
                lambda: relax.call_tir_inplace(kernel, [total, x], 0),
                lambda: total,
            )
            return op.less(op.sum(total), limit), total

        return bb.emit_loop(relax.const(True), x, step)

    exe, x = rx.compile(module_of(body, x=["n"], limit=[]), **options), np.ones(5, np.float32)
    assert exe(x, np.float32(500)).tolist() == [101] * 5
    assert x.tolist() == [1] * 5
    # Only the first update has an operand that something else holds: the caller's array.
    assert exe.last_call.buffer_copies == 1


def test_loop_grows_a_tensor():
    def body(bb, x):
        def step(grown):
            longer = bb.emit(op.concat([grown, x]))
            return op.sum(longer) < 10.0, longer

        return bb.emit_loop(relax.const(True), x, step, relax.TensorStructInfo([None], "float32"))

    assert rx.compile(module_of(body, x=[2]))(np.float32([1, 2])).tolist() == [1, 2] * 4


def test_endless_recursion_is_an_error():
    mod = rx.IRModule.parse("""
        relax.func @main(%x: i64) -> i64 {
          %y = relax.call @main(%x) : (i64) -> i64
          relax.return %y : i64
        }
        tir.prim_func @spin(%x: i64) {
          tir.call @spin(%x) : i64
          tir.return
        }""")
    exe = rx.compile(mod)
    previous = threading.stack_size(256 << 10)
    with ThreadPoolExecutor(1) as small_stack:
        for name in ("main", "spin"):
            for call in (exe[name], lambda x, name=name: small_stack.submit(exe[name], x).result()):
                with pytest.raises(rx.Error, match="recursion is too deep"):
                    call(1)
    threading.stack_size(previous)


@both_paths
def test_impossible_sizes_are_errors(options):
    def outer(x):
        return te.compute((x.shape[0] * x.shape[0],), lambda i: i)

    exe = rx.compile(module_of(lambda bb, x: bb.emit_te(outer, x), "int8", x=["n", 0]), **options)
    for n, message in [(1 << 27, "not enough memory"), (1 << 40, "does not fit in 64 bits")]:
        with pytest.raises(rx.Error, match=message):
            exe(np.empty((n, 0), np.int8))
    assert exe(np.empty((2, 0), np.int8)).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("name", ["malloc", "rx_invoke", "rx_entry_0", "%s%n", 'é "中"\\', "self"])
def test_names_stay_text(name):
    x = relax.Var(name, relax.TensorStructInfo([2], "float32"))
    bb = relax.BlockBuilder()
    with bb.function(name, [x]):
        bb.emit_func_output(x + x)
    exe = rx.compile(bb.get())
    assert exe[name](**{name: np.float32([1, 2])}).tolist() == [2, 4]
    with pytest.raises(rx.Error) as raised:
        exe(normal(3))
    assert f"parameter '{name}' of '{name}' is 3" in str(raised.value)


def test_memory_is_bounded_over_shapes_and_failures():
    indices = relax.TensorStructInfo([1], "int64")
    mod = module_of(lambda _, x, i: op.take(op.nn.softmax(x, 0), i, 0), x=["n", 256], i=indices)
    exe, x = rx.compile(mod, schedule=False), np.zeros((4000, 256), np.float32)
    exe(x, np.array([0]))
    before = resident_megabytes()
    for n in range(1000, 4000, 20):
        with pytest.raises(rx.Error, match="out of range"):
            exe(x[:n], np.array([n]))
    assert resident_megabytes() - before < 60


def test_calls_overlap(add):
    def work(seed):
        x = normal(20_000 + seed, 4)
        return all(np.array_equal(add(x, x), x + x) for _ in range(30))

    with ThreadPoolExecutor(12) as pool:
        assert all(pool.map(work, range(12)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_fork_after_use(add):
    x = normal(200_000, 4)
    add(x, x)
    if not (child := os.fork()):
        os._exit(0 if np.array_equal(add(x, x), x + x) else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_dropping_an_executable_ends_its_threads():
    exe = rx.compile(module_of(lambda _, x: op.exp(x), x=["n"]), threads=4)
    before = set(os.listdir("/proc/self/task"))
    exe(normal(1 << 20))
    workers = set(os.listdir("/proc/self/task")) - before
    assert len(workers) == 3
    mapped = Path("/proc/self/maps").read_text().count("model.so")
    del exe
    assert Path("/proc/self/maps").read_text().count("model.so") < mapped
