"""Paths that users give, and writing to them so that a failure loses nothing."""

import contextlib
import io
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path

from .errors import Error


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"expected a path, not {type(path).__name__}")
    name = os.fsdecode(path)
    if not name or "\0" in name:
        raise Error(f"{name!r} is not the name of a file")
    return Path(name)


def open_regular(path: Path) -> io.BufferedReader:
    """For reading. A pipe or a device could block, or never end."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise OSError("it is not a file")
    return open(path, "rb")


def version_of(status: os.stat_result) -> tuple[int, ...]:
    """Another, if the file is written or replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextlib.contextmanager
def replacing(destination: object, durable: bool = True) -> Iterator[Path]:
    """Gives a new, empty file, which takes the destination's place if the body succeeds.

    If it is `durable`, that is only once it is on the disk.
    """
    path = as_path(destination)
    target = Path(os.path.realpath(path))
    partial = target.parent / f".{secrets.token_hex(8)}.tmp"
    try:
        if os.path.lexists(target) and not target.is_file():
            raise Error(f"cannot save to '{path}': it is not a file")
        partial.touch(exist_ok=False)
        # Some writers make their own file, whatever the umask says.
        mode = (target if target.exists() else partial).stat().st_mode
        yield partial
        if durable:
            with open(partial, "rb") as written:
                os.fsync(written.fileno())
        partial.chmod(mode)
        partial.replace(target)
    except OSError as error:
        raise Error(f"cannot save to '{path}': {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
