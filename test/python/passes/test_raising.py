"""`relax-optimize` finds operators that are spelled out, and says exactly which they are."""

import math

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, build, count, normal, symbols, tensor
from relax_mlir import relax
from relax_mlir.relax import const, op
from relax_mlir.relax.dpl import find_matches, is_op, is_var, rewrite_call
from relax_mlir.script import from_source
from relax_mlir.testing import interpret
from relax_mlir.transform import run_pipeline

ATTENTION = "relax.nn.scaled_dot_product_attention"
LOWEST = float(np.finfo("float32").min)
L, S = symbols("l s")
SIZES = {L: 5, S: 7}


def arrays_for(params):
    def make(seed, info):
        values = normal(*(SIZES.get(size, size) for size in info.sizes()), seed=seed)
        if info.dtype == "bool":
            return values > -0.5
        return (values * (30 if info.dtype == "int8" else 1)).astype(info.dtype)

    return [make(seed, var.struct_info) for seed, var in enumerate(params)]


def raised(params, body, name):
    """The one call of that name. Its body, and the call made again, compute what `body` does."""
    mod = build(params, lambda bb, *xs: body(*xs))
    optimized = run_pipeline(mod, "relax-optimize")
    pattern = is_op(name)(varg_default_wildcard=True)
    matches = find_matches(pattern, optimized["main"])
    remade = rewrite_call(pattern, lambda x, _: relax.Call(x.op, x.args, x.attrs), optimized)
    arrays = arrays_for(params)
    expected = interpret(mod, *arrays)
    tolerance = 1e-5 if expected.dtype == "float32" else 4e-3
    for result in (
        interpret(optimized, *arrays),
        interpret(remade, *arrays),
        rx.compile(mod)(*arrays),
    ):
        assert_same(result, expected, tolerance)
    rx.assert_structural_equal(from_source(optimized.script()), optimized)
    assert len(matches) <= 1
    return matches[0][pattern] if matches else None


def is_parameter(x):
    """Or two permutations of one."""
    permute = is_op("relax.permute_dims")
    return permute(permute(is_var().where(lambda var: var.name_hint in "qkv"))).match(x)


def swap(x):
    return op.permute_dims(x, [0, 1, 3, 2])


def heads(shared=4, dtype="float32"):
    shapes = {"q": [2, 4, L, 8], "k": [2, shared, S, 8], "v": [2, shared, S, 6]}
    return [tensor(name, shape, dtype) for name, shape in shapes.items()]


def attend(change, params=None):
    def body(q, k, v, *rest):
        return op.nn.softmax(change(q @ swap(k), *rest)) @ v

    return raised(params or heads(), body, ATTENTION)


def age():
    return op.expand_dims(op.arange(L), 1) + op.full([], S - L, "int64") - op.arange(S)


@pytest.mark.parametrize(
    "change",
    [
        lambda s: s * 0.25,
        lambda s: 0.25 * s,
        lambda s: s / 4,
        lambda s: s / op.sqrt(const(16).astype("float32")),
        lambda s: s * 0.5 / 2,
    ],
)
def test_a_scale_on_the_scores(change):
    call = attend(change)
    assert call.attrs.scale == 0.25 and len(call.args) == 3


def test_scales_on_the_query_and_the_key():
    call = raised(
        heads(), lambda q, k, v: op.nn.softmax((q * 0.5) @ (0.5 * swap(k))) @ v, ATTENTION
    )
    assert call.attrs.scale == 0.25 and all(map(is_parameter, call.args))


@pytest.mark.parametrize(
    ("change", "name", "causal"),
    [
        (lambda s, m: op.tanh(s) * 2, "relax.nn.attention", None),
        (lambda s, m: op.where(age() >= 0, s, -math.inf), "relax.nn.attention", "BottomRight"),
        (lambda s, m: op.where(m, s, -2.0), "relax.nn.attention_bias", None),
    ],
)
def test_four_axes_get_the_name_that_tvm_has(change, name, causal):
    def body(q, k, v, m):
        q, k, v = (op.permute_dims(x, [0, 2, 1, 3]) for x in (q, k, v))
        return op.nn.softmax(change(q @ swap(k), m)) @ v

    params = [tensor(x, [2, size, 4, 8]) for x, size in zip("qkv", (L, S, S), strict=True)]
    call = raised([*params, tensor("m", [S], "bool")], body, name)
    assert [x.name_hint for x in call.args[:3]] == ["q", "k", "v"]
    assert call.attrs.causal_mask == causal


def test_a_soft_cap():
    call = attend(lambda s: op.tanh(s * 0.5 / 4) * 4)
    assert (call.attrs.scale, call.attrs.softcap) == (0.5, 4)


