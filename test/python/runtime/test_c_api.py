"""Saved models, through relax_model.h."""

import ctypes
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import relax_mlir as rx
from building import normal
from c_api import Model, Refused
from compiling import HAS_AVX2, module_of
from relax_mlir import relax, tir
from relax_mlir.relax import op

WEIGHT, X = normal(40, 70), normal(5, 40)
LEVELS = "cpu -mcpu=x86-64-v2,x86-64-v4,x86-64-v3"
# Prints the level that was picked, and the first number of `ones @ weight`.
PROGRAM = """
#include "relax_model.h"
#include <stdio.h>
int main(void) {
  float x[40];
  for (int i = 0; i < 40; ++i) x[i] = 1;
  int64_t shape[] = {1, 40};
  DLTensor input = {x, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  DLManagedTensorVersioned *y;
  size_t count = 1;
  RxError error;
  RxModel *model = rx_model_open(RX_API_VERSION, 1, &error);
  if (!model || rx_model_call(model, "main", &input, 1, &y, &count, &error))
    return puts(error.message), 1;
  printf("%s %f", rx_model_cpu(model), *(float *)y->dl_tensor.data);
  return 0;
}
"""


def dense(weight):
    return module_of(lambda _, x: op.matmul(x, relax.const(weight)), x=["n", 40])


@pytest.fixture
def save(tmp_path):
    def save(mod, *options, name="un modèle.so"):
        rx.compile(mod, *options).save(tmp_path / name)
        return tmp_path / name

    return save


def build(directory, library, *flags):
    (directory / "main.c").write_text(PROGRAM)
    command = [os.environ["CC"], *flags, "-Wall", "-Wextra", "-Werror", "main.c", "-o", "main"]
    # The toolchain's C library is older than the one that the model was linked with.
    command += [f"./{library.name}", "-Wl,--allow-shlib-undefined"]
    subprocess.run(command, cwd=directory, check=True)


def test_tensors_in_and_out(save):
    with Model(save(dense(WEIGHT)), threads=2) as model:
        assert [(f["name"], f["parameters"][0]["name"]) for f in model.functions] == [("main", "x")]
        inputs = [normal(n, 40) for n in (0, 1, 5, 3000)]
        results = [model(x)[0] for x in inputs]
    for x, y in zip(inputs, results, strict=True):
        assert_allclose(y, x @ WEIGHT, atol=1e-4, strict=True)


def test_scalars_shapes_and_tuples_are_tensors(save):
    pair = relax.TupleStructInfo(
        [relax.TensorStructInfo(None, "bool"), relax.ShapeStructInfo(ndim=2)]
    )
    mod = module_of(lambda _, t, k: [t[1], [k, t[0]]], t=pair, k=relax.PrimStructInfo("float16"))
    flags, shape, k = np.array([[True, False]]), np.array([-5, 7]), np.array(1.5, "float16")
    with Model(save(mod)) as model:
        for actual, expected in zip(model(flags, shape, k), (shape, k, flags), strict=True):
            assert_array_equal(actual, expected, strict=True)
        with pytest.raises(Refused, match="item 1 of parameter 't' .*: a shape must have rank 1"):
            model(flags, shape[None], k)
        with pytest.raises(Refused, match="there are 3 results, but room for 2"):
            model(flags, shape, k, room=2)


def test_a_kernel_writes_in_place(save):
    kb = tir.KernelBuilder()
    state = kb.buffer("state", [4])
    with kb.block(4) as (i,):
        state[i] = state[i] + 1.0
    x = np.arange(4, dtype="float32")
    with Model(save(rx.IRModule({'é "%s"': kb.get()}))) as model:
        assert model(x, function='é "%s"') == []
    assert x.tolist() == [1, 2, 3, 4]


