"""Random numbers: their generator, their seeds and their distributions."""

import ctypes
import math

import numpy as np
import pytest

import c_api
import relax_mlir as rx
from building import build, normal, symbols, tensor
from onnx_nodes import compiled, model_of, node
from relax_mlir.frontend.onnx import from_onnx
from relax_mlir.relax import op

COUNT = 40_000


def assert_distributed(samples, cdf):
    """By Kolmogorov and Smirnov's test, at one in a thousand."""
    shares = np.vectorize(cdf)(np.sort(samples.astype(float), None))
    steps = (np.arange(samples.size) + 0.5) / samples.size
    assert np.abs(shares - steps).max() < 1.95 / math.sqrt(samples.size)


@pytest.fixture(scope="module")
def two_draws():
    [n] = symbols("n")
    return build(
        [tensor("x", [n])], lambda *_: [op.random.uniform([n], dtype="float64") for _ in range(2)]
    )


def test_the_generator_is_threefry(two_draws):
    exe = rx.compile(two_draws)
    exe.seed(0)
    # The published result for a key and a counter of zeros is 6b200159 99ba4efe.
    assert exe(normal(1))[0][0] == (0x99BA4EFE_6B200159 >> 11) / 2**53


def test_draws_differ_and_follow_from_the_seed_alone(two_draws, tmp_path):
    exes = [rx.compile(two_draws, threads=2), rx.compile(two_draws, schedule=False)]
    x = normal(COUNT)
    assert not np.array_equal(exes[0](x), exes[1](x))
    runs = []
    for exe in exes:
        exe.seed(7)
        runs.append(np.array([*exe(x), *exe(x)]))
    np.testing.assert_array_equal(*runs)
    assert np.abs(np.corrcoef(runs[0]) - np.eye(4)).max() < 0.02
    with pytest.raises(rx.Error, match="a seed must be an integer of 64 bits, not 0.5"):
        exes[0].seed(0.5)

    exes[0].save(tmp_path / "model.so")
    with c_api.Model(tmp_path / "model.so") as model:
        model.library.rx_model_seed(model.handle, ctypes.c_uint64(7))
        np.testing.assert_array_equal([*model(x), *model(x)], runs[0])


def test_distributions():
    logits = (
        np.log(np.array([[1, 2, 1e-30, 5, 2], [1e-30, 1e-30, 1e-30, 1e-30, 1]], "float32")) + 80
    )
    nodes = [
        node("RandomNormal", "", "a", shape=[COUNT], mean=3.0, scale=2.0, dtype=11),
        node("RandomNormalLike", "x", "b"),
        node("RandomUniform", "", "c", shape=[2, COUNT], low=-1.0, high=3.0),
        node("RandomUniformLike", "x", "d", dtype=10),
        node("Bernoulli", "x", "e", dtype=9),
        node("Multinomial", "logits", "f", sample_size=COUNT),
    ]
    x = np.repeat(np.array([[0], [0.3], [1]], "float32"), COUNT // 4, 1)
    run = compiled(model_of(nodes, {"x": ("float32", ["n", "m"]), "logits": ("float32", [2, "k"])}))
    run.exe.seed(1)
    a, b, c, d, e, f = results = run({"x": x, "logits": logits})
    assert [r.dtype.name for r in results] == [
        "float64",
        "float32",
        "float32",
        "float16",
        "bool",
        "int32",
    ]
    assert b.shape == d.shape == e.shape == x.shape and d.max() < 1
    for gaussian in ((a - 3) / 2, b):
        assert_distributed(gaussian, lambda v: (1 + math.erf(v / math.sqrt(2))) / 2)
    for unit in ((c + 1) / 4, d):
        assert_distributed(unit, float)
    assert e.mean(1) == pytest.approx([0, 0.3, 1], rel=0.05)
    assert np.bincount(f[0]) / COUNT == pytest.approx([0.1, 0.2, 0, 0.5, 0.2], rel=0.05)
    assert (f[1] == 4).all()


def test_a_node_with_a_seed_starts_alike_each_time():
    nodes = [node("RandomNormal", "", name, shape=[9], seed=0.25) for name in "ab"]
    mod = from_onnx(model_of(nodes, {}))
    first, second = ([*exe(), *exe()] for exe in (rx.compile(mod), rx.compile(mod)))
    np.testing.assert_array_equal(first, second)
    assert len(np.unique(first)) == 36


def test_dropout_in_training():
    inputs = {"x": normal(COUNT), "ratio": np.array(0.25, "float32"), "on": np.array(True)}
    run = compiled(model_of([node("Dropout", "x ratio on", "y mask", seed=3)], inputs))
    y, mask = run(inputs)
    assert mask.mean() == pytest.approx(0.75, abs=0.01)
    np.testing.assert_allclose(y, inputs["x"] * mask / 0.75, 1e-6)
    y, mask = run(inputs | {"on": np.array(False)})
    assert mask.all() and np.array_equal(y, inputs["x"])
    with pytest.raises(rx.Error, match="the ratio must be from 0 up to 1"):
        run(inputs | {"ratio": np.array(1, "float32")})
