"""Reading the tensors of a model, from its file or from those beside it."""

import math
import stat
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from ...ir.arguments import DTYPES
from ...ir.origin import located_error
from ...ir.weights import MAX_INLINE_ELEMENTS, Weight
from ...relax import Constant, Expr, const
from .narrow import NARROW_TYPES, Float, decoded, stored_words

_DTYPES: dict[int, str] = {
    onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name)): name for name in DTYPES
}


def element_type(code: int, what: str) -> str:
    if code not in _DTYPES:
        known = code in TensorProto.DataType.values()
        name = TensorProto.DataType.Name(code) if known else code
        raise located_error(f"{what} has the unsupported element type {name}")
    return _DTYPES[code]


def holder_type(code: int, what: str) -> str:
    """`element_type`, or for a narrow type the dtype that holds its values."""
    return NARROW_TYPES[code].holder if code in NARROW_TYPES else element_type(code, what)


def _describe(tensor: TensorProto) -> tuple[str, tuple[int, ...]]:
    what, shape = f"the tensor '{tensor.name}'" if tensor.name else "a tensor", tuple(tensor.dims)
    if any(size < 0 for size in shape):
        raise located_error(f"{what} has a negative size: {list(shape)}")
    return what, shape


def read_narrow(tensor: TensorProto, model_path: Path | None, name: str) -> Expr:
    """The values of a tensor of a narrow type. Unless they are few, its bytes become a weight."""
    (what, sizes), element = _describe(tensor), NARROW_TYPES[tensor.data_type]
    length = (math.prod(sizes) * element.bits + 7) // 8
    if tensor.data_location == TensorProto.EXTERNAL:
        data = _external_data(tensor, length, model_path, what)
    elif tensor.HasField("raw_data"):
        data = tensor.raw_data
    else:
        data = np.array(tensor.int32_data, np.int32).astype(np.uint8).tobytes()
    if len(data) != length:
        kind = TensorProto.DataType.Name(tensor.data_type).lower()
        raise located_error(f"the data of {what} does not fit its type, {kind}{list(sizes)}")
    if math.prod(sizes) <= MAX_INLINE_ELEMENTS:
        inline = TensorProto(dims=sizes, data_type=tensor.data_type, raw_data=bytes(data))
        return const(onnx.numpy_helper.to_array(inline).astype(element.holder))
    shape, dtype = stored_words(sizes, element.bits)
    table = element.table_for(np.frombuffer(data, np.uint8)) if isinstance(element, Float) else None
    words = Constant(Weight(data, dtype, shape), name or None)
    return decoded(words, sizes, element, None if table is None else const(table))


def read_tensor(tensor: TensorProto, model_path: Path | None) -> Weight:
    what, shape = _describe(tensor)
    dtype = element_type(tensor.data_type, what)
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


def read_sparse(sparse: onnx.SparseTensorProto, model_path: Path | None) -> Weight:
    values, places = (read_tensor(t, model_path).array for t in (sparse.values, sparse.indices))
    try:
        if math.prod(sparse.dims) * values.itemsize > 2**31:
            raise ValueError("it would take over 2 GiB")
        array = np.zeros(tuple(sparse.dims), values.dtype)
        is_flat = places.ndim == 1
        array.flat[places if is_flat else np.ravel_multi_index(tuple(places.T), array.shape)] = (
            values
        )
    except (ValueError, IndexError, TypeError) as error:
        raise located_error(
            f"the sparse tensor '{sparse.values.name}' is invalid: {error}"
        ) from None
    return Weight.copy_of(array)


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
