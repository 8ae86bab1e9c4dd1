"""Runs a model with IREE or TVM on the CPU: `compilers.py ENGINE MODEL.onnx THREADS`.

It runs on the peers' Python, since each brings another LLVM. It reads a pickled list of arrays,
compiles for their sizes, and writes the first result. Each further byte asks for another call.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx

_BRIEF = "--mlir-print-op-on-diagnostic=false"


def with_sizes_of(inputs: list[Any], path: str) -> onnx.ModelProto:
    model = onnx.load(path)
    for parameter, array in zip(model.graph.input, inputs, strict=True):
        for dimension, size in zip(parameter.type.tensor_type.shape.dim, array.shape, strict=True):
            dimension.dim_value = size
    del model.graph.value_info[:]
    return model


def compile_with_iree(model: onnx.ModelProto, *flags: str) -> bytes:
    tools, opset = Path(sys.executable).parent, str(max(17, model.opset_import[0].version))
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(model, Path(scratch, "in.onnx"))
        for command in (
            [tools / "iree-import-onnx", "in.onnx", "--opset-version", opset, "-o", "in.mlir"],
            [tools / "iree-compile", "in.mlir", *flags, _BRIEF, "-o", "out.vmfb"],
        ):
            subprocess.run(command, cwd=scratch, check=True)
        return Path(scratch, "out.vmfb").read_bytes()


def iree_entry(code: bytes, driver: str) -> Callable[..., Any]:
    import iree.runtime

    module = iree.runtime.load_vm_flatbuffer(code, driver=driver)
    [name] = [n for n in module.vm_module.function_names if "$" not in n and n != "__init"]
    return module[name]


def iree(model: onnx.ModelProto, inputs: list[Any], threads: str) -> Callable[[], Any]:
    import iree.runtime

    code = compile_with_iree(
        model,
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
        "--iree-opt-level=O3",
        "--iree-opt-data-tiling",
        "--iree-llvmcpu-stack-allocation-limit=131072",
    )
    iree.runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
    function = iree_entry(code, "local-task")

    def call() -> Any:
        result = function(*inputs)
        return (result[0] if isinstance(result, tuple) else result).to_host()

    return call


def tvm(model: onnx.ModelProto, inputs: list[Any], threads: str) -> Callable[[], Any]:
    """Untuned."""
    os.environ["TVM_NUM_THREADS"] = threads
    import tvm
    from tvm.relax.frontend.onnx import from_onnx

    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    machine = tvm.relax.VirtualMachine(tvm.compile(from_onnx(model), target), tvm.cpu())
    tensors = [tvm.runtime.tensor(array) for array in inputs]

    def call() -> Any:
        result = machine["main"](*tensors)
        return (result if hasattr(result, "numpy") else result[0]).numpy()

    return call


def main(engine: str, path: str, threads: str) -> None:
    # Whatever the engine prints must stay out of the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    inputs = pickle.load(sys.stdin.buffer)
    call = {"IREE": iree, "TVM": tvm}[engine](with_sizes_of(inputs, path), inputs, threads)
    pickle.dump(call(), answers)
    answers.flush()
    while sys.stdin.buffer.read(1):
        call()
        answers.write(b".")
        answers.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
