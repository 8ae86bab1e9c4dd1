"""The parameters of exported methods."""

from ....nn.spec import Int, Tensor

__all__ = ["Int", "Tensor"]
