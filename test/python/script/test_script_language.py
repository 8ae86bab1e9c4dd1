"""Closures, objects and scalars in functions; while loops, C calls and views in kernels."""

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_close, count, normal
from relax_mlir.script import from_source
from relax_mlir.script import ir as I
from relax_mlir.script import relax as R
from relax_mlir.script import tir as T

X = normal(3)


def both_texts(mod):
    """The module, once it is seen to survive both ways of writing it."""
    rx.ir.assert_structural_equal(rx.IRModule.parse(str(mod), mod.params), mod)
    rx.ir.assert_structural_equal(from_source(mod.script()), mod)
    return mod


@I.ir_module
class Closures:
    @R.function
    def adder(x: R.Tensor(("n",), "float32")):
        @R.function
        def add(y: R.Tensor(("n",), "float32")) -> R.Tensor(("n",), "float32"):
            return R.add(x, y)

        return add

    @R.function
    def twice(f: R.Object, x: R.Tensor((3,), "float32")):
        y = R.invoke_pure_closure(f, (x,), R.Tensor((3,), "float32"))
        return R.invoke_pure_closure(f, (y,), R.Tensor((3,), "float32"))

    @R.function
    def main(x: R.Tensor((3,), "float32")):
        @R.function
        def doubled(i: R.Tensor((), "int32")) -> R.Tensor((3,), "float32"):
            if i > 0:  # noqa: SIM108
                y = doubled(i - 1) * 2.0
            else:
                y = x
            return y

        hidden = R.match_cast(doubled, R.Object)
        return R.invoke_pure_closure(hidden, (R.const(4),), R.Tensor((3,), "float32"))


def test_a_closure_outlives_its_call_and_checks_its_arguments():
    exe = rx.compile(both_texts(Closures))
    assert_close(exe["twice"](exe["adder"](X), 5 * X), 7 * X)
    with pytest.raises(rx.Error, match="axis 0"):
        exe["twice"](exe["adder"](normal(4)), X)
    with pytest.raises(rx.Error, match="closure"):
        exe["twice"](X, X)


def test_lambda_lift_calls_a_known_closure_directly():
    lifted = rx.relax.transform.LambdaLift()(Closures)
    assert count(Closures, "relax.invoke") == 3 and count(lifted, "relax.invoke") == 2
    for mod in (Closures, lifted):
        assert_close(rx.compile(mod)(X), 16 * X)


def test_a_parameter_that_a_closure_passes_cannot_be_bound():
    with pytest.raises(rx.Error, match="cannot be bound: a closure passes it"):
        rx.relax.transform.BindParams("adder_add", {"x": X})(Closures)


def test_an_object_of_the_host_passes_through():
    rx.register_func("test.new_list", lambda: {"items": []}, override=True)
    rx.register_func("test.append", lambda box, x: box["items"].append(x.sum()), override=True)

    @I.ir_module
    class Module:
        @R.function(pure=False)
        def main(x: R.Tensor((3,), "float32")) -> R.Object:
            box = R.call_packed("test.new_list", sinfo_args=R.Object)
            R.call_packed("test.append", box, x, sinfo_args=R.Tuple())
            return box

    assert rx.compile(both_texts(Module))(X) == {"items": [X.sum()]}


def test_an_unknown_dtype_is_checked_by_a_cast_and_scalars_are_operands():
    @I.ir_module
    class Module:
        @R.function
        def main(x: R.Tensor(("n",), "any"), w: R.Tensor((3, 3)), scale: R.Prim("float32")):
            y = R.match_cast(x, R.Tensor((3,), "float32"))
            return R.multiply(R.matmul(y, w, out_dtype="void"), scale)

    exe = rx.compile(both_texts(Module))
    assert_close(exe(X, normal(3, 3), 0.5), X @ normal(3, 3) / 2)
    with pytest.raises(rx.Error, match="float32"):
        exe(np.arange(3), normal(3, 3), 0.5)


def test_a_closure_leaves_a_dataflow_region_and_void_is_the_operands_dtype():
    @I.ir_module
    class Module:
        @R.function
        def main(x: R.Tensor((1, 1, 3), "float32")):
            with R.dataflow():
                y = R.image.resize1d(x, 3, out_dtype="void")

                @R.function
                def add(z: R.Tensor((1, 1, 3), "float32")):
                    return R.add(y, z)

                R.output(add)
            return add(x)

    assert_close(rx.compile(both_texts(Module))(X[None, None]), 2 * X[None, None])


def test_a_device_is_read_from_a_target():
    device = rx.ir.VDevice("cuda -arch=sm_80", 1)
    assert (device.kind, device.index) == ("cuda", 1)


def test_while_allocate_and_a_region():
    @I.ir_module
    class Module:
        @T.prim_func
        def main(start: T.Buffer((2, 3), "int32"), steps: T.Buffer((3,), "int32")):
            row = T.match_buffer(start[1, 0:3], (3,), "int32")
            state = T.decl_buffer((2,), "int32", data=T.allocate([2], "int32"))
            for i in range(3):
                state[0] = row[i]
                state[1] = 0
                while state[0] != 1:
                    state[0] = T.if_then_else(state[0] % 2 == 0, state[0] // 2, 3 * state[0] + 1)
                    state[1] += 1
                steps[i] = state[1]

    steps = np.zeros(3, np.int32)
    rx.compile(both_texts(Module))(np.int32([[0, 0, 0], [1, 6, 27]]), steps)
    assert steps.tolist() == [0, 8, 111]


SOURCE = "int fill(const float *x, float *y) { y[0] = x[1]; y[1] = x[0]; return 7; }"


@I.ir_module
class Calling:
    @T.prim_func
    def main(x: T.Buffer(("n",)), y: T.Buffer((2,)), status: T.Buffer((1,), "int32")):
        status[0] = T.call_extern("int32", "fill", x.access_ptr("r"), y.access_ptr("w"))


def test_call_extern_declares_modes_and_needs_trust_from_a_file(tmp_path):
    mod = both_texts(Calling).with_external_code(rx.ExternalCode.c_source(SOURCE))
    assert list(mod["main"].struct_info.access) == ["read", "out", "out"]
    y, status = np.zeros(2, np.float32), np.zeros(1, np.int32)
    rx.compile(mod)(np.float32([1, 2]), y, status)
    assert (y.tolist(), status.tolist()) == ([2, 1], [7])
    mod.save(tmp_path / "calling.module")
    with pytest.raises(rx.Error, match="allow_external_code"):
        rx.compile(rx.IRModule.load(tmp_path / "calling.module"))


def test_call_extern_refuses_a_buffer_without_a_mode():
    with pytest.raises(rx.Error, match="say what the function does to a buffer"):

        @T.prim_func
        def kernel(x: T.Buffer((2,))):
            T.call_extern("void", "f", x.data)
