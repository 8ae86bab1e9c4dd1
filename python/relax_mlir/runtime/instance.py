"""A compiled library, loaded into this process."""

import ctypes
import functools
import os
import struct
import tempfile
import threading
import weakref
from typing import Any, NamedTuple

from ..errors import Error
from . import abi
from .artifact import Artifact
from .foreign import Host
from .values import Encoder, decode


class CallCounts(NamedTuple):
    """The arrays that one call copied."""

    device_copies: int = 0
    """By `to_vdevice`."""
    buffer_copies: int = 0
    """Between a tensor and a buffer, because something else still held the storage."""


def _open_library(image: bytes) -> ctypes.CDLL:
    # The dynamic loader knows libraries by path, so each gets a new one.
    try:
        with tempfile.TemporaryDirectory(prefix="relax-") as directory:
            path = os.path.join(directory, "model.so")
            with open(path, "wb") as file:
                file.write(image)
            return ctypes.CDLL(path, os.RTLD_NOW | os.RTLD_LOCAL)
    except OSError as error:
        raise Error(f"cannot load the compiled library (is TMPDIR usable?): {error}") from error


def _unload(library: ctypes.CDLL, handle: int, externals: list[ctypes.CDLL]) -> None:
    library.rx_destroy(handle)
    for loaded in (library, *externals):
        abi.process.dlclose(loaded._handle)


def _bind_external(library: ctypes.CDLL, image: bytes, symbols: dict[str, str]) -> ctypes.CDLL:
    external = _open_library(image)
    for pointer, symbol in symbols.items():
        address = ctypes.cast(external[symbol], ctypes.c_void_p).value
        ctypes.c_void_p.in_dll(library, pointer).value = address
    return external


class Instance:
    def __init__(self, artifact: Artifact, threads: int) -> None:
        self.latest = threading.local()
        self._library = library = _open_library(artifact.library)
        abi.declare(library)
        externals = [_bind_external(library, *shared) for shared in artifact.shared]
        self._host = Host(library, artifact.interface["sites"])
        self._weights = artifact.weights
        self._pointers = (ctypes.c_void_p * len(self._weights))(
            *(weight.ctypes.data for weight in self._weights)
        )
        self._handle = library.rx_create(
            threads, self._pointers, artifact.interface["loaded"], self._host.callback
        )
        if not self._handle:
            raise Error("out of memory")
        # At exit, a daemon thread may still be running the library.
        weakref.finalize(self, _unload, library, self._handle, externals).atexit = False
        encoder = Encoder()
        self.invoke(self.address_of("rx_initialize"), encoder.tuple_of([]))

    def address_of(self, symbol: str) -> ctypes.c_void_p:
        return ctypes.cast(self._library[symbol], ctypes.c_void_p)

    def invoke(
        self, function: ctypes.c_void_p, arguments: abi.RxValue, profile: int | None = None
    ) -> Any:
        return self.finish(self._library.rx_invoke(self._handle, function, arguments, profile))

    def fast_entry(self, function: ctypes.c_void_p, dtypes: list[int]) -> bytes:
        """The `Entry` of lib/CAPI/FastCall.c, for a function that takes only tensors."""
        calls = (self.address_of(name).value for name in ("rx_invoke", "rx_finish"))
        words = [*calls, self._handle, function.value, len(dtypes), *dtypes]
        return struct.pack(f"{len(words)}Q", *words)

    def finish(self, address: int | None) -> Any:
        """Gives the result of an `RxCall`, or raises its error."""
        library = self._library
        if not address:
            raise Error("out of memory")
        try:
            call = abi.RxCall.from_address(address)
            self.latest.counts = call.device_copies, call.buffer_copies
            if call.result:
                return decode(call.result, functools.partial(library.rx_detach, address))
            self._host.raise_pending()
            raise Error(call.message.decode(errors="replace"))
        finally:
            library.rx_finish(address)
