"""Products of `bfloat16`, `int16` and bytes, at awkward sizes and between guard pages."""

import subprocess

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, count, normal
from compiling import IMAGES, ROWS, disassembly, module_of, scheduled_for, tuned_paths
from guarded import guarded
from relax_mlir import relax, te, testing
from relax_mlir.relax import op, transform

pytestmark = pytest.mark.usefixtures("guard_pages")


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


def in_bfloat16(mod, folder):
    assert "vdpbf16ps" in disassembly(mod, "znver4", folder, precision="bf16")
    return scheduled_for("znver4", mod, "relax-lower-precision{precision=bf16 cpu=znver4}")


def test_a_product_with_a_weight_in_bfloat16(tmp_path):
    exe = in_bfloat16(DENSE, tmp_path)
    for n in ROWS:
        assert_same(
            exe(guarded(normal(n, 128), True)), rounded(normal(n, 128)) @ rounded(MATRIX), 1e-4
        )


def test_only_the_weight_is_rounded_where_the_bfloat16_instruction_is_slow(tmp_path):
    cpu = "cooperlake"
    assert "vdpbf16ps" not in disassembly(DENSE, cpu, tmp_path, precision="bf16")
    exe = scheduled_for(cpu, DENSE, f"relax-lower-precision{{precision=bf16 cpu={cpu}}}")
    for n in ROWS:
        assert_same(exe(guarded(normal(n, 128), True)), normal(n, 128) @ rounded(MATRIX), 1e-4)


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


def convolve(x, w, window, out_dtype=None):
    geometry = {key.replace("stride", "strides"): value for key, value in window.items()}
    return op.nn.conv(x, w, channels_last=True, out_dtype=out_dtype, **geometry)


def convolve_in_pytorch(x, w, window):
    import torch

    doubles = (torch.from_numpy(each.astype("float64")) for each in (np.moveaxis(x, 3, 1), w))
    return np.moveaxis(torch.conv2d(*doubles, **window).numpy(), 1, 3)


def convolution(w, window, out_dtype=None):
    channels = w.shape[1] * window.get("groups", 1)

    def body(bb, x):
        return convolve(x, relax.const(w), window, out_dtype)

    return module_of(body, w.dtype.name, x=["n", "h", "w", channels]), channels


@CONVOLUTIONS
def test_a_convolution_in_bfloat16(channels, taps, window, tmp_path):
    w = normal(70, channels, *taps) / 8
    mod, channels = convolution(w, window)
    exe = in_bfloat16(mod, tmp_path)
    for image in IMAGES:
        x = normal(*image, channels)
        expected = convolve_in_pytorch(rounded(x), rounded(w), window).astype("float32")
        assert_same(exe(guarded(x, True)), expected, 1e-4)


@tuned_paths
@CONVOLUTIONS
def test_a_convolution_of_int16_is_exact_in_int32(options, channels, taps, window, tmp_path):
    random = np.random.default_rng(0)
    w = random.integers(-255, 256, (70, channels, *taps), "int16")
    mod, channels = convolution(w, window, "int32")
    assert "vpmaddwd" in disassembly(mod, "x86-64-v3", tmp_path)
    exe = rx.compile(mod, **options)
    for image in IMAGES:
        x = random.integers(-255, 256, (*image, channels), "int16")
        expected = convolve_in_pytorch(x, w, window).astype("int32")
        assert_same(exe(guarded(x, True)), expected)
    assert_same(testing.interpret(mod, x), expected)


def test_winograd_keeps_float32():
    mod = module_of(
        lambda _, x: op.nn.conv2d(x, relax.const(normal(32, 32, 3, 3))), x=[1, 32, 30, 30]
    )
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
    for exe in scheduled_for(cpu, mod, f"relax-multiply-bytes{{cpu={cpu}}}"), rx.compile(mod):
        for n in ROWS:
            x = np.random.default_rng(n).integers(256, size=(2, n, 132)).astype(layer[0])
            assert_same(exe(guarded(x, True)), reference(x))
    code = disassembly(mod, cpu, tmp_path)
    assert "vpdpbusd" in code and "vpmaddwd" not in code


