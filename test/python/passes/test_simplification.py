"""Folding, canonical bindings, hints, and small programs that passes tend to break."""

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, both_ways, build, count, normal, tensor
from relax_mlir import relax, te, testing, tir
from relax_mlir.relax import op, transform
from relax_mlir.testing.fuzzing import EXITS

n = tir.Var("n")
x, X = tensor("x", [n, 4]), normal(3, 4)


def test_m1_both_branches_reshape_twice():
    def body(bb, x, flag):
        def branch(scale):
            return lambda: op.reshape(bb.emit(op.reshape(x * scale, [n * 4])), [4, n])

        return relax.If(flag, branch(2), branch(3))

    for exe in both_ways(build([x, tensor("flag", [], "bool")], body)):
        for flag, scale in ((True, 2), (False, 3)):
            assert_same(exe(X, np.array(flag)), (X * scale).reshape(4, 3))


def test_m2_an_item_of_a_nested_tuple_feeds_a_fused_chain():
    nested = relax.TupleStructInfo([relax.TupleStructInfo([x.struct_info] * 2), x.struct_info])
    mod = build([relax.Var("t", nested)], lambda bb, t: op.exp(t[0][1] + t[1]) * t[0][0])
    assert count(rx.run_pipeline(mod, "relax-legalize,relax-fuse"), "relax.call_tir") == 1
    assert_same(rx.compile(mod)(((X, -X), X * 2)), np.exp(X) * X)


def test_m4_unrelated_sizes_broadcast_at_run_time():
    mod = build([tensor("a", [n]), tensor("b", [tir.Var("m")])], lambda bb, a, b: a + b)
    for exe in both_ways(mod):
        for left, right in ((3, 3), (1, 4), (4, 1), (0, 1), (1, 0), (0, 0)):
            assert_same(exe(normal(left), normal(right)), normal(left) + normal(right))
        with pytest.raises(rx.Error, match="2.* 3"):
            exe(normal(2), normal(3))


def test_m5_memory_planning_with_dataflow_regions():
    def body(bb, x):
        with bb.dataflow():
            return bb.emit_output(op.tanh(op.exp(x) + x) * x)

    for before in ("", "relax-legalize-ops", "relax-legalize-ops,relax-lower-call-tir"):
        mod = transform.StaticPlanBlockMemory()(rx.run_pipeline(build([x], body), before))
        assert relax.analysis.well_formed(mod)
        assert_same(rx.compile(mod)(X), np.tanh(np.exp(X) + X) * X)


@pytest.mark.parametrize(
    "name", [info.name for info in rx.transform.registered_passes() if info.name not in EXITS]
)
def test_m6_no_pass_loses_the_dtype_of_a_product(name):
    params = [tensor("a", [1, 512], "float16"), tensor("b", [512, 1], "float16")]
    mod = build(params, lambda bb, a, b: op.matmul(a, b, "float32"), vdevices=["cpu"])
    options = "{device=cpu:1}" * (name == "relax-update-vdevice")
    mod = rx.run_pipeline(
        mod, "relax-legalize,relax-bufferize," * ("lowerable" in name) + name + options
    )
    sixteens = np.full((1, 512), 16, np.float16)
    assert rx.compile(mod, allow_external_code=True)(sixteens, sixteens.T).tolist() == [[131072]]


def test_m7_dce_keeps_used_recursion_and_drops_an_unused_pair():
    bb, i = relax.BlockBuilder(), tensor("i", [], "int32")
    signature = relax.FuncStructInfo([i.struct_info], i.struct_info, True)
    names = {name: bb.declare_function(name, signature) for name in ("count", "ping", "pong")}
    for name, callee in (("count", "count"), ("ping", "pong"), ("pong", "ping")):
        with bb.function(name, [i], private=True):
            bb.emit_func_output(relax.If(i > 0, names[callee](i - 1) + 2, i))
    with bb.function("main", [i]):
        bb.emit_func_output(names["count"](i))
    mod = transform.DeadCodeElimination()(bb.get())
    assert sorted(mod.functions) == ["count", "main"]
    assert rx.compile(mod)(np.array(3, np.int32)) == 6


