"""Questions about modules."""

from _relax_mlir import native

from ..errors import Error
from ..ir.function import BaseFunc
from ..ir.module import IRModule, as_module

__all__ = ["count_ops", "well_formed"]


def well_formed(obj: IRModule | BaseFunc) -> bool:
    """Whether it passes the verifier, as every module does that this package hands out."""
    owner = obj if isinstance(obj, BaseFunc) else as_module(obj)
    try:
        native.verify(owner._contents.module)
    except Error:
        return False
    return True


def count_ops(obj: IRModule | BaseFunc) -> dict[str, int]:
    """How many ops of each name, such as "relax.to_vdevice", a module or one function holds."""
    if isinstance(obj, BaseFunc):
        return native.count_ops(obj._contents.module, obj.name)
    return native.count_ops(as_module(obj)._module, None)
