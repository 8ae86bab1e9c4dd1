"""The operators that are defined in Python, where the importers' tests do not reach them."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import relax_mlir as rx
from building import assert_same, both_ways, build, normal, run, symbols, tensor
from compiling import lowered
from relax_mlir.ir.arguments import DTYPES, FLOATS
from relax_mlir.relax import op


def small(*shape, dtype, seed=0):
    """Whole numbers, whose sums and products below are exact in every dtype."""
    return np.random.default_rng(seed).integers(0, 2 if dtype == "bool" else 3, shape).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype):
    x, i = small(3, 5, dtype=dtype), np.array([[4, -1, 0]] * 3)
    exact = x.astype("float64")
    scattered = exact.copy()
    np.put_along_axis(scattered, i[:, 1:], exact[:, :2], 1)
    cases = [
        (lambda x, _: op.sort(x, descending=True), -np.sort(-exact)),
        (lambda x, _: op.unique(x), np.unique(exact)),
        (lambda x, i: op.gather_elements(x, i, 1), np.take_along_axis(exact, i, 1)),
        (
            lambda x, i: op.scatter_elements(x, op.split(i, [1], 1)[1], op.split(x, [2], 1)[0], 1),
            scattered,
        ),
        (
            lambda x, _: op.nn.pad(x, [0, 1, 2, 0], "symmetric"),
            np.pad(exact, [(0, 1), (2, 0)], "symmetric"),
        ),
    ]
    if dtype != "bool":
        image, windows = (
            lambda x: op.reshape(x, [1, 1, 3, 5]),
            np.lib.stride_tricks.sliding_window_view,
        )
        cases += [
            (lambda x, _: op.cumsum(x, 1), exact.cumsum(1)),
            (lambda x, _: op.einsum([x, x, x], "ij,kj,kl->il"), (exact @ exact.T @ exact)),
            (lambda x, _: op.nn.conv2d(image(x), image(x)), np.sum(exact**2).reshape(1, 1, 1, 1)),
            (
                lambda x, _: op.nn.max_pool2d(image(x), 2),
                windows(exact, (2, 2)).max((2, 3))[None, None],
            ),
        ]
    results = run(lambda bb, x, i: [case(x, i) for case, _ in cases], x, i)
    assert_same(results, [expected.astype(dtype) for _, expected in cases], 0)


@pytest.mark.parametrize("dtype", FLOATS[2:])
def test_formulas_keep_their_digits(dtype):
    limits = np.finfo(dtype)
    near_one = [0.3, 1 - limits.eps, 1, 1 + limits.eps]
    sizes = [0, limits.tiny, 1e-9, *near_one, 19, 21, 89, 1e12, limits.max, np.inf]
    x = np.array([*sizes, *(-size for size in sizes), np.nan], dtype)
    names = ["acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "expm1", "log1p", "sinh"]
    for name, result in zip(
        names, run(lambda bb, x: [getattr(op, n)(x) for n in names], x), strict=True
    ):
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(x.astype("float64")).astype(dtype)
        np.testing.assert_allclose(result, expected, 8 * limits.eps, limits.tiny, err_msg=name)


def test_layouts():
    n, h = symbols("n h")

    def body(bb, x, w):
        return [
            op.nn.conv2d(x, w, 2, (1, 0, 2, 1), groups=2, data_layout="NHWC", kernel_layout="HWIO"),
            op.nn.conv2d_transpose(
                x, w, 2, data_layout="NHWC", kernel_layout="HWOI", out_layout="NCHW"
            ),
            op.nn.avg_pool2d(x, 3, 2, 1, ceil_mode=True, layout="NHWC"),
            op.nn.adaptive_avg_pool2d(x, (2, 3), layout="NHWC"),
            op.image.resize2d(x, (2 * h, 4), layout="NHWC"),
        ]

    mod, w = build([tensor("x", [n, h, 6, 4]), tensor("w", [3, 2, 2, 4])], body), normal(3, 2, 2, 4)
    for exe in both_ways(mod):
        for x in (normal(1, 3, 6, 4), normal(2, 8, 6, 4)):
            first, weight = (
                torch.from_numpy(x).permute(0, 3, 1, 2),
                torch.from_numpy(w).permute(3, 2, 0, 1),
            )
            expected = [
                F.conv2d(F.pad(first, (0, 1, 1, 2)), weight, stride=2, groups=2),
                F.conv_transpose2d(first, weight, stride=2).permute(0, 3, 1, 2),
                F.avg_pool2d(first, 3, 2, 1, ceil_mode=True, count_include_pad=False),
                F.adaptive_avg_pool2d(first, (2, 3)),
                F.interpolate(first, (2 * x.shape[1], 4), mode="bilinear"),
            ]
            assert_same(exe(x, w), [y.permute(0, 2, 3, 1).numpy() for y in expected], 1e-4)


def test_a_convolution_runs_in_register_tiles():
    mod = build(
        [tensor("x", [1, 8, 16, 16]), tensor("w", [32, 8, 3, 3])],
        lambda bb, x, w: op.nn.conv2d(x, w, padding=1),
    )
    assert "vector.fma" in lowered(mod)


def test_attention_in_a_window():
    q, k = normal(1, 3, 2, 4), normal(1, 6, 2, 4, seed=1)
    age = torch.arange(3, 6)[:, None] - torch.arange(6)
    heads = [torch.from_numpy(x).transpose(1, 2) for x in (q, k, k)]
    expected = F.scaled_dot_product_attention(*heads, (age >= 0) & (age < 2)).transpose(1, 2)
    result = run(
        lambda bb, q, k: op.nn.attention(q, k, k, causal_mask="BottomRight", window_size=2), q, k
    )
    assert_same(result, expected.numpy())


def test_sorting_any_length():
    exe = rx.compile(build([tensor("x", symbols("n"))], lambda bb, x: op.argsort(x, dtype="int64")))
    for length in (*range(10), 1000, 1025):
        x = np.where(normal(length, seed=1) > 1, np.float32("nan"), normal(length).round(1))
        assert_same(exe(x), np.argsort(x, kind="stable"))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: op.nn.conv1d(x, x, groups=2), "has 3 channels, but the weight .* takes 6"),
        (lambda x: op.nn.conv2d(x, x), "the layout 'NCHW' does not fit"),
        (lambda x: op.nn.conv1d(x, x, padding=-1), "padding must be from 0"),
        (lambda x: op.nn.max_pool1d(x, 5), "the window spans 5 elements"),
        (lambda x: op.nn.max_pool1d(x, 2, layout="NCX"), "must have the same letters"),
        (lambda x: op.nn.pad(x, [0, 0, 0, 0, -5, 0]), "cannot crop more"),
        (lambda x: op.topk(x, 5), "k must not exceed"),
        (lambda x: op.gather_elements(x, x), "the indices must be integers"),
        (lambda x: op.gather_nd(x, np.zeros(2)), "wrap it in relax.const"),
        (lambda x: op.einsum([x], "ij->i"), "does not fit the inputs"),
        (lambda x: op.bitcast(x, "int8"), "differ in width"),
        (lambda x: op.bitwise_and(x, x), "needs integer elements"),
        (lambda x: op.image.resize1d(x, 2, method="area"), "'area' is not supported"),
    ],
)
def test_mistakes_are_errors_at_their_line(body, message):
    with pytest.raises(rx.Error, match=f"test_defined_operators.py.*{message}"):
        build([tensor("x", [2, 3, 4])], lambda bb, x: body(x))
