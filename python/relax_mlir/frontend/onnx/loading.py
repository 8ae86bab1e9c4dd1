"""Reading a model's file, and the tensors in it."""

import math
import os
import stat
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import TensorProto

from ...errors import Error
from ...files import as_path
from ...ir.arguments import DTYPES, kind_of
from ...ir.origin import located_error
from ...ir.weights import Weight

type ModelLike = onnx.ModelProto | bytes | str | os.PathLike[str]

_DTYPES: dict[int, str] = {
    onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name)): name for name in DTYPES
}


def load_model(source: ModelLike) -> tuple[onnx.ModelProto, Path | None]:
    """The model without its external data, and its path."""
    path, what = None, "the model"
    try:
        if isinstance(source, onnx.ModelProto):
            model = source
        elif isinstance(source, bytes):
            model = onnx.ModelProto.FromString(source)
        elif isinstance(source, str | os.PathLike):
            path = as_path(source)
            what = f"'{path}'"
            model = onnx.ModelProto.FromString(path.read_bytes())
        else:
            raise Error(f"expected a path or an onnx.ModelProto, not {kind_of(source)}")
    except OSError as error:
        raise Error(f"cannot read {what}: {error.strerror}") from None
    except DecodeError:
        raise Error(f"{what} is truncated, or is not an ONNX model") from None

    for part, is_there in (("graph", model.HasField("graph")), ("opset", model.opset_import)):
        if not is_there:
            raise Error(f"{what} is truncated, or is not an ONNX model: it has no {part}")
    if model.functions:
        try:
            model = onnx.inliner.inline_local_functions(model, convert_version=True)
        except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
            raise Error(f"cannot inline the functions of {what}: {error}") from None
    return model, path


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
