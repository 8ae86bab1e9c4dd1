"""Running compiled models. Nothing here imports MLIR, so a saved model needs no compiler."""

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
