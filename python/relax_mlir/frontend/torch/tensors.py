"""PyTorch's tensors and dtypes as NumPy's, and back."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ...ir.arguments import DTYPES
from ...ir.origin import located_error


def dtype_name(dtype: torch.dtype) -> str:
    name = str(dtype).removeprefix("torch.")
    if name not in DTYPES:
        raise located_error(f"the element type {dtype} is not supported")
    return name


def to_array(tensor: torch.Tensor) -> NDArray[Any]:
    """Shares the tensor's memory."""
    if tensor.layout != torch.strided or tensor.is_meta:
        raise located_error(
            f"a tensor must be dense and hold data, not {tensor.layout} on {tensor.device}"
        )
    if dtype_name(tensor.dtype) == "bfloat16":
        return tensor.detach().view(torch.int16).numpy(force=True).view("bfloat16")
    return tensor.numpy(force=True)


def to_tensor(array: NDArray[Any]) -> torch.Tensor:
    """Shares the array's memory."""
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
