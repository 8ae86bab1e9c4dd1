"""Running compiled models. Nothing here imports MLIR, so a saved model needs no compiler."""

from typing import TYPE_CHECKING

from .executable import CallCounts, Executable, Function, load
from .explanation import Explanation, KernelPaths
from .foreign import get_global_func, register_func, remove_global_func
from .profile import KernelTime, Profile
from .signature import Parameter

__all__ = [
    "CallCounts",
    "Executable",
    "Explanation",
    "Function",
    "KernelPaths",
    "KernelTime",
    "Parameter",
    "Profile",
    "get_global_func",
    "load",
    "register_func",
    "remove_global_func",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from .. import spellings

        return spellings.find(__name__, name)
