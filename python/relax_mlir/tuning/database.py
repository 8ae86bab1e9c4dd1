"""The file in which winners are kept."""

import json
from pathlib import Path
from typing import Any

from ..errors import Error
from ..files import as_path, open_regular, replacing

_FORMAT, _VERSION = "relax-mlir tuning", 1

#: A hint for each loop of a kernel, or the decisions of a user's schedule.
type Winner = list[dict[str, int]] | list[Any]


class Database:
    """By a key that names the processor, the threads and the kernel. The path may be None."""

    def __init__(self, path: object) -> None:
        self._path = None if path is None else as_path(path)
        if self._path and not self._path.resolve().parent.is_dir():
            raise Error(f"cannot save to '{self._path}': its folder does not exist")
        self.winners = _read(self._path) if self._path else {}

    def keep(self, key: str, winner: Winner) -> None:
        self.winners[key] = winner
        if not self._path:
            return
        # Another search may have written since.
        content = {
            "format": _FORMAT,
            "version": _VERSION,
            "winners": _read(self._path) | {key: winner},
        }
        with replacing(self._path) as partial:
            partial.write_text(json.dumps(content, indent=1, sort_keys=True) + "\n", "utf-8")


def _read(path: Path) -> dict[str, Winner]:
    try:
        with open_regular(path) as file:
            content = json.load(file)
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise Error(f"cannot read '{path}': {error.strerror or error}") from None
    except (ValueError, RecursionError) as error:
        raise Error(f"'{path}' is not a tuning database: {error}") from None
    match content:
        case {"format": str(name), "version": version, "winners": dict(winners)} if name == _FORMAT:
            if version != _VERSION:
                raise Error(f"'{path}' has version {version}, and this release reads {_VERSION}")
            if all(isinstance(winner, list) for winner in winners.values()):
                return winners
    raise Error(f"'{path}' is not a tuning database")
