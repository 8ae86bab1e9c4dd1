"""What `explain` says of each kernel."""

import json

import numpy as np
import pytest

import relax_mlir as rx
from building import normal
from compiling import module_of
from relax_mlir import cli, relax, te
from relax_mlir.relax import op

DENSE = module_of(lambda _, x: op.nn.relu(x @ relax.const(normal(64, 48))), x=["n", 64])


def at_run_time(mod, **options):
    return [kernel for kernel in rx.compile(mod, **options).explain() if not kernel.at_load]


def test_a_kernel_has_its_paths_and_its_origin():
    explanation = rx.compile(DENSE).explain()
    [product] = [kernel for kernel in explanation if not kernel.at_load]
    assert {*product.taken} == {"register tiles", "packed weights"} and not product.missed
    assert product.calls == 1 and "test_explain.py" in product.origin
    assert len(explanation) == 2 and "at load" in str(explanation).splitlines()[-1]
    assert [kernel.taken for kernel in at_run_time(DENSE, schedule=False)] == [(), ()]


def test_a_missed_path_has_its_reason():
    [kernel] = at_run_time(module_of(lambda _, x, y: x @ y, x=["n", 64], y=[64, 48]))
    assert "not known ahead" in kernel.missed["packed weights"]
    assert f"  no packed weights: {kernel.missed['packed weights']}" in str(kernel)

    def gathered(x, ids):
        k = te.reduce_axis((0, 64))
        return te.compute((8, 64), lambda i, j: te.sum(x[i, k] * x[ids[j], k], axis=k))

    ids = relax.TensorStructInfo([64], "int64")
    [kernel] = at_run_time(module_of(lambda bb, *xs: bb.emit_te(gathered, *xs), x=[8, 64], ids=ids))
    assert "checks an index" in kernel.missed["register tiles"]
    [kernel] = at_run_time(module_of(lambda _, x, ids: op.take(x, ids), x=[9], ids=ids))
    assert "checks an index" in kernel.missed["vectors"]


@pytest.mark.parametrize(("cpu", "has_it"), [("znver4", True), ("x86-64", False)])
def test_the_instruction_is_named(cpu, has_it):
    def product(x, w):
        k = te.reduce_axis((0, 64))
        term = lambda i, j: x[i, k].astype("int32") * w[k, j].astype("int32")  # noqa: E731
        return te.compute((8, 32), lambda i, j: te.sum(term(i, j), axis=k))

    w = relax.const(np.arange(64 * 32).reshape(64, 32).astype("int8"))
    mod = module_of(lambda bb, x: bb.emit_te(product, x, w), "uint8", x=[8, 64])
    [kernel] = at_run_time(mod, target=f"cpu -mcpu={cpu}")
    assert ("vpdpbusd" in kernel.taken) == has_it == ("dot instruction" not in kernel.missed)


def test_a_saved_model_says_why_it_has_no_explanation(tmp_path):
    rx.compile(DENSE).save(tmp_path / "model.so")
    with pytest.raises(rx.Error, match="keeps no explanation"):
        rx.load(tmp_path / "model.so").explain()


def test_the_command_line_prints_it(tmp_path, capsys):
    DENSE.save(tmp_path / "dense.module")
    command = [
        "compile",
        str(tmp_path / "dense.module"),
        "-o",
        str(tmp_path / "dense.so"),
        "--explain",
    ]
    assert cli.main(command) == 0
    assert "register tiles" in capsys.readouterr().out
    assert cli.main([*command, "--json"]) == 0
    kernels = json.loads(capsys.readouterr().out)["kernels"]
    assert [each["at_load"] for each in kernels if "register tiles" in each["taken"]] == [False]
