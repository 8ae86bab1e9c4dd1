"""Translations of graphs without gradients, kept so that another process need not trace them again.

The key is Dynamo's graph with all that its tracing depends on. What the tracing assumed of symbolic
sizes is kept as guards, which must hold again.
"""

import pickle
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch.fx.node import _get_qualified_name

from ... import cache
from ...model_cache import package_stamp
from .examples import example_of, is_plain
from .translating import Translation

#: A smaller graph is traced in no time.
_FEWEST_NODES = 50
#: Their `repr` says all about them.
_LITERALS = (bool, int, float, str, type(None), type(...), torch.dtype, torch.device, torch.layout)
#: Their functions do the same in every process.
_OWN = ("torch.", "_operator.", "operator.", "math.", "builtins.", "relax_mlir.")


def _described(node: fx.Node) -> object:
    """None for what may differ unseen."""
    if node.op == "placeholder":
        example, argument = example_of(node), node.meta.get("grapharg")
        if not argument or argument.pass_arg_as_tensor or not is_plain(example):
            return repr(example) if isinstance(example, torch.SymInt) else None
        layout = example.shape, example.stride(), example.storage_offset()
        return example.dtype, layout, example.requires_grad, example.is_conj(), example.is_neg()
    name = _get_qualified_name(node.target) if callable(node.target) else node.target
    is_own = name.startswith(_OWN) and getattr(node.target, "namespace", "aten") == "aten"
    if node.op not in ("call_method", "output") and not (is_own and "torch.ops." not in name):
        return None
    leaves = list[Any]()
    fx.node.map_aggregate((node.args, node.kwargs), leaves.append)
    is_told = all(isinstance(x, (fx.Node, torch.memory_format, *_LITERALS)) for x in leaves)
    return (node.name, name, node.args, node.kwargs) if is_told else None


def entry_for(module: fx.GraphModule) -> Path | None:
    if not cache.is_on() or len(module.graph.nodes) < _FEWEST_NODES:
        return None
    nodes = list(map(_described, module.graph.nodes))
    names = [node.name for node in module.graph.find_nodes(op="placeholder")]
    modes = torch._C._dynamo.guards.GlobalStateGuard().__getstate__()
    is_known = all(node is not None for node in nodes)
    versions = package_stamp(), torch.__version__, torch.version.git_version
    return cache.entry_for(nodes, names, modes, versions) if is_known else None


def _sizes(module: fx.GraphModule) -> tuple[Any, list[torch.SymInt]]:
    examples = map(example_of, module.graph.find_nodes(op="placeholder"))
    mode: Any = torch._guards.TracingContext.get().fake_mode
    return mode.shape_env, [each for each in examples if isinstance(each, torch.SymInt)]


def keep(entry: Path, module: fx.GraphModule, translation: Translation) -> None:
    environment, sizes = _sizes(module)
    guards = environment.produce_guards_expression(
        sizes, guards=environment.get_pruned_guards(sizes)
    )
    cache.write(entry, cache.Code([pickle.dumps(translation)], {"guards": guards}, []))


def recall(entry: Path, module: fx.GraphModule) -> Translation | None:
    if not (code := cache.read(entry)):
        return None
    environment, sizes = _sizes(module)
    if guards := code.interface["guards"]:
        # The second evaluation makes them guards of this trace.
        for values in [size.node.hint for size in sizes], sizes:
            if not environment.evaluate_guards_expression(guards, values):
                return None
    translation: Translation = pickle.loads(code.object_files[0])
    return translation