def at_the_limits(rows, depth, seed):
    """Bytes and weights whose 16-bit sums just fit, or just do not, in patches of either kind."""
    random = np.random.default_rng(seed)

    def patches(kinds, shape, size):
        owners = random.integers(len(kinds), size=-(-np.array(shape) // size))
        owners = owners.repeat(size[0], 0).repeat(size[1], 1)[: shape[0], : shape[1]]
        return np.choose(owners, [random.choice(kind, shape) for kind in kinds])

    x = patches([[64], [64, 64, 64, 65], [255], [0, 0, 0, 128], [0, 255]], (rows, depth), (4, 8))
    signs = patches([[-1], [1]], (depth, 150), (8, 1))
    w = patches([[32], [32] * 30 + [33], [64], [64] * 30 + [65], [128]], (depth, 150), (8, 16))
    return x.astype("uint8"), np.minimum(w * signs, 127).astype("int8")


@pytest.mark.parametrize(
    ("cpu", "depth"), [("x86-64-v3", 4), ("x86-64-v3", 1900), ("x86-64-v2", 268), ("skx", 268)]
)
def test_bytes_that_are_added_in_16_bits_never_saturate(cpu, depth, tmp_path):
    _, w = at_the_limits(1, depth, 0)

    def body(bb, x):
        return op.matmul(x.astype("int16"), relax.const(w).astype("int16"), "int32")

    mod = module_of(body, "uint8", x=["n", depth])
    assert "pmaddubsw" in disassembly(mod, cpu, tmp_path)
    exe = scheduled_for(cpu, mod, f"relax-multiply-bytes{{cpu={cpu}}}")
    for n in ROWS:
        mixed, _ = at_the_limits(n, depth, n)
        # The weights are scanned only if enough of the other bytes are large.
        sparse = np.where(np.random.default_rng(n).random(mixed.shape) < 0.001, 255, 60)
        for x in mixed, np.full_like(mixed, 255), sparse.astype("uint8"):
            assert_same(exe(guarded(x, True)), x.astype("i") @ w.astype("i"))


def test_a_zero_point_that_varies_along_the_sum_is_left_alone():
    mod, _ = quantized_layer("uint8", "int8", np.arange(132, dtype="uint8"), None)
    assert count(rx.run_pipeline(mod, "relax-multiply-bytes{cpu=znver4}"), "relax.matmul") == 1


def random_bytes(dtype, *shape, seed=0):
    return np.random.default_rng(seed).integers(256, size=shape).astype(dtype)


def dequantized(bytes_, scale, zero, axis=0):
    parameters = relax.const(np.float32(scale)), relax.const(zero)
    return op.dequantize(bytes_, *parameters, axis)


def in_integers(mod, folder):
    """With the schedules for VNNI and for NEON's signed bytes, and with this processor's."""
    assert "vpdpbusd" in disassembly(mod, "znver4", folder)
    for cpu in "znver4", "aarch64:cortex-a76":
        passes = f"relax-multiply-integers{{cpu={cpu}}},relax-multiply-bytes{{cpu={cpu}}}"
        yield scheduled_for(cpu, mod, passes)
    yield rx.compile(mod, threads=3)


@pytest.mark.parametrize(
    ("x_zero", "w_dtype", "channels", "taps", "window"),
    [
        (np.uint8(0), "int8", 36, (1, 1), {"stride": 2}),
        (np.uint8(201), "uint8", 36, (3, 3), {"stride": 2, "padding": 1}),
        (np.int8(-7), "int8", 36, (1, 3), {"padding": (3, 2), "dilation": 2}),
        (np.uint8(120), "uint8", 3, (5, 5), {"stride": 2, "padding": 2}),
    ],
)
def test_a_convolution_of_dequantised_bytes(x_zero, w_dtype, channels, taps, window, tmp_path):
    w, w_zero = random_bytes(w_dtype, 70, channels, *taps), random_bytes(w_dtype, 70, seed=1)
    scales = normal(70) / 1000

    def body(bb, x):
        factors = dequantized(x, 0.03, x_zero), dequantized(relax.const(w), scales, w_zero)
        return convolve(*factors, window)

    filters = ((w.T.astype("d") - w_zero) * scales).T
    for exe in in_integers(
        module_of(body, x_zero.dtype.name, x=["n", "h", "w", channels]), tmp_path
    ):
        for image in IMAGES:
            x = random_bytes(x_zero.dtype, *image, channels)
            expected = convolve_in_pytorch((x.astype("d") - x_zero) * 0.03, filters, window)
            assert_same(exe(guarded(x, True)), expected.astype("f"), 1e-5)


@pytest.mark.parametrize(
    ("channels", "sides", "step", "zero"), [(36, ("h", "w"), 2, 201), (1824, (13, 13), 1, 0)]
)
def test_winograd_is_exact_for_bytes(channels, sides, step, zero):
    # The signs of these filters and images make each transform, and the sums, as large as can be.
    patterns = np.array([[1, 1, 1], [-1, -1, -1], [1, -1, 1]])
    w = random_bytes("int8", 33, channels, 3, 3)
    w[:9] = np.where(np.einsum("ai,bj->abij", patterns, patterns) > 0, 127, -128).reshape(
        9, 1, 3, 3
    )
    window = {"padding": step, "dilation": step}

    def body(bb, x):
        centered = x.astype("int16") - relax.const(np.uint8(zero)).astype("int16")
        return convolve(centered, relax.const(w).astype("int16"), window, "int32")

    mod = module_of(body, "uint8", x=["n", *sides, channels])
    assert "winograd" not in rx.run_pipeline(mod, "relax-multiply-bytes{cpu=alderlake}")
    exe = rx.compile(mod, "cpu -mcpu=x86-64-v2", threads=2)
    assert any("winograd" in kernel.taken for kernel in exe.explain())
    for image in [*IMAGES, (1, 29, 31)] if sides[0] == "h" else [(1, *sides)]:
        signs = np.multiply.outer(*(np.resize([1, -1, -1, 1], n) for n in image[1:]))
        x = random_bytes("uint8", *image, channels)
        for each in x, np.full_like(x, 255), np.where(signs[..., None] > 0, 255, 0 * x):
            expected = convolve_in_pytorch(each.astype("d") - zero, w, window)
            assert_same(exe(guarded(each, True)), expected.astype("int32"))


@pytest.mark.parametrize("transposed", [False, True])
def test_a_product_of_dequantised_bytes(transposed, tmp_path):
    w, zero, scales = random_bytes("int8", 68, 68), random_bytes("int8", 68), normal(68) / 1000

    def body(bb, x):
        matrix = dequantized(relax.const(w.T if transposed else w), scales, zero, 1 - transposed)
        return (op.linear if transposed else op.matmul)(dequantized(x, 0.5, np.uint8(9)), matrix)

    mod = module_of(body, "uint8", x=["n", 68])
    testing.check_pass(transform.MultiplyIntegers(cpu="znver4"), mod)
    for exe in in_integers(mod, tmp_path):
        for n in ROWS:
            x = random_bytes("uint8", n, 68)
            expected = (x - 9.0) / 2 @ ((w.astype("d") - zero) * scales)
            assert_same(exe(guarded(x, True)), expected.astype("f"), 1e-5)


@pytest.mark.parametrize(("depth", "axis"), [(16, 0), (40_000, 1)], ids=["scales", "overflow"])
def test_a_sum_that_integers_cannot_hold_stays_in_floats(depth, axis):
    def body(bb, x):
        w = relax.const(random_bytes("uint8", depth, 16))
        return dequantized(x, 1, np.uint8(0)) @ dequantized(w, normal(16), np.uint8(0), axis)

    mod = module_of(body, "uint8", x=["n", depth])
    assert "out_dtype" not in str(transform.MultiplyIntegers(cpu="znver4")(mod))


@pytest.mark.parametrize("offset", [None, 0])
def test_attention_in_bfloat16(offset, tmp_path):
    def body(bb, *xs):
        return op.nn.scaled_dot_product_attention(*xs, causal_offset=offset)

    exe = in_bfloat16(module_of(body, q=[2, "l", 40], k=[2, "s", 40], v=[2, "s", 21]), tmp_path)
    for queries, keys in (1, 7), (9, 1), (33, 97), (70, 193):
        xs = normal(2, queries, 40), normal(2, keys, 40, seed=1), normal(2, keys, 21, seed=2)
        q, k, v = (rounded(x).astype("d") for x in xs)
        weights = np.exp(q @ k.swapaxes(1, 2) / 40**0.5)
        weights = weights if offset is None else np.tril(weights)
        expected = weights @ v / weights.sum(-1, keepdims=True)
        # The weights are rounded too, each by up to 2**-8 of itself.
        error = np.abs(exe(*(guarded(x, True) for x in xs)) - expected)
        assert (error <= 2**-8 * (weights @ abs(v)) / weights.sum(-1, keepdims=True) + 1e-5).all()


@pytest.mark.parametrize(
    ("target", "dtypes", "mnemonic"),
    [
        ("-mcpu=x86-64", ("int16", "int16"), "pmaddwd"),
        ("-mcpu=alderlake", ("uint8", "int8"), "vpdpbusd"),
        ("-mcpu=znver4", ("int8", "uint8"), "vpdpbusd"),
        ("-mcpu=sierraforest", ("int8", "int8"), "vpdpbssd"),
        ("-mcpu=sierraforest", ("uint8", "uint8"), "vpdpbuud"),
        ("-mtriple=aarch64-linux-gnu -mcpu=cortex-a76", ("int8", "int8"), "sdot"),
        ("-mtriple=aarch64-linux-gnu -mcpu=cortex-a76", ("uint8", "uint8"), "udot"),
        ("-mtriple=aarch64-linux-gnu -mcpu=neoverse-v1", ("uint8", "int8"), "usdot"),
    ],
)
def test_each_dot_instruction_is_selected_for_a_product_in_te(target, dtypes, mnemonic, tmp_path):
    w = np.random.default_rng(0).integers(-128, 128, (64, 40)).astype(dtypes[1])

    def product(x, w):
        k = te.reduce_axis((0, 64))
        term = lambda i, j: x[i, k].astype("int32") * w[k, j].astype("int32")  # noqa: E731
        return te.compute((x.shape[0], 40), lambda i, j: te.sum(term(i, j), axis=k))

    mod = module_of(lambda bb, x: bb.emit_te(product, x, relax.const(w)), dtypes[0], x=["n", 64])
    path = tmp_path / "model.o"
    [contents] = rx.generate_code(mod, f"cpu {target}", threads=1).object_files
    path.write_bytes(contents)
    assert f"\t{mnemonic}" in subprocess.check_output(["llvm-objdump", "-d", path], text=True)

    # The same tiles, with the portable form of the instruction.
    cpu = ("aarch64:" if "aarch64" in target else "") + target.rpartition("=")[2]
    exe = rx.compile(rx.run_pipeline(mod, f"relax-compile{{cpu={cpu}}}"), allow_external_code=True)
    for n in ROWS:
        x = np.random.default_rng(n).integers(-128, 128, (n, 64)).astype(dtypes[0])
        assert_same(exe(guarded(x, True)), x.astype("i") @ w.astype("i"))
