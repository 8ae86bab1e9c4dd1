"""A module as one safetensors file: its text with locations, a checksum, and its weights.

The text is stored rather than bytecode, since only MLIR's text parser is safe on damaged input.
"""

import hashlib
import os
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from _relax_mlir import native

from ..errors import Error
from ..files import as_path, replacing
from .contents import Contents
from .weights import Weight

_FORMAT, _VERSION = "relax-mlir module", "1"
_TEXT_KEY, _WEIGHT_PREFIX = "module", "weights/"


def save(contents: Contents, destination: str | os.PathLike[str]) -> None:
    text = native.to_text(contents.module, None, True).encode()
    tensors = {_WEIGHT_PREFIX + name: weight.array for name, weight in contents.table.items()}
    tensors[_TEXT_KEY] = np.frombuffer(text, np.uint8)
    metadata = {"format": _FORMAT, "version": _VERSION, "sha256": hashlib.sha256(text).hexdigest()}

    with replacing(destination) as partial:
        try:
            safetensors.numpy.save_file(tensors, partial, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(error) from None


def _read(path: Path) -> tuple[bytes, dict[str, Weight]]:
    with open(path, "rb"), safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if metadata.get("format") != _FORMAT:
            raise Error("it is a safetensors file, but holds no module")
        if metadata.get("version") != _VERSION:
            raise Error(f"its format has version {metadata.get('version')}, not {_VERSION}")
        text = file.get_tensor(_TEXT_KEY).tobytes()
        if hashlib.sha256(text).hexdigest() != metadata.get("sha256"):
            raise Error("it is damaged: the checksum of the module is wrong")
        keys = (key for key in file.keys() if key != _TEXT_KEY)  # noqa: SIM118 (not a dict)
        return text, {
            key.removeprefix(_WEIGHT_PREFIX): Weight.copy_of(file.get_tensor(key)) for key in keys
        }


def load(source: str | os.PathLike[str]) -> Contents:
    path = as_path(source)
    try:
        text, table = _read(path)
        context = native.Context()
        contents = Contents(context, native.parse(context, text, _TEXT_KEY), table)
        contents.check_weights()
    except OSError as error:
        raise Error(f"cannot load '{path}': {error.strerror or error}") from None
    except (safetensors.SafetensorError, TypeError, ValueError) as error:
        raise Error(
            f"cannot load '{path}': it is damaged, or not a saved module ({error})"
        ) from None
    except Error as error:
        raise Error(f"cannot load '{path}': {error}") from None
    return contents.derive(contents.module)
