"""Reading a model's file, and the tensors in it."""

import math
import os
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
    """The model without its external data, and the directory in which that is."""
    directory, what = None, "the model"
    try:
        if isinstance(source, onnx.ModelProto):
            model = source
        elif isinstance(source, bytes):
            model = onnx.ModelProto.FromString(source)
        elif isinstance(source, str | os.PathLike):
            path = as_path(source)
            directory, what = path.parent, f"'{path}'"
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
            model = onnx.inliner.inline_local_functions(model)
        except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
            raise Error(f"cannot inline the functions of {what}: {error}") from None
    return model, directory


def dtype_of(element_type: int, what: str) -> str:
    if element_type not in _DTYPES:
        known = element_type in TensorProto.DataType.values()
        name = TensorProto.DataType.Name(element_type) if known else element_type
        raise located_error(f"{what} has the unsupported element type {name}")
    return _DTYPES[element_type]


def read_tensor(tensor: TensorProto, directory: Path | None) -> Weight:
    what = f"the tensor '{tensor.name}'" if tensor.name else "a tensor"
    dtype, shape = dtype_of(tensor.data_type, what), tuple(tensor.dims)
    if any(size < 0 for size in shape):
        raise located_error(f"{what} has a negative size: {list(shape)}")
    if tensor.data_location == TensorProto.EXTERNAL:
        tensor = _with_external_data(tensor, directory, what)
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


def _with_external_data(tensor: TensorProto, directory: Path | None, what: str) -> TensorProto:
    file = next((entry.value for entry in tensor.external_data if entry.key == "location"), "")
    if directory is None:
        raise located_error(f"{what} is in the external file '{file}'; pass the model's path")
    loaded = TensorProto()
    loaded.CopyFrom(tensor)
    try:
        onnx.external_data_helper.load_external_data_for_tensor(loaded, str(directory))
    except (OSError, ValueError, RuntimeError, onnx.checker.ValidationError) as error:
        raise located_error(f"cannot read the external data '{file}' of {what}: {error}") from None
    loaded.data_location = TensorProto.DEFAULT
    return loaded
