"""The optional attributes of modules and functions, by the keys that users give them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from .arguments import as_name

# MLIR wants a dialect's name before each key of a module. This one belongs to no dialect.
_USER_PREFIX = "user."


def stored_key(key: object) -> str:
    name = as_name(key, "an attribute's key")
    return name if "." in name else _USER_PREFIX + name


def by_user_key(stored: Mapping[str, Any]) -> Mapping[str, Any]:
    def user_key(key: str) -> str:
        short = key.removeprefix(_USER_PREFIX)
        return key if "." in short else short

    return MappingProxyType({user_key(key): value for key, value in stored.items()})
