"""However a model is spelled, it gets the same kernels."""

import collections

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, build, count, normal, symbols, tensor
from relax_mlir import relax, te
from relax_mlir.relax import const, op
from relax_mlir.relax.dpl import is_op, rewrite_call, wildcard
from relax_mlir.relax.transform import Decompose, LegalizeOps, LiftTransformParams
from relax_mlir.testing import interpret

[N] = symbols("n")
WIDTH = 256


def perceptron(x, w):
    return op.nn.gelu(x @ w["first"] + w["bias"]) @ w["second"] + w["bias"]


def quantised(x, w):
    zero = const(3, "uint8")
    inputs = op.dequantize(op.quantize(x, const(0.05), zero, out_dtype="uint8"), const(0.05), zero)
    return inputs @ op.dequantize(w["bytes"], w["scales"], const(0, "int8"))


def transformer(x, w):
    normed = op.nn.rms_norm(x, w["bias"])
    q, k = (op.reshape(normed @ w[name], [1, N, 4, -1]) for name in ("first", "second"))
    return op.nn.attention(q, k, k, causal_mask="TopLeft")


def convolutions(x, w):
    image = op.nn.relu(
        op.nn.conv2d(x, w["filters"], padding=1) + op.reshape(w["shift"], [-1, 1, 1])
    )
    image = op.nn.conv2d(
        op.nn.pad(image, [0, 0, 0, 0, 1, 1, 1, 1], "reflect"), w["taps"], groups=96
    )
    return op.nn.conv2d(op.nn.max_pool2d(image, 2, 2), w["filters"], strides=2)


def matrices():
    return {
        "first": normal(WIDTH, WIDTH) / 16,
        "second": normal(WIDTH, WIDTH, seed=1) / 16,
        "bias": normal(WIDTH, seed=2),
    }


def stored_bytes():
    return {"bytes": (normal(WIDTH, 1024) * 30).astype("int8"), "scales": normal(1024) / 100}


def filters():
    return {
        "filters": normal(96, 96, 3, 3) / 30,
        "shift": normal(96),
        "taps": normal(96, 1, 3, 3) / 3,
    }


#: The function, the shape of its input, its weights, and the options of `compile`.
MODELS = {
    "perceptron": (perceptron, [N, WIDTH], matrices, {}),
    "perceptron in bytes": (perceptron, [N, WIDTH], matrices, {"precision": "int8-weights"}),
    "quantised": (quantised, [N, WIDTH], stored_bytes, {}),
    "transformer": (transformer, [N, WIDTH], matrices, {}),
    "convolutions": (convolutions, [1, 96, 16, 16], filters, {}),
}


def with_constants(function, shape, weights):
    constants = {name: const(array) for name, array in weights.items()}
    return build([tensor("x", shape)], lambda bb, x: function(x, constants))


def swap_operands(mod):
    a, b = wildcard(), wildcard()
    for name, combine in (("relax.add", op.add), ("relax.multiply", op.multiply)):
        pattern = is_op(name)(a, b)
        mod = rewrite_call(pattern, lambda _, m, combine=combine: combine(m[b], m[a]), mod)
    return mod


def transpose_products(mod):
    x, w = wildcard().has_shape([N, WIDTH]), wildcard()

    def transposed(_, found):
        return op.permute_dims(op.permute_dims(found[w]) @ op.permute_dims(found[x]))

    return rewrite_call(is_op("relax.matmul")(x, w), transposed, mod)


SPELLINGS = {
    "spelled out": Decompose(all=True),
    "operands swapped": swap_operands,
    "legalised first": LegalizeOps(),
    "legalised, as text": lambda mod: rx.IRModule.parse(
        LegalizeOps()(mod).text(), params=mod.params
    ),
    "products transposed": transpose_products,
}


