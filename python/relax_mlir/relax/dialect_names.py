"""From an operator's name in TVM to its op in the dialect, whose names are flat."""

import functools
import re

from _relax_mlir import native

from ..errors import Error
from ..ir.origin import located_error
from .composites import COMPOSITES

RENAMED = {"tir.alloc": "relax.builtin.alloc_tensor"}
#: One op serves any number of spatial axes, where TVM has one for each.
WINDOWS = ("relax.conv", "relax.max_pool")


@functools.cache
def _dialect_ops() -> frozenset[str]:
    return frozenset(native.registered_ops(native.Context()))


def dialect_name(name: str) -> str:
    """The op that a name of either kind stands for. A composite's name stands for itself."""
    if name in COMPOSITES:
        return name
    flat = re.sub(r"^relax\.nn\.", "relax.", name).replace("call_pure_packed", "call_packed")
    if (window := re.sub(r"\dd$", "", flat)) in WINDOWS:
        return window
    flat = next((key for key, value in RENAMED.items() if value == name), flat)
    if flat not in _dialect_ops():
        raise located_error(
            f"there is no op named '{name}'; an operator that is only short for others, as "
            "mod.show() shows, has no op of its own"
        )
    return flat


def is_op_name(name: str) -> bool:
    try:
        dialect_name(name)
    except Error:
        return False
    return True
