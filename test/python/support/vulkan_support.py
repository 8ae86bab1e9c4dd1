"""Running on Vulkan with every check that Khronos offers."""

import gc
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import relax_mlir as rx
from relax_mlir import relax

rng = np.random.default_rng(0)

VALIDATION = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_VALIDATE_SYNC": "1",
    "VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "1",
}


@pytest.fixture(autouse=True)
def validated(monkeypatch, capfd):
    """Fails a test about which the validation layer has anything to say."""
    for name, value in VALIDATION.items():
        monkeypatch.setenv(name, value)
    yield
    gc.collect()
    assert "Validation" not in "".join(capfd.readouterr())


def compiled(mod, target="vulkan", **options):
    exe = rx.compile(mod, target, **options)
    validator = Path(os.environ["RX_TOOLCHAIN"], "vulkan", "bin", "spirv-val")
    for shader in rx.vulkan.shaders(exe):
        command = [validator, "--target-env", "vulkan1.2", "-"]
        result = subprocess.run(command, input=shader.spirv, capture_output=True, check=False)
        assert not result.returncode, (shader.kernel, result.stderr)
    return exe


def floats(*shape):
    return rng.standard_normal(shape).astype("float32")


def module(body, *shapes, dtype="float32", vdevice=None):
    dtypes = [dtype] * len(shapes) if isinstance(dtype, str) else dtype
    params = [
        relax.Var(f"x{i}", relax.TensorStructInfo(shape, dtypes[i], vdevice=vdevice))
        for i, shape in enumerate(shapes)
    ]
    bb = relax.BlockBuilder()
    with bb.function("main", params):
        bb.emit_func_output(body(bb, *params))
    return bb.get()


def schedules(exe):
    return {shader.schedule for shader in rx.vulkan.shaders(exe)}
