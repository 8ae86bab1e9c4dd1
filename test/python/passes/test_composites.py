"""Operators that are made of others: whole for who names them, and in parts for who names those."""

import inspect
from pathlib import Path

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, build, count, normal, symbols, tensor
from relax_mlir import relax, te
from relax_mlir.ir import Op
from relax_mlir.relax import op
from relax_mlir.relax.composites import COMPOSITES
from relax_mlir.relax.dpl import find_matches, is_op, is_tuple_get_item, rewrite_call, wildcard
from relax_mlir.relax.expr_functor import PyExprMutator
from relax_mlir.relax.transform import FuseOpsByPattern, LegalizeOps
from relax_mlir.script import from_source
from relax_mlir.testing import interpret

X, W = normal(3, 8), normal(8, seed=1)
[N] = symbols("n")


def rms(x, w, epsilon=1e-5):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * w


def normed(in_dataflow=False):
    def body(bb, x, w):
        if not in_dataflow:
            return op.nn.relu(op.nn.rms_norm(op.exp(x), w))
        with bb.dataflow():
            y = bb.emit_output(op.nn.relu(op.nn.rms_norm(op.exp(x), w)))
        return y

    return build([tensor("x", [N, 8]), tensor("w", [8])], body)


def calls_in(function):
    found = []
    relax.analysis.post_order_visit(
        function, lambda expr: found.append(expr) if isinstance(expr, relax.Call) else None
    )
    return found


def names_in(mod):
    return [call.op.name for call in calls_in(mod["main"])]


def mutated(mod, change):
    class Mutator(PyExprMutator):
        def visit_call_(self, call):
            return change(self, self.visit_expr_post_order(call))

    return mod.with_function("main", Mutator(mod).visit_expr(mod["main"]))


def image(name="x"):
    return tensor(name, [N, 4, 6, 6])


HEADS = [tensor(name, [1, N, 2, 4]) for name in "qkv"]
#: By TVM's name: the parameters, and the call.
OPERATORS = {
    "relax.clip": ([image()], lambda x: op.clip(x, 0, 0.1)),
    "relax.topk": ([image()], lambda x: op.topk(x, 2)),
    "relax.variance": ([image()], lambda x: op.variance(x, [2, 3], True)),
    "relax.einsum": ([image(), image("y")], lambda x, y: op.einsum([x, y], "nchw,ncwk->nhk")),
    "relax.nn.pad": ([image()], lambda x: op.nn.pad(x, [0, N, 0, 0, 1, 1, 2, 0], pad_value=0.5)),
    "relax.nn.avg_pool2d": ([image()], lambda x: op.nn.avg_pool2d(x, 3, 2, 1)),
    "relax.nn.adaptive_avg_pool2d": ([image()], lambda x: op.nn.adaptive_avg_pool2d(x, 1)),
    "relax.nn.leakyrelu": ([image()], op.nn.leakyrelu),
    "relax.image.resize2d": ([image()], lambda x: op.image.resize2d(x, [9, 12])),
    "relax.nn.group_norm": (
        [image(), tensor("beta", [4])],
        lambda x, beta: op.nn.group_norm(x, None, beta, 2, 1, [2, 3]),
    ),
    "relax.nn.conv2d_transpose": (
        [image(), tensor("w", [4, 2, 3, 3])],
        lambda x, w: op.nn.conv2d_transpose(x, w, 2),
    ),
    "relax.dequantize": (
        [tensor("x", [N, 4], "int8"), tensor("s", [4])],
        lambda x, s: op.dequantize(x, s, relax.const(3, "int8")),
    ),
    "relax.nn.attention": (HEADS, lambda *xs: op.nn.attention(*xs, causal_mask="BottomRight")),
    "relax.nn.attention_bias": ([*HEADS, tensor("b", [N, N])], op.nn.attention),
    "relax.nn.rotary_embedding": (
        [tensor("x", [N, 8]), tensor("c", [N, 4]), tensor("s", [N, 4])],
        op.nn.rotary_embedding,
    ),
}


