"""Reading the kinds of model that the commands take. Only the importer that is needed is loaded."""

from __future__ import annotations

import contextlib
import logging
import os
import warnings
import zipfile
from pathlib import Path

import relax_mlir as rx

from ..extras import require_compiler
from ..files import as_path, open_regular

_IR_SUFFIXES = (".mlir", ".mlirbc")


def _kind(path: str) -> str:
    """A suffix. What this program writes is known by its contents, whatever it was named."""
    start = b""
    with contextlib.suppress(OSError), open_regular(as_path(path)) as file:
        start = file.read(64)
    if start.startswith(b"\x7fELF"):
        return ".so"
    if start.startswith(b"GGUF"):
        return ".gguf"
    if start.startswith(b"ML\xefR"):
        return ".mlirbc"
    if start[8:].startswith(b'{"__metadata__":{"relax-mlir module"'):
        return ""
    return Path(path).suffix.lower()


def is_compiled(path: str) -> bool:
    return _kind(path) == ".so"


def is_language_model(path: str) -> bool:
    if (kind := _kind(path)) in (".so", ".onnx", ".pt2", *_IR_SUFFIXES):
        return False
    require_compiler(f"'{path}' is not a compiled model, so it")
    if kind == ".gguf" or os.path.isdir(path):
        return True
    from ..llm.sources import is_hub_name

    return is_hub_name(path)


def _read_exported_program(path: str) -> rx.IRModule:
    damaged = f"'{path}' is damaged, or torch.export.save did not write it"
    with open_regular(as_path(path)) as file:
        if not zipfile.is_zipfile(file):
            raise rx.Error(damaged)
        from ..frontend.torch import from_exported_program

        import torch  # isort: skip (the importer says what to install)

        file.seek(0)
        # PyTorch logs a traceback for each format that it tries in vain.
        logging.disable(logging.ERROR)
        try:
            with warnings.catch_warnings(action="ignore"):
                program = torch.export.load(file)
        except Exception as error:
            raise rx.Error(f"{damaged} in a form that PyTorch {torch.__version__} reads") from error
        finally:
            logging.disable(logging.NOTSET)
    return from_exported_program(program)


def read_module(path: str, weights_from: str | None = None) -> rx.IRModule:
    suffix = _kind(path)
    if suffix == ".so":
        raise rx.Error(f"'{path}' is compiled already; give the model that it came from")
    require_compiler(f"'{path}' is not a compiled model, so it")
    if suffix == ".gguf":
        raise rx.Error(f"'{path}' is a language model, which is for 'relax chat' and 'relax bench'")
    if weights_from and suffix not in _IR_SUFFIXES:
        raise rx.Error(f"--params is for .mlir texts, and '{path}' has its own weights")
    try:
        if suffix == ".onnx":
            from ..frontend.onnx import from_onnx

            return from_onnx(path)
        if suffix == ".pt2":
            return _read_exported_program(path)
        if suffix in _IR_SUFFIXES:
            text = as_path(path).read_bytes()
            params = read_module(weights_from).params if weights_from else None
            return rx.IRModule.parse(text, params, name=path.encode(errors="replace").decode())
    except OSError as error:
        raise rx.Error(f"cannot read '{path}': {error.strerror or error}") from None
    try:
        return rx.IRModule.load(path)
    except rx.Error as error:
        if "not a saved module" not in str(error):
            raise
        raise rx.Error(f"{error}; other models must be named .onnx, .pt2 or .mlir") from None
