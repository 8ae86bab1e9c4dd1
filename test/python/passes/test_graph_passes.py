"""Programs that passes on graphs tend to get wrong."""

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_close, both_ways, build, count, normal, symbols, tensor
from relax_mlir import IRModule, relax
from relax_mlir.relax import op, transform

n, m, k = symbols("n m k")


@pytest.mark.parametrize(
    "view",
    [
        lambda bb, a: bb.emit(op.reshape(a, [2 * n, 2])),
        lambda bb, a: bb.match_cast(a, relax.TensorStructInfo([k, 4])),
        lambda bb, a: bb.emit(bb.emit(relax.Tuple([a, a]))[1]),
    ],
)
def test_a_view_keeps_its_source_alive(view):
    def body(bb, x):
        v = view(bb, bb.emit(x + x))
        b = bb.emit(x * 3.0)
        return op.reshape(v, [n, 4]) + b

    steps = "relax-legalize-ops,relax-lower-call-tir,relax-static-plan-block-memory"
    planned = rx.run_pipeline(build([tensor("x", [n, 4])], body), steps)
    for run in both_ways(planned):
        assert_close(run(normal(3, 4)), 5 * normal(3, 4))


def test_both_branches_reshape_a_value_twice():
    def body(bb, x, flag):
        def branch(scale):
            return lambda: op.reshape(op.reshape(x, [2, 2 * n]) * scale, [4 * n])

        return bb.emit_if(flag, branch(2.0), branch(3.0))

    for run in both_ways(build([tensor("x", [n, 4]), tensor("flag", [], "bool")], body)):
        for flag, scale in [(True, 2), (False, 3)]:
            assert_close(run(normal(3, 4), np.array(flag)), scale * normal(12))


def test_an_item_of_a_nested_tuple_feeds_a_fused_chain():
    def body(bb, x, y):
        nested = bb.emit(relax.Tuple([x, relax.Tuple([op.exp(y), x])]))
        return op.nn.relu(nested[1][0] + nested[0]) * nested[1][1]

    mod, x, y = build([tensor("x", [n]), tensor("y", [n])], body), normal(7), normal(7, seed=1)
    assert count(rx.run_pipeline(mod, "relax-legalize,relax-fuse"), "relax.call_tir") == 1
    assert_close(rx.compile(mod)(x, y), np.maximum(np.exp(y) + x, 0) * x)


def test_constants_survive_printing_bit_for_bit():
    payload = np.array([0x7FC01234, 0xFFC00001], np.uint32).view(np.float32)
    arrays = [*map(np.float32, ["inf", "nan", "-0.0"]), payload, normal(1000, 1000)]
    mod = build([], lambda bb: [relax.const(array) for array in arrays])
    parsed = IRModule.parse(str(mod), params=mod.params)
    rx.assert_structural_equal(parsed, mod)
    assert [got.tobytes() for got in rx.compile(parsed)()] == [a.tobytes() for a in arrays]


def test_unrelated_sizes_broadcast_at_run_time():
    for run in both_ways(build([tensor("x", [n]), tensor("y", [m])], lambda bb, x, y: x + y)):
        for left, right in [(3, 3), (1, 40), (40, 1), (0, 1), (1, 0), (0, 0), (1, 1)]:
            assert_close(
                run(normal(left), normal(right, seed=1)), normal(left) + normal(right, seed=1)
            )
        for left, right in [(2, 3), (0, 2), (5, 0)]:
            with pytest.raises(rx.Error, match=f"cannot broadcast {left} .* with {right}"):
                run(normal(left), normal(right))


def test_memory_may_be_planned_before_dataflow_regions_are_gone():
    def body(bb, x):
        with bb.dataflow():
            return bb.emit_output(op.exp(x + x) * x)

    mod = build([tensor("x", [n])], body)
    for before in ("relax-refine-types", "relax-legalize-ops"):
        planned = rx.run_pipeline(mod, f"{before},relax-static-plan-block-memory")
        assert count(planned, "relax.dataflow") == 1
        assert_close(rx.compile(planned)(normal(5)), np.exp(2 * normal(5)) * normal(5))


def test_no_pass_loses_the_result_type_of_a_matmul():
    params = [tensor("a", [1, 512], "float16"), tensor("b", [512, 1], "float16")]
    mod, sixteens = (
        build(params, lambda bb, a, b: op.matmul(a, b, "float32")),
        np.full(512, 16, "f2"),
    )
    for step in [
        transform.RefineTypes,
        transform.FoldShapeArithmetic,
        transform.EliminateCommonSubexpr,
        transform.LegalizeOps,
        transform.FuseOps,
        transform.LowerCallTIR,
        transform.StaticPlanBlockMemory,
    ]:
        mod = step()(mod)
        result = rx.compile(mod)(sixteens[None], sixteens[:, None])
        assert (result.dtype, result.item()) == (np.float32, 131072)


def test_dead_code_elimination_follows_calls_through_cycles():
    bb, info = relax.BlockBuilder(), relax.TensorStructInfo([], "float32")
    signature = relax.FuncStructInfo([info], info)
    functions = {name: bb.declare_function(name, signature) for name in ("halve", "ping", "pong")}
    for name, callee in [("halve", "halve"), ("ping", "pong"), ("pong", "ping")]:
        x, call = tensor("x", []), functions[callee]
        with bb.function(name, [x], private=True):
            bb.emit_func_output(
                bb.emit_if(x > 1.0, lambda x=x, call=call: call(x / 2.0), lambda x=x: x)
            )
    with bb.function("main", [x]):
        bb.emit_func_output(functions["halve"](x))
    mod = transform.DeadCodeElimination()(bb.get())
    assert set(mod.functions) == {"main", "halve"}
    assert rx.compile(mod)(np.float32(12)) == 0.75


def test_a_cast_that_checks_is_never_dead():
    def body(bb, x):
        bb.match_cast(x, relax.TensorStructInfo([4]))
        return x + x

    mod = rx.run_pipeline(
        build([tensor("x", [n])], body), "canonicalize,relax-dead-code-elimination"
    )
    with pytest.raises(rx.Error, match="is 3, but must be 4"):
        rx.compile(mod)(normal(3))


def test_a_shape_known_only_at_run_time_reaches_kernels():
    def body(bb, x, shape):
        with bb.dataflow():
            y = bb.emit_output(op.reshape(x, op.tensor_to_shape(shape)) * 2.0)
        return op.sum(y, axis=1)

    for run in both_ways(build([tensor("x", [n]), tensor("shape", [2], "int64")], body)):
        for shape in ([2, 3], [-1, 3]):
            assert_close(run(normal(6), np.array(shape)), 2 * normal(2, 3).sum(1))
        with pytest.raises(rx.Error, match="reshape"):
            run(normal(6), np.array([2, 4]))


def test_an_unknown_rank_is_refused_with_advice():
    with pytest.raises(rx.Error, match="'relax.add' cannot be compiled .* match_cast"):
        rx.compile(build([tensor("x", None)], lambda bb, x: x + x))
