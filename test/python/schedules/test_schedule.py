"""Scheduled kernels against NumPy, at sizes on both sides of every tile, vector and block."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import relax_mlir as rx
from building import normal
from compiling import AVX2, NATIVE, all_paths, lowered, module_of, tuned_paths
from relax_mlir import relax, te, tir
from relax_mlir.relax import op

ROWS = (0, 1, 2, 3, 5, 6, 7, 8, 13, 145, 301)


def whole_numbers(*shape, dtype=np.float32):
    """Their sums of products are exact, in any order."""
    return np.random.default_rng([3, *shape]).integers(-4, 5, shape).astype(dtype)


def softmax(x, axis=-1):
    powers = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


@all_paths
def test_matmul_of_any_sizes(options):
    exe = rx.compile(
        module_of(lambda _, a, b: op.matmul(a, b), a=["m", "k"], b=["k", "n"]), **options
    )
    sizes = [(m, 9, n) for m in ROWS for n in (0, 1, 16, 17, 33, 49, 64, 130)]
    sizes += [(m, k, 70) for m in (1, 8, 151) for k in (0, 1, 512, 513, 2049, 4200)]
    for m, k, n in sizes:
        a, b = whole_numbers(m, k), whole_numbers(k, n)
        assert_array_equal(exe(a, b), a @ b, err_msg=str((m, k, n)))


@tuned_paths
@pytest.mark.parametrize(("k", "n"), [(5, 1), (5, 3), (32, 32), (40, 100), (1100, 128), (2100, 81)])
def test_packed_weight_with_epilogue(options, k, n):
    weight, bias = whole_numbers(k, n), whole_numbers(n)
    mod = module_of(
        lambda _, x: op.nn.relu(op.matmul(x, relax.const(weight)) + relax.const(bias)),
        x=["b", "m", k],
    )
    exe = rx.compile(mod, **options)
    for batch, m in [(1, m) for m in ROWS] + [(3, 5), (0, 4), (4, 37)]:
        x = whole_numbers(batch, m, k)
        assert_array_equal(exe(x), np.maximum(x @ weight + bias, 0), err_msg=str((batch, m)))


@tuned_paths
def test_transposed_factors(options):
    mod = module_of(
        lambda _, a, b: op.matmul(op.permute_dims(a, [0, 2, 1]), op.permute_dims(b, [0, 2, 1])),
        a=["h", "k", "m"],
        b=["h", "n", "k"],
    )
    exe = rx.compile(mod, **options)
    for h, m, k, n in [
        (1, 1, 1, 1),
        (2, 7, 15, 17),
        (3, 20, 32, 64),
        (2, 9, 2100, 70),
        (2, 3, 0, 4),
    ]:
        a, b = whole_numbers(h, k, m), whole_numbers(h, n, k)
        assert_array_equal(exe(a, b), a.transpose(0, 2, 1) @ b.transpose(0, 2, 1))


@tuned_paths
@pytest.mark.parametrize("dtype", ["float64", "float16", "int64", "int32", "int8", "uint16"])
def test_matmul_of_other_dtypes(options, dtype):
    weight = whole_numbers(19, 70, dtype=dtype)
    mod = module_of(
        lambda _, a, b: [op.matmul(a, b), op.matmul(a, relax.const(weight))],
        dtype,
        a=["m", 19],
        b=[19, "n"],
    )
    a, b = whole_numbers(11, 19, dtype=dtype), whole_numbers(19, 37, dtype=dtype)
    dynamic, packed = rx.compile(mod, **options)(a, b)
    assert_array_equal(dynamic, a @ b, strict=True)
    assert_array_equal(packed, a @ weight, strict=True)


@tuned_paths
def test_matrix_times_vector(options):
    weight = whole_numbers(100, 45)
    mod = module_of(
        lambda _, a, x: [op.matmul(a, x), op.matmul(relax.const(weight), x)], a=["m", 45], x=[45]
    )
    a, x = whole_numbers(21, 45), whole_numbers(45)
    dynamic, packed = rx.compile(mod, **options)(a, x)
    assert_array_equal(dynamic, a @ x)
    assert_array_equal(packed, weight @ x)


def test_te_matmul_is_tiled_like_the_operator():
    weight = relax.const(normal(48, 128))

    def dense(a, w):
        k = te.reduce_axis((0, 48), "k")
        return te.compute((a.shape[0], 128), lambda i, j: te.sum(w[k, j] * a[i, k], axis=k))

    written = lowered(module_of(lambda bb, x: bb.emit_te(dense, x, weight), x=["m", 48]))
    built_in = lowered(module_of(lambda _, x: op.matmul(x, weight), x=["m", 48]))
    assert "relax.at_load" in written
    assert written.count("vector.fma") == built_in.count("vector.fma") > 24


@all_paths
@pytest.mark.parametrize("channels_last", [True, False])
def test_padded_convolution(options, channels_last):
    weight = whole_numbers(3, 3, 5, 20)

    def convolve(x, w):
        height, width = x.shape[1:3] if channels_last else x.shape[2:]
        r, s, c = (te.reduce_axis((0, extent)) for extent in (3, 3, 5))

        def point(n, i, j, f):
            y, z = i + r - 1, j + s - 1
            inside = te.all(y >= 0, y < height, z >= 0, z < width)
            pixel = x[n, y, z, c] if channels_last else x[n, c, y, z]
            return te.sum(te.if_then_else(inside, pixel, 0.0) * w[r, s, c, f], axis=[r, s, c])

        if channels_last:
            return te.compute((x.shape[0], height, width, 20), point)
        return te.compute((x.shape[0], 20, height, width), lambda n, f, i, j: point(n, i, j, f))

    shape = ["n", "h", "w", 5] if channels_last else ["n", 5, "h", "w"]
    mod = module_of(lambda bb, x: bb.emit_te(convolve, x, relax.const(weight)), x=shape)
    exe = rx.compile(mod, **options)
    for n, h, w in [(1, 1, 1), (2, 7, 19), (1, 3, 70)]:
        x = whole_numbers(n, h, w, 5)
        padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
        expected = sum(padded[:, r : r + h, s : s + w] @ weight[r, s] for r, s in np.ndindex(3, 3))
        order = (0, 1, 2, 3) if channels_last else (0, 3, 1, 2)
        assert_array_equal(exe(x.transpose(order)), expected.transpose(order))


# Five threads cannot share twelve heads evenly, so they run the stages one after another.
@pytest.mark.parametrize("options", [NATIVE, AVX2, {"threads": 5}])
def test_attention(options):
    def attend(_, q, k, v):
        heads = [op.permute_dims(x, [0, 2, 1, 3]) for x in (q, k, v)]
        scores = op.matmul(heads[0], op.permute_dims(heads[1], [0, 1, 3, 2])) / 4.0
        return op.permute_dims(op.matmul(op.nn.softmax(scores), heads[2]), [0, 2, 1, 3])

    shape = ["b", "s", 12, 32]
    mod = module_of(attend, q=shape, k=shape, v=shape)
    assert "s, s], f32>" not in lowered(mod)
    exe = rx.compile(mod, **options)
    for batch, length in [(1, 1), (1, 16), (3, 37), (1, 151), (2, 400), (2, 0)]:
        q, k, v = normal(3, batch, length, 12, 32)
        weights = softmax(np.einsum("bihd,bjhd->bhij", q, k, dtype=np.float64) / 4)
        assert_allclose(exe(q, k, v), np.einsum("bhij,bjhd->bihd", weights, v), atol=1e-5)


@tuned_paths
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_softmax(options, axis):
    exe = rx.compile(module_of(lambda _, x: op.nn.softmax(x, axis), x=["a", "b", "c"]), **options)
    for shape in [(1, 1, 1), (3, 17, 5), (40, 33, 130), (2, 0, 3)]:
        x = normal(*shape) * 10
        assert_allclose(exe(x), softmax(x, axis), rtol=2e-5, atol=1e-30)


@tuned_paths
def test_layer_norm(options):
    mod = module_of(lambda _, *xs: op.nn.layer_norm(*xs, axes=[-1]), x=["m", "n"], g=["n"], b=["n"])
    exe = rx.compile(mod, **options)
    for m, n in [(1, 1), (5, 15), (300, 384), (2, 5000)]:
        x, (gamma, beta) = normal(m, n) + 3, normal(2, n)
        wide = x.astype(np.float64)
        unit = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
        assert_allclose(exe(x, gamma, beta), unit * gamma + beta, atol=1e-5)


def test_stages_of_a_row_share_scratch_of_one_row():
    text = lowered(module_of(lambda _, x: op.nn.softmax(x), x=["m", 200]))
    assert text.count("tir.for parallel") == 1
    assert not [line for line in text.splitlines() if "tir.alloc" in line and "[m" in line]


def test_small_work_stays_off_the_pool():
    assert "parallel" not in lowered(module_of(lambda _, x: op.exp(x), x=[8, 64]))
    assert "parallel" in lowered(module_of(lambda _, x: op.exp(x), x=[1 << 20]))


@tuned_paths
@pytest.mark.parametrize("dtype", ["float32", "int32", "uint8"])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_reductions(options, dtype, axis):
    mod = module_of(
        lambda _, x: [f(x, axis) for f in (op.sum, op.max, op.min)], dtype, x=["m", "n"]
    )
    exe = rx.compile(mod, **options)
    for shape in [(1, 1), (3, 15), (17, 16), (70, 1001)]:
        x = whole_numbers(*shape, dtype=dtype) - np.array(5, dtype)
        for result, expected in zip(
            exe(x), (x.sum(axis, dtype), x.max(axis), x.min(axis)), strict=True
        ):
            assert_array_equal(result, expected, strict=True)


@all_paths
def test_maximum_keeps_nan_wherever_it_is(options):
    mod = module_of(lambda _, x: [op.max(x, 1), op.min(x, 1), op.nn.relu(x)], x=["n", "n"])
    x = np.where(np.eye(37, dtype=bool), np.nan, normal(37, 37))
    largest, least, rectified = rx.compile(mod, **options)(x)
    assert np.isnan(largest).all() and np.isnan(least).all()
    assert_array_equal(rectified, np.maximum(x, 0))


@tuned_paths
def test_long_axis_is_split_between_tasks(options):
    exe = rx.compile(module_of(lambda _, x: x * x + 1.0, x=["n"]), **options)
    for n in (0, 1, 2047, 2048, 2049, 500_001):
        x = whole_numbers(n)
        assert_array_equal(exe(x), x * x + 1)


@tuned_paths
def test_branches_and_gathers(options):
    def shuffle(x):
        n = x.shape[0]
        return te.compute(
            (n + 40,),
            lambda i: te.if_then_else(
                te.all(i >= 20, i < n + 20), x[n + 19 - i] + x[(i - 20) // 3], i.astype("float32")
            ),
        )

    exe = rx.compile(module_of(lambda bb, x: bb.emit_te(shuffle, x), x=["n"]), **options)
    for n in (0, 1, 50):
        x, expected = normal(n), np.arange(n + 40, dtype=np.float32)
        expected[20 : n + 20] = x[::-1] + x[np.arange(n) // 3]
        assert_array_equal(exe(x), expected)


@tuned_paths
def test_reduction_that_depends_on_order_keeps_it(options):
    horner = te.comm_reducer(lambda acc, term: acc * 3 + term, lambda dtype: te.const(0, dtype))

    def digits(x):
        k = te.reduce_axis((0, x.shape[1]))
        return te.compute((x.shape[0],), lambda i: horner(x[i, k], axis=k))

    mod = module_of(lambda bb, x: bb.emit_te(digits, x), "int64", x=["m", "n"])
    x = whole_numbers(19, 33, dtype=np.int64)
    assert_array_equal(rx.compile(mod, **options)(x), x @ 3 ** np.arange(33)[::-1])


@tuned_paths
def test_stages_that_cross_rows_are_not_merged(options):
    def stages(x):
        k = te.reduce_axis((0, x.shape[1]))
        totals = te.compute((x.shape[0],), lambda i: te.sum(x[i, k], axis=k))
        return te.compute(x.shape, lambda i, j: x[i, j] + totals[x.shape[0] - 1 - i])

    x = whole_numbers(900, 70)
    exe = rx.compile(module_of(lambda bb, x: bb.emit_te(stages, x), x=["m", "n"]), **options)
    assert_array_equal(exe(x), x + x.sum(1)[::-1, None])


@all_paths
def test_scratch_in_a_parallel_loop(options):
    n, m = tir.Var("n", "int64"), tir.Var("m", "int64")
    kb = tir.KernelBuilder("reverse_rows")
    source, target = kb.buffer("source", [n, m]), kb.buffer("target", [n, m], access="out")
    with kb.loop(n, parallel=True) as i:
        row = kb.alloc([m])
        with kb.loop(m) as j:
            row[j] = row[j] + source[i, j]
        with kb.block(m) as (j,):
            target[i, j] = row[m - 1 - j]
    exe = rx.compile(rx.IRModule({"reverse_rows": kb.get()}), **options)
    for shape in [(1000, 33), (3, 3_000_000)]:
        x, out = normal(*shape), np.empty(shape, np.float32)
        exe(x, out)
        assert_array_equal(out, x[:, ::-1])


@tuned_paths
@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "bool"])
def test_transposition(options, dtype):
    mod = module_of(
        lambda _, x, y: op.where(op.equal(y, y), op.permute_dims(x, [2, 1, 0]), y),
        dtype,
        x=["a", "b", "c"],
        y=["c", "b", "a"],
    )
    exe = rx.compile(mod, **options)
    for shape in [(1, 1, 1), (16, 2, 16), (17, 3, 5), (300, 2, 70), (0, 2, 3)]:
        x = whole_numbers(*shape, dtype=dtype)
        assert_array_equal(exe(x, np.zeros(shape[::-1], dtype)), x.T, strict=True)


@tuned_paths
def test_short_rows_run_as_one_axis(options):
    mod = module_of(lambda _, x, y: x * y, x=["n", "c", "h", 3], y=["c", 1, 1])
    assert "tir.view" in lowered(mod)
    exe = rx.compile(mod, **options)
    for n, c, h in [(1, 1, 1), (2, 5, 7), (3, 2, 2000), (2, 2, 0)]:
        x, y = whole_numbers(n, c, h, 3), whole_numbers(c, 1, 1)
        assert_array_equal(exe(x, y), x * y)


@tuned_paths
def test_broadcast_that_is_decided_at_run_time(options):
    exe = rx.compile(module_of(lambda _, x, y: x - y, x=["n"], y=["m"]), **options)
    for n, m in [(1, 1), (37, 37), (1, 37), (37, 1), (0, 1)]:
        x, y = normal(n), normal(m) + 1
        assert_array_equal(exe(x, y), x - y)


@tuned_paths
def test_reduction_of_two_values_down_columns(options):
    argmax = te.comm_reducer(
        lambda a, b: (te.if_then_else(b[1] > a[1], b[0], a[0]), te.max(a[1], b[1])),
        lambda index, value: (te.const(-1, index), te.min_value(value)),
    )

    def columns(x):
        k = te.reduce_axis((0, x.shape[0]))
        return te.compute((x.shape[1],), lambda j: argmax((k, x[k, j]), axis=k))[0]

    exe = rx.compile(module_of(lambda bb, x: bb.emit_te(columns, x), x=["m", "n"]), **options)
    for shape in [(1, 1), (70, 33), (9, 4100)]:
        x = normal(*shape)
        assert_array_equal(exe(x), x.argmax(0))
    assert exe(normal(0, 2)).tolist() == [-1, -1]


@pytest.mark.parametrize("shape", [(3,), (3, 1), (3, 5), (2, 3, 5), (40,)])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
@all_paths
def test_a_symbolic_size_that_must_equal_a_short_weights(shape, dtype, options):
    x = relax.Var("x", relax.TensorStructInfo([tir.Var("n")], dtype))
    weight, bb = whole_numbers(*shape, dtype=dtype), relax.BlockBuilder()
    with bb.function("main", [x]):
        bb.emit_func_output(x @ relax.const(weight))
    vector = whole_numbers(shape[max(len(shape) - 2, 0)], dtype=dtype)
    exe = rx.compile(bb.get(), **options)
    assert_array_equal(exe(vector), vector @ weight)
    with pytest.raises(rx.Error, match="inner dimensions differ"):
        exe(whole_numbers(64, dtype=dtype))
