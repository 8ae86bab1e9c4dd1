"""The keys and values that describe a model, each checked as it is read."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import Error
from ..files import open_regular

_MOST = 2**31 - 1


def read_text(path: Path) -> str:
    """In any of the encodings of Unicode that an editor may have saved it in."""
    try:
        with open_regular(path) as file:
            data = file.read()
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
    except (OSError, ValueError) as error:
        raise Error(f"cannot read '{path}': {getattr(error, 'strerror', None) or error}") from None


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < 1e38


class Settings:
    """A null counts as absent. A key that is absent and has no default is an error."""

    def __init__(self, values: Mapping[str, Any], where: object, prefix: str = "") -> None:
        self.values, self.where, self._prefix = values, where, prefix

    @staticmethod
    def from_json(path: Path) -> Settings:
        try:
            values = json.loads(read_text(path))
        except (ValueError, RecursionError) as error:
            raise Error(f"cannot read '{path}': {error}") from None
        if not isinstance(values, dict):
            raise Error(f"'{path}' must hold a JSON object")
        return Settings(values, path)

    def __contains__(self, key: str) -> bool:
        return self.values.get(key) is not None

    def over(self, defaults: Mapping[str, Any]) -> Settings:
        """With `defaults` for the keys that are not there at all."""
        return Settings({**defaults, **self.values}, self.where, self._prefix)

    def under(self, prefix: str) -> Settings:
        """The keys that start with `prefix`."""
        values = {k.removeprefix(prefix): v for k, v in self.values.items() if k.startswith(prefix)}
        return Settings(values, self.where, self._prefix + prefix)

    def wrong(self, key: str, expected: str) -> Error:
        found = reprlib.repr(self.values.get(key))
        return Error(f"'{self._prefix}{key}' in '{self.where}' must be {expected}, not {found}")

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self and default is None:
            raise Error(f"'{self.where}' lacks '{self._prefix}{key}'")
        return self.values[key] if key in self else default

    def typed[T](self, key: str, kind: type[T], expected: str, default: T | None = None) -> T:
        if not isinstance(value := self.get(key, default), kind):
            raise self.wrong(key, expected)
        return value

    def text(self, key: str, default: str | None = None) -> str:
        return self.typed(key, str, "a string", default)

    def flag(self, key: str, default: bool = False) -> bool:
        return self.typed(key, bool, "true or false", default)

    def section(self, key: str) -> Settings:
        return Settings(self.typed(key, dict, "an object", {}), self.where, f"{self._prefix}{key}.")

    def size(self, key: str, default: int | None = None, least: int = 1, most: int = _MOST) -> int:
        value = self.get(key, default)
        if type(value) not in (int, float) or not least <= value <= most or value % 1:
            raise self.wrong(key, f"an integer from {least} to {most}")
        return int(value)

    def number(self, key: str, default: float | None = None) -> float:
        if not _is_number(value := self.get(key, default)):
            raise self.wrong(key, "a positive number")
        return float(value)

    def numbers(self, key: str, count: int) -> list[float]:
        values = self.get(key)
        if not isinstance(values, list) or len(values) != count or not all(map(_is_number, values)):
            raise self.wrong(key, f"a list of {count} positive numbers")
        return values