def module_of(name):
    params, call = OPERATORS[name]
    return build(params, lambda bb, *xs: call(*xs))


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_is_seen_under_tvms_name(name):
    mod = module_of(name)
    assert names_in(mod)[-1] == name
    assert len(find_matches(is_op(name)(varg_default_wildcard=True), mod["main"])) == 1
    nodes = [line for line in rx.visualize.to_dot(mod).splitlines() if "label=" in line]
    assert any(name.removeprefix("relax.") in node for node in nodes)
    assert len(nodes) <= len(OPERATORS[name][0]) + 4


@pytest.mark.parametrize("name", OPERATORS)
def test_script_prints_the_call(name):
    mod = module_of(name)
    text = mod.script()
    assert "R.composite" not in text
    assert f"R.{name.removeprefix('relax.').removesuffix('_bias')}(" in text
    rx.assert_structural_equal(from_source(text), mod)


@pytest.mark.parametrize("name", OPERATORS)
def test_a_call_that_is_made_again_gives_the_same(name):
    def remake(_, call):
        return relax.Call(call.op, call.args, call.attrs) if call.op.name == name else call

    mod = module_of(name)
    again = relax.transform.DeadCodeElimination()(mutated(mod, remake))
    assert names_in(again).count(name) == 1
    rng = np.random.default_rng(0)
    arrays = [
        rng.uniform(-3, 3, [2 if size is N else size for size in info.sizes()]).astype(info.dtype)
        for info in mod["main"].struct_info.params
    ]
    assert_same(interpret(again, *arrays), interpret(mod, *arrays), 0)


def test_every_name_is_that_of_a_public_function():
    for name, whole in COMPOSITES.items():
        found = op
        for part in whole.path.split("."):
            found = getattr(found, part)
        assert found.__name__ == whole.function.__name__.lstrip("_"), name
        assert [*inspect.signature(found).parameters] == [*whole.signature.parameters], name


def test_script_prints_a_body_that_no_call_makes():
    mod = rx.IRModule.parse(normed(True).text().replace("relax.rsqrt", "relax.sqrt"))
    assert 'with R.composite("relax.nn.rms_norm", ' in mod.script()
    rx.assert_structural_equal(from_source(mod.script()), mod)


def test_a_call_has_its_options_as_attributes_and_its_numbers_as_arguments():
    pad = calls_in(module_of("relax.nn.pad")["main"])[-1]
    assert pad.attrs.pad_mode == "constant" and pad.attrs.pad_width[2:] == [0, 0, 1, 1, 2, 0]
    assert pad.attrs.pad_width[1].name == "n"
    clip = calls_in(module_of("relax.clip")["main"])[-1]
    assert [x.value.value for x in clip.args[1:]] == [0, 0.1]
    for count_ in (1, 3):
        assert find_matches(
            is_op("relax.clip")(*[wildcard() for _ in range(count_)]),
            module_of("relax.clip")["main"],
        )


def test_a_result_whose_size_the_data_decide_is_not_wrapped():
    assert count(build([image()], lambda bb, x: op.nonzero(x)), "relax.composite") == 0


