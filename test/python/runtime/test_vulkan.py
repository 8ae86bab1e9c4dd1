"""The Vulkan back end against NumPy, under the validation layer."""

import concurrent.futures
import functools
import math
import os
import pickle
import random
import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import relax_mlir as rx
from relax_mlir import relax, te, tir
from relax_mlir.relax import op
from relax_mlir.testing import random_inputs, random_module
from relax_mlir.testing.behaviour import find_difference, observe
from vulkan_support import compiled, floats, module, schedules, validated  # noqa: F401

n, m, k = (tir.Var(name, "int64") for name in "nmk")
rng = np.random.default_rng(0)


def test_the_validation_layer_is_loaded():
    exe = compiled(module(lambda bb, x: x + x, [n]))
    assert exe(np.ones(3, "float32")).tolist() == [2, 2, 2]
    assert "libVkLayer_khronos_validation" in Path("/proc/self/maps").read_text()


def test_devices():
    cpu, first, *_ = rx.devices()
    assert (str(cpu), str(first)) == ("cpu:0", "vulkan:0")
    assert first.driver
    assert first.limits["maxComputeSharedMemorySize"] >= 16384


def test_tiled_product_at_any_size():
    exe = compiled(module(lambda bb, a, b: op.nn.relu(op.matmul(a, b)), [2, n, k], [2, k, m]))
    assert schedules(exe) == {"tiles"}
    for rows, depth, columns in (1, 1, 1), (33, 17, 65), (64, 48, 128), (3, 0, 2), (0, 3, 2):
        a, b = floats(2, rows, depth), floats(2, depth, columns)
        np.testing.assert_allclose(exe(a, b), np.maximum(a @ b, 0), atol=1e-5)


def test_cooperative_fetch_asks_for_tiles():
    def source(hint):
        return f"""
        !a = !tir.buffer<[4, 4], f32>
        tir.prim_func @main(%a: read !a, %c: out !a) {{
          %zero = arith.constant 0.0 : f32
          tir.block [%i < 4, %j < 4] {hint} {{
            %sum = tir.reduce [%k < 4] carry(%acc = %zero : f32) {{
              %x = tir.load %a[%i, %k] : !a
              %y = tir.load %a[%k, %j] : !a
              %term = arith.mulf %x, %y : f32
              %next = arith.addf %acc, %term : f32
              tir.yield %next : f32
            }}
            tir.store %sum, %c[%i, %j] : !a
          }}
          tir.return
        }}"""

    for hint, schedule in (
        ("", "points"),
        ("attributes {meta_schedule.cooperative_fetch = 1}", "tiles"),
    ):
        exe, a, c = compiled(rx.IRModule.parse(source(hint))), floats(4, 4), floats(4, 4)
        exe(a, c)
        assert schedules(exe) == {schedule}
        np.testing.assert_allclose(c, a @ a, atol=1e-5)


def test_workgroup_reductions():
    exe = compiled(module(lambda bb, x: [op.sum(x, 1), op.max(x, 1)], [n, m]))
    assert schedules(exe) == {"reduction"}
    # The last has more workgroups than one axis of a dispatch may.
    for shape in (3, 1), (2, 63), (2, 1000), (66000, 2):
        x = floats(*shape)
        x[0, 0] = np.nan
        total, most = exe(x)
        np.testing.assert_allclose(total, x.sum(1), atol=1e-4)
        np.testing.assert_array_equal(most, x.max(1))


def test_long_loops():
    mod = module(lambda bb, x: op.sum(x), [n], dtype="int32")
    for schedule in True, False:
        assert compiled(mod, schedule=schedule)(np.ones(5_000_000, "int32")) == 5_000_000


def test_functions_of_floats():
    x = np.float32([*np.linspace(-6, 6, 97), 1e-5, -0.0, np.inf, -np.inf, np.nan])
    cases = {
        op.exp: np.exp,
        op.log: np.log,
        op.sqrt: np.sqrt,
        op.tanh: np.tanh,
        op.erf: np.vectorize(math.erf),
        op.round: np.round,
        lambda v: op.power(v, v): lambda v: v**v,
    }
    exe = compiled(module(lambda bb, v: [f(v) for f in cases], [n]))
    with np.errstate(all="ignore"):
        for actual, reference in zip(exe(x), cases.values(), strict=True):
            np.testing.assert_allclose(actual, reference(x), rtol=1e-5)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64"])
