"""Every operator's kernel, on both paths, against NumPy."""

import math
import warnings

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_close, both_ways, build, normal, symbols, tensor
from relax_mlir.relax import op

n, m, k = symbols("n m k")
SIGNED, UNSIGNED, FLOATS = ["int8", "int64"], ["uint8", "uint64"], ["float16", "float32", "float64"]
TOLERANCES = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-12}


def erf(x):
    return np.vectorize(math.erf)(x.astype(np.float64))


def sigmoid(x):
    return 1 / (1 + np.exp(-x.astype(np.float64)))


def truncating_divide(x, y):
    return x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


SAME_NAME = "abs negative sign add subtract multiply maximum minimum floor_divide equal not_equal"
ON_NUMBERS = {name: getattr(np, name) for name in SAME_NAME.split()}
ON_NUMBERS |= {
    name: getattr(np, name) for name in ("less", "less_equal", "greater", "greater_equal")
}
ON_NUMBERS |= {"mod": np.fmod, "floor_mod": np.mod, "divide": truncating_divide}
ON_FLOATS = {
    name: getattr(np, name)
    for name in ["exp", "log", "sqrt", "sin", "cos", "tanh", "floor", "ceil", "isnan"]
}
ON_FLOATS |= {"round": np.rint, "power": np.power, "rsqrt": lambda x: 1 / np.sqrt(x)}
ON_FLOATS |= {"erf": erf, "sigmoid": sigmoid}


def samples(dtype):
    """Each pair of some awkward values."""
    if dtype in FLOATS:
        values = np.array([-7.5, -2, -0.5, 0, 0.1, 1, 2.5, 3, np.inf, np.nan], dtype)
    else:
        limits = np.iinfo(dtype)
        values = np.array(
            [v for v in (-7, -2, -1, 0, 1, 2, 7, limits.max) if v >= limits.min], dtype
        )
    return [grid.ravel() for grid in np.meshgrid(values, values)]


def check_all(cases, params, inputs, tolerance=1e-5):
    """Compiles all `cases`, each a pair of a Relax and a NumPy function, as one module."""
    mod = build(params, lambda bb, *xs: [ours(*xs) for ours, _ in cases.values()])
    for run in both_ways(mod):
        for arrays in inputs:
            for (name, (_, theirs)), actual in zip(cases.items(), run(*arrays), strict=True):
                with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                    expected = np.asarray(theirs(*arrays))
                assert actual.shape == expected.shape, name
                if actual.dtype.kind == "f":
                    np.testing.assert_allclose(actual, expected, tolerance, tolerance, err_msg=name)
                else:
                    np.testing.assert_array_equal(actual, expected, name, strict=True)


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED + FLOATS)
def test_elementwise(dtype):
    def case(name, function):
        arity = getattr(function, "nin", None) or function.__code__.co_argcount
        return lambda *xs: getattr(op, name)(*xs[:arity]), lambda *xs: function(*xs[:arity])

    functions = ON_NUMBERS | (ON_FLOATS if dtype in FLOATS else {})
    cases = {name: case(name, function) for name, function in functions.items()}
    cases["relu"] = lambda x, y: op.nn.relu(x), lambda x, y: np.maximum(x, 0)
    cases["where"] = lambda x, y: op.where(x < y, x, y), lambda x, y: np.where(x < y, x, y)
    params = [tensor(name, [n], dtype) for name in "xy"]
    check_all(cases, params, [samples(dtype)], TOLERANCES.get(dtype))


def test_integer_powers_and_logic():
    def power(x, y):
        pairs = zip(x.tolist(), y.tolist(), strict=True)
        return np.array([int(a**b) if a or b >= 0 else 0 for a, b in pairs], np.int32)

    cases = {"power": (op.power, power)}
    for name in ("logical_and", "logical_or", "logical_xor"):
        cases[name] = (
            lambda x, y, name=name: getattr(op, name)(x > 0, op.logical_not(y > 0)),
            lambda x, y, name=name: getattr(np, name)(x > 0, ~(y > 0)),
        )
    x, y = (grid.ravel() for grid in np.meshgrid(*[np.arange(-3, 8, dtype=np.int32)] * 2))
    check_all(cases, [tensor(name, [n], "int32") for name in "xy"], [(x, y)])