@pytest.mark.parametrize(
    ("dtype", "change", "value"),
    [
        ("float32", lambda s, m: s + m, None),
        ("float32", lambda s, m: m + s * 0.5, None),
        ("bool", lambda s, m: op.where(m, s, -math.inf), None),
        ("bool", lambda s, m: op.where(m, -3.0, s), -3),
    ],
)
def test_a_mask_is_an_operand(dtype, change, value):
    call = attend(change, [*heads(), tensor("m", [2, 1, 1, S], dtype)])
    assert len(call.args) == 4 and call.attrs.mask_value == value


@pytest.mark.parametrize(
    ("change", "offset", "window"),
    [
        (lambda s: op.where(op.tril(op.ones([L, S], "bool")), s, -math.inf), 0, None),
        (lambda s: op.where(op.triu(op.ones([L, S], "bool"), 1), LOWEST, s), 0, None),
        (lambda s: op.triu(op.full([L, S], -math.inf, "float32"), 3) + s, 2, None),
        (lambda s: op.where(age() >= 0, s, -math.inf), 2, None),
        (lambda s: op.where(op.logical_or(age() < 0, age() > 2), -math.inf, s), 2, 3),
        (lambda s: s + (1 - op.tril(op.ones([1, 1, L, S]))) * LOWEST, 0, None),
    ],
)
def test_a_causal_mask_is_proved(change, offset, window):
    call = attend(change)
    found = call.attrs.causal_offset
    assert len(call.args) == 3 and call.attrs.window_size == window
    assert (
        found == offset
        if isinstance(found, int)
        else str(found) in ("s - l", "-l + s", "-1 * l + s")
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda s: op.where(op.triu(op.ones([L, S], "bool")), s, -math.inf),
        lambda s: op.where(op.tril(op.ones([L, S], "bool")), s, -5.0),
        lambda s: op.where(op.tril(op.ones([L, S], "bool"), -1), s, LOWEST),
        lambda s: op.where(op.arange(S) <= op.expand_dims(op.arange(L), 1) * 2, s, -math.inf),
    ],
)
def test_a_mask_that_is_not_quite_causal_stays_an_operand(change):
    call = attend(change)
    assert len(call.args) == 4 and call.attrs.causal_offset is None


@pytest.mark.parametrize(
    ("visible", "offset", "window"),
    [
        (np.tri(5, 7, 2), 2, None),
        (np.tri(5, 7, 1) - np.tri(5, 7, -2), 1, 3),
        (np.tri(5, 7)[::-1], None, None),
    ],
)
def test_a_small_constant_mask_is_read(visible, offset, window):
    shapes = {"q": [2, 4, 5, 8], "k": [2, 4, 7, 8], "v": [2, 4, 7, 6]}
    params = [tensor(name, shape) for name, shape in shapes.items()]
    call = attend(lambda s: s + const(np.where(visible, 0, -np.inf), "float32"), params)
    assert (call.attrs.causal_offset, call.attrs.window_size) == (offset, window)


def test_a_causal_mask_beside_another():
    params = [*heads(), tensor("m", [2, 1, 1, S])]
    call = attend(lambda s, m: op.where(age() >= 0, s, -math.inf) + m, params)
    assert len(call.args) == 4 and call.attrs.causal_offset is not None


@pytest.mark.parametrize(
    "repeat",
    [
        lambda x, width: op.repeat(x, 2, 1),
        lambda x, width: op.reshape(
            op.broadcast_to(op.expand_dims(x, 2), [2, 2, 2, S, width]), [2, 4, S, width]
        ),
    ],
)
def test_repeated_heads_are_absorbed(repeat):
    def body(q, k, v):
        return op.nn.softmax(q @ swap(repeat(k, 8))) @ repeat(v, 6)

    assert [x.struct_info.sizes()[1] for x in raised(heads(2), body, ATTENTION).args] == [4, 2, 2]


def test_tiled_heads_are_no_groups():
    def body(q, k, v):
        k, v = (op.tile(x, [1, 2, 1, 1]) for x in (k, v))
        return op.nn.softmax(q @ swap(k)) @ v

    assert raised(heads(2), body, ATTENTION).args[1].struct_info.sizes()[1] == 4


def test_products_over_a_flattened_batch():
    def body(q, k, v, m):
        flat = op.reshape(q, [8, L, 8]) @ op.reshape(swap(k), [8, 8, S])
        weights = op.nn.softmax(op.reshape(flat, [2, 4, L, S]) + m)
        return op.reshape(weights, [8, L, S]) @ op.reshape(v, [8, S, 6])

    assert raised([*heads(), tensor("m", [2, 1, L, S])], body, ATTENTION) is not None


def test_self_attention_of_one_matrix():
    def body(x):
        return op.nn.softmax(x @ op.permute_dims(x)) @ x

    assert raised([tensor("x", [L, 8])], body, ATTENTION) is not None


