"""Inputs that are more than their values: they overlap one that is written, or `as_strided` reads
the memory around them.

Dynamo guards neither overlap nor storage offsets, so each call looks. Such inputs are replaced by
the stretch of memory that they lie in, and the graph is compiled again to make them as views:

    f(line[2:7], line[5:])        g(line[2:]), where g(m) = f(m.as_strided([5], [1], 0),
                                                              m.as_strided([5], [1], 3))
"""

import ctypes
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import fx
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import TensorProperty, TensorPropertySource
from torch._guards import TracingContext, tracing
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from ...errors import Error
from .crossing import is_dense
from .examples import example_of, is_plain, owner_of, storage_of, strided_calls
from .tensors import to_array
from .views import span

_LAYOUTS_KEPT = 64
#: Whether strided arrays overlap is a hard question. Past this many steps, they are taken to.
_MOST_WORK = 10_000


class Compiled(NamedTuple):
    function: Callable[..., Any]
    #: The positions of the inputs that it writes.
    written: list[int]


type _Compiler = Callable[[fx.GraphModule, Sequence[Any]], Compiled]


class _View(NamedTuple):
    """An input, as a part of another."""

    base: int
    dtype: torch.dtype
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    requires_grad: bool

    def of(self, base: Any, like: torch.Tensor) -> Any:
        """PyTorch can trace a write through `as_strided` only if that is the first view."""
        ratio = self.dtype.itemsize // like.itemsize
        # Writing back must not store an element twice.
        sizes = [n if k else min(n, 1) for n, k in zip(self.sizes, self.strides, strict=True)]
        strides = [k * ratio for k in self.strides]
        if self.dtype == like.dtype:
            view = base.as_strided(sizes, strides, self.offset)
        else:
            view = base.as_strided([*sizes, ratio], [*strides, 1], self.offset * ratio)
            view = view.view(self.dtype).squeeze(-1)
        view = view.detach() if like.requires_grad and not self.requires_grad else view
        return view if tuple(sizes) == self.sizes else view.expand(self.sizes)


def _extent(x: torch.Tensor, is_whole: bool) -> tuple[int, int]:
    """The addresses of its elements, or of all its storage."""
    if is_whole:
        storage = x.untyped_storage()
        return storage.data_ptr(), storage.data_ptr() + storage.nbytes()
    start = x.data_ptr()
    count = x.numel() if x.is_contiguous() else span(x.shape, x.stride())
    return start, start + count * x.itemsize


def _overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    try:
        return bool(np.shares_memory(to_array(a), to_array(b), max_work=_MOST_WORK))
    except np.exceptions.TooHardError:
        return True


def _fills_storage(x: torch.Tensor) -> bool:
    return is_dense(x) and x.nbytes == x.untyped_storage().nbytes()


def _neighbours(args: Sequence[Any], positions: list[int], strided: set[int]) -> list[list[int]]:
    """Groups of inputs whose extents meet."""
    groups: list[list[int]] = []
    reached = 0
    for (start, end), k in sorted([(_extent(args[k], k in strided), k) for k in positions]):
        if start < end:
            if start >= reached:
                groups.append([])
            groups[-1].append(k)
            reached = max(reached, end)
    return groups


def _common_base(args: Sequence[Any], group: list[int], strided: set[int]) -> torch.Tensor:
    starts, ends = zip(*(_extent(args[k], k in strided) for k in group), strict=True)
    tensors = [args[k] for k in group]
    if torch.is_grad_enabled() and (tracked := [x for x in tensors if x.requires_grad]):
        # Gradients flow only through the tensor that autograd knows them as views of.
        base, *others = (x if x._base is None else x._base for x in tracked)
        low, high = _extent(base, True)
        is_common = all(x is base for x in others) and all(x.dtype == base.dtype for x in tensors)
        if is_common and _fills_storage(base) and low <= min(starts) and max(ends) <= high:
            return base  # type: ignore[no-any-return]
        raise Error(
            "inputs that require gradients, and that overlap or are given to as_strided, "
            "must be views of one dense tensor"
        )
    dtypes = sorted((x.dtype for x in tensors), key=lambda dtype: dtype.itemsize)
    start = min(starts) - min(starts) % dtypes[-1].itemsize
    memory = (ctypes.c_char * (max(ends) - start)).from_address(start)
    return torch.frombuffer(memory, dtype=dtypes[0])


def _compile_merged(
    module: fx.GraphModule, inputs: Sequence[Any], plan: Sequence[Any], compile: _Compiler
) -> Compiled:
    """`plan` has for each of the module's inputs a `_View`, a position in `inputs`, or a number."""
    graph = fx.Graph()
    tracer = fx.proxy.GraphAppendingTracer(graph)
    given = [fx.Proxy(graph.placeholder(f"input_{k}"), tracer) for k in range(len(inputs))]

    def made(kind: str, how: Any) -> Any:
        if kind == "view":
            return how.of(given[how.base], inputs[how.base]).node
        if kind == "float":
            return graph.call_function(torch.tensor, (float.fromhex(how),), {"dtype": torch.double})
        return given[how].node if kind == "tensor" else how

    nodes = module.graph.find_nodes(op="placeholder")
    values = {node: made(*step) for node, step in zip(nodes, plan, strict=True)}
    graph.output(graph.graph_copy(module.graph, values))
    mode = FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True, allow_non_fake_inputs=True)
    with tracing(TracingContext(mode)):
        return compile(fx.GraphModule(module, graph), _apart(inputs, mode))


