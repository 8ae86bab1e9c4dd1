"""From a module's methods to Relax functions."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from .. import relax
from ..ir.arguments import as_mapping, kind_of
from ..ir.origin import located_error
from . import spec as specs
from .cache import KVCache
from .effects import Effect, IOEffect
from .tensor import Parameter, Tensor, Trace, current_trace, unwrap, with_symbols

INITIALIZER = "_initialize_effect"
_MODES = ("plain", "packed", "none")


def _struct_info(key: str, given: Any) -> relax.StructInfo:
    if isinstance(given, specs.Tensor):
        return relax.TensorStructInfo(with_symbols(given.shape), given.dtype)
    if given is int or given is specs.Int or isinstance(given, specs.Int):
        return relax.PrimStructInfo(value=with_symbols([key])[0])
    if isinstance(given, specs.Object):
        return relax.ObjectStructInfo()
    if isinstance(given, list | tuple):
        return relax.TupleStructInfo(_struct_info(f"{key}_{k}", x) for k, x in enumerate(given))
    raise located_error(f"'{key}' must be a spec.Tensor, an int or a tuple, not {kind_of(given)}")


def _argument(builder: relax.BlockBuilder, given: Any, var: relax.Var) -> Any:
    """What the method gets."""
    if isinstance(given, list | tuple):
        return type(given)(_argument(builder, x, builder.emit(var[k])) for k, x in enumerate(given))
    if isinstance(given, specs.Object):
        return given.object_type(_expr=var, _name=var.name_hint)
    return Tensor(var) if isinstance(given, specs.Tensor) else var.struct_info.sizes()[0]


class _Group:
    """Variables that are parameters one by one, as one tuple, or not at all."""

    def __init__(self, variables: Sequence[relax.Var], mode: str, name: str) -> None:
        if mode not in _MODES:
            raise located_error(f"a mode is 'plain', 'packed' or 'none', not {mode!r}")
        self.variables, self.is_packed = ([] if mode == "none" else variables), mode == "packed"
        infos = relax.TupleStructInfo(var.struct_info for var in variables)
        self.params = [relax.Var(name, infos)] if self.is_packed and variables else self.variables

    def values(self, builder: relax.BlockBuilder) -> Sequence[relax.Var]:
        if not self.is_packed:
            return self.variables
        return [builder.emit(self.params[0][k], x.name_hint) for k, x in enumerate(self.variables)]


@dataclass
class Exporter:
    module: Any
    names: dict[int, str]
    caches: list[tuple[str, KVCache]]
    effects: list[tuple[str, Effect]]
    #: Those without data.
    parameters: list[tuple[str, Parameter]]
    builder: relax.BlockBuilder

    def initializer(self) -> None:
        builder = self.builder
        with builder.function(INITIALIZER, []):
            with builder.dataflow():
                states = [
                    x for name, effect in self.effects for x in effect.emit_init(name, builder)
                ]
                output = builder.emit_output(states)
            builder.emit_func_output(output)

    def method(self, name: str, spec: Mapping[str, Any]) -> None:
        inputs, builder = dict(as_mapping(spec, name)), self.builder
        modes = as_mapping(inputs.pop("$", {}), "the modes")
        if not callable(method := getattr(self.module, name, None)):
            raise located_error(f"{kind_of(self.module)} has no method '{name}'")
        try:
            order = inspect.signature(method).bind(**inputs)
        except TypeError as error:
            raise located_error(f"the spec of '{name}' does not fit the method: {error}") from None
        keys = dict.fromkeys([*(key for key in order.arguments if key in inputs), *inputs])
        own = {key: relax.Var(key, _struct_info(key, inputs[key])) for key in keys}
        caches = [
            relax.Var(x, relax.BufferStructInfo(with_symbols(y.shape), y.dtype))
            for x, y in self.caches
        ]
        effects = [] if modes.get("effect_mode") == "none" else self.effects
        created = [effect.create(label) for label, effect in effects]
        states = _Group(
            [x for group in created for x in group],
            modes.get("effect_mode", "plain"),
            "packed_effects",
        )
        weights = _Group(
            [relax.Var(x, y.struct_info) for x, y in self.parameters],
            modes.get("param_mode", "plain"),
            "packed_params",
        )

        given = [*own.values(), *caches, *states.params]
        trace = Trace(builder, self.names)
        trace.io = next((x for _, x in effects if isinstance(x, IOEffect)), None)
        token = current_trace.set(trace)
        attributes = {"num_input": len(given)} if self.parameters or self.effects else {}
        try:
            with builder.function(name, [*given, *weights.params], attributes):
                with nullcontext() if caches else builder.dataflow():
                    arguments = {key: _argument(builder, inputs[key], x) for key, x in own.items()}
                    held = zip(
                        [*self.caches, *self.parameters],
                        [*caches, *weights.values(builder)],
                        strict=False,
                    )
                    trace.values.update((id(owner), value) for (_, owner), value in held)
                    values = iter(states.values(builder))
                    for (_, effect), group in zip(effects, created, strict=True):
                        effect.set_state([next(values) for _ in group])
                    result = unwrap(method(**arguments))
                    result = () if result is None else result
                    if effects:
                        result = result, [x for _, effect in effects for x in effect.finalize()]
                    result = result if caches else builder.emit_output(result)
                builder.emit_func_output(result)
        finally:
            current_trace.reset(token)
