"""A module as one safetensors file: its text with locations, and its weights.

The text is stored rather than bytecode, since only MLIR's text parser is safe on a forged input.
The file's one entry of metadata holds the format's version and a SHA-256 of the whole file, taken
with zeros in its own place.
"""

import hashlib
import io
import os
import re

import numpy as np
import safetensors
import safetensors.numpy
from _relax_mlir import native

from ..errors import Error
from ..files import as_path, open_regular, replacing
from .contents import Contents
from .weights import Weight

_FORMAT, _VERSION = "relax-mlir module", 1
_TEXT_KEY, _WEIGHT_PREFIX = "module", "weights/"
_NO_CHECKSUM = "0" * 64
_SEAL = re.compile(
    rb'.{8}\{"__metadata__":\{"%s":"(\d{1,9}) ([0-9a-f]{64})"' % _FORMAT.encode(), re.S
)


def _read_seal(file: io.BufferedIOBase) -> re.Match[bytes]:
    seal = _SEAL.match(file.read(256))
    if not seal:
        raise Error("it is damaged, or not a saved module")
    return seal


def _checksum(file: io.BufferedIOBase, seal: re.Match[bytes]) -> bytes:
    start = seal.string[: seal.start(2)] + _NO_CHECKSUM.encode()
    file.seek(len(start))
    return hashlib.file_digest(file, lambda: hashlib.sha256(start)).hexdigest().encode()


def save(contents: Contents, destination: str | os.PathLike[str]) -> None:
    text = native.to_text(contents.module, None, True).encode()
    tensors = {_WEIGHT_PREFIX + name: weight.array for name, weight in contents.table.items()}
    tensors[_TEXT_KEY] = np.frombuffer(text, np.uint8)

    with replacing(destination) as partial:
        try:
            safetensors.numpy.save_file(tensors, partial, {_FORMAT: f"{_VERSION} {_NO_CHECKSUM}"})
        except safetensors.SafetensorError as error:
            raise OSError(error) from None
        with open(partial, "r+b") as file:
            seal = _read_seal(file)
            checksum = _checksum(file, seal)
            file.seek(seal.start(2))
            file.write(checksum)


def _read(file: io.BufferedIOBase) -> tuple[bytes, dict[str, Weight]]:
    seal = _read_seal(file)
    if _checksum(file, seal) != seal[2]:
        raise Error("it is damaged or truncated: its checksum is wrong")
    if int(seal[1]) != _VERSION:
        raise Error(f"its format has version {int(seal[1])}, which needs a newer relax-mlir")
    # By its descriptor, so that it is the file that was checked.
    with safetensors.safe_open(f"/proc/self/fd/{file.fileno()}", "numpy") as tensors:
        keys = (key for key in tensors.keys() if key != _TEXT_KEY)  # noqa: SIM118 (not a dict)
        return tensors.get_tensor(_TEXT_KEY).tobytes(), {
            key.removeprefix(_WEIGHT_PREFIX): Weight.copy_of(tensors.get_tensor(key))
            for key in keys
        }


def load(source: str | os.PathLike[str]) -> Contents:
    path = as_path(source)
    try:
        with open_regular(path) as file:
            text, table = _read(file)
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
