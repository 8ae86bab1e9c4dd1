"""Generated code, kept on disk under a digest of all that it depends on.

An entry is a zip file, whose checksums show damage. It appears whole or not at all, so any number
of processes may share a directory. A cache that cannot be read or written only costs time.
"""

import contextlib
import hashlib
import importlib.util
import json
import os
import time
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from .errors import Error
from .files import open_regular, replacing

_MOST_BYTES = 256 << 20
#: Each write looks at them all.
_MOST_ENTRIES = 4096
#: A partial file that has not been written for so long is that of a process that was killed.
_ABANDONED_SECONDS = 3600


class Code(NamedTuple):
    object_files: list[bytes]
    interface: dict[str, Any]
    features: list[str]


def directory() -> Path:
    if chosen := os.environ.get("RELAX_CACHE_DIR"):
        return Path(chosen)
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "relax-mlir", "code")


def is_on() -> bool:
    return os.environ.get("RELAX_CACHE_DIR") != ""


def stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def compiler_stamp() -> list[tuple[int, int]]:
    """Of the native compiler and its runtime, found without loading them."""
    spec = importlib.util.find_spec("_relax_mlir.native")
    if not spec or not spec.origin:
        raise Error("the native compiler is not installed")
    return [stamp(Path(spec.origin)), stamp(Path(spec.origin).with_name("librelax_runtime.a"))]


def digest(inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()


def entry_for(*inputs: object) -> Path:
    return directory() / f"{digest((compiler_stamp(), *inputs))}.zip"


def read(entry: Path) -> Code | None:
    # A damaged zip file fails in many ways, and each means that there is no entry.
    with contextlib.suppress(Exception), open_regular(entry) as file, zipfile.ZipFile(file) as zip_:
        name, count, interface, features = json.loads(zip_.read("index"))
        if name == entry.name:
            code = Code([zip_.read(str(index)) for index in range(count)], interface, features)
            with contextlib.suppress(OSError):
                entry.touch()
            return code
    return None


def write(entry: Path, code: Code) -> None:
    with contextlib.suppress(OSError, Error):
        entry.parent.mkdir(0o700, parents=True, exist_ok=True)
        with replacing(entry) as partial, zipfile.ZipFile(partial, "w") as zip_:
            zip_.writestr("index", json.dumps([entry.name, len(code.object_files), *code[1:]]))
            for index, contents in enumerate(code.object_files):
                zip_.writestr(str(index), contents)
        drop_oldest(entry.parent, "[0-9a-f]" * 64 + ".zip", _MOST_BYTES)


def drop_oldest(folder: Path, pattern: str, room: int) -> None:
    """Keeps the entries that were used last, up to `room` bytes."""
    entries = []
    # Another process may drop any of them meanwhile.
    for path in folder.glob(pattern):
        with contextlib.suppress(FileNotFoundError):
            entries.append((path.stat(), path))
    for rank, (status, path) in enumerate(sorted(entries, key=lambda pair: -pair[0].st_mtime)):
        if (room := room - status.st_size) < 0 or rank >= _MOST_ENTRIES:
            path.unlink(missing_ok=True)
    for path in folder.glob("." + "[0-9a-f]" * 16 + ".tmp"):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                path.unlink()
