"""Programs written in script, as TVM's users write them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import relax_mlir as rx
from relax_mlir import relax, te, tir, topi
from relax_mlir.relax.analysis import count_ops
from relax_mlir.script import from_source
from relax_mlir.script import ir as I
from relax_mlir.script import relax as R
from relax_mlir.script import tir as T

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.standard_normal(shape, np.float32)


def round_trip(mod):
    rx.assert_structural_equal(from_source(mod.script()), mod)
    return mod


def run_kernel(kernel, *args, **options):
    rx.compile(rx.IRModule({"main": round_trip(kernel)}), **options)(*args)
    return args[-1]


@I.ir_module
class Dense:
    I.module_attrs({"origin": "test"})

    @T.prim_func(private=True)
    def matmul(a: T.handle, b: T.handle, c: T.handle):
        T.func_attr({"tir.noalias": T.bool(True)})
        m, n, k = T.int64(), T.int64(), T.int64()
        A = T.match_buffer(a, (m, k))
        B = T.match_buffer(b, (k, n))
        C = T.match_buffer(c, (m, n))
        for i, j, r in T.grid(m, n, k):
            with T.block("C"):
                vi, vj, vr = T.axis.remap("SSR", [i, j, r])
                T.reads(A[vi, vr], B[0:k, vj])
                T.writes(C[vi, vj])
                with T.init():
                    C[vi, vj] = T.float32(0)
                C[vi, vj] = C[vi, vj] + A[vi, vr] * B[vr, vj]

    @R.function
    def main(x: R.Tensor(("n", 4), "float32"), w: R.Tensor((4, 3), "float32")):
        n = T.int64()
        cls = Dense
        with R.dataflow():
            product = R.call_tir(cls.matmul, (x, w), out_sinfo=R.Tensor((n, 3), "float32"))
            gv: R.Tensor((n, 3), "float32") = R.nn.relu(product + R.const(1.0))
            R.output(gv)
        return gv


def test_a_module_builds_and_runs_as_in_tvm():
    x, w = floats(5, 4), floats(4, 3)
    vm = relax.VirtualMachine(relax.build(round_trip(Dense), target="llvm"), rx.cpu())
    result = vm["main"](rx.nd.array(x), rx.nd.array(w, rx.cpu())).numpy()
    assert type(result) is np.ndarray
    assert_allclose(result, np.maximum(x @ w + 1, 0), rtol=1e-5, atol=1e-6)
    assert Dense.attrs == {"origin": "test"}
    assert Dense["matmul"].struct_info.access == ["read", "read", "out"]

    bound = relax.VirtualMachine(relax.build(Dense, "llvm", params={"w": w}), rx.cpu())
    bound.set_input("main", x)
    bound.invoke_stateful("main")
    assert_allclose(bound.get_outputs("main").numpy(), result, rtol=1e-5, atol=1e-6)


def test_a_block_with_init_is_the_kernel_that_te_makes():
    m, n, k = (te.var(name) for name in "mnk")
    a, b = te.placeholder((m, k)), te.placeholder((k, n))
    rx.assert_structural_equal(Dense["matmul"], te.create_prim_func([a, b, topi.matmul(a, b)]))


def test_a_pass_test_compares_with_an_expected_module():
    @I.ir_module
    class Before:
        @R.function
        def main(x: R.Tensor((2, 3), "float32"), y: R.Tensor((3,), "float32")):
            gv = R.add(x, y)
            return gv

    @I.ir_module
    class Expected:
        @R.function
        def main(x: R.Tensor((2, 3), "float32"), y: R.Tensor((3,), "float32")):
            gv = R.call_tir(Expected.add, (x, y), R.Tensor((2, 3), dtype="float32"))
            return gv

        @T.prim_func(private=True)
        def add(
            A: T.Buffer((T.int64(2), T.int64(3)), "float32"),
            B: T.Buffer(T.int64(3), "float32"),
            T_add: T.Buffer((T.int64(2), T.int64(3)), "float32"),
        ):
            T.func_attr({"tir.noalias": True})
            for i0, i1 in T.grid(T.int64(2), T.int64(3)):
                with T.block("T_add"):
                    ax0, ax1 = T.axis.remap("SS", [i0, i1])
                    T_add[ax0, ax1] = A[ax0, ax1] + B[ax1]

    rx.ir.assert_structural_equal(relax.transform.LegalizeOps()(Before), Expected)


def test_later_spellings_mean_the_same():
    later = from_source("""
        from relax_mlir.script import tirx as T

        @I.ir_module
        class Module:
            @T.prim_func(s_tir=True)
            def copy(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
                for i in range(4):
                    with T.sblock("B"):
                        B[i] = A[i]

            @R.function
            def main(x: R.Tensor((4,), "int32")):
                return R.call_tir(Module.copy, x, out_ty=R.Tensor((4,), "int32"))
    """)
    assert later["main"].ret_struct_info == relax.TensorType([4], "int32")
    assert rx.tirx is rx.s_tir is tir and count_ops(later)["tir.block"] == 1


def test_captured_values():
    def make(size, scale, dtype, activation):
        info = R.Tensor((size, "n"), dtype)

        @R.function
        def main(x: info, y: R.Tensor((size, "n"), dtype)):
            total = x + y
            for _ in range(2):
                total = total * scale
            if activation:
                total = activation(total)
            return total

        return rx.compile(rx.IRModule({"main": round_trip(main)}))

    x, y = floats(2, 3).astype("float64"), floats(2, 3).astype("float64")
    assert_allclose(make(2, 3.0, "float64", None)(x, y), (x + y) * 9)
    assert_allclose(make(2, 0.5, "float64", R.tanh)(x, y), np.tanh((x + y) / 4))


def test_branches_casts_tuples_and_recursion():
    @I.ir_module
    class Module:
        @R.function(private=True)
        def power(x: R.Tensor(("n",), "float32"), k: R.Tensor((), "int32")) -> R.Tensor(
            ("n",), "float32"
        ):
            if k > 1:
                r = x * Module.power(x, k - 1)
            else:
                r = x
            return r

        @R.function
        def main(x: R.Tensor(dtype="float32", ndim=1), k: R.Tensor((), "int32")):
            m = T.int64()
            if k == 0:
                y = R.match_cast(x, R.Tensor((m,), "float32"))
                r = R.ones((m,), "float32")
            else:
                y = R.match_cast(x, R.Tensor((m,), "float32"))
                r = Module.power(y, k)
            pair = (r, (x, R.shape_of(x)))
            first, rest = pair
            return first, rest[0]

    run, x = rx.compile(round_trip(Module)), floats(3)
    for k in (0, 1, 3):
        assert_allclose(run(x, np.int32(k).reshape(())), (x**k, x), rtol=1e-6)


def test_a_while_loop_and_a_condition_on_sizes():
    @R.function
    def main(x: R.Tensor(("n",), "float32")):
        n = T.int64()
        for rows in R.loop(n < 5 and n != 0, [x], [R.Tensor(dtype="float32", ndim=1)]):
            doubled = R.concat([rows, rows])
            grown = R.yield_(R.sum(R.ones_like(doubled)) < 5, doubled)
        return grown

    run = rx.compile(rx.IRModule({"main": round_trip(main)}))
    assert [len(run(floats(n))) for n in (0, 1, 3, 5)] == [0, 8, 6, 5]


@I.ir_module
class InPlace:
    @T.prim_func
    def double(A: T.Buffer((4,), "float32")):
        for i in T.serial(4):
            with T.block("A"):
                vi = T.axis.spatial(4, i)
                A[vi] *= 2

    @T.prim_func
    def add(A: T.Buffer(4), B: T.Buffer(4), C: T.Buffer(4, access="out")):
        for i in T.vectorized(4):
            C[i] = A[i] + B[i]

    @R.function
    def shared(x: R.Tensor((4,), "float32")):
        a = x + x
        b = x + x
        c = R.call_tir_inplace(InPlace.double, (a,), 0, R.Tensor((4,), "float32"))
        return c + b

    @R.function
    def direct(x: R.Tensor((4,), "float32")):
        cls = InPlace
        alloc: R.Tensor((4,), "float32") = R.builtin.alloc_tensor(R.shape([4]), "float32", 0)
        _: R.Tuple = cls.add(x, x, alloc)
        before = alloc + x
        cls.double(alloc)
        return (before, alloc)

    @R.function(pure=False)
    def update(x: R.Tensor((4,), "float32"), state: R.Tensor((4,), "float32")):
        InPlace.double(state)
        return x + state


def test_the_three_ways_to_call_a_kernel():
    run, x, state = rx.compile(round_trip(InPlace)), floats(4), np.ones(4, "float32")
    assert_allclose(run["shared"](x), 6 * x, rtol=1e-6)
    assert_allclose(run["direct"](x), (3 * x, 4 * x), rtol=1e-6)
    assert InPlace["update"].struct_info.access == ["read", "inout"]
    assert_allclose(run["update"](x, state), x + 2)
    assert state.tolist() == [2] * 4


def test_devices():
    @I.ir_module
    class Input:
        I.module_global_infos(
            {"vdevice": [I.vdevice("llvm"), I.vdevice("cuda", 0), I.vdevice("cuda -arch=sm_80", 0)]}
        )

        @R.function
        def main(x: R.Tensor((2,), "float32"), y: R.Tensor((2,), "float32")):
            with R.dataflow():
                a = R.add(x, R.hint_on_device(x, rx.cpu()))
                b = R.hint_on_device(a, rx.cuda(1))
                c = R.multiply(b, y)
                R.output(c)
            return c

    @I.ir_module
    class Expect:
        I.module_global_infos(
            {"vdevice": [I.vdevice("llvm"), I.vdevice("cuda", 0), I.vdevice("cuda -arch=sm_80", 0)]}
        )

        @R.function
        def main(
            x: R.Tensor((2,), "float32", "llvm"), y: R.Tensor((2,), "float32", "cuda:1")
        ) -> R.Tensor((2,), "float32", "cuda:1"):
            with R.dataflow():
                a: R.Tensor((2,), "float32", "llvm") = R.add(x, x)
                b: R.Tensor((2,), "float32", "cuda:1") = R.to_vdevice(a, "cuda:1")
                c: R.Tensor((2,), "float32", "cuda:1") = R.multiply(b, y)
                R.output(c)
            return c

    rx.assert_structural_equal(relax.transform.RealizeVDevice()(round_trip(Input)), Expect)
    assert round_trip(Expect)["main"].ret_struct_info.vdevice.options == {"arch": "sm_80"}


def test_effects_keep_their_order():
    log = []
    rx.register_func("test_script.log", lambda x: log.append(x.tolist()), override=True)

    @R.function(pure=False)
    def main(a: R.Tensor(("n",), "int32"), b: R.Tensor((), "int32")):
        n = T.int64()
        R.assert_op(n % 2 == 1, format="odd")
        _ = R.call_packed("test_script.log", a, sinfo_args=R.Object)
        R.call_packed("test_script.log", b, sinfo_args=R.Tuple())
        _ = R.call_packed("test_script.log", a, sinfo_args=R.Object)

    run = rx.compile(rx.IRModule({"main": round_trip(main)}))
    run(np.array([1], "int32"), np.array(2, "int32"))
    assert log == [[1], 2, [1]]
    with pytest.raises(rx.Error, match="odd"):
        run(np.array([1, 1], "int32"), np.array(2, "int32"))


def test_a_block_that_is_not_independent_runs_in_order():
    @T.prim_func
    def running_sum(A: T.Buffer((64,), "float32")):
        for i in range(1, 64):
            with T.block("A"):
                vi = T.axis.remap("S", [i])
                A[vi] = A[vi - 1] + A[vi]

    x = floats(64)
    assert_allclose(run_kernel(running_sum, x.copy()), np.cumsum(x), atol=1e-5)


def test_a_reduction_that_is_tiled_by_hand():
    @T.prim_func
    def sums(A: T.Buffer((10, 12), "int32"), B: T.Buffer((10,), "int32")):
        for i0 in T.parallel(3):
            for k0 in T.unroll(3):
                for k1, i1 in T.grid(4, 4):
                    with T.block("B"):
                        T.where(i0 * 4 + i1 < 10)
                        vi = T.axis.spatial(10, i0 * 4 + i1)
                        vk = T.axis.reduce(12, k0 * 4 + k1)
                        with T.init():
                            B[vi] = 7
                        B[vi] += A[vi, vk]

    x = rng.integers(-99, 99, (10, 12), "int32")
    assert_array_equal(run_kernel(sums, x, np.empty(10, "int32")), x.sum(1) + 7)


def test_a_reduction_of_two_values_and_of_nothing():
    @T.prim_func
    def argmax(a: T.handle, index: T.Buffer((3,), "int32"), n: T.int32):
        A = T.match_buffer(a, (3, n))
        peak = T.alloc_buffer((3,), "float32", scope="local")
        for i, k in T.grid(3, n):
            with T.block("argmax"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    index[vi] = -1
                    peak[vi] = T.min_value("float32")
                best: T.int32 = T.Select(peak[vi] >= A[vi, vk], index[vi], T.int32(vk))
                value: T.float32 = T.max(peak[vi], A[vi, vk])
                index[vi] = best
                peak[vi] = value

    assert count_ops(argmax)["tir.reduce"] == 1
    run, x, result = (
        rx.compile(rx.IRModule({"main": round_trip(argmax)})),
        floats(3, 9),
        np.zeros(3, "int32"),
    )
    run(x, result, 9)
    assert_array_equal(result, x.argmax(1))
    run(floats(3, 0), result, 0)
    assert result.tolist() == [-1] * 3


def test_python_operators_macros_and_carried_values():
    @T.macro
    def put(buffer, position, value):
        buffer[position] = value

    @T.prim_func
    def kernel(A: T.Buffer((8,), "int32"), B: T.Buffer((9,), "int32")):
        for i in range(8):
            x = A[i]
            put(B, i, (x << 2 if 0 < x <= 5 and not x % 4 == 3 else x >> 1) + i)
        for i, total in T.serial(8, init=[T.int32(0)]):
            if A[i] > 0 or i == 0:
                term = T.yield_(A[i])
            else:
                term = T.yield_(T.int32(0))
            result = T.yield_(total + term)
        B[8] = result

    x = np.array([-3, 0, 1, 3, 5, 6, -8, 9], "int32")
    expected = np.where((x > 0) & (x <= 5) & (x != 3), x << 2, x >> 1) + np.arange(8)
    assert run_kernel(kernel, x, np.empty(9, "int32")).tolist() == [*expected, 21]


def test_functions_from_outside_and_external_kernels():
    @T.prim_func
    def negate(A: T.Buffer(("n",)), B: T.Buffer(("n",))):
        for i in T.spatial(A.shape[0]):
            B[i] = -A[i]

    @I.ir_module
    class Module:
        @T.prim_func(private=True)
        def twice(A: T.Buffer(("n",), access="read"), B: T.Buffer(("n",), access="out")): ...

        @R.function
        def main(x: R.Tensor(("n",), "float32")):
            y = R.emit_te(topi.add, R.call_tir(negate, x), 1.0)
            return R.call_tir(Module.twice, y)

    code = "int twice(const float *a, float *b, long n) { while (n--) b[n] = 2 * a[n]; return 0; }"
    x = floats(3)
    run = rx.compile(round_trip(Module.with_external_code(rx.ExternalCode.c_source(code))))
    assert_allclose(run(x), 2 * (1 - x), rtol=1e-6)


def test_a_kernel_that_a_pass_test_leaves_empty():
    @I.ir_module
    class Module:
        @T.prim_func
        def exp(A: T.Buffer((4,)), B: T.Buffer((4,))):
            T.evaluate(0)

        @R.function
        def main(x: R.Tensor((4,), "float32")):
            return R.call_tir(Module.exp, (x,), R.Tensor((4,), "float32"))

    assert round_trip(Module)["exp"].struct_info.access == ["read", "out"]
    assert count_ops(relax.transform.LowerCallTIR()(Module))["tir.call"] == 1
    with pytest.raises(rx.Error, match="exp"):
        rx.compile(Module)


def test_small_conveniences_of_tvm():
    items = dict(Dense.functions_items())
    assert [var.name_hint for var in items[Dense.get_global_var("main")].params] == ["x", "w"]
    a, c = floats(2, 2), rx.nd.empty((2, 2))
    rx.build(InPlace["add"], target="llvm")["add"](a.ravel(), a.ravel(), c.reshape(4))
    rx.testing.assert_allclose(c.numpy(), a + a)
    with pytest.raises(AssertionError, match="shapes differ"):
        rx.testing.assert_allclose(np.ones(2), 1.0)


def test_an_error_shows_the_line_with_a_caret():
    with pytest.raises(rx.Error) as error:

        @R.function
        def main(x: R.Tensor((2, 3), "float32")):
            y = R.exp(R.matmul(x, x))
            return y

    message, line, caret = str(error.value).split("\n")[:3]
    assert "test_script.py" in message and "inner dimensions differ" in message
    assert line.strip() == "y = R.exp(R.matmul(x, x))"
    assert caret == " " * line.index("R.matmul") + "^"


FUNCTION = '@R.function\ndef f(x: R.Tensor((4,), "float32")):\n    '
KERNEL = "@T.prim_func\ndef f(A: T.Buffer((4,), access='read'), B: T.Buffer((4,))):\n    "


@pytest.mark.parametrize(
    ("text", "message", "culprit"),
    [
        (FUNCTION + "return é + y", "name 'é' is not defined", "é"),
        (FUNCTION + "return (len('é'), y)", "name 'y' is not defined", "y"),
        (FUNCTION + "return R.nope(x)", "R.nope is not supported", "R.nope"),
        (FUNCTION + "while x: pass", "does not support 'while x:'", "while"),
        (FUNCTION + "y: R.Tensor((5,), 'float32') = R.exp(x)", "5", "y:"),
        (FUNCTION + "R.print(x)", "impure, but 'f' is declared pure", "R.print"),
        (
            FUNCTION + "with R.dataflow():\n        y = x + x\n    return y",
            "local to its dataflow",
            "return",
        ),
        (FUNCTION + "return R.reshape(x, ('m',))", "ize", "R.reshape"),
        (FUNCTION + "R.output(x)", "inside `with R.dataflow()`", "R.output"),
        (FUNCTION + "return x +", "invalid syntax", ""),
        (FUNCTION + "R.operation('relax.add', x)", "wrong number of operands", "R.op"),
        (FUNCTION + "R.operation('relax.if', x)", "wrong number of operands", "R.op"),
        (FUNCTION + "R.operation('relax.call_tir', x)", "wrong number of operands", "R.op"),
        (FUNCTION + "R.operation('relax.match_cast', x)", "wrong number of operands", "R.op"),
        ("@R.function\ndef f(x):\n    return x", "needs an annotation", "x)"),
        ("@R.function\ndef f(x: R.Tensor(('n +',))):\n    return x", "not an integer", "R.Tensor"),
        ("@R.function\ndef f(x: R.Object):\n    return R.exp(x)", "must be tensor", "R.exp"),
        (KERNEL + "A[0] = B[0]", "'read', but this store writes it", "A[0]"),
        (KERNEL + "for i in range(5):\n        B[i] = 0", "out of bounds", "B[i]"),
        (KERNEL + "B[0, 0] = 1", "has 1 axes", "B[0"),
        (KERNEL + "with T.init():\n        pass", "inside `with T.block", "with"),
        (
            KERNEL + "for k in T.parallel(4):\n      with T.block():\n        v = T.axis.R(4, k)",
            "'k' is parallel or vectorized",
            "T.axis",
        ),
        (KERNEL + "for i in range(0, 4, 2):\n        pass", "steps by one", "range"),
        (KERNEL + "B[0] = T.op('arith.nope', types='float32')", "no op named", "T.op"),
        (
            KERNEL + "n = T.int64()\n    C = T.alloc_buffer((n,))",
            "determines the symbol 'n'",
            "def",
        ),
        ("@T.prim_func\ndef f(a: T.handle):\n    pass", "needs a T.match_buffer", "a:"),
    ],
)
def test_mistakes(text, message, culprit):
    with pytest.raises(rx.Error) as error:
        from_source(text)
    first, line, caret = str(error.value).split("\n")[:3]
    assert message in first
    assert line[caret.index("^") :].startswith(culprit)


def test_a_function_without_source_says_what_to_do():
    with pytest.raises(rx.Error, match="from_source"):
        exec(FUNCTION + "return x", {"R": R})
