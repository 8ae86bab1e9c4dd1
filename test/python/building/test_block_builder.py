import inspect

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, build, normal, tensor
from relax_mlir import IRModule, relax, te, tir
from relax_mlir.relax import op
from relax_mlir.relax.analysis import count_ops

n, k = tir.Var("n"), tir.Var("k")
x = tensor("x", [n, 4])


def doubling_kernel(access):
    kernel = tir.KernelBuilder("double")
    size = tir.Var("size")
    data = kernel.buffer("data", [size, 4], access=access)
    with kernel.block(size, 4) as at:
        data[at] = data[at] * 2
    return kernel.get()


def test_emitted_values_have_the_users_symbols():
    def body(bb, x):
        y = bb.emit(op.concat([x, x]), "twice")
        assert y.name_hint == "twice"
        assert y.struct_info.shape == [2 * n, 4]
        assert bb.emit(op.exp(x)).struct_info.shape[0] is n
        return y

    mod = build([x], body)
    assert mod["main"].struct_info.ret == relax.TensorStructInfo([2 * n, 4], "float32")
    assert "%twice = relax.concat" in str(mod)
    assert "%twice = relax.concat" in str(IRModule.parse(str(mod)))


def test_an_error_names_the_line_that_made_the_call_and_leaves_the_builder_usable():
    def body(bb, x):
        bad, line = op.matmul(op.exp(x), relax.const(normal(5, 2))), inspect.currentframe().f_lineno
        with pytest.raises(rx.Error, match=rf"builder.py:{line}:\d+: error: matmul: inner dim"):
            bb.emit(bad)
        return x + x

    assert str(build([x], body)) == str(build([x], lambda bb, x: x + x))


def test_a_failed_function_leaves_no_trace():
    bb = relax.BlockBuilder()
    with pytest.raises(ZeroDivisionError), bb.function("main", [x]), bb.dataflow():
        bb.emit(x + x)
        raise ZeroDivisionError
    with bb.function("main", [x]):
        bb.emit_func_output(x)
    assert str(bb.get()) == str(build([x], lambda bb, x: x))


def leak_from_dataflow(bb, x):
    with bb.dataflow():
        local = bb.emit(x + x, "local")
    return local


def leak_from_branch(bb, x):
    leaked = []
    bb.emit_if(True, lambda: leaked.append(bb.emit(-x)) or x, x)
    return leaked[0]


def in_dataflow(make):
    def body(bb, x):
        with bb.dataflow():
            return make(bb, x)

    return body


def nested_ifs(bb, x, depth=100):
    return bb.emit_if(True, lambda: nested_ifs(bb, x, depth - 1), x) if depth else x


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (leak_from_dataflow, "'local' is local to its dataflow region"),
        (leak_from_branch, "nor a value in scope here"),
        (nested_ifs, "deeper than the limit of 64"),
        (lambda bb, x: x + tensor("y", [4]), "'y' is not a parameter of 'main'"),
        (lambda bb, x: op.zeros([k]), "the symbol 'k' is not bound here"),
        (lambda bb, x: x + np.ones(4), "wrap it in relax.const"),
        (lambda bb, x: x + relax.const(1), "float32 and int32"),
        (lambda bb, x: x.astype("int8") + 1.5, "1.5 is not a value of int8"),
        (lambda bb, x: op.exp(op.shape_of(x)), "must be tensor"),
        (lambda bb, x: op.sum(x, 2), "axis 2"),
        (lambda bb, x: x[0], "only a tuple has items"),
        (lambda bb, x: relax.Tuple([x])[1], "index 1 is out of range"),
        (lambda bb, x: bb.emit_output(x), "must be inside `with bb.dataflow"),
        (lambda bb, x: relax.GlobalVar("f")(x), "no function named 'f'"),
        (lambda bb, x: relax.GlobalVar("main")(x), "needs a ret_struct_info"),
        (lambda bb, x: bb.match_cast(x, relax.TensorStructInfo([n, 5])), "match_cast"),
        (lambda bb, x: op.to_buffer(x), "not a buffer"),
        (lambda bb, x: bb.get(), "'main' is not finished"),
        (lambda bb, x: bb.emit_func_output(x) and x, "exactly once"),
        (lambda bb, x: relax.If(x, x, x), "the condition must be one bool"),
        (lambda bb, x: bb.emit_loop(True, x, lambda y: y), "must return a condition and"),
        (in_dataflow(lambda bb, x: bb.emit(op.print(x))), "impure, so it cannot be in a dataflow"),
        (in_dataflow(lambda bb, x: bb.emit_if(True, x, x)), "cannot be in a dataflow region"),
        (in_dataflow(lambda bb, x: bb.emit_func_output(x)), "cannot be inside a 'dataflow'"),
    ],
)
def test_misuse(body, message):
    with pytest.raises(rx.Error, match=message):
        build([x], body)


