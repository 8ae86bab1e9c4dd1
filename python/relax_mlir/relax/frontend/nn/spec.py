"""The parameters of exported methods."""

from ....nn.spec import Int, ModuleSpec, Object, Tensor

__all__ = ["Int", "ModuleSpec", "Object", "Tensor"]
