"""The names by which functions refer to each other."""

from dataclasses import dataclass
from typing import Any

from .. import hooks
from .arguments import as_name


@dataclass
class Handle:
    """A function's current name. A kernel's changes if a later function asks for it."""

    name: str


class GlobalVar:
    """The name of a function or kernel. Calling it makes a `relax.Call`."""

    def __init__(self, name_hint: str | Handle) -> None:
        is_handle = isinstance(name_hint, Handle)
        self._handle: Any = name_hint if is_handle else Handle(as_name(name_hint, "a name"))

    @property
    def name_hint(self) -> str:
        return str(self._handle.name)

    def __call__(self, *args: Any) -> Any:
        return hooks.call(self, args)

    def same_as(self, other: object) -> bool:
        return self == other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GlobalVar) and self.name_hint == other.name_hint

    def __hash__(self) -> int:
        return hash(self.name_hint)

    def __repr__(self) -> str:
        return f"GlobalVar({self.name_hint!r})"
