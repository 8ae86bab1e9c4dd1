"""`torch.compile(model, backend="relax")`.

Compiled code knows only values, so all that concerns shared memory is settled around it:

    strides.py       corrects the strides of the trace
    views.py         makes the results that are views, and gives the others their strides
    overlap.py       merges inputs that share memory, where that matters
    recalling.py     has from an earlier process what the next five steps give
    AOTAutograd      removes mutation, differentiates and decomposes
    expanding.py     traces the operators that are left as those with converters
    pairs.py         passes complex tensors as real ones
    fallback.py      leaves to PyTorch what has no converter
    translating.py   makes a module of the ATen graph
    running.py       compiles and calls that
"""

import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.source import is_from_unspecialized_param_buffer_source as _is_from_module
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from ...compiler import compile
from ...errors import Error
from .decomposing import decompositions
from .examples import is_complex
from .expanding import Expander
from .fallback import Runner, compile_around_foreign, is_wholly_compiled
from .overlap import Compiled, compile_for_any_overlap
from .pairs import through_pairs
from .partitioning import partition
from .recalling import entry_for, keep, recall
from .resizing import correct_scales
from .running import Frozen, for_each_module, runner
from .strides import with_eager_strides
from .translating import Translation, translate
from .views import compile_with_views

#: They choose among Inductor's ways of tuning and of launching on GPUs, and never change results.
_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_OWN_OPTIONS = {"fallback": True, "freeze": False}
_OPTIONS = [*list(inspect.signature(compile).parameters)[1:], *_OWN_OPTIONS]


def _settings(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in _OWN_OPTIONS}


def _compile_aten(
    graph: fx.GraphModule, options: Mapping[str, Any], weights: Sequence[int] = ()
) -> Runner:
    """`weights` are the positions of the inputs to freeze."""
    with_complex = through_pairs(graph)

    def compile_for(frozen: Frozen) -> Runner:
        return compile_around_foreign(
            graph,
            lambda part: runner(translate(part), _settings(options), frozen),
            {**_OWN_OPTIONS, **options}["fallback"],
        )

    names = [node.name for node in graph.graph.find_nodes(op="placeholder")]
    run = with_complex(for_each_module(compile_for, {k: names[k] for k in weights}))
    vars(run)["_boxed_call"] = True
    return run


def _compile_direct(
    translation: Translation, options: Mapping[str, Any], weights: Sequence[int]
) -> Compiled:
    """For a graph that needs nothing of AOTAutograd's when it runs."""
    inputs, written = translation.inputs, translation.written
    run = for_each_module(
        functools.partial(runner, translation, _settings(options)),
        {k: inputs[k].name for k in weights if k not in written},
    )

    def call(*args: Any) -> list[Any]:
        torch.autograd.graph.increment_version([args[position] for position in written])
        return run(list(args))

    return Compiled(call, written)


def _is_direct(graph: fx.GraphModule, metadata: Any) -> bool:
    """Whether its outputs are just new tensors, and it makes all its writes itself."""
    ends = (*graph.graph.find_nodes(op="placeholder"), *graph.graph.output_node().all_input_nodes)
    needs = metadata.num_outputs_aliased, metadata.num_mutated_inp_runtime_indices, metadata.tokens
    is_simple = not any(needs) and metadata.grad_enabled_mutation is None
    return is_simple and not any(map(is_complex, ends)) and is_wholly_compiled(graph)


def _never_called(_: list[Any]) -> list[Any]:
    raise AssertionError("a direct graph does not run through AOTAutograd")


vars(_never_called)["_boxed_call"] = True


def _compile_functional(
    module: fx.GraphModule, examples: Sequence[Any], options: Mapping[str, Any]
) -> Compiled:
    arguments = [node.meta.get("grapharg") for node in module.graph.find_nodes(op="placeholder")]
    own = [k for k, x in enumerate(arguments) if x and x.is_tensor and _is_from_module(x.source)]
    # Where Inductor is set to freeze, the module holds the weights, and they come first.
    listings = module.named_parameters, module.named_buffers
    held = sum(len(list(listing(remove_duplicate=False))) for listing in listings)
    weights = [*range(held), *(held + k for k in own)] if options.get("freeze") else []
    # A subclass of tensors becomes several inputs.
    has_subclass = any(map(is_traceable_wrapper_subclass, examples))
    entry = entry_for(module)
    if entry and (recalled := recall(entry, module)):
        return _compile_direct(recalled, options, weights)
    written, direct = list[int](), list[Translation]()

    def forward(graph: fx.GraphModule, _: object, *, is_inference: bool = False) -> Runner:
        metadata: Any = torch._guards.TracingContext.get().fw_metadata
        inputs = metadata.input_info
        if any(x.mutates_metadata and not x.mutates_storage_metadata for x in inputs):
            raise Error("changing the shape or the strides of an input is not supported")
        written.extend(k for k, info in enumerate(inputs[held:]) if info.mutates_data)
        Expander({}).expand(graph)
        if not is_inference or has_subclass:
            return _compile_aten(graph, options)
        if not held and len(inputs) == len(arguments) and _is_direct(graph, metadata):
            direct.append(translate(graph))
            return _never_called
        return _compile_aten(graph, options, [k for k in weights if not inputs[k].mutates_data])

    function = aot_autograd(
        fw_compiler=forward,
        inference_compiler=functools.partial(forward, is_inference=True),
        bw_compiler=lambda graph, _: _compile_aten(graph, options),
        partition_fn=partition,
        keep_inference_input_mutations=True,
        decompositions=decompositions(torch._decomp.core_aten_decompositions(), {}),
    )(module, examples)
    if not direct:
        return Compiled(function, written)
    if entry:
        keep(entry, module, direct[0])
    return _compile_direct(direct[0], options, weights)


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