def test_integer_division(dtype):
    a, b = (rng.integers(-9, 9, 200).astype(dtype) for _ in range(2))
    mod = module(
        lambda bb, x, y: [op.floor_divide(x, y), op.floor_mod(x, y), x < y], [n], [n], dtype=dtype
    )
    with np.errstate(all="ignore"):
        np.testing.assert_equal(compiled(mod)(a, b), (a // b, a % b, a < b))


def test_conversions():
    x = np.float32([*floats(500) * 10.0 ** rng.integers(-9, 6, 500), 65520, 2049, np.inf, np.nan])
    kinds = "float16", "bfloat16", "float64", "int8"
    half, brain, double, byte = compiled(
        module(lambda bb, v: [op.astype(v, t) for t in kinds], [n])
    )(x)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(half, x.astype("float16"))
    np.testing.assert_array_equal(brain.astype("f4"), x.astype(ml_dtypes.bfloat16).astype("f4"))
    np.testing.assert_array_equal(double, x)
    np.testing.assert_array_equal(byte, np.nan_to_num(x).clip(-128, 127).astype("int8"))


def test_a_failed_check_names_the_index_and_leaves_the_model_usable():
    exe = compiled(
        module(lambda bb, x, i: op.take(x, i, axis=0), [n], [m], dtype=["float32", "int64"])
    )
    x = floats(4)
    with pytest.raises(rx.Error, match=str(2**32 + 1)):
        exe(x, np.array([0, 2**32 + 1]))
    np.testing.assert_array_equal(exe(x, np.array([3, 1])), x[[3, 1]])


def test_transfers_are_exact_and_weights_go_once():
    w = floats(16, 16)

    def body(bb, x):
        first = bb.emit(op.exp(x), "first")
        second = bb.emit(op.matmul(first, relax.const(w)) + first, "second")
        return bb.emit(op.tanh(second), "third")

    mod = rx.place(module(body, [n, 16]), {"first": "cpu", "third": "cpu", "*": "vulkan"})
    exe, x = compiled(mod, "cpu"), floats(5, 16)
    for weight_bytes in w.nbytes, 0:
        np.testing.assert_allclose(exe(x), np.tanh(np.exp(x) @ w + np.exp(x)), atol=1e-4)
        traffic = rx.vulkan.last_call(exe)
        assert traffic[3:] == (1, x.nbytes, 1, x.nbytes, weight_bytes)
        assert traffic.dispatches == 1


def test_what_the_device_lacks_runs_on_the_cpu_unless_it_is_pinned(capfd):
    def body(bb, x):
        return op.exp(x)

    exe = compiled(module(body, [n], dtype="float64"))
    assert (
        "runs on the CPU, because vulkan:0 does not support 'math.exp' on float64"
        in capfd.readouterr().err
    )
    np.testing.assert_allclose(exe(np.ones(2)), np.e)
    with pytest.raises(rx.Error, match="placed on vulkan:0, which does not support 'math.exp'"):
        rx.compile(module(body, [n], dtype="float64", vdevice="vulkan"))
    with pytest.raises(rx.Error, match="does not support 16-bit types"):
        rx.compile(module(body, [n], dtype="float16", vdevice="vulkan"), "vulkan -without=16-bit")


def test_clear_errors():
    mod = module(
        lambda bb, x: bb.emit_te(lambda a: te.compute([n, n], lambda i, j: a[i] + a[j]), x), [n]
    )
    with pytest.raises(rx.Error, match="there is no device vulkan:15"):
        rx.compile(mod, "vulkan:15")
    with pytest.raises(rx.Error, match="unknown target option"):
        rx.compile(mod, "vulkan -fast=1")
    with pytest.raises(rx.Error, match="maxStorageBufferRange|not enough memory"):
        compiled(mod)(np.zeros(33000, "float32"))
    two = module(lambda bb, x: op.exp(op.to_vdevice(op.exp(x), "vulkan:1")), [n], vdevice="vulkan")
    with pytest.raises(rx.Error, match="can use one Vulkan device"):
        rx.compile(two)


@pytest.mark.parametrize(
    ("variable", "message"), [("RELAX_VULKAN_LOADER", "loader"), ("VK_DRIVER_FILES", "driver")]
)
def test_a_saved_model_without_vulkan(variable, message, tmp_path, monkeypatch):
    compiled(module(lambda bb, x: x + x, [n])).save(tmp_path / "model.so")
    assert rx.load(tmp_path / "model.so")(np.ones(1, "float32")) == 2
    monkeypatch.setenv(variable, str(tmp_path / "missing.json"))
    with pytest.raises(rx.Error, match=f"cannot use vulkan:0: .*{message}"):
        rx.load(tmp_path / "model.so")(np.ones(1, "float32"))
    script = "import relax_mlir as rx; print(*rx.devices())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "cpu:0\n"


def test_a_resident_buffer_moves_once_each_way():
    source = """
    !v = !tir.buffer<[n], f32>
    tir.prim_func @main(%state: inout !v) {
      tir.block [%i < n] {
        %x = tir.load %state[%i] : !v
        %y = arith.addf %x, %x : f32
        tir.store %y, %state[%i] : !v
      }
      tir.return
    }"""
    exe, state = compiled(rx.IRModule.parse(source)), np.ones(5, "float32")
    with rx.vulkan.resident(exe, state):
        for uploads in 1, 0, 0:
            exe(state)
            traffic = rx.vulkan.last_call(exe)
            assert (traffic.uploads, traffic.downloads) == (uploads, 0)
        with pytest.raises(rx.Error, match="must be passed whole"):
            exe(state[1:])
    assert state.tolist() == [8] * 5
    exe(state)
    assert state.tolist() == [16] * 5

    array = rx.vulkan.DeviceArray(state)
    for double in (
        functools.partial(rx.vulkan.call, exe),
        rx.compile(rx.IRModule.parse(source)),
        exe,
    ):
        double(array)
    assert array.numpy().tolist() == [128] * 5


def test_tensors_stay_on_the_device_between_calls():
    exe = compiled(module(lambda bb, x, y: [x * 0.5 + y, op.shape_of(x), y], [n, 3], [n, 3]))
    expected, step = floats(5, 3), floats(5, 3)
    x, y = rx.vulkan.DeviceArray(expected), rx.nd.array(step, rx.device("vulkan"))
    for uploads in 2, 0, 0:
        (x, shape, y), expected = rx.vulkan.call(exe, x, x1=y), expected * 0.5 + step
        traffic = rx.vulkan.last_call(exe)
        assert (traffic.uploads, traffic.downloads) == (uploads, 0)
        assert shape == x.shape == (5, 3)
    np.testing.assert_allclose(x.numpy(), expected, atol=1e-6)
    # Reading it does not take it from the device, and it may be two arguments.
    twice = relax.VirtualMachine(exe, rx.device("vulkan"))["main"](x, x)[0]
    assert rx.vulkan.last_call(exe).uploads == 0
    del exe
    np.testing.assert_allclose(pickle.loads(pickle.dumps(twice)), expected * 1.5, atol=1e-6)

    # Any other model takes it through the host.
    negate = module(lambda bb, x: -x, [n, 3])
    other = compiled(negate)
    for result in rx.compile(negate)(x), other(x), rx.vulkan.call(other, x).numpy():
        np.testing.assert_array_equal(result, -x.numpy())
    assert rx.vulkan.call(other, floats(0, 3)).numpy().shape == (0, 3)
    with pytest.raises(rx.Error, match="only a compiled model that runs on Vulkan"):
        rx.vulkan.call(rx.compile(negate), x)
    with pytest.raises(rx.Error, match="expected dtype float32"):
        rx.vulkan.call(other, rx.vulkan.DeviceArray([[1, 2, 3]]))
    assert type(other(step)) is np.ndarray


def test_dropped_device_arrays_are_reused():
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    exe = compiled(module(lambda bb, x: x + 1, [n], dtype="int64"))
    x = rx.vulkan.call(exe, rx.vulkan.call(exe, np.zeros(1 << 17, "int64")))
    before = resident_bytes()
    for _ in range(60):
        x = rx.vulkan.call(exe, x)
    assert resident_bytes() - before < 30 << 20
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        for y in pool.map(lambda _: rx.vulkan.call(exe, x), range(6)):
            assert (y.numpy() == 63).all()


def test_calls_from_several_threads():
    w, inputs = floats(32, 32), [floats(rows, 32) for rows in range(1, 17)]
    exe = compiled(module(lambda bb, x: op.matmul(x, relax.const(w)), [n, 32]))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(exe, inputs), strict=True):
            np.testing.assert_allclose(y, x @ w, atol=1e-4)


def randomly_placed(mod, choose):
    """With each call of a kernel on either device, wherever the module's own devices allow."""
    mod = rx.run_pipeline(mod, "relax-legalize", remarks=[])
    assigned = rx.run_pipeline(mod, "relax-assign-kernels{device=0}", remarks=[])
    text = re.sub(
        r"(?<=call)((?:_tir|_tir_inplace)? @\w+)_vulkan\b",
        lambda call: call[choose.randrange(2)],
        assigned.text(),
    )
    return rx.IRModule.parse(text, mod.params)


@pytest.mark.parametrize("seed", range(int(os.environ.get("RELAX_VULKAN_SEEDS", "12"))))
def test_generated_modules(seed):
    mod = random_module(seed)
    reference = rx.compile(mod, schedule=False)
    mixed = randomly_placed(mod, random.Random(seed))
    for exe in compiled(mod), compiled(mixed, "cpu", schedule=False, allow_external_code=True):
        for sizes in (2, 3), (0, 1, 2):
            inputs = random_inputs(mod["main"], seed, sizes)
            assert not find_difference(observe(exe, inputs), observe(reference, inputs), 1e-4)
