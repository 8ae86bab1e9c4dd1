"""PyTorch's tensors and dtypes as NumPy's, and back."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.fx.experimental.symbolic_shapes import optimization_hint

from ...ir.arguments import DTYPES
from ...ir.origin import located_error
from ...relax import Expr, op
from ...relax.op.definition import sizes_of


@functools.cache
def dtype_name(dtype: torch.dtype) -> str:
    name = str(dtype).removeprefix("torch.")
    if name not in DTYPES:
        raise located_error(f"the element type {dtype} is not supported")
    return name


class _Capsule:
    """`Tensor.__dlpack__` is several times slower, and refuses what requires a gradient."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._capsule = torch.to_dlpack(tensor)  # type: ignore[attr-defined]

    def __dlpack__(self, **_: object) -> Any:
        return self._capsule


def to_array(tensor: torch.Tensor) -> NDArray[Any]:
    """Shares the tensor's memory. `Tensor.numpy` would also forbid resizing it ever after."""
    if tensor.layout != torch.strided or tensor.is_meta or tensor.is_nested:
        kind = "nested" if tensor.is_nested else tensor.layout
        raise located_error(f"a tensor must be dense and hold data, not {kind} on {tensor.device}")
    if not tensor.is_cpu or tensor.is_neg() or tensor._is_zerotensor():
        tensor = tensor.to("cpu", copy=True)
    if tensor.is_complex():
        return to_array(torch.view_as_real(tensor.resolve_conj()))
    if dtype_name(tensor.dtype) == "bfloat16":
        return to_array(tensor.view(torch.int16)).view("bfloat16")
    return np.from_dlpack(_Capsule(tensor))


def to_tensor(array: NDArray[Any]) -> torch.Tensor:
    """Shares the array's memory."""
    if array.dtype.kind == "V":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def memory_order(example: torch.Tensor) -> list[int]:
    """The axes from the largest stride to the least. Those of one element keep their places."""
    sizes, strides = (
        [optimization_hint(n, fallback=2) for n in numbers]
        for numbers in (example.shape, example.stride())
    )
    free = [axis for axis in range(example.ndim) if sizes[axis] > 1 and strides[axis]]
    ordered = iter(sorted(free, key=lambda axis: -strides[axis]))
    return [next(ordered) if axis in free else axis for axis in range(example.ndim)]


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def permuted(x: Expr, order: Sequence[int]) -> Expr:
    return x if list(order) == sorted(order) else op.permute_dims(x, order)


def channels_last(x: Expr) -> Expr:
    return op.permute_dims(x, [0, *range(2, len(sizes_of(x))), 1])


def channels_first(x: Expr) -> Expr:
    return op.permute_dims(x, [0, -1, *range(1, len(sizes_of(x)) - 1)])
