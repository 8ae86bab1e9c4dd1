"""Install environment.yml in the user's cache, once, and print where it is.

Runs on any plain Python 3: the packages that it needs go into a throwaway virtual environment.
"""

from __future__ import annotations

import asyncio
import fcntl
import hashlib
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

ENVIRONMENT_FILE = Path(__file__).resolve().parents[1] / "environment.yml"
REQUIREMENTS_FILE = Path(__file__).resolve().with_name("requirements.txt")
VULKAN_FILE = Path(__file__).resolve().with_name("vulkan.yml")
AARCH64_FILE = Path(__file__).resolve().with_name("aarch64.yml")
INSTALLER_PACKAGES = ["py-rattler>=0.30,<0.31", "pyyaml"]


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "relax-mlir"


def ensure_toolchain() -> Path:
    """Return the toolchain's prefix, installing it first if need be."""
    prefix = _ensure_compilers()
    # Mesa brings another LLVM.
    _ensure_extra(
        prefix / "vulkan",
        VULKAN_FILE,
        "Vulkan's loader, tools and a software driver",
        lambda: _keep_symbols_apart((prefix / "lib" / "libLLVM-19.so").resolve()),
    )
    _ensure_extra(prefix / "aarch64", AARCH64_FILE, "the C library for AArch64")
    return prefix


def _ensure_extra(
    prefix: Path, file: Path, what: str, finish: Callable[[], None] = lambda: None
) -> None:
    complete, wanted = prefix / ".complete", file.read_bytes()
    if complete.exists() and complete.read_bytes() == wanted:
        return
    with open(prefix.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists() or complete.read_bytes() != wanted:
            shutil.rmtree(prefix, ignore_errors=True)
            _report(f"installing {what} in {prefix}")
            _install_with_fresh_installer(file, prefix)
            finish()
            complete.write_bytes(wanted)


def _keep_symbols_apart(library: Path) -> None:
    """Makes LLVM's "unique" symbols weak.

    A process has one of each, whatever their versions, so a driver with another LLVM, as Mesa's
    have, would call through our tables and crash.
    """
    dynamic_symbols, unique_object, weak_object = 11, 0xA1, 0x21
    image = bytearray(library.read_bytes())
    table, size, count = struct.unpack_from("<Q10xHH", image, 0x28)
    sections = [struct.unpack_from("<4xI16xQQI", image, table + i * size) for i in range(count)]
    _, start, length, link = next(each for each in sections if each[0] == dynamic_symbols)
    for symbol in range(start, start + length, 24):
        offset, info = struct.unpack_from("<IB", image, symbol)
        name = sections[link][1] + offset
        if info == unique_object and b"4llvm" in image[name : image.index(0, name)]:
            image[symbol + 4] = weak_object
    # A new file, since the old one may be in use, and is linked to the package cache's.
    changed = library.with_suffix(".changed")
    changed.write_bytes(image)
    shutil.copystat(library, changed)
    changed.replace(library)


def _ensure_compilers() -> Path:
    digest = hashlib.sha256(ENVIRONMENT_FILE.read_bytes()).hexdigest()[:12]
    prefix = cache_directory() / f"toolchain-{digest}"
    complete = prefix / ".complete"
    # Holds the requirements that were installed last.
    installed, wanted = prefix / ".requirements", REQUIREMENTS_FILE.read_bytes()
    if installed.exists() and installed.read_bytes() == wanted:
        return prefix
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(prefix.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            _report(f"installing MLIR, a C++ compiler and the test tools (about 5 GB) in {prefix}")
            _install_with_fresh_installer(ENVIRONMENT_FILE, prefix)
            complete.touch()
        if not installed.exists() or installed.read_bytes() != wanted:
            _report("installing Python packages")
            pip = [prefix / "bin" / "python", "-m", "pip"]
            _run(*pip, "install", "--quiet", "--requirement", REQUIREMENTS_FILE)
            _share_cxx_library(prefix)
            installed.write_bytes(wanted)
    return prefix


def _share_cxx_library(prefix: Path) -> None:
    """Imported first, ONNX Runtime would load the system's libstdc++, too old for our PyTorch."""
    libraries = prefix.glob("lib/python3.12/site-packages/onnxruntime/capi/*.so")
    _run(prefix / "bin" / "patchelf", "--add-rpath", prefix / "lib", *libraries)


def _report(message: str) -> None:
    print(f"[toolchain] {message}", file=sys.stderr, flush=True)


def _run(*command: str | Path) -> None:
    # A caller's PYTHONPATH (pip sets one while it builds a wheel) is not meant for other Pythons.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    subprocess.run(command, check=True, stdout=sys.stderr, env=environment)


def _install_with_fresh_installer(file: Path, prefix: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        python = Path(scratch, "bin", "python")
        _run(sys.executable, "-m", "venv", scratch)
        _run(python, "-m", "pip", "install", "--quiet", *INSTALLER_PACKAGES)
        _run(python, __file__, "--install", file, prefix)


async def _install(file: Path, prefix: Path) -> None:
    import rattler
    import yaml

    environment = yaml.safe_load(file.read_text(encoding="utf-8"))
    _report("resolving packages")
    records = await rattler.solve(
        environment["channels"],
        environment["dependencies"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    _report(f"downloading {len(records)} packages")
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


def main() -> None:
    try:
        if sys.argv[1:2] == ["--install"]:
            asyncio.run(_install(Path(sys.argv[2]), Path(sys.argv[3])))
        else:
            print(ensure_toolchain())
    except subprocess.CalledProcessError as error:
        sys.exit(f"[toolchain] this step failed: {' '.join(map(str, error.cmd))}")


if __name__ == "__main__":
    main()
