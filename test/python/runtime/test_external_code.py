"""Kernels that C defines, and the link step."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, build, normal, tensor
from relax_mlir import relax, tir
from relax_mlir.relax import op

n, m = tir.Var("n"), tir.Var("m")
X = normal(3, 5)
SOURCE = """#include <stdint.h>
#include <math.h>
int NAME(const float *x, float *y, float scale, int64_t n, int64_t m) {
  if (scale < 0) return 7;
  for (int64_t i = 0; i < n; ++i) {
    y[i] = 0;
    for (int64_t j = 0; j < m; ++j) y[i] += FACTOR * scale * cosf(x[i * m + j]);
  }
  return 0;
}
"""
EXPECTED = 2 * np.cos(X).sum(1)


def source(symbol="rows", factor=1, name="rows.c"):
    return rx.ExternalCode.c_source(
        SOURCE.replace("NAME", symbol).replace("FACTOR", str(factor)), name
    )


def declaration(symbol="rows"):
    params = {
        "x": relax.BufferStructInfo([n, m], "float32", access="read"),
        "y": relax.BufferStructInfo([n], "float32", access="out"),
        "scale": relax.PrimStructInfo("float32"),
    }
    return tir.external_kernel(symbol, params)


def calling(*symbols, scale=2.0):
    def body(bb, x):
        return [op.call_tir(bb.add_func(declaration(s), "kernel"), [x, scale]) for s in symbols]

    return build([tensor("x", [tir.Var("a"), 5])], body)


def binary(tmp_path, suffix, code):
    (tmp_path / "code.c").write_bytes(code.contents)
    flags = ["-shared", "-Wl,-soname,same.so", "-lm"] if suffix == ".so" else ["-c"]
    output = "code.so" if suffix == ".so" else "code.o"
    subprocess.run(
        [os.environ["CC"], "-fPIC", "code.c", *flags, "-o", output], cwd=tmp_path, check=True
    )
    if suffix == ".a":
        subprocess.run(["llvm-ar", "rcs", "code.a", "code.o"], cwd=tmp_path, check=True)
    return rx.ExternalCode.from_file(tmp_path / f"code{suffix}")


@pytest.mark.parametrize("suffix", [".c", ".o", ".a", ".so"])
def test_a_module_with_external_code_runs_in_another_process(tmp_path, suffix):
    mod = calling("rows").with_external_code(binary(tmp_path, suffix, source()))
    assert str(mod["main"].ret_struct_info.fields[0].shape) == "[a]"
    mod.save(tmp_path / "module")
    rx.compile(mod).save(tmp_path / "model.so")
    for leftover in tmp_path.glob("code.*"):
        leftover.unlink()
    np.save(tmp_path / "x.npy", X)
    script = """
import numpy as np, relax_mlir as rx
x = np.load("x.npy")
compiled = rx.compile(rx.IRModule.load("module"), allow_external_code=True)
np.save("y.npy", [compiled(x)[0], rx.load("model.so")(x)[0]])
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_same(np.load(tmp_path / "y.npy"), np.stack([EXPECTED] * 2))


def test_code_from_a_file_or_a_text_needs_consent():
    mod = calling("rows").with_external_code(source())
    with pytest.raises(rx.Error, match=r"carries external code \('rows.c'\).*allow_external_code"):
        rx.compile(rx.IRModule.parse(str(mod)))
    for own in (pickle.loads(pickle.dumps(mod)), rx.IRModule({"main": mod["main"]})):
        assert_same(rx.compile(rx.run_pipeline(own, "relax-legalize"))(X), [EXPECTED])
    with pytest.raises(rx.Error, match="functions in the LLVM dialect"):
        rx.compile(rx.run_pipeline(mod, "relax-compile"))


def test_declarations_of_one_type_stay_apart(tmp_path):
    pieces = [binary(tmp_path, ".so", source(name, k)) for name, k in (("first", 1), ("abs", 3))]
    mod = calling("first", "abs", "first").with_external_code(*pieces)
    assert len(mod.functions) == 3
    assert_same(rx.compile(mod)(X), [EXPECTED, 3 * EXPECTED, EXPECTED])


def test_linking_is_a_step_of_its_own():
    code = rx.generate_code(calling("rows"))
    assert (code.functions, code.needed_symbols) == (("main",), ("rows",))
    for factor in (1, 2):
        assert_same(rx.link(code, source(factor=factor))(X), [factor * EXPECTED])


def test_a_status_fails_the_call():
    with pytest.raises(rx.Error, match="the external kernel 'rows' failed with status 7"):
        rx.compile(calling("rows", scale=-1.0).with_external_code(source()))(X)


@pytest.mark.parametrize(
    ("symbol", "pieces", "message"),
    [
        (
            "rows",
            [],
            r"missing symbol 'rows'.*int rows\(const float \*, float \*, float, int64_t, int64_t\)",
        ),
        ("cosf", [source()], "conflicting types for .cosf"),
        ("expf", [], "missing symbol 'expf'"),
        ("rows", [source(), source(name="b.c")], "duplicate symbol 'rows'.*'rows.c' and 'b.c'"),
        ("rows", [source(), source("f"), source("f", 2)], "duplicate symbol: f"),
        ("rows", [source(factor="({ float g(void); g(); })")], "undefined symbol: g"),
        (
            "rows",
            [rx.ExternalCode.c_source("int rows(double *x) { return 0; }")],
            "conflicting types",
        ),
        ("rows", [rx.ExternalCode.c_source("int", "-o $(x).c")], r"cannot compile '-o \$\(x\).c'"),
        ("rows", [rx.ExternalCode("object", b"INPUT(x)", "a.o")], "'a.o' is not an object file"),
        ("a-b", [], "must be named like a C function"),
        ("rx_fail", [], "not start with 'rx_'"),
    ],
)
def test_what_cannot_be_linked(symbol, pieces, message):
    with pytest.raises(rx.Error, match=message):
        rx.compile(calling(symbol).with_external_code(*pieces))


def test_only_c_source_needs_a_compiler(tmp_path, monkeypatch):
    compiled = binary(tmp_path, ".o", source())
    monkeypatch.setenv("CC", "no-such-compiler")
    assert_same(rx.compile(calling("rows").with_external_code(compiled))(X), [EXPECTED])
    with pytest.raises(rx.Error, match="'rows.c' is C source, which needs a C compiler"):
        rx.compile(calling("rows").with_external_code(source()))


def test_c_source_as_people_save_it(tmp_path):
    path = tmp_path / "mön noyau.c"
    path.write_bytes(b"\xef\xbb\xbf" + source().contents.replace(b"\n", b"\r\n") + b"// \xe9\r\n")
    mod = calling("rows").with_external_code(rx.ExternalCode.from_file(path))
    assert rx.IRModule.parse(str(mod)).external_code[0].contents == path.read_bytes()
    assert_same(rx.compile(mod)(X), [EXPECTED])


def test_a_call_is_checked_against_the_declaration():
    def body(bb, x):
        return op.call_tir(bb.add_func(declaration(), "kernel"), [x, 1.0])

    with pytest.raises(rx.Error, match="float64"):
        build([tensor("x", [2, 2], "float64")], body)
