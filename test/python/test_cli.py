"""The `relax` command, the language server and the examples."""

import json
import subprocess
import sys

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
    np.save("x.npy", normal(3, 2))
    np.save("y.npy", normal(2))
    np.savez("both.npz", x=normal(3, 2), y=normal(2))


def test_compile_then_run():
    subprocess.run(["relax", "compile", "é model.onnx", "-o", "model.so"], check=True)
    for inputs in (["x.npy", "y.npy"], ["y=y.npy", "x=x.npy"], ["both.npz"]):
        assert main(["run", "model.so", "-o", "z.npy", *inputs]) == 0
        assert_same(np.load("z.npy"), normal(3, 2) - normal(2))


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
    ],
)
def test_errors(arguments, message, capsys):
    assert main(arguments) == 1
    assert message in capsys.readouterr().err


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
