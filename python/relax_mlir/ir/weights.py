"""Constant arrays. Their bytes are immutable, so modules share them and no pass copies them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from _relax_mlir import native
from numpy.typing import ArrayLike, NDArray

from ..errors import Error
from ..runtime.tensors import readable
from .arguments import FLOATS, DTypeLike, as_dtype
from .origin import located_error
from .struct_info import TensorStructInfo

#: Constants up to this many elements are written in the IR, where passes can fold them.
MAX_INLINE_ELEMENTS = 64
_DIGEST_LENGTH = 16


@dataclass(frozen=True, eq=False, repr=False)
class Weight:
    data: bytes | memoryview
    dtype: str
    shape: tuple[int, ...]

    @staticmethod
    def copy_of(value: ArrayLike, dtype: DTypeLike | None = None) -> Weight:
        """An array keeps its dtype by default. Python's numbers become float32 and int32."""
        name = None if dtype is None else as_dtype(dtype)
        try:
            value = readable(value)
            is_array = hasattr(value, "__array__")
            array = np.asarray(value)
            if array.dtype.kind in "OSUc":
                raise TypeError(f"its elements are of type {array.dtype}")
            if name is None and not is_array:
                name = {"f": "float32", "i": "int32"}.get(array.dtype.kind)
            name = name or as_dtype(array.dtype)
            with np.errstate(over="ignore" if name in FLOATS else "raise", invalid="raise"):
                array = np.asarray(value, np.dtype(name))
        except Error:
            raise
        except (TypeError, ValueError, ArithmeticError, BufferError, RuntimeError) as error:
            raise located_error(f"cannot make a constant of this value: {error}") from None
        return Weight((array != 0 if name == "bool" else array).tobytes(), name, array.shape)

    @staticmethod
    def view_of(array: NDArray[Any]) -> Weight:
        """With no copy, where the array is read-only, as that of a mapped file is.

        Others could still change such a file, so a module with this weight is never given to users.
        """
        flags = array.flags
        if flags.writeable or not (flags.c_contiguous and flags.aligned):
            return Weight.copy_of(array)
        return Weight(array.reshape(-1).view(np.uint8).data, as_dtype(array.dtype), array.shape)

    @staticmethod
    def named(array: NDArray[Any], name: str) -> Weight:
        """A view that is known by its name, so that the same code serves any elements."""
        weight = Weight.view_of(array)
        vars(weight)["digest"] = hashlib.sha256(name.encode()).hexdigest()[:_DIGEST_LENGTH]
        return weight

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()[:_DIGEST_LENGTH]

    @property
    def array(self) -> NDArray[Any]:
        """A view that cannot be made writable."""
        return np.frombuffer(self.data, np.dtype(self.dtype)).reshape(self.shape)

    @cached_property
    def struct_info(self) -> TensorStructInfo:
        return TensorStructInfo(self.shape, self.dtype)

    @property
    def is_small(self) -> bool:
        return len(self.data) <= MAX_INLINE_ELEMENTS * np.dtype(self.dtype).itemsize

    def elements(self, context: native.Context) -> native.Attribute:
        return native.elements(context.element_type(self.dtype), self.shape, bytes(self.data))

    def equals(self, other: Weight) -> bool:
        return (self.dtype, self.shape, self.digest) == (other.dtype, other.shape, other.digest)


class Params(Mapping[str, NDArray[Any]]):
    """A module's weights by name, as read-only arrays."""

    def __init__(self, weights: dict[str, Weight]) -> None:
        self._weights = weights

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._weights[name].array

    def __iter__(self) -> Iterator[str]:
        return iter(self._weights)

    def __len__(self) -> int:
        return len(self._weights)

    def __repr__(self) -> str:
        return f"Params({list(self._weights)})"
