"""ONNX Runtime's settings. Most tune its own engine, and have nothing to change here."""

from __future__ import annotations

import enum
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....errors import Error

PROVIDER = "CPUExecutionProvider"
#: ONNX Runtime's packages for the CPU also list the second, which computes nothing.
_WITHOUT_WARNING = (PROVIDER, "AzureExecutionProvider")


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class _Options:
    logid = ""
    log_severity_level = -1
    log_verbosity_level = 0

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"{type(self).__name__} has no entry '{key}'")
        return self._entries[key]


class SessionOptions(_Options):
    """The threads, the fixed dimensions and the added initializers count."""

    intra_op_num_threads = inter_op_num_threads = 0
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    execution_order = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena = enable_mem_pattern = enable_mem_reuse = use_per_session_threads = True
    enable_profiling = use_deterministic_compute = False
    profile_file_prefix = "onnxruntime_profile_"
    optimized_model_filepath = ""

    def __init__(self) -> None:
        super().__init__()
        #: By the field of a dimension that names it, and that name.
        self._sizes: dict[tuple[str, str], int] = {}
        self._initializers: dict[str, NDArray[Any]] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """The model is compiled for just this size."""
        self._sizes["dim_param", name] = int(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._sizes["denotation", denotation] = int(size)

    def add_initializer(self, name: str, value: Any) -> None:
        """Replaces an initializer by an `OrtValue`, which is read in place at each call."""
        self._initializers[name] = np.asarray(value)

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any]) -> None:
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def register_custom_ops_library(self, path: str) -> None:
        raise Error(f"cannot use the operators of '{path}'; write each with register_converter")

    def has_providers(self) -> bool:
        return False


class RunOptions(_Options):
    """A call does not start while `terminate` is set. One that has started runs to its end."""

    terminate = only_execute_path_to_fetches = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entry(key)


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_all_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "CPU"


def warn(message: str) -> None:
    warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parent),))


def check_providers(providers: Any, options: Any) -> None:
    """As in ONNX Runtime, the CPU stands in for any that is not available."""
    if providers is None:
        return
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise Error(f"providers must be a list of names, not {providers!r}")
    if options is not None and len(options) != len(providers):
        raise Error(f"there are {len(providers)} providers, but {len(options)} provider_options")
    for entry in providers:
        name = entry[0] if isinstance(entry, tuple | list) and entry else entry
        if not isinstance(name, str):
            raise Error(f"a provider is a name, or a name with its options, not {entry!r}")
        if name not in _WITHOUT_WARNING:
            warn(f"the provider '{name}' is not available, so the model runs on the CPU")
