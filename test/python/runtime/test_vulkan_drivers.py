"""Devices that are absent, and drivers that behave as those of GPUs do."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import relax_mlir as rx
from relax_mlir import relax, tir
from relax_mlir.relax import op
from vulkan_support import compiled, floats, module, validated  # noqa: F401

n, m = tir.Var("n", "int64"), tir.Var("m", "int64")
MB = 1 << 20
SETTINGS = "divides_roughly", "memory_bytes", "largest_allocation", "loses_device", "poor_card"


class Driver:
    """The variables of awkward_driver.c."""

    def __init__(self, path):
        vars(self)["library"] = ctypes.CDLL(path)

    def __getattr__(self, name):
        return ctypes.c_int64.in_dll(self.library, name).value

    def __setattr__(self, name, value):
        ctypes.c_int64.in_dll(self.library, name).value = value


@pytest.fixture(scope="module")
def awkward_loader(tmp_path_factory):
    path = tmp_path_factory.mktemp("driver") / "loader.so"
    source = Path(__file__).parents[1] / "support" / "awkward_driver.c"
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{os.environ['RX_TOOLCHAIN']}/vulkan/include"]
    real = f'-DREAL_LOADER="{os.environ["RELAX_VULKAN_LOADER"]}"'
    subprocess.run([os.environ["CC"], *flags, real, source, "-o", path, "-ldl"], check=True)
    return path


@pytest.fixture
def driver(awkward_loader, monkeypatch):
    # This process keeps its first list of devices.
    rx.devices()
    monkeypatch.setenv("RELAX_VULKAN_LOADER", str(awkward_loader))
    driver = Driver(awkward_loader)
    for name in SETTINGS:
        setattr(driver, name, 0)
    return driver


def test_an_inexact_division_is_corrected(driver):
    driver.divides_roughly = 1
    divide = compiled(module(lambda bb, x, y: x / y, [n], [n]))
    special = [0, -0.0, 1, -3, 1e-30, 1e30, np.inf, -np.inf, np.nan]
    for x, y in np.mgrid[0:300, 1:130], np.meshgrid(special, special), floats(2, 5000):
        x, y = np.float32(x).ravel(), np.float32(y).ravel()
        with np.errstate(all="ignore"):
            expected = x / y
        np.testing.assert_array_equal(divide(x, y), expected)
        assert (np.signbit(divide(x, y)) == np.signbit(expected))[expected == 0].all()
    assert (x * (1 / y) != expected).any()

    def upsample(bb, x):
        return op.image.resize2d(x, (3 * n, 3 * m), method="nearest_neighbor")

    image = floats(1, 1, 41, 41)
    result = compiled(module(upsample, [1, 1, n, m]))(image)
    np.testing.assert_array_equal(result, image.repeat(3, 2).repeat(3, 3))


def test_sines_and_logarithms_are_not_left_to_the_driver():
    x = np.float32([*np.linspace(-9, 9, 1001), *np.geomspace(1, 1e5, 1000), np.inf, np.nan])
    near = np.float32([*(1 + np.geomspace(1e-7, 1, 99)), *(1 - np.geomspace(1e-7, 0.9, 99))])
    exe = compiled(module(lambda bb, x, y: [op.sin(x), op.cos(x), op.log(y)], [n], [m]))
    sines, cosines, logarithms = exe(x, near)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(sines, np.sin(x.astype(float)), 0, 2e-7)
        np.testing.assert_allclose(cosines, np.cos(x.astype(float)), 0, 2e-7)
    np.testing.assert_allclose(logarithms, np.log(near.astype(float)), 1e-6)


def test_idle_memory_is_freed_when_an_allocation_fails(driver):
    exe = compiled(module(lambda bb, x: x + 1, [n], dtype="uint8"))
    driver.memory_bytes = driver.allocated_bytes + (17 + 100) * MB
    # Neither size fits in the blocks of the one before, and both together not in the memory.
    for size in 34, 40, 49, 1:
        assert (exe(np.zeros(size * MB, "uint8")) == 1).all()
    kept = rx.vulkan.call(exe, np.zeros(33 * MB, "uint8"))
    with pytest.raises(rx.Error, match="cannot allocate an array: there is not enough memory"):
        exe(np.zeros(49 * MB, "uint8"))
    del kept
    assert exe(np.zeros(49 * MB, "uint8"))[-1] == 1


def test_no_allocation_is_larger_than_the_device_allows(driver):
    driver.largest_allocation = 20 * MB
    exe = compiled(module(lambda bb, x: x + 1, [n], dtype="uint8"))
    assert (exe(np.zeros(20 * MB, "uint8")) == 1).all()
    with pytest.raises(rx.Error, match=f"its maxMemoryAllocationSize is {20 * MB}"):
        exe(np.zeros(20 * MB + 1, "uint8"))


def test_a_lost_device_is_opened_again(driver):
    w, x = floats(8, 8), floats(3, 8)
    exe = compiled(module(lambda bb, x: op.matmul(x, relax.const(w)), [n, 8]))
    on_both = rx.vulkan.DeviceArray(x)
    only_there = rx.vulkan.call(exe, on_both)
    driver.loses_device = 1
    with pytest.raises(rx.Error, match="the device was lost"):
        exe(x)
    for result in exe(x), rx.vulkan.call(exe, on_both).numpy():
        np.testing.assert_allclose(result, x @ w, atol=1e-5)
    with pytest.raises(rx.Error, match="elements went with vulkan:0 when that was lost"):
        only_there.numpy()


@pytest.mark.parametrize(
    ("lack", "dtype", "takes_it"), [(1, "float32", 0), (2, "float32", 1), (2, "int8", 0)]
)
def test_a_model_takes_the_first_device_that_can_run_it(driver, lack, dtype, takes_it):
    driver.poor_card = lack
    exe = compiled(module(lambda bb, x: x + x, [n], dtype=dtype), "vulkan -features=portable")
    assert exe(np.ones(2, dtype)).tolist() == [2, 2]
    assert driver.opened_poor_card == takes_it


def test_an_unusable_card_is_listed_last(driver, awkward_loader):
    script = f"""if True:
        import ctypes, relax_mlir as rx
        ctypes.c_int64.in_dll(ctypes.CDLL("{awkward_loader}"), "poor_card").value = 1
        print([device.lacks for device in rx.devices()])"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output == "['', '', '64-bit integers']\n"


