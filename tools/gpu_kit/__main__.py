"""Writes the GPU kit: one file that Python runs, with the runtime, compiled models and results."""

import argparse
import lzma
import pickle
import sys
import time
import zipfile
from pathlib import Path

_HERE = Path(__file__).resolve().parent
_ROOT = _HERE.parents[1]
sys.path += [str(_ROOT / "test" / "python" / "support"), str(_ROOT / "tools")]

from checks import SUITES  # noqa: E402
from importing import Imported, import_program  # noqa: E402
from programs import PROGRAMS  # noqa: E402
from records import Case  # noqa: E402

import relax_mlir as rx  # noqa: E402
from assemble_runtime import runtime_sources  # noqa: E402

_MOST_BYTES = 60_000_000


def _import(name: str) -> Imported:
    if name in PROGRAMS:
        return import_program(name)
    checks = list(SUITES[name]())
    mod = rx.IRModule({calls[0].function: function for function, calls in checks})
    return Imported.of(mod, {}, [call for _, calls in checks for call in calls])


def _compile(name: str, target: str, folder: Path, *, reuse: bool) -> Case:
    kept = folder / f"{name}.pickle"
    if not (reuse and kept.exists()):
        kept.write_bytes(pickle.dumps(_import(name)))
    imported = pickle.loads(kept.read_bytes())
    return Case.of(name, rx.compile(imported.module(), target), imported.calls, imported.seeded)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("names", nargs="*", choices=[*SUITES, *PROGRAMS], help="by default, all")
    parser.add_argument("--target", default="vulkan -features=portable -mcpu=x86-64")
    parser.add_argument("--reuse", action="store_true", help="compile the last run's modules again")
    options = parser.parse_args()
    for folder in options.archive.parent, (modules := _ROOT / "build" / "gpu-kit"):
        folder.mkdir(parents=True, exist_ok=True)

    with zipfile.ZipFile(options.archive, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, path in runtime_sources().items():
            archive.write(path, name)
        for source in "records.py", "programs.py", "timing.py":
            archive.write(_HERE / source, source)
        archive.write(_HERE / "run.py", "__main__.py")
        for name in options.names or [*SUITES, *PROGRAMS]:
            start = time.monotonic()
            case = _compile(name, options.target, modules, reuse=options.reuse)
            contents = lzma.compress(pickle.dumps(case), preset=1)
            archive.writestr(f"cases/{name}", contents, zipfile.ZIP_STORED)
            print(f"{name}: {len(case.calls)} calls, {time.monotonic() - start:.0f} s", flush=True)
    if (size := options.archive.stat().st_size) > _MOST_BYTES:
        sys.exit(f"{options.archive} has {size:,} bytes, which is too many to carry about")
    print(f"{options.archive}: {size / 1e6:.1f} MB")


main()
