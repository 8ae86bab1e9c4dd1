"""Uses the runtime's wheel, in an environment without the compiler: check_runtime.py STORED MODEL.

STORED is the tests' folder of that name. MODEL is a compiled model, beside an .npz of that stem
with its inputs and its `expected` result.
"""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

import relax_mlir as rx
from relax_mlir.runtime.instance import fast_call

stored, path = map(Path, sys.argv[1:])
assert fast_call and "_relax_mlir_runtime" in rx.__file__

x = np.ones((3, 8), "float32")
old = rx.load(stored / "version-1.so")
for model in old, pickle.loads((stored / "version-1.executable.pickle").read_bytes()):
    np.testing.assert_array_equal(model(x), x @ np.arange(80).reshape(8, 10))

inputs = dict(np.load(path.with_suffix(".npz")))
expected, model = inputs.pop("expected"), rx.load(path)
np.savez("inputs.npz", **inputs)
relax = Path(sys.executable).with_name("relax")
subprocess.run([relax, "run", path, "inputs.npz", "-q", "-o", "result.npy"], check=True)
for result in model(**inputs), pickle.loads(pickle.dumps(model))(**inputs), np.load("result.npy"):
    np.testing.assert_allclose(result, expected, atol=1e-4)

refusal = subprocess.run([relax, "run", "model.onnx"], capture_output=True, text=True)
assert refusal.returncode == 1 and "needs the compiler" in refusal.stderr, refusal.stderr
try:
    print(rx.compile)
except rx.Error as error:
    print(f"The runtime works on Python {sys.version.split()[0]}, and says: {error}")
else:
    sys.exit("the compiler is installed")
