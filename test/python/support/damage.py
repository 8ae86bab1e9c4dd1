"""Reads damaged files under a 4 GB cap, and prints how many were refused and accepted.

Anything but `rx.Error`, a crash or a hang ends the process: `damage.py KIND COUNT [SEED]`.
"""

import faulthandler
import random
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy

import relax_mlir as rx
from compiling import module_of
from relax_mlir import relax, testing
from relax_mlir.checkpoints import Checkpoint

PIECES = [
    b"\0",
    b"\xff" * 8,
    b"9" * 19,
    b"-1",
    b"0",
    b"(" * 300,
    b"{",
    b"}",
    b'"',
    b"%0",
    b"?",
    b" ",
]


def damaged(contents, choose):
    data = bytearray(contents)
    # Nothing at all is the text of an empty module.
    while data in (contents, b""):
        for _ in range(choose.choice([1, 1, 2, 8])):
            # Headers are short, and matter most.
            at = choose.randrange(choose.choice([len(data), len(data), min(len(data), 400)]) + 1)
            length, other = choose.choice([1, 1, 4, 60]), choose.randrange(len(data) + 1)
            match choose.randrange(8):
                case 0:
                    del data[at:]
                case 1:
                    del data[at : at + length]
                case 2:
                    data[at:at] = data[other : other + length]
                case 3:
                    data[at : at + choose.randrange(2)] = choose.choice(PIECES)
                case 4:
                    data[at : at + length] = choose.randbytes(length)
                case _ if at < len(data):
                    data[at] ^= 1 << choose.randrange(8)
    return bytes(data)


def onnx_samples():
    from onnx_conformance import node_tests
    from relax_mlir.frontend.onnx import from_onnx

    def read(path):
        rx.run_pipeline(from_onnx(path), "relax-compile", remarks=[])

    for name, test in node_tests().items():
        if "expanded" not in name:
            yield test.model.SerializeToString(), read


def samples(kind, path):
    """Each whole file, with the function that reads one."""
    if kind == "onnx":
        yield from onnx_samples()
    elif kind == "checkpoint":
        arrays = {dtype: np.ones((2, 3), dtype) for dtype in ("float32", "float16", "int8", "bool")}
        yield safetensors.numpy.save(arrays), lambda path: dict(Checkpoint(path))
    elif kind == "compiled":
        for target in ("cpu", "cpu -mcpu=x86-64-v2,x86-64"):
            mod = module_of(lambda _, x: x @ relax.const(np.ones((200, 99), "f")), x=["n", 200])
            rx.compile(mod, target).save(path)
            yield path.read_bytes(), rx.load
    else:
        yield from module_samples(kind, path)


def module_samples(kind, path):
    for seed in range(30):
        mod = testing.random_module(seed)
        if kind == "saved":
            mod.save(path)
            yield path.read_bytes(), rx.IRModule.load
            continue
        whole = mod.bytecode() if kind == "bytecode" else mod.text(locations=seed % 2 > 0).encode()

        def read(path, params=mod.params):
            rx.run_pipeline(
                rx.IRModule.parse(path.read_bytes(), params), "relax-compile", remarks=[]
            )

        yield whole, read


def main(kind, count, seed=0):
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    faulthandler.enable()
    choose, accepted = random.Random(int(seed)), 0
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "file")
        files = list(samples(kind, path))
        for _ in range(int(count)):
            whole, read = choose.choice(files)
            path.write_bytes(damaged(whole, choose))
            faulthandler.dump_traceback_later(60, exit=True)
            try:
                read(path)
                accepted += 1
            except rx.Error:
                pass
    print(int(count) - accepted, accepted)


if __name__ == "__main__":
    main(*sys.argv[1:])
