"""Passes and pipelines. Each takes a module and returns a new one."""

from .context import PassContext
from .passes import Pass, PassInfo
from .pipelines import Sequential, register_pass, registered_passes, run_pipeline
from .pipelines import native_pass as native_pass
from .pipelines import pass_factories as pass_factories
from .pipelines import pass_factory as pass_factory
from .python_passes import EditableModule, function_pass, module_pass, prim_func_pass

__all__ = [
    "EditableModule",
    "Pass",
    "PassContext",
    "PassInfo",
    "Sequential",
    "function_pass",
    "module_pass",
    "prim_func_pass",
    "register_pass",
    "registered_passes",
    "run_pipeline",
]
