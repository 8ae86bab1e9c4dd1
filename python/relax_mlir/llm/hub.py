"""Files of Hugging Face's hub. Those in its local cache are used without asking the network."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import errors

from ..checkpoints import read_index
from ..errors import Error

_INDEX = "model.safetensors.index.json"


class Repository:
    def __init__(self, name: str) -> None:
        self._name = name
        #: That of the first file, so that the others belong with it.
        self._revision: str | None = None
        self._has_downloaded = False

    @contextlib.contextmanager
    def _reporting(self, file: str) -> Iterator[None]:
        try:
            yield
        # Each version of the client has its own errors, and passes on those of its transport.
        except Exception as error:
            cause = str(error).strip() or type(error).__name__
            raise Error(
                f"'{self._name}' is no folder here, and the hub did not give its '{file}': {cause}"
            ) from error

    def _cached(self, file: str) -> object:
        """A path, None if nothing is known, or else a mark that there is no such file."""
        with self._reporting(file):
            return hub.try_to_load_from_cache(self._name, file, revision=self._revision)

    def _download(self, file: str) -> str | None:
        with self._reporting(file):
            try:
                path = hub.hf_hub_download(self._name, file, revision=self._revision)
            except errors.LocalEntryNotFoundError as error:
                # A mirror says only 404, which the client takes for a failure of the network.
                if getattr(getattr(error.__cause__, "response", None), "status_code", 0) != 404:
                    raise
            except errors.EntryNotFoundError:
                pass
            else:
                self._has_downloaded = True
                return path
        return None

    def find(self, file: str) -> Path | None:
        """None if the repository has no such file."""
        found = self._cached(file) or self._download(file)
        if not isinstance(found, str):
            return None
        self._revision = Path(found).parents[file.count("/")].name
        return Path(found)

    def get(self, file: str) -> Path:
        if path := self.find(file):
            return path
        problem = f"the hub has no '{file}' in '{self._name}'"
        if file == "config.json":
            problem = f"'{self._name}' is no folder here, and the hub has no config.json for it; "
            problem += f"a GGUF file there is named '{self._name}/FILE.gguf'"
        raise Error(problem)

    def find_optional(self, file: str, is_needed: bool) -> Path | None:
        """A file that text can do without does not make a model that is cached need the network."""
        if is_needed or self._has_downloaded or self._cached(file):
            return self.find(file)
        return None

    def fetch_weights(self) -> None:
        if isinstance(self._cached(_INDEX), str) or not self.find("model.safetensors"):
            if not (index := self.find(_INDEX)):
                raise Error(f"'{self._name}' on the hub has no weights in safetensors")
            for shard in dict.fromkeys(read_index(index).values()):
                self.get(shard.relative_to(index.parent).as_posix())
