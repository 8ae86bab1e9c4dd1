"""Products in blocks of integers, at awkward sizes and between guard pages."""

import numpy as np
import pytest

import relax_mlir as rx
from building import normal
from compiling import ROWS, all_paths, disassembly, module_of
from guarded import guarded
from packed_formats import FORMATS, K, N, embed_and_project, linear, stored_bytes
from relax_mlir import relax, te
from relax_mlir.relax import op

AFFINE = [name for name in FORMATS if name != "table"]

pytestmark = pytest.mark.usefixtures("guard_pages")


def whole_bytes(*shape):
    """Rows that rounding leaves as they are: each 16 hold a 127 and a 0, and no pair is larger."""
    x = np.random.default_rng(len(shape)).integers(-63, 64, shape).astype("float32")
    x[..., 0::16], x[..., 1::16] = -127, 0
    return x / 64


def assert_product(result, x, weight):
    expected = x.astype("d") @ weight.T
    assert result.shape == expected.shape
    assert (abs(result - expected) <= 1e-5 * (abs(x) @ abs(weight).T) + 1e-30).all()


def relative_error(result, expected):
    return np.linalg.norm(result - expected) / np.linalg.norm(expected)


def products(exe):
    return [kernel for kernel in exe.explain() if "matmul" in kernel.kernel]


def dense(weight, **shape):
    shape = shape or {"x": ["m", weight.shape[1]]}
    return module_of(lambda bb, x: op.linear(x, relax.const(weight)), **shape)


@pytest.mark.parametrize("name", AFFINE)
def test_stored_integers_keep_their_values_and_their_size(name):
    make, bits = FORMATS[name]
    mod, weight = linear(make)
    exe = rx.compile(mod, precision="int8-activations", threads=3)
    for rows in ROWS:
        assert_product(exe(guarded(x := whole_bytes(rows, K), True)), x, weight)
    [kernel] = products(exe)
    assert {"int8-activations", "register tiles"} <= set(kernel.taken)
    assert stored_bytes(exe) <= (N + 24) * K * bits / 8


