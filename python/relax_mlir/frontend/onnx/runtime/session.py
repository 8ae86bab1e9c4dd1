"""A compiled ONNX model behind the interface of ONNX Runtime's `InferenceSession`."""

import copy
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....errors import Error
from ....files import replacing
from .description import ModelMetadata, NodeArg, Port
from .edges import as_array, as_maps, check, unpacked
from .options import PROVIDER, SessionOptions, check_providers, warn
from .source import Source
from .values import InvalidArgument, IOBinding, OrtValue
from .variants import Arrays, Variant, Variants


def _result(port: Port, value: Any, variant: Variant, new_words: dict[str, int]) -> Any:
    if port.keys is not None:
        return as_maps(port.keys, value)
    if port.type == "tensor(string)":
        return variant.vocabulary.decode(value, new_words)
    if type(value) is tuple:
        return unpacked(*value) if port.name in variant.packed else list(value)
    return value


class InferenceSession:
    """Imports and compiles a model, or takes it from the cache. Threads may run it at once.

    It runs on the CPU, whatever the providers. Other keywords of ONNX Runtime's change nothing.
    """

    def __init__(
        self,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        check_providers(providers, provider_options)
        source = Source(path_or_bytes)
        # Libraries read these two of ONNX Runtime's.
        self._model_path = os.fspath(path_or_bytes) if source.path else None
        self._model_bytes = None if source.path else source.read()
        self._options = options = sess_options or SessionOptions()
        threads = max(getattr(options, "intra_op_num_threads", 0) or 0, 0) or None
        self._given: Arrays = dict(getattr(options, "_initializers", {}))
        self._variants = Variants(source, threads, getattr(options, "_sizes", {}), self._given)

        self._description = description = self._variants.description
        self._ports = {port.name: port for port in (*description.inputs, *description.overridable)}
        self._strings = [port for port in self._ports.values() if port.dtype == "object"]
        self._positions = {port.name: k for k, port in enumerate(description.outputs)}
        if getattr(options, "enable_profiling", False):
            warn("enable_profiling records nothing; see Executable.profile")
        if destination := getattr(options, "optimized_model_filepath", ""):
            self._save_model(source, destination)

    def __getstate__(self) -> dict[str, Any]:
        """ONNX Runtime's own options cannot be pickled, and have had their effect."""
        is_ours = isinstance(self._options, SessionOptions)
        return vars(self) | {"_options": self._options if is_ours else SessionOptions()}

    def _save_model(self, source: Source, destination: str) -> None:
        """What was optimised is machine code, so the model goes there as it came."""
        if self._description.external or not source.name or os.fspath(destination).endswith(".ort"):
            warn(f"'{destination}' is not written: compiled models are kept in the cache")
            return
        with replacing(destination) as partial:
            partial.write_bytes(source.read())

    def get_inputs(self) -> list[NodeArg]:
        return [port.reported() for port in self._description.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [port.reported() for port in self._description.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [port.reported() for port in self._description.overridable]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**copy.deepcopy(self._description.metadata))

    def get_session_options(self) -> Any:
        return self._options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        check_providers(providers, provider_options)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back from."""

    def enable_fallback(self) -> None:
        """There is no other provider to fall back from."""

    def end_profiling(self) -> str:
        """No file, as in ONNX Runtime when it does not profile."""
        return ""

    def _input(self, name: str) -> Port:
        if name not in self._ports:
            raise InvalidArgument(
                f"the model has no input '{name}'; it has {', '.join(self._ports)}"
            )
        return self._ports[name]

    def _position(self, name: str) -> int:
        if name not in self._positions:
            known = ", ".join(self._positions)
            raise InvalidArgument(f"the model has no output '{name}'; it has {known}")
        return self._positions[name]

    def _check(self, arrays: Arrays) -> None:
        if missing := [f"'{p.name}'" for p in self._description.inputs if p.name not in arrays]:
            raise InvalidArgument(f"the inputs are missing {', '.join(missing)}")
        for name, array in arrays.items():
            if array is not self._given.get(name):
                check(self._input(name), array)

    def _variant_for(self, arrays: Arrays) -> tuple[Variant, list[NDArray[Any]]]:
        for variant in self._variants.compiled:
            if (arguments := variant.arguments(arrays)) is not None:
                return variant, arguments
        self._check(arrays)
        return self._variants.for_call(arrays)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
    ) -> list[Any]:
        """The outputs of those names, or all of them."""
        if run_options is not None and getattr(run_options, "terminate", False):
            raise Error("the run was not started, because its options say to terminate")
        ports = self._description.outputs
        wanted = list(map(self._position, output_names)) if output_names else range(len(ports))
        arrays = dict(self._given)
        for name, value in input_feed.items():
            arrays[name] = (
                value if type(value) is np.ndarray else as_array(value, self._input(name))
            )
        variant, arguments = self._variant_for(arrays)

        new_words: dict[str, int] = {}
        for port in self._strings:
            if port.name in arrays:
                check(port, arrays[port.name])
                codes = variant.vocabulary.encode(arrays[port.name], new_words)
                arguments[variant.names.index(port.name)] = codes
        try:
            results = variant.function(*arguments)
        except Error:
            self._check(arrays)
            raise
        results = results if len(ports) > 1 else [results]
        return [_result(ports[k], results[k], variant, new_words) for k in wanted]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: object = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: object = None,
    ) -> None:
        """Runs on a new thread, which then calls `callback(results, user_data, error_message)`."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                results, message = self.run(output_names, feed, run_options), ""
            except Error as error:
                results, message = [], str(error)
            callback(results, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: object = None) -> None:
        if getattr(iobinding, "_session", None) is not self:
            raise InvalidArgument("the binding is not one of this session's")
        iobinding._run(run_options)