@pytest.mark.parametrize("in_dataflow", [False, True])
class TestRewriting:
    def test_the_whole(self, in_dataflow):
        x, w = wildcard(), wildcard()
        pattern = is_op("relax.nn.relu")(is_op("relax.nn.rms_norm")(x, w))
        mod = rewrite_call(pattern, lambda _, m: m[x] * m[w], normed(in_dataflow))
        assert names_in(mod) == ["relax.exp", "relax.multiply"]

    def test_a_part_dissolves_it(self, in_dataflow):
        x = wildcard()
        mod = rewrite_call(is_op("relax.rsqrt")(x), lambda _, m: m[x], normed(in_dataflow))
        assert count(mod, "relax.composite") == 0
        e = np.exp(X)
        expected = np.maximum(e * ((e * e).mean(-1, keepdims=True) + np.float32(1e-5)) * W, 0)
        assert_same(rx.compile(mod)(X, W), expected)

    def test_a_pattern_that_reaches_into_it(self, in_dataflow):
        scaled, w = wildcard(), wildcard().has_shape([8])
        pattern = is_op("relax.nn.relu")(scaled * w)
        mod = rewrite_call(pattern, lambda _, m: m[scaled] - m[w], normed(in_dataflow))
        assert_same(rx.compile(mod)(X, W), rms(np.exp(X), 1) - W)

    def test_a_pattern_that_reaches_out_of_it(self, in_dataflow):
        x = wildcard()
        power = is_op("relax.exp")(x)
        mod = rewrite_call(power * power, lambda _, m: op.exp(m[x] * 2), normed(in_dataflow))
        assert count(mod, "relax.exp") == 2
        assert_same(rx.compile(mod)(X, W), np.maximum(rms(np.exp(X), W), 0))

    def test_a_declined_match_leaves_it(self, in_dataflow):
        mod = normed(in_dataflow)
        rx.assert_structural_equal(rewrite_call(wildcard(), lambda expr, _: expr, mod), mod)

    def test_a_mutator_changes_an_option(self, in_dataflow):
        def change(_, call):
            if call.op != Op.get("relax.nn.rms_norm"):
                return call
            return relax.Call(call.op, call.args, {**call.attrs, "epsilon": 4.0})

        mod = mutated(normed(in_dataflow), change)
        assert "relax.nn.rms_norm" in names_in(mod)
        assert_same(rx.compile(mod)(X, W), np.maximum(rms(np.exp(X), W, 4), 0))

    def test_a_mutator_that_makes_every_call_again_reaches_the_parts(self, in_dataflow):
        def change(_, call):
            name = call.op.name.replace("rsqrt", "sqrt")
            return relax.Call(Op.get(name), call.args, call.attrs)

        names = names_in(mutated(normed(in_dataflow), change))
        assert "relax.sqrt" in names and "relax.nn.rms_norm" not in names

    @pytest.mark.parametrize("producer", ["relax.nn.rms_norm", "relax.multiply"])
    def test_a_mutator_looks_up_the_whole_or_its_last_part(self, in_dataflow, producer):
        def change(mutator, call):
            if call.op.name != "relax.nn.relu":
                return call
            before = mutator.lookup_binding(call.args[0])
            return -before.args[0] if before.op.name == producer else call

        expected = np.exp(X) if "norm" in producer else rms(np.exp(X), 1)
        assert_same(rx.compile(mutated(normed(in_dataflow), change))(X, W), -expected)


def test_an_item_of_a_composite_with_several_results():
    x = wildcard()
    mod = build([tensor("x", [3, 8])], lambda bb, x: -op.topk(x, 1)[0])
    pattern = is_op("relax.negative")(is_tuple_get_item(is_op("relax.topk")(x), 0))
    mod = rewrite_call(pattern, lambda _, m: -op.max(m[x], -1, True), mod)
    assert names_in(mod) == ["relax.max", "relax.negative"]


@pytest.mark.parametrize("name", ["relax.nn.rms_norm", "relax.rsqrt"])
def test_a_legalisation_map_names_the_whole_or_a_part(name):
    def ones(bb, call):
        return bb.call_te(lambda x: te.compute(x.shape, lambda *at: x(*at) * 0 + 1), call.args[0])

    expected = np.ones_like(X) if "norm" in name else np.maximum(np.exp(X) * W, 0)
    assert_same(rx.compile(LegalizeOps({name: ones})(normed()))(X, W), expected)


