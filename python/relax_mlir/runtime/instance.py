"""A compiled library, loaded into this process."""

import ctypes
import functools
import math
import struct
import threading
import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..errors import Error
from . import abi
from .artifact import Artifact, Level, Stored
from .foreign import Host
from .signature import Parameter
from .values import Encoder, decode, handles

fast_call: Any
try:
    from _relax_mlir import fast_call
except ImportError:
    # A saved model also runs with this package's Python files alone, but Ctrl-C then waits for it.
    fast_call = None


class CallCounts(NamedTuple):
    """The arrays that one call copied."""

    device_copies: int = 0
    """By `to_vdevice`."""
    buffer_copies: int = 0
    """Between a tensor and a buffer, because something else still held the storage."""


class _Borrowed:
    """The base of an array over memory that `owner` holds."""

    def __init__(self, owner: object, address: int, size: int) -> None:
        self._owner = owner
        self.__array_interface__ = {"data": (address, True), "shape": (size,), "typestr": "|u1"}


def _destroy(artifact: Artifact, handle: int) -> None:
    artifact.library.functions.rx_destroy(handle)


class Instance:
    def __init__(self, artifact: Artifact, level: Level, threads: int) -> None:
        self.latest = threading.local()
        self._artifact, self._level = artifact, level
        self._library = library = artifact.library.functions
        for external, symbols in artifact.shared:
            for pointer, symbol in symbols.items():
                address = ctypes.cast(external.symbols[symbol], ctypes.c_void_p).value
                ctypes.c_void_p.in_dll(library, pointer).value = address
        self._host = Host(library, level.interface["sites"])
        weights = [artifact.weights.get(weight["name"]) for weight in level.interface["weights"]]
        self._pointers = (ctypes.c_void_p * len(weights))(
            *(None if weight is None else weight.ctypes.data for weight in weights)
        )
        self._handle = library.rx_create(
            threads, self._pointers, level.interface["loaded"], self._host.callback
        )
        if not self._handle:
            raise Error("out of memory")
        # At exit, a daemon thread may still be running the library.
        weakref.finalize(self, _destroy, artifact, self._handle).atexit = False
        for index, (dtype, shape, data) in enumerate(artifact.stored):
            dims = (ctypes.c_int64 * len(shape))(*shape)
            array = abi.RxValue(abi.ARRAY, dtype, len(shape), dims, data.ctypes.data)
            if not library.rx_set_loaded(self._handle, index, array):
                raise Error("out of memory")
        encoder = Encoder()
        self.invoke(self.address_of("rx_initialize" + level.suffix), encoder.tuple_of([]))

    def seed(self, seed: int) -> None:
        self._host.keys.restart(seed)

    def copy_weights(self) -> None:
        """Calls then read copies, so that a file that the weights were mapped from may change."""
        self._copies = {
            index: self._artifact.weights[weight["name"]].copy()
            for index, weight in enumerate(self._level.interface["weights"])
            if not weight["only_at_load"]
        }
        for index, copy in self._copies.items():
            self._pointers[index] = copy.ctypes.data

    def packed(self) -> Artifact:
        """The model with what it computed at load time, in place of the weights that that used."""
        artifact, interface = self._artifact, self._level.interface
        values = [
            self._library.rx_get_loaded(self._handle, i)[0] for i in range(interface["loaded"])
        ]
        # Each level packs in its own way, so several share the weights as they came.
        if len(artifact.levels) > 1 or any(value.kind != abi.ARRAY for value in values):
            return artifact
        stored = []
        for value in values:
            shape = value.dims[: value.rank]
            size = math.prod(shape) * abi.ELEMENT_BYTES[value.dtype]
            stored.append(Stored(value.dtype, shape, np.asarray(_Borrowed(self, value.data, size))))
        used = [weight["name"] for weight in interface["weights"] if not weight["only_at_load"]]
        return replace(artifact, weights={n: artifact.weights[n] for n in used}, stored=stored)

    def address_of(self, symbol: str) -> ctypes.c_void_p:
        return ctypes.cast(self._library[symbol], ctypes.c_void_p)

    def invoke(
        self, function: ctypes.c_void_p, arguments: abi.RxValue, profile: int | None = None
    ) -> Any:
        if not fast_call:
            return self.finish(self._library.rx_invoke(self._handle, function, arguments, profile))
        entry = self._entry_start + struct.pack("QQ", function.value, 0)
        return self.finish(fast_call.run_encoded(entry, ctypes.addressof(arguments), profile or 0))

    @functools.cached_property
    def _entry_start(self) -> bytes:
        calls = [self.address_of(name).value for name in ("rx_invoke", "rx_finish", "rx_detach")]
        stop = self.address_of("rx_stop").value if hasattr(self._library, "rx_stop") else 0
        return struct.pack("5Q", *calls, stop, self._handle)

    def fast_entry(self, function: ctypes.c_void_p, parameters: Sequence[Parameter]) -> bytes:
        """The `Entry` of lib/CAPI/FastCall.c, for a function that takes only arrays."""
        words = [function.value, len(parameters)]
        words += [abi.DTYPE_NAMES.index(str(parameter.dtype)) for parameter in parameters]
        words += [parameter.access != "read" for parameter in parameters]
        return self._entry_start + struct.pack(f"{len(words)}Q", *words)

    def _stopping(self, name: str, argument: object) -> None:
        if not hasattr(self._library, name):
            raise Error("this model was compiled before calls could be stopped: compile it again")
        self._library[name](ctypes.c_void_p(self._handle), argument)

    def stop(self) -> None:
        self._stopping("rx_stop", ctypes.c_bool(False))

    def limit_time(self, seconds: float) -> None:
        self._stopping("rx_limit_time", ctypes.c_double(seconds))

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
            handles.end_call()
