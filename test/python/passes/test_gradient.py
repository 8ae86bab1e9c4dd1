"""`Gradient`, against finite differences and PyTorch."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import relax_mlir as rx
from building import assert_close, build, normal, tensor
from relax_mlir import relax, te, tir
from relax_mlir.relax import op, transform

N = op.nn
INDICES = relax.const([2, 0, 2])


def by_kernel(bb, x):
    k = te.reduce_axis((0, 4))
    return bb.emit_te(lambda a: te.compute([3], lambda i: te.sum(a[i, k] * a[0, k], k)), x)


def image(x):
    return op.reshape(x, [1, 2, 3, 2])


#: Functions of two positive matrices `[3, 4]`. Each group is compiled as one sum.
GROUPS = {
    "elementwise": lambda bb, x, y: [
        *(f(x) for f in (op.exp, op.log, op.sqrt, op.rsqrt, op.tanh, op.sigmoid, op.erf)),
        *(f(x / 2.0) for f in (op.sin, op.cos, op.tan, op.asin, op.acos, op.atan, op.atanh)),
        *(f(x - y) for f in (op.abs, op.square, op.sinh, op.cosh, N.relu, N.gelu, N.silu)),
        *(f(x, y) for f in (op.multiply, op.divide, op.power, op.maximum, op.minimum, op.mod)),
        op.where(x > y, x, -y),
        op.clip(x, 0.8, 1.2) + N.leakyrelu(x - y) + op.floor(x) + N.gelu_tanh(y),
        x * op.sum(y, 0),
    ],
    "reductions": lambda bb, x, y: [
        *(f(x, 1) for f in (op.sum, op.mean, op.max, op.min, op.prod, op.variance)),
        *(f(x) for f in (N.softmax, N.log_softmax, op.cumsum)),
        x @ op.permute_dims(y),
        op.sum(y, 1) @ x,
        N.layer_norm(x, op.sum(y, 0), op.max(y, 0), -1),
        N.rms_norm(x, op.sum(y, 0)),
    ],
    "movement": lambda bb, x, y: [
        op.concat([x, y, x], 1),
        op.split(x, 2, 1)[1],
        op.strided_slice(x, [1], [3], [0], [-2]),
        op.take(y, INDICES, 0),
        op.broadcast_to(op.expand_dims(x, 1), [3, 2, 4]),
        op.flip(op.tile(y, [1, 2]), 0),
        op.tril(x),
        N.pad(x, [1, 0, 0, 2]),
        by_kernel(bb, x),
    ],
    "windows": lambda bb, x, y: [
        N.conv2d(image(x), op.reshape(y, [3, 2, 2, 1]), (2, 1), 1),
        N.conv2d(image(x), op.reshape(y, [6, 1, 1, 2]), 1, 1, (1, 2), groups=2),
        N.conv2d_transpose(image(x), op.reshape(y, [2, 3, 2, 1]), 2),
        N.max_pool2d(image(x), 2, 1, 1),
        N.avg_pool2d(image(y), 2),
        N.scaled_dot_product_attention(*(op.expand_dims(z, 0) for z in (x, y, x))),
    ],
    "a branch": lambda bb, x, y: [bb.emit_if(op.sum(x) > 0.0, lambda: x * y, lambda: op.exp(x))],
}


def weighted_sum(parts):
    """Each element counts differently, so that a gradient in the wrong place shows."""

    def weighted(part):
        flat = op.flatten(part)
        return op.sum(flat * op.cos(op.cumsum(op.ones_like(flat))))

    return sum(map(weighted, parts[1:]), weighted(parts[0]))


@pytest.mark.parametrize("group", GROUPS)
def test_gradients_are_the_finite_differences(group):
    params = [tensor(name, [3, 4], "float64") for name in "xy"]
    mod = build(params, lambda bb, x, y: weighted_sum(GROUPS[group](bb, x, y)))
    adjoint = rx.compile(transform.Gradient("main")(mod).without_function("main"), schedule=False)[
        "main_adjoint"
    ]
    point = np.random.default_rng(0).uniform(0.5, 1.5, (2, 3, 4))
    steps = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(adjoint(*point + h)[0] - adjoint(*point - h)[0]) / 2e-6 for h in steps]
    assert_close(np.stack(adjoint(*point)[1]), np.reshape(slopes, point.shape), 1e-6)


def mlp(x, w1, b1, w2):
    return N.relu(op.reshape(x, [-1, 36]) @ w1 + b1) @ w2


def torch_mlp(x, w1, b1, w2):
    return torch.relu(x.flatten(1) @ w1 + b1) @ w2


def cnn(x, w1, b1, w2):
    pooled = N.max_pool2d(N.relu(N.conv2d(x, w1, padding=1) + b1), 2, 2)
    return op.reshape(pooled, [-1, 36]) @ w2


def torch_cnn(x, w1, b1, w2):
    pooled = functional.max_pool2d(torch.relu(functional.conv2d(x, w1, padding=1) + b1), 2)
    return pooled.flatten(1) @ w2


@pytest.mark.parametrize(
    ("ours", "theirs", "shapes"),
    [
        (mlp, torch_mlp, [(36, 16), (16,), (16, 3)]),
        (cnn, torch_cnn, [(4, 1, 3, 3), (4, 1, 1), (36, 3)]),
    ],
)
def test_training_gives_the_losses_of_pytorch(ours, theirs, shapes):
    n = tir.Var("n")
    params = [tensor(f"w{k}", shape) for k, shape in enumerate(shapes)]
    mod = build(
        [tensor("x", [n, 1, 6, 6]), tensor("labels", [n], "int64"), *params],
        lambda bb, x, labels, *w: N.nll_loss(N.log_softmax(ours(x, *w)), labels),
    )
    step = rx.compile(transform.Gradient("main", params)(mod))["main_adjoint"]
    x = normal(24, 1, 6, 6)
    labels = x.reshape(24, 3, -1).sum(-1).argmax(-1)
    weights = [0.3 * normal(*shape, seed=k) for k, shape in enumerate(shapes, 1)]
    twins = [torch.tensor(w, requires_grad=True) for w in weights]
    optimiser, losses, expected = torch.optim.SGD(twins, 0.1), [], []
    for _ in range(30):
        loss, gradients = step(x, labels, *weights)
        weights = [w - 0.1 * g for w, g in zip(weights, gradients, strict=True)]
        optimiser.zero_grad()
        reference = functional.cross_entropy(theirs(torch.tensor(x), *twins), torch.tensor(labels))
        reference.backward()
        optimiser.step()
        losses, expected = [*losses, loss], [*expected, reference.item()]
    assert_close(np.array(losses), expected, 1e-4)
    assert losses[-1] < losses[0] / 2


def test_no_grad_makes_a_constant():
    x = tensor("x", [2])
    mod = build([x], lambda bb, x: op.sum(x * op.grad.no_grad(x)))
    _, (gradient,) = rx.compile(transform.Gradient("main")(mod))["main_adjoint"](np.float32([2, 3]))
    assert gradient.tolist() == [2, 3]


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        (lambda bb, x: x, {}, "must be a float without axes"),
        (lambda bb, x: op.sum(x), {"require_grads": "y"}, "'y' must be a parameter"),
        (
            lambda bb, x: op.sum(op.call_pure_packed("f", x, sinfo_args=x.struct_info)),
            {},
            "there is no rule for 'relax.call_pure_packed'",
        ),
        (
            lambda bb, x: op.sum(bb.emit_loop(True, x, lambda y: (op.sum(y) < 9.0, y + y))),
            {},
            "there is no rule for a loop",
        ),
    ],
)
def test_what_has_no_gradient_is_refused_by_name(body, options, message):
    with pytest.raises(rx.Error, match=message):
        transform.Gradient("main", **options)(build([tensor("x", [2])], body))
