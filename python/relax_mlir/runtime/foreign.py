"""What compiled code asks of its host: registered functions, `print` and failed assertions."""

from __future__ import annotations

import contextlib
import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias, TypeVar, overload

import numpy as np

from ..errors import Error
from . import abi
from .abi import RxValue
from .randomness import KEY_FUNCTION, Keys
from .signature import ValueType
from .tensors import NDArray
from .values import Encoder, decode, handles, item_addresses

_Function: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=_Function)

_registry: dict[str, _Function] = {}


class Effect(NamedTuple):
    """A "print" with its format, or an impure "call" with the function's name."""

    kind: str
    text: str
    values: tuple[Any, ...]


_listeners: ContextVar[tuple[Callable[[Effect], bool], ...]] = ContextVar("listeners", default=())


@contextlib.contextmanager
def listening(listener: Callable[[Effect], bool]) -> Iterator[None]:
    """Tells `listener` of this thread's effects. A print for which it returns True is silent."""
    token = _listeners.set((listener, *_listeners.get()))
    try:
        yield
    finally:
        _listeners.reset(token)


def announce(effect: Effect) -> bool:
    return any(listener(effect) for listener in _listeners.get())


def print_line(text: str, values: tuple[Any, ...]) -> None:
    if not announce(Effect("print", text, values)):
        print(_format(text, values), file=sys.stdout)


def failed_assertion(text: str, values: tuple[Any, ...]) -> Error:
    message = _format(text, values)
    return Error(f"assertion failed: {message}" if message else "assertion failed")


@overload
def register_func(func_name: F, *, override: bool = False) -> F: ...
@overload
def register_func(func_name: str, f: F, override: bool = False) -> F: ...
@overload
def register_func(func_name: str, f: None = None, override: bool = False) -> Callable[[F], F]: ...
def register_func(func_name: Any, f: Any = None, override: bool = False) -> Any:
    """Makes a function available to `call_packed` and its kin. Also a decorator.

    `f` is a Python callable, or a ctypes function of C type `RxPackedFunction`.
    """
    if callable(func_name) and f is None:
        func_name, f = getattr(func_name, "__name__", None), func_name
    if not isinstance(func_name, str):
        raise Error(f"a function's name must be a string, not {type(func_name).__name__}")
    if f is None:
        return lambda function: register_func(func_name, function, override)
    if not callable(f):
        raise Error(f"cannot register '{func_name}': {type(f).__name__} is not callable")
    if is_c_function(f) and not f:
        raise Error(f"cannot register '{func_name}': the function pointer is null")
    if func_name in _registry and not override:
        raise Error(f"'{func_name}' is already registered; pass override=True to replace it")
    _registry[func_name] = f
    return f


def get_global_func(name: str, allow_missing: bool = False) -> _Function | None:
    if name not in _registry and not allow_missing:
        raise Error(f"no function named '{name}' is registered; use relax_mlir.register_func")
    return _registry.get(name)


def remove_global_func(name: str) -> None:
    get_global_func(name)
    del _registry[name]


def is_c_function(function: object) -> bool:
    return isinstance(function, ctypes._CFuncPtr)  # type: ignore[attr-defined]


#: What `nn.op.debug_func` calls.
DEBUG_FUNCTION = "relax.debug_func"


@register_func(DEBUG_FUNCTION)
def _debug(effect: object, name: Any, place: Any, *args: Any) -> object:
    """Without a name, it prints."""
    function = get_global_func(bytes(name).decode()) if name.size else print
    assert function is not None
    function(bytes(place).decode(), *args)
    return effect


def _format(text: str, values: tuple[Any, ...]) -> str:
    first, *pieces = text.split("{}", len(values)) if values else [text]
    filled = first + "".join(
        f"{value}{piece}" for value, piece in zip(values, pieces, strict=False)
    )
    return " ".join([filled] * bool(text) + [str(value) for value in values[len(pieces) :]])


def _freeze(value: object) -> None:
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, tuple):
        for item in value:
            _freeze(item)


def _call_python(function: _Function, site: dict[str, Any], arguments: int) -> Any:
    # The function may keep what it is given, so it gets copies, and writes are copied back.
    values = decode(arguments)
    _freeze(tuple(value for i, value in enumerate(values) if i not in site["writable"]))
    views = [value.view(NDArray) if isinstance(value, np.ndarray) else value for value in values]
    try:
        result = function(*views)
    except Exception as error:
        raise Error(f"'{site['text']}' raised {type(error).__name__}: {error}") from error
    addresses = item_addresses(RxValue.from_address(arguments))
    for index in site["writable"]:
        array = values[index]
        if array.size:
            target = RxValue.from_address(addresses[index]).data
            ctypes.memmove(target, array.ctypes.data, array.nbytes)
    return result


def _call_c(function: Any, site: dict[str, Any], arguments: int) -> RxValue:
    items, result = RxValue.from_address(arguments), RxValue(abi.TUPLE)
    status = ctypes.cast(function, abi.RxPackedFunction)(items.data, items.rank, result)
    if status:
        raise Error(f"'{site['text']}' failed with status {status}")
    return result


def _serve(site: dict[str, Any], arguments: int, encoder: Encoder, keys: Keys) -> RxValue:
    if site["kind"] == "assert":
        raise failed_assertion(site["text"], decode(arguments))
    if site["kind"] == "print":
        print_line(site["text"], decode(arguments))
        return encoder.tuple_of([])
    if _listeners.get() and not site["pure"]:
        announce(Effect("call", site["text"], decode(arguments)))
    function = keys.draw if site["text"] == KEY_FUNCTION else get_global_func(site["text"])
    assert function is not None
    formal = ValueType.from_json(site.get("result", {"kind": "tuple"}))
    if is_c_function(function):
        result = _call_c(function, site, arguments)
    else:
        result = _call_python(function, site, arguments)
    if formal == ValueType("tuple"):
        return encoder.tuple_of([])
    if is_c_function(function):
        return result
    return encoder.encode(result, formal, f"the result of '{site['text']}'")


class Host:
    """The `RxHost` of one library. An exception cannot cross C, so it waits here for the caller."""

    def __init__(self, library: ctypes.CDLL, sites: list[dict[str, Any]]) -> None:
        pending = self._pending = threading.local()
        keys = self.keys = Keys()

        def serve(context: int, site: int, arguments: int, result: Any) -> None:
            handles.depth += 1
            try:
                encoder = Encoder()
                value = _serve(sites[site], arguments, encoder, keys)
                result[0] = library.rx_adopt(context, value)
            except BaseException as error:
                pending.failure = sites[site]["origin"], error
            finally:
                handles.depth -= 1

        self.callback = abi.RxHost(serve)

    def raise_pending(self) -> None:
        origin, error = vars(self._pending).pop("failure", ("", None))
        if isinstance(error, Error):
            raise Error(f"{origin}{error}") from error.__cause__
        if error is not None:
            raise error
