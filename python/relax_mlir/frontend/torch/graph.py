"""Walking an FX graph of ATen operators, and converting each call."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import fx

from ... import tir
from ...errors import Error
from ...ir import origin
from ...ir.origin import located_error, originating_from
from ...ir.prim_expr import Size
from ...ir.sizes import decide
from ...relax import BlockBuilder, Constant, Expr, PrimStructInfo, StructInfo, TensorStructInfo
from ...relax.op.definition import Steps, dtype_of, sizes_of
from ..unsupported import refuse_operators
from .call import COMPLEX_CONVERTERS, CONDITIONS, CONVERTERS, LOOPING, Call, Converter, name_of
from .examples import is_complex
from .symbols import SYMBOLIC, Symbols, expression_of
from .tensors import dtype_name, to_array


def converter_for(target: Any, *tables: Mapping[str, Converter]) -> Converter | None:
    name = name_of(target)
    keys = name, name.rpartition(".")[0], str(getattr(target, "__name__", ""))
    if is_mutable(target):
        return None
    return next((table[key] for table in tables for key in keys if key in table), None)


def is_mutable(target: Any) -> bool:
    return isinstance(target, torch._ops.OpOverload) and target._schema.is_mutable


def _has_complex(node: fx.Node) -> bool:
    has_number = any(isinstance(argument, complex) for argument in node.args)
    is_control_flow = isinstance(node.target, torch._ops.HigherOrderOperator)
    return not is_control_flow and (
        has_number or any(map(is_complex, [node, *node.all_input_nodes]))
    )


def _converter_of(node: fx.Node, custom: Mapping[str, Converter]) -> Converter | None:
    own = COMPLEX_CONVERTERS if _has_complex(node) else CONVERTERS
    converter = converter_for(node.target, custom, own)
    return None if converter in CONDITIONS and not CONDITIONS[converter](node) else converter


def is_arithmetic(node: fx.Node) -> bool:
    """Whether it computes a number from sizes and other numbers, as its expression shows."""
    is_number = isinstance(node.meta.get("val"), (*SYMBOLIC, int, float))
    return is_number and name_of(node.target).split(".")[1:2] not in (
        ["_local_scalar_dense"],
        ["item"],
    )


def unsupported_calls(module: fx.GraphModule, custom: Mapping[str, Converter]) -> Iterator[fx.Node]:
    for inner in module.modules():
        for node in inner.graph.nodes if isinstance(inner, fx.GraphModule) else ():
            is_call = node.op.startswith("call_") and node.target is not operator.getitem
            if is_call and not is_arithmetic(node) and not _converter_of(node, custom):
                yield node


def has_loops(graph: fx.Graph) -> bool:
    targets = {node.target for node in graph.nodes if node.op == "call_function"}
    return any(converter_for(target, CONVERTERS) in LOOPING for target in targets)


def refuse_unsupported(module: fx.GraphModule, custom: Mapping[str, Converter]) -> None:
    refuse_operators(
        (name_of(node.target), node.name) for node in unsupported_calls(module, custom)
    )


def arranged(node: fx.Node) -> tuple[list[Any], dict[str, Any]]:
    """All the positional arguments, and those that can only be named."""
    args, named = list(node.args), dict(node.kwargs)
    if isinstance(node.target, torch._ops.OpOverload):
        for formal in node.target._schema.arguments[len(args) :]:
            if not formal.kwarg_only:
                args.append(named.pop(formal.name, formal.default_value))
    return args, named


def parameter_info(example: Any, symbols: Symbols, name: str) -> StructInfo:
    """Gives each new symbol in an input's sizes a variable, named after its place."""

    def size_of(number: Any, hint: str) -> Size:
        expr = expression_of(number)
        for symbol in sorted(expr.free_symbols, key=str):
            symbols.values.setdefault(symbol, tir.Var(hint))
        if (size := symbols.as_formula(expr)) is None:
            raise located_error(f"the size '{expr}' of the input '{name}' is not supported")
        return size

    if isinstance(example, torch.Tensor):
        sizes = [size_of(size, f"{name}_{axis}") for axis, size in enumerate(example.shape)]
        return TensorStructInfo(sizes, dtype_name(example.dtype))
    if isinstance(example, torch.SymInt):
        return PrimStructInfo(value=size_of(example, name))
    raise located_error(f"the input '{name}' is a {type(example).__name__}, which is not supported")