def test_bad_calls_are_errors(save):
    path = save(dense(WEIGHT))
    unaligned = np.frombuffer(bytearray(161), "float32", offset=1).reshape(1, 40)
    with Model(path) as model:
        for arguments, message in [
            ((), "'main' takes 1 tensors, but was given 0"),
            ((X.astype("int32"),), "parameter 'x' of 'main': expected dtype float32"),
            ((X[0],), "expected rank 2, got rank 1"),
            ((normal(5, 3),), "axis 1 of parameter 'x' of 'main' is 3, but must be 40"),
            ((X[::2],), "not dense and row-major"),
            ((unaligned,), "not aligned"),
        ]:
            with pytest.raises(Refused, match=message):
                model(*arguments)
        with pytest.raises(Refused, match="no public function 'other'"):
            model(X, function="other")
        assert model.library.rx_model_call(None, None, None, 0, None, None, None) != 0
    with pytest.raises(Refused, match="has version 1 of the C API, not 2"):
        Model(path, version=2)
    with pytest.raises(Refused, match="threads must be"):
        Model(path, threads=-1)


def test_effects_without_python(save, capfd):
    x = relax.Var("x", relax.TensorStructInfo([1, 2], "float16"))
    holds = relax.Var("holds", relax.TensorStructInfo([], "bool"))
    bb = relax.BlockBuilder()
    with bb.function("main", [x, holds], pure=False):
        bb.emit(op.print(x, holds, format="x is {}!"))
        bb.emit(op.assert_op(holds, [x], format="{} is wrong"))
        bb.emit_func_output(x)
    with bb.function("foreign", []):
        bb.emit_func_output(op.call_pure_packed("absent", sinfo_args=x.struct_info))
    with Model(save(bb.get())) as model:
        x = np.array([[1.5, -2]], "float16")
        model(x, np.array(True))
        ctypes.CDLL(None).fflush(None)
        assert capfd.readouterr().out == "x is [[1.5 -2]]! True\n"
        with pytest.raises(Refused, match=r"assertion failed: \[\[1.5 -2\]\] is wrong"):
            model(x, np.array(False))
        with pytest.raises(Refused, match="'absent' is a registered function"):
            model(function="foreign")


@pytest.mark.parametrize("kind", ["shared", "source"])
def test_external_code_serves_every_level(save, tmp_path, kind):
    y = relax.BufferStructInfo([1], "int32", access="out")
    source = tmp_path / "seven.c"
    source.write_text("int seven(int *y) { *y = 7; return 0; }")
    if kind == "shared":
        subprocess.run([os.environ["CC"], "-shared", source, "-o", tmp_path / "7.so"], check=True)
    code = rx.ExternalCode.from_file(source if kind == "source" else tmp_path / "7.so")
    declared = tir.external_kernel("seven", {"y": y})
    mod = module_of(lambda bb: relax.call_tir(bb.add_func(declared, "seven"), []))
    path = save(mod.with_external_code(code), "cpu -mcpu=x86-64,x86-64-v2")
    assert rx.load(path)().tolist() == [7]
    for _ in range(2):
        with Model(path) as model:
            assert model()[0].tolist() == [7]


def test_weights_that_are_not_the_librarys_are_refused(save):
    path = save(dense(WEIGHT))
    whole, other = path.read_bytes(), save(dense(-WEIGHT), name="other.so").read_bytes()
    Model(path).__exit__()
    # The library is loaded by now, and its file is then replaced.
    middle = len(whole) - 4000
    for contents, message in [
        (other, "holds the weights of another model"),
        (whole[:-1], "truncated or stripped"),
        (whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :], "checksum"),
        (whole[:-16] + b"\2" + whole[-15:], "has format 2, not 1"),
    ]:
        path.unlink()
        path.write_bytes(contents)
        with pytest.raises(Refused, match=f"modèle.so' .*{message}"):
            Model(path)
    path.unlink()
    with pytest.raises(Refused, match="cannot read the weights"):
        Model(path)


