"""The operators that only TVM's programs use, against NumPy and PyTorch."""

import numpy as np
import pytest
import torch

import relax_mlir as rx
from building import assert_close, build, normal, tensor
from relax_mlir import relax
from relax_mlir.relax import op
from relax_mlir.script import from_source

X = normal(4, 6)
T = torch.tensor(X)
LABELS, WEIGHTS = np.array([5, 0, 2, 0]), np.arange(1, 7, dtype=np.float32)
ROW = relax.const(WEIGHTS)
CHANCES = np.float32([[0.1], [0.4], [0.7], [0.99]])


def in_tiles(x):
    image = op.reshape(x, [1, 2, 2, 3, 2])
    return op.nn.max_pool2d(image, 2, layout="NCHW2c", out_layout="NCHW")


CASES = [
    (lambda x: op.collapse_sum_to(x, [1, 6]), X.sum(0, keepdims=True)),
    (lambda x: op.collapse_sum_like(x, ROW), X.sum(0)),
    (lambda x: op.memory.view(x, [2, 3], "int16", 6), X.view("int16").ravel()[3:9].reshape(2, 3)),
    (lambda x: op.memory.view(x, [5], relative_byte_offset=8), X.ravel()[2:7]),
    (
        lambda x: op.layout_transform(x, lambda i, j: (j // 4, i, j % 4), pad_value=7),
        np.pad(X, [(0, 0), (0, 2)], constant_values=7).reshape(4, 2, 4).transpose(1, 0, 2),
    ),
    (
        lambda x: op.nn.nll_loss(x, relax.const(LABELS), ROW, ignore_index=2),
        torch.nn.functional.nll_loss(
            T, torch.tensor(LABELS), torch.tensor(WEIGHTS), ignore_index=2
        ),
    ),
    (lambda x: op.nn.cross_entropy_with_logits(x, x), -(X * X).sum() / 4),
    (lambda x: op.cumsum(op.full_like(x, 2, "void"), 1, "void"), np.full_like(X, 2).cumsum(1)),
    (lambda x: op.nn.dropout(x, 0.5)[0], X),
    (
        lambda x: op.nn.batch_norm(x, ROW, ROW, ROW, ROW, 1, training=True)[0],
        torch.nn.functional.batch_norm(T, None, None, *[torch.tensor(WEIGHTS)] * 2, training=True),
    ),
    (
        lambda x: op.multinomial_from_uniform(
            op.nn.softmax(x), relax.const(CHANCES), relax.const(np.arange(4)[:, None])
        ),
        (T.softmax(1).cumsum(1).numpy() < CHANCES).sum(1, keepdims=True),
    ),
    (
        in_tiles,
        torch.max_pool2d(T.reshape(2, 2, 3, 2).permute(0, 3, 1, 2).flatten(0, 1), 2, 1)[None],
    ),
]


@pytest.fixture(scope="module")
def mod():
    return build([tensor("x", [4, 6])], lambda bb, x: [make(x) for make, _ in CASES])


def test_results(mod):
    for result, (_, expected) in zip(rx.compile(mod, schedule=False)(X), CASES, strict=True):
        assert_close(result, np.asarray(expected))


def test_script_spells_them(mod):
    rx.assert_structural_equal(from_source(mod.script()), mod)
