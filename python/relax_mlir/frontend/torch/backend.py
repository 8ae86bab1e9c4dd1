"""`torch.compile(model, backend="relax")`.

Compiled code knows only values, so all that concerns shared memory is settled around it:

    strides.py    corrects the strides of the trace
    views.py      makes the results that are views, and gives the others their strides
    overlap.py    merges inputs that share memory, where that matters
    AOTAutograd   removes mutation, differentiates and decomposes
    expanding.py  traces the operators that are left as those with converters
    pairs.py      passes complex tensors as real ones
    fallback.py   leaves to PyTorch what has no converter
    running.py    compiles and calls the ATen graph
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.source import is_from_unspecialized_param_buffer_source as _is_from_module

from ...compiler import compile
from ...errors import Error
from .decomposing import decompositions
from .expanding import Expander
from .fallback import Runner, compile_around_foreign
from .overlap import Compiled, compile_for_any_overlap
from .pairs import through_pairs
from .partitioning import partition
from .resizing import correct_scales
from .running import compile_graph
from .strides import with_eager_strides
from .views import compile_with_views

#: They choose among Inductor's ways of tuning and of launching on GPUs, and never change results.
_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_OWN_OPTIONS = {"fallback": True, "freeze": False}
_OPTIONS = [*list(inspect.signature(compile).parameters)[1:], *_OWN_OPTIONS]


def _compile_aten(
    graph: fx.GraphModule, options: Mapping[str, Any], weights: Sequence[int] = ()
) -> Runner:
    """`weights` are the positions of the inputs to freeze."""
    settings = {name: value for name, value in options.items() if name not in _OWN_OPTIONS}
    Expander({}).expand(graph)
    with_complex = through_pairs(graph)
    names = [node.name for node in graph.graph.find_nodes(op="placeholder")]

    def compile_for(frozen: Mapping[str, torch.Tensor]) -> Runner:
        return compile_around_foreign(
            graph,
            lambda part: compile_graph(part, settings, frozen),
            {**_OWN_OPTIONS, **options}["fallback"],
        )

    # Dynamo gives one graph to all the modules of a class. The weights are held for their keys.
    versions: dict[tuple[int, ...], tuple[Runner, object]] = {}

    def run_frozen(args: list[Any]) -> list[Any]:
        key = tuple(args[position].data_ptr() for position in weights)
        if key not in versions:
            frozen = {names[position]: args[position].detach() for position in weights}
            versions[key] = compile_for(frozen), frozen
        return versions[key][0](args)

    run = with_complex(run_frozen if weights else compile_for({}))
    vars(run)["_boxed_call"] = True
    return run


def _compile_functional(
    module: fx.GraphModule, examples: Sequence[Any], options: Mapping[str, Any]
) -> Compiled:
    written: list[int] = []
    arguments = [node.meta.get("grapharg") for node in module.graph.find_nodes(op="placeholder")]
    own = [k for k, x in enumerate(arguments) if x and x.is_tensor and _is_from_module(x.source)]
    # Where Inductor is set to freeze, the module holds the weights, and they come first.
    listings = module.named_parameters, module.named_buffers
    held = sum(len(list(listing(remove_duplicate=False))) for listing in listings)

    def forward(
        graph: fx.GraphModule, _: object, *, is_inference: bool = False
    ) -> Callable[..., Any]:
        metadata: Any = torch._guards.TracingContext.get().fw_metadata
        inputs = metadata.input_info
        if any(x.mutates_metadata and not x.mutates_storage_metadata for x in inputs):
            raise Error("changing the shape or the strides of an input is not supported")
        written.extend(k for k, info in enumerate(inputs[held:]) if info.mutates_data)
        # A subclass of tensors becomes several inputs.
        is_plain = len(graph.graph.find_nodes(op="placeholder")) == held + len(arguments)
        freezes = is_inference and is_plain and options.get("freeze")
        weights = [*range(held), *(held + k for k in own)] if freezes else []
        return _compile_aten(graph, options, [k for k in weights if not inputs[k].mutates_data])

    function = aot_autograd(
        fw_compiler=forward,
        inference_compiler=functools.partial(forward, is_inference=True),
        bw_compiler=lambda graph, _: _compile_aten(graph, options),
        partition_fn=partition,
        keep_inference_input_mutations=True,
        decompositions=decompositions(torch._decomp.core_aten_decompositions(), {}),
    )(module, examples)
    return Compiled(function, written)


def relax_backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str = "default",
) -> Any:
    """`options` are keywords of `rx.compile`, "freeze" and "fallback"."""
    for kind, given, known in (("mode", [mode], _MODES), ("option", options or (), _OPTIONS)):
        if unknown := [name for name in given if name not in known]:
            raise Error(
                f"the back end 'relax' has no {kind} {unknown[0]!r}; "
                f"the choices are {', '.join(map(repr, known))}"
            )
    for example in example_inputs:
        if isinstance(example, torch.Tensor) and not example.is_cpu:
            raise Error(
                f"the back end 'relax' runs on the CPU, but an input is on {example.device}"
            )
    correct_scales(module.graph)
    functional = functools.partial(_compile_functional, options=options or {})
    return compile_with_views(
        with_eager_strides(module, "example_value"),
        lambda graph: compile_for_any_overlap(graph, example_inputs, functional),
    )
