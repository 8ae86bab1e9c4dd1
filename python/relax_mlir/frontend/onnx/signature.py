"""A graph's inputs, as the parameters of a function."""

import re
from collections.abc import Mapping, Sequence

import onnx

from ... import tir
from ...errors import Error
from ...ir import origin
from ...ir.arguments import as_list
from ...ir.origin import located_error, originating_from
from ...ir.prim_expr import Size
from ...relax import TensorStructInfo, Var
from .tensors import holder_type
from .walking import as_text, initializer_names

#: For some inputs, a size on each axis. A string names a symbol, and None is a symbol of its own.
type Shapes = Mapping[str, Sequence[Size | str | None]]

#: What exporters write for a size of which they know nothing.
_PLACEHOLDER = re.compile(r"[\W\d_]*|none|null|unk|unknown|dyn|dynamic|any", re.IGNORECASE)


def declared_shape(type_: onnx.TypeProto) -> list[int | str | None] | None:
    """A number, a name or None for each axis. None if it is no tensor, or has no rank."""
    if not type_.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else as_text(dim.dim_param) or None
        for dim in type_.tensor_type.shape.dim
    ]


def meant_shape(type_: onnx.TypeProto, named: bool = True) -> list[int | str | None] | None:
    """`declared_shape` without placeholders, or without any names."""
    if (shape := declared_shape(type_)) is None:
        return None
    return [
        None if isinstance(size, str) and (not named or _PLACEHOLDER.fullmatch(size)) else size
        for size in shape
    ]


def parameters_of(
    graph: onnx.GraphProto, shapes: Shapes, share_symbols: bool, has_text: bool
) -> dict[str, Var]:
    """An initializer is among them only if `shapes` names it."""
    symbols: dict[str, tir.Var] = {}

    def size_of(size: Size | str | None, default: str) -> Size:
        if size is None:
            return tir.Var(default)
        return symbols.setdefault(size, tir.Var(size)) if isinstance(size, str) else size

    weights, listed = initializer_names(graph), {value.name for value in graph.input}
    values = [v for v in graph.input if v.name in shapes or v.name not in weights]
    values += [
        onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, None)
        for tensor in graph.initializer
        if tensor.name in shapes and tensor.name not in listed
    ]
    parameters: dict[str, Var] = {}
    for value in values:
        with originating_from(origin.Node(name := as_text(value.name))):
            if name in parameters:
                raise located_error(f"the input '{name}' is listed twice")
            if (kind := value.type.WhichOneof("value")) != "tensor_type":
                raise located_error(f"the input '{name}' is not a tensor, but has {kind}")
            if name in shapes:
                shape = as_list(shapes[name], f"the shape of '{name}'")
            elif (declared := meant_shape(value.type, share_symbols)) is not None:
                shape = declared
            else:
                raise located_error(f"the input '{name}' has no rank; give one in shape_dict")
            sizes = [size_of(size, f"{name}_{axis}") for axis, size in enumerate(shape)]
            code = value.type.tensor_type.elem_type
            is_text = has_text and code == onnx.TensorProto.STRING
            dtype = "int64" if is_text else holder_type(code, f"the input '{name}'")
            parameters[name] = Var(name, TensorStructInfo(sizes, dtype))
    for name in set(shapes) - set(parameters):
        raise Error(f"shape_dict names '{name}', but the inputs are {', '.join(parameters)}")
    return parameters
