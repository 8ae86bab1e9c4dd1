"""Modules and tensors."""

import numpy as np
from numpy.typing import ArrayLike

from .... import nn, relax
from ....nn import Effect, Module, ModuleList, Object, Parameter

__all__ = ["Effect", "Module", "ModuleList", "Object", "Parameter", "Tensor"]


class _AnyTensor(type):
    """Operators give tensors of the base class, and those count as this one's."""

    def __instancecheck__(cls, instance: object) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, subclass: type) -> bool:
        return type.__subclasscheck__(nn.Tensor if cls is Tensor else cls, subclass)


class Tensor(nn.Tensor, metaclass=_AnyTensor):
    """A value in the function that is being exported."""

    @staticmethod
    def from_const(data: ArrayLike) -> nn.Tensor:
        """NumPy's float64 and int64 become float32 and int32."""
        dtype = data.dtype.name if isinstance(data, np.ndarray | np.generic) else ""
        return nn.Tensor(relax.const(data, {"float64": "float32", "int64": "int32"}.get(dtype)))
