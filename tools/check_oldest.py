"""Runs the tests that meet other packages, with the least versions that pyproject.toml declares.

Run it through `tools/env`. Its arguments go to pytest.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TESTS = [
    "c_api", "cli", "inference_session", "kernel_calls", "module", "nn", "onnx_import",
    "onnx_operators", "runtime", "saved_models", "storage", "torch_import", "visualize",
]  # fmt: skip
#: `transformers` refuses an older safetensors, and damaged files take long.
LEFT_OUT = "not llama and not damaged"


def main() -> int:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    # The toolchain's PyTorch is the least version already.
    declared = [*project["dependencies"], *project["optional-dependencies"]["onnx"]]
    least = [requirement.replace(">=", "==") for requirement in declared]
    print("with", *least, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        install = ["pip", "install", "--quiet", "--no-deps", "--target", folder, *least]
        subprocess.run([sys.executable, "-m", *install], check=True)
        files = [next(ROOT.glob(f"test/python/*/test_{name}.py")) for name in TESTS]
        command = [sys.executable, "-m", "pytest", *files, "-k", LEFT_OUT, *sys.argv[1:]]
        path = os.pathsep.join([folder, os.environ["PYTHONPATH"]])
        return subprocess.call(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": path})


if __name__ == "__main__":
    sys.exit(main())