@pytest.mark.parametrize(
    ("inner", "outlined"),
    [
        (is_op("relax.nn.rms_norm")(wildcard(), wildcard()), "relax.nn.rms_norm"),
        (wildcard() * wildcard(), "relax.multiply"),
    ],
)
def test_offloading_takes_the_whole_or_parts(inner, outlined):
    mod = FuseOpsByPattern([("mine.norm", is_op("relax.nn.relu")(inner))])(normed(True))
    [function] = [f for f in mod.functions.values() if "Composite" in f.attrs]
    assert [call.op.name for call in calls_in(function)][-2:] == [outlined, "relax.nn.relu"]
    assert_same(rx.compile(mod)(X, W), np.maximum(rms(np.exp(X), W), 0))


def test_offloading_leaves_a_part_that_something_else_uses():
    def body(bb, x):
        clipped = bb.emit(op.clip(x, 0, 1))
        return [op.exp(clipped), clipped]

    mod = build([tensor("x", [8])], body)
    pattern = is_op("relax.exp")(is_op("relax.minimum")(wildcard(), wildcard()))
    rx.assert_structural_equal(FuseOpsByPattern([("mine.exp", pattern)])(mod), mod)


def test_a_raw_pass_that_edits_a_body_takes_the_name_away():
    @rx.transform.module_pass
    def square_twice(mod, context):
        [function] = mod.operation.regions[0].blocks[0].operations
        first = next(x for x in function.regions[0].blocks[0] if x.regions)
        *_, last, _ = first.regions[0].blocks[0].operations
        last.operands[1] = last.operands[0]

    mod = build(
        [tensor("x", [3, 8]), tensor("w", [8])],
        lambda bb, x, w: op.clip(op.nn.rms_norm(x, w), 0, 1),
    )
    edited = square_twice(mod)
    assert "relax.nn.rms_norm" not in names_in(edited) and "relax.clip" in names_in(edited)
    assert_same(rx.compile(edited)(X, W), np.clip(rms(X, 1) ** 2, 0, 1))


def test_equal_composites_are_merged_and_constant_ones_folded():
    def body(bb, x):
        return op.clip(x, 0, 1) + op.clip(x, 0, 1) + op.clip(relax.const(W), 0, 1)

    mod = relax.transform.EliminateCommonSubexpr()(build([tensor("x", [8])], body))
    assert count(mod, "relax.composite") == 2
    mod = relax.transform.FoldConstant()(mod)
    assert count(mod, "relax.composite") == count(mod, "relax.minimum") == 1
    assert_same(rx.compile(mod)(X[0]), 2 * X[0].clip(0, 1) + W.clip(0, 1))


def test_bad_calls_of_a_composite():
    x = tensor("x", [3, 8])
    with pytest.raises(rx.Error, match="rms_norm: missing a required argument: 'weight'"):
        relax.Call(Op.get("relax.nn.rms_norm"), [x])
    with pytest.raises(rx.Error, match="has no option named 'eps'"):
        relax.Call(Op.get("relax.nn.rms_norm"), [x, x], {"eps": 1})
    with pytest.raises(rx.Error, match="is given 1 operands too many"):
        relax.Call(Op.get("relax.clip"), [x] * 4)


def test_stored_composites_keep_their_names_and_their_meaning():
    stored = rx.IRModule.parse((Path(__file__).parents[1] / "stored/composites.mlir").read_text())
    x = normal(1, 3, 2, 4)
    age = np.arange(3)[:, None] - np.arange(3)
    weights = np.exp(np.einsum("bihd,bjhd->bhij", x, x) / 2) * ((age >= 0) & (age < 2))
    attended = np.einsum("bhij,bjhd->bihd", weights / weights.sum(-1, keepdims=True), x)
    expected = np.concatenate([attended.clip(-0.5, 0.5), np.ones_like(x)], 1)
    remade = mutated(
        stored,
        lambda _, call: (
            relax.Call(call.op, call.args, call.attrs) if call.op.name in COMPOSITES else call
        ),
    )
    assert {"relax.nn.attention", "relax.clip", "relax.nn.pad"} <= set(names_in(remade))
    assert_same([rx.compile(stored)(x), rx.compile(remade)(x)], [expected] * 2)
