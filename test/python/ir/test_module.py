"""IRModule: text, files, moving functions, and comparing."""

import os
import pickle
import re
import subprocess
import sys
import threading

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, build, normal, tensor
from relax_mlir import IRModule, relax, te, tir
from relax_mlir.ir.arguments import DTYPES

x = tensor("x", [tir.Var("n"), 100])


def affine(weight, factor):
    """`main` is `x * factor + weight`, through a kernel and a private function."""
    bb = relax.BlockBuilder()
    with bb.function("helper", [x], private=True) as helper:
        scaled = bb.emit_te(lambda a: te.compute(a.shape, lambda i, j: a[i, j] * factor), x)
        bb.emit_func_output(scaled + relax.const(weight, name="w"))
    with bb.function("main", [x]):
        bb.emit_func_output(helper(x))
    return bb.get()


MOD = affine(normal(100), 2)


def test_text_round_trip():
    for text in (str(MOD), "\ufeff" + str(MOD).replace("\n", "\r\n"), MOD.text(locations=True)):
        assert str(IRModule.parse(text, MOD.params)) == str(MOD)
    rx.assert_structural_equal(IRModule.parse(str(MOD), {"w": normal(100)}), MOD)
    rx.assert_structural_equal(pickle.loads(pickle.dumps(MOD)), MOD)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (None, "names the weight 'w', which params does not hold"),
        ({"w": normal(99)}, r"float32\[100\] in the module, but float32\[99\]"),
        ({"w": normal(100, seed=1)}, "digest"),
    ],
)
def test_parse_checks_weights(params, message):
    with pytest.raises(rx.Error, match=message):
        IRModule.parse(str(MOD), params)


def doubling_aliases(count):
    return "!t0 = i1\n" + "".join(f"!t{i + 1} = tuple<!t{i}, !t{i}>\n" for i in range(count))


