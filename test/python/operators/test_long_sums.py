"""Reductions and scans of long, flat and offset data, against float64."""

import ml_dtypes
import numpy as np
import pytest

import relax_mlir as rx
from compiling import AVX2, NATIVE, PLAIN, SSE2, module_of
from relax_mlir import relax, te, topi
from relax_mlir.relax import op

VULKAN = pytest.param({"target": "vulkan"}, id="vulkan")
PLAIN_VULKAN = pytest.param({"target": "vulkan", "schedule": False}, id="plain-vulkan")
cpu_paths = pytest.mark.parametrize("options", [PLAIN, NATIVE, AVX2, SSE2])
every_path = pytest.mark.parametrize("options", [PLAIN, NATIVE, AVX2, SSE2, VULKAN, PLAIN_VULKAN])

# In order, float32 loses a thousandth of such sums or more. A block of 32 terms may lose 5e-7.
SUMS = 1e-6
# Tiles sum 512 products in order, as a BLAS does.
PRODUCTS = 2e-5


def samples(shape, seed=0):
    """Flat, offset, and mostly flat like a page of text."""
    generator = np.random.default_rng(seed)
    yield np.full(shape, generator.uniform(0.1, 1), np.float32)
    yield generator.random(shape, np.float32) + 1000
    yield np.where(generator.random(shape) < 0.02, 0, 0.7).astype(np.float32)


def steps(options, count):
    """Lavapipe ends an invocation after 65,535 iterations of its loops."""
    return min(count, 12_000) if options.get("target") == "vulkan" else count


def assert_within(actual, expected, error):
    np.testing.assert_allclose(np.asarray(actual, float), expected, error)


