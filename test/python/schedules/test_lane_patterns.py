"""Vectors whose lanes are not neighbours in memory, and those at the edges of an axis."""

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, normal
from compiling import disassembly, module_of, tuned_paths
from guarded import guarded
from relax_mlir import relax, te
from relax_mlir.relax import op

pytestmark = pytest.mark.usefixtures("guard_pages")

#: From the row and the column of a result, those of its element, in a matrix 4 times as wide.
INDICES = [
    lambda i, j: (i, j // 2),
    lambda i, j: (i, 3 * j + 1),
    lambda i, j: (i, 4 * j + 3),
    lambda i, j: (j % 2, j // 2),
    lambda i, j: (i, j // 4 * 4 + (j + 3) % 4),
    lambda i, j: (i, (j + 1) // 2 + (j - 3) % 2),
    lambda i, j: (i, j // 3 + j % 5 // 4),
    lambda i, j: (i, (j - 1) // 2 + 1),
]


def assert_gives(exe, x, expected, tolerance=0):
    for at_end in False, True:
        assert_same(exe(guarded(x, at_end)), expected, tolerance)


@tuned_paths
@pytest.mark.parametrize(("width", "dtype"), [("n", "float32"), (21, "float32"), (130, "uint8")])
def test_indices_that_step_unevenly(options, width, dtype):
    def picks(x):
        shape = [3, x.shape[1] // 4]
        mirror = lambda i, j: (i, x.shape[1] - 1 - j)  # noqa: E731
        return [te.compute(shape, lambda i, j, f=f: x[f(i, j)]) for f in [*INDICES, mirror]]

    mod = module_of(
        lambda bb, x: bb.emit_te(picks, x), dtype, x=[3, width if width == "n" else 4 * width]
    )
    exe = rx.compile(mod, **options)
    for count in [1, 7, 8, 9, 33, 64] if width == "n" else [width]:
        x = (np.abs(normal(3, 4 * count)) * 50).astype(dtype)
        i, j = np.indices((3, count))
        assert_gives(exe, x, [*(x[f(i, j)] for f in INDICES), x[:, ::-1][:, :count]])


@tuned_paths
@pytest.mark.parametrize("channels", [2, 3, 5])
def test_a_short_last_axis(options, channels):
    bias = normal(channels)

    def body(bb, x):
        last = bb.emit(op.permute_dims(x, [1, 2, 0]) + relax.const(bias))
        return [last, op.permute_dims(last, [2, 0, 1]), op.sum(last, 2)]

    exe = rx.compile(module_of(body, x=[channels, "h", "w"]), **options)
    for shape in (0, 3), (1, 1), (2, 8), (3, 41), (1, 2100):
        last = (x := normal(channels, *shape)).transpose(1, 2, 0) + bias
        assert_gives(exe, x, [last, last.transpose(2, 0, 1), last.sum(2)], 1e-6)


def test_they_are_shuffles_and_not_gathers(tmp_path):
    mod = module_of(lambda _, x: op.permute_dims(x, [2, 0, 1]), x=[64, 64, 3])
    code = disassembly(mod, "x86-64-v3", tmp_path)
    assert "vperm" in code and "vgather" not in code and "vinsertps" not in code


@tuned_paths
@pytest.mark.parametrize("width", ["w", 19])
@pytest.mark.parametrize("margins", [(11, 3), (1, 1), (0, 3)])
def test_the_edges_of_pads(options, width, margins):
    modes = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    mod = module_of(lambda _, x: [op.nn.pad(x, [1, 2, *margins], m) for m in modes], x=["h", width])
    exe = rx.compile(mod, **options)
    for count in [1, 2, 8, 19, 50] if width == "w" else [width]:
        x = normal(3, count)
        assert_gives(exe, x, [np.pad(x, [(1, 2), margins], mode) for mode in modes.values()])


@tuned_paths
@pytest.mark.parametrize(("members", "filters"), [(1, 2), (2, 2), (4, 4), (4, 1), (2, 4)])
def test_narrow_groups(options, members, filters):
    weight = relax.const(normal(5 * filters, members, 3, 3))
    mod = module_of(
        lambda _, x: op.nn.conv2d(x, weight, padding=1, groups=5), x=[1, 5 * members, "h", "w"]
    )
    exe, plain = rx.compile(mod, **options), rx.compile(mod, schedule=False)
    assert any("unrolled windows" in kernel.taken for kernel in exe.explain())
    for shape in (1, 1), (3, 4), (5, 9):
        x = normal(1, 5 * members, *shape)
        assert_gives(exe, x, plain(x), 1e-5)


@tuned_paths
def test_a_size_that_turns_out_as_one(options):
    exe = rx.compile(module_of(lambda _, a, b: a @ b + 1, a=["m", "k"], b=["k", "n"]), **options)
    assert all("a version for a size of 1" in kernel.taken for kernel in exe.explain())
    for m, k, n in (1, 1, 1), (1, 70, 133), (133, 70, 1), (1, 0, 5), (0, 3, 1), (2, 5, 2):
        a, b = normal(m, k), normal(k, n, seed=1)
        assert_same(exe(guarded(a, True), guarded(b, True)), a @ b + 1)


@tuned_paths
def test_sums_down_long_columns(options):
    exe = rx.compile(module_of(lambda _, x: op.sum(x, 0), x=["k", 3, "n"]), **options)
    for k, n in (0, 4), (1, 1), (3, 9), (4, 8), (67, 700):
        x = normal(k, 3, n)
        assert_gives(exe, x, x.sum(0, float).astype("f"), 1e-5)


@tuned_paths
@pytest.mark.parametrize("width", ["w", 32, 40])
def test_a_few_filters_read_the_image_in_place(options, width):
    weight = relax.const(normal(3, 5, 3, 3))
    mod = module_of(
        lambda _, x: op.nn.conv2d(x, weight), x=["n", 5, 4, width if width == "w" else width + 2]
    )
    exe, plain = rx.compile(mod, **options), rx.compile(mod, schedule=False)
    for count in [1, 8, 17] if width == "w" else [width]:
        x = normal(2, 5, 4, count + 2)
        assert_gives(exe, x, plain(x), 1e-5)


def test_wide_groups_keep_their_tiles_before_a_permutation():
    weight = relax.const(normal(64, 32, 1))
    exe = rx.compile(module_of(lambda _, x: op.nn.conv1d(x, weight, groups=2), x=[1, 64, 40]))
    assert any("packed weights" in kernel.taken for kernel in exe.explain())


def test_rows_that_data_picks_from_are_fetched_ahead(tmp_path):
    picks = relax.TensorStructInfo([3, 100], "int64")
    mod = module_of(lambda _, x, i: op.gather_elements(x, i, 1), x=[3, 301], i=picks)
    assert "prefetcht0" in disassembly(mod, "x86-64-v3", tmp_path)
    x, indices = normal(3, 301), np.random.default_rng(0).integers(-301, 301, (3, 100))
    assert_same(rx.compile(mod)(guarded(x, True), indices), np.take_along_axis(x, indices, 1))


def test_halves_are_compared_in_vectors(tmp_path):
    mod = module_of(lambda _, x: op.nn.relu(x + x), "float16", x=[256])
    assert "ucomiss" not in disassembly(mod, "x86-64-v3", tmp_path)


@tuned_paths
@pytest.mark.parametrize(
    ("rows", "steps", "columns", "dtype"),
    [("m", 272, 243, "float32"), (1, 9008, 9, "float32"), ("m", 256, 258, "float16")],
)
def test_few_rows_read_a_large_factor_where_it_lies(options, rows, steps, columns, dtype):
    def products(_, a, along_sum, along_columns):
        return op.linear(a, along_sum, None, "float32") + 1, op.matmul(a, along_columns, "float32")

    shapes = {"along_sum": [columns, steps], "along_columns": [steps, columns]}
    exe = rx.compile(module_of(products, dtype, a=[rows, steps], **shapes), **options)
    if columns > 32:
        assert sum("dot products for few rows" in kernel.taken for kernel in exe.explain()) == 1
    b = (normal(steps, columns, seed=1) / steps**0.5).astype(dtype)
    for count in [0, 1, 2, 3, 4, 5, 7, 12, 13, 48, 49] if rows == "m" else [rows]:
        a = normal(count, steps).astype(dtype)
        expected = (a.astype("float64") @ b.astype("float64")).astype("float32")
        for at_end in False, True:
            results = exe(*(guarded(np.ascontiguousarray(x), at_end) for x in (a, b.T, b)))
            assert_same(results, [expected + 1, expected], 1e-5)