class Scope:
    """The values of one graph."""

    def __init__(
        self, builder: BlockBuilder, symbols: Symbols, custom: Mapping[str, Converter]
    ) -> None:
        self.builder, self.symbols, self._custom = builder, symbols, custom
        self._values: dict[fx.Node, Any] = {}
        self._weights: dict[object, Expr] = {}
        #: Of complex values, so that a chain of operators never puts them together.
        self.parts: dict[fx.Node, Any] = {}
        self._actions: dict[fx.Node, list[Callable[[], None]]] = {}

    def after(self, node: fx.Node, action: Callable[[], None]) -> None:
        self._actions.setdefault(node, []).append(action)

    def replace(self, node: fx.Node, value: Expr) -> None:
        self._values[node] = self.conform(node, value)

    def nested(self) -> Scope:
        return Scope(self.builder, Symbols(self.symbols), self._custom)

    def steps(self, name: str) -> Steps:
        return Steps(self.builder._emitter, name)

    def sizes(self, s: Steps, numbers: Sequence[Any]) -> list[Size]:
        return [self.symbols.size(s, expression_of(number)) for number in numbers]

    def weight(self, tensor: torch.Tensor, name: str) -> Expr:
        """Tied weights are stored once. Small integer tensors stay in the IR."""
        array = to_array(tensor)
        key = tensor.device, tensor.data_ptr(), tensor.dtype, array.shape, array.strides
        if key not in self._weights:
            is_inline = array.size <= (64 if array.dtype.kind in "biu" else 1)
            self._weights[key] = self.builder.emit(Constant(array, None if is_inline else name))
        return self._weights[key]

    def run(self, module: fx.GraphModule, inputs: Sequence[Any]) -> list[Any]:
        """Emits the graph, and returns its outputs."""
        given = iter(inputs)
        for node in module.graph.nodes:
            with originating_from(origin.Node(node.name)):
                if node.op == "placeholder":
                    if (value := next(given)) is not None or not is_arithmetic(node):
                        self._values[node] = value
                elif node.op == "get_attr":
                    value = operator.attrgetter(node.target)(module)
                    is_tensor = isinstance(value, torch.Tensor)
                    self._values[node] = self.weight(value, node.target) if is_tensor else value
                elif node.op == "output":
                    results = node.args[0]
                    return list(
                        self.resolve(results if isinstance(results, tuple | list) else [results])
                    )
                elif node.target is operator.getitem:
                    self._values[node] = self._item(node)
                elif not is_arithmetic(node):
                    self._values[node] = self._convert(node)
                for action in self._actions.get(node, ()):
                    action()
        raise Error("the graph has no output")

    def lookup(self, node: fx.Node) -> Any:
        # Numbers are translated where they are used, since many serve only PyTorch's own checks.
        if node not in self._values:
            number = node.meta["val"]
            is_symbolic = isinstance(number, SYMBOLIC)
            return self.symbols.value(self.steps(node.name), number) if is_symbolic else number
        return self._values[node]

    def resolve(self, arguments: Any) -> Any:
        if isinstance(arguments, tuple | list):
            return [self.resolve(argument) for argument in arguments]
        return self.lookup(arguments) if isinstance(arguments, fx.Node) else arguments

    def _item(self, node: fx.Node) -> Any:
        items, index = self.resolve(node.args)
        if node.users and (index >= len(items) or items[index] is None):
            source: Any = node.args[0]
            raise located_error(f"result {index} of {name_of(source.target)} is not supported")
        return self.conform(node, items[index]) if node.users else None

    def _convert(self, node: fx.Node) -> Any:
        args, named = arranged(node)
        call = Call(node, self, {name: self.resolve(value) for name, value in named.items()})
        converter = _converter_of(node, self._custom)
        assert converter is not None
        # An assertion reads its condition as an expression, which often needs no tensors.
        values = self.resolve(args[call.name == "_assert_scalar" :])
        try:
            inspect.signature(converter).bind(call, *values)
        except TypeError:
            raise call.error(f"the form {name_of(node.target)} is not supported") from None
        result = converter(call, *values)
        if call.unread:
            raise call.error(f"the argument '{min(call.unread)}' is not supported")
        return self.conform(node, result)

    def conform(self, node: fx.Node, value: Any) -> Any:
        """Gives a tensor the dtype and the sizes that PyTorch derived, and checks those."""
        example = node.meta.get("val")
        if not isinstance(example, torch.Tensor):
            return value
        s = self.steps(name_of(node.target))
        result = s.emit(self.builder.emit(value, node.name))
        if dtype_of(result) != (dtype := dtype_name(example.dtype.to_real())):
            result = s.cast(result, dtype)
        expressions = list(map(expression_of, [*example.shape, *[2] * example.is_complex()]))
        own = s.ranked(result, len(expressions), "the result")
        for expr, size in zip(expressions, own, strict=True):
            if expr.is_Symbol:
                self.symbols.values.setdefault(expr, size)
        formulas = map(self.symbols.as_formula, expressions)
        wanted = [
            size if formula is None or decide(size, formula) else formula
            for size, formula in zip(own, formulas, strict=True)
        ]
        if sizes_of(result) == wanted:
            return result
        return self.builder.match_cast(result, TensorStructInfo(wanted, dtype_of(result)))
