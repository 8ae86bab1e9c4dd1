"""Files that are read through a mapping, so that their weights are never copied."""

import contextlib
import mmap
import os
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import Error
from ..files import open_regular, version_of

#: Packing reads some tens of MB in this time.
_RELEASE_SECONDS = 0.02


class MappedFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with open_regular(path) as file:
                self.stamp = version_of(os.fstat(file.fileno()))
                self.bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError as error:
            raise Error(f"cannot read '{path}': {error.strerror or error}") from None
        except ValueError:
            raise Error(f"'{path}' is empty") from None

    @property
    def has_changed(self) -> bool:
        with contextlib.suppress(OSError):
            return version_of(self.path.stat()) != self.stamp
        return True

    def array(self, start: int, size: int, dtype: str) -> NDArray[Any]:
        if dtype == "bfloat16":
            import ml_dtypes  # noqa: F401 (it gives NumPy that name)
        return np.frombuffer(self.bytes, np.uint8, size, start).view(dtype)

    def release(self) -> None:
        """Its pages leave this process, and come back if they are read again."""
        with contextlib.suppress(OSError):
            self.bytes.madvise(mmap.MADV_DONTNEED)


@contextlib.contextmanager
def releasing(files: Iterable[MappedFile]) -> Iterator[None]:
    """Keeps the files from piling up in memory beside what the body makes of them."""
    done = threading.Event()

    def release() -> None:
        is_done = False
        while not is_done:
            is_done = done.wait(_RELEASE_SECONDS)
            for file in files:
                file.release()

    thread = threading.Thread(target=release, daemon=True)
    # It only saves memory, so the work goes on where the system refuses a thread.
    with contextlib.suppress(RuntimeError):
        thread.start()
    try:
        yield
    finally:
        done.set()
        if thread.is_alive():
            thread.join()