@pytest.mark.skipif(not HAS_AVX2, reason="this CPU has no AVX2")
def test_the_best_level_is_picked(save, monkeypatch):
    path = save(dense(WEIGHT), LEVELS)
    best = "x86-64-v4" if " avx512vl " in Path("/proc/cpuinfo").read_text() else "x86-64-v3"
    for disabled, cpu in [("", best), ("avx512vl", "x86-64-v3"), ("xop,fma", "x86-64-v2")]:
        monkeypatch.setenv("RELAX_DISABLE_CPU_FEATURES", disabled)
        exe = rx.load(path)
        with Model(path) as model:
            assert (model.cpu, exe.cpu) == (cpu, cpu)
            assert_allclose([model(X)[0], exe(X)], [X @ WEIGHT] * 2, atol=1e-5)
    monkeypatch.setenv("RELAX_DISABLE_CPU_FEATURES", "popcnt,ssse3")
    for load, error in [(Model, Refused), (rx.load, rx.Error)]:
        with pytest.raises(error, match="this CPU lacks ssse3, popcnt$"):
            load(path)


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
def test_older_cpus_under_emulation(save, tmp_path):
    build(tmp_path, save(dense(WEIGHT), LEVELS))

    def run(cpu):
        command = ["qemu-x86_64", "-cpu", cpu, "./main"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    for cpu, level in [("Haswell", "x86-64-v3"), ("Nehalem", "x86-64-v2")]:
        picked, first = run(cpu).stdout.split()
        assert (picked, float(first)) == (level, pytest.approx(WEIGHT[:, 0].sum(), abs=1e-4))
    oldest = run("core2duo")
    assert oldest.returncode == 1
    assert oldest.stdout.endswith("this CPU lacks sse4.1, sse4.2, popcnt\n")


def test_the_header_suits_c_cxx_and_dlpacks_own(save, tmp_path):
    library = save(dense(WEIGHT))
    dlpack = Path(sysconfig.get_path("data"), "include", "ATen", "dlpack.h")
    for flags in (["-std=c99", "-pedantic"], ["-include", dlpack]):
        build(tmp_path, library, *flags)
        output = subprocess.check_output("./main", cwd=tmp_path, env={})
        assert float(output.split()[1]) == pytest.approx(WEIGHT[:, 0].sum(), abs=1e-4)
    command = [os.environ["CC"], "-xc++", "-fsyntax-only", "-Wall", "-Werror", "relax_model.h"]
    subprocess.run(command, cwd=tmp_path, check=True)


#: What the header of a DLPack before 1.0 declares, as far as a caller of a model needs it.
OLD_DLPACK = """
#ifndef DLPACK_DLPACK_H_
#define DLPACK_DLPACK_H_
#define DLPACK_VERSION %d
#include <stdint.h>
typedef enum { kDLCPU = 1 } DLDeviceType;
typedef enum { kDLInt, kDLUInt, kDLFloat %s } DLDataTypeCode;
typedef struct { DLDeviceType device_type; int device_id; } DLDevice;
typedef struct { uint8_t code, bits; uint16_t lanes; } DLDataType;
typedef struct {
  void *data; DLDevice device; int ndim; DLDataType dtype; int64_t *shape, *strides;
  uint64_t byte_offset;
} DLTensor;
typedef struct DLManagedTensor { DLTensor dl_tensor; } DLManagedTensor;
#endif
"""


@pytest.mark.parametrize("version", [(60, ""), (80, ", kDLBool = 6")])
def test_the_header_suits_an_older_dlpack(save, tmp_path, version):
    library, old = save(dense(WEIGHT)), "dlpack/dlpack.h"
    (tmp_path / "dlpack").mkdir()
    (tmp_path / old).write_text(OLD_DLPACK % version)
    for flags in (["-I."], ["-include", old], ["-include", "relax_model.h", "-include", old]):
        build(tmp_path, library, *flags)
        output = subprocess.check_output("./main", cwd=tmp_path, env={})
        assert float(output.split()[1]) == pytest.approx(WEIGHT[:, 0].sum(), abs=1e-4)
