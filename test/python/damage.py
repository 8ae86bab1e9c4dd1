"""Reads damaged files under a 4 GB cap, and prints how many were refused and accepted.

Anything but `rx.Error`, a crash or a hang ends the process: `damage.py KIND COUNT [SEED]`.
"""

import faulthandler
import random
import resource
import sys
import tempfile
from pathlib import Path

import relax_mlir as rx
from relax_mlir import testing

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


def samples(kind, path):
    """Each whole file, with the function that reads one."""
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