def test_misuse_of_functions():
    bb = relax.BlockBuilder()
    with pytest.raises(rx.Error, match="inside `with bb.function"):
        bb.emit(x)
    with pytest.raises(rx.Error, match="without emit_func_output"), bb.function("f", [x]):
        pass
    with pytest.raises(rx.Error, match="parameter of 'f' twice"), bb.function("f", [x, x]):
        pass
    with bb.function("f", [x]):
        bb.emit_func_output(x)
    with pytest.raises(rx.Error, match="already has a function named 'f'"), bb.function("f", [x]):
        pass


def test_two_symbols_or_parameters_of_one_name_stay_apart():
    mod = build([tensor("x", [n]), tensor("x", [tir.Var("n")])], lambda bb, a, b: op.concat([a, b]))
    assert "[n + n_1]" in str(mod)
    assert mod["main"].param_names == ["x", "x_1"]


def test_a_shared_part_is_emitted_once_and_long_chains_do_not_recurse():
    chain = x
    for _ in range(5000):
        chain = op.add(chain, chain)
    assert count_ops(build([x], lambda bb, x: chain))["relax.add"] == 5000


def test_parameters_may_be_named_at_the_end():
    y, bb = tensor("y", [4]), relax.BlockBuilder()
    with bb.function("main"):
        with bb.dataflow():
            result = bb.emit_output(y - x)
        bb.emit_func_output([result, y], params=[x, y])
    a, b = normal(2, 4), normal(4)
    assert_same(rx.compile(bb.get())(a, b), [b - a, b])


def test_a_symbol_bound_in_a_dataflow_region_is_usable_after_it():
    def body(bb, x):
        with bb.dataflow():
            y = bb.emit_output(bb.match_cast(x, relax.TensorStructInfo([k])))
        return y + op.ones([k])

    mod = build([tensor("x", None, ndim=1)], body)
    assert mod["main"].struct_info.ret == relax.TensorStructInfo(ndim=1)
    assert_same(rx.compile(mod)(normal(3)), normal(3) + 1)


def test_if_and_loop():
    def body(bb, x, flag):
        start = bb.emit(relax.If(flag, x + 1, lambda: bb.emit(-x)))
        infos = [relax.TensorStructInfo([None, 4]), relax.TensorStructInfo([], "int32")]
        grown, count = bb.emit_loop(
            True, [start, relax.const(0)], lambda y, i: (i < 1, [op.concat([y, y]), i + 1]), infos
        )
        return grown, count

    exe, a = rx.compile(build([x, tensor("flag", [], "bool")], body)), normal(3, 4)
    assert_same(exe(a, np.array(True)), [np.tile(a + 1, (4, 1)), np.int32(2)])
    assert_same(exe(a, np.array(False)), [np.tile(-a, (4, 1)), np.int32(2)])


def test_mutual_recursion():
    i, flag = tensor("i", [], "int32"), relax.TensorStructInfo([], "bool")
    bb = relax.BlockBuilder()
    odd = bb.declare_function("odd", relax.FuncStructInfo([i.struct_info], flag))
    with bb.function("even", [i]) as even:
        bb.emit_func_output(relax.If(i > 0, odd(i - 1), relax.const(True)))
    with pytest.raises(rx.Error, match="'odd' is declared, but never defined"):
        bb.get()
    with bb.function("odd", [i], private=True):
        bb.emit_func_output(relax.If(i > 0, even(i - 1), relax.const(False)))
    exe = rx.compile(bb.get())
    assert [bool(exe["even"](np.array(v, np.int32))) for v in range(4)] == [True, False] * 2


def test_purity_is_inferred_or_verified():
    state = relax.Var("state", relax.BufferStructInfo([n, 4], "float32", access="inout"))
    bb = relax.BlockBuilder()
    double = bb.add_func(doubling_kernel(None), "double")
    with pytest.raises(rx.Error, match="pure"), bb.function("main", [state], pure=True):
        bb.emit_func_output(double(state))
    with bb.function("main", [state]):
        bb.emit_func_output(double(state))
    with bb.function("local", [x]):
        buffer = bb.emit(op.to_buffer(x))
        bb.emit(double(buffer))
        bb.emit_func_output(op.to_tensor(buffer) + op.to_tensor(op.alloc_buffer([n, 4])))
    mod, array = bb.get(), normal(2, 4)
    assert (mod["main"].is_pure, mod["local"].is_pure) == (False, True)

    exe = rx.compile(mod)
    exe(array)
    assert_same([array, exe["local"](array)], [normal(2, 4) * 2, normal(2, 4) * 4])