HOSTILE = {
    "syntax": ("module {\n  relax.func @f(", r"<text>:2:\d+: error"),
    "not utf-8": (b"\xff\xfe module", "error"),
    "brackets": ("module attributes {a.b = " + "[" * 20_000, "nesting is deeper"),
    "regions": ("module {" * 20_000, "nesting is deeper"),
    "types": ("!t = " + "tuple <" * 20_000, "nesting is deeper"),
    "minus signs": ("#a = #sym.expr<" + "- " * 20_000 + "1>", "nesting is deeper"),
    "affine sums": ("#a = affine_map<(d) -> (" + "d + " * 50_000 + "d)>", "nesting is deeper"),
    "alias chain": (
        "!t0 = i1\n" + "".join(f"!t{i + 1} = tuple<!t{i}>\n" for i in range(20_000)),
        "nesting is deeper",
    ),
    "doubling aliases": (doubling_aliases(60), "expand to more than"),
    "result number": ('"a.b"(%x#400000000) : (i1) -> ()', "expand to more than"),
    "long number": ("#a = " + "9" * 100_000, "digits"),
    "bytecode": (b"ML\xefR" + bytes(100), "bytecode is damaged"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_bad_text_is_an_error_in_python_and_in_relax_opt(name):
    text, message = HOSTILE[name]
    with pytest.raises(rx.Error, match=message):
        IRModule.parse(text)
    tool = subprocess.run(
        ["relax-opt"], input=text.encode() if isinstance(text, str) else text, capture_output=True
    )
    assert tool.returncode == 1
    assert b"error" in tool.stderr


def test_the_deepest_text_parses_on_a_small_stack():
    texts, previous = [], threading.stack_size(1 << 20)
    try:
        source = "module attributes {a.b = " + "[" * 250 + "]" * 250 + "} {}"
        thread = threading.Thread(target=lambda: texts.append(str(IRModule.parse(source))))
        thread.start()
        thread.join()
    finally:
        threading.stack_size(previous)
    assert "[" * 250 in texts[0]


def test_relax_opt_reads_only_its_own_bytecode_and_keeps_an_output_on_failure(tmp_path):
    source, output = tmp_path / "é in.mlir", tmp_path / "é out.mlirbc"
    source.write_text("\ufeff" + str(MOD), "utf-8", newline="\r\n")
    subprocess.run(["relax-opt", source, "--emit-bytecode", "-o", output], check=True)
    assert subprocess.check_output(["relax-opt", output], text=True).strip() == str(MOD).strip()

    bytecode = output.read_bytes()
    source.write_bytes(bytecode[:50] + b"?" + bytecode[51:])
    tool = subprocess.run(["relax-opt", source, "-o", output], capture_output=True, text=True)
    assert (tool.returncode, output.read_bytes()) == (1, bytecode)
    assert "damaged" in tool.stderr


def test_save_and_load_keep_every_dtype_and_name(tmp_path):
    arrays = {f"__metadata__ é/{d}\n": np.abs(normal(2, 3) * 9).astype(d) for d in DTYPES}
    arrays |= {"module": np.float32(1), "empty": np.zeros((0, 3), "float32")}
    mod = build([], lambda bb: [relax.const(array, name=name) for name, array in arrays.items()])
    mod.save(tmp_path / "é model")
    loaded = IRModule.load(tmp_path / "é model")
    assert loaded.text(locations=True) == mod.text(locations=True)
    assert_same([loaded.params[name] for name in arrays], list(arrays.values()), 0)
    assert os.listdir(tmp_path) == ["é model"]


def test_a_damaged_file_never_loads_as_another_module(tmp_path):
    path = tmp_path / "model"
    MOD.save(path)
    data, random = path.read_bytes(), np.random.default_rng(0)
    for position in random.integers(len(data), size=100):
        flipped = data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :]
        for damaged in (data[:position], flipped):
            path.write_bytes(damaged)
            with pytest.raises(rx.Error, match="cannot load"):
                IRModule.load(path)


def test_file_errors(tmp_path):
    with pytest.raises(rx.Error, match="No such file"):
        IRModule.load(tmp_path / "missing")
    with pytest.raises(rx.Error, match="No such file"):
        MOD.save(tmp_path / "missing" / "model")
    with pytest.raises(rx.Error, match="not a file"):
        MOD.save(tmp_path)


def test_a_function_moves_with_its_callees_and_weights():
    before = str(MOD)
    other = affine(normal(100, seed=1), 3)
    both = MOD.with_function("other", other["main"]).with_function("again", MOD["main"])
    assert str(MOD) == before
    assert sorted(both) == ["again", "compute", "compute_1", "helper", "helper_1", "main", "other"]

    exe, a = rx.compile(both), normal(2, 100)
    assert_same([exe["main"](a), exe["again"](a)], [a * 2 + normal(100)] * 2)
    assert_same(exe["other"](a), a * 3 + normal(100, seed=1))


def test_a_function_brings_its_devices_and_outlives_its_module():
    function = build([x], lambda bb, x: relax.op.to_vdevice(x, "cuda:1"))["main"]
    assert IRModule({"f": function}).vdevices == (rx.VDevice("cuda", 1),)


def test_replacing_a_function_changes_its_callers():
    negated = build([x], lambda bb, x: -x)["main"]
    mod = MOD.with_function("helper", negated)
    assert_same(rx.compile(mod)(normal(1, 100)), -normal(1, 100))
    assert list(mod.params) == []
    with pytest.raises(rx.Error, match="helper"):
        MOD.with_function("helper", build([], lambda bb: ())["main"])


def test_without_function_and_with_attr():
    assert "main" not in MOD.without_function("main")
    with pytest.raises(rx.Error, match="helper"):
        MOD.without_function("helper")
    with pytest.raises(rx.Error, match="no function 'nothing'"):
        MOD.without_function("nothing")
    value = {"a": [1, 2.5, "é", True, False]}
    assert MOD.with_attr("note", value).attrs == {"note": value}
    assert (dict(MOD.attrs), "main" in MOD) == ({}, True)


def test_nothing_that_a_module_hands_out_changes_it():
    before = str(MOD)
    MOD.operation.regions[0].blocks[0].operations[1].erase()
    with pytest.raises(TypeError):
        MOD.functions["other"] = MOD["main"]
    with pytest.raises(rx.Error, match="with_function"):
        MOD["other"] = MOD["main"]
    with pytest.raises(ValueError, match="read-only"):
        MOD.params["w"][0] = 0
    assert str(MOD) == before


def test_structural_equality():
    renamed = IRModule.parse(re.sub(r"\bn\b", "rows", str(MOD)).replace("%x", "%y"), MOD.params)
    assert rx.structural_equal(MOD, renamed)
    assert rx.structural_equal(MOD["helper"], renamed["helper"])
    assert not rx.structural_equal(MOD, affine(normal(100, seed=1), 2))
    assert not rx.structural_equal(MOD, MOD["main"])
    with pytest.raises(rx.Error, match=r"(?s)2\.0.*3\.0"):
        rx.assert_structural_equal(MOD, affine(normal(100), 3))
    assert relax.analysis.well_formed(MOD)


def test_importing_the_package_does_not_load_the_compiler():
    code = "import sys, relax_mlir as rx; rx.load, rx.Error; print('mlir' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_module_from_the_functions_of_another():
    functions = MOD.with_attr("note", 1).functions
    assert str(IRModule(functions)) == str(MOD)
    rx.assert_structural_equal(IRModule({"main": functions["main"]}), MOD)
    rx.assert_structural_equal(pickle.loads(pickle.dumps(MOD["main"])), MOD["main"])
    assert MOD[MOD.get_global_var("helper")].is_private
