"""Patterns, visitors, mutators, custom legalisation and offloading."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import relax_mlir as rx
from relax_mlir import relax, tir, topi
from relax_mlir.relax.analysis import count_ops, post_order_visit, remove_all_unused
from relax_mlir.relax.dpl import (
    find_matches,
    is_call_tir,
    is_const,
    is_op,
    is_tuple,
    is_var,
    rewrite_call,
    wildcard,
)
from relax_mlir.relax.transform import FuseOpsByPattern, LegalizeOps, RunCodegen
from relax_mlir.script import ir as I
from relax_mlir.script import relax as R
from relax_mlir.testing import check_pass

rng = np.random.default_rng(0)
WEIGHT = rng.standard_normal((4, 20), np.float32)
Vector = R.Tensor(("n",), "float32")


def floats(*shape):
    return rng.standard_normal(shape, np.float32)


def run(function, *args):
    return rx.compile(rx.IRModule({"main": function}))(*args)


@I.ir_module
class Layers:
    @R.function
    def main(x: R.Tensor(("n", 4), "float32"), bias: R.Tensor((20,), "float32")):
        with R.dataflow():
            product = R.matmul(x, R.const(WEIGHT))
            shifted = R.add(bias, product)
            hidden = R.nn.relu(shifted)
            total = R.sum(R.concat([hidden, hidden * 2.0], axis=1), axis=[1])
            R.output(total)
        return total


def layers(x, bias):
    return 3 * np.maximum(x @ WEIGHT + bias, 0).sum(1)


def test_a_rewrite_sees_the_rewrites_before_it():
    @R.function
    def before(x: Vector):
        with R.dataflow():
            a = R.reshape(x, (1, -1))
            b = R.reshape(a, (-1, 1))
            c = R.reshape(b, (1, 1, -1))
            R.output(c)
        return c

    @R.function
    def expected(x: Vector):
        with R.dataflow():
            c = R.reshape(x, (1, 1, -1))
            R.output(c)
        return c

    source, shape = wildcard(), wildcard()
    twice = is_op("relax.reshape")(is_op("relax.reshape")(source, wildcard()), shape)
    text = str(before)
    after = rewrite_call(twice, lambda _, found: R.reshape(found[source], found[shape]), before)
    rx.assert_structural_equal(after, expected)
    assert str(before) == text and "c: R.Tensor" in after.script()


def test_constraints():
    def count(pattern):
        return len(find_matches(pattern, Layers["main"]))

    x, n = wildcard(), tir.Var("n")
    matmul = is_op("relax.matmul")(x, is_const())
    assert count(matmul) == count(matmul + wildcard()) == count(wildcard() + matmul) == 1
    assert count(is_op("relax.matmul")(is_const(), x)) == 0
    assert count(is_op("relax.matmul")(is_var("x"), ~is_var())) == 1
    assert count(x + x) == count(x * x) == 0
    assert count(is_op("relax.concat")(is_tuple([x, x * is_const()]))) == 1
    assert count(is_op("relax.concat")(is_tuple([x * is_const(), x], unordered=True))) == 1
    assert count((is_op("relax.add") | is_op("relax.multiply"))(wildcard(), wildcard())) == 2
    assert count(matmul.optional(lambda p: p + wildcard())) == 2
    assert (count(matmul.has_dtype("float32")), count(matmul.has_dtype("float16"))) == (1, 0)
    assert (count(matmul.has_shape([n, 20])), count(matmul.has_shape([n, n]))) == (1, 0)
    assert count(wildcard().has_struct_info(R.Tensor(ndim=1))) == 1
    assert count(is_op("relax.sum")(x).has_attr({"axis": [1], "keepdims": False})) == 1
    assert count(is_op("relax.sum").has_attr({"axis": [0]})(x)) == 0
    assert (
        count(is_op("relax.nn.relu")(x).where(lambda call: call.args[0].name_hint == "shifted"))
        == 1
    )
    assert len(find_matches(is_call_tir("relu", [x]), LegalizeOps()(Layers)["main"])) == 1
    with pytest.raises(rx.Error, match="no op named 'relax.nope'"):
        is_op("relax.nope")


def test_types_are_derived_again_through_calls():
    @I.ir_module
    class Module:
        @R.function(private=True)
        def inner(x: Vector):
            return R.exp(R.nn.relu(x))

        @R.function
        def main(x: Vector):
            return R.abs(Module.inner(x))

    x = wildcard()
    doubled = rewrite_call(is_op("relax.nn.relu")(x), lambda _, m: R.concat([m[x], m[x]]), Module)
    [n] = doubled["main"].struct_info.params[0].shape
    assert doubled["main"].ret_struct_info.shape == [2 * n]
    values = floats(3)
    assert_allclose(rx.compile(doubled)(values), np.exp(np.tile(values, 2)), rtol=1e-6)

    with pytest.raises(rx.Error, match="exp: .*int32"):
        rewrite_call(is_op("relax.nn.relu")(x), lambda _, m: m[x].astype("int32"), Module)
    with pytest.raises(rx.Error, match="cannot be replaced"):
        rewrite_call(is_op("relax.nn.relu")(x), lambda _, m: [m[x]], Module)
    with pytest.raises(ZeroDivisionError):
        rewrite_call(is_op("relax.nn.relu")(x), lambda *_: 1 / 0, Module)


def test_a_match_never_spans_an_effect():
    @R.function(pure=False)
    def main(x: Vector, state: R.Buffer(("n",)), flag: R.Tensor((), "bool")):
        a = R.negative(x)
        R.print(x)
        apart = R.negative(a)
        together = R.negative(R.negative(x))
        outside = R.negative(x)
        if flag:
            inside = R.negative(outside)
        else:
            inside = x
        return apart, together, inside, R.to_tensor(state)

    x = wildcard()
    twice = is_op("relax.negative")(is_op("relax.negative")(x))
    assert count_ops(rewrite_call(twice, lambda _, m: m[x], main))["relax.negative"] == 4
    assert not find_matches(is_op("relax.to_tensor")(x) | is_op("relax.print")(x), main)


def test_a_visitor():
    @relax.expr_functor.visitor
    class Collect(relax.PyExprVisitor):
        def __init__(self):
            self.calls, self.weights, self.names = [], [], []

        def visit_call_(self, call):
            super().visit_call_(call)
            self.calls.append(call.op.name)
            if call.op == rx.ir.Op.get("relax.nn.relu"):
                assert self.lookup_binding(call.args[0]).op.name == "relax.add"
                assert is_op("relax.nn.relu")(wildcard() + wildcard()).match(call)

        def visit_constant_(self, constant):
            self.weights.append(constant.data.shape)

        def visit_var_def_(self, var):
            self.names.append(var.name_hint)

    found = Collect()
    found.visit_expr(Layers["main"])
    names = ["matmul", "add", "nn.relu", "multiply", "concat", "sum"]
    assert found.calls == [f"relax.{name}" for name in names]
    assert found.weights == [(4, 20), ()]
    assert found.names[:5] == ["x", "bias", "product", "shifted", "hidden"]
    seen = []
    post_order_visit(Layers["main"], seen.append)
    assert [x.op.name for x in seen if isinstance(x, relax.Call)] == found.calls


def test_a_mutator():
    @relax.expr_functor.mutator
    class FuseBias(relax.PyExprMutator):
        def visit_call_(self, call):
            call = self.visit_expr_post_order(call)
            if call.op.name != "relax.add":
                return call
            x, w = self.lookup_binding(call.args[1]).args
            return self.builder_.call_te(topi.nn.matmul, x, w, call.args[0])

        def visit_constant_(self, constant):
            return relax.const(4.0) if constant.data.shape == () else constant

    mutator = FuseBias(Layers)
    function = remove_all_unused(mutator.visit_expr(Layers["main"]))
    rx.assert_structural_equal(mutator.builder_.get(), Layers)
    mutator.builder_.update_func(Layers.get_global_var("main"), function)
    mod, x, bias = mutator.builder_.get(), floats(3, 4), floats(20)
    assert not count_ops(mod["main"]).keys() & {"relax.matmul", "relax.add"}
    assert_allclose(rx.compile(mod)(x, bias), layers(x, bias) * 5 / 3, rtol=1e-5)


class Rebuild(relax.PyExprMutator):
    def visit_call_(self, call):
        return relax.Call(call.op, call.args, call.attrs, call.sinfo_args)


@relax.transform.function_pass
def rebuild_every_call(function, mod, context):
    return Rebuild(mod).visit_expr(function)


def test_rewrites_keep_the_promises_of_passes():
    x, y = wildcard(), wildcard()
    swap = relax.transform.module_pass(
        lambda mod, _: rewrite_call(x + y, lambda _, m: m[y] + m[x], mod)
    )
    unary = (is_op("relax.tanh") | is_op("relax.nn.relu") | is_op("relax.negative"))(wildcard())
    outline = FuseOpsByPattern([("pair", unary.optional(lambda p: p * wildcard())), ("sum", x + y)])
    for transform in (rebuild_every_call, swap, outline):
        check_pass(transform, count=8)


def test_a_custom_legalisation():
    def relu(builder, call):
        return builder.call_te(topi.nn.leaky_relu, call.args[0], 0.5, primfunc_name_hint="leaky")

    mod = LegalizeOps({"relax.nn.relu": relu, "relax.add": lambda _, call: call})(Layers)
    x, bias = floats(3, 4), floats(20)
    shifted = x @ WEIGHT + bias
    assert {"leaky", "add"} <= mod.functions.keys() and "relax.add" not in count_ops(mod)
    expected = 3 * np.where(shifted > 0, shifted, shifted / 2).sum(1)
    assert_allclose(rx.compile(mod)(x, bias), expected, rtol=1e-5, atol=1e-5)


DENSE = is_op("relax.nn.relu")(is_op("relax.matmul")(wildcard(), wildcard()) + wildcard())


def dense_in_c(subgraph):
    x, w, bias = subgraph.operands
    return f"""{subgraph.prototype} {{
      for (int64_t i = 0; i < size0; ++i)
        for (int j = 0; j < 20; ++j) {{
          float sum = {bias}[j];
          for (int k = 0; k < 4; ++k) sum += {x}[4 * i + k] * {w}[20 * k + j];
          out0[20 * i + j] = sum > 0 ? sum * {subgraph.options["scale"]} : 0;
        }}
      return 0;
    }}"""


@pytest.mark.parametrize("bind_constants", [True, False])
def test_offloading(bind_constants):
    fused = FuseOpsByPattern([("mine.dense", DENSE)], bind_constants)(Layers)
    composite = fused["fused_relax_matmul_relax_add_relax_nn_relu"]
    assert composite.attrs == {"Composite": "mine.dense", "Primitive": 1}
    assert len(composite.param_names) == 3 - bind_constants
    x, bias = floats(3, 4), floats(20)
    assert_allclose(rx.compile(fused)(x, bias), layers(x, bias), rtol=1e-5)

    marked = relax.transform.MergeCompositeFunctions()(fused)
    with pytest.raises(rx.Error, match="no code generator for 'mine'"):
        RunCodegen()(marked)
    # The scale shows that the C code is what runs.
    mod = RunCodegen({"mine": {"scale": 10}}, generators={"mine": dense_in_c})(marked)
    assert "relax.matmul" not in count_ops(mod)
    assert_allclose(rx.compile(mod)(x, bias), 10 * layers(x, bias), rtol=1e-5)


def test_what_is_not_outlined():
    shared = is_op("relax.multiply")(is_op("relax.nn.relu")(wildcard()), wildcard())
    patterns = [
        ("used.outside", shared),
        (
            "declined",
            DENSE,
            {"root": DENSE},
            lambda context: context.annotated_expr["root"].struct_info.ndim == 3,
        ),
    ]
    rx.assert_structural_equal(FuseOpsByPattern(patterns)(Layers), Layers)


def test_the_example(capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples/offload.py"))
    rx.runtime.foreign.remove_global_func("relax.ext.c")
    assert "2 kernels ran as C" in capsys.readouterr().out
