"""Other libraries' tensors as NumPy arrays."""

import sys
from typing import Any

import numpy as np

from .abi import numpy_dtype


def _is_torch_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def view_of(tensor: Any) -> np.ndarray[Any, Any]:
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


class NDArray(np.ndarray[Any, Any]):
    """A NumPy array with TVM's methods. It is always in the host's memory."""

    def numpy(self) -> np.ndarray[Any, Any]:
        """A copy."""
        return np.array(self)

    asnumpy = numpy

    def copyfrom(self, source_array: Any) -> "NDArray":
        np.copyto(self, source_array)
        return self