def test_small_constants_fold_without_python():
    a = np.array([[1, -2], [3, 4]], np.float32)

    def body(bb, x):
        doubled = bb.emit_te(
            lambda t: te.compute(t.shape, lambda i, j: t[j, i] * 2), relax.const(a)
        )
        folded = op.nn.softmax(op.reshape(doubled @ relax.const(a), [4]) * 0.1)
        return x + folded, op.divide(relax.const([7, -7], "int8"), 2).astype("uint8")

    mod = rx.run_pipeline(build([x], body), "relax-fold-constant,symbol-dce")
    assert set(relax.analysis.count_ops(mod["main"])) == {
        f"relax.{name}" for name in ("func", "constant", "add", "tuple", "return")
    }
    powers = np.exp((a.T * 2 @ a).ravel() * np.float32(0.1))
    assert_same(rx.compile(mod)(X), [X + powers / powers.sum(), np.array([3, 253], np.uint8)])


def test_weights_fold_too():
    weight = normal(32, 4)
    mod = build([x], lambda bb, x: x @ op.permute_dims(op.exp(relax.const(weight, name="w"))))
    folded = transform.FoldConstant()(mod)
    [stored] = folded.params.values()
    assert_same(stored, np.exp(weight).T)
    assert (count(folded, "relax.exp"), list(mod.params)) == (0, ["w"])
    assert_same(rx.compile(folded)(X), X @ np.exp(weight).T)


def test_folding_leaves_effects_failures_and_large_results():
    def body(bb, x, flag):
        bb.emit(op.print(relax.const(1.0) + 1))
        failing = op.take(relax.const(normal(4)), relax.const([9]), 0)
        return op.ones([4096, 4096]), relax.If(flag, failing, relax.const(normal(1)))

    folded = transform.FoldConstant()(build([x, tensor("flag", [], "bool")], body))
    kept = [count(folded, f"relax.{name}") for name in ("print", "take", "broadcast_to", "add")]
    assert kept == [1, 1, 1, 0]


def test_canonical_bindings():
    def tangled(bb, x):
        with bb.dataflow():
            first = bb.emit_output(bb.match_cast(op.exp(x), x.struct_info))
            pair = bb.emit_output(relax.Tuple([first, x]))
        with bb.dataflow():
            bb.emit_output(pair)
        with bb.dataflow():
            return bb.emit_output(pair[0] + pair[1])

    def plain(bb, x):
        with bb.dataflow():
            first = bb.emit(op.exp(x))
            bb.emit(relax.Tuple([first, x]))
            return bb.emit_output(first + x)

    rx.assert_structural_equal(
        transform.CanonicalizeBindings()(build([x], tangled)), build([x], plain)
    )


def test_stripping_hints_changes_no_result():
    mods = (testing.random_module(seed) for seed in range(200))
    hinted = [mod for mod in mods if "meta_schedule" in str(mod) or "at_load" in str(mod)][:6]
    assert len(hinted) == 6
    for mod in hinted:
        text = str(transform.StripHints()(mod))
        assert "meta_schedule" not in text
        assert text.count("user.") == str(mod).count("user.")
    testing.check_pass(transform.StripHints(), hinted)


def test_equal_work_on_constants_may_be_merged_before_it_is_placed():
    def body(bb, x):
        return [op.hint_on_device(x, d) + op.exp(relax.const(X[0])) for d in ("cpu:0", "cpu:1")]

    merged = rx.run_pipeline(build([x], body), "cse")
    assert count(merged, "relax.exp") == 1
    placed = transform.RealizeVDevice()(merged)
    assert (count(placed, "relax.exp"), count(placed, "relax.to_vdevice")) == (2, 1)
    assert_same(rx.compile(merged)(X), [X + np.exp(X[0])] * 2)
