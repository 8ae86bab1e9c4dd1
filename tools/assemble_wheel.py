"""Packs the built package, with the parts of MLIR and LLVM that it needs, and prints the file."""

import argparse
import io
import json
import os
import re
import shutil
import subprocess
import sysconfig
import tarfile
import tempfile
import tomllib
from pathlib import Path

from wheel.wheelfile import WheelFile

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / (os.environ.get("RX_BUILD_DIR") or "build")
TOOLCHAIN = Path(os.environ["RX_TOOLCHAIN"]).resolve()
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
STEM = f"{PROJECT['name'].replace('-', '_')}-{PROJECT['version']}"
#: The wheel is for CPython 3.12 alone, which Requires-Python enforces. With the tag cp312, pip on
#: another version would say only that the wheel is not supported, and not which Python it needs.
TAG = f"py3-none-{sysconfig.get_platform().replace('-', '_')}"
#: One process can hold only one copy of these, so the system's are used.
SYSTEM_LIBRARIES = ("libstdc++", "libgcc_s")


def is_dynamic(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF" and path.suffix != ".o"


def toolchain_libraries(binary: Path) -> dict[str, Path]:
    listing = subprocess.run(["ldd", binary], check=True, capture_output=True, text=True).stdout
    return {
        name: Path(path).resolve()
        for name, path in re.findall(r"^\s*(\S+) => (.+) \(0x", listing, re.MULTILINE)
        if Path(path).resolve().parent == TOOLCHAIN / "lib"
        and not name.startswith(SYSTEM_LIBRARIES)
    }


def collect_files() -> dict[str, Path]:
    """From a name in the wheel to its source. `mlir` cannot be renamed, so it is vendored as is."""
    files = {}
    site = Path(sysconfig.get_path("platlib"))
    for base, pattern in (
        (ROOT / "python", "*"),
        (BUILD / "python", "_relax_mlir"),
        (site, "mlir"),
    ):
        for path in base.glob(f"{pattern}/**/*"):
            name = path.relative_to(base)
            is_alias = base == site and path.is_symlink()
            if path.is_file() and not is_alias and not {"__pycache__", "include"} & set(name.parts):
                files[str(name)] = path.resolve()
    for binary in [path for path in files.values() if is_dynamic(path)]:
        for name, path in toolchain_libraries(binary).items():
            files[f"_relax_mlir/libs/{name}"] = path
    return files


def vendored_licences(files: dict[str, Path]) -> dict[str, str]:
    """A list of the packages that `files` come from, and the texts of their licences."""
    sources = {str(p.relative_to(TOOLCHAIN)) for p in files.values() if p.is_relative_to(TOOLCHAIN)}
    listing = "This wheel holds files of these conda-forge packages, under their licences:\n\n"
    texts = {}
    for record in sorted(TOOLCHAIN.glob("conda-meta/*.json")):
        package = json.loads(record.read_text(encoding="utf-8"))
        if not sources.intersection(package["files"]):
            continue
        listing += f"{package['name']} {package['version']}: {package['license']}\n"
        folder = Path(package["extracted_package_dir"], "info", "licenses")
        for path in filter(Path.is_file, folder.rglob("*")):
            name = f"licenses/{package['name']}/{path.relative_to(folder)}"
            texts[name] = path.read_text(encoding="utf-8", errors="replace")
    return {"licenses/VENDORED": listing, **texts}


def metadata() -> str:
    fields = [
        "Metadata-Version: 2.4",
        f"Name: {PROJECT['name']}",
        f"Version: {PROJECT['version']}",
        f"Summary: {PROJECT['description']}",
        f"License-Expression: {PROJECT['license']}",
        f"Requires-Python: {PROJECT['requires-python']}",
        *(f"Requires-Dist: {requirement}" for requirement in PROJECT["dependencies"]),
        *(
            line
            for extra, requirements in PROJECT["optional-dependencies"].items()
            for line in (
                f"Provides-Extra: {extra}",
                *(f'Requires-Dist: {needed}; extra == "{extra}"' for needed in requirements),
            )
        ),
        "Description-Content-Type: text/markdown",
    ]
    return "\n".join(fields) + "\n\n" + (ROOT / PROJECT["readme"]).read_text(encoding="utf-8")


def entry_points() -> str:
    groups = {"console_scripts": PROJECT["scripts"], **PROJECT["entry-points"]}
    return "".join(
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
        for group, entries in groups.items()
    )


def write_wheel(path: Path, scratch: Path) -> None:
    files = collect_files()
    with WheelFile(path, "w") as wheel:
        for name, source in sorted(files.items()):
            if is_dynamic(source):
                source = shutil.copy(source, scratch / "binary")
                up = "$ORIGIN/" + "../" * name.count("/")
                rpath = f"{up}_relax_mlir/libs:{up}mlir/_mlir_libs"
                subprocess.run(
                    ["patchelf", "--force-rpath", "--set-rpath", rpath, source], check=True
                )
            wheel.write(str(source), name)
        for name, text in {
            "METADATA": metadata(),
            "WHEEL": "Wheel-Version: 1.0\nGenerator: relax-mlir\nRoot-Is-Purelib: false\n"
            f"Tag: {TAG}\n",
            "entry_points.txt": entry_points(),
            "licenses/LICENSE": (ROOT / "LICENSE").read_text(encoding="utf-8"),
            **vendored_licences(files),
        }.items():
            wheel.writestr(f"{STEM}.dist-info/{name}", text)


def write_sdist(path: Path) -> None:
    tracked = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, check=True, capture_output=True)
    with tarfile.open(path, "w:gz") as archive:
        for name in filter(None, tracked.stdout.decode().split("\0")):
            archive.add(ROOT / name, f"{STEM}/{name}")
        entry, text = tarfile.TarInfo(f"{STEM}/PKG-INFO"), metadata().encode()
        entry.size = len(text)
        archive.addfile(entry, io.BytesIO(text))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--sdist", action="store_true", help="pack the sources instead")
    options = parser.parse_args()
    options.directory.mkdir(parents=True, exist_ok=True)
    name = f"{STEM}.tar.gz" if options.sdist else f"{STEM}-{TAG}.whl"
    with tempfile.TemporaryDirectory(dir=options.directory) as scratch:
        partial = Path(scratch, name)
        if options.sdist:
            write_sdist(partial)
        else:
            write_wheel(partial, Path(scratch))
        print(partial.replace(options.directory / name))


if __name__ == "__main__":
    main()
