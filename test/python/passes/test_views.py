"""Reading functions and kernels as trees, and making others of what is read."""

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_close, build, count, normal, tensor
from relax_mlir import relax, tir
from relax_mlir.relax import analysis, dpl, op, transform
from relax_mlir.script import ir as I
from relax_mlir.script import relax as R
from relax_mlir.script import tir as T

X, W = normal(2, 4), normal(4, 4, seed=1)


@I.ir_module
class Module:
    @T.prim_func
    def shift(a: T.Buffer((2, 4)), b: T.Buffer((2, 4))):
        for i, j in T.grid(2, 4):
            with T.block("B"):
                vi, vj = T.axis.remap("SS", [i, j])
                b[vi, vj] = a[vi, vj] + T.float32(3)

    @R.function
    def main(x: R.Tensor((2, 4)), q: R.Tensor((4, 4)), k: R.Tensor((4, 4))):
        with R.dataflow():
            a = R.matmul(x, q)
            b = R.matmul(x, k)
            c = R.subtract(a, b)
            R.output(c)
        d = R.call_tir(Module.shift, (c,), R.Tensor((2, 4)))
        return d


def test_a_function_is_made_again_of_its_blocks():
    main = Module["main"]
    first, second = main.body.blocks
    assert isinstance(first, relax.DataflowBlock)
    assert [x.value.op.name for x in first.bindings[:3]] == [
        *["relax.matmul"] * 2,
        "relax.subtract",
    ]
    assert second.bindings[0].value.args[0].struct_info == Module["shift"].struct_info
    assert [x.name_hint for x in analysis.free_vars(first.bindings[2].value)] == ["a", "b"]
    rx.ir.assert_structural_equal(relax.Function(main.params, main.body), main)
    with pytest.raises((AttributeError, TypeError)):
        first.bindings[0].value = main.params[0]


def test_normalize_needs_no_function():
    n, bb = tir.Var("n"), relax.BlockBuilder()
    product = bb.normalize(op.matmul(tensor("x", [n, 4]), tensor("w", [4, 5])))
    assert product.struct_info == relax.TensorStructInfo([n, 5], "float32")
    assert bb.normalize(op.nn.conv2d(tensor("x", None), tensor("w", None))).struct_info.ndim == 4
    with pytest.raises(rx.Error, match="matmul"):
        bb.normalize(op.matmul(tensor("x", [n, 4]), tensor("w", [3, 5])))


def test_a_pattern_with_two_roots():
    with dpl.PatternContext() as context:
        x, q, k = (dpl.wildcard() for _ in range(3))
        first, second = (dpl.is_op("relax.matmul")(x, w) for w in (q, k))

    def combine(match, bindings):
        both = op.matmul(match[x], op.concat([match[q], match[k]], 1))
        return {match[first]: op.split(both, 2, 1)[0], match[second]: op.split(both, 2, 1)[1]}

    mod = Module.with_function("main", dpl.rewrite_bindings(context, combine, Module["main"]))
    for combined in (mod, transform.CombineParallelMatmul()(Module)):
        assert count(combined, "relax.matmul") == 1
        assert_close(rx.compile(combined)(X, W, W.T.copy()), X @ W - X @ W.T + 3)


def test_a_rewriter_that_multiplies_its_matches_is_stopped():
    with dpl.PatternContext() as context:
        x, w = dpl.wildcard(), dpl.wildcard()
        product = dpl.is_op("relax.matmul")(x, w)

    def lengthen(match, bindings):
        return {match[product]: match[x] @ match[w] @ match[w] @ match[w]}

    with pytest.raises(rx.Error, match="still finds matches after making"):
        dpl.rewrite_bindings(context, lengthen, Module["main"])


def test_a_kernel_is_visited_and_mutated():
    kernel, stores = Module["shift"], []
    tir.stmt_functor.post_order_visit(
        kernel.body, lambda x: stores.append(x) if isinstance(x, tir.BufferStore) else None
    )
    assert [store.buffer.name for store in stores] == ["b"]

    class Multiply(tir.stmt_functor.StmtExprMutator):
        def visit_add_(self, node):
            return node.a * node.b

    mod = Module.with_function("shift", kernel.with_body(Multiply().visit_stmt(kernel.body)))
    assert_close(rx.compile(mod)(X, W, 2 * W), -3 * X @ W)
    assert_close(rx.compile(Module)(X, W, 2 * W), 3 - X @ W)


