"""Packs the wheels of relax-mlir-runtime, which run compiled models, and prints the files."""

import argparse
import os
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
from wheel.wheelfile import WheelFile

from assemble_wheel import BUILD, PROJECT, ROOT, TOOLCHAIN, licences_of, write_dist_info

RUNTIME = {
    **PROJECT,
    "name": "relax-mlir-runtime",
    "description": "Runs the models that relax-mlir has compiled",
    "requires-python": ">=3.11",
    # The first that reads the pickles of NumPy 2.
    "dependencies": ["numpy>=1.26.1"],
    "optional-dependencies": {"bfloat16": ["ml_dtypes>=0.5"]},
    "scripts": {"relax": PROJECT["scripts"]["relax"]},
    "entry-points": {},
}
_MODULES = "__init__ errors extras files hooks spellings vulkan wiring runtime/* cli/*"


def runtime_sources() -> dict[str, Path]:
    """By their names within the package's parent folder."""
    base = ROOT / "python"
    paths = (path for name in _MODULES.split() for path in base.glob(f"relax_mlir/{name}.py"))
    return {str(path.relative_to(base)): path for path in sorted(paths) if path.stem != "opt"}


def _extension(machine: str, scratch: Path) -> Path:
    if machine == "x86_64":
        return BUILD / "python" / "_relax_mlir" / "fast_call.abi3.so"
    # Within the stable ABI, the headers of Python and NumPy are the same for both processors.
    sysroot = TOOLCHAIN / "aarch64" / "aarch64-conda-linux-gnu" / "sysroot"
    includes = ROOT, sysconfig.get_path("include"), np.get_include()
    command = ["clang", "--no-default-config", "--target=aarch64-linux-gnu", f"--sysroot={sysroot}"]
    command += ["-O2", "-shared", "-fPIC", "-mno-outline-atomics", "-fuse-ld=lld", "-nostdlib"]
    command += [*(f"-I{folder}" for folder in includes), os.fspath(ROOT / "lib/CAPI/FastCall.c")]
    command += [f"-L{sysroot}/usr/lib64", "-lpthread", "-lc", "-o", f"{scratch}/extension.so"]
    subprocess.run(command, check=True)
    return scratch / "extension.so"


def write_runtime(directory: Path, machine: str) -> Path:
    tag = f"cp311-abi3-manylinux_2_17_{machine}"
    name = f"relax_mlir_runtime-{RUNTIME['version']}-{tag}.whl"
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        files = {"_relax_mlir/fast_call.abi3.so": _extension(machine, Path(scratch))}
        with WheelFile(Path(scratch, name), "w") as wheel:
            wheel.write(str(ROOT / "tools" / "runtime_entry.py"), "relax_mlir.py")
            for inner, source in (files | runtime_sources()).items():
                wheel.write(str(source), f"_relax_mlir_runtime/{inner}")
            write_dist_info(wheel, RUNTIME, tag, licences_of({}, ["numpy"]))
        return Path(scratch, name).replace(directory / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    (directory := parser.parse_args().directory).mkdir(parents=True, exist_ok=True)
    for machine in "x86_64", "aarch64":
        print(write_runtime(directory, machine))


if __name__ == "__main__":
    main()
