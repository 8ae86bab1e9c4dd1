"""Shared libraries that are held as bytes."""

import ctypes
import functools
import os
import platform
import tempfile
import weakref
from typing import Any

from ..errors import Error
from . import abi

#: By ELF's numbers.
_ARCHITECTURES = {62: "x86_64", 183: "aarch64"}


class Library:
    """It is loaded on first use, and unloaded with this object."""

    def __init__(self, image: bytes) -> None:
        self.image = image

    @functools.cached_property
    def symbols(self) -> ctypes.CDLL:
        # The dynamic loader knows libraries by path, so each gets a new one.
        try:
            with tempfile.TemporaryDirectory(prefix="relax-") as directory:
                path = os.path.join(directory, "model.so")
                with open(path, "wb") as file:
                    file.write(self.image)
                loaded = ctypes.CDLL(path, os.RTLD_NOW | os.RTLD_LOCAL)
        except OSError as error:
            raise Error(f"cannot load the compiled library (is TMPDIR usable?): {error}") from error
        # At exit, a daemon thread may still be running it.
        weakref.finalize(self, abi.process.dlclose, loaded._handle).atexit = False
        return loaded

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.image,)


class ModelLibrary(Library):
    """Generated code with the runtime, whose own code runs on any CPU of its architecture."""

    @property
    def foreign_architecture(self) -> str | None:
        """None if it is this machine's. No function of another's can be called."""
        name = _ARCHITECTURES.get(int.from_bytes(self.image[18:20], "little"))
        return None if name == platform.machine() else name

    @functools.cached_property
    def functions(self) -> ctypes.CDLL:
        abi.declare(self.symbols)
        return self.symbols

    def has_memory(self, size: int) -> bool:
        """Whether so many more bytes can be filled. A library too old to tell says yes."""
        if not (ask := getattr(self.symbols, "rx_has_memory", None)):
            return True
        ask.restype = ctypes.c_bool
        return bool(ask(ctypes.c_size_t(size)))

    def lacking(self, features: list[str]) -> str:
        """Those of LLVM's instruction sets that this CPU lacks, as text."""
        if self.foreign_architecture:
            return self.foreign_architecture
        error = abi.RxError()
        self.functions.rx_cpu_has(",".join(features).encode(), error)
        return str(error)
