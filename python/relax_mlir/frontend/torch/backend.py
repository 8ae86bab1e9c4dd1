"""`torch.compile(model, backend="relax")`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd

from ...compiler import compile
from ...errors import Error
from ...ir import origin
from ...ir.origin import originating_from
from ...relax import BlockBuilder, PrimStructInfo, ShapeExpr, Var
from .graph import Scope, converter_for, parameter_info, refuse_unsupported
from .program import as_result
from .symbols import Symbols
from .tensors import to_array, to_tensor


def _laid_out(tensor: torch.Tensor, layout: Sequence[int]) -> torch.Tensor:
    """PyTorch rebuilds a view from its strides, so those must be the traced ones."""
    *strides, offset = layout
    if not tensor.numel() or (tuple(strides), offset) == (tensor.stride(), 0):
        return tensor
    span = 1 + offset + sum((n - 1) * k for n, k in zip(tensor.shape, strides, strict=True))
    result = tensor.new_empty(span).as_strided(tensor.shape, strides, offset)
    distinct = tuple(slice(None if stride else 1) for stride in strides)
    result[distinct] = tensor[distinct]
    return result


def _compile_graph(module: fx.GraphModule, options: Mapping[str, Any]) -> Callable[..., list[Any]]:
    refuse_unsupported(module, {})
    builder, symbols = BlockBuilder(), Symbols()
    nodes = module.graph.find_nodes(op="placeholder")
    examples = [node.meta.get("val") for node in nodes]
    taken = [k for k, x in enumerate(examples) if isinstance(x, torch.Tensor | torch.SymInt)]
    with originating_from(origin.Node("main")):
        params = {
            k: Var(nodes[k].name, parameter_info(examples[k], symbols, nodes[k].name))
            for k in taken
        }
        with builder.function("main", params.values()):
            scope, inputs = Scope(builder, symbols, {}), list(examples)
            for k, var in params.items():
                info = var.struct_info
                inputs[k] = info.value if isinstance(info, PrimStructInfo) else var
            results = []
            [traced] = module.graph.output_node().args
            for value, node in zip(scope.run(module, inputs), traced, strict=True):  # type: ignore[arg-type]
                example = node.meta["val"] if isinstance(node, fx.Node) else None
                is_tensor = isinstance(example, torch.Tensor)
                layout = (
                    [*example.stride(), example.storage_offset()]
                    if isinstance(example, torch.Tensor)
                    else []
                )
                shape = ShapeExpr(scope.sizes(scope.steps("output"), layout))
                results.append([as_result(value), shape] if is_tensor else [as_result(value)])
            builder.emit_func_output(results)
    executable = compile(builder.get(), **{"threads": torch.get_num_threads(), **options})

    def as_argument(value: Any) -> Any:
        if isinstance(value, torch.Tensor) and not value.is_cpu:
            raise Error(f"the back end 'relax' runs on the CPU, but an input is on {value.device}")
        return to_array(value) if isinstance(value, torch.Tensor) else value

    def as_output(value: Any, layout: Sequence[int] | None = None) -> Any:
        if layout is not None:
            return _laid_out(to_tensor(value), layout)
        return None if isinstance(value, tuple) else getattr(value, "item", lambda: value)()

    def run(args: list[Any]) -> list[Any]:
        return [as_output(*result) for result in executable(*(as_argument(args[k]) for k in taken))]

    vars(run)["_boxed_call"] = True
    return run


def relax_backend(
    module: fx.GraphModule, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Any:
    """`options` are keywords of `rx.compile`. Weights stay PyTorch's, and are read in each call."""
    table = dict(torch._decomp.core_aten_decompositions())
    return aot_autograd(
        fw_compiler=lambda graph, _: _compile_graph(graph, options or {}),
        decompositions={
            target: rule for target, rule in table.items() if not converter_for(target, {})
        },
    )(module, example_inputs)
