"""Reading weights from safetensors files."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import safetensors
from numpy.typing import NDArray

from .errors import Error
from .files import as_path, open_regular


def read_index(index: Path) -> dict[str, Path]:
    """The shard of each tensor."""
    try:
        with open_regular(index) as file:
            contents = json.load(file)
    except (OSError, ValueError, RecursionError) as error:
        raise Error(f"cannot read '{index}': {getattr(error, 'strerror', None) or error}") from None
    shards = contents.get("weight_map") if isinstance(contents, dict) else None
    if not isinstance(shards, dict) or not all(isinstance(x, str) for x in shards.values()):
        raise Error(f"'{index}' is no index of shards: it needs a weight_map from names to files")
    for shard in map(PurePosixPath, set(shards.values())):
        if shard.is_absolute() or ".." in shard.parts:
            raise Error(f"'{index}' names '{shard}', which is outside its folder")
    return {name: index.parent / shard for name, shard in shards.items()}


def _find_index(folder: Path) -> Path | None:
    indexes = sorted(folder.glob("*.safetensors.index.json"))
    if len(indexes) > 1:
        names = " and ".join(f"'{index.name}'" for index in indexes)
        raise Error(f"'{folder}' has {names}; give the path of the one that is meant")
    for index in indexes:
        # Shards that were merged into one file may have left their index behind.
        is_merged = index.with_name(index.name.removesuffix(".index.json")).exists()
        if not is_merged or any(map(os.path.exists, set(read_index(index).values()))):
            return index
    return None


class Checkpoint(Mapping[str, NDArray[Any]]):
    """The tensors of a file, of an index of shards or of a folder. Each is read when asked for."""

    def __init__(self, source: str | os.PathLike[str]) -> None:
        path = as_path(source)
        #: The file of each tensor.
        self.files: dict[str, Path] = {}
        if path.suffix.lower() == ".json" and not path.is_dir():
            self._follow(path)
        elif not path.is_dir():
            self._gather([path])
        elif index := _find_index(path):
            self._follow(index)
        elif files := sorted(path.glob("*.safetensors")):
            self._gather(files)
        else:
            raise Error(f"there is no .safetensors file in '{path}'")

    def _names_in(self, file: Path) -> list[str]:
        with self._opened(file) as tensors:
            return list(tensors.keys())

    def _gather(self, files: list[Path]) -> None:
        for file in files:
            for name in self._names_in(file):
                if self.files.setdefault(name, file) != file:
                    raise Error(f"'{name}' is in both '{self.files[name]}' and '{file}'")

    def _follow(self, index: Path) -> None:
        self.files = read_index(index)
        held = {file: set(self._names_in(file)) for file in dict.fromkeys(self.files.values())}
        for name, file in self.files.items():
            if name not in held[file]:
                raise Error(f"'{index}' says that '{name}' is in '{file.name}', but it is not")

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
        with self._opened(self.files[name]) as tensors:
            array: NDArray[Any] = tensors.get_tensor(name)
            return array

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)
