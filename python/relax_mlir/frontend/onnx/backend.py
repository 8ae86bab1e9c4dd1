"""The interface of `onnx.backend`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.backend.base

from ...compiler import compile
from ...errors import Error
from .graph import from_onnx
from .narrow import NARROW_TYPES

_NARROW_DTYPES = {code: onnx.helper.tensor_dtype_to_np_dtype(code) for code in NARROW_TYPES}
_HOLDERS = {dtype: NARROW_TYPES[code].holder for code, dtype in _NARROW_DTYPES.items()}


def _held(value: Any) -> Any:
    array = np.asarray(value)
    return array.astype(_HOLDERS[array.dtype]) if array.dtype in _HOLDERS else array


def _as_declared(result: Any, code: int) -> Any:
    return result.astype(_NARROW_DTYPES[code]) if code in NARROW_TYPES else result


class _Prepared(onnx.backend.base.BackendRep):
    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        self._executable = compile(from_onnx(model), **options)
        names = [output.name for output in model.graph.output]
        self._outputs = onnx.backend.base.namedtupledict("Outputs", names)
        self._types = [output.type.tensor_type.elem_type for output in model.graph.output]

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is one array, a list of them, or a dict by name."""
        if isinstance(inputs, Mapping):
            result = self._executable(**{name: _held(x) for name, x in inputs.items()})
        else:
            arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
            result = self._executable(*map(_held, arrays))
        results = result if isinstance(result, tuple) else [result]
        return self._outputs(*map(_as_declared, results, self._types))


class Backend(onnx.backend.base.Backend):
    """Compiles models for the CPU. The keyword `threads` is passed on to `rx.compile`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0].upper() == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> _Prepared:
        if not cls.supports_device(device):
            raise Error(f"there is no back end for the device '{device}'")
        return _Prepared(model, threads=kwargs.get("threads"))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Sequence[Any],
        device: str = "CPU",
        outputs_info: object = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """The inputs become constants of a model that holds just this node."""
        names = [name for name in node.input if name]
        if len(names) != len(inputs):
            raise Error(f"the node has {len(names)} inputs, but is given {len(inputs)}")
        arrays = dict(zip(names, map(np.asarray, inputs), strict=True))
        graph = onnx.helper.make_graph(
            [node],
            "node",
            [],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
            [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()],
        )
        opset = onnx.helper.make_opsetid(
            "", kwargs.get("opset_version", onnx.defs.onnx_opset_version())
        )
        return cls.prepare(onnx.helper.make_model(graph, opset_imports=[opset]), device).run([])
