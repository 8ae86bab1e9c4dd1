"""From a program in PyTorch to a module with seeded weights, and the results it should give."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from programs import PROGRAMS, Program, Shape
from records import Call, Sample, Seeded, made

import relax_mlir as rx
from relax_mlir import relax, te
from relax_mlir.frontend.torch import from_exported_program
from relax_mlir.llm.cache import CACHE_DTYPE, PAGE_LENGTH, page_shape
from relax_mlir.llm.decoder import export_decoder
from relax_mlir.llm.hf_config import read_config
from relax_mlir.llm.settings import Settings
from relax_mlir.llm.weights import Stored

_LEAST_SEEDED = 4096
#: Of the norm of a result. The reference is in `float32`.
_TOLERANCES = {"float32": 2e-5, "float16": 5e-3}


@dataclass(frozen=True)
class Imported:
    text: str
    weights: dict[str, Any]
    calls: list[Call]

    @staticmethod
    def of(mod: rx.IRModule, seeded: dict[str, Seeded], calls: list[Call]) -> "Imported":
        return Imported(mod.text(), {k: seeded.get(k, x) for k, x in mod.params.items()}, calls)

    @property
    def seeded(self) -> dict[str, Seeded]:
        return {name: each for name, each in self.weights.items() if isinstance(each, Seeded)}

    def module(self) -> rx.IRModule:
        return rx.IRModule.parse(self.text, {name: made(x) for name, x in self.weights.items()})


def _tensors(inputs: list[Seeded]) -> tuple[torch.Tensor, ...]:
    return tuple(torch.from_numpy(each.array()) for each in inputs)


def _seed_weights(model: torch.nn.Module, dtype: str) -> dict[str, Seeded]:
    """Each large one keeps its deviation."""
    seeded = {}
    for index, (name, weight) in enumerate(model.named_parameters()):
        if weight.numel() >= _LEAST_SEEDED:
            reach = math.sqrt(3) * float(weight.float().std())
            kind = (dtype, -reach, reach) if weight.is_floating_point() else ("uint8", 0, 256)
            seeded[name] = Seeded(1000 + index, kind[0], tuple(weight.shape), *kind[1:])
            weight.copy_(torch.from_numpy(seeded[name].array()))
    return seeded


def _settle_batch_norms(model: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
    """Otherwise the activations of an untrained network vanish or overflow."""
    norms = [layer for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        model(*inputs)
    model.eval()


def _expect(program: Program, model: torch.nn.Module, sizes: Shape) -> Call:
    inputs = program.inputs(sizes)
    result = model.float()(*(x.float() if x.is_floating_point() else x for x in _tensors(inputs)))
    tolerance, label = (_TOLERANCES[program.dtype], 0), "x".join(map(str, sizes))
    return Call("main", tuple(inputs), Sample.of(result.numpy()), tolerance, label=label)


def _export(program: Program, model: torch.nn.Module) -> rx.IRModule:
    example = _tensors(program.inputs(tuple(range(2, 2 + len(program.names)))))
    _settle_batch_norms(model, example)
    dynamic = tuple(
        {axis: torch.export.Dim.DYNAMIC for axis, size in enumerate(shape) if isinstance(size, str)}
        for shape in program.shapes
    )
    return from_exported_program(torch.export.export(model, example, dynamic_shapes=(dynamic,)))


def _build_nibbles(model: Any) -> rx.IRModule:
    """With the decoding in one kernel, as the importers of quantised files write it."""

    def decode(codes: te.Tensor, scales: te.Tensor) -> te.Tensor:
        def weight(n: Any, k: Any) -> Any:
            code = (codes[n, k // 2] >> (k % 2 * 4).astype("uint8")) & 15
            return (code.astype("float32") - 8) * scales[n, k // 32]

        return te.compute((codes.shape[0], 2 * codes.shape[1]), weight)

    x = relax.Var("x", relax.TensorStructInfo([te.var("rows"), 4096], "float32"))
    weights = {name: each.numpy() for name, each in model.named_parameters()}
    named = [relax.Var(name, relax.const(each).struct_info) for name, each in weights.items()]
    builder = relax.BlockBuilder()
    with builder.function("main", [x, *named]):
        builder.emit_func_output(relax.op.linear(x, builder.emit_te(decode, *named)))
    return relax.transform.BindParams("main", weights)(builder.get())


def _import_decoder(program: Program, model: Any, seeded: dict[str, Seeded]) -> Imported:
    """As `llm.load` does. Each call is a step that starts a sequence."""
    inner = model.layers[0].layers[0]
    config = read_config(Settings(inner.config.to_dict(), "the kit"))
    stored = {name: Stored("F16", x.numpy().copy()) for name, x in inner.named_parameters()}
    mod = export_decoder(config, stored, is_for_gpu=True)
    by_own_name = {name.removeprefix("layers.0.layers.0."): each for name, each in seeded.items()}

    def as_step(call: Call) -> Call:
        tokens = made(call.arguments[0])[0]
        count, pages = len(tokens), np.arange(-(-len(tokens) // PAGE_LENGTH))
        rows = np.stack([tokens, np.arange(count), 0 * tokens])
        cache = Seeded(0, CACHE_DTYPE, (len(pages), *page_shape(config)), 0, 0)
        arguments = rows, np.array([[0, count, 0]]), pages[None], np.array([count - 1]), cache
        return replace(call, function="forward", arguments=arguments)

    return Imported.of(
        mod, by_own_name, [as_step(_expect(program, model, run)) for run in program.runs]
    )


@torch.no_grad()
def import_program(name: str) -> Imported:
    program = PROGRAMS[name]
    model = program.module().to(getattr(torch, program.dtype))
    seeded = _seed_weights(model, program.dtype)
    if name == "decoder":
        return _import_decoder(program, model, seeded)
    mod = _build_nibbles(model) if name == "linear-4bit" else _export(program, model)
    return Imported.of(mod, seeded, [_expect(program, model, run) for run in program.runs])
