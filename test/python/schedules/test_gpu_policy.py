"""Each version of the GPU's default schedules at awkward sizes, under the validation layer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import relax_mlir as rx
from relax_mlir import relax, te, tir
from relax_mlir.relax import op
from vulkan_support import compiled, floats, module, rng, schedules, validated  # noqa: F401

m, n, k = (tir.Var(name, "int64") for name in "mnk")
#: With two cores, small sizes reach the large tiles.
SMALLEST = "vulkan -features=portable -invocations=128 -cores=2"
USUAL = "vulkan -cores=2"
on_both = pytest.mark.parametrize("target", [SMALLEST, USUAL])


def whole(*shape, dtype="float32"):
    """Their sums and products here are exact in any order."""
    return rng.integers(-2, 3, shape).astype(dtype)


@pytest.mark.parametrize(("target", "sizes"), [(USUAL, (2, 3, 17, 40, 131)), (SMALLEST, (1, 17))])
def test_one_tile_serves_each_size(target, sizes):
    def linear(bb, x, w, bias):
        return op.nn.relu(op.matmul(x, op.permute_dims(w)) + bias)

    exe = compiled(module(linear, [m, 136], [200, 136], [200]), target)
    assert schedules(exe) == {"tiles"} and len(rx.vulkan.shaders(exe)) == 5
    for rows in sizes:
        x, w, bias = whole(rows, 136), whole(200, 136), whole(200)
        assert_array_equal(exe(x, w, bias), np.maximum(x @ w.T + bias, 0))
        assert rx.vulkan.last_call(exe).dispatches == 1


def test_large_tiles_of_rows_that_are_not_aligned():
    exe = compiled(module(lambda bb, a, b: op.matmul(a, b), [m, k], [k, n]), USUAL)
    for rows, depth, columns in (130, 19, 131), (130, 20, 132), (70, 33, 66):
        a, b = whole(rows, depth), whole(depth, columns)
        assert_array_equal(exe(a, b), a @ b)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_cooperative_matrices(is_transposed):
    limits = rx.devices()[1].limits
    side, subgroup = limits["cooperativeMatrixSize"], limits["subgroupSize"]
    if not side:
        pytest.skip("the device has no cooperative matrices")

    def product(bb, a, b):
        a, b = (op.permute_dims(each) if is_transposed else each for each in (a, b))
        return op.matmul(a, b) + 1

    shapes = ([20, m], [36, 20]) if is_transposed else ([m, 24], [24, 72])
    target = f"vulkan -features=portable,matrices -matrix={side} -subgroup={subgroup} -cores=2"
    exe = compiled(module(product, *shapes, dtype="float16"), f"{target} -shared-bytes=32768")
    assert "matrices" in schedules(exe)
    depth, columns = (20, 36) if is_transposed else (24, 72)
    for rows in [11] if is_transposed else [70]:
        a, b = whole(rows, depth, dtype="float16"), whole(depth, columns, dtype="float16")
        assert_array_equal(exe(*((a.T, b.T) if is_transposed else (a, b))), a @ b + 1)


@pytest.mark.parametrize(("channels", "groups"), [(3, 1), (16, 1), (16, 16)])
def test_a_convolution_pads_as_it_reads(channels, groups):
    w = whole(16, channels // groups, 3, 3)

    def convolve(bb, x):
        return op.nn.conv2d(x, relax.const(w), padding=1, groups=groups, data_layout="NHWC")

    exe, x = compiled(module(convolve, [1, m, n, channels]), USUAL), whole(1, 9, 7, channels)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x[0], [(1, 1), (1, 1), (0, 0)]), (3, 3), (0, 1)
    )
    sums = "hwcij,fcij->hwf" if groups == 1 else "hwfij,fcij->hwf"
    assert_array_equal(exe(x)[0], np.einsum(sums, windows, w))
    assert rx.vulkan.last_call(exe).dispatches == 1


def test_weights_of_four_bits_are_decoded_in_tiles():
    data, scales = rng.integers(0, 256, (40, 32), "uint8"), whole(40, 2)

    def decode(data, scales):
        def weight(n, k):
            code = (data[n, k // 2] >> (k % 2 * 4).astype("uint8")) & 15
            return (code.astype("float32") - 8) * scales[n, k // 32]

        return te.compute((40, 64), weight)

    def linear(bb, x):
        return op.linear(x, bb.emit_te(decode, relax.const(data), relax.const(scales)))

    exe = compiled(module(linear, [m, 64]), USUAL)
    assert schedules(exe) == {"tiles"}
    w = (np.stack([data & 15, data >> 4], 2).reshape(40, 64) - 8.0) * scales.repeat(32, 1)
    x = whole(1, 64)
    assert_array_equal(exe(x), x @ w.T)
    assert rx.vulkan.last_call(exe).weight_bytes == data.nbytes + scales.nbytes


@pytest.mark.parametrize(
    ("target", "mask", "width"), [(USUAL, "TopLeft", 64), (SMALLEST, None, 10)]
)
def test_attention_keeps_no_scores(target, mask, width):
    def attend(bb, q, k, v, bias):
        return op.nn.attention(q, k, v, bias, causal_mask=mask)

    keyed = [1, n, 2, width]
    exe = compiled(module(attend, [1, m, 2, width], keyed, keyed, [1, 2, m, n]), target)
    assert schedules(exe) == {"attention"}
    for queries, keys in (1, 70), (67, 130):
        q, key, v = (floats(1, count, 2, width) for count in (queries, keys, keys))
        bias = floats(1, 2, queries, keys)
        weights = np.exp(np.einsum("bqhd,bkhd->bhqk", q, key, dtype=float) / width**0.5 + bias)
        weights *= np.tri(queries, keys) if mask else 1
        expected = np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), v)
        assert_allclose(exe(q, key, v, bias), expected, atol=3e-6)


@on_both
@pytest.mark.parametrize("length", [100, 5000, n])
def test_a_workgroup_takes_a_row_through_all_stages(target, length):
    exe = compiled(module(lambda bb, x: op.nn.softmax(x), [m, length]), target)
    assert schedules(exe) == {"rows"}
    x = floats(3, 700 if length is n else length)
    weights = np.exp(x.astype(float))
    assert_allclose(exe(x), weights / weights.sum(1, keepdims=True), 2e-6)
    assert rx.vulkan.last_call(exe).dispatches == 1


@on_both
def test_a_long_reduction_is_split_over_workgroups(target):
    sums = compiled(module(lambda bb, x: [op.sum(x), op.sum(x, 0)], [m, n]), target)
    places = compiled(module(lambda bb, x: op.argmax(x, 1), [m, n]), target)
    for shape, dispatches in ((3, 5), 2), ((2, 40001), 3), ((2003, 35), 4):
        x = whole(*shape)
        np.testing.assert_equal(sums(x), (x.sum(), x.sum(0)))
        assert rx.vulkan.last_call(sums).dispatches == dispatches
        assert_array_equal(places(x), x.argmax(1))


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_points_in_vectors(dtype):
    def body(bb, x, row):
        return [x + x, x * row, op.permute_dims(x)]

    exe = compiled(module(body, [m, n], [n], dtype=dtype))
    for shape in (1, 1), (3, 7), (18, 36), (35, 33):
        x, row = whole(*shape, dtype=dtype), whole(shape[1], dtype=dtype)
        for result, expected in zip(exe(x, row), (x + x, x * row, x.T), strict=True):
            assert_array_equal(result, expected)
