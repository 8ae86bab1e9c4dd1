"""`mod.script()` parses back to an equal module."""

import gc
import runpy

import numpy as np
import pytest

import relax_mlir as rx
from relax_mlir import relax
from relax_mlir.script import from_source
from relax_mlir.testing import random_module, random_program


def check(mod):
    text = mod.script()
    parsed = from_source(text)
    rx.assert_structural_equal(parsed, mod)
    assert rx.structural_hash(parsed) == rx.structural_hash(mod)
    return text


@pytest.mark.parametrize("seed", [*range(40), 64, 65, 98, 184])
def test_random_modules(seed):
    assert "I.mlir" not in check(random_module(seed))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "pipeline",
    ["relax-legalize", "relax-legalize,relax-fuse,relax-bufferize,relax-schedule", "relax-compile"],
)
def test_every_stage(seed, pipeline):
    check(rx.run_pipeline(random_program(seed, steps=4).mod, pipeline))


def test_operators_and_blocks_are_spelled_as_in_tvm():
    text = """\
from relax_mlir.script import ir as I, relax as R, tir as T


@I.ir_module
class Module:
    @T.prim_func(private=True)
    def sums(A: T.Buffer(("n", 4), "float32"), B: T.Buffer(("n",), "float32", access="out")):
        n = T.int64()
        for i, k in T.grid(n, 4):
            with T.block("total"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    B[vi] = T.float32(0.0)
                B[vi] = B[vi] + T.exp(A[vi, 3 - vk]) * T.float32(0.1)

    @R.function
    def main(x: R.Tensor(("n", 4), "float32")) -> R.Tensor(("n",), "float32"):
        n = T.int64()
        cls = Module
        with R.dataflow():
            y: R.Tensor((n, 4), "float32") = R.nn.softmax(x, axis=0)
            z: R.Tensor((n, 4), "float32") = R.add(y, R.const(1.5, "float32"))
            s: R.Tensor((n,), "float32") = R.call_tir(cls.sums, (z,), out_sinfo=R.Tensor((n,), "float32"))
            R.output(s)
        return s
"""  # noqa: E501
    assert from_source(text).script() == text


def test_odd_names_numbers_and_attributes():
    mod = rx.IRModule.parse(r"""
    module attributes {user.list = [1, 2.5, "\22'\0A"], other.narrow = 3 : i8, user.a.b} {
      relax.func @"a b"(%0: !relax.tensor<["R", "class", 2*"x.y"], f32>) names ["in/0"]
          -> !relax.tensor<[3], f32>
          attributes {global_symbol = "kept", user.global_symbol = "too"} {
        %c = relax.constant dense<[0x7FC00001, 0xFF800000, -0.0]> : tensor<3xf32>
            -> !relax.tensor<[3], f32>
        %d = relax.exp %c {note = array<i32: 1>} : !relax.tensor<[3], f32>
        relax.return %d : !relax.tensor<[3], f32>
      }
    }""")
    assert "I.mlir" not in check(mod)
    assert from_source(mod.script())["a b"].param_names == ["in/0"]


def test_what_script_cannot_say_is_kept_as_mlir():
    mod = rx.IRModule.parse("""
    !b = !tir.buffer<[4], f32>
    tir.prim_func private @fill(%a: out !b) {
      %zero = arith.constant 0.0 : f32
      %one = scf.execute_region -> f32 { scf.yield %zero : f32 }
      tir.block [%i < 4] { tir.store %one, %a[%i] : !b }
      tir.return
    }
    relax.func @main() -> !relax.tensor<[4], f32> {
      %0 = relax.call_tir @fill() : () -> !relax.tensor<[4], f32>
      relax.return %0 : !relax.tensor<[4], f32>
    }""")
    text = check(mod)
    assert "fill = I.mlir(" in text and "R.call_tir(cls.fill" in text


def test_weights(tmp_path):
    weight = np.random.default_rng(7).standard_normal((9, 9), np.float32)
    builder = relax.BlockBuilder()
    with builder.function("main", []):
        builder.emit_func_output(relax.const(weight, name="w"))
    text, whole = check(builder.get()), builder.get().script(show_meta=True)
    del builder
    gc.collect()

    with pytest.raises(rx.Error, match="the weight 'w' is not at hand"):
        from_source(text)
    with pytest.raises(rx.Error, match="another digest"):
        from_source(text, params={"w": weight + 1})
    assert (from_source(text, params={"w": weight}).params["w"] == weight).all()
    path = tmp_path / "a módule.py"
    path.write_bytes(b"\xef\xbb\xbf" + whole.replace("\n", "\r\n").encode())
    assert (runpy.run_path(str(path))["Module"].params["w"] == weight).all()


def test_equality_ignores_where_an_expression_stands_but_not_what_it_reads():
    def kernel(body):
        return from_source(f"@T.prim_func\ndef f(A: T.Buffer((2,))):\n    {body}")

    inline = kernel("A[0] = A[1] + A[1]; A[1] = A[0]")
    assert rx.structural_equal(inline, kernel("x = A[1]; A[0] = x + x; A[1] = A[0]"))
    assert not rx.structural_equal(inline, kernel("x = A[0]; A[0] = A[1] + A[1]; A[1] = x"))
    assert not rx.structural_equal(inline, kernel("A[0] = A[1] + A[0]; A[1] = A[0]"))
    assert not rx.structural_equal(inline, kernel("A[0] = A[1] * A[1]; A[1] = A[0]"))
