"""From an op of the dialect to its name in TVM, which follows its place in `relax.op`."""

from _relax_mlir import native

from . import op
from .dialect_names import RENAMED, WINDOWS
from .dialect_names import dialect_name as dialect_name


def tvm_name(operation: native.Operation) -> str:
    name, attributes = operation.name, operation.attributes
    short = name.removeprefix("relax.")
    if name == "relax.composite":
        return str(native.decode(attributes["name"]))
    if name in WINDOWS:
        return f"relax.nn.{short}{len(native.decode(attributes['strides']))}d"
    if name == "relax.call_packed" and "pure" in attributes:
        return "relax.call_pure_packed"
    if short in op.nn.__all__ and short not in op.__all__:
        return f"relax.nn.{short}"
    return RENAMED.get(name, name)
