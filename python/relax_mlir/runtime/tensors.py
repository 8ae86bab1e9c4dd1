"""Other libraries' tensors as NumPy arrays."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .abi import numpy_dtype


def _is_torch_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def view_of(tensor: Any) -> NDArray[Any]:
    """The same memory, by DLPack. NumPy cannot take bfloat16 that way, so it goes as bits."""
    torch = sys.modules.get("torch")
    if torch and _is_torch_tensor(tensor) and tensor.dtype == torch.bfloat16:
        return np.from_dlpack(tensor.view(torch.int16)).view(numpy_dtype("bfloat16"))
    return np.from_dlpack(tensor)


def readable(value: Any) -> Any:
    """What `np.asarray` can read, in place of a tensor that it cannot."""
    if _is_torch_tensor(value):
        return view_of(value.detach().resolve_neg().cpu())
    needs_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    return view_of(value) if needs_dlpack else value
