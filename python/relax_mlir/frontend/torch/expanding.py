"""A call without a converter is traced, alone, as calls that have one.

That graph takes its place. Calls with equal sizes and arguments share one trace, so a model's
repeated layers cost little more.
"""

import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch.export._trace import _ignore_backend_decomps
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._pytree import tree_leaves

from . import differentiating, foreach
from .call import Converter
from .decomposing import RULES
from .examples import example_of, is_plain, storage_of
from .graph import is_mutable, unsupported_calls

aten = torch.ops.aten

#: Some of PyTorch's rules lead back to each other.
_MOST_DEPTH = 8


def _rules(target: torch._ops.OpOverload) -> Iterator[Callable[..., Any]]:
    yield from (table[target] for table in (differentiating.RULES, RULES) if target in table)
    if rule := foreach.rule_for(target):
        yield rule
    if target._can_decompose():
        yield target.decompose
    if target in torch._decomp.decomposition_table:
        yield torch._decomp.decomposition_table[target]


def _operands(node: fx.Node) -> list[fx.Node]:
    """In the order of the arguments, and as often as they are given."""
    operands: list[fx.Node] = []
    fx.map_arg((node.args, node.kwargs), operands.append)
    return operands


def _described(operand: fx.Node) -> Any:
    example = example_of(operand)
    return (example.dtype, example.shape) if is_plain(example) else example


def _stand_in(example: Any) -> Any:
    """Without strides, a value or a gradient, none of which may bear on a trace that is shared."""
    if not is_plain(example):
        return example
    return torch.empty(example.shape, dtype=example.dtype, device=example.device)


@contextlib.contextmanager
def faking(node: fx.Node) -> Iterator[None]:
    """Operators run on examples such as the node's, whatever modes the caller has set."""
    examples = tree_leaves([example_of(each) for each in (node, *node.all_input_nodes)])
    mode = next(example.fake_mode for example in examples if is_plain(example))
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch._C._DisableAutocast())
        stack.enter_context(_ignore_backend_decomps())
        stack.enter_context(enable_python_dispatcher())
        stack.enter_context(mode)
        if mode.shape_env:
            stack.enter_context(mode.shape_env.ignore_fresh_unbacked_symbols())
        yield


def _trace(node: fx.Node, rule: Callable[..., Any]) -> fx.GraphModule:
    def call(*operands: Any) -> list[Any]:
        given = iter(operands)
        args, kwargs = fx.map_arg((node.args, node.kwargs), lambda _: next(given))
        if (results := rule(*args, **kwargs)) is NotImplemented:
            raise NotImplementedError
        return [*results] if isinstance(results, tuple | list) else [results]

    with faking(node):
        inputs = [_stand_in(example_of(operand)) for operand in _operands(node)]
        body: fx.GraphModule = make_fx(call)(*inputs)
        if any(is_mutable(each.target) for each in body.graph.nodes):
            body = make_fx(torch.func.functionalize(body))(*inputs)
    body.graph.eliminate_dead_code()
    return body


def _splice(node: fx.Node, body: fx.GraphModule) -> None:
    """The node, or each of its items, stays as a copy of the result, with its name and example."""
    graph, inputs = node.graph, body.graph.find_nodes(op="placeholder")
    copies = dict(zip(inputs, _operands(node), strict=True))
    calls = [each for each in body.graph.nodes if each.op in ("call_function", "get_attr")]
    with graph.inserting_before(node):
        for inner in calls:
            name, target = f"{node.name}_{inner.name}".replace("__", "_"), inner.target
            if inner.op == "get_attr":
                setattr(graph.owning_module, target := name, getattr(body, inner.target))
            args, kwargs = fx.map_arg((inner.args, inner.kwargs), copies.__getitem__)
            copies[inner] = graph.create_node(inner.op, target, args, kwargs, name)
            copies[inner].meta = {"val": example_of(inner)}
    results: Any = body.graph.output_node().args[0]
    given = {storage_of(example) for example in map(example_of, inputs) if is_plain(example)}
    is_single = isinstance(example_of(node), torch.Tensor)
    for item in [node] if is_single else [u for u in node.users if u.target is operator.getitem]:
        result = results[0 if is_single else item.args[1]]
        if result is None or example_of(item) is None:
            item.replace_all_uses_with(None)  # type: ignore[arg-type]
            graph.erase_node(item)
            continue
        is_view = storage_of(example_of(result)) in given
        item.target = aten.alias.default if is_view else aten.clone.default
        item.args, item.kwargs = (copies[result],), {}
    if not is_single:
        graph.erase_node(node)


def _new_symbols(body: fx.GraphModule) -> set[Any]:
    def symbols(nodes: Iterable[fx.Node]) -> set[Any]:
        examples = tree_leaves([example_of(node) for node in nodes])
        return set(free_unbacked_symbols([each for each in examples if each is not None]))

    return symbols(body.graph.nodes) - symbols(body.graph.find_nodes(op="placeholder"))


def _unwrap_checks(graph: fx.Graph) -> None:
    """AOTAutograd orders the checks of `torch.linalg` with a token. Ours are never dropped."""
    for node in graph.find_nodes(op="call_function", target=torch.ops.higher_order.with_effects):
        token, check, *arguments = node.args
        if check is aten._linalg_check_errors.default:
            for item in list(node.users):
                item.replace_all_uses_with(token)
                graph.erase_node(item)
            node.target, node.args, node.meta = check, tuple(arguments), {"val": None}
            # At run time there is no such tensor.
            token.meta = {"val": None}


class Expander:
    def __init__(self, custom: Mapping[str, Converter]) -> None:
        self._custom = custom
        self._bodies: dict[str, fx.GraphModule | None] = {}

    def expand(self, module: fx.GraphModule, depth: int = 0) -> bool:
        """Changes the module's graphs, and says whether all their calls can be converted now."""
        _unwrap_checks(module.graph)
        is_complete = True
        for node in list(unsupported_calls(module, self._custom)):
            key = repr((node.target, fx.map_arg((node.args, node.kwargs), _described)))
            if key not in self._bodies:
                self._bodies[key] = None
                self._bodies[key] = self._find_body(node, depth)
            if (body := self._bodies[key]) is None:
                is_complete = False
                continue
            _splice(node, body)
            # A size that depends on data needs a symbol of its own in each call.
            if body.meta["has_new_symbols"]:
                del self._bodies[key]
        return is_complete

    def _find_body(self, node: fx.Node, depth: int) -> fx.GraphModule | None:
        target = node.target
        if not isinstance(target, torch._ops.OpOverload) or is_mutable(target):
            return None
        # What `as_strided` reads is not in a stand-in.
        if depth == _MOST_DEPTH or "as_strided" in str(target):
            return None
        for rule in _rules(target):
            try:
                body = _trace(node, rule)
            except Exception:
                # The rule does not cover these arguments, or needs their values.
                continue
            if self.expand(body, depth + 1):
                body.meta["has_new_symbols"] = bool(_new_symbols(body))
                return body
        return None
