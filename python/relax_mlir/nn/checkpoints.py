"""Reading weights from safetensors files."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

import safetensors
from numpy.typing import NDArray

from ..errors import Error
from ..files import as_path, open_regular


class Checkpoint(Mapping[str, NDArray[Any]]):
    """The tensors of one file, or of all those in a folder. Each is read when it is asked for."""

    def __init__(self, source: str | os.PathLike[str]) -> None:
        path = as_path(source)
        files = sorted(path.glob("*.safetensors")) if path.is_dir() else [path]
        if not files:
            raise Error(f"there is no .safetensors file in '{path}'")
        self._files: dict[str, os.PathLike[str]] = {}
        for file in files:
            with self._opened(file) as tensors:
                for name in tensors.keys():  # noqa: SIM118 (not a dict)
                    if self._files.setdefault(name, file) != file:
                        raise Error(f"'{name}' is in both '{self._files[name]}' and '{file}'")

    @staticmethod
    @contextlib.contextmanager
    def _opened(file: os.PathLike[str]) -> Iterator[Any]:
        try:
            with open_regular(as_path(file)), safetensors.safe_open(file, "numpy") as tensors:
                yield tensors
        except (OSError, safetensors.SafetensorError, TypeError, AttributeError) as error:
            raise Error(
                f"cannot read '{file}': {getattr(error, 'strerror', None) or error}"
            ) from None

    def __getitem__(self, name: str) -> NDArray[Any]:
        with self._opened(self._files[name]) as tensors:
            array: NDArray[Any] = tensors.get_tensor(name)
            return array

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)