def test_equal_calls_share_their_commands(driver):
    exe = compiled(module(lambda bb, x: op.nn.softmax(op.matmul(x, op.permute_dims(x))), [n, 8]))

    def count_recordings(*sizes):
        before = driver.recordings
        for size in sizes:
            x = floats(size, 8)
            weights = np.exp(x.astype(float) @ x.T)
            np.testing.assert_allclose(exe(x), weights / weights.sum(1, keepdims=True), atol=1e-5)
        return driver.recordings - before

    assert count_recordings(5, 9) == 2
    assert count_recordings(5, 9, 9, 5) == 0
    assert count_recordings(*range(10, 40), 5) == 31


def test_compiling_with_no_device(tmp_path):
    script = f"""if True:
        import numpy as np, relax_mlir as rx
        from relax_mlir.script import ir as I, relax as R
        w = rx.relax.const(np.arange(2 * 8 * 9, dtype="float32").reshape(8, 2, 3, 3))
        x = rx.relax.Var("x", R.Tensor([1, 2, 4, 4], "float32"))
        bb = rx.relax.BlockBuilder()
        with bb.function("main", [x]):
            bb.emit_func_output(R.nn.conv2d(x, w + w))
        assert len(rx.devices()) == 1
        rx.compile(bb.get(), "vulkan").save({str(tmp_path / "model.so")!r})"""
    absent = os.environ | {"RELAX_VULKAN_LOADER": str(tmp_path / "absent")}
    subprocess.run([sys.executable, "-c", script], env=absent, check=True)
    model = rx.load(tmp_path / "model.so")
    sums = 2 * np.arange(2 * 8 * 9).reshape(8, -1).sum(1)
    assert (model(np.ones((1, 2, 4, 4), "float32")) == sums[:, None, None]).all()
    assert rx.vulkan.last_call(model).dispatches


def test_a_described_device():
    mod = module(lambda bb, a, b: op.matmul(a, b), [256, 256], [256, 256], dtype="float16")
    large = "vulkan -features=portable,float16,subgroups,matrices -invocations=1024"
    exe = compiled(mod, f"{large} -shared-bytes=49152 -cores=132")
    assert [shader.schedule for shader in rx.vulkan.shaders(exe)] == ["matrices"]
    with pytest.raises(rx.Error, match="vulkan:0 lacks .* for this model"):
        exe(*[np.ones((256, 256), "float16")] * 2)
    for options, message in (
        ("-features=wings", "unknown target option"),
        ("-cores=many", "unknown target option"),
        ("-invocations=64", "less than any device"),
        ("-features=matrices -matrix=12", "their side must be 8 or 16"),
        ("-subgroup=48", "a power of two"),
    ):
        with pytest.raises(rx.Error, match=message):
            rx.compile(mod, f"vulkan {options}")