def test_mixed_precision_and_layouts_keep_a_network():
    weight, scale = normal(4, 2, 3, 3) / 4, np.float32([1, 2, 3, 4])

    def body(bb, x):
        y = op.nn.conv2d(x, relax.const(weight), padding=1)
        return op.nn.relu(op.nn.batch_norm(y, *[relax.const(scale)] * 4, 1)[0])

    mod, image = build([tensor("x", [1, 2, 5, 5])], body), normal(1, 2, 5, 5)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(image[0], [(0, 0), *[(1, 1)] * 2]), (3, 3), (1, 2)
    )
    s = scale[:, None, None]
    expected = (np.einsum("chwij,ocij->ohw", windows, weight) - s) / np.sqrt(s + 1e-5) * s + s
    mod = transform.DecomposeOpsForInference()(mod)
    mod = transform.ConvertLayout({"relax.nn.conv2d": ["NHWC", "OHWI"]})(mod)
    assert "channels_last" in str(mod) and not count(mod, "relax.composite")
    assert_close(rx.compile(mod)(image)[0], np.maximum(expected, 0))
    halves = transform.ToMixedPrecision()(mod)
    assert "f16" in str(halves)
    assert_close(rx.compile(halves)(image)[0], np.maximum(expected, 0), 1e-2)


def test_decomposing_for_training_goes_by_the_batch():
    ones = relax.const(np.ones(4, "float32"))
    mod = build([tensor("x", [2, 4])], lambda bb, x: op.nn.batch_norm(x, *[ones] * 4, 1))
    result, mean, _ = rx.compile(transform.DecomposeOpsForTraining()(mod))(X)
    assert_close(result, (X - X.mean(0)) / np.sqrt(X.var(0) + 1e-5) + 1)
    assert_close(mean, 0.9 + 0.1 * X.mean(0))


def test_passes_that_rearrange_parameters_and_layouts_keep_results():
    def body(bb, x, w, b):
        return op.nn.conv2d(x, w, data_layout="NHWC") + b

    params = [tensor("x", [1, 1, 2, 4]), tensor("w", [4, 4, 1, 1]), tensor("b", [4])]
    mod = build(params, body, attrs={"num_input": 1})
    mod = transform.ConvertLayout({"relax.nn.conv2d": ["NCHW"]})(transform.BundleModelParams()(mod))
    assert "channels_last" not in str(mod)
    result = rx.compile(mod)(X[None, None], (W[..., None, None], W[0]))
    assert_close(result[0, 0], X @ W.T + W[0])


def test_dead_code_elimination_names_a_missing_entry():
    with pytest.raises(rx.Error, match="no entry function named 'absent'"):
        transform.DeadCodeElimination(["absent"])(Module)


def test_neighbours_of_one_back_end_merge_unless_a_cycle_would_follow():
    def body(bb, x):
        with bb.dataflow():
            a = bb.emit(op.negative(x))
            b = bb.emit(op.add(a, a))
            return bb.emit_output(op.negative(op.add(b, op.exp(a))))

    patterns = [("c.neg", dpl.is_op("relax.negative")(dpl.wildcard()))]
    patterns += [("c.add", dpl.wildcard() + dpl.wildcard())]
    mod = transform.FuseOpsByPattern(patterns)(build([tensor("x", [tir.Var("n")])], body))
    merged, seen = transform.MergeCompositeFunctions(nest=True)(mod), []
    assert_close(rx.compile(merged)(X[0]), 2 * X[0] - np.exp(-X[0]))

    def generate(subgraph):
        seen.append([part.attrs["Composite"] for part in subgraph.parts])
        is_first = seen[-1][0] == "c.neg"
        code = (
            "out0[i] = -in0[i], out1[i] = -2 * in0[i]" if is_first else "out0[i] = -in0[i] - in1[i]"
        )
        return f"{subgraph.prototype} {{ for (int i = 0; i < size0; ++i) {code}; return 0; }}"

    offloaded = transform.RunCodegen(generators={"c": generate})(merged)
    assert sorted(seen) == [["c.add", "c.neg"], ["c.neg", "c.add"]]
    assert_close(rx.compile(offloaded)(X[0]), 2 * X[0] - np.exp(-X[0]))
