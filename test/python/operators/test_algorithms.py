"""Operators that have a faster algorithm than their definition, on both sides of its thresholds."""

import numpy as np
import onnx.parser
import pytest
import torch
import torch.nn.functional as F

import relax_mlir as rx
from building import assert_same, normal
from compiling import both_paths, module_of
from guarded import guarded
from relax_mlir import relax
from relax_mlir.frontend.onnx import from_onnx
from relax_mlir.frontend.torch import from_exported_program
from relax_mlir.relax import op

pytestmark = pytest.mark.usefixtures("guard_pages")


def with_ties(shape, dtype, seed):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind != "f":
        limits = np.iinfo(dtype)
        pool = [limits.min, limits.max, 0, *rng.integers(limits.min, limits.max, 90, dtype)]
    else:
        pool = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, *normal(90, seed=seed)]
    return rng.choice(np.array(pool, dtype), shape)


def stable_order(x, descending):
    if not descending:
        return np.argsort(x, kind="stable")
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int64", "int8", "uint32"])
def test_sorting_and_selecting_are_stable(dtype):
    def body(bb, x, count):
        k = count.struct_info.shape[0]
        return [op.topk(x, k, ret_type="indices", dtype="int64"), op.argsort(x, dtype="int64")]

    exe = rx.compile(module_of(body, dtype, x=["m", "n"], count=["k"]), threads=3)
    for length in 0, 1, 2, 15, 16, 17, 64, 65, 300, 3000:
        x = with_ties((3, length), dtype, length)
        x[1] = np.sort(x[1])
        for k in {min(k, length) for k in (0, 1, 12, 13, 70, length)}:
            largest, order = exe(guarded(x, True), np.empty(k, dtype))
            assert_same(largest, stable_order(x, True)[:, :k])
            assert_same(order, stable_order(x, False))


def test_unique_rows():
    exe = rx.compile(module_of(lambda _, x: op.unique(x, axis=0), "int32", x=["m", "n"]))
    for shape in (1, 1), (60, 2), (500, 3):
        x = np.random.default_rng(0).integers(-3, 3, shape, "int32") * 1000
        assert_same(exe(x), np.unique(x, axis=0))


def suppressed(boxes, scores, most, overlap, least):
    def iou(a, b):
        shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
        return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)

    rows = []
    for n, c in np.ndindex(scores.shape[:2]):
        kept = []
        for i in stable_order(scores[n, c], True):
            if len(kept) < most and scores[n, c, i] > least:
                kept += [i] * all(iou(boxes[n, i], boxes[n, j]) <= overlap for j in kept)
        rows += [(n, c, i) for i in kept]
    return np.array(rows, np.int64).reshape(-1, 3)


@pytest.mark.parametrize(("most", "least"), [(0, -9), (5, 0.5), (40, -9), (10**18, 1)])
def test_non_max_suppression(most, least):
    def body(bb, boxes, scores):
        return op.vision.non_max_suppression(boxes, scores, most, 0.3, least)

    exe = rx.compile(module_of(body, boxes=["b", "n", 4], scores=["b", "c", "n"]), threads=3)
    for batch, classes, count in (1, 1, 0), (1, 1, 1), (2, 19, 17), (1, 2, 150):
        corners = normal(batch, count, 2) * 3
        boxes = np.concatenate(
            [corners, corners + 0.5 + np.abs(normal(batch, count, 2, seed=1))], 2
        )
        scores = np.round(normal(batch, classes, count, seed=2), 1)
        assert_same(exe(boxes, scores), suppressed(boxes, scores, most, 0.3, least))


def test_binary_search():
    class Search(torch.nn.Module):
        def forward(self, bounds, x):
            return torch.searchsorted(bounds, x), torch.bucketize(x, bounds[0], right=True)

    sizes = [{1: torch.export.Dim("n")}, {1: torch.export.Dim("m")}]
    program = torch.export.export(
        Search(), (torch.ones(2, 5), torch.ones(2, 3)), dynamic_shapes=sizes
    )
    exe = rx.compile(from_exported_program(program))
    for length in 2, 3, 4, 7, 8, 1000:
        bounds, x = np.sort(np.round(normal(2, length), 1)), np.round(normal(2, 50, seed=1), 1)
        x[0, :3] = np.nan, np.inf, -np.inf
        expected = Search()(torch.from_numpy(bounds), torch.from_numpy(x))
        assert_same(exe(guarded(bounds, True), x), [each.numpy() for each in expected])