def _apart(inputs: Sequence[Any], mode: Any, examples: Sequence[Any] | None = None) -> list[Any]:
    """The inputs, with stand-ins for those that AOTAutograd would take to overlap."""
    result, seen = list(inputs), set()
    for k, x in enumerate(inputs):
        if type(x) in (torch.Tensor, torch.nn.Parameter) and x.layout == torch.strided:
            if storage_of(x) in seen:
                like = x if examples is None else examples[k]
                with mode, torch.enable_grad():
                    fake = torch.empty_strided(like.shape, like.stride(), dtype=x.dtype)
                    fake.requires_grad_(x.requires_grad)
                    result[k] = fake if x.is_leaf else _Computed.apply(fake)  # type: ignore[no-untyped-call]
            seen.add(storage_of(x))
    return result


class _Computed(torch.autograd.Function):
    """A tensor of the same layout that is no leaf, and so may be written."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor) -> torch.Tensor:
        return x.new_empty_strided(x.shape, x.stride())


def _strided_inputs(graph: fx.Graph) -> set[int]:
    """Those that `as_strided` is applied to. An offset counts from the start of their storage, so
    that where one is given, they must stay where they are."""
    inputs, found = graph.find_nodes(op="placeholder"), set()
    for call, source in strided_calls(graph):
        if (owner := owner_of(source)) in inputs:
            found.add(inputs.index(owner))
            has_offset = len(call.args) + len(call.kwargs) > 3
            if has_offset and isinstance(example_of(owner).storage_offset(), int):
                argument = owner.meta["grapharg"].source
                offset = TensorPropertySource(argument, TensorProperty.STORAGE_OFFSET)
                install_guard(offset.make_guard(GuardBuilder.EQUALS_MATCH))
    return found


class _Dispatcher:
    def __init__(self, module: fx.GraphModule, inputs: Sequence[Any], compile: _Compiler) -> None:
        nodes = module.graph.find_nodes(op="placeholder")
        examples = list(map(example_of, nodes))
        self._strided = _strided_inputs(module.graph)
        # Dynamo passes a float that varies as a tensor.
        arguments = [node.meta.get("grapharg") for node in nodes]
        self._floats = {k for k, x in enumerate(arguments) if x and x.pass_arg_as_tensor}
        self._floats &= {k for k, x in enumerate(examples) if is_plain(x) and x.ndim == 0}
        self._floats -= {k for k in self._floats if examples[k].dtype != torch.double}
        self._tensors = [k for k, x in enumerate(examples) if is_plain(x)]
        self._compile = functools.partial(_compile_merged, _bare_copy(module), compile=compile)
        self._merged: dict[Any, Compiled] = {}
        self.plain = None
        if all(_fills_storage(inputs[k]) for k in self._strided):
            mode = torch._guards.detect_fake_mode(inputs)
            self.plain = compile(module, _apart(inputs, mode, examples))
        self._written = set(self.plain.written if self.plain else self._tensors)
        self.must_look = bool(self._strided or (self._written and len(self._tensors) > 1))

    def _is_entangled(self, args: Sequence[Any], group: list[int]) -> bool:
        if strided := self._strided.intersection(group):
            is_shared = len(group) > 1 and not self._written.isdisjoint(group)
            return is_shared or not all(_fills_storage(args[k]) for k in strided)
        return len(group) > 1 and any(
            (a in self._written or b in self._written) and _overlap(args[a], args[b])
            for a, b in itertools.combinations(group, 2)
        )

    def __call__(self, *args: Any) -> Any:
        groups = _neighbours(args, self._tensors, self._strided)
        groups = [group for group in groups if self._is_entangled(args, group)]
        if self.plain and not groups:
            return self.plain.function(*args)
        return self._call_merged(args, sorted(groups))

    def _call_merged(self, args: Sequence[Any], groups: list[list[int]]) -> Any:
        inputs = [_common_base(args, group, self._strided) for group in groups]
        bases = {k: index for index, group in enumerate(groups) for k in group}
        plan: list[tuple[str, Any]] = []
        for k, x in enumerate(args):
            if k in bases:
                base = inputs[bases[k]]
                offset = (x.data_ptr() - base.data_ptr()) // x.itemsize
                layout = x.dtype, tuple(x.shape), x.stride(), offset, x.requires_grad
                plan.append(("view", _View(bases[k], *layout)))
            elif k in self._floats:
                plan.append(("float", x.item().hex()))
            elif isinstance(x, torch.Tensor):
                plan.append(("tensor", len(inputs)))
                inputs.append(x)
            else:
                plan.append(("number", x))
        key = (*plan, *((x.shape, x.stride(), x.requires_grad) for x in inputs))
        merged = self._merged.pop(key, None) or self._compile(inputs, plan)
        self._merged[key] = merged
        for old in list(self._merged)[:-_LAYOUTS_KEPT]:
            self._merged.pop(old, None)
        results = merged.function(*inputs)
        for k, index in bases.items():
            if index in merged.written and k in self._written and not inputs[index].requires_grad:
                torch.autograd.graph.increment_version(args[k])
        return results


def _bare_copy(module: fx.GraphModule) -> fx.GraphModule:
    """Without the examples, which belong to Dynamo's trace."""
    graph = fx.Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    for node in graph.nodes:
        node.meta = {}
    return fx.GraphModule(module, graph)


def compile_for_any_overlap(
    module: fx.GraphModule, inputs: Sequence[Any], compile: _Compiler
) -> Callable[..., Any]:
    dispatcher = _Dispatcher(module, inputs, compile)
    return dispatcher if dispatcher.must_look or not dispatcher.plain else dispatcher.plain.function
