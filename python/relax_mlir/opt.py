"""`relax-opt`, run inside the Python extension."""

import os
import signal
import sys


def main() -> int:
    from _relax_mlir import native

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return native.opt_main([b"relax-opt", *map(os.fsencode, sys.argv[1:])])
