"""`topi` against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import relax_mlir as rx
from relax_mlir import relax, tir, topi


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def conv2d(x, w):
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (2, 2)]), (3, 3), (2, 3))
    return np.einsum("nchwpq,fcpq->nfhw", windows[:, :, ::2, ::2, ::2, ::2], w)


CASES = {
    "broadcast": (
        lambda a, b: topi.divide(topi.add(a, b), 2.0),
        lambda a, b: (a + b) / 2,
        (3, 1),
        (4,),
    ),
    "where": (
        lambda a, b: topi.where(topi.less(a, b), topi.exp(a), b),
        lambda a, b: np.where(a < b, np.exp(a), b),
        (3, 4),
        (3, 4),
    ),
    "clip": (
        lambda a: topi.cast(topi.clip(topi.multiply(a, 9.0), -3, 3), "int32"),
        lambda a: (a * 9).clip(-3, 3).astype("int32"),
        (9,),
    ),
    "sum": (
        lambda a: topi.sum(a, (0, -1), True),
        lambda a: a.sum((0, 2), keepdims=True),
        (2, 3, 4),
    ),
    "min": (topi.min, np.min, (2, 3)),
    "prod": (lambda a: topi.prod(a, 1), lambda a: a.prod(1), (2, 3)),
    "transpose": (
        lambda a: topi.transpose(a, (1, 2, 0)),
        lambda a: a.transpose(1, 2, 0),
        (2, 3, 4),
    ),
    "reshape": (
        lambda a: topi.reshape(a, (4, 3, a.shape[0])),
        lambda a: a.reshape(4, 3, 2),
        (2, 3, 4),
    ),
    "squeeze": (lambda a: topi.squeeze(topi.expand_dims(a, 1, 2), 1), lambda a: a[:, None], (2, 3)),
    "broadcast_to": (
        lambda a: topi.broadcast_to(a, (2, a.shape[0], 4)),
        lambda a: np.broadcast_to(a, (2, 3, 4)),
        (3, 1),
    ),
    "concatenate": (
        lambda a, b: topi.concatenate([a, topi.full_like(b, 2), b]),
        lambda a, b: np.concatenate([a, b * 0 + 2, b]),
        (2, 3),
        (4, 3),
    ),
    "matmul": (topi.matmul, np.matmul, (2, 1, 3, 4), (5, 4, 2)),
    "dense": (topi.nn.dense, lambda a, w, b: a @ w.T + b, (3, 4), (5, 4), (5,)),
    "batch_matmul": (topi.nn.batch_matmul, lambda a, b: a @ b.mT, (2, 3, 4), (2, 5, 4)),
    "softmax": (topi.nn.softmax, softmax, (3, 5)),
    "log_softmax": (topi.nn.log_softmax, lambda a: np.log(softmax(a)), (3, 5)),
    "conv2d": (lambda x, w: topi.nn.conv2d(x, w, 2, (1, 2), 2), conv2d, (2, 3, 6, 7), (4, 3, 2, 2)),
}


@pytest.mark.parametrize("name", CASES)
def test_operator(name):
    operator, reference, *shapes = CASES[name]
    arrays = [np.random.default_rng(i).standard_normal(x, np.float32) for i, x in enumerate(shapes)]
    # The first size of each operand is known only at run time.
    params = [relax.Var("x", relax.TensorStructInfo([tir.Var("n"), *x[1:]])) for x in shapes]
    builder = relax.BlockBuilder()
    with builder.function("main", params):
        builder.emit_func_output(builder.emit_te(operator, *params))
    assert_allclose(rx.compile(builder.get())(*arrays), reference(*arrays), rtol=1e-5, atol=1e-5)


def test_shapes_follow_the_rules_of_the_operators():
    a, b = rx.te.placeholder((2, 3)), rx.te.placeholder((2, 4))
    assert list(topi.reshape(a, (-1, 1)).shape) == [6, 1]
    with pytest.raises(rx.Error, match="test_topi.py.* concat: "):
        topi.concatenate([a, b], 0)
    with pytest.raises(rx.Error, match="inner dimensions differ"):
        topi.matmul(a, b)
    with pytest.raises(rx.Error, match="conv: .*channels"):
        topi.nn.conv2d(rx.te.placeholder((1, 3, 5, 5)), rx.te.placeholder((4, 2, 3, 3)))


def test_sizes_that_do_not_broadcast():
    with pytest.raises(rx.Error, match="cannot broadcast 3 in .3. with 4"):
        topi.add(rx.te.placeholder(3), rx.te.placeholder(4))

    params = [relax.Var(name, relax.TensorStructInfo([tir.Var(name)])) for name in "ab"]
    builder = relax.BlockBuilder()
    with builder.function("main", params):
        builder.emit_func_output(builder.emit_te(topi.add, *params))
    run = rx.compile(builder.get())
    assert run(np.ones(1, "float32"), np.ones(3, "float32")).tolist() == [2, 2, 2]
    with pytest.raises(rx.Error, match="out of range"):
        run(np.ones(2, "float32"), np.ones(3, "float32"))
