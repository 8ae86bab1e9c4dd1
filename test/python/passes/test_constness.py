"""Work on weights runs once: at load, with lifted parameters, or before a loop."""

import re

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, build, normal, symbols, tensor
from relax_mlir import te
from relax_mlir.relax import const, op
from relax_mlir.relax.transform import FoldConstant, LiftTransformParams

[N] = symbols("n")
SIDE, BLOCK = 512, 32
X, W = normal(3, SIDE), normal(SIDE, SIDE, seed=1) / 20
BITS = np.random.default_rng(2).integers(0, 16, (SIDE, SIDE), "uint8")
SCALES = normal(SIDE // BLOCK, SIDE, seed=3, dtype="float16") / 100
DECODED = (BITS.astype("float32") - 8) * SCALES.astype("float32").repeat(BLOCK, 0)
BYTES = BITS[::2] | BITS[1::2] << 4
WORDS = sum(BITS[k::8].astype("uint32") << 4 * k for k in range(8))


def before_bufferizing(mod, **options):
    """The module once its work has been moved."""
    seen = []

    @rx.instrument.pass_instrument
    class Watch:
        def run_after_pass(self, mod, info):
            if info.name == "relax-lift-to-load-time":
                seen.append(mod)

    with rx.transform.PassContext(instruments=[Watch()]):
        exe = rx.compile(mod, **options)
    return seen[0], exe


def size_of(info):
    return int(np.prod(info.sizes())) * np.dtype(info.dtype).itemsize


def stored_bytes(mod):
    """Of what `main` reads that is computed at load, or is a weight."""
    loaded = [f.ret_struct_info for f in mod.functions.values() if "relax.at_load" in f.attrs]
    names = set(re.findall(r'relax\.weight "([^"]+)"', mod["main"].text()))
    return sum(map(size_of, loaded)) + sum(mod.params[name].nbytes for name in names)


def decode_in_te(bb, packed, scales):
    count = 2 * np.dtype(packed.struct_info.dtype).itemsize

    def decode(w, s):
        def element(k, j):
            bits = (w[k // count, j] >> (k % count * 4).astype(w.dtype)) & 15
            return (bits.astype("float32") - 8) * s[k // BLOCK, j].astype("float32")

        return te.compute([SIDE, SIDE], element)

    return bb.emit_te(decode, packed, scales)


def decode_by_operators(bb, packed, scales):
    nibbles = op.stack([op.bitwise_and(packed, 15), op.right_shift(packed, 4)], 1)
    blocks = op.reshape(nibbles, [SIDE // BLOCK, BLOCK, SIDE]).astype("float32") - 8
    return op.reshape(blocks * op.expand_dims(scales, 1).astype("float32"), [SIDE, SIDE])


def decode_by_halves(bb, packed, scales):
    halves = [x.astype("float32") for x in (op.bitwise_and(packed, 15), op.right_shift(packed, 4))]
    return (op.reshape(op.stack(halves, 1), [SIDE, SIDE]) - 8) * op.repeat(scales, BLOCK, 0).astype(
        "float32"
    )


DECODINGS = [
    (decode_by_halves, BYTES),
    (decode_in_te, BYTES),
    (decode_in_te, WORDS),
    (decode_by_operators, BYTES),
]


@pytest.mark.parametrize(("decode", "packed"), DECODINGS)
@pytest.mark.parametrize("prepare", [lambda mod: mod, FoldConstant()])
def test_four_bit_weights_stay_packed(decode, packed, prepare):
    mod = build(
        [tensor("x", [N, SIDE])], lambda bb, x: x @ decode(bb, const(packed), const(SCALES))
    )
    moved, exe = before_bufferizing(prepare(mod))
    assert 8 * stored_bytes(moved) / BITS.size <= 5
    assert_same(exe(X), X @ DECODED)


@pytest.mark.parametrize(("decode", "packed"), DECODINGS)
def test_lifted_four_bit_weights_stay_packed(decode, packed):
    params = [
        tensor("x", [N, SIDE]),
        tensor("w", packed.shape, packed.dtype),
        tensor("s", SCALES.shape, "float16"),
    ]
    mod = build(params, lambda bb, x, w, s: x @ decode(bb, w, s), attrs={"num_input": 1})
    exe = rx.compile(LiftTransformParams()(mod))
    prepared = exe["main_transform_params"]((packed, SCALES))
    assert 8 * sum(array.nbytes for array in prepared) / BITS.size <= 5
    assert_same(exe["main"](X, *prepared), X @ DECODED)


def test_a_precision_leaves_packed_weights_and_says_so():
    mod = build(
        [tensor("x", [N, SIDE])], lambda bb, x: x @ decode_in_te(bb, const(BYTES), const(SCALES))
    )
    with pytest.warns(UserWarning, match="'bf16' changed nothing: the weight is stored in fewer"):
        assert_same(rx.compile(mod, precision="bf16")(X), X @ DECODED)


def test_a_precision_without_a_product_is_a_warning():
    with pytest.warns(UserWarning, match="changed nothing: there is no float32 matmul") as caught:
        rx.compile(build([tensor("x", [4])], lambda bb, x: op.exp(x)), precision="int8-weights")
    assert caught[0].filename == __file__


def linear(side):
    params = [tensor("x", [N, side]), tensor("w", [side, side]), tensor("b", [side])]
    mod = build(params, lambda bb, x, w, b: op.linear(x, w, b), attrs={"num_input": 1})
    return LiftTransformParams()(mod)


def test_lifted_weights_are_packed_by_their_transform():
    exe = rx.compile(linear(SIDE))
    prepared = exe["main_transform_params"]((W, W[0]))
    assert sorted(array.ndim for array in prepared) == [1, 3]
    assert_same(exe["main"](X, *prepared), X @ W.T + W[0])
    assert len(exe.profile(X, *prepared).kernels) == 1


def test_a_function_keeps_its_parameters_if_they_are_small_or_it_has_no_transform():
    x, w = X[:, :8], W[:8, :8]
    assert_same(rx.compile(linear(8))["main"](x, W[0, :8], w), x @ w + W[0, :8])
    alone = linear(SIDE).without_function("main_transform_params")
    assert_same(rx.compile(alone)(X, W[0], W), X @ W + W[0])


def recurrence(bb, x, w, carries_weight=False):
    def step(i, h, *carried):
        weight = carried[0] if carries_weight else w
        return i < 3, [i + 1, op.tanh(op.linear(h, weight)), *carried]

    return bb.emit_loop(const(True), [const(0), x, *[w] * carries_weight], step)[1]


def from_dataflow(bb, x):
    with bb.dataflow():
        w = bb.emit_output(const(W * 2) / 2)
    return recurrence(bb, x, w)


@pytest.mark.parametrize(
    ("body", "takes_weight"),
    [
        (lambda bb, x: recurrence(bb, x, const(W)), False),
        (lambda bb, x: recurrence(bb, x, const(W), True), False),
        (from_dataflow, False),
        (recurrence, True),
        (lambda bb, x, w: recurrence(bb, x, w, True), True),
    ],
)
def test_a_weight_in_a_loop_is_packed_once(body, takes_weight):
    mod = build([tensor("x", [N, SIDE]), *[tensor("w", W.shape)] * takes_weight], body)
    exe, arrays, expected = rx.compile(mod), [X, *[W] * takes_weight], X
    for _ in range(4):
        expected = np.tanh(expected @ W.T)
    assert_same(exe(*arrays), expected, 1e-4)
    runs = {entry.kernel: entry.runs for entry in exe.profile(*arrays)}
    assert [n for kernel, n in runs.items() if kernel.endswith("packed")] == [4]
    assert runs.get("pack") == (1 if takes_weight else None)


def test_what_may_fail_stays_in_its_loop():
    def body(bb, go, table, index):
        return bb.emit_loop(go, table, lambda x: (const(False), x + op.take(table, index, 0)))

    params = [tensor("go", [], "bool"), tensor("table", [4]), tensor("index", [], "int64")]
    assert_same(rx.compile(build(params, body))(np.array(False), W[0, :4], np.array(9)), W[0, :4])
