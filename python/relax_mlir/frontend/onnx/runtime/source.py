"""A session's model, which it may have to import again for other inputs."""

import contextlib
import hashlib
import os
import weakref
from pathlib import Path
from typing import Any

from ....errors import Error
from ....files import as_path, open_regular, version_of


class Source:
    """It holds a file open, so that the file may be moved or deleted."""

    def __init__(self, model: Any) -> None:
        self.path: Path | None = None
        if isinstance(model, str | os.PathLike):
            self.path = as_path(model).absolute()
            try:
                self._file = open_regular(self.path)
            except OSError as error:
                raise Error(f"cannot read '{model}': {error.strerror or error}") from None
            weakref.finalize(self, self._file.close)
            self._status = os.fstat(self._file.fileno())
            # External data lies beside a link, and not beside its target.
            self.name = os.path.join(self.path.parent.resolve(), self.path.name)
            self.version = version_of(self._status)
            return
        if isinstance(model, bytes | bytearray | memoryview):
            self._bytes = bytes(model)
        elif hasattr(model, "SerializeToString"):
            self._bytes = _serialized(model)
        else:
            raise Error(f"expected a path, bytes or an onnx.ModelProto, not {type(model).__name__}")
        self.name, self.version = hashlib.sha256(self._bytes).hexdigest(), ()

    def read(self) -> bytes:
        if not self.path:
            return self._bytes
        self._file.seek(0)
        data, now = self._file.read(), os.fstat(self._file.fileno())
        if (now.st_size, now.st_mtime_ns) != (self._status.st_size, self._status.st_mtime_ns):
            raise Error(f"'{self.path}' has changed since the session was made")
        return data

    def version_of(self, location: str) -> list[int]:
        """Of a file of external data. It is empty if there is none."""
        with contextlib.suppress(OSError, ValueError):
            if self.path:
                return list(version_of((self.path.parent / location).stat()))
        return []


def _serialized(model: Any) -> bytes:
    from google.protobuf.message import EncodeError

    try:
        return bytes(model.SerializeToString())
    except (EncodeError, ValueError):
        raise Error(
            "a model of over 2 GB must be saved with external data; pass its path"
        ) from None
