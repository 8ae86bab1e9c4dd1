"""Generated code, kept on disk under a digest of all that it depends on.

An entry is a zip file, whose checksums show damage. It appears whole or not at all, so any number
of processes may share a directory. A cache that cannot be read or written only costs time.
"""

import contextlib
import hashlib
import json
import os
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from _relax_mlir import native

from .errors import Error
from .files import open_regular, replacing

_MOST_BYTES = 256 << 20


class Code(NamedTuple):
    object_files: list[bytes]
    interface: dict[str, Any]
    features: list[str]


def _directory() -> Path:
    if chosen := os.environ.get("RELAX_CACHE_DIR"):
        return Path(chosen)
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "relax-mlir", "code")


def is_on() -> bool:
    return os.environ.get("RELAX_CACHE_DIR") != ""


def entry_for(*inputs: object) -> Path:
    compiler = os.stat(native.__file__)
    key = repr((compiler.st_size, compiler.st_mtime_ns, *inputs))
    return _directory() / f"{hashlib.sha256(key.encode()).hexdigest()}.zip"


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
        _drop_oldest(entry.parent)


def _drop_oldest(directory: Path) -> None:
    entries = [(path.stat(), path) for path in directory.glob("[0-9a-f]" * 64 + ".zip")]
    room = _MOST_BYTES
    for status, path in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        if (room := room - status.st_size) < 0:
            path.unlink(missing_ok=True)