def kernels_in_a_call(exe, *arrays):
    """The paths of each kernel that runs, with how often it does."""
    paths = {kernel.kernel: frozenset(kernel.taken) for kernel in exe.explain()}
    return collections.Counter(paths[entry.kernel] for entry in exe.profile(*arrays))


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    function, shape, make_weights, options = MODELS[request.param]
    weights, x = make_weights(), normal(*(9 if size is N else size for size in shape), seed=5)
    mod = with_constants(function, shape, weights)
    exe = rx.compile(mod, **options)
    assert_same(exe(x), rx.compile(mod, schedule=False)(x), 0.05 if options else 1e-3)
    return request.param, mod, weights, x, exe


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_another_spelling_gets_the_same_kernels(model, spelling):
    name, mod, _, x, usual = model
    exe = rx.compile(SPELLINGS[spelling](mod), **MODELS[name][3])
    assert kernels_in_a_call(exe, x) == kernels_in_a_call(usual, x)
    assert_same(exe(x), usual(x), 1e-4)


def test_lifted_weights_get_the_same_kernels(model):
    name, _, weights, x, usual = model
    function, shape, _, options = MODELS[name]
    params = [tensor("x", shape), *(tensor(key, w.shape, w.dtype) for key, w in weights.items())]
    mod = build(
        params,
        lambda bb, x, *given: function(x, dict(zip(weights, given, strict=True))),
        attrs={"num_input": 1},
    )
    exe = rx.compile(LiftTransformParams()(mod), **options)
    prepared = exe["main_transform_params"](tuple(weights.values()))
    assert kernels_in_a_call(exe, x, *prepared) == kernels_in_a_call(usual, x)
    assert_same(exe["main"](x, *prepared), usual(x), 1e-4)


@pytest.mark.parametrize("precision", ["bf16", "int8-weights"])
@pytest.mark.parametrize("shape", [[WIDTH], [WIDTH, 40], [2, WIDTH, 5]])
def test_a_precision_reaches_a_weight_that_comes_first(precision, shape):
    weight, x = matrices()["first"], normal(*shape, seed=3)
    exe = rx.compile(
        build([tensor("x", shape)], lambda bb, x: const(weight) @ x), precision=precision
    )
    assert any(precision in kernel.taken for kernel in exe.explain())
    assert 1e-4 < np.abs(exe(x) - weight @ x).max() < 0.05


def test_a_kernel_that_was_scheduled_after_it_was_legalised_stays():
    mod = LegalizeOps()(build([tensor("x", [8, 8])], lambda bb, x: op.exp(x @ x)))
    sch = rx.tir.Schedule(mod)
    [block] = sch.get_child_blocks(sch.get_block("root", "matmul"))
    sch.split(sch.get_loops(block)[0], [2, 4])
    raised = relax.transform.RaiseKernels()(sch.mod)
    assert (count(raised, "relax.exp"), count(raised, "relax.matmul")) == (1, 0)
    rx.assert_structural_equal(raised["matmul"], sch.mod["matmul"])


def squared_neighbours(x):
    return te.compute(x.shape, lambda n, c, i, j: x[n, c, i, j] * x[n, c, i, x.shape[3] - 1 - j])


@pytest.mark.parametrize(
    "between",
    [
        lambda bb, x: op.nn.pad(x, [0, 0, 0, 0, 1, 2, 0, 1]),
        lambda bb, x: op.nn.pad(x, [0, 0, 0, 0, 1, 1, 1, 1], "replicate"),
        lambda bb, x: op.image.resize2d(x, [12, 12], method="nearest_neighbor"),
        lambda bb, x: op.image.resize2d(x, [9, 11], method="nearest_neighbor"),
        lambda bb, x: op.image.resize2d(x, [9, 11]),
        lambda bb, x: op.nn.softmax(x, 1),
        lambda bb, x: op.nn.avg_pool2d(x, 3, 1, 1),
        lambda bb, x: op.nn.adaptive_avg_pool2d(x, 4),
        lambda bb, x: op.nn.instance_norm(x, None, None, 1, [2, 3]),
        lambda bb, x: bb.emit_te(squared_neighbours, x),
    ],
)
def test_channels_stay_last_between_two_convolutions(between):
    weight, x = const(normal(8, 8, 1, 1) / 3), normal(2, 8, 6, 6)
    mod = build(
        [tensor("x", [N, 8, 6, 6])],
        lambda bb, x: op.nn.conv2d(between(bb, bb.emit(op.nn.conv2d(x, weight))), weight),
    )
    moved = relax.transform.ChannelsLast()(mod)
    assert count(moved, "relax.permute_dims") == 2
    assert_same(rx.compile(mod)(x), interpret(mod, x), 1e-4)
