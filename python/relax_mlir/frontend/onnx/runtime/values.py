"""`OrtValue` and `IOBinding`. Every value is an array in this process's memory."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ....errors import Error

if TYPE_CHECKING:
    from .session import InferenceSession


class InvalidArgument(Error, ValueError):
    """The inputs or the names of outputs do not fit the model."""


def _require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise InvalidArgument(f"the only device is 'cpu', not '{device_type}'")


def _as_dtype(element_type: Any) -> np.dtype[Any]:
    """From NumPy's type, or ONNX's code for it."""
    if not isinstance(element_type, int):
        dtype: np.dtype[Any] = np.dtype(element_type)
        return dtype
    import onnx

    try:
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(element_type))
    except KeyError:
        raise InvalidArgument(f"{element_type} is none of ONNX's element types") from None


def _copy(source: Any, target: NDArray[Any], what: str) -> None:
    array = np.asarray(source)
    if (array.dtype, array.shape) != (target.dtype, target.shape):
        given, wanted = (f"{x.dtype}{list(x.shape)}" for x in (array, target))
        raise InvalidArgument(f"{what} is {given}, but the memory for it is {wanted}")
    target[...] = array


class OrtValue:
    """An array, whose memory it shares, or the list that a sequence is."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls,
        array: NDArray[Any],
        /,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        _require_cpu(device_type)
        return cls(np.asarray(array, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> OrtValue:
        return cls(np.asarray(data, order="C").view(_as_dtype(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        _require_cpu(device_type)
        return cls(np.zeros(shape, _as_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> NDArray[Any]:
        if not isinstance(self._value, np.ndarray):
            raise Error("this value is a sequence, not a tensor")
        return self._value

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def element_type(self) -> int:
        import onnx

        return int(onnx.helper.np_dtype_to_tensor_dtype(self.numpy().dtype))

    def data_type(self) -> str:
        import onnx

        return f"tensor({onnx.TensorProto.DataType.Name(self.element_type()).lower()})"

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return not self.is_tensor()

    def is_sparse_tensor(self) -> bool:
        return False

    def update_inplace(self, data: Any) -> None:
        _copy(data, self.numpy(), "the data")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.numpy().__dlpack_device__()


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> NDArray[Any]:
    dtype, sizes = _as_dtype(element_type), tuple(map(int, shape))
    if dtype.hasobject or any(size < 0 for size in sizes):
        raise InvalidArgument(f"cannot bind memory as {dtype}{list(sizes)}")
    if not (length := math.prod(sizes) * dtype.itemsize):
        return np.empty(sizes, dtype)
    if not address:
        raise InvalidArgument("the address of the memory is null")
    return np.frombuffer((ctypes.c_char * length).from_address(address), dtype).reshape(sizes)


class IOBinding:
    """Inputs are read in place. A result is copied into the memory that is bound to it, if any."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._session._input(name)
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The address is trusted, and its memory must outlive the runs."""
        _require_cpu(device_type)
        self.bind_cpu_input(name, _array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue | None) -> None:
        self._session._position(name)
        self._outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _require_cpu(device_type)
        if buffer_ptr is None:
            self.bind_ortvalue_output(name, None)
        elif element_type is None or shape is None:
            raise InvalidArgument(f"the memory for '{name}' needs an element_type and a shape")
        else:
            self.bind_ortvalue_output(name, OrtValue(_array_at(buffer_ptr, element_type, shape)))

    def get_outputs(self) -> list[OrtValue]:
        """Of the latest run, in the order in which they were bound."""
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [result._value.copy() for result in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for."""

    def _run(self, run_options: object) -> None:
        if not self._outputs:
            raise InvalidArgument("no output is bound")
        results, values = self._session.run(list(self._outputs), self._inputs, run_options), []
        for (name, target), result in zip(self._outputs.items(), results, strict=True):
            if target is not None:
                _copy(result, target.numpy(), f"the output '{name}'")
            values.append(OrtValue(result if target is None else target.numpy()))
        self._results = values
