"""Install environment.yml in the user's cache, once, and print where it is.

Runs on any plain Python 3: the packages that it needs go into a throwaway virtual environment.
"""

from __future__ import annotations

import asyncio
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ENVIRONMENT_FILE = Path(__file__).resolve().parents[1] / "environment.yml"
REQUIREMENTS_FILE = Path(__file__).resolve().with_name("requirements.txt")
INSTALLER_PACKAGES = ["py-rattler>=0.30,<0.31", "pyyaml"]


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "relax-mlir"


def ensure_toolchain() -> Path:
    """Return the toolchain's prefix, installing it first if need be."""
    digest = hashlib.sha256(ENVIRONMENT_FILE.read_bytes()).hexdigest()[:12]
    prefix = cache_directory() / f"toolchain-{digest}"
    complete = prefix / ".complete"
    # Holds the requirements that were installed last.
    wanted = REQUIREMENTS_FILE.read_bytes()
    if complete.exists() and complete.read_bytes() == wanted:
        return prefix
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(prefix.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            _install_with_fresh_installer(prefix)
            complete.touch()
        if complete.read_bytes() != wanted:
            _report("installing Python packages")
            pip = [prefix / "bin" / "python", "-m", "pip"]
            _run(*pip, "install", "--quiet", "--requirement", REQUIREMENTS_FILE)
            complete.write_bytes(wanted)
    return prefix


def _report(message: str) -> None:
    print(f"[toolchain] {message}", file=sys.stderr, flush=True)


def _run(*command: str | Path) -> None:
    # A caller's PYTHONPATH (pip sets one while it builds a wheel) is not meant for other Pythons.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    subprocess.run(command, check=True, stdout=sys.stderr, env=environment)


def _install_with_fresh_installer(prefix: Path) -> None:
    _report(f"installing MLIR, a C++ compiler and the test tools (about 5 GB) in {prefix}")
    with tempfile.TemporaryDirectory() as scratch:
        python = Path(scratch, "bin", "python")
        _run(sys.executable, "-m", "venv", scratch)
        _run(python, "-m", "pip", "install", "--quiet", *INSTALLER_PACKAGES)
        _run(python, __file__, "--install", prefix)


async def _install(prefix: Path) -> None:
    import rattler
    import yaml

    environment = yaml.safe_load(ENVIRONMENT_FILE.read_text(encoding="utf-8"))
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
            asyncio.run(_install(Path(sys.argv[2])))
        else:
            print(ensure_toolchain())
    except subprocess.CalledProcessError as error:
        sys.exit(f"[toolchain] this step failed: {' '.join(map(str, error.cmd))}")


if __name__ == "__main__":
    main()
