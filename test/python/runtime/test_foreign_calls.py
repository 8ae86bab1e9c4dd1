"""Registered functions, `print` and `assert_op` at run time."""

import ctypes
import os
import subprocess
from pathlib import Path

import _relax_mlir.native
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import relax_mlir as rx
from building import normal
from compiling import both_paths, module_of
from relax_mlir import relax
from relax_mlir.relax import op
from relax_mlir.runtime import remove_global_func
from relax_mlir.script import from_source

X = normal(3)


@pytest.fixture
def name(request):
    yield request.node.name
    remove_global_func(request.node.name)


def calling(name):
    return rx.compile(
        module_of(lambda _, x: op.call_packed(name, x, 2, sinfo_args=x.struct_info), x=["n"])
    )


def test_python_function_gets_read_only_values_that_it_may_keep(name):
    kept = []

    @rx.register_func(name)
    def scale(x, factor):
        kept.append(x)
        return x[::-1] * factor

    exe = calling(name)
    assert_array_equal(exe(X), X[::-1] * 2)
    exe(-X)
    del exe
    assert not kept[0].flags.writeable
    assert_array_equal(kept[0], X)


def test_functions_are_found_at_each_call(name):
    exe = calling(name)
    with pytest.raises(rx.Error, match=f"no function named '{name}' is registered"):
        exe(X)
    rx.register_func(name, lambda x, _: x)
    with pytest.raises(rx.Error, match="already registered"):
        rx.register_func(name, lambda x, _: -x)
    rx.register_func(name, lambda x, _: -x, override=True)
    assert_array_equal(exe(X), -X)


def test_results_are_checked(name):
    exe = calling(name)
    for result, message in [
        (X[:2], f"axis 0 of the result of '{name}' is 2, but must be n = 3"),
        (X.astype("d"), "expected dtype float32, got float64"),
        (X[None], "expected rank 1, got rank 2"),
        (None, "expected a NumPy or DLPack array, got None"),
    ]:
        rx.register_func(name, lambda *_, result=result: result, override=True)
        with pytest.raises(rx.Error, match=message):
            exe(X)


def test_exceptions_are_chained(name):
    rx.register_func(name, lambda *_: 1 / 0)
    with pytest.raises(
        rx.Error, match=rf"test_foreign_calls.py:\d+.*'{name}' raised Zero"
    ) as raised:
        calling(name)(X)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


def test_interrupts_pass_through(name):
    @rx.register_func(name)
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        calling(name)(X)


def test_a_function_may_call_the_executable_again(name):
    exe = calling(name)
    rx.register_func(name, lambda x, _: exe(x + 1) if x[0] < 5 else x)
    assert exe(np.zeros(1, np.float32)).tolist() == [5]


def test_destination_passing(name):
    rx.register_func(name, lambda x, out: np.copyto(out[1:], x[1:]))
    mod = module_of(lambda _, x: op.call_dps_packed(name, [x], x.struct_info), x=["n"])
    assert rx.compile(mod)(X).tolist() == [0, *X[1:]]


def test_c_function(name, tmp_path):
    source = tmp_path / "negate.c"
    source.write_text("""
        #include "relax_runtime.h"
        int negate(const RxValue *const *args, int64_t count, RxValue *result) {
          if (args[0]->dims[0] == 0) return 7;
          for (int64_t i = 0; i < args[0]->dims[0]; ++i)
            ((float *)args[count - 1]->data)[i] = -((float *)args[0]->data)[i];
          return 0;
        }""")
    compiler = Path(os.environ["RX_TOOLCHAIN"], "bin", "x86_64-conda-linux-gnu-gcc")
    headers, library = Path(_relax_mlir.native.__file__).parent, tmp_path / "negate.so"
    subprocess.run([compiler, "-shared", "-fPIC", "-I", headers, source, "-o", library], check=True)
    rx.register_func(name, ctypes.CDLL(library).negate)
    exe = rx.compile(module_of(lambda _, x: op.call_dps_packed(name, [x], x.struct_info), x=["n"]))
    assert_array_equal(exe(X), -X)
    with pytest.raises(rx.Error, match="failed with status 7"):
        exe(X[:0])


def test_print_and_assert(capsys):
    def body(bb, x):
        bb.emit(op.print(x, op.shape_of(x), 7, format="%s x = {}"))
        bb.emit(op.assert_op(op.min(x) > relax.const(0), [op.min(x)], "{} is not positive"))
        return x

    exe = rx.compile(module_of(body, "int32", x=["n"]))
    exe(np.int32([1, 2]))
    assert capsys.readouterr().out == "%s x = [1 2] (2,) 7\n"
    with pytest.raises(rx.Error, match="assertion failed: -3 is not positive"):
        exe(np.int32([1, -3]))


WITH_A_KERNEL = """
@I.ir_module
class Module:
    @T.prim_func(private=%s)
    def twice(A: T.Buffer(("n",), "float32"), B: T.Buffer(("n",), "float32")):
        for i in range(A.shape[0]):
            B[i] = A[i] + A[i]

    @R.function(pure=False)
    def main(x: R.Tensor(("n",), "float32"), y: R.Tensor(("m",), "float32")):
        n, m = T.int64(), T.int64()
        %s
"""
TO_A_RESULT = 'return R.call_dps_packed("twice", (x,), R.Tensor((m,), "float32"))'


@both_paths
@pytest.mark.parametrize("body", [TO_A_RESULT, 'R.call_packed("twice", x, y); return y'])
def test_a_packed_call_finds_a_kernel_of_its_module(body, options):
    mod = rx.run_pipeline(from_source(WITH_A_KERNEL % (False, body)), "symbol-dce")
    exe = rx.compile(mod, **options)
    assert_array_equal(exe(X, np.zeros(3, "float32")), 2 * X)
    with pytest.raises(rx.Error, match="twice"):
        exe(X, np.zeros(2, "float32"))


@pytest.mark.parametrize(
    ("is_private", "body", "message"),
    [
        (True, TO_A_RESULT, "twice.* registered|registered.* 'twice'"),
        (False, 'R.call_packed("twice", x)', "has 2 parameters, not 1"),
        (False, 'R.call_packed("twice", x, x + x)', "is written, so it needs a buffer"),
    ],
)
def test_a_packed_call_of_a_kernel_is_checked(is_private, body, message):
    with pytest.raises(rx.Error, match=message):
        rx.compile(from_source(WITH_A_KERNEL % (is_private, body)))(X, X.copy())
