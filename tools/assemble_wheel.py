"""Packs the built package, with the parts of MLIR and LLVM that it needs, and prints the file."""

import argparse
import io
import json
import os
import re
import subprocess
import sysconfig
import tarfile
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from wheel.wheelfile import WheelFile

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / (os.environ.get("RX_BUILD_DIR") or "build")
TOOLCHAIN = Path(os.environ["RX_TOOLCHAIN"]).resolve()
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
STEM = f"{PROJECT['name'].replace('-', '_')}-{PROJECT['version']}"
#: That is the first with the C++ library of GCC 12.
TAG = "cp312-cp312-manylinux_2_35_x86_64"
#: The packages whose headers or archives end up in what the build makes.
COMPILED_IN = ["compiler-rt_linux-64", "mlir", "numpy", "pybind11", "vulkan-headers"]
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


def licences_of(files: dict[str, Path], compiled_in: list[str]) -> dict[str, str]:
    """A list of those packages and the ones that `files` come from, and their licences' texts."""
    sources = {str(p.relative_to(TOOLCHAIN)) for p in files.values() if p.is_relative_to(TOOLCHAIN)}
    listing = "This wheel holds code of these conda-forge packages, under their licences:\n\n"
    texts = {}
    records = [*TOOLCHAIN.glob("conda-meta/*.json"), *TOOLCHAIN.glob("vulkan/conda-meta/vulkan-h*")]
    for record in sorted(records):
        package = json.loads(record.read_text(encoding="utf-8"))
        if package["name"] not in compiled_in and not sources.intersection(package["files"]):
            continue
        listing += f"{package['name']} {package['version']}: {package['license']}\n"
        folder = Path(package["extracted_package_dir"], "info", "licenses")
        for path in filter(Path.is_file, folder.rglob("*")):
            name = f"licenses/{package['name']}/{path.relative_to(folder)}"
            texts[name] = path.read_text(encoding="utf-8", errors="replace")
    return {"licenses/VENDORED": listing, **texts}


def metadata(project: dict[str, Any]) -> str:
    fields = [
        "Metadata-Version: 2.4",
        f"Name: {project['name']}",
        f"Version: {project['version']}",
        f"Summary: {project['description']}",
        f"License-Expression: {project['license']}",
        f"Requires-Python: {project['requires-python']}",
        *(f"Requires-Dist: {requirement}" for requirement in project["dependencies"]),
        *(
            line
            for extra, requirements in project["optional-dependencies"].items()
            for line in (
                f"Provides-Extra: {extra}",
                *(f'Requires-Dist: {needed}; extra == "{extra}"' for needed in requirements),
            )
        ),
        "Description-Content-Type: text/markdown",
    ]
    return "\n".join(fields) + "\n\n" + (ROOT / project["readme"]).read_text(encoding="utf-8")


def entry_points(project: dict[str, Any]) -> str:
    groups = {"console_scripts": project["scripts"], **project["entry-points"]}
    return "".join(
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
        for group, entries in groups.items()
    )


def write_dist_info(
    wheel: WheelFile, project: dict[str, Any], tag: str, licences: dict[str, str]
) -> None:
    for name, text in {
        "METADATA": metadata(project),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: relax-mlir\nRoot-Is-Purelib: false\nTag: {tag}\n",
        "entry_points.txt": entry_points(project),
        "licenses/LICENSE": (ROOT / "LICENSE").read_text(encoding="utf-8"),
        **licences,
    }.items():
        wheel.writestr(f"{wheel.dist_info_path}/{name}", text)


def write_wheel(path: Path, scratch: Path) -> None:
    files = collect_files()
    with WheelFile(path, "w") as wheel:
        for name, source in sorted(files.items()):
            if is_dynamic(source):
                # With its symbol tables, the wheel would pass the 100 MiB that indexes allow.
                subprocess.run(["llvm-strip", source, "-o", scratch / "binary"], check=True)
                source = scratch / "binary"
                up = "$ORIGIN/" + "../" * name.count("/")
                rpath = f"{up}_relax_mlir/libs:{up}mlir/_mlir_libs"
                subprocess.run(
                    ["patchelf", "--force-rpath", "--set-rpath", rpath, source], check=True
                )
            wheel.write(str(source), name)
        write_dist_info(wheel, PROJECT, TAG, licences_of(files, COMPILED_IN))


def write_sdist(path: Path) -> None:
    tracked = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, check=True, capture_output=True)
    with tarfile.open(path, "w:gz") as archive:
        for name in filter(None, tracked.stdout.decode().split("\0")):
            archive.add(ROOT / name, f"{STEM}/{name}")
        entry, text = tarfile.TarInfo(f"{STEM}/PKG-INFO"), metadata(PROJECT).encode()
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
