"""Each tuned path against the plain loops, at awkward sizes and between guard pages."""

import subprocess
import sys

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, count, normal
from compiling import module_of, tuned_paths
from guarded import guarded
from relax_mlir import relax, testing, tir
from relax_mlir.relax import op, transform

ROWS = (0, 1, 2, 3, 5, 6, 7, 13, 49, 145)


@pytest.fixture(autouse=True)
def guard_pages(monkeypatch):
    monkeypatch.setenv("RELAX_GUARD_PAGES", "1")


def weight(*shape, seed=1):
    return relax.const(normal(*shape, seed=seed) / np.sqrt(np.prod(shape[1:]), dtype="f"))


def assert_agrees(mod, options, shapes, dtype=np.float32, scale=1, tolerance=1e-4):
    tuned = rx.compile(mod, **options)
    plain = rx.compile(mod, schedule=False, precision=options.get("precision", "f32"))
    for index, shape in enumerate(shapes):
        x = (normal(*shape, seed=index) * scale).astype(dtype)
        expected = plain(x)
        for at_end in (False, True):
            assert_same(tuned(guarded(x, at_end)), expected, tolerance)


def test_guard_pages_catch_a_stray_write():
    script = """
import numpy as np, relax_mlir as rx
from relax_mlir import relax, tir
kernel = tir.external_kernel("stray", {"y": relax.BufferStructInfo([6], access="out")})
bb = relax.BlockBuilder()
with bb.function("main", []):
    bb.emit_func_output(relax.call_tir(bb.add_func(kernel, "stray"), []))
code = rx.ExternalCode.c_source("int stray(float *y) { y[6] = 1; return 0; }")
rx.compile(bb.get().with_external_code(code))()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -11


@tuned_paths
@pytest.mark.parametrize(
    ("depth", "columns"), [(1, 1), (64, 15), (68, 17), (33, 24), (257, 63), (772, 65), (385, 150)]
)
def test_products_with_a_weight(options, depth, columns):
    def body(bb, x):
        return op.nn.relu(x @ op.permute_dims(weight(columns, depth)) + weight(columns))

    assert_agrees(module_of(body, x=["n", depth]), options, [(n, depth) for n in ROWS])


@tuned_paths
@pytest.mark.parametrize(("depth", "columns"), [(2, 1), (33, 17), (130, 63), (256, 65)])
def test_products_of_16_bit_integers_are_exact(options, depth, columns):
    factor = np.random.default_rng(0).choice([-32768, 32767, -3, 255], (depth, columns)).astype("h")
    mod = module_of(
        lambda bb, x: op.matmul(x, relax.const(factor), "int32"), "int16", x=["n", depth]
    )
    assert_agrees(mod, options, [(n, depth) for n in ROWS], np.int16, scale=5000)
    extreme = np.full((3, depth), -32768, np.int16)
    assert_same(rx.compile(mod, **options)(extreme), extreme.astype("i") @ factor.astype("i"))


@tuned_paths
def test_attention(options):
    def body(bb, x):
        scores = op.nn.softmax(x @ op.permute_dims(x, [0, 1, 3, 2]) * 0.2)
        return op.where(op.isnan(scores), 0.0, scores) @ x

    mod = module_of(body, x=["b", 6, "n", 17])
    assert count(rx.run_pipeline(mod, "relax-legalize,relax-fuse"), "relax.call_tir") == 1
    assert_agrees(
        mod, options, [(b, 6, n, 17) for b, n in [(0, 3), (1, 0), (1, 1), (2, 7), (1, 133)]]
    )


def test_a_flattened_batch_does_not_split_a_layer():
    def body(bb, x):
        rows, shape = op.reshape(x, [-1, 8]), [*x.struct_info.sizes()[:2], 8]
        return op.tanh(op.reshape(rows @ weight(8, 8) + weight(8), shape)) + x

    mod = module_of(body, x=["b", "n", 8])
    fused = rx.run_pipeline(mod, "relax-unflatten-products,relax-legalize,relax-fuse")
    assert (count(fused, "relax.call_tir"), count(fused, "relax.reshape")) == (1, 0)
    assert_agrees(mod, {}, [(0, 3, 8), (1, 1, 8), (3, 5, 8)])


IMAGES = [(0, 4, 4), (1, 1, 1), (1, 3, 5), (2, 4, 4), (1, 5, 9), (1, 13, 8)]


@tuned_paths
@pytest.mark.parametrize(("channels", "filters"), [(32, 32), (33, 47), (320, 320)])
def test_winograd(options, channels, filters):
    def body(bb, x):
        return op.nn.relu(
            op.nn.conv2d(x, weight(filters, channels, 3, 3), padding=1) + weight(filters, 1, 1)
        )

    mod = module_of(body, x=["n", channels, "h", "w"])
    assert "winograd_product" in rx.run_pipeline(mod, "relax-channels-last,relax-winograd")
    assert_agrees(mod, options, [(n, channels, h, w) for n, h, w in IMAGES])


@tuned_paths
@pytest.mark.parametrize(
    ("channels", "taps", "window"),
    [
        (7, (3, 3), {"padding": 1}),
        (17, (5, 3), {"padding": (2, 1, 2, 1), "strides": 2}),
        (32, (3,), {"padding": (4, 0), "dilation": 2}),
        (9, (3, 3), {"padding": 3}),
        (8, (7, 7), {"padding": 3}),
    ],
)
def test_depthwise(options, channels, taps, window):
    def body(bb, x):
        return op.nn.conv(x, weight(channels, 1, *taps), groups=channels, **window)

    mod = module_of(body, x=["n", channels, "h", "w"][: 2 + len(taps)])
    assert_agrees(mod, options, [(n, channels, h, w)[: 2 + len(taps)] for n, h, w in IMAGES])


@tuned_paths
@pytest.mark.parametrize("width", [3, 14, 23])
def test_windows_over_rows_of_a_known_width(options, width):
    def body(bb, x):
        y = bb.emit(op.nn.conv2d(x, weight(12, 1, 3, 3), padding=1, groups=12))
        return y, op.nn.max_pool2d(y, 3, 2, 1), op.nn.max_pool2d(y, 2, 2, ceil_mode=True)

    mod = module_of(body, x=["n", 12, 5, width])
    assert "max_pool" in rx.run_pipeline(mod, "relax-channels-last,relax-unroll-windows")
    assert_agrees(mod, options, [(n, 12, 5, width) for n in (0, 2)])


@tuned_paths
@pytest.mark.parametrize(("groups", "channels", "filters"), [(2, 3, 5), (3, 24, 24)])
def test_grouped_convolutions(options, groups, channels, filters):
    def body(bb, x):
        filter_ = weight(groups * filters, channels, 3, 3)
        return op.nn.relu(op.nn.conv2d(x, filter_, padding=1, groups=groups))

    mod = module_of(body, x=["n", groups * channels, "h", "w"])
    assert_agrees(mod, options, [(n, groups * channels, h, w) for n, h, w in IMAGES])


def test_an_image_that_is_permuted_to_channels_first_and_back_stays_as_it_is():
    def body(bb, x):
        y = op.nn.conv2d(op.permute_dims(x, [0, 3, 1, 2]), weight(8, 8, 1, 1))
        return op.permute_dims(y, [0, 2, 3, 1])

    mod = module_of(body, x=["n", "h", "w", 8])
    moved = rx.run_pipeline(mod, "relax-channels-last,canonicalize")
    assert count(moved, "relax.permute_dims") == 0
    assert_agrees(mod, {}, [(n, h, w, 8) for n, h, w in IMAGES])


def test_a_sequence_of_patches_keeps_its_layout():
    def body(bb, x):
        patches = op.reshape(op.nn.conv2d(x, weight(8, 3, 2, 2), strides=2), [1, 8, 6])
        tokens = bb.emit(op.permute_dims(patches, [0, 2, 1]) + weight(6, 8))
        return tokens + tokens @ weight(8, 8)

    moved = str(transform.ChannelsLast()(module_of(body, x=[1, 3, 4, 6])))
    assert not [line for line in moved.splitlines() if "relax.add" in line and "8, 6]" in line]


def test_a_convolution_between_sequences_needs_no_permute():
    def body(bb, x):
        n = x.struct_info.shape[0]
        image = op.reshape(op.permute_dims(x, [0, 2, 1]), [n, 8, 3, 5])
        mixed = op.nn.conv2d(image, weight(8, 1, 3, 3), padding=1, groups=8)
        return op.permute_dims(op.reshape(mixed, [n, 8, 15]), [0, 2, 1])

    mod = module_of(body, x=["n", 15, 8])
    assert count(transform.ChannelsLast()(mod), "relax.permute_dims") == 0
    x = normal(2, 15, 8)
    assert_same(rx.compile(mod)(x), testing.interpret(mod, x), 1e-5)


@tuned_paths
def test_a_product_that_is_then_transposed_packs_its_weight(options):
    mod = module_of(lambda _, x: op.permute_dims(x @ weight(40, 70) + weight(70)), x=["n", 40])
    profile = rx.compile(mod, **options).profile(normal(9, 40))
    assert any("packed" in entry.kernel for entry in profile)
    assert_agrees(mod, options, [(n, 40) for n in ROWS])


def network(bb, x):
    stem = bb.emit(op.nn.relu(op.nn.conv2d(x, weight(9, 3, 3, 3), strides=2, padding=1)))
    pooled = bb.emit(op.nn.max_pool2d(stem, 3, 1, 1) * weight(9, 1, 1))
    gate = op.sigmoid(op.nn.conv2d(op.mean(pooled, [2, 3], True), weight(9, 9, 1, 1)))
    joined = op.concat([pooled * gate, op.strided_slice(stem, [1], [2], [7])], 1)
    mixed = bb.emit(op.nn.conv2d(joined, weight(17, 14, 1, 1)))
    return mixed, op.max(mixed, [2, 3]), op.sum(mixed, 2), op.permute_dims(mixed, [0, 3, 2, 1])


def test_a_network_is_permuted_only_at_its_ends():
    mod = module_of(network, x=["n", 3, "h", "w"])
    assert count(transform.ChannelsLast()(mod), "relax.permute_dims") == 3
    testing.check_pass(transform.ChannelsLast(), mod)


@tuned_paths
def test_channels_last(options):
    assert_agrees(
        module_of(network, x=["n", 3, "h", "w"]), options, [(n, 3, h, w) for n, h, w in IMAGES]
    )


@tuned_paths
def test_vectors_convert_to_integers_as_numpy_does_after_clipping(options):
    edges = [
        0,
        127.9,
        128,
        255.5,
        256,
        32767.5,
        32768,
        65536,
        2**31 - 128,
        2**31,
        2**32,
        np.inf,
        np.nan,
    ]
    dtypes = ["int8", "uint8", "int16", "uint16", "int32", "uint32"]
    for source in ("float32", "float64"):
        x = np.array([*edges, *np.negative(edges)], source)
        exe = rx.compile(
            module_of(lambda bb, x: [x.astype(t) for t in dtypes], source, x=["n"]), **options
        )
        whole = np.nan_to_num(x.astype("float64"))
        assert_same(
            exe(x), [whole.clip(np.iinfo(t).min, np.iinfo(t).max).astype(t) for t in dtypes]
        )


MATRIX = normal(128, 65, seed=2)
DENSE = module_of(lambda bb, x: x @ relax.const(MATRIX), x=["n", 128])


def rounded(array):
    return array.astype("bfloat16").astype("float32")


def test_precision_is_never_lowered_unasked():
    rx.assert_structural_equal(transform.LowerPrecision()(DENSE), DENSE)
    with pytest.raises(rx.Error, match="unknown precision 'f8'"):
        rx.compile(DENSE, precision="f8")


def test_narrow_weights_are_what_numpy_rounds_them_to():
    scales = np.abs(MATRIX).max(0) / 127
    narrow = {"bf16": rounded(MATRIX), "int8-weights": np.rint(MATRIX / scales) * scales}
    for precision, matrix in narrow.items():
        exe = rx.compile(DENSE, "cpu -mcpu=x86-64-v2", precision=precision)
        for n in ROWS:
            assert_same(exe(guarded(normal(n, 128), True)), normal(n, 128) @ matrix, 1e-4)


def disassembly(mod, cpu, folder, **options):
    code = ""
    for image in rx.generate_code(mod, f"cpu -mcpu={cpu}", **options).object_files:
        (folder / "code.o").write_bytes(image)
        code += subprocess.check_output(["llvm-objdump", "-d", folder / "code.o"], text=True)
    return code


def in_bfloat16(mod, folder):
    """With the schedule of a processor that multiplies it, whether or not this one does."""
    assert "vdpbf16ps" in disassembly(mod, "znver4", folder, precision="bf16")
    scheduled = rx.run_pipeline(
        mod,
        "relax-lower-precision{precision=bf16 cpu=znver4},relax-legalize,"
        "relax-fuse,relax-pack-weights{cpu=znver4},relax-lift-to-load-time,"
        "relax-schedule{cpu=znver4}",
    )
    return rx.compile(scheduled, schedule=False)


def test_a_product_with_a_weight_in_bfloat16(tmp_path):
    exe = in_bfloat16(DENSE, tmp_path)
    for n in ROWS:
        assert_same(
            exe(guarded(normal(n, 128), True)), rounded(normal(n, 128)) @ rounded(MATRIX), 1e-4
        )


@pytest.mark.parametrize(("depth", "transposed"), [(34, False), (34, True), (1062, True)])
def test_a_product_of_two_inputs_in_bfloat16(depth, transposed, tmp_path):
    def body(bb, x, y):
        return op.nn.softmax(x @ (op.permute_dims(y, [0, 2, 1]) if transposed else y) / depth)

    shape = [3, "m", depth] if transposed else [3, depth, "m"]
    exe = in_bfloat16(module_of(body, x=[3, "n", depth], y=shape), tmp_path)
    for n, m in zip(ROWS, reversed(ROWS[1:]), strict=False):
        for rows in n, 145:
            x, y = normal(3, rows, depth), normal(3, depth, m, seed=1)
            scores = np.exp(rounded(x) @ rounded(y) / depth)
            result = exe(guarded(x, True), guarded(y.mT.copy() if transposed else y, True))
            assert_same(result, scores / scores.sum(-1, keepdims=True), 1e-5)


CONVOLUTIONS = pytest.mark.parametrize(
    ("channels", "taps", "window"),
    [
        (34, (1, 1), {}),
        (66, (3, 3), {"stride": 2, "padding": 1}),
        (32, (1, 3), {"padding": (0, 2), "dilation": 2, "groups": 2}),
    ],
)


def convolution(w, window, dtype, out_dtype=None):
    """A module, and what PyTorch makes of it."""
    import torch

    def body(bb, x):
        geometry = {key.replace("stride", "strides"): value for key, value in window.items()}
        return op.nn.conv(x, relax.const(w), channels_last=True, out_dtype=out_dtype, **geometry)

    def reference(x, w):
        doubles = (torch.from_numpy(each.astype("float64")) for each in (np.moveaxis(x, 3, 1), w))
        return np.moveaxis(torch.conv2d(*doubles, **window).numpy(), 1, 3).astype(
            out_dtype or dtype
        )

    channels = w.shape[1] * window.get("groups", 1)
    return module_of(body, dtype, x=["n", "h", "w", channels]), channels, reference


@CONVOLUTIONS
def test_a_convolution_in_bfloat16(channels, taps, window, tmp_path):
    w = normal(70, channels, *taps) / 8
    mod, channels, reference = convolution(w, window, "float32")
    exe = in_bfloat16(mod, tmp_path)
    for image in IMAGES:
        x = normal(*image, channels)
        assert_same(exe(guarded(x, True)), reference(rounded(x), rounded(w)), 1e-4)


@tuned_paths
@CONVOLUTIONS
def test_a_convolution_of_int16_is_exact_in_int32(options, channels, taps, window, tmp_path):
    random = np.random.default_rng(0)
    w = random.integers(-255, 256, (70, channels, *taps), "int16")
    mod, channels, reference = convolution(w, window, "int16", "int32")
    assert "vpmaddwd" in disassembly(mod, "x86-64-v3", tmp_path)
    exe = rx.compile(mod, **options)
    for image in IMAGES:
        x = random.integers(-255, 256, (*image, channels), "int16")
        assert_same(exe(guarded(x, True)), reference(x, w))
    assert_same(testing.interpret(mod, x), reference(x, w))


def test_winograd_keeps_float32():
    mod = module_of(lambda _, x: op.nn.conv2d(x, weight(32, 32, 3, 3)), x=[1, 32, 30, 30])
    rx.assert_structural_equal(transform.LowerPrecision(precision="bf16", cpu="znver4")(mod), mod)


def quantized_layer(x_dtype, w_dtype, x_zero, w_zero):
    """With what NumPy makes of it."""
    w = np.random.default_rng(0).choice([-128, -1, 0, 3, 127], (132, 65)).astype(w_dtype)

    def centered(bytes_, zero):
        wide = bytes_.astype("int16")
        return wide if zero is None else wide - relax.const(zero).astype("int16")

    def body(bb, x):
        return op.matmul(centered(x, x_zero), centered(relax.const(w), w_zero), "int32")

    def reference(x):
        zeros = [0 if zero is None else zero for zero in (x_zero, w_zero)]
        return (x.astype("i") - zeros[0]) @ (w.astype("i") - zeros[1])

    return module_of(body, x_dtype, x=[2, "n", 132]), reference


@pytest.mark.parametrize(
    ("cpu", "layer"),
    [
        ("znver4", ("uint8", "int8", np.uint8(200), np.arange(-128, -63, dtype="int8"))),
        ("alderlake", ("int8", "uint8", None, np.uint8(255))),
        ("alderlake", ("uint8", "int8", np.array([[[3]], [[250]]], "uint8"), None)),
    ],
)
def test_products_of_bytes_are_exact(cpu, layer, tmp_path):
    mod, reference = quantized_layer(*layer)
    scheduled = rx.run_pipeline(
        mod,
        f"relax-multiply-bytes{{cpu={cpu}}},relax-legalize,relax-fuse,"
        f"relax-pack-weights{{cpu={cpu}}},relax-lift-to-load-time,relax-schedule{{cpu={cpu}}}",
    )
    for exe in rx.compile(scheduled, schedule=False), rx.compile(mod):
        for n in ROWS:
            x = np.random.default_rng(n).integers(256, size=(2, n, 132)).astype(layer[0])
            assert_same(exe(guarded(x, True)), reference(x))
    code = disassembly(mod, cpu, tmp_path)
    assert "vpdpbusd" in code and "vpmaddwd" not in code


def test_a_zero_point_that_varies_along_the_sum_is_left_alone():
    mod, _ = quantized_layer("uint8", "int8", np.arange(132, dtype="uint8"), None)
    assert count(rx.run_pipeline(mod, "relax-multiply-bytes{cpu=znver4}"), "relax.matmul") == 1


def test_a_profile_names_each_kernel_and_counts_its_runs():
    def body(bb, x):
        first = bb.emit(x @ weight(64, 64))
        step = lambda y, i: (i < 2, [op.nn.softmax(y), i + 1])  # noqa: E731
        return bb.emit_loop(True, [first, relax.const(0)], step)[0]

    profile = rx.compile(module_of(body, x=[tir.Var("n"), 64])).profile(normal(9, 64))
    runs = {entry.kernel.removeprefix("fused_").split("_")[0]: entry.runs for entry in profile}
    assert runs == {"matmul": 1, "softmax": 3, "less": 3, "add": 3}
    assert all(entry.seconds > 0 and "test_tuned_paths.py" in entry.origin for entry in profile)
    assert str(profile).splitlines()[1].split()[3] == profile.by_kernel()[0].kernel
