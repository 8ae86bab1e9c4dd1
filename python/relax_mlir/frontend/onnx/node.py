"""What a converter sees of a node, and the table of converters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import onnx
from numpy.typing import NDArray

from ...errors import Error
from ...ir.arguments import INTEGERS
from ...ir.origin import located_error
from ...ir.prim_expr import Size
from ...ir.struct_info import Shape
from ...relax import Constant, Expr, Var, op
from ...relax.expr import tensor_info

if TYPE_CHECKING:
    from .graph import Scope

type Converter = Callable[[Node], Expr | Sequence[Expr]]

CONVERTERS: dict[str, Converter] = {}

#: Run-time bounds are clamped to this, so that arithmetic on them cannot overflow.
_LARGEST_BOUND = 2**48


def converts(*op_types: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(op_types, converter))
        return converter

    return register


def supported_operators() -> list[str]:
    """The operators of the default domain that `from_onnx` imports."""
    return sorted(CONVERTERS)


def dtype(value: Expr) -> str:
    return tensor_info(value, "dtype").dtype


def shape(value: Expr) -> Shape:
    return Shape(value.struct_info.sizes())


class Node:
    """An attribute that the converter never asks for is refused afterwards."""

    def __init__(self, proto: onnx.NodeProto, scope: Scope) -> None:
        self.proto = proto
        self.op_type: str = proto.op_type
        self.opset = scope.model.opset
        self.output_names: Sequence[str] = proto.output
        self.scope, self.builder = scope, scope.model.builder
        self._input_names = proto.input
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        # The first opsets had a hint on reusing memory, which has no bearing on results.
        self.unread = set(self._attributes) - {"consumed_inputs"}

    def error(self, message: str) -> Error:
        return located_error(f"{self.op_type}: {message}")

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

    def emit(self, expr: Expr) -> Var:
        return self.builder._emitter.with_known_sizes(self.builder.emit(expr))

    def check(self, lhs: Size, rhs: Size, message: str, *, at_most: bool = False) -> None:
        self.builder._emitter.check(lhs, rhs, f"{self.op_type}: {message}", at_most=at_most)

    def axis(self, axis: int, rank: int) -> int:
        if not -rank <= axis < rank:
            raise self.error(f"axis {axis} is out of range for a tensor of rank {rank}")
        return axis % rank

    def axes(self, axes: Sequence[int], rank: int) -> list[int]:
        return [self.axis(axis, rank) for axis in axes]

    def known(self, index: int) -> list[Size] | None:
        """The elements of an integer input, if they follow from constants and shapes."""
        array = self.constant(index)
        if array is not None and array.dtype.name in INTEGERS:
            return [int(element) for element in array.flat]
        if dtype(self[index]) not in INTEGERS:
            raise self.error(f"input {index} must hold integers, not {dtype(self[index])}")
        if 0 in shape(self[index]):
            return []
        return self.builder._emitter.known_elements(self[index])

    def integers(self, index: int, what: str) -> list[int]:
        """The elements of an input that must be known when the model is imported."""
        elements = self.known(index)
        if elements is None or not all(isinstance(element, int) for element in elements):
            raise self.error(f"{what} known only at run time are not supported")
        return [int(element) for element in elements]

    def attribute_or_input(self, name: str, index: int) -> list[int] | None:
        """Integers that were an attribute before some opset, and are an optional input since."""
        if self.has(index):
            return self.integers(index, name)
        values: list[int] | None = self.attribute(name)
        return values

    def sizes(self, index: int, *, signed: bool = False) -> list[Size]:
        """An integer input as sizes, with new symbols for what only the data tells."""
        elements = self.known(index)
        if elements is not None:
            return elements
        vector = op.flatten(self[index].astype("int64"))
        if not signed:
            return self.name_sizes(vector)
        positive = self.name_sizes(op.clip(vector, 0, _LARGEST_BOUND))
        negative = self.name_sizes(-op.clip(vector, -_LARGEST_BOUND, 0))
        return [above - below for above, below in zip(positive, negative, strict=True)]

    def name_sizes(self, vector: Expr) -> list[Size]:
        """A symbol for each element of an int64 vector. A negative one fails the call."""
        var = self.builder.emit(vector)
        if not isinstance(shape(var)[0], int):
            raise self.error("a list of sizes whose length is known only at run time")
        return list(shape(self.emit(op.tensor_to_shape(var))))


def widened(x: Var) -> Expr:
    """Half-precision floats as float32, for a computation of several steps."""
    return x.astype("float32") if dtype(x) in ("float16", "bfloat16") else x


def narrowed(result: Expr, like: Var) -> Expr:
    """Undoes `widened`."""
    return result.astype(dtype(like)) if dtype(like) in ("float16", "bfloat16") else result
