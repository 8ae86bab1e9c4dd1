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
    if isinstance(source, onnx.ModelProto | bytes):
        return parse_model(source, None), None
    if not isinstance(source, str | os.PathLike):
        raise Error(f"expected a path or an onnx.ModelProto, not {kind_of(source)}")
    path = as_path(source)
    try:
        return parse_model(path.read_bytes(), path), path
    except OSError as error:
        raise Error(f"cannot read '{path}': {error.strerror}") from None


def parse_model(data: onnx.ModelProto | bytes, path: Path | None) -> onnx.ModelProto:
    """With its local functions inlined. The path is for messages."""
    what = f"'{path}'" if path else "the model"
    if isinstance(data, bytes) and data[4:8] == b"ORTM":
        raise Error(f"{what} is in ONNX Runtime's own format; use the .onnx file that it came from")
    try:
        model = onnx.ModelProto.FromString(data) if isinstance(data, bytes) else data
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
    return model
