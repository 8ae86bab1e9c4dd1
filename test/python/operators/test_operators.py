"""Each function of `relax.op` against NumPy."""

import math

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, build, normal, run, tensor
from relax_mlir import relax, tir
from relax_mlir.relax import op

A, B = normal(3, 4), normal(3, 4, seed=1)
SPECIAL = np.array([0, -0.5, 2.5, np.nan, np.inf, -np.inf], np.float32)
INTS = np.array([7, -7, 7, -7], np.int32), np.array([2, 2, -2, -2], np.int32)
BOOLS = np.array([False, False, True, True]), np.array([False, True, False, True])
erf = np.vectorize(math.erf, otypes=[np.float32])


def check(cases, *arrays):
    """One compilation for all the cases."""
    results = run(lambda bb, *xs: [ours(*xs) for ours, _ in cases], *arrays)
    for index, (result, (_, reference)) in enumerate(zip(results, cases, strict=True)):
        print("case", index)
        with np.errstate(all="ignore"):
            assert_same(result, reference(*arrays))


def namesakes(names):
    return [(getattr(op, name), getattr(np, name)) for name in names.split()]


def test_unary():
    cases = namesakes("abs negative sign exp log sqrt sin cos tanh floor ceil round square")
    cases += namesakes("isnan isinf isfinite")
    cases += [
        (op.rsqrt, lambda x: 1 / np.sqrt(x)),
        (op.erf, erf),
        (op.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
        (lambda x: op.clip(x, -1, 2), lambda x: np.clip(x, -1, 2)),
        (lambda x: op.astype(x, "float16"), lambda x: x.astype("float16")),
        (op.nn.relu, lambda x: np.maximum(x, 0)),
        (lambda x: op.nn.leakyrelu(x, 0.1), lambda x: np.where(x < 0, x * 0.1, x)),
    ]
    check(cases, SPECIAL)


def test_binary():
    shared = "add subtract multiply floor_divide maximum minimum equal not_equal less less_equal"
    cases = namesakes(f"{shared} greater greater_equal")
    cases += [(op.mod, np.fmod), (op.floor_mod, np.mod)]
    check([*cases, *namesakes("divide power")], np.abs(A), B[0])
    check([*cases, (op.divide, lambda a, b: (a / b).astype("int32"))], *INTS)
    logical = namesakes("logical_and logical_or logical_xor")
    check([*logical, (lambda a, _: op.logical_not(a), lambda a, _: ~a)], *BOOLS)


def test_python_operators():
    formulas = [
        lambda a, b: (1 - a) * b / 2 + 3 * -a,
        lambda a, b: 2 / (a**2 + 1) - b // 0.5 + b % 2,
        lambda a, b: a < b,
        lambda a, b: a >= 0.5,
        lambda a, b: np.float32(2) * a,
    ]
    check([(formula, formula) for formula in formulas], A, B)


def test_reductions_and_products():
    def along(name, reference, *options):
        axis, keep = (*options, None, False)[0], len(options) > 1
        return lambda a, _: getattr(op, name)(a, *options), lambda a, _: reference(
            a, axis, keepdims=keep
        )

    references = {name: getattr(np, name) for name in ("sum", "prod", "mean", "max", "min")}
    references.update(variance=np.var, std=np.std)
    cases = [along(*item, *options) for item in references.items() for options in [(), (-1, True)]]
    cases += [
        (lambda a, b: op.matmul(a, op.permute_dims(b)), lambda a, b: a @ b.T),
        (lambda a, b: op.linear(a, b, op.sum(a, 1)), lambda a, b: a @ b.T + a.sum(1)),
        (lambda a, b: op.ewise_fma(a, b, a), lambda a, b: a * b + a),
        (lambda a, b: op.where(a < b, a, 0), lambda a, b: np.where(a < b, a, 0)),
    ]
    check(cases, A, B)


def test_layout():
    indices = np.array([2, -1, 0])
    check(
        [
            (op.flatten, np.ravel),
            (lambda a: op.reshape(a, [2, -1]), lambda a: a.reshape(2, -1)),
            (lambda a: op.squeeze(op.expand_dims(a, [0, -1]), 0), lambda a: a[..., None]),
            (lambda a: op.broadcast_to(a, [2, 3, 4]), lambda a: np.stack([a, a])),
            (lambda a: op.stack([a, -a], 1), lambda a: np.stack([a, -a], 1)),
            (
                lambda a: op.concat(op.split(a, [1], 1), None),
                lambda a: np.r_[a[:, 0], a[:, 1:].flat],
            ),
            (lambda a: op.split(a, 2), lambda a: np.array_split(a, 2)),
            (lambda a: op.strided_slice(a, [1], [-1], [0], [-2]), lambda a: a[:, -1:0:-2]),
            (lambda a: op.take(a, relax.const(indices), 1), lambda a: a.take(indices, 1)),
            (lambda a: op.take(a, relax.const(indices)), lambda a: a.take(indices)),
            (lambda a: op.shape_to_tensor(op.shape_of(a)), lambda a: np.array(a.shape)),
            (lambda a: op.tril(a, 1), lambda a: np.tril(a, 1)),
            (op.triu, np.triu),
            (op.ones_like, np.ones_like),
            (lambda a: op.zeros_like(a, "int8"), lambda a: np.zeros_like(a, "int8")),
        ],
        A,
    )


def test_neural_network_operators():
    def softmax(a):
        return np.exp(a) / np.exp(a).sum(-1, keepdims=True)

    def gelu_tanh(a):
        return a / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (a + 0.044715 * a**3)))

    def standard(a):
        return (a - a.mean(-1, keepdims=True)) / np.sqrt(a.var(-1, keepdims=True) + 1e-5)

    g = relax.const(B[0])
    check(
        [
            (op.nn.softmax, softmax),
            (op.nn.log_softmax, lambda a: np.log(softmax(a))),
            (op.nn.gelu, lambda a: a * (1 + erf(a / math.sqrt(2))) / 2),
            (op.nn.gelu_tanh, gelu_tanh),
            (op.nn.silu, lambda a: a / (1 + np.exp(-a))),
            (lambda a: op.nn.layer_norm(a, g, g, -1), lambda a: standard(a) * B[0] + B[0]),
            (lambda a: op.nn.layer_norm(a, g, g, -1, center=False, scale=False), standard),
            (
                lambda a: op.nn.rms_norm(a, g),
                lambda a: a / np.sqrt((a * a).mean(-1, keepdims=True) + 1e-5) * B[0],
            ),
        ],
        A,
    )


@pytest.mark.parametrize("size", [0, 1, 5])
def test_creation_with_symbolic_sizes(size):
    n = tir.Var("n")

    def body(bb, x):
        return [
            op.zeros([n, 2], "int32"),
            op.full([n], n, "float32"),
            op.arange(n),
            op.arange(2, 3 * n, 2, "int32"),
            op.arange(n, 0, -2),
            op.arange(0.0, 1.0, 0.3),
            *bb.emit(op.split(x, [2])),
        ]

    expected = [
        np.zeros((size, 2), "int32"),
        np.full(size, size, "float32"),
        np.arange(size),
        np.arange(2, 3 * size, 2, "int32"),
        np.arange(size, 0, -2),
        np.arange(0.0, 1.0, 0.3).astype("float32"),
        *np.split(normal(size), [2]),
    ]
    assert_same(rx.compile(build([tensor("x", [n])], body))(normal(size)), expected)
