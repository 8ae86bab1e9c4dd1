"""Between the names of ops in the dialect, which are flat, and their names in TVM."""

import functools
import re

from _relax_mlir import native

from ..ir.origin import located_error

_RENAMED = {"tir.alloc": "relax.builtin.alloc_tensor"}
#: One op serves any number of spatial axes, where TVM has one for each.
_WINDOWS = ("relax.conv", "relax.max_pool")


def tvm_name(operation: native.Operation) -> str:
    from . import op

    name, attributes = operation.name, operation.attributes
    short = name.removeprefix("relax.")
    if name in _WINDOWS:
        return f"relax.nn.{short}{len(native.decode(attributes['strides']))}d"
    if name == "relax.call_packed" and "pure" in attributes:
        return "relax.call_pure_packed"
    if short in op.nn.__all__ and short not in op.__all__:
        return f"relax.nn.{short}"
    return _RENAMED.get(name, name)


@functools.cache
def _dialect_ops() -> frozenset[str]:
    return frozenset(native.registered_ops(native.Context()))


def dialect_name(name: str) -> str:
    """The op that a name of either kind stands for."""
    flat = re.sub(r"^relax\.nn\.", "relax.", name).replace("call_pure_packed", "call_packed")
    if (window := re.sub(r"\dd$", "", flat)) in _WINDOWS:
        return window
    flat = next((key for key, value in _RENAMED.items() if value == name), flat)
    if flat not in _dialect_ops():
        raise located_error(
            f"there is no op named '{name}'; an operator that is made of others, as mod.show() "
            "shows, has no op of its own"
        )
    return flat
