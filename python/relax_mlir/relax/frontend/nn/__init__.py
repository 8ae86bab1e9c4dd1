"""`relax_mlir.nn` as TVM has it: the same modules and layers, with TVM's defaults in `op`."""

from typing import Any

from ....nn import (
    GELU,
    Attention,
    BatchNorm,
    Conv1D,
    Conv2D,
    Conv3D,
    ConvTranspose1D,
    ConvTranspose2D,
    ConvTranspose3D,
    Effect,
    Embedding,
    GroupNorm,
    Identity,
    IOEffect,
    KVCache,
    LayerNorm,
    Linear,
    Mutator,
    Object,
    ReLU,
    RMSNorm,
    SiLU,
)
from . import core, modules, op, spec
from .core import Module, ModuleList, Parameter, Tensor

__all__ = [
    "GELU",
    "Attention",
    "BatchNorm",
    "Conv1D",
    "Conv2D",
    "Conv3D",
    "ConvTranspose1D",
    "ConvTranspose2D",
    "ConvTranspose3D",
    "Effect",
    "Embedding",
    "GroupNorm",
    "IOEffect",
    "Identity",
    "KVCache",
    "LayerNorm",
    "Linear",
    "Module",
    "ModuleList",
    "Mutator",
    "Object",
    "Parameter",
    "RMSNorm",
    "ReLU",
    "SiLU",
    "Tensor",
    "core",
    "modules",
    "op",
    "spec",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    """As in TVM, the operators are here too."""
    if name.startswith("_") or not hasattr(op, name):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(op, name)