def test_halves_with_a_softmax_in_float32():
    def body(q, k, v):
        return op.nn.softmax((q @ swap(k) * 0.25).astype("float32")).astype("float16") @ v

    assert raised(heads(dtype="float16"), body, ATTENTION) is not None


def test_weights_that_something_else_uses_are_left():
    def body(bb, q, k, v):
        weights = bb.emit(op.nn.softmax(q @ swap(k)))
        return [weights @ v, weights]

    assert count(run_pipeline(build(heads(), body), "relax-optimize"), "relax.composite") == 0


def mean(x):
    return op.mean(x, -1, keepdims=True)


@pytest.mark.parametrize(
    "body",
    [
        lambda x, w: x * op.rsqrt(mean(x * x) + 0.25) * w,
        lambda x, w: w * (op.rsqrt(0.25 + mean(x**2)) * x),
        lambda x, w: x / op.sqrt(op.sum(x * x, [1], True) / 8 + 0.25) * (1 + w),
        lambda x, w: x * (1 / op.sqrt(mean(x * x) + 0.25)),
        lambda x, w: x * (mean(x * x) + 0.25) ** -0.5,
    ],
)
def test_rms_norm(body):
    call = raised([tensor("x", [L, 8]), tensor("w", [8])], body, "relax.nn.rms_norm")
    assert (call.attrs.axes, call.attrs.epsilon) == ([1], 0.25)


def test_rms_norm_of_halves():
    def body(x, w):
        wide = x.astype("float32")
        return w * (wide * op.rsqrt(mean(wide * wide) + 0.25)).astype("float16")

    params = [tensor("x", [L, 8], "float16"), tensor("w", [8], "float16")]
    assert [x.name_hint for x in raised(params, body, "relax.nn.rms_norm").args] == ["x", "w"]


@pytest.mark.parametrize(
    "body",
    [
        lambda x, d, g, b: d / op.sqrt(mean(d**2) + 0.25) * g + b,
        lambda x, d, g, b: b + g * (op.rsqrt(op.variance(x, -1, True) + 0.25) * d),
        lambda x, d, g, b: d * op.rsqrt(mean(d * d) + 0.25),
        lambda x, d, g, b: d * op.rsqrt(mean(d * d) + 0.25) * x + x,
    ],
)
def test_layer_norm(body):
    params = [tensor("x", [L, 8]), tensor("g", [8]), tensor("b", [8])]
    call = raised(params, lambda x, g, b: body(x, x - mean(x), g, b), "relax.nn.layer_norm")
    assert call.args[0].name_hint == "x" and call.attrs.epsilon == 0.25


def test_a_mean_over_other_axes_is_no_layer_norm():
    def body(x):
        d = x - op.mean(x, 0, keepdims=True)
        return d * op.rsqrt(mean(d * d) + 0.25)

    assert raised([tensor("x", [L, 8])], body, "relax.nn.layer_norm") is None


@pytest.mark.parametrize(
    ("width", "body", "is_found"),
    [
        (8, lambda x, a, b, c, s: x * c + op.concat([-b, a], -1) * s, True),
        (8, lambda x, a, b, c, s: s * op.concat([-b, a], 2) + c * x, True),
        (4, lambda x, a, b, c, s: op.concat([a * c - s * b, a * s + b * c], -1), True),
        (8, lambda x, a, b, c, s: x * c + op.concat([-a, b], -1) * s, False),
        (4, lambda x, a, b, c, s: op.concat([a * c - s * b, a * c + b * s], -1), False),
    ],
)
def test_rotary_embedding(width, body, is_found):
    def rotate(x, cos, sin):
        halves = op.split(x, 2, -1)
        return body(x, halves[0], halves[1], cos, sin)

    params = [tensor("x", [2, L, 8]), tensor("cos", [L, width]), tensor("sin", [L, width])]
    assert (raised(params, rotate, "relax.nn.rotary_embedding") is not None) == is_found


@pytest.mark.parametrize(
    "body",
    [
        lambda q, s, z: (q.astype("float32") - z.astype("float32")) * s,
        lambda q, s, z: s * q.astype("float32"),
        lambda q, s, z: s * (q.astype("int32") - z.astype("int32")).astype("float32"),
        lambda q, s, z: (q.astype("float32") - 3) * 0.5,
    ],
)
def test_dequantization(body):
    params = [tensor("q", [L, 8], "int8"), tensor("s", [8]), tensor("z", [8], "int8")]
    assert raised(params, body, "relax.dequantize").args[0].name_hint == "q"


def test_composites_outlast_the_stage():
    mod = build([tensor("x", [L, 8])], lambda bb, x: op.clip(op.nn.pad(x, [1, 1, 0, 0]), 0, 1))
    assert count(run_pipeline(mod, "relax-optimize"), "relax.composite") == 2
    assert count(run_pipeline(mod, "relax-optimize,relax-decompose"), "relax.composite") == 0
