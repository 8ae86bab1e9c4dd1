"""Finding out what a user's name for a model means."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from ..errors import Error
from ..extras import require
from ..files import as_path
from .config import Config
from .gguf_source import GgufSource, parts_of
from .hf_config import read_config
from .hf_source import HfSource
from .mapped import MappedFile
from .settings import Settings
from .tokenizer import Tokenizer
from .weights import Weights

_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*(?<!\.gguf))(?:/((?:\w[\w.-]*/)*\w[\w.-]*\.gguf))?")


class Source(Protocol):
    @property
    def config(self) -> Config: ...

    @property
    def files(self) -> Sequence[MappedFile]:
        """Those that hold the weights."""

    def weights(self) -> Weights: ...

    def tokenizer(self) -> Tokenizer: ...


def is_hub_name(source: object) -> bool:
    """Whether it is "owner/name" or "owner/name/file.gguf", and no path here."""
    return (
        isinstance(source, str)
        and bool(_HUB_NAME.fullmatch(source))
        and not os.path.lexists(source)
    )


def _from_hub(name: str) -> Source:
    require("huggingface_hub", "llm")
    from .hub import Repository

    owner, title, *file = name.split("/", 2)
    repository = Repository(f"{owner}/{title}")
    if file:
        paths = [repository.get(part) for part in parts_of(file[0])]
        return GgufSource(paths[0])
    config = repository.get("config.json")
    # Another architecture is refused before its weights are downloaded.
    read_config(Settings.from_json(config))
    repository.fetch_weights()
    return HfSource(config.parent, repository.find_optional)


def _from_folder(folder: Path) -> Source:
    models = sorted({parts_of(path.name)[0] for path in folder.glob("*.gguf")})
    if os.path.exists(folder / "config.json") and (not models or any(folder.glob("*.safetensors"))):
        return HfSource(folder)
    if len(models) > 1:
        raise Error(f"'{folder}' has {', '.join(models)}; give the path of the one that is meant")
    if not models:
        raise Error(f"'{folder}' has neither a config.json nor a .gguf file")
    return GgufSource(folder / models[0])


def open_source(source: str | os.PathLike[str]) -> Source:
    if is_hub_name(source):
        return _from_hub(str(source))
    path = Path(os.path.expanduser(as_path(source)))
    if os.path.isdir(path):
        # The tokenizer is read later, when the process may be in another folder.
        return _from_folder(path.absolute())
    if not os.path.exists(path):
        raise Error(f"there is no '{path}'; give a folder, a .gguf file or a hub's 'owner/name'")
    if path.suffix in (".safetensors", ".json"):
        raise Error(f"'{path}' is only a part of a model; give its folder")
    return GgufSource(path)
