"""Small PyTorch programs against eager mode. Each is exported once, and run at several sizes."""

import math

import mpmath
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import relax_mlir as rx
from exporting import assert_matches, compiled

# Sizes of `n` and `m`. The first are those of the export.
SIZES = [{"n": 5, "m": 7}, {"n": 3, "m": 4}, {"n": 8, "m": 9}]
X, CUBE, IMAGE = "n m", "n 4 m", "2 4 n m"


def each(names, *arguments):
    """The functions of these names, on all the inputs and then the arguments."""
    functions = [getattr(torch, name, None) or getattr(F, name) for name in names.split()]
    return lambda *inputs: [function(*inputs, *arguments) for function in functions]


def special(x):
    """With a NaN, both infinities and a zero among its first elements."""
    return torch.cat([torch.tensor([math.nan, math.inf, -math.inf, 0.0]), 2 * x.flatten()])


def layers(*modules):
    class Parallel(nn.ModuleList):
        def forward(self, x):
            return [module(x) for module in self]

    with torch.no_grad():
        for tensor in (model := Parallel(modules).eval()).state_dict().values():
            if tensor.is_floating_point():
                tensor.uniform_(0.1, 0.6)
    return model


def assigned(x, index, value):
    y = x.clone()
    y[index] = value
    return y


def attention(q, k):
    sees = k[0, 0, :, 0] > q[0, 0, :, :1] + 0.5
    attend = F.scaled_dot_product_attention
    flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    return [
        *flash(q, k, k, is_causal=True),
        *flash(q[:, :2], k, k, attn_mask=torch.where(sees, 0.5, -math.inf), scale=0.3),
        attend(q, k, k, is_causal=True, enable_gqa=True),
        attend(q[:, :2], k, k, attn_mask=sees, scale=0.3),
        attend(q, k, k, attn_mask=q @ k[:, :1].mT, enable_gqa=True),
    ]


def real(*results):
    return [torch.view_as_real(z.resolve_conj()) if z.is_complex() else z for z in results]


def complex_numbers(x, y):
    z, w = torch.complex(x, x.flip(0)), torch.polar(y.abs() + 1, y)
    functions = "abs angle conj cos exp log reciprocal rsqrt sgn sigmoid sinh sqrt tanh"
    return real(
        *each(functions)(z),
        *(z * w, z / w, 2j - z, z * x, x / w, z**2, z**0.5, w**z, z @ w, z.mH @ z, z.imag, z == w),
        *(z.sum(0), z[1:, ::2].mT, torch.cat([z, x]), torch.where(x > 0, z, 1j), z[x > 0]),
        *(F.pad(z, (1, 2)), z.norm(), assigned(z, np.s_[0], w), z.to(torch.complex128), z.bool()),
    )


def fourier(x, line):
    window = torch.hann_window(12)
    spectra = torch.stft(line, 12, 3, window=window, return_complex=True)
    return real(
        *(torch.fft.rfft2(x, norm="ortho"), torch.fft.ifft(x, None, 0), torch.fft.irfft(x)),
        torch.istft(spectra * spectra.abs(), 12, 3, window=window),
    )


def linear_algebra(x, b):
    la, a = torch.linalg, x @ x.mT + torch.eye(x.shape[1])
    lower = la.cholesky(a)
    return [
        *(lower, torch.cholesky_solve(x, lower), *la.lu(x), *la.qr(x), la.inv(a), la.det(a / 9)),
        *(la.solve(a + a.triu(), b), *la.slogdet(-a), la.matrix_exp(a.tril(-1) / 4)),
        la.solve_triangular(a, x.mT, upper=True, left=False),
        *(la.svdvals(x), la.eigvalsh(a - 3), la.pinv(x)),
    ]


def experts(x, w):
    ends = torch.tensor([8, 8, 24], dtype=torch.int32)
    pairs = (x, w.mT), (w, x.T), (x.T, x)
    return [*(F.grouped_mm(a, b, offs=ends) for a, b in pairs), F.grouped_mm(w, w.mT)]


