"""Making the strides in a trace those of eager mode.

PyTorch traces with a second implementation of each operator, which does not always lay out its
result as the kernel does: `roll` and `pad` forget that an image has its channels last. That shows
in results, in what `as_strided` reads, and in whether `reshape` is a view. So where an operand is
transposed, the kernel is asked, once and on zeros, and a change of layout is put after the call.
"""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.symbolic_shapes import optimization_hint
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

from .examples import example_of, is_plain, is_view, owner_of, strided_calls
from .symbols import SYMBOLIC
from .tensors import inverse, memory_order

aten = torch.ops.aten

#: These take long, and are traced with the right strides.
_PRODUCTS = ("mm", "matmul", "linear", "conv", "attention", "encoder_layer", "rnn")


class _OnlyHarmless(TorchDispatchMode):  # type: ignore[no-untyped-call]
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_random = torch.Tag.nondeterministic_seeded in func.tags
        is_product = any(word in func.name().replace("bilinear", "") for word in _PRODUCTS)
        if func.namespace != "aten" or is_random or is_product:
            raise NotImplementedError
        return func(*args, **kwargs or {})


def _zeros_like(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        sizes, strides = (list(map(optimization_hint, x)) for x in (value.shape, value.stride()))
        zeros = torch.empty_strided(sizes, strides, dtype=value.dtype)
        zeros.untyped_storage().fill_(0)  # type: ignore[attr-defined]
        return zeros
    return value.node.hint if isinstance(value, SYMBOLIC) else value


def _is_transposed(example: Any) -> bool:
    return is_plain(example) and memory_order(example) != list(range(example.ndim))


def _eager_order(node: fx.Node) -> list[int] | None:
    """Of the axes of a new tensor, if that is not the traced one."""
    call: Any = node
    if is_item := node.target is operator.getitem and isinstance(example_of(node.args[0]), tuple):
        call = node.args[0]
    example, is_call = example_of(node), call.op in ("call_function", "call_method")
    if not is_call or not is_plain(example) or example.ndim < 2 or is_view(node):
        return None
    operands = fx.map_arg((call.args, call.kwargs), example_of)
    if isinstance(call.target, torch._ops.HigherOrderOperator):
        return None
    if not any(map(_is_transposed, tree_leaves(operands))):
        return None
    # Many kernels refuse zeros. The trace is then all that there is to go by.
    with contextlib.suppress(Exception), _disable_current_modes():
        args, kwargs = fx.node.map_aggregate(operands, lambda x: tree_map(_zeros_like, x))
        with _OnlyHarmless():  # type: ignore[no-untyped-call]
            result = getattr(fx.Interpreter, call.op)(None, call.target, args, kwargs)
        order = memory_order(result[node.args[1]] if is_item else result)
        return None if order == memory_order(example) else order
    return None


def _lay_out(node: fx.Node, order: list[int]) -> None:
    """All that follows gets a copy with its axes in this order, which is free once compiled."""
    graph, users = node.graph, list(node.users)
    with graph.inserting_before(node.next):
        copy = graph.call_function(aten.permute.default, (node, order))
        contiguous: dict[str, Any] = {"memory_format": torch.contiguous_format}
        copy = graph.call_function(aten.clone.default, (copy,), contiguous)
        copy = graph.call_function(aten.permute.default, (copy, inverse(order)))
        # PyTorch traces no write through `as_strided` of a view.
        copy = graph.call_function(aten.clone.default, (copy,))
    for user in users:
        user.replace_input_with(node, copy)


def _retraced(module: fx.GraphModule, key: str) -> Iterator[fx.Node]:
    """Gives each node a new example, and takes in the nodes that are inserted meanwhile."""
    interpreter = fx.Interpreter(module, garbage_collect_values=False)
    for node in module.graph.nodes:
        if node.op == "placeholder":
            interpreter.env[node] = example_of(node)
        elif node.op != "output":
            interpreter.env[node] = node.meta[key] = interpreter.run_node(node)
            yield node


def with_eager_strides(module: fx.GraphModule, key: str) -> fx.GraphModule:
    """`key` is where the nodes have their examples. The module is left as it is."""
    if not strided_calls(module.graph) and not any(map(_eager_order, module.graph.nodes)):
        return module
    graph = fx.Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    corrected = fx.GraphModule(module, graph)
    corrected.meta.update(module.meta)
    mode = next(x.fake_mode for node in graph.nodes if is_plain(x := example_of(node)))
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.set_grad_enabled(torch.is_grad_enabled()))
        stack.enter_context(enable_python_dispatcher())
        stack.enter_context(mode)
        if mode.shape_env:
            stack.enter_context(mode.shape_env.ignore_fresh_unbacked_symbols())
        try:
            # An operator may also be decomposed into others that have other strides.
            owners = {owner_of(source) for _, source in strided_calls(graph)}
            for node in _retraced(corrected, key):
                if order := _eager_order(node) or (node in owners and memory_order(node.meta[key])):
                    _lay_out(node, order)
        except RuntimeError:
            # The program asked for the traced strides, and went by the answer.
            return module
    corrected.recompile()
    return corrected