def test_a_recursive_function_may_turn_out_impure(capfd):
    i, bb = tensor("i", [], "int32"), relax.BlockBuilder()
    with bb.function("main", [i], ret_struct_info=i.struct_info) as main:
        result = bb.emit_if(i > 0, main(i - 1), i)
        bb.emit(op.print(i, format="at {}"))
        bb.emit_func_output(result)
    rx.compile(bb.get())(np.array(1, np.int32))
    assert capfd.readouterr().out == "at 0\nat 1\n"


def test_out_sinfo_is_optional_and_checked():
    a = te.placeholder([k, 4])
    kernel = te.create_prim_func([a, te.compute([2 * k], lambda i: a[i // 2, 0])])

    def call(shape):
        info = shape and relax.TensorStructInfo(shape)
        return build([x], lambda bb, x: relax.call_tir(bb.add_func(kernel, "f"), [x], info))

    assert call(None)["main"].ret_struct_info.shape == [2 * n]
    assert "match_cast" not in str(call([2 * n]))
    with pytest.raises(rx.Error, match=r"2\*n \+ 1"):
        call([2 * n + 1])
    exe = rx.compile(call([6]))
    assert_same(exe(normal(3, 4)), normal(3, 4)[:, 0].repeat(2))
    with pytest.raises(rx.Error, match="6"):
        exe(normal(2, 4))


def test_inplace_indices_order_the_results():
    kernel = tir.KernelBuilder()
    a, b, c = (kernel.buffer(name, [k, 4]) for name in "abc")
    with kernel.block(k, 4) as at:
        c[at] = a[at] * b[at]
        a[at], b[at] = a[at] + 1, b[at] + 2

    def body(bb, x):
        f = bb.add_func(kernel.get(), "f")
        return [
            *bb.emit(op.call_tir_inplace(f, [x, x], [-1, 1, 0])),
            op.call_tir_inplace(f, bb.emit([x, x]))[0],
        ]

    v = normal(3, 4)
    assert_same(rx.compile(build([x], body))(v), [v * v, v + 2, v + 1, v + 1])


def test_registered_functions_and_assertions():
    log = []
    rx.register_func("builder.log", lambda a: log.append(a.copy()), override=True)
    rx.register_func("builder.sort", lambda a: np.sort(a), override=True)
    rx.register_func("builder.fill", lambda a, out: np.negative(a, out=out), override=True)

    def body(bb, x):
        bb.emit(op.assert_op(op.max(x) < 100, [op.max(x)], "too large: {}"))
        bb.emit(op.call_packed("builder.log", x))
        ordered = op.call_pure_packed("builder.sort", x, sinfo_args=x.struct_info)
        return op.call_dps_packed("builder.fill", [ordered], x.struct_info)

    exe, a = rx.compile(build([x], body)), normal(2, 4)
    assert_same([exe(a), *log], [-np.sort(a), a])
    with pytest.raises(rx.Error, match="too large: 200"):
        exe(np.full((1, 4), 200, np.float32))


def test_a_binding_or_the_result_can_be_annotated_with_a_device():
    y, bb = tensor("y", [4]), relax.BlockBuilder(vdevices=["cpu", "cuda"])
    with bb.function("binding", [x]):
        bb.emit_func_output(bb.emit(-x, vdevice="cuda"))
    with bb.function("result", [y], ret_struct_info=relax.TensorStructInfo([4], vdevice="cpu")):
        bb.emit_func_output(-y)
    mod = relax.transform.RealizeVDevice()(bb.get())
    assert [f.struct_info.params[0].vdevice.kind for f in mod.functions.values()] == ["cuda", "cpu"]


def test_a_builder_extends_a_copy_of_a_module():
    base = build([x], lambda bb, x: x + relax.const(normal(100, 1, 1)))
    bb = relax.BlockBuilder(base)
    with bb.function("negated", [x]):
        bb.emit_func_output(-relax.GlobalVar("main")(x))
    assert (list(base), list(bb.get())) == (["main"], ["main", "negated"])
    assert list(bb.get().params) == list(base.params)
