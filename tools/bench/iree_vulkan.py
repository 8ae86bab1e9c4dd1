"""Times IREE's Vulkan back end: `iree_vulkan.py MODEL.onnx INPUTS.npz RESULT.npz`.

It runs on the peers' Python, since IREE brings another LLVM. The sizes are fixed to the inputs'.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import iree.runtime
import numpy as np
import onnx
from timing import seconds

# IREE's default target is its only portable one, and has no 64-bit integers.
_FLAGS = "--iree-hal-target-device=vulkan", "--iree-input-demote-i64-to-i32"


def compile_model(path: str, inputs: list[np.ndarray], scratch: Path) -> bytes:
    model = onnx.load(path)
    for parameter, array in zip(model.graph.input, inputs, strict=True):
        for dimension, size in zip(parameter.type.tensor_type.shape.dim, array.shape, strict=True):
            dimension.dim_value = size
    del model.graph.value_info[:]
    onnx.save(model, scratch / "model.onnx")
    tools, opset = Path(sys.executable).parent, str(max(17, model.opset_import[0].version))
    for command in (
        [tools / "iree-import-onnx", "model.onnx", "--opset-version", opset, "-o", "model.mlir"],
        [tools / "iree-compile", "model.mlir", *_FLAGS, "-o", "model.vmfb"],
    ):
        subprocess.run(command, cwd=scratch, check=True)
    return (scratch / "model.vmfb").read_bytes()


def download(array: iree.runtime.DeviceArray) -> np.ndarray:
    """IREE 3.14's `to_host` gives Vulkan memory that is not aligned as the driver asks."""
    device, view, rt = array._device, array._buffer_view, iree.runtime
    staging = device.allocator.allocate_buffer(
        memory_type=int(rt.MemoryType.HOST_LOCAL | rt.MemoryType.DEVICE_VISIBLE),
        allowed_usage=int(rt.BufferUsage.TRANSFER_TARGET | rt.BufferUsage.MAPPING_SCOPED),
        allocation_size=view.byte_length,
    )
    semaphore = device.create_semaphore(0)
    before, after = (rt.HalFence.create_at(semaphore, step) for step in (0, 1))
    device.queue_copy(view.get_buffer(), staging, wait_semaphores=before, signal_semaphores=after)
    after.wait()
    return staging.map().asarray(view.shape, array.dtype).copy()


def main(path: str, inputs_path: str, result_path: str) -> None:
    inputs = list(np.load(inputs_path).values())
    with tempfile.TemporaryDirectory() as scratch:
        code = compile_model(path, inputs, Path(scratch))
    # IREE asks for the loader by name, and so gets the one that is loaded.
    ctypes.CDLL(os.environ.get("RELAX_VULKAN_LOADER") or "libvulkan.so.1")
    module = iree.runtime.load_vm_flatbuffer(code, driver="vulkan")
    [name] = [
        name for name in module.vm_module.function_names if "$" not in name and name != "__init"
    ]

    def call() -> np.ndarray:
        return download(module[name](*inputs))

    result = call()
    np.savez(result_path, result=result, seconds=[seconds(call) for _ in range(3)])


if __name__ == "__main__":
    main(*sys.argv[1:])
