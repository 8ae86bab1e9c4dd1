"""Reading a model's file."""

import os
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from ...errors import Error
from ...files import as_path
from ...ir.arguments import kind_of

type ModelLike = onnx.ModelProto | bytes | str | os.PathLike[str]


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
