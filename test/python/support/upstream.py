"""Running linalg on tensors with upstream MLIR alone: `mlir-opt`, and its execution engine."""

import ctypes
import subprocess

import numpy as np
from mlir import ir, runtime
from mlir.execution_engine import ExecutionEngine

LOWERING = [
    "--llvm-request-c-wrappers",
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops "
    "function-boundary-type-conversion=identity-layout-map",
    "--convert-linalg-to-loops",
    "--memref-expand",
    "--expand-strided-metadata",
    "--lower-affine",
    "--arith-expand",
    "--convert-math-to-funcs",
    "--convert-math-to-llvm",
    "--convert-math-to-libm",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]
_ELEMENTS = {"i1": ctypes.c_bool, "f32": ctypes.c_float, "f64": ctypes.c_double} | {
    f"i{bits}": getattr(ctypes, f"c_int{bits}") for bits in (8, 16, 32, 64)
}


def _pointer(value):
    return ctypes.pointer(ctypes.pointer(value))


def _descriptor(type_):
    element = _ELEMENTS[str(type_.element_type)]
    if not type_.rank:
        return runtime.make_zero_d_memref_descriptor(element)
    return runtime.make_nd_memref_descriptor(type_.rank, element)


def load(module):
    """`main` of what `to_linalg` gives, as a function from arrays to a list of arrays."""
    [main] = (op for op in module.body.operations if op.sym_name.value == "main")
    fields = [(f"r{k}", _descriptor(type_)) for k, type_ in enumerate(main.type.results)]
    results_type = type("Results", (ctypes.Structure,), {"_fields_": fields})
    text = module.operation.get_asm().encode()
    lowered = subprocess.run(["mlir-opt", *LOWERING], input=text, capture_output=True)
    assert not lowered.returncode, lowered.stderr.decode()[:2000]
    with ir.Context():
        engine = ExecutionEngine(ir.Module.parse(lowered.stdout.decode()))

    def call(*arrays):
        results, copies = results_type(), [np.array(x, order="C") for x in arrays]
        inputs = (_pointer(runtime.get_ranked_memref_descriptor(x)) for x in copies)
        engine.invoke("main", _pointer(results), *inputs)
        return [_array(getattr(results, name)) for name, _ in fields]

    return call


def _array(descriptor):
    if not hasattr(descriptor, "shape"):
        return np.array(descriptor.aligned[descriptor.offset])
    return runtime.ranked_memref_to_numpy([descriptor]).copy()
