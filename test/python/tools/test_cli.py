"""The `relax` command, the language server and the examples."""

import json
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import pytest

from building import assert_same, normal
from relax_mlir.cli import main
from relax_mlir.frontend.onnx import from_onnx
from relax_mlir.relax.transform import BindParams


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 18]>
        g (float[n, 2] x, float[2] y) => (float[n, 2] z) { z = Sub(x, y) }""")
    onnx.save(model, "é model.onnx")
    model.graph.node[0].CopyFrom(onnx.helper.make_node("ImageDecoder", ["x"], ["z"]))
    onnx.save(model, "decoder.onnx")
    np.save("x.npy", normal(3, 2))
    np.save("y.npy", normal(2))
    np.savez("both.npz", x=normal(3, 2), y=normal(2))


def test_compile_then_run():
    subprocess.run(["relax", "compile", "é model.onnx", "-o", "model.so"], check=True)
    for inputs in (["x.npy", "y.npy"], ["y=y.npy", "x=x.npy"], ["both.npz"]):
        assert main(["run", "model.so", "-o", "z.npy", *inputs]) == 0
        assert_same(np.load("z.npy"), normal(3, 2) - normal(2))


@pytest.mark.parametrize("name", ["model.bin", "model", "model.so.1", "model.onnx"])
def test_a_compiled_model_may_have_any_name(name):
    assert main(["compile", "é model.onnx", "-o", name]) == 0
    assert main(["run", name, "both.npz", "-o", "z.npy"]) == 0
    assert_same(np.load("z.npy"), normal(3, 2) - normal(2))


def test_a_saved_module_may_have_any_name():
    from_onnx("é model.onnx").save("module.so")
    assert main(["run", "module.so", "both.npz"]) == 0


def test_opt_writes_through_links_and_into_pipes(tmp_path):
    def write(name):
        command = ["relax-opt", "-o", name]
        return subprocess.run(command, input="module {}", text=True, capture_output=True)

    expected = write("-").stdout
    (tmp_path / "old").write_text("old")
    (tmp_path / "old").chmod(0o640)
    for target in ("old", "new"):
        (link := tmp_path / f"to {target}").symlink_to(target)
        assert write(link).returncode == 0
        assert link.is_symlink() and (tmp_path / target).read_text() == expected
    assert (tmp_path / "old").stat().st_mode & 0o777 == 0o640

    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        assert write("pipe").returncode == 0 and pipe.read() == expected != ""
    assert (tmp_path / "pipe").is_fifo()
    os.symlink("cycle", "cycle")
    for name in ("cycle", "missing/file", "."):
        assert (failed := write(name)).returncode == 1 and f"cannot write '{name}'" in failed.stderr


def test_external_code_needs_a_flag(capsys, root):
    command = ["compile", str(root / "test/python/stored/version-1.module"), "-o", "model.so"]
    assert main(command) == 1
    assert "--allow-external-code" in capsys.readouterr().err
    assert main([*command, "--allow-external-code"]) == 0


def test_show_gives_text_that_runs(capsys, tmp_path):
    from_onnx("é model.onnx").save("saved")
    assert main(["show", "saved", "--pipeline", "relax-legalize"]) == 0
    text = capsys.readouterr().out
    assert "tir.prim_func" in text
    (tmp_path / "model.mlir").write_text(text)
    assert main(["run", "model.mlir", "both.npz"]) == 0
    assert capsys.readouterr().out == f"output_0: float32[3, 2]\n{normal(3, 2) - normal(2)}\n"


def test_bench(capsys):
    assert main(["bench", "é model.onnx", "--size", "n=5", "--repeat", "2"]) == 0
    assert capsys.readouterr().out.startswith("main([5, 2], [2]): median")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "missing.onnx"], "cannot read 'missing.onnx'"),
        (["show", "x.npy"], "not a saved module"),
        (["run", "é model.onnx", "x.npy"], "missing 'y'"),
        (["run", "é model.onnx", "x.npy", "é model.onnx"], "is not an .npy"),
        (["run", "é model.onnx", "x=x.npy", "y=y.npy", "-o", "y.npy"], "is also an input"),
        (["compile", "é model.onnx", "-o", "é model.onnx"], "is also an input"),
        (["compile", "é model.onnx", "-o", "m.so", "--target", "cuda"], "'cuda'"),
        (["bench", "é model.onnx", "--size", "m=2"], "the symbols are: n"),
        (["run", "é model.onnx", "both.npz", "x=x.npy"], "'x' is given twice"),
        (["compile", "é model.onnx", "-o", "missing/m.so"], "folder does not exist"),
        (["show", "missing.pt2"], "cannot read 'missing.pt2'"),
        (["show", "decoder.onnx"], "unsupported operators: ImageDecoder, in node"),
    ],
)
def test_errors(arguments, message, capsys):
    assert main(arguments) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert main([*arguments, "--json"]) == 1
    assert message in json.loads(capsys.readouterr().out)["error"]


def test_a_mistake_in_the_flags_is_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["compile", "é model.onnx"])
    [line] = capsys.readouterr().err.splitlines()
    assert "-o/--output; see 'relax compile --help'" in line


def test_json(capsys):
    def facts(*arguments):
        assert main([*arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    compiled = facts("compile", "é model.onnx", "-o", "m.so")
    assert list(compiled["seconds"]) == ["read", "compile", "save"]
    assert compiled["functions"] == facts("show", "m.so")["functions"]
    assert [p["shape"] for p in compiled["functions"][0]["parameters"]] == [["n", 2], [2]]
    np.save("x.npy", np.float32([[np.nan, 3], [-np.inf, 0]]))
    np.save("y.npy", np.float32([1, 2]))
    [result] = facts("run", "m.so", "x.npy", "y.npy")["results"]
    assert (result["dtype"], result["values"]) == ("float32", [["nan", 1], ["-inf", -2]])
    timed = facts("bench", "m.so", "--repeat", "3")
    assert timed["median_ms"] == sorted(timed["times_ms"])[1]
    assert facts("show", "é model.onnx")["text"] == str(from_onnx("é model.onnx"))


def test_an_exported_program(capsys, tmp_path):
    import torch

    layer, x = torch.nn.Linear(2, 4), torch.from_numpy(normal(3, 2))
    torch.export.save(torch.export.export(layer, (x,)), "é layer.pt2")
    assert main(["run", "é layer.pt2", "x.npy", "-o", "z.npz"]) == 0
    assert_same(np.load("z.npz")["output_0"], layer(x).detach().numpy())
    (tmp_path / "both.npz").rename("both.pt2")
    assert main(["show", "both.pt2"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "torch.export.save did not write it" in line


def test_written_buffers_are_results(tmp_path):
    text = """tir.prim_func @double(%state: inout !tir.buffer<[n], bf16>) {
      tir.block [%i < n] {
        %x = tir.load %state[%i] : !tir.buffer<[n], bf16>
        %y = arith.addf %x, %x : bf16
        tir.store %y, %state[%i] : !tir.buffer<[n], bf16>
      }
      tir.return
    }"""
    (tmp_path / "kernel.MLIR").write_text(text, "utf-8-sig", newline="\r\n")
    np.save("state.npy", np.array([1, 3], ml_dtypes.bfloat16))
    assert main(["run", "kernel.MLIR", "state.npy", "-o", "after.npz"]) == 0
    assert np.load("after.npz")["state"].view(ml_dtypes.bfloat16).tolist() == [2, 6]


@pytest.mark.parametrize("quiet", [False, True])
def test_long_work_shows_progress(quiet, capsys, monkeypatch):
    monkeypatch.setattr("relax_mlir.cli.progress._LOG_INTERVAL", 0.001)
    assert main(["compile", "é model.onnx", "-o", "m.so", *["-q"] * quiet]) == 0
    assert ("relax: compiling (0 s)\n" in capsys.readouterr().err) != quiet


def test_the_language_server_knows_our_dialects():
    text = "relax.func @f(%x: !relax.shape<[2]>) -> i1 { relax.return %x : !relax.shape<[2]> }"
    document = {"uri": "file:///a.mlir", "languageId": "mlir", "version": 1, "text": text}
    messages = [
        {"id": 0, "method": "initialize", "params": {"capabilities": {}}},
        {"method": "textDocument/didOpen", "params": {"textDocument": document}},
        {"id": 1, "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = [json.dumps({"jsonrpc": "2.0", **message}) for message in messages]
    stream = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    replies = subprocess.check_output(["relax-lsp-server"], input=stream.encode()).decode()
    assert "'f'" in replies.partition('"diagnostics":')[2]


def test_demo(root):
    output = subprocess.check_output([sys.executable, root / "examples" / "demo.py"], text=True)
    assert output.endswith("All results match NumPy.\n")


def test_a_text_takes_its_weights_from_another_model(tmp_path):
    bound = BindParams("main", {"y": normal(100, 1, 1)})(
        from_onnx("é model.onnx", {"y": [100, 1, 1]})
    )
    bound.save("saved")
    (tmp_path / "model.mlir").write_text(str(bound))
    assert main(["run", "model.mlir", "x.npy"]) == 1
    assert main(["run", "model.mlir", "x.npy", "--params", "saved", "-o", "z.npy"]) == 0
    assert_same(np.load("z.npy"), normal(3, 2) - normal(100, 1, 1))