@every_path
@pytest.mark.parametrize("seed", range(8))
def test_a_sum_over_any_axes(seed, options):
    generator = np.random.default_rng(seed)
    shape = [int(size) for size in generator.choice([1, 2, 3, 8, 17, 70], 1 + seed % 3)]
    axes = [axis for axis in range(len(shape)) if generator.random() < 0.5] or [0]
    shape[axes[0]] = 1
    most = steps(options, 1_000_000) // np.prod([shape[axis] for axis in axes])
    shape[axes[0]] = int(min(most, 2_000_000 // np.prod(shape))) + seed
    sizes = [f"n{axis}" if generator.random() < 0.5 else size for axis, size in enumerate(shape)]
    mod = module_of(lambda bb, x: (op.sum(x, axes), op.mean(x * x, axes)), x=sizes)
    exe = rx.compile(mod, **options)
    for x in samples(shape, seed):
        total, mean = exe(x)
        assert_within(total, x.sum(tuple(axes), float), SUMS)
        assert_within(mean, np.square(x, dtype=float).mean(tuple(axes)), SUMS)


@every_path
@pytest.mark.parametrize("width", [1, 8, 200])
def test_every_length_around_the_blocks(width, options):
    exe = rx.compile(module_of(lambda bb, x: op.sum(x, 0), x=["n", width]), **options)
    for length in (0, 1, 31, 32, 33, 64, 65, 1023, 1024, 1025, 1063, 2048, 4099):
        x = np.random.default_rng(length).integers(-9, 10, (length, width)).astype(np.float32)
        np.testing.assert_array_equal(exe(x), x.sum(0))


@every_path
@pytest.mark.parametrize("axis", [0, 1])
def test_infinities_and_nan_survive_the_compensation(axis, options):
    x = np.ones((5, 3000), np.float32)
    x[0, 5], x[1, 5], x[2, 70], x[3, [5, 2000]] = np.inf, -np.inf, np.nan, [np.inf, -np.inf]
    x[4] = 3e38
    exe = rx.compile(module_of(lambda bb, x: op.sum(x, axis), x=["a", "b"]), **options)
    result = exe(x if axis else np.ascontiguousarray(x.T))
    np.testing.assert_array_equal(result, [np.inf, -np.inf, np.nan, np.nan, np.inf])


@every_path
def test_a_sum_under_a_condition(options):
    def large_ones(a):
        k = te.reduce_axis((0, a.shape[0]))
        return te.compute(a.shape[1:], lambda j: te.sum(a[k, j], axis=k, where=a[k, j] > 0.05))

    exe = rx.compile(module_of(lambda bb, x: bb.emit_te(large_ones, x), x=["n", 4]), **options)
    for x in samples((steps(options, 300_000), 4)):
        assert_within(exe(x), x.sum(0, float), SUMS)


@every_path
@pytest.mark.parametrize(("dtype", "error"), [(np.float16, 2**-10), (ml_dtypes.bfloat16, 2**-7)])
def test_halves_are_summed_in_float32(dtype, error, options):
    def body(bb, x):
        return op.sum(x, 0), bb.emit_te(topi.sum, x, 0)

    exe = rx.compile(module_of(body, np.dtype(dtype).name, x=["n", 3]), **options)
    x = np.full((10_000, 3), 0.7, dtype)
    for result in exe(x):
        assert_within(result, x.astype(float).sum(0), error)


@cpu_paths
def test_a_sum_of_float64(options):
    exe = rx.compile(module_of(lambda bb, x: op.sum(x, 0), "float64", x=["n", 2]), **options)
    assert_within(exe(np.full((2**20, 2), 0.1)), [0.1 * 2**20] * 2, 2e-15)


@every_path
@pytest.mark.parametrize("axis", [0, 1])
def test_the_variance_of_data_far_from_zero(axis, options):
    exe = rx.compile(module_of(lambda bb, x: op.variance(x, axis), x=["a", "b"]), **options)
    noise = np.random.default_rng(0).random((steps(options, 400_000), 4))
    for x in (noise + 100, noise / 100 + 10_000, noise * 0 + 0.7):
        x = np.ascontiguousarray(x.T if axis else x, np.float32)
        np.testing.assert_allclose(exe(x), x.var(axis, float), 4 * SUMS, 1e-20)


@every_path
def test_softmax_of_a_long_flat_row(options):
    exe = rx.compile(module_of(lambda bb, x: op.nn.softmax(x), x=[2, "n"]), **options)
    x = np.full((2, steps(options, 1_000_000)), -0.3, np.float32)
    x[:, 0] = 0
    assert_within(exe(x), np.exp(x, dtype=float) / np.exp(x, dtype=float).sum(1)[:, None], 2 * SUMS)


@pytest.mark.parametrize("options", [PLAIN, NATIVE, AVX2])
def test_instance_norm_after_a_convolution_of_a_page(options):
    weight = np.random.default_rng(0).standard_normal((8, 3, 1, 1), np.float32)

    def body(bb, x):
        return op.nn.instance_norm(op.nn.conv2d(x, relax.const(weight)), None, None, 1, [2, 3])

    page = np.ones((1, 3, 540, 960), np.float32)
    page[..., 100:400:7, 100:800] = 0
    image = np.einsum("nchw,fc->nfhw", page, weight[..., 0, 0], dtype=float)
    expected = image - image.mean((2, 3), keepdims=True)
    expected /= np.sqrt(image.var((2, 3), keepdims=True) + 1e-5)
    exe = rx.compile(module_of(body, x=[1, 3, "h", "w"]), **options)
    np.testing.assert_allclose(exe(page), expected, 2e-5, 2e-5)


@every_path
@pytest.mark.parametrize("is_constant", [False, True])
def test_a_long_product(is_constant, options):
    depth = min(steps(options, 140_000), 4000 if options.get("target") == "vulkan" else 10**6)
    weight = np.full((depth, 20), 0.3, np.float32)
    if is_constant:
        mod = module_of(lambda bb, x: x @ relax.const(weight), x=["m", depth])
    else:
        mod = module_of(lambda bb, x, w: x @ w, x=["m", "k"], w=["k", 20])
    exe = rx.compile(mod, **options)
    for rows in (1, 9):
        for x in samples((rows, depth)):
            result = exe(x) if is_constant else exe(x, weight)
            assert_within(result, x.astype(float) @ weight.astype(float), PRODUCTS)


@cpu_paths
def test_a_product_of_every_depth_around_the_blocks(options):
    exe = rx.compile(module_of(lambda bb, x, w: x @ w, x=[7, "k"], w=["k", 70]), **options)
    generator = np.random.default_rng(0)
    for depth in (0, 511, 513, 16_383, 16_384, 16_385, 16_897, 32_768, 33_000):
        x, w = (generator.integers(-3, 4, s).astype(np.float32) for s in ((7, depth), (depth, 70)))
        np.testing.assert_array_equal(exe(x, w), x @ w)


@cpu_paths
@pytest.mark.parametrize("shape", [(2, 3, 40_000), (2, 20_000, 5), (20_000, 2, 3)])
def test_a_product_that_is_long_in_any_of_its_axes(shape, options):
    def gram(a):
        axes = [te.reduce_axis((0, size)) for size in a.shape[1:]]
        return te.compute((4, 4), lambda i, j: te.sum(a(i, *axes) * a(j, *axes), axis=axes))

    exe = rx.compile(module_of(lambda bb, x: bb.emit_te(gram, x), x=[4, *"abc"]), **options)
    x = np.full((4, *shape), 0.7, np.float32)
    assert_within(exe(x), np.full((4, 4), float(x.flat[0]) ** 2 * x[0].size), 3 * PRODUCTS)


@pytest.mark.parametrize("axis", [0, 1])
def test_running_sums_and_products(axis):
    def body(bb, x):
        return op.cumsum(x, axis), op.cumprod(1 + x * 2.0**-20, axis)

    exe = rx.compile(module_of(body, x=["a", "b"]))
    x = np.full((3, 200_000) if axis else (200_000, 3), 0.3, np.float32)
    sums, products = exe(x)
    assert_within(sums, x.cumsum(axis, float), 1e-7)
    assert_within(products, (1 + x * np.float32(2.0**-20)).cumprod(axis, float), 1e-7)
