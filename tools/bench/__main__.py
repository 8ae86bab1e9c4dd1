"""Runs the benchmarks: `tools/env python tools/bench [NAME...]`. Keep the machine idle."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from timing import describe_machine

BENCHMARKS = (
    "models",
    "beside_compilers",
    "torch_compile",
    "precision",
    "operators",
    "attention",
    "tuner",
    "llm",
    "llm_startup",
    "footprint",
    "startup",
    "te_matmul",
    "hand_matmul",
    "inout_row",
    "realize_vdevice",
    "weight_sharing",
    "on_vulkan",
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or BENCHMARKS
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"no benchmark is named {', '.join(unknown)}")
    print(describe_machine(), flush=True)
    failures, uncached = 0, os.environ | {"RELAX_CACHE_DIR": ""}
    for name in names:
        print(flush=True)
        # A process each, so that none sees another's memory or threads.
        script = Path(__file__).with_name(f"{name}.py")
        run = subprocess.run([sys.executable, script], env=uncached, check=False)
        failures += run.returncode != 0
    return int(failures > 0)


sys.exit(main())
