"""The names by which functions refer to each other."""

from dataclasses import dataclass
from typing import Any

from .. import hooks
from .arguments import as_name
from .origin import located_error


@dataclass
class Handle:
    """A function's current name. A kernel's changes if a later function asks for it."""

    name: str


class Name(str):
    """A key of `mod.functions`. In TVM that is a `GlobalVar`, so it answers as one does."""

    __slots__ = ()

    @property
    def name_hint(self) -> str:
        return str(self)


class GlobalVar:
    """The name of a function or kernel. Calling it makes a `relax.Call`."""

    def __init__(self, name_hint: str | Handle, function: Any = None) -> None:
        #: What the name stood for in the module that it came from, if it came from one.
        self._function = function
        is_handle = isinstance(name_hint, Handle)
        self._handle: Any = name_hint if is_handle else Handle(as_name(name_hint, "a name"))

    @property
    def name_hint(self) -> str:
        return str(self._handle.name)

    @property
    def struct_info(self) -> Any:
        """The function's signature, if the name came from a module or a builder."""
        if self._function is None:
            raise located_error(f"nothing is known of '{self.name_hint}'; use mod.get_global_var")
        return self._function.struct_info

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
