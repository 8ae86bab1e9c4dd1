"""From a translated graph to a function of PyTorch's tensors."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from ...compiler import compile
from ...ir import IRModule, origin
from ...ir.origin import originating_from
from ...relax import BlockBuilder, Var
from .crossing import decoder, encoder
from .fallback import Runner
from .freezing import frozen_weight
from .translating import GRAPH, Translation

#: Tensors that become constants, by the names of their inputs.
type Frozen = Mapping[str, torch.Tensor]


def _with_entry(translation: Translation, frozen: Frozen) -> IRModule:
    """`main` calls the graph with the frozen weights, and takes the rest."""
    builder, graph = BlockBuilder(translation.module), translation.module[GRAPH]
    arguments = [
        frozen_weight(frozen[each.name], each)
        if each.name in frozen
        else Var(each.name, formal.struct_info)
        for each, formal in zip(translation.inputs.values(), graph.params, strict=True)
    ]
    with builder.function("main", [each for each in arguments if isinstance(each, Var)]):
        builder.emit_func_output(translation.module.get_global_var(GRAPH)(*arguments))
    return builder.get()


def runner(translation: Translation, options: Mapping[str, Any], frozen: Frozen) -> Runner:
    """Each tensor that it computes is dense, and has memory of its own."""
    with _disable_current_modes(), originating_from(origin.Node("main")):
        module = _with_entry(translation, frozen)
    executable = compile(module, **{"threads": torch.get_num_threads(), **options})
    if frozen and executable._instance:
        executable._instance.copy_weights()
    main = executable["main"]
    encoders = [(k, encoder(x)) for k, x in translation.inputs.items() if x.name not in frozen]
    decoders = list(map(decoder, translation.results))
    picks, literals, is_random = translation.picks, translation.literals, translation.is_random

    def run(args: list[Any]) -> list[Any]:
        if is_random:
            executable.seed(int(torch.randint(1 << 62, (), device="cpu")))
        arrays = main(*[encode(args[k]) for k, encode in encoders])
        results = map(operator.call, decoders, [arrays] if len(decoders) == 1 else arrays)
        values = [*results, *literals, *args]
        return [values[k] for k in picks]

    return run


def for_each_module(compile_for: Callable[[Frozen], Runner], weights: Mapping[int, str]) -> Runner:
    """Freezes the inputs of these positions and names. Modules of one class share their graph."""
    if not weights:
        return compile_for({})
    # The weights are held, so that no others take their addresses.
    versions: dict[tuple[int, ...], tuple[Runner, Frozen]] = {}

    def run(args: list[Any]) -> list[Any]:
        key = tuple([args[position].data_ptr() for position in weights])
        if key not in versions:
            frozen = {name: args[position].detach() for position, name in weights.items()}
            versions[key] = compile_for(frozen), frozen
        return versions[key][0](args)

    return run
