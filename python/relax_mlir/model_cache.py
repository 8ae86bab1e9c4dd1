"""Whole compiled models with their packed weights, kept so that a start needs no compiler.

An entry is a saved model, whose checksum shows damage. Its name is a digest of the choices that a
user made, and then one of all else that it depends on, so a newer entry replaces its older self.
"""

import contextlib
import contextvars
import functools
import mmap
import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from . import cache
from .errors import Error
from .files import open_regular, replacing
from .runtime import Executable, load, storage
from .runtime.processor import describe_host, thread_count

_MOST_BYTES = 16 << 30
_MADV_POPULATE_READ, _PIECE_BYTES = 22, 32 << 20
_PACKAGE = os.path.dirname(__file__)
_ENTRIES = "[0-9a-f]" * 32 + "-*.so"

#: What a caller must know beside the executable, as plain data.
type Notes = dict[str, Any]


@functools.cache
def package_stamp() -> str:
    """The Python files define models, and which passes they go through."""
    walk = os.walk(_PACKAGE)
    files = (
        f"{folder}/{name}" for folder, _, names in walk for name in names if name[-3:] == ".py"
    )
    return cache.digest([(s.st_size, s.st_mtime_ns) for s in map(os.stat, sorted(files))])


def _entry(choices: object, versions: object, threads: int | None) -> Path:
    chosen = cache.digest((choices, thread_count(threads), describe_host(), _PACKAGE))
    version = cache.digest((versions, package_stamp(), cache.compiler_stamp()))
    return cache.directory() / "models" / f"{chosen[:32]}-{version[:32]}.so"


def _read_ahead(entry: Path) -> None:
    """What is not in the page cache comes in huge pages, from which weights stream a bit faster."""
    with contextlib.suppress(OSError, ValueError), open_regular(entry) as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapping:
            mapping.madvise(mmap.MADV_HUGEPAGE)
            for start in range(0, len(mapping), _PIECE_BYTES):
                mapping.madvise(_MADV_POPULATE_READ, start, _PIECE_BYTES)
                mapping.madvise(mmap.MADV_DONTNEED)


def _read(entry: Path, threads: int | None) -> tuple[Executable, Notes] | None:
    _read_ahead(entry)
    with contextlib.suppress(Error):
        executable = load(entry, threads)
        with contextlib.suppress(OSError):
            os.utime(entry)
        return executable, executable._artifact.interface.get("notes", {})
    return None


def _write(entry: Path, executable: Executable, notes: Notes) -> None:
    artifact = executable._packed()
    levels = [x._replace(interface=x.interface | {"notes": notes}) for x in artifact.levels]
    arrays = [*artifact.weights.values(), *(each.data for each in artifact.stored)]
    size = sum(array.size for array in arrays)
    with contextlib.suppress(OSError, Error):
        for folder in entry.parents[1], entry.parent:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        for older in entry.parent.glob(f"{entry.name[:32]}-*.so"):
            older.unlink(missing_ok=True)
        if size > _MOST_BYTES:
            return
        cache.drop_oldest(entry.parent, _ENTRIES, _MOST_BYTES - size)
        if 2 * size < shutil.disk_usage(entry.parent).free:
            # Waiting for the disk would take seconds, and what a crash tears fails its checksum.
            with replacing(entry, durable=False) as partial:
                storage.write(replace(artifact, levels=levels), partial)


def cached_or_built(
    choices: object,
    versions: object,
    threads: int | None,
    build: Callable[[], tuple[Executable, Notes]],
    is_current: Callable[[Notes], bool] = lambda notes: True,
) -> tuple[Executable, Notes, bool]:
    """The executable, its notes, and whether it runs from an entry.

    `is_current` checks what shows only in building, such as the other files that a model names.
    What fails it is neither taken from the cache nor put there.
    """
    entry = _entry(choices, versions, threads) if cache.is_on() else None
    if entry and (cached := _read(entry, threads)) and is_current(cached[1]):
        return *cached, True
    # Outside any `PassContext` or `Target` of the caller's, on which an entry cannot depend.
    executable, notes = contextvars.Context().run(build)
    if entry and is_current(notes):
        _write(entry, executable, notes)
        if cached := _read(entry, threads):
            return *cached, True
    return executable, notes, False