@pytest.mark.parametrize("length", ["n", 1, 2, 64, 97])
def test_fourier_transforms(length):
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 20]>
        g (double[b, {length}, 2] x, double[b, {length}, 1] real) => (y, back, half) {{
            y = DFT(x) back = DFT<inverse = 1>(x) half = DFT<onesided = 1>(real)
        }}""")
    exe = rx.compile(from_onnx(model), threads=3)
    for signals, n in (
        [(1, 1), (3, 2), (9, 12), (8, 128), (1, 4099)] if length == "n" else [(11, length)]
    ):
        x = normal(signals, n, 2, dtype=np.float64)
        z = x.view(complex)[..., 0]
        expected = np.fft.fft(z), np.fft.ifft(z), np.fft.rfft(z.real)
        results = exe(guarded(x, True), x[..., :1])
        assert_same(results, [np.stack([y.real, y.imag], -1) for y in expected], 1e-11)


@both_paths
@pytest.mark.parametrize(
    ("taps", "stride", "padding", "extra", "dilation", "groups"),
    [
        (4, 2, 1, 0, 1, 1),
        (4, 2, 1, 1, 1, 2),
        (2, 2, 0, 1, 1, 1),
        (3, 2, 1, 1, 1, 2),
        (3, 3, 0, 0, 2, 1),
        (1, 3, 0, 0, 1, 4),
    ],
)
def test_transposed_convolutions(options, taps, stride, padding, extra, dilation, groups):
    weight = normal(8, 5, taps, taps, seed=1)

    def body(bb, x):
        return op.nn.conv2d_transpose(
            x, relax.const(weight), stride, padding, extra, dilation, groups
        )

    exe = rx.compile(module_of(body, x=["n", 8, "h", "w"]), **options)
    for x in normal(1, 8, 1, 1), normal(2, 8, 3, 11):
        tensors = map(torch.from_numpy, (x, weight))
        expected = F.conv_transpose2d(*tensors, None, stride, padding, extra, groups, dilation)
        assert_same(exe(guarded(x, True)), expected.numpy(), 1e-4)


def test_large_pools_go_axis_by_axis():
    def body(bb, x):
        return [op.nn.max_pool2d(x, (7, 9), (1, 2), (3, 4)), op.nn.avg_pool2d(x, 9, 1, 4)]

    exe = rx.compile(module_of(body, x=["n", 9, "h", "w"]), threads=2)
    assert all("separate axes" in kernel.taken for kernel in exe.explain() if not kernel.at_load)
    for x in normal(1, 9, 9, 9), normal(2, 9, 12, 21):
        x[0, 0, 0, 0] = np.nan
        t = torch.from_numpy(x)
        expected = F.max_pool2d(t, (7, 9), (1, 2), (3, 4)), F.avg_pool2d(t, 9, 1, 4, False, False)
        assert_same(exe(guarded(x, True)), [each.numpy() for each in expected])


@pytest.mark.parametrize("channels", [3, 9])
def test_grid_sample_of_many_points(channels):
    exe = rx.compile(
        module_of(
            lambda _, x, g: op.image.grid_sample(x, g),
            x=[2, channels, "h", "w"],
            g=[2, "a", "b", 2],
        )
    )
    for a, b in (0, 3), (1, 1), (16, 16), (17, 31):
        x, grid = normal(2, channels, 5, 7), normal(2, a, b, 2, seed=1)
        x[0, 0, 0, 0] = np.inf
        expected = F.grid_sample(torch.from_numpy(x), torch.from_numpy(grid), align_corners=False)
        assert_same(exe(guarded(x, True), guarded(grid, True)), expected.numpy())
