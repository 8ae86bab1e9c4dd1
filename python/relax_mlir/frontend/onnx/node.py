"""What a converter sees of a node, and the table of converters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import onnx
from numpy.typing import NDArray

from ...errors import Error
from ...ir.arguments import INTEGERS, as_name, kind_of
from ...ir.prim_expr import Size
from ...relax import Constant, Expr, Tuple, Var, op
from ...relax.expr import tensor_info
from ...relax.op.definition import Steps, dtype_of, sizes_of
from .narrow import NARROW_TYPES, NarrowType

if TYPE_CHECKING:
    from .scope import Scope

type Converter = Callable[[Node], Expr | Sequence[Expr]]

#: By `operator_name`.
CONVERTERS: dict[str, Converter] = {}
#: For each of those, whether a node may need control flow or have an effect.
_LOOPS: dict[str, bool | Callable[[onnx.NodeProto], bool]] = {}
#: Built-in converters that give way to a user's without `override`.
_WEAK: set[str] = set()
#: The operators that have a user's converter.
REGISTERED: set[str] = set()


def operator_name(domain: str, op_type: str) -> str:
    return op_type if domain in ("", "ai.onnx") else f"{domain}.{op_type}"


def is_straight(node: onnx.NodeProto) -> bool:
    """Whether it is known to fit in a dataflow region."""
    loops = _LOOPS.get(operator_name(node.domain, node.op_type), True)
    return not (loops(node) if callable(loops) else loops)


def converts(
    *names: str, loops: bool | Callable[[onnx.NodeProto], bool] = False, weak: bool = False
) -> Callable[[Converter], Converter]:
    """Users have converters of their own for what is `weak`, as all of another domain is."""

    def register(converter: Converter) -> Converter:
        for name in names:
            CONVERTERS[name], _LOOPS[name] = converter, loops
        _WEAK.update(name for name in names if weak or "." in name)
        return converter

    return register


def register_converter(
    op_type: str, domain: str = "", *, override: bool = False
) -> Callable[[Converter], Converter]:
    """A decorator for a function that takes a `Node`, and gives an expression for each output."""
    name = operator_name(domain, as_name(op_type, "op_type"))

    def register(converter: Converter) -> Converter:
        if not callable(converter):
            raise Error(f"a converter must be a function, not {kind_of(converter)}")
        if name in CONVERTERS and name not in _WEAK and not override:
            raise Error(f"{name} has a converter already; pass override=True to replace it")
        CONVERTERS[name], _LOOPS[name] = converter, True
        _WEAK.discard(name)
        REGISTERED.add(name)
        return converter

    return register


class Node(Steps):
    """`node[i]` is an input. An attribute that the converter never reads is refused afterwards."""

    def __init__(self, proto: onnx.NodeProto, scope: Scope) -> None:
        super().__init__(scope.model.builder._emitter, proto.op_type)
        self.proto = proto
        self.op_type: str = proto.op_type
        self.opset = scope.version_of(proto.domain)
        self.output_names: Sequence[str] = proto.output
        self.scope, self.builder = scope, scope.model.builder
        self._input_names = proto.input
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        # The first opsets had a hint on reusing memory, which has no bearing on results.
        self.unread = set(self._attributes) - {"consumed_inputs"}

    def attribute(self, name: str, default: Any = None) -> Any:
        self.unread.discard(name)
        if name not in self._attributes:
            return default
        value = onnx.helper.get_attribute_value(self._attributes[name])
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def choice(self, name: str, default: Any, *others: Any) -> Any:
        """An attribute of which only these values are supported."""
        value = self.attribute(name, default)
        if value not in (default, *others):
            raise self.error(f"{name}={value!r} is not supported")
        return value

    def has(self, index: int) -> bool:
        return index < len(self._input_names) and bool(self._input_names[index])

    def wants(self, output: int) -> bool:
        return output < len(self.output_names) and bool(self.output_names[output])

    def __getitem__(self, index: int) -> Var:
        """An input, of known rank and with a name for each size."""
        if not self.has(index):
            raise self.error(f"input {index} is missing")
        var = self.scope.variable(self._input_names[index])
        if tensor_info(var, self.op_type).ndim < 0:
            raise self.error(f"the rank of '{self._input_names[index]}' is known only at run time")
        return var

    def unchanged(self, index: int) -> Expr:
        """An input as it is, so that a constant stays one."""
        return self.scope.lookup(self._input_names[index])

    def optional(self, index: int) -> Var | None:
        return self[index] if self.has(index) else None

    @property
    def inputs(self) -> list[Var]:
        return [self[index] for index in range(len(self._input_names))]

    @property
    def input_count(self) -> int:
        return len(self._input_names)

    def constant(self, index: int) -> NDArray[Any] | None:
        """The input's elements, if it is an initializer or comes from a Constant node."""
        value = self.scope.lookup(self._input_names[index]) if self.has(index) else None
        return value.data if isinstance(value, Constant) else None

    def known(self, index: int) -> list[Size] | None:
        """The elements of an integer input, if they follow from constants and shapes."""
        array = self.constant(index)
        if array is not None and array.dtype.name in INTEGERS:
            return [int(element) for element in array.flat]
        if dtype_of(self[index]) not in INTEGERS:
            raise self.error(f"input {index} must hold integers, not {dtype_of(self[index])}")
        if 0 in sizes_of(self[index]):
            return []
        return self._emitter.known_elements(self[index])

    def fixed(self, index: int) -> list[int] | None:
        """The elements of an integer input, if they are the same in every call."""
        elements = self.known(index)
        if elements is None or not all(isinstance(element, int) for element in elements):
            return None
        return [int(element) for element in elements]

    def integers(self, index: int, what: str) -> list[int]:
        """The elements of an input that must be known when the model is imported."""
        if (elements := self.fixed(index)) is None:
            raise self.error(f"{what} known only at run time are not supported")
        return elements

    def attribute_or_input(self, name: str, index: int) -> list[int] | Var | None:
        """Integers that were an attribute before some opset, and are an optional input since.

        They are a vector of a fixed length if only the run tells them.
        """
        if not self.has(index):
            values: list[int] | None = self.attribute(name)
            return values
        if (elements := self.fixed(index)) is not None:
            return elements
        vector = self.cast(op.flatten(self[index]), "int64")
        if not isinstance(sizes_of(vector)[0], int):
            raise self.error(f"the number of {name} is known only at run time")
        return vector

    def sizes(self, index: int, *, signed: bool = False) -> list[Size]:
        """An integer input as sizes, with new symbols for what only the data tells."""
        elements = self.known(index)
        return self.name_sizes(self[index], signed=signed) if elements is None else elements

    def size(self, index: int) -> Size:
        """An input that holds one size."""
        if len(sizes := self.sizes(index)) != 1:
            raise self.error(f"input {index} must have one element, not {len(sizes)}")
        return sizes[0]

    def scalar(self, index: int) -> Var:
        """An input of one element, without axes."""
        return self.emit(op.reshape(self[index], [])) if sizes_of(self[index]) else self[index]

    def _narrow(self, index: int) -> NarrowType | None:
        """The type of an input whose dtype only stands for it."""
        return self.scope.narrow.get(self._input_names[index]) if self.has(index) else None

    def _narrow_result(self, output: int) -> NarrowType | None:
        """The same for an output: one that an attribute states, or that of an input."""
        for name, attribute in self._attributes.items():
            if name in ("to", "dtype", "output_dtype") and attribute.i:
                return NARROW_TYPES.get(attribute.i)
            if name == "value" and attribute.HasField("t"):
                return NARROW_TYPES.get(attribute.t.data_type)
        given = list(map(self._narrow, range(self.input_count)))
        # Any domain will do, since ONNX Runtime's QuantizeLinear has the signature of ONNX's.
        if not any(given) or not onnx.defs.has(self.op_type):
            return None
        schema = onnx.defs.get_schema(self.op_type)
        wanted = schema.outputs[min(output, len(schema.outputs) - 1)].type_str
        pairs = zip(schema.inputs, given, strict=False)
        return next((narrow for formal, narrow in pairs if formal.type_str == wanted), None)

    def sequence(self, index: int) -> list[Expr]:
        value = self.unchanged(index)
        if not isinstance(value, Tuple):
            raise self.error(f"input {index} must be a sequence")
        return list(value.fields)
