"""A model's executable: from the cache, or compiled and then kept there with its packed weights.

An entry is a saved model, whose checksum shows damage. Its name is a digest of the choices that a
user made, and then one of all else that it depends on, so a newer entry replaces its older self.
"""

import contextlib
import contextvars
import mmap
import os
import shutil
from dataclasses import replace
from pathlib import Path

from .. import cache
from ..errors import Error
from ..files import replacing
from ..runtime import Executable, load, storage
from ..runtime.processor import describe_host, thread_count
from .mapped import MappedFile, releasing
from .sources import Source
from .weights import BLOCK_FORMATS

_MOST_BYTES = 16 << 30
_MADV_POPULATE_READ, _PIECE_BYTES = 22, 32 << 20
_PACKAGE = Path(__file__).parents[1]
_ENTRIES = "[0-9a-f]" * 32 + "-*.so"


def _entry(source: Source, precision: str | None, threads: int | None) -> Path:
    paths = [os.path.realpath(file.path) for file in source.files]
    choices = paths, precision, thread_count(threads), describe_host(), str(_PACKAGE)
    # The Python files define the model, and which passes it goes through.
    code = [cache.stamp(path) for path in sorted(_PACKAGE.rglob("*.py"))]
    # A set's order differs between processes.
    config = replace(source.config, biases=frozenset()), sorted(source.config.biases)
    versions = [file.stamp for file in source.files], config, code, cache.compiler_stamp()
    name = f"{cache.digest(choices)[:32]}-{cache.digest(versions)[:32]}.so"
    return cache.directory() / "models" / name


def _read_ahead(entry: Path) -> None:
    """What is not in the page cache comes in huge pages, on which generating is a little faster."""
    file = MappedFile(entry)
    with contextlib.suppress(OSError):
        file.bytes.madvise(mmap.MADV_HUGEPAGE)
        for start in range(0, len(file.bytes), _PIECE_BYTES):
            file.bytes.madvise(_MADV_POPULATE_READ, start, _PIECE_BYTES)
            file.release()


def _read(entry: Path, threads: int | None) -> Executable | None:
    with contextlib.suppress(Error):
        _read_ahead(entry)
        executable = load(entry, threads)
        with contextlib.suppress(OSError):
            os.utime(entry)
        return executable
    return None


def _write(entry: Path, executable: Executable) -> None:
    artifact = executable._packed()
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
                storage.write(artifact, partial)


def _compile(source: Source, precision: str | None, threads: int | None) -> Executable:
    from .decoder import compile_decoder

    weights = source.weights()
    if precision is None:
        factors = (w for name, w in weights.items() if source.config.tied or "embed" not in name)
        has_blocks = any(stored.format in BLOCK_FORMATS for stored in factors)
        precision = "int8-activations" if has_blocks else "f32"
    return compile_decoder(source.config, weights, precision, threads)


def executable_for(source: Source, precision: str | None, threads: int | None) -> Executable:
    with releasing(source.files):
        entry = _entry(source, precision, threads) if cache.is_on() else None
        if entry and (cached := _read(entry, threads)):
            return cached

        # Outside any `PassContext` or `Target` of the caller's, on which an entry cannot depend.
        executable = contextvars.Context().run(_compile, source, precision, threads)
        if entry:
            _write(entry, executable)
        if entry and (cached := _read(entry, threads)):
            executable = cached
        elif executable._instance:
            executable._instance.copy_weights()
    for file in (file for file in source.files if file.has_changed):
        raise Error(f"'{file.path}' changed while it was read")
    return executable