torch.manual_seed(0)
# Name: the function, and the shapes of its inputs. A shape may end in a dtype.
CASES = {
    "unary": (
        lambda x: each(
            "abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp exp2 expm1 floor frac"
            " isfinite isinf isnan log log10 log1p log2 nan_to_num neg reciprocal round rsqrt"
            " sigmoid sign sin sinh sqrt tan tanh trunc"
        )(special(x)),
        [X],
    ),
    "activations": (
        each(
            "celu elu gelu hardsigmoid hardswish hardtanh leaky_relu logsigmoid"
            " mish relu relu6 selu silu softplus softsign"
        ),
        [X],
    ),
    "binary": (
        each(
            "add atan2 copysign hypot div eq floor_divide fmax fmin fmod ge gt le logaddexp"
            " logical_and logical_or lt maximum minimum mul ne remainder sub"
        ),
        [X, "m"],
    ),
    "integers": (
        lambda i, j: [
            *each("bitwise_and bitwise_or bitwise_xor div floor_divide fmod remainder", -3)(i),
            torch.div(i, 2, rounding_mode="trunc"),
            *(
                ~i,
                i << 2,
                i >> 1,
                i**2,
                i.abs(),
                i + j,
                i * 0.5,
                i.sum(),
                i.exp(),
                i < 0.5,
                j - 300,
            ),
        ],
        ["n m int32", "m int8"],
    ),
    "promotion": (
        lambda x, h, b: [
            *(x + h, h * 0.1, h.sum(0), b + b, b * x, b.cumsum(0), 2**x, 1 - x, x.double() / 3),
            *(x.clamp(-0.5), x.clamp(max=h), torch.where(b, h, 2), torch.add(x, h, alpha=2)),
            *(x.to(torch.bfloat16) * 3, x.masked_fill(b, -math.inf), b.any(), b.all(0), b ^ b),
        ],
        [X, "m float16", "m bool"],
    ),
    "numbers from sizes": (
        lambda x: [
            x * x.shape[0],
            x / math.sqrt(4) / x.shape[1] ** 0.5,
            torch.arange(x.shape[1] - 1, 0, -2),
            torch.arange(0.5, 3, 0.75),
            torch.full((x.shape[0] * 2,), x.shape[1]),
            torch.eye(x.shape[0]),
            x.new_ones(torch.sym_int(x.shape[1] * 1.5)),
        ],
        [X],
    ),
    "reductions": (
        lambda x: [
            *each("amax amin argmax argmin logsumexp mean prod std sum var", 1)(x),
            *each("argmax max mean min norm sum")(x),
            *(*x.round().max(2, keepdim=True), *x.min(0), *torch.var_mean(x, (0, 2))),
            *each("cumprod cumsum log_softmax logcumsumexp softmax", -1)(x),
            *(x.sum().sum(0), x.sum().softmax(0), F.normalize(x), x.norm(1, 0)),
        ],
        [CUBE],
    ),
    "order": (
        lambda x: [
            *special(x).sort(descending=True, stable=True),
            *x.topk(2, 0, largest=False),
            *(*x.kthvalue(2), *x.median(0), x.median(), special(x).median(), x.histc(4, -1, 1)),
            x.round().argsort(dim=0, stable=True),
            torch.bucketize(x, torch.tensor([-1.0, 0, 1])),
        ],
        [X],
    ),
    "shapes": (
        lambda x: [
            *(
                x.flatten(1),
                x.transpose(0, 2).reshape(-1, 2),
                x[None].squeeze(0),
                x[-1],
                x[1:, ::3],
            ),
            *(*x.chunk(2, 1), *x.unbind(1), torch.stack([x, x], 1), x.repeat(2, 1, 1, 2)),
            *(x.flip(0, 2), x.roll(1, 1), x.tril(1), x.triu(), x[:, :1].expand(-1, 3, -1)),
            *(x.diagonal(1, 1, 2), x.unfold(2, 3, 1), x.repeat_interleave(2, 1), x[:, :, -2:]),
            x.transpose(0, 1).as_strided((2, 3), (5, 2), 1),
            *(x.view(torch.int32), x.view(torch.uint8), x.mT.contiguous().view(torch.int64)),
        ],
        [CUBE],
    ),
    "padding": (
        lambda x: [
            F.pad(x, (1, -1, 0, 2), value=3),
            *(F.pad(x, (2, 1, 1, 0), mode) for mode in ("reflect", "replicate", "circular")),
        ],
        [IMAGE],
    ),
    "gathering": (
        lambda x, i: [
            *(x[i], x[:, i], x[i, i], x[i, :, i[:, None]], x[:, i, i], x[x > 0], x[:, x[0] > 0]),
            *(F.embedding(i.abs(), x[0]), x.index_select(2, i.abs()), x.nonzero()),
            x.gather(1, i.abs().expand(2, 3, 3)),
            *(x.masked_select(x[0] < 0), *torch.unique(x.round(), return_counts=True)),
            x[:3].repeat_interleave(i.abs(), 0),
            F.embedding_bag(i.abs(), x[0], torch.tensor([0, 0, 2]), mode="mean"),
        ],
        [CUBE, "3 int64"],
    ),
    "scattering": (
        lambda x, i: [
            *(assigned(x, x > 0, 1), assigned(x, np.s_[:, i], 2), assigned(x, np.s_[1], x[0])),
            assigned(x, np.s_[:, 1::2], x[:, :2]),
            x.index_put((i, i), x[:3, 0], accumulate=True),
            x.index_add(1, i.abs(), x[:, :3]),
            x.scatter(1, i.abs().expand(2, 3, 3), 5.0),
            *(
                x.scatter_reduce(2, i.abs().expand(2, 3, 3), x, kind, include_self=old)
                for kind, old in (("amax", False), ("mean", False), ("mean", True), ("prod", True))
            ),
            x.masked_scatter(x[0] > 0, -x),
            torch.diag_embed(x),
        ],
        [CUBE, "3 int64"],
    ),
    "products": (
        lambda x, w: [
            *(x @ w.T, F.linear(x, w, w[:, 0]), torch.addmm(w[:, 0], x[0], w.T, beta=2, alpha=3)),
            *(torch.einsum("abm,cm->bac", x, w), x @ x.mT, w @ w[0], torch.cdist(x, x + 1, 1.5)),
            F.pdist(w),
        ],
        [CUBE, "3 m"],
    ),
    "vectors": (lambda v, x: [v @ x.mT, x @ v, v @ v, v @ x[0].mT], ["m", "n 3 n m"]),
    "empty parts": (
        lambda i: [i[:0], i[:, :0], i[2:1], i[:0] + 1, i[:0].sum(0), torch.cat([i[:0], i])],
        ["n m int64"],
    ),
    "experts": (experts, ["24 16 bfloat16", "3 8 16 bfloat16"]),
    "complex numbers": (complex_numbers, [X, "m"]),
    "fourier": (fourier, [X, "60"]),
    "linear algebra": (linear_algebra, ["2 n m float64", "n float64"]),
    "counting": (
        lambda x, i: [
            *(*special(x).cummax(0), *x.round().cummin(1), special(x).nanmedian()),
            *(x.round().mode(0).values, i.abs().bincount(), i.gcd(i + 6)),
            *torch.unique_consecutive(x.round(), return_inverse=True, return_counts=True),
            *(x.nextafter(x.round()).view(torch.int32), *special(x).frexp(), x.put(i, i / 2, True)),
        ],
        [X, "3 int64"],
    ),
    "convolution": (
        layers(
            nn.Conv2d(4, 6, 3, stride=2, padding=1),
            nn.Conv2d(4, 4, (2, 3), padding=(1, 2), dilation=2, groups=4, bias=False),
            nn.ConvTranspose2d(4, 6, 3, stride=2, padding=1, output_padding=1, groups=2),
            nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 2, 3), nn.ConvTranspose1d(2, 3, 2, 3)),
            nn.Conv3d(2, 3, 2, padding=1),
        ),
        [IMAGE],
    ),
    "pooling": (
        lambda x: [
            *F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
            F.max_pool1d(x[0, :, 0, :4], 2, 1, dilation=2),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.avg_pool2d(x[0], 2, padding=1, count_include_pad=False),
            F.avg_pool3d(x, 2, divisor_override=3),
            *(F.adaptive_avg_pool2d(x, size) for size in (1, (2, 5))),
            *F.adaptive_max_pool2d(x.round(), (2, 5), return_indices=True),
            F.fold(F.unfold(F.adaptive_avg_pool2d(x, 4), 2, stride=2), 3, 2),
        ],
        [IMAGE],
    ),
    "normalization": (
        layers(
            nn.BatchNorm2d(4),
            nn.GroupNorm(2, 4),
            nn.InstanceNorm2d(4, affine=True),
            nn.PReLU(4),
            nn.Sequential(nn.Flatten(2), nn.AdaptiveAvgPool1d(6), nn.LayerNorm(6), nn.RMSNorm(6)),
        ),
        [IMAGE],
    ),
    "attention": (attention, ["2 4 n 8", "2 2 m 8"]),
    "resizing": (
        lambda x: [
            *(F.interpolate(x, scale_factor=2, mode=mode) for mode in ("nearest", "bilinear")),
            *(
                F.interpolate(x, (6, 5), mode=mode)
                for mode in ("nearest", "nearest-exact", "bicubic")
            ),
            F.interpolate(x, scale_factor=1.7, mode="bilinear"),
            F.interpolate(x[0], 5, mode="linear", align_corners=True),
            F.interpolate(x, (2, 3), mode="bilinear", antialias=True),
            F.pixel_shuffle(x, 2),
            *(
                F.grid_sample(x, x.permute(0, 2, 3, 1)[..., :2], mode, padding, False)
                for mode, padding in (("bilinear", "zeros"), ("bicubic", "reflection"))
            ),
        ],
        [IMAGE],
    ),
    "control flow": (
        lambda x: [
            torch.cond(x.sum() > 0, lambda x: x.exp(), lambda x: x + x.shape[0], (x,)),
            *torch.while_loop(lambda y: y.sum() < 99, lambda y: (2 * y,), (x.abs(),)),
            x.new_zeros((x > 0).sum().item()),
            x * x.max().item(),
        ],
        [X],
    ),
}


