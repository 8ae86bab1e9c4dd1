"""Giving the results of Dynamo's graph the memory and the strides that they have in eager mode.

Dynamo's examples of the values really share their storage. So the graph is made to return only the
tensors that own memory, and a second graph makes views of those and of the inputs:

    y = x * 2                           y = compiled(x)
    return y[:, :2], y, x[1]            return y.as_strided(...), y, x.as_strided(...)
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from ...errors import Error
from .examples import example_of, is_plain, owner_of
from .symbols import expression_of


def span(sizes: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements lie between the first and the last, both included."""
    return 0 if 0 in sizes else 1 + sum((n - 1) * k for n, k in zip(sizes, strides, strict=True))


def _with_strides(tensor: torch.Tensor, strides: tuple[int, ...]) -> torch.Tensor:
    if tensor.stride() == strides:
        return tensor
    sizes = tensor.shape
    if all(n == 1 or a == b for n, a, b in zip(sizes, strides, tensor.stride(), strict=True)):
        return (tensor.as_strided if tensor.requires_grad else tensor.as_strided_)(sizes, strides)
    with torch.set_grad_enabled(tensor.requires_grad):
        result = tensor.new_empty_strided(sizes, strides)
        distinct = tuple(slice(None if stride else 1) for stride in strides)
        result[distinct] = tensor[distinct]
    return result


def _view(
    owner: torch.Tensor,
    dtype: torch.dtype,
    sizes: Sequence[int],
    strides: Sequence[int],
    bytes_after: int,
    has_gradient: bool,
) -> torch.Tensor:
    offset = (owner.storage_offset() * owner.itemsize + bytes_after) // dtype.itemsize
    if dtype != owner.dtype:
        return owner.new_empty(0, dtype=dtype).set_(owner.untyped_storage(), offset, sizes, strides)
    if has_gradient:
        with torch.enable_grad():
            return owner.as_strided(sizes, strides, offset)
    return (owner.detach() if owner.requires_grad else owner).as_strided(sizes, strides, offset)


class _Arithmetic(PythonReferenceAnalysis):
    @staticmethod
    def trunc_to_int(x: fx.Proxy, dtype: object) -> fx.Proxy:
        """As in the size that a scale factor gives."""
        return x.tracer.create_proxy("call_function", math.trunc, (x,), {})

    @staticmethod
    def int_truediv(a: Any, b: Any) -> Any:
        return a / b


class _Wrapper:
    """Builds the second graph, and collects the outputs that it needs of the first."""

    def __init__(self, inner: fx.Graph) -> None:
        self.graph, self._inner = fx.Graph(), inner
        self._tracer = fx.proxy.GraphAppendingTracer(self.graph)
        self.needed: list[fx.Node] = []
        inputs = inner.find_nodes(op="placeholder")
        self._values = {node: self.graph.placeholder(node.name) for node in inputs}
        self._results = self.graph.call_function(
            operator.call, (self.graph.get_attr("compiled"), *self._values.values())
        )
        self._symbols: dict[Any, fx.Proxy] = {}
        self._made: dict[int, fx.Node] = {}

    def _value(self, node: fx.Node) -> fx.Node:
        if node not in self._values:
            value = self.graph.call_function(operator.getitem, (self._results, len(self.needed)))
            self.needed.append(node)
            self._values[node] = value
            if is_plain(example := example_of(node)):
                strides = tuple(map(self._number, example.stride()))
                self._values[node] = self.graph.call_function(_with_strides, (value, strides))
        return self._values[node]

    def _sources(self, symbol: Any) -> Iterator[fx.Node]:
        for node in [*self._values, *self._inner.nodes]:
            example = example_of(node)
            if isinstance(example, torch.SymInt) and expression_of(example) == symbol:
                yield self._value(node)
            elif is_plain(example):
                axes = [(axis,) for axis in range(example.ndim)]
                places: list[tuple[str, tuple[int, ...]]] = [("size", axis) for axis in axes]
                if node.op == "placeholder":
                    places += [*(("stride", axis) for axis in axes), ("storage_offset", ())]
                    # A tensor without axes may stand where a size is expected.
                    if getattr(example, "item_memo", None) is not None:
                        places.append(("item", ()))
                for method, axis in places:
                    if expression_of(getattr(example, method)(*axis)) == symbol:
                        yield self.graph.call_method(method, (self._value(node), *axis))
        raise Error(f"the layout of a result depends on the unknown size '{symbol}'")

    def _number(self, number: Any) -> Any:
        if (expr := expression_of(number)).is_Integer:
            return int(expr)
        for symbol in expr.free_symbols - self._symbols.keys():
            self._symbols[symbol] = fx.Proxy(next(self._sources(symbol)), self._tracer)
        return sympy_interp(_Arithmetic, self._symbols, expr).node

    def result(self, node: Any) -> Any:
        if not is_plain(example := example_of(node)):
            return self._value(node) if isinstance(node, fx.Node) else node
        if id(example) not in self._made:
            self._made[id(example)] = self._tensor(node, example)
        return self._made[id(example)]

    def _tensor(self, node: fx.Node, example: torch.Tensor) -> fx.Node:
        owner = owner_of(node)
        base, has_gradient = example_of(owner), example.grad_fn is not None
        if base is example:
            return self._value(owner)
        # Strides say nothing of a conjugate, and a view as another dtype has no gradient.
        is_recast = has_gradient and example.dtype != base.dtype
        is_flipped = (example.is_conj(), example.is_neg()) != (base.is_conj(), base.is_neg())
        if is_recast or is_flipped or (has_gradient and not base.requires_grad):
            return self._value(node)
        start, first = (expression_of(x.storage_offset()) * x.itemsize for x in (example, base))
        sizes, strides = (tuple(map(self._number, x)) for x in (example.shape, example.stride()))
        layout = example.dtype, sizes, strides, self._number(start - first), has_gradient
        return self.graph.call_function(_view, (self._value(owner), *layout))


def compile_with_views(
    module: fx.GraphModule, compile: Callable[[fx.GraphModule], Callable[..., Any]]
) -> Callable[..., Any]:
    """`compile` gets the graph that returns no views."""
    wrapper, output = _Wrapper(module.graph), module.graph.output_node()
    traced = output.args
    wrapper.graph.output(fx.map_arg(traced[0], wrapper.result))

    def unshared(node: fx.Node) -> fx.Node:
        """AOTAutograd must not take for a view what is none in eager mode. Cloning is free."""
        if not is_plain(example := example_of(node)) or example.requires_grad:
            return node
        with module.graph.inserting_before(output):
            return module.graph.call_method("clone", (node,))

    output.args = (tuple(map(unshared, wrapper.needed)),)
    module.recompile()
    outer = fx.GraphModule({"compiled": compile(module)}, wrapper.graph)
    return functools.partial(type(outer).forward, outer)
