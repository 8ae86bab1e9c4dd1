"""Checks an installed relax-mlir: `check_install.py MINILM.onnx PEER...`. See check_wheel.sh."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime

# Each package works before the next is imported, and again when all are there.
_USES = {
    "relax_mlir": """
import relax_mlir as rx
from relax_mlir.frontend.onnx import from_onnx
results.append(rx.compile(from_onnx(model))(**inputs))
""",
    "onnxruntime": """
import onnxruntime
results.append(onnxruntime.InferenceSession(model).run(None, inputs)[0])
""",
    "torch": """
import torch
layer, x = torch.nn.Linear(8, 4), torch.randn(3, 8)
with torch.no_grad():
    torch.testing.assert_close(torch.compile(layer, backend="relax")(x), layer(x))
""",
}
_START = """
import sys, numpy as np
model, inputs, results = sys.argv[1], dict(np.load("inputs.npz")), []
"""
_END = "assert max(np.abs(result - results[0]).max() for result in results) < 1e-4"


def check_command_line(model: str) -> None:
    ids = np.random.default_rng(0).integers(1000, 30000, (2, 16))
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    np.savez("inputs.npz", **inputs)
    subprocess.run(["relax", "compile", model, "-o", "minilm.so"], check=True)
    subprocess.run(["relax", "run", "minilm.so", "inputs.npz", "-o", "out.npy"], check=True)
    expected = onnxruntime.InferenceSession(model).run(None, inputs)[0]
    error = np.abs(np.load("out.npy") - expected).max()
    print(f"MiniLM is within {error:.1e} of ONNX Runtime")
    assert error < 1e-4


def check_one_process(model: str, order: list[str]) -> None:
    script = "".join([_START, *(_USES[name] for name in order * 2), _END])
    subprocess.run([sys.executable, "-c", script, model], check=True)
    print(f"one process holds {', then '.join(order)}")


def check_types() -> None:
    Path("typed.py").write_text("import relax_mlir as rx\nreveal_type(rx.compile(rx.IRModule()))\n")
    printed = subprocess.check_output(["mypy", "--strict", "typed.py"], text=True)
    assert "Executable" in printed, printed
    print("mypy finds the types")


if __name__ == "__main__":
    minilm, *peers = sys.argv[1:]
    check_command_line(minilm)
    check_one_process(minilm, ["relax_mlir", *peers])
    check_one_process(minilm, [*peers[::-1], "relax_mlir"])
    check_types()
