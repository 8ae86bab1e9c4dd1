"""Making `import onnxruntime` give this package's session."""

import contextlib
import importlib
import importlib.machinery
import importlib.metadata
import sys
from collections.abc import Iterator, Mapping, Set
from types import ModuleType
from typing import Any

import numpy as np

from ....errors import Error
from .. import runtime

#: The release whose interface this is. Libraries choose features by it.
_VERSION = "1.32.0"
_STATE = "onnxruntime.capi.onnxruntime_pybind11_state"
_OURS = {name: getattr(runtime, name) for name in runtime.__all__}
_ERRORS = {"InvalidArgument": runtime.InvalidArgument} | dict.fromkeys(
    ["Fail", "RuntimeException", "InvalidGraph", "InvalidProtobuf", "NoSuchFile", "NotImplemented"],
    Error,
)
#: They set up logging, telemetry and GPUs, of which there are none.
_IDLE = (
    *("set_default_logger_severity", "set_default_logger_verbosity", "preload_dlls"),
    *("disable_telemetry_events", "enable_telemetry_events"),
)


class _TypeHelper:
    """What Optimum takes from ONNX Runtime's tools in order to run a model."""

    @staticmethod
    def ort_type_to_numpy_type(name: str) -> Any:
        element = name.removeprefix("tensor(").removesuffix(")")
        return np.dtype({"float": "float32", "string": "object"}.get(element, element)).type

    @staticmethod
    def ort_type_to_torch_type(name: str) -> Any:
        dtype = np.dtype(_TypeHelper.ort_type_to_numpy_type(name))
        return getattr(importlib.import_module("torch"), dtype.name)


class _Distribution(importlib.metadata.Distribution):
    """Libraries ask the package's metadata whether it is installed. This is its own finder."""

    def read_text(self, filename: str) -> str | None:
        return f"Name: onnxruntime\nVersion: {_VERSION}\n" if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return path

    def find_spec(self, *arguments: object) -> None:
        return None

    def find_distributions(self, context: Any) -> list["_Distribution"]:
        return [self] if context.name == "onnxruntime" else []


def _stand_ins() -> Iterator[tuple[str, dict[str, Any]]]:
    idle = dict.fromkeys(_IDLE, lambda *arguments, **keywords: None)
    yield "onnxruntime", {**_OURS, **idle, "__version__": _VERSION}
    yield "onnxruntime.capi", {}
    yield _STATE, {**_OURS, **_ERRORS}
    yield "onnxruntime.capi._pybind_state", {**_OURS, **_ERRORS}
    yield "onnxruntime.capi.onnxruntime_inference_collection", _OURS
    yield "onnxruntime.transformers", {}
    yield "onnxruntime.transformers.io_binding_helper", {"TypeHelper": _TypeHelper}


def _provide(undo: contextlib.ExitStack) -> None:
    for name, contents in _stand_ins():
        module = sys.modules[name] = ModuleType(name)
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        vars(module).update(contents, __spec__=spec, __path__=[])
        if parent := name.rpartition(".")[0]:
            setattr(sys.modules[parent], name.rpartition(".")[2], module)
        undo.callback(sys.modules.pop, name, None)
    finder: Any = _Distribution()
    sys.meta_path.append(finder)
    undo.callback(sys.meta_path.remove, finder)


def _holders(values: Mapping[str, object]) -> set[tuple[ModuleType, str]]:
    """The modules that have one of these under its name, as after `from ... import`."""
    return {
        (module, name)
        for module in list(sys.modules.values())
        if issubclass(type(module), ModuleType)
        for name, value in values.items()
        if _contents(module).get(name) is value
    }


def _contents(module: ModuleType) -> dict[str, Any]:
    """Not by `vars`, which would wake a module that is loaded lazily."""
    contents: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return contents


def _rebind(old: Mapping[str, object], new: Mapping[str, object], kept: Set[object]) -> None:
    for module, name in _holders(old) - kept:
        _contents(module)[name] = new[name]


def replace_onnxruntime() -> contextlib.AbstractContextManager[object]:
    """Libraries that import `onnxruntime` get this session, whether or not it is installed.

    That lasts until the process ends, or as a context manager until its block does.
    """
    undo = contextlib.ExitStack()
    try:
        theirs = importlib.import_module("onnxruntime")
    except ImportError:
        _provide(undo)
        return undo
    homes = (theirs, _OURS), (sys.modules.get(_STATE), _ERRORS)
    replaced = {n: vars(home)[n] for home, names in homes for n in names if hasattr(home, n)}
    ours = {name: (_OURS | _ERRORS)[name] for name in replaced}
    undo.callback(_rebind, ours, replaced, _holders(ours))
    _rebind(replaced, ours, set())
    return undo
