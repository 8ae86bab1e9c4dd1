"""A session's model, which it may have to import again for other inputs."""

import contextlib
import copy
import functools
import hashlib
import os
import weakref
from pathlib import Path
from typing import Any

from ....errors import Error
from ....files import as_path, open_regular, version_of

#: Protobuf cannot read more.
_MOST_BYTES = 2**31 - 1


class Source:
    """It holds a file open, so that the file may be moved or deleted."""

    def __init__(self, model: Any) -> None:
        self.path: Path | None = None
        #: What the cache knows it by, unless it is too large to tell.
        self.name: str | None = None
        self.version: tuple[int, ...] = ()
        if isinstance(model, str | os.PathLike):
            self.path = as_path(model).absolute()
            self._status = os.fstat(self._descriptor)
            # External data lies beside a link, and not beside its target.
            self.name = os.path.join(self.path.parent.resolve(), self.path.name)
            self.version = version_of(self._status)
            return
        self._contents = _contents_of(model)
        if isinstance(self._contents, bytes):
            self.name = hashlib.sha256(self._contents).hexdigest()

    @functools.cached_property
    def _descriptor(self) -> int:
        assert self.path
        try:
            file = open_regular(self.path)
        except OSError as error:
            raise Error(f"cannot read '{self.path}': {error.strerror or error}") from None
        weakref.finalize(self, file.close)
        return file.fileno()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_descriptor"}

    def read(self) -> Any:
        """Bytes, or a `ModelProto` that is too large for them."""
        if not self.path:
            return self._contents
        # A forked process shares the file's position.
        data = os.pread(self._descriptor, min(self._status.st_size, _MOST_BYTES), 0)
        now = os.fstat(self._descriptor)
        if (now.st_size, now.st_mtime_ns) != (self._status.st_size, self._status.st_mtime_ns):
            raise Error(f"'{self.path}' has changed since the session was made")
        return data

    def version_of(self, location: str) -> list[int]:
        """Of a file of external data. It is empty if there is none."""
        with contextlib.suppress(OSError, ValueError):
            if self.path:
                return list(version_of((self.path.parent / location).stat()))
        return []


def _contents_of(model: Any) -> Any:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    import onnx
    from google.protobuf.message import EncodeError

    if not isinstance(model, onnx.ModelProto):
        raise Error(f"expected a path, bytes or an onnx.ModelProto, not {type(model).__name__}")
    with contextlib.suppress(EncodeError, ValueError):
        if len(data := model.SerializeToString()) <= _MOST_BYTES:
            return data
    return copy.deepcopy(model)
