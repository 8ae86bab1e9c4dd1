"""Questions about modules."""

from _relax_mlir import native

from ..errors import Error
from ..ir.arguments import as_instance
from ..ir.function import BaseFunc
from ..ir.module import IRModule, as_module
from ..ir.writer import ModuleWriter
from ..transform import run_pipeline
from .expr_functor import post_order_visit

__all__ = ["count_ops", "post_order_visit", "remove_all_unused", "well_formed"]


def well_formed(obj: IRModule | BaseFunc) -> bool:
    """Whether it passes the verifier, as every module does that this package hands out."""
    owner = obj if isinstance(obj, BaseFunc) else as_module(obj)
    try:
        native.verify(owner._contents.module)
    except Error:
        return False
    return True


def remove_all_unused(func: BaseFunc) -> BaseFunc:
    """The function without the bindings that nothing uses and that have no effect."""
    public = IRModule().with_function(as_instance(func, BaseFunc, "func").name, func)
    writer = ModuleWriter(public._contents)
    writer.builder.set_private(func.name, False)
    cleaned = run_pipeline(IRModule._of(writer.snapshot()), "relax-dead-code-elimination")
    writer = ModuleWriter(cleaned._contents)
    writer.builder.set_private(func.name, func.is_private)
    return IRModule._of(writer.snapshot())[func.name]


def count_ops(obj: IRModule | BaseFunc) -> dict[str, int]:
    """How many ops of each name, such as "relax.to_vdevice", a module or one function holds.

    A composite counts under its own name too, and so do its parts.
    """
    if isinstance(obj, BaseFunc):
        return native.count_ops(obj._contents.module, obj.name)
    return native.count_ops(as_module(obj)._module, None)
