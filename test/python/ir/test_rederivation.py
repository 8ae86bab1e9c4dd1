"""Result shapes follow the operands, whichever pass changes those."""

import subprocess

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_close, both_ways, build, count, normal, symbols, tensor
from relax_mlir import IRModule, relax, te, tir
from relax_mlir.relax import op, transform

n, m, k = symbols("n m k")


def widen(a):
    rows, columns = a.shape
    return te.compute(
        [rows, 2 * columns + 1], lambda i, j: tir.if_then_else(j < 2 * columns, a[i, j // 2], 0.0)
    )


def widened(x):
    return np.pad(x.repeat(2, 1), [(0, 0), (0, 1)])


def result_shape(mod):
    return mod["main"].struct_info.ret.shape


def kernel(input_shape, *output_shapes, sizes=()):
    """Fills each output with ones."""
    builder = tir.KernelBuilder("k")
    builder.buffer("a", input_shape)
    for size in sizes:
        builder.size(size)
    for index, shape in enumerate(output_shapes):
        out = builder.buffer(f"out{index}", shape)
        with builder.block(*shape) as at:
            out[at] = 1.0
    return builder.get()


def calling(callee, params, *extra, **options):
    return build(
        params, lambda bb, *xs: relax.call_tir(bb.add_func(callee, "k"), [*xs, *extra], **options)
    )


def test_binding_symbols_gives_a_static_result():
    mod = build([tensor("x", [n, m])], lambda bb, x: bb.emit_te(widen, x))
    assert result_shape(mod) == [n, 2 * m + 1]
    bound = transform.BindSymbolicVars({"n": 3, "m": 4})(mod)
    assert result_shape(bound) == [3, 9]
    assert_close(rx.compile(bound)(normal(3, 4)), widened(normal(3, 4)))

    command = ["relax-opt", "--relax-bind-symbolic-vars=bindings=n=3,m=4"]
    text = subprocess.run(
        command, input=str(mod), capture_output=True, text=True, check=True
    ).stdout
    rx.assert_structural_equal(IRModule.parse(text), bound)


def test_binding_a_parameter_gives_a_static_result():
    mod = build(
        [tensor("x", [n, m]), tensor("y", [n, 1])], lambda bb, x, y: bb.emit_te(widen, x) + y
    )
    bound = transform.BindParams("main", {"x": normal(30, 40)})(mod)
    assert (result_shape(bound), bound["main"].struct_info.params[0].shape) == ([30, 81], [30, 1])
    assert_close(rx.compile(bound)(normal(30, 1)), widened(normal(30, 40)) + normal(30, 1))
    with pytest.raises(rx.Error, match="parameter 'y' of 'main' is 2, but must be 1"):
        transform.BindParams("main", {"y": normal(3, 2)})(mod)


def test_a_call_substitutes_all_symbols_at_once():
    bb, a, x = relax.BlockBuilder(), tensor("a", [n, m]), tensor("x", [m, n])
    with bb.function("f", [a], private=True) as f:
        bb.emit_func_output(op.concat([op.permute_dims(a)] * 2, axis=1))
    with bb.function("main", [x]):
        bb.emit_func_output(f(x))
    inlined = transform.InlinePrivateFunctions()(bb.get())
    assert list(inlined.functions) == ["main"]
    assert result_shape(transform.BindSymbolicVars({"n": 3, "m": 2})(bb.get())) == [3, 4]
    for mod in (bb.get(), inlined):
        assert result_shape(mod) == [n, 2 * m]
        assert_close(rx.compile(mod)(normal(2, 3)), np.tile(normal(2, 3).T, 2))


def test_inlining_a_kernel_call_gives_a_static_result():
    bb, a, x = relax.BlockBuilder(), tensor("a", [n, m]), tensor("x", [3, 4])
    with bb.function("f", [a], private=True) as f:
        bb.emit_func_output(bb.emit_te(widen, a))
    with bb.function("main", [x]):
        bb.emit_func_output(f(x))
    mod = transform.InlinePrivateFunctions()(bb.get())
    assert (result_shape(mod), count(mod, "relax.call")) == ([3, 9], 0)
    assert_close(rx.compile(mod)(normal(3, 4)), widened(normal(3, 4)))


def test_inlining_twice_renames_the_symbols_that_the_callee_binds():
    bb, a = relax.BlockBuilder(), relax.Var("a", relax.TensorStructInfo(ndim=1))
    with bb.function("f", [a], private=True) as f:
        named = bb.match_cast(a, relax.TensorStructInfo([k]))
        bb.emit_func_output(op.concat([named, op.ones([k])]))
    x = relax.Var("x", relax.TensorStructInfo(ndim=1))
    with bb.function("main", [x]):
        bb.emit_func_output(f(f(x)))
    run = rx.compile(transform.InlinePrivateFunctions()(bb.get()))
    assert_close(run(normal(2)), [*normal(2), *[1] * 6])


def test_two_symbols_of_one_name_stay_two():
    params = [tensor(name, symbols("n")) for name in "xy"]
    mod = IRModule.parse(str(build(params, lambda bb, x, y: op.concat([x, y]))))
    assert_close(rx.compile(mod)(normal(2), normal(5)), [*normal(2), *normal(5)])


def test_several_results_are_derived():
    mod = calling(kernel([n, m], [(n - m) // 2 + 1], [m, 2 * n + 1]), [tensor("x", [k, 3])])
    fields = transform.BindSymbolicVars({"k": 8})(mod)["main"].struct_info.ret.fields
    assert [field.shape for field in fields] == [[3], [3, 17]]
    run = rx.compile(mod)
    assert [result.shape for result in run(normal(8, 3))] == [(3,), (3, 17)]


def test_a_negative_size_names_its_parameter():
    mod = calling(kernel([n], [n - 4]), [tensor("x", [k])])
    message = "axis 0 of parameter 'out0' of 'k' would have the negative size -1"
    with pytest.raises(rx.Error, match=message):
        transform.BindSymbolicVars({"k": 3})(mod)
    for run in both_ways(mod):
        with pytest.raises(rx.Error, match=message):
            run(normal(3))


def test_a_symbol_is_solved_for():
    quarter = kernel([4 * n], [n])
    assert result_shape(calling(quarter, [tensor("x", [12])])) == [3]
    assert result_shape(calling(quarter, [tensor("x", [8 * m])])) == [2 * m]
    with pytest.raises(rx.Error, match="parameter 'a' of 'k' is 10, which is not 4\\*n"):
        calling(quarter, [tensor("x", [10])])
    for shape in ([m], [None], None):
        for run in both_ways(calling(quarter, [tensor("x", shape)])):
            assert run(normal(12)).shape == (3,)
            with pytest.raises(rx.Error, match="parameter 'a' of 'k' is 10"):
                run(normal(10))


def test_a_symbol_may_come_from_a_scalar_alone():
    callee = kernel([n], [n, m], sizes=[m])
    assert result_shape(calling(callee, [tensor("x", [2])], 5)) == [2, 5]
    for info in (relax.PrimStructInfo(value=k), relax.PrimStructInfo("int64")):
        mod = calling(callee, [tensor("x", [2]), relax.Var("count", info)])
        for run in both_ways(mod):
            assert run(normal(2), 7).shape == (2, 7)
            with pytest.raises(rx.Error, match="-1"):
                run(normal(2), -1)
        assert result_shape(transform.BindParams("main", {"count": 6})(mod)) == [2, 6]


def test_out_sinfo_is_needed_only_for_open_symbols_and_is_checked():
    callee, params = kernel([n], [n, m]), [tensor("x", [k])]
    with pytest.raises(rx.Error, match="do not determine m .*out_sinfo"):
        calling(callee, params)
    with pytest.raises(rx.Error, match="must be"):
        calling(callee, params, out_sinfo=relax.TensorStructInfo([k + 1, 2]))
    mod = calling(callee, params, out_sinfo=relax.TensorStructInfo([k, 2 * k]))
    assert result_shape(transform.BindSymbolicVars({"k": 3})(mod)) == [3, 6]
    assert rx.compile(mod)(normal(4)).shape == (4, 8)


def test_types_are_refined_through_control_flow():
    def body(bb, x, flag):
        loose = bb.match_cast(x, relax.TensorStructInfo(ndim=2))
        picked = bb.emit_if(flag, lambda: bb.emit_te(widen, x), lambda: bb.emit_te(widen, x + x))
        looped = bb.emit_loop(flag, loose, lambda v: (relax.const(False), v + v))
        return [picked, looped]

    mod = build([tensor("x", [n, m]), tensor("flag", [], "bool")], body)
    bound = transform.BindSymbolicVars({"n": 3, "m": 4})(mod)
    assert [field.shape for field in bound["main"].struct_info.ret.fields] == [[3, 9], [3, 4]]
    picked, looped = rx.compile(bound)(normal(3, 4), np.array(True))
    assert_close(picked, widened(normal(3, 4)))
    assert_close(looped, 2 * normal(3, 4))


def test_any_name_can_be_bound():
    names = ["Max(a, b)", "past length + 1", "é='\"{\\"]
    mod = build([tensor("x", [tir.Var(name, "int64") for name in names])], lambda bb, x: x)
    bound = transform.BindSymbolicVars(dict(zip(names, [2, 3, 4], strict=True)))(mod)
    assert result_shape(bound) == [2, 3, 4]
