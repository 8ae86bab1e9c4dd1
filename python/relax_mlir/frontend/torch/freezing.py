"""A module's parameters and buffers as constants of the compiled code."""

import torch

from ...ir.weights import Weight
from ...relax import Constant, Expr
from .crossing import Passage
from .tensors import to_array

#: A smaller matrix stays in the cache whatever its type.
_FEWEST_TO_NARROW = 1 << 16
_SAMPLE = 256


def _narrowest(tensor: torch.Tensor) -> torch.Tensor:
    """A matrix that came from a checkpoint of 16 bits fits those exactly, and is read faster so."""
    if tensor.dtype == torch.float32 and tensor.ndim == 2 and tensor.numel() >= _FEWEST_TO_NARROW:
        for dtype in torch.bfloat16, torch.float16:
            parts = tensor[-1, :_SAMPLE], tensor
            if all((narrow := part.to(dtype)).float().equal(part) for part in parts):
                return narrow
    return tensor


def frozen_weight(tensor: torch.Tensor, passage: Passage) -> Expr:
    """It may share the tensor's memory, so it is for a module that no user gets."""
    array = to_array(stored := _narrowest(tensor)).transpose(passage.order)
    weight = Constant(Weight.named(array, passage.name), passage.name)
    return weight if stored is tensor else weight.astype("float32")
