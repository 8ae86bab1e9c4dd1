"""Runs clang-tidy on the C and C++ files changed since a commit, for as long as it may."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / (os.environ.get("RX_BUILD_DIR") or "build")
TARGET = "x86_64-conda-linux-gnu"


def changed_files(base: str) -> set[Path] | None:
    """None if git cannot tell, as in a clone of one commit."""
    diff = subprocess.run(
        ["git", "diff", "--name-only", "-z", base], cwd=ROOT, capture_output=True, text=True
    )
    return None if diff.returncode else {ROOT / name for name in diff.stdout.split("\0")}


def sources_of(unit: Path) -> list[Path]:
    """With RX_UNITY, the compiler is given files that only include a folder's."""
    if unit.parent.name != "Unity":
        return [unit]
    return list(map(Path, re.findall(r'^#include "(.*)"$', unit.read_text(), re.MULTILINE)))


def clang_flags(command: str) -> list[str]:
    """GCC's flags for preprocessing, with the precompiled header as plain text."""
    toolchain = Path(os.environ["RX_TOOLCHAIN"])
    flags = [f"--target={TARGET}", f"--gcc-toolchain={toolchain}", "-w"]
    flags += [f"--sysroot={toolchain / TARGET / 'sysroot'}"]
    words = iter(shlex.split(command))
    for word in words:
        if word.startswith(("-D", "-I", "-std=")):
            flags.append(word)
        elif word == "-isystem":
            flags += [word, next(words)]
    is_cxx = any(flag.startswith("-std=c++") for flag in flags)
    return [*flags, "-include", str(ROOT / "lib" / "Precompiled.h")] if is_cxx else flags


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base", default="HEAD~1", help="default: HEAD~1")
    parser.add_argument("--all", action="store_true", help="check every file")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start none after this")
    options = parser.parse_args()

    changed = None if options.all else changed_files(options.base)
    commands = {
        path: entry["command"]
        for entry in json.loads((BUILD / "compile_commands.json").read_text())
        for path in sources_of(Path(entry["file"]))
        if path.suffix in (".c", ".cpp") and path.is_relative_to(ROOT)
        if changed is None or {path, path.with_suffix(".h")} & changed
    }
    deadline = time.monotonic() + options.seconds

    def check(path: Path) -> bool | None:
        if time.monotonic() > deadline:
            return None
        command = ["clang-tidy", "--quiet", str(path), "--", *clang_flags(commands[path])]
        result = subprocess.run(command, capture_output=True, text=True)
        print(f"clang-tidy {path.relative_to(ROOT)}\n{result.stdout}", end="", flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, commands))
    print(
        f"clang-tidy: {results.count(True)} files passed, {results.count(False)} failed, "
        f"{results.count(None)} not checked for lack of time"
    )
    return int(False in results)


if __name__ == "__main__":
    sys.exit(main())
