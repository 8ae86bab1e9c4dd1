"""Times IREE's Vulkan back end: `iree_vulkan.py MODEL.onnx INPUTS.npz RESULT.npz`.

It runs on the peers' Python, since IREE brings another LLVM. The sizes are fixed to the inputs'.
"""

import ctypes
import os
import sys

import iree.runtime
import numpy as np
from compilers import compile_with_iree, iree_entry, with_sizes_of
from timing import seconds

# IREE's default target is its only portable one, and has no 64-bit integers.
_FLAGS = "--iree-hal-target-device=vulkan", "--iree-input-demote-i64-to-i32"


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
    code = compile_with_iree(with_sizes_of(inputs, path), *_FLAGS)
    # IREE asks for the loader by name, and so gets the one that is loaded.
    ctypes.CDLL(os.environ.get("RELAX_VULKAN_LOADER") or "libvulkan.so.1")
    function = iree_entry(code, "vulkan")

    def call() -> np.ndarray:
        return download(function(*inputs))

    result = call()
    np.savez(result_path, result=result, seconds=[seconds(call) for _ in range(3)])


if __name__ == "__main__":
    main(*sys.argv[1:])