@pytest.mark.parametrize("source", ["bool", "int8", "uint8", "int64", "float16", "float64"])
def test_casts(source):
    targets = ["bool", "int16", "uint32", "int64", *FLOATS]
    cases = {t: (lambda x, t=t: op.astype(x, t), lambda x, t=t: x.astype(t)) for t in targets}
    values = np.array([0, 1, 2, 100, 200]).astype(source)
    check_all(cases, [tensor("x", [n], source)], [[values + values.dtype.type(0.75)], [values]])


def test_a_float_saturates_as_an_integer():
    for run in both_ways(build([tensor("x", [n])], lambda bb, x: op.astype(x, "int8"))):
        assert run(np.float32([-1e9, -1.9, 1e9, np.nan])).tolist() == [-128, -1, 127, 0]


def softmax(x, axis):
    return np.exp(x - np.logaddexp.reduce(x.astype(np.float64), axis, keepdims=True))


def test_reductions():
    starts = {"max": {"initial": -np.inf}, "min": {"initial": np.inf}}
    cases = {
        (name, axis, keep): (
            lambda x, a=(name, axis, keep): getattr(op, a[0])(x, a[1], a[2]),
            lambda x, a=(name, axis, keep): getattr(np, a[0])(
                x, a[1], keepdims=a[2], **starts.get(a[0], {})
            ),
        )
        for name in ("sum", "prod", "mean", "max", "min")
        for axis, keep in [(None, False), (-1, True), ((0, 2), False), (1, False), ((), False)]
    }
    for axis in (0, -1):
        cases["softmax", axis] = (
            lambda x, a=axis: op.nn.softmax(x, a),
            lambda x, a=axis: softmax(x, a),
        )
        cases["log_softmax", axis] = (
            lambda x, a=axis: op.nn.log_softmax(x, a),
            lambda x, a=axis: np.log(softmax(x, a)),
        )
    inputs = [[normal(*shape)] for shape in [(2, 3, 19), (1, 1, 1), (2, 0, 3)]]
    check_all({str(key): case for key, case in cases.items()}, [tensor("x", [n, m, k])], inputs)


def test_normalisations_stand_large_values():
    def body(bb, x, gamma):
        return [
            op.nn.layer_norm(x, gamma, gamma, axes=[-1]),
            op.nn.softmax(x),
            op.nn.gelu(x - 3000.0),
        ]

    x, gamma = normal(3, 20) + 3000, normal(20, seed=1)
    exact = x.astype(np.float64)
    standard = (exact - exact.mean(1, keepdims=True)) / np.sqrt(exact.var(1, keepdims=True) + 1e-5)
    for run in both_ways(build([tensor("x", [n, m]), tensor("gamma", [m])], body)):
        normalised, shares, activated = run(x, gamma)
        assert_close(normalised, standard * gamma + gamma, 2e-3)
        assert_close(shares, softmax(x, 1))
        assert_close(activated, (x - 3000) * (1 + erf((x - 3000) / math.sqrt(2))) / 2)


@pytest.mark.parametrize(
    ("left", "right", "sizes"),
    [
        ([k], [k], [[(5,), (5,)]]),
        ([k], [n, k, m], [[(5,), (2, 5, 3)]]),
        ([n, m, k], [k], [[(2, 3, 5), (5,)], [(2, 3, 0), (0,)]]),
        ([n, 1, 3, k], [2, k, m], [[(4, 1, 3, 5), (2, 5, 17)]]),
        ([n, 3, 5], [m, 5, 2], [[(1, 3, 5), (4, 5, 2)], [(4, 3, 5), (1, 5, 2)]]),
    ],
)
def test_matmul(left, right, sizes):
    inputs = [[normal(*a), normal(*b, seed=1)] for a, b in sizes]
    check_all({"matmul": (op.matmul, np.matmul)}, [tensor("a", left), tensor("b", right)], inputs)