def with_codes(bits, block, steps=96, columns=83):
    """Codes over their whole range, less a zero point for each block."""
    rng = np.random.default_rng(bits)
    codes = rng.integers(0, 1 << bits, (steps, columns), np.uint8)
    codes[:, :2] = 0, (1 << bits) - 1
    zeros = rng.integers(0, 1 << bits, (-(-steps // block), columns), np.uint8)
    scales = normal(*zeros.shape)

    def decode(q, z, s):
        def element(k, n):
            code = (q[k, n] & ((1 << bits) - 1)).astype("int32")
            return (code - z[k // block, n].astype("int32")).astype("float32") * s[k // block, n]

        return te.compute(codes.shape, element)

    constants = [relax.const(array) for array in (codes, zeros, scales)]
    mod = module_of(lambda bb, x: x @ bb.emit_te(decode, *constants), x=["b", "m", steps])
    spread = (np.repeat(array, block, 0)[:steps] for array in (zeros, scales))
    return mod, ((codes.astype("d") - next(spread)) * next(spread)).T


def assert_near_with_offsets(result, x, weight):
    """A zero point is subtracted after the sum, so the error follows the largest weights."""
    bound = 1e-5 * abs(x).sum(-1, keepdims=True) * abs(weight).max(1)
    assert (abs(result - x.astype("d") @ weight.T) <= bound).all()


@pytest.mark.parametrize(
    ("bits", "block", "steps"),
    [(1, 16, 48), (2, 64, 128), (3, 32, 96), (5, 32, 70), (6, 16, 64), (7, 32, 64), (8, 128, 200)],
)
def test_codes_of_any_width(bits, block, steps):
    mod, weight = with_codes(bits, block, steps)
    exe = rx.compile(mod, precision="int8", threads=2)
    assert "register tiles" in products(exe)[0].taken
    for shape in (1, 1), (3, 1), (2, 7), (0, 2):
        x = whole_bytes(*shape, steps)
        assert_near_with_offsets(exe(guarded(x, True)), x, weight)


@all_paths
@pytest.mark.parametrize("bits", [4, 6, 8])
def test_the_largest_sums_do_not_saturate(bits, options):
    mod, weight = with_codes(bits, 32)
    exe = rx.compile(mod, precision="int8-activations", **options)
    x = np.float32([[[1] * 96, [-1] * 96, [1, -1] * 48, [1, 1, -1, -1] * 24]])
    expected = x.astype("d") @ weight.T
    # A pair of ones that has to fit a byte is 64 and 64, of 127.
    assert (abs(exe(x) - expected) <= abs(x) @ abs(weight).T / 120).all()
    assert abs(exe(x) - expected)[..., 1].max() <= abs(expected[..., 1]).max() / 120


@pytest.mark.parametrize(
    ("cpu", "triple", "mnemonic"),
    [
        ("x86-64-v2", "", "pmaddubsw"),
        ("skylake-avx512", "", "vpmaddubsw"),
        ("alderlake", "", "vpdpbusd"),
        ("znver4", "", "vpdpbusd"),
        ("sierraforest", "", "vpdpbssd"),
        ("cortex-a76", "aarch64", "sdot"),
    ],
)
@pytest.mark.parametrize("bits", [5, 8])
def test_the_tiles_of_other_processors(bits, cpu, triple, mnemonic, tmp_path):
    mod, weight = with_codes(bits, 32)
    target = f"{cpu} -mtriple={triple}-linux-gnu" if triple else cpu
    assert f"\t{mnemonic}" in disassembly(mod, target, tmp_path, precision="int8", threads=1)

    # With the portable form of the instruction.
    cpu = f"{{cpu={triple}:{cpu}}}" if triple else f"{{cpu={cpu}}}"
    scheduled = rx.run_pipeline(
        mod, f"relax-legalize,relax-quantize-products{cpu},relax-schedule{cpu}"
    )
    assert "tir.dot" in str(scheduled)
    exe = rx.compile(scheduled, schedule=False)
    for rows in 1, 2, 11:
        assert_near_with_offsets(exe(guarded(x := whole_bytes(1, rows, 96), True)), x, weight)


def q4_0(weight):
    """By the definition of that format."""
    blocks = weight.reshape(-1, 32)
    scales = np.take_along_axis(blocks, abs(blocks).argmax(1)[:, None], 1) / -8
    return (np.rint(blocks / scales).clip(-8, 7) * scales).reshape(weight.shape)


@pytest.mark.parametrize("tails", [3, 100])
def test_four_bits_are_better_than_q4_0_at_its_size(tails):
    weight = np.random.default_rng(0).standard_t(tails, (64, 1024)).astype("float32")
    exe = rx.compile(dense(weight), precision="int4")
    rounded = exe(np.eye(1024, dtype="float32")).T
    assert relative_error(rounded, weight) < 0.9 * relative_error(q4_0(weight), weight)
    assert stored_bytes(exe) == weight.size * 4.5 / 8 + len(weight)


@all_paths
@pytest.mark.parametrize(("precision", "error"), [("int8", 0.012), ("int4", 0.1)])
def test_the_error_follows_each_row_and_column(precision, error, options):
    sizes = np.float32(10.0 ** np.linspace(-15, 15, 41))
    weight, x = normal(41, 300) * sizes[:, None], normal(41, 300, seed=1) * sizes[:, None]
    result = rx.compile(dense(weight), precision=precision, **options)(guarded(x, True))
    errors = (result - x.astype("d") @ weight.T) / np.outer(sizes.astype("d"), sizes) / 300**0.5
    assert all(np.sqrt((errors**2).mean(axis)).max() < 1.3 * error for axis in (0, 1))


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_zeros_stay_zero_and_what_is_not_finite_stays_so(precision):
    weight, x = normal(40, 64), normal(5, 64, seed=1)
    weight[0], weight[1, 5], weight[2, 40] = 0, np.nan, np.inf
    x[0], x[1, 63], x[2, 0] = 0, np.nan, -np.inf
    result = rx.compile(dense(weight), precision=precision)(x)
    with np.errstate(invalid="ignore"):
        expected = (x[:, None] * weight).sum(-1)
    assert (np.isfinite(result) == np.isfinite(expected)).all()
    assert (result[expected == 0] == 0).all()


def in_te(x, w, b):
    k = te.reduce_axis((0, 64))
    sums = te.compute((x.shape[0], 48), lambda i, j: te.sum(w[j, k] * (x[i, k] * 2), axis=k))
    return te.compute(sums.shape, lambda i, j: sums[i, j] / 2 + b[j])


SPELLINGS = {
    "weight first": lambda bb, x, w, b: op.permute_dims(w @ op.permute_dims(x)) + b,
    "einsum": lambda bb, x, w, b: op.einsum([x, w], "mk,nk->mn") + b,
    "te": lambda bb, x, w, b: bb.emit_te(in_te, x, w, b),
    "half weights": lambda bb, x, w, b: op.linear(x, w.astype("float16").astype("float32"), b),
    "halves": lambda bb, *xs: op.linear(*(x.astype("float16") for x in xs)),
    "pointwise convolution": lambda bb, x, w, b: (
        op.reshape(op.nn.conv(op.reshape(x, [-1, 64, 1]), op.reshape(w, [48, 64, 1])), [-1, 48]) + b
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_any_spelling_of_a_product(name):
    weight, bias, x = normal(48, 64), normal(48, seed=1), normal(9, 64, seed=2)
    constants = relax.const(weight), relax.const(bias)
    mod = module_of(lambda bb, x: SPELLINGS[name](bb, x, *constants), x=["m", 64])
    exe = rx.compile(mod, precision="int8")
    assert any({"int8", "register tiles"} <= set(kernel.taken) for kernel in exe.explain())
    assert 1e-3 < relative_error(exe(x), x @ weight.T + bias) < 0.012


@pytest.mark.parametrize("shape", [[64], [1, 64], [2, 1, 3, 64], [12, 64]])
def test_constant_numbers_of_rows(shape):
    weight, x = normal(100, 64), normal(*shape, seed=1)
    exe = rx.compile(dense(weight, x=shape), precision="int8", threads=2)
    assert "register tiles" in products(exe)[0].taken
    assert relative_error(exe(guarded(x, True)), x @ weight.T) < 0.012


def test_the_products_of_one_input_round_it_once_with_its_norm():
    def body(bb, x):
        normed = bb.emit(op.nn.rms_norm(x, relax.const(normal(64))))
        return [op.linear(normed, relax.const(normal(48, 64, seed=seed))) for seed in range(3)]

    kernels = rx.compile(module_of(body, x=["m", 64]), precision="int8").explain()
    [rounding] = [k for k in kernels if not k.at_load and "matmul" not in k.kernel]
    assert rounding.calls == 1 and "rsqrt" in rounding.kernel and "quantize" in rounding.kernel


def test_a_tied_matrix_is_stored_once():
    _, weight = linear(make := FORMATS["bytes"][0])
    exe = rx.compile(embed_and_project(lambda bb: make(bb, relax.const)[0]), precision="int8")
    rows, logits = exe(ids := np.array([N - 1, 0, -3]))
    assert (rows == weight[ids]).all() and relative_error(logits, np.tanh(rows) @ weight.T) < 0.01
    assert stored_bytes(exe) <= (N + 24) * K * 4.5 / 8
    with pytest.raises(rx.Error, match=f"index {N} is out of range"):
        exe(np.array([N]))


def test_a_vocabulary_keeps_six_bits():
    weight = normal(1 << 14, 32)
    exe = rx.compile(embed_and_project(lambda bb: relax.const(weight)), precision="int4")
    assert relative_error(exe(np.arange(50))[0], weight[:50]) < 0.025
    assert stored_bytes(exe) == weight.size * 6.5 / 8 + len(weight)


def test_a_large_table_is_rounded_too():
    table = normal(1 << 15, 64, dtype="bfloat16")
    ids = relax.TensorStructInfo([2, te.var("n")], "int32")
    mod = module_of(lambda bb, ids: op.take(relax.const(table), ids, 0), ids=ids)
    exe, ids = rx.compile(mod, precision="int8"), np.int32([[5, -1], [70, 5]])
    assert relative_error(exe(ids).astype("f"), table[ids].astype("f")) < 0.008
    assert stored_bytes(exe) < table.size * 8.5 / 8


def test_lifted_weights_are_rounded_by_their_transform():
    mod = module_of(lambda bb, x, w: op.linear(x, w), x=["m", 256], w=[300, 256])
    mod = mod.with_function("main", mod["main"].with_attr("num_input", 1))
    exe = rx.compile(relax.transform.LiftTransformParams()(mod), precision="int4")
    weight, x = normal(300, 256), normal(3, 256, seed=1)
    prepared = exe["main_transform_params"]([weight])
    assert sum(array.nbytes for array in prepared) < weight.size * 5 / 8
    assert relative_error(exe["main"](x, *prepared), x @ weight.T) < 0.09


@pytest.mark.parametrize(
    ("mod", "precision", "why"),
    [
        (dense(normal(64, 64)), "int8-activations", "not made of integers with a scale"),
        (linear(FORMATS["table"][0])[0], "int8", "not made of integers with a scale"),
        (dense(normal(8, 64)), "int4", "sides of at least 32"),
        (module_of(lambda bb, x: x @ x, x=[64, 64]), "int8", "neither factor is constant"),
        (
            module_of(lambda bb, x: op.nn.conv(x, relax.const(normal(32, 32, 5))), x=[1, 32, "w"]),
            "int8",
            "it sums over a window",
        ),
        (module_of(lambda bb, x: -x, x=[4]), "int8", "there is no float32 product"),
    ],
)
def test_a_precision_that_changes_nothing_says_why(mod, precision, why):
    with pytest.warns(UserWarning, match=f"'{precision}' changed nothing: .*{why}"):
        rx.compile(mod, precision=precision)