def random_input(shape, sizes):
    *names, last = words = shape.split()
    dtype = getattr(torch, last) if len(last) > 2 else torch.float32
    dims = [sizes.get(name) or int(name) for name in (names if len(last) > 2 else words)]
    if dtype.is_complex:
        return torch.randn(dims, dtype=dtype)
    if dtype.is_floating_point:
        return torch.randn(dims).to(dtype)
    return torch.randint(-2, 3, dims).to(dtype)


@pytest.mark.parametrize("name", CASES)
def test_against_eager_mode(name):
    function, shapes = CASES[name]
    torch.manual_seed(0)
    runs = [[random_input(shape, sizes) for shape in shapes] for sizes in SIZES]
    dynamic = [
        {axis: torch.export.Dim.AUTO for axis, size in enumerate(shape.split()) if size in "nm"}
        for shape in shapes
    ]
    exe = compiled(function, runs[0], dynamic)
    for inputs in runs:
        assert_matches(exe, function, *inputs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_tails_keep_their_relative_accuracy(dtype):
    function = each(
        "erfc erf expm1 log1p sinh asinh atanh tanh sigmoid logsigmoid softplus silu elu"
    )
    magnitudes = torch.cat([torch.logspace(-20, 0, 41), torch.linspace(1, 26, 101)]).to(dtype)
    x = torch.cat([magnitudes, -magnitudes])
    limits = torch.finfo(dtype)
    for result, expected in zip(compiled(function, [x])(x), function(x), strict=True):
        np.testing.assert_allclose(result, expected, 500 * limits.eps, limits.tiny)


def test_special_functions():
    s = torch.special
    # PyTorch's own have as few as five digits, even in float64.
    exact = {
        s.airy_ai: mpmath.airyai,
        s.bessel_j0: mpmath.j0,
        s.bessel_y1: lambda x: mpmath.bessely(1, x) if x > 0 else math.nan,
    }

    def function(x, p):
        degree = (p * 9).floor()
        return [
            *(each(x) for each in (*exact, s.erfcx, s.i0, s.i1e, s.modified_bessel_k0)),
            *(s.erfinv(2 * p - 1), s.ndtri(p**40), s.polygamma(1, x), s.polygamma(4, x)),
            *(s.zeta(1 + 9 * p, x), s.gammainc(30 * p, x), s.gammaincc(x, 30 * p)),
            *(s.legendre_polynomial_p(x, degree), s.shifted_chebyshev_polynomial_v(x, degree)),
            *x.histogram(3, weight=p),
        ]

    x = torch.linspace(-30.1, 40, 100, dtype=torch.float64)
    p = torch.linspace(0, 1, 100, dtype=torch.float64)[torch.arange(100) * 37 % 100]
    expected = [[float(each(value)) for value in x.tolist()] for each in exact.values()]
    expected += function(x, p)[len(exact) :]
    for k, pair in enumerate(zip(compiled(function, [x, p])(x, p), expected, strict=True)):
        np.testing.assert_allclose(*pair, 1e-8, 1e-10, err_msg=f"result {k}")


def test_singular_matrices_are_errors():
    exe = compiled(
        lambda a, b: (torch.linalg.inv(a), torch.linalg.cholesky(b)), [*torch.ones(2, 3, 3)]
    )
    with pytest.raises(rx.Error, match=r"linalg\.inv: the input matrix is singular"):
        exe(torch.ones(3, 3), torch.eye(3))
    with pytest.raises(rx.Error, match="not positive-definite"):
        exe(torch.eye(3), torch.ones(3, 3))


def backward_operators(x, w):
    ids, offsets = torch.tensor([1, 3, 1, 0, 2]), torch.tensor([0, 2, 2])
    return [
        *(F.embedding_bag(ids, w, offsets, mode=mode, padding_idx=0) for mode in ("mean", "max")),
        F.embedding_bag(ids, w, offsets, mode="sum", per_sample_weights=w.flatten()[:5]),
        *(F.adaptive_max_pool2d(x, 3), F.pad(x, (1, 2, 2, 0), "replicate"), x.cummax(2).values),
        F.grid_sample(x, x[..., :2], align_corners=False),
        x.masked_scatter(x > 1, x.exp()),
        *(torch.cdist(x, w, 3), F.pdist(w), torch._weight_norm(w, w[:, :1])),
        *(torch.linalg.solve(w + 4 * torch.eye(4), x.mT), torch.linalg.slogdet(w)[1]),
    ]


def spectral_filter(x, z):
    return [torch.fft.irfft(torch.fft.rfft(x) * z, 6), (z * z.conj().exp()).conj(), z.abs().sum()]


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (backward_operators, ["2 3 5 4", "4 4"]),
        (spectral_filter, ["3 6", "4 complex64"]),
        (lambda x, w: experts(x, w)[:1], CASES["experts"][1]),
    ],
)
def test_gradients(function, shapes):
    torch.manual_seed(0)
    inputs = [random_input(shape, {}).requires_grad_() for shape in shapes]
    ours = torch.compile(function, backend="relax", options={"fallback": False}, fullgraph=True)(
        *inputs
    )
    theirs = function(*inputs)
    slopes = [torch.randn_like(result) for result in theirs]
    both = ([*y, *torch.autograd.grad(y, inputs, slopes)] for y in (ours, theirs))
    tolerance = 1e-2 if inputs[0].itemsize == 2 else 1e-4
    torch.testing.assert_close(*both, rtol=tolerance, atol=tolerance)


def test_scale_that_keeps_or_doubles_a_size():
    def function(x, dtype=torch.float32):
        images = [x, x.contiguous(memory_format=torch.channels_last)]
        return [
            F.interpolate(x[0], None, 1.05, "nearest"),
            F.interpolate(x[0].to(dtype), None, 1.05, "linear").float(),
            *(F.interpolate(y, None, (2.06, 1.05), "nearest") for y in images),
            *(
                F.interpolate(x.to(dtype), None, 1.05, mode, antialias=smooths).float()
                for mode in ("bilinear", "bicubic")
                for smooths in (False, True)
            ),
        ]

    images = [torch.randn(2, 4, *sizes) for sizes in ((30, 40), (15, 18), (15, 130))]
    exe = compiled(function, images[:1], [dict.fromkeys([2, 3], torch.export.Dim.AUTO)])
    for image in images:
        # PyTorch's own positions in float32 are off by more than the tolerance.
        assert_matches(exe, lambda x: function(x, torch.float64), image)
