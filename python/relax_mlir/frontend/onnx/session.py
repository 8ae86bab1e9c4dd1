"""A compiled ONNX model behind the interface of ONNX Runtime's `InferenceSession`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import onnx

from ...compiler import compile
from ...errors import Error
from .graph import from_onnx
from .loading import ModelLike, load_model

_PROVIDER = "CPUExecutionProvider"


class NodeArg(NamedTuple):
    name: str
    #: Such as "tensor(float)".
    type: str
    #: A number, a name or None for each axis.
    shape: list[int | str | None]


def _describe(value: onnx.ValueInfoProto) -> NodeArg:
    tensor = value.type.tensor_type
    shape = [
        d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in tensor.shape.dim
    ]
    return NodeArg(
        value.name, f"tensor({onnx.TensorProto.DataType.Name(tensor.elem_type).lower()})", shape
    )


class InferenceSession:
    """Of `sess_options`, only `intra_op_num_threads` counts. The model runs on the CPU."""

    def __init__(
        self,
        path_or_bytes: ModelLike,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
    ) -> None:
        names = [
            entry if isinstance(entry, str) else entry[0] for entry in providers or [_PROVIDER]
        ]
        if _PROVIDER not in names:
            raise Error(f"the only provider is {_PROVIDER}, which {names} lacks")
        threads = getattr(sess_options, "intra_op_num_threads", 0) or None
        self._executable = compile(from_onnx(path_or_bytes), "cpu", threads)
        graph = load_model(path_or_bytes)[0].graph
        parameters = {parameter.name for parameter in self._executable["main"].parameters}
        self._inputs = [_describe(value) for value in graph.input if value.name in parameters]
        self._outputs = [_describe(value) for value in graph.output]

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_providers(self) -> list[str]:
        return [_PROVIDER]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
    ) -> list[Any]:
        """The outputs of those names, or all of them."""
        names = [output.name for output in self._outputs]
        for name in output_names or ():
            if name not in names:
                raise Error(f"the model has no output '{name}'; it has {', '.join(names)}")
        results = self._executable(**input_feed)
        by_name = dict(zip(names, results if len(names) > 1 else [results], strict=True))
        return [by_name[name] for name in output_names or names]
