"""How tensors and numbers pass between PyTorch and compiled code, at each call."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import fx

from .tensors import inverse, memory_order, to_array, to_tensor

NUMBERS = {torch.SymInt: "int64", torch.SymFloat: "float64", torch.SymBool: "bool"}
#: Keys of a node's `meta`: no user sees the tensor; its axes lie in this order in memory.
IS_PRIVATE, ORDER = "relax_is_private", "relax_order"


def order_of(node: fx.Node) -> list[int]:
    order: list[int] = node.meta.get(ORDER) or memory_order(node.meta["val"])
    return order


class Passage(NamedTuple):
    """Of an input or a result."""

    name: str
    #: The dtype of a number, and None for a tensor.
    number: str | None
    #: A tensor's axes, as compiled code has them.
    order: Sequence[int] = ()
    is_private: bool = False


def passage_of(node: fx.Node) -> Passage:
    if not isinstance(example := node.meta["val"], torch.Tensor):
        return Passage(node.name, NUMBERS.get(type(example), "int64"))
    return Passage(node.name, None, order_of(node), node.meta.get(IS_PRIVATE, False))


def is_dense(example: torch.Tensor) -> bool:
    return bool(torch._prims_common.is_non_overlapping_and_dense_or_false(example))


def _unowned(array: NDArray[Any], address: int) -> NDArray[Any]:
    """The same memory, writable. It does not keep a tensor alive."""
    memory = (ctypes.c_char * array.nbytes).from_address(address)
    return np.ndarray(array.shape, array.dtype, memory)


def encoder(passage: Passage) -> Callable[[Any], Any]:
    if passage.number:
        dtype = np.dtype(passage.number)
        return lambda number: np.array(number, dtype)
    last: tuple[Any, Any] = None, None

    def encode(x: torch.Tensor) -> Any:
        # Weights and caches stay where they are, and there are hundreds of them.
        nonlocal last
        place, (known, array) = (x.data_ptr(), x.shape, x.stride(), x.is_neg()), last
        if place == known:
            return array
        array = to_array(x).transpose(passage.order)
        if array.flags.c_contiguous and array.ctypes.data == place[0]:
            last = place, (array := _unowned(array, place[0]))
        return array

    return encode


def decoder(passage: Passage) -> Callable[[Any], Any]:
    """A user's tensor is copied, since PyTorch can resize only the memory that it allocated."""
    if passage.number:
        return lambda number: number.item() if isinstance(number, np.ndarray) else number
    axes = inverse(passage.order)
    if passage.is_private:
        return lambda array: to_tensor(array.transpose(axes))
    return lambda array: to_tensor(array.transpose(axes)).clone()
