"""Reading the tensors of a model, from its file or from those beside it."""

import math
import stat
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from ...ir.arguments import DTYPES
from ...ir.origin import located_error
from ...ir.weights import Weight

_DTYPES: dict[int, str] = {
    onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name)): name for name in DTYPES
}


def element_type(code: int, what: str) -> str:
    if code not in _DTYPES:
        known = code in TensorProto.DataType.values()
        name = TensorProto.DataType.Name(code) if known else code
        raise located_error(f"{what} has the unsupported element type {name}")
    return _DTYPES[code]


def read_tensor(tensor: TensorProto, model_path: Path | None) -> Weight:
    what = f"the tensor '{tensor.name}'" if tensor.name else "a tensor"
    dtype, shape = element_type(tensor.data_type, what), tuple(tensor.dims)
    if any(size < 0 for size in shape):
        raise located_error(f"{what} has a negative size: {list(shape)}")
    if tensor.data_location == TensorProto.EXTERNAL:
        length = math.prod(shape) * np.dtype(dtype).itemsize
        weight = Weight(_external_data(tensor, length, model_path, what), dtype, shape)
        return Weight.copy_of(weight.array) if dtype == "bool" else weight
    try:
        if dtype == "bool" or not tensor.HasField("raw_data"):
            return Weight.copy_of(onnx.numpy_helper.to_array(tensor))
        # Each access to `raw_data` copies it, and this copy is the one that is kept.
        weight = Weight(tensor.raw_data, dtype, shape)
        if weight.array.size == math.prod(shape):
            return weight
    except (ValueError, TypeError, OverflowError):
        pass
    raise located_error(f"the data of {what} does not fit its type, {dtype}{list(shape)}")


def _file_beside(model_path: Path, location: str) -> Path:
    """A link must stay in the model's folder, or if the model is a link, beside its target too."""
    relative = Path(location)
    file = (model_path.parent / relative).resolve()
    is_inside = file.is_relative_to(model_path.parent.resolve())
    is_inside |= file.parent == model_path.resolve().parent
    if relative.is_absolute() or ".." in relative.parts or not is_inside:
        raise ValueError("it lies outside the model's folder")
    if not stat.S_ISREG(file.stat().st_mode):
        raise ValueError("it is not a regular file")
    return file


def _external_data(tensor: TensorProto, length: int, model_path: Path | None, what: str) -> bytes:
    fields = {entry.key: entry.value for entry in tensor.external_data}
    location = fields.get("location", "")
    if model_path is None:
        raise located_error(f"{what} is in the external file '{location}'; pass the model's path")
    try:
        file, offset = _file_beside(model_path, location), int(fields.get("offset", 0))
        if int(fields.get("length", length)) != length:
            raise ValueError(f"its type needs {length} bytes, not {fields['length']}")
        if not 0 <= offset <= file.stat().st_size - length:
            raise ValueError(f"the file does not hold {length} bytes at offset {offset}")
        with file.open("rb") as stream:
            stream.seek(offset)
            return stream.read(length)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        message = f"cannot read the external data '{location}' of {what}: {reason}"
        raise located_error(message) from None
