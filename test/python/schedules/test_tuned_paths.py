"""Each tuned path against the plain loops, at awkward sizes and between guard pages."""

import subprocess
import sys

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, count, normal
from compiling import IMAGES, ROWS, module_of, tuned_paths
from guarded import guarded
from relax_mlir import relax, testing, tir
from relax_mlir.relax import op, transform

pytestmark = pytest.mark.usefixtures("guard_pages")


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


@tuned_paths
@pytest.mark.parametrize(
    ("channels", "filters", "step"), [(32, 32, (3, 2)), (33, 47, (1, 1)), (320, 320, (1, 1))]
)
def test_winograd(options, channels, filters, step):
    def body(bb, x):
        y = op.nn.conv2d(x, weight(filters, channels, 3, 3), padding=step, dilation=step)
        return op.nn.relu(y + weight(filters, 1, 1))

    mod = module_of(body, x=["n", channels, "h", "w"])
    assert "winograd" in rx.run_pipeline(mod, "relax-channels-last,relax-winograd")
    assert_agrees(mod, options, [(n, channels, h, w) for n, h, w in [*IMAGES, (2, 17, 19)]])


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


def test_a_window_in_front_of_a_norm_still_shares_its_loads():
    def body(bb, x):
        y = op.nn.conv(x, weight(16, 1, 7, 7), padding=3, groups=16, channels_last=True)
        return op.nn.layer_norm(y, weight(16), weight(16, seed=2), -1)

    mod = module_of(body, x=["n", 14, 14, 16])
    stages = "relax-optimize,relax-legalize,relax-fuse,tir-choose-schedule{threads=2}"
    hinted = str(rx.run_pipeline(mod, stages))
    assert "jam = 7" in hinted and "merge = 2" in hinted
    assert_agrees(mod, {"threads": 2}, [(2, 14, 14, 16)])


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
    return (
        mixed,
        op.max(mixed, [2, 3]),
        op.sum(mixed, 2),
        op.min(mixed),
        op.permute_dims(mixed, [0, 3, 2, 1]),
    )


def test_a_network_is_permuted_only_at_its_ends():
    mod = module_of(network, x=["n", 3, "h", "w"])
    assert count(transform.ChannelsLast()(mod), "relax.permute_dims") == 3
    testing.check_pass(transform.ChannelsLast(), mod)


@tuned_paths
def test_channels_last(options):
    assert_agrees(
        module_of(network, x=["n", 3, "h", "w"]), options, [(n, 3, h, w) for n, h, w in IMAGES]
    )


def test_a_sigmoid_keeps_its_digits_in_both_tails():
    x = np.float32([*np.linspace(-88, 120, 2001), -89, -200, -np.inf, np.inf, np.nan, 3e38, -3e38])
    with np.errstate(over="ignore"):
        expected = 1 / (1 + np.exp(-x.astype("d")))
    sigmoid = rx.compile(module_of(lambda _, x: op.sigmoid(x), x=["n"]))
    np.testing.assert_allclose(sigmoid(x), expected, rtol=4e-7, atol=3e-39)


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