def test_slices():
    bounds = [(0, 3, 1), (-2, 2**63 - 1, 1), (1, -1, 2), (4, 2, 1), (-1, -(2**63), -1), (9, 1, -3)]
    ends = [(2**63 - 1, -(2**63)), (-(2**63), 2**63 - 1), (-3, 4), (-5, -2), (-2, -5)]
    bounds += [(*pair, step) for pair in ends for step in (1, -1)]
    cases = {
        str(b): (
            lambda x, y, b=b: op.strided_slice(x, [0], [b[0]], [b[1]], [b[2]]),
            lambda x, y, b=b: x[slice(*b)],
        )
        for b in bounds
    }
    for step in (2, -1):
        cases[f"either sign, by {step}"] = (
            lambda x, y, step=step: op.strided_slice(x, [0], [m - 3], [4 - m], [step]),
            lambda x, y, step=step: x[len(y) - 3 : 4 - len(y) : step],
        )
    inputs = [[normal(size), normal(other)] for size in (0, 1, 2, 7) for other in range(9)]
    check_all(cases, [tensor("x", [n]), tensor("y", [m])], inputs)


def test_layout():
    cases = {
        "permute": (lambda x, i: op.permute_dims(x, [-1, 0, 1]), lambda x, i: x.transpose(2, 0, 1)),
        "reverse": (lambda x, i: op.permute_dims(x), lambda x, i: x.T),
        "reshape": (lambda x, i: op.reshape(x, [-1, m]), lambda x, i: x.reshape(-1, x.shape[2])),
        "expand": (lambda x, i: op.expand_dims(x, [0, -1]), lambda x, i: x[None, ..., None]),
        "squeeze": (lambda x, i: op.squeeze(x, 1), lambda x, i: x[:, 0]),
        "broadcast": (
            lambda x, i: op.broadcast_to(x, [2, n, 3, m]),
            lambda x, i: np.broadcast_to(x, (2, len(x), 3, x.shape[2])),
        ),
        "concat": (lambda x, i: op.concat([x, -x, x], -1), lambda x, i: np.concat([x, -x, x], -1)),
        "take": (lambda x, i: op.take(x, i, 2), lambda x, i: x.take(i, 2)),
        "arange": (lambda x, i: op.arange(m), lambda x, i: np.arange(x.shape[2])),
        "shape": (lambda x, i: op.shape_to_tensor(op.shape_of(x)), lambda x, i: np.array(x.shape)),
    }
    indices = np.array([[0, -1], [2, -3]], np.int32)
    params = [tensor("x", [n, 1, m]), tensor("i", [2, 2], "int32")]
    check_all(cases, params, [[normal(2, 1, 3), indices], [normal(1, 1, 33), indices]])


@pytest.mark.parametrize("index", [3, -4, 2**62, -(2**63)])
def test_an_index_out_of_range_is_an_error(index):
    mod = build(
        [tensor("x", [n, 20]), tensor("i", [m], "int64")], lambda bb, x, i: op.take(x, i, 0) + 1.0
    )
    for run in both_ways(mod):
        with pytest.raises(rx.Error, match=f"take: index {index} is out of range .* size 3"):
            run(normal(3, 20), np.array([0, index]))


@pytest.mark.parametrize("bounds", [(1, -1, 1), (-90, 2**63 - 1, 1), (0, 70, 1), (-2, 0, -1)])
def test_repeated_slices_keep_a_short_size(bounds):
    def body(bb, x):
        for _ in range(40):
            x = bb.emit(op.strided_slice(x, [0], *([bound] for bound in bounds)))
        return x

    mod, expected = build([tensor("x", [n])], body), normal(100)
    for _ in range(40):
        expected = expected[slice(*bounds)]
    assert len(str(mod["main"].struct_info.ret.shape)) < 40
    assert_close(rx.compile(mod)(normal(100)), expected)
